//! A machine's cards: their names, and which one a process takes.

use std::path::Path;

use canele_base::settings::{DriverChoice, NicPolicy};
use canele_base::{Directory, PciAddress, Settings, matches};

use super::Opening;
use crate::{ofi, portals, psm, socket, verbs};

/// Which of several cards to open, where no attribute names one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Pick {
    /// The one that the driver or its library prefers.
    #[default]
    Any,
    /// The one at this place, counting round.
    Turn(usize),
    /// The same, among those that are nearest to a GPU.
    Near(PciAddress, usize),
    Last,
    /// The same, for one of several rails of one kind. Every rank has the same place for it.
    Rail(usize),
}

impl Pick {
    /// What `PADICO_MULTINIC_POLICY` gives this rank, whose GPU may be known.
    pub fn by_policy(settings: &Settings, directory: &dyn Directory, gpu: Option<PciAddress>) -> Self {
        let turn = directory.local_ranks().partition_point(|&rank| rank < directory.rank());
        match (settings.multinic_policy, gpu) {
            (NicPolicy::Auto, _) => Self::Any,
            (NicPolicy::First, _) => Self::Turn(0),
            (NicPolicy::Last, _) => Self::Last,
            (NicPolicy::Nearest, Some(gpu)) => Self::Near(gpu, turn),
            (NicPolicy::Nearest | NicPolicy::RoundRobin, _) => Self::Turn(turn),
        }
    }

    /// Its place among some cards, each given by where it is plugged in, unless the driver is to choose.
    pub fn among(self, cards: impl ExactSizeIterator<Item = Option<PciAddress>>) -> Option<usize> {
        self.among_in(cards, Path::new("/sys"))
    }

    fn among_in(
        self,
        cards: impl ExactSizeIterator<Item = Option<PciAddress>>,
        sysfs: &Path,
    ) -> Option<usize> {
        match self {
            Self::Any => None,
            Self::Turn(place) | Self::Rail(place) => place.checked_rem(cards.len()),
            Self::Last => cards.len().checked_sub(1),
            Self::Near(gpu, turn) => {
                let nearness = |card: PciAddress| card.nearness(gpu, sysfs);
                let all: Vec<_> = cards.map(|card| card.map(nearness).unwrap_or_default()).collect();
                let best = all.iter().max()?;
                (0..all.len()).filter(|&place| all[place] == *best).cycle().nth(turn)
            }
        }
    }
}

/// A card or an interface that is up.
#[derive(Clone, Debug)]
pub struct NetworkReport {
    /// What `PADICO_NETSELECTOR_MULTIRAIL_NETWORKS` is matched against.
    pub name: String,
    /// How `NMAD_DRIVER` asks for it.
    pub choice: DriverChoice,
    /// Whether `multirail` makes a rail of it.
    pub is_rail: bool,
}

/// This machine's networks, in the drivers' order of precedence.
pub(super) fn list(opening: &Opening<'_>) -> Vec<NetworkReport> {
    let settings = opening.settings;
    let omni_path = psm::networks();
    let is_wanted = |name: &str, choice: &DriverChoice| {
        settings.netselector.verdict(choice.driver) == Some(true)
            && settings.multirail_networks.iter().any(|pattern| matches(pattern, name))
    };
    // An Omni-Path card is a verbs device too, but only one wire.
    let has_psm2 = omni_path.iter().any(|(name, choice)| is_wanted(name, choice));
    let all = [
        omni_path,
        verbs::networks(settings),
        portals::networks(),
        ofi::networks(settings),
        socket::networks(opening),
    ];
    let describe = |(name, choice): (String, DriverChoice)| {
        let is_rail = is_wanted(&name, &choice) && !(has_psm2 && name.starts_with("Infiniband-hfi1"));
        NetworkReport { name, choice, is_rail }
    };
    all.into_iter().flatten().map(describe).collect()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::Pick::*;
    use super::*;

    #[test]
    fn a_pick_counts_round_and_needs_a_card() {
        let gpu = PciAddress::parse("0000:01:00.0").unwrap();
        let picks = [Any, Turn(0), Turn(4), Last, Rail(2), Near(gpu, 4)];
        let places = picks.map(|pick| pick.among([None; 3].into_iter()));
        assert_eq!(places, [None, Some(0), Some(1), Some(2), Some(2), Some(1)]);
        assert_eq!(picks.map(|pick| pick.among([].into_iter())), [None; 6]);
    }

    #[test]
    fn the_nearest_card_shares_a_switch_or_else_a_host_bridge_or_else_a_numa_node() {
        let sysfs = tempfile::tempdir().unwrap();
        let (sysfs, index) = (sysfs.path(), sysfs.path().join("bus/pci/devices"));
        fs::create_dir_all(&index).unwrap();
        // The buses on the way down from a host bridge.
        let plug = |buses: &[u8], numa_node: i32| {
            let names: Vec<_> = buses.iter().map(|bus| format!("0000:{bus:02x}:00.0")).collect();
            let folder = sysfs.join(format!("devices/pci0000:{:02x}/{}", buses[0], names[1..].join("/")));
            let name = names.last().unwrap();
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("numa_node"), format!("{numa_node}\n")).unwrap();
            symlink(&folder, index.join(name)).unwrap();
            let member = sysfs.join("class/infiniband").join(name);
            fs::create_dir_all(&member).and_then(|()| symlink(&folder, member.join("device"))).unwrap();
            PciAddress::of_class_member(&member)
        };
        let cards = [
            plug(&[0x10, 0x11, 0x12], 0),
            plug(&[0x10, 0x18, 0x19], 0),
            plug(&[0x80, 0x81], 1),
            plug(&[0xa0, 0xa1], -1),
            None,
        ];
        let taken = |gpu: Option<_>| {
            [0, 1, 2].map(|turn| Near(gpu.unwrap(), turn).among_in(cards.into_iter(), sysfs).unwrap())
        };
        assert_eq!(taken(plug(&[0x10, 0x18, 0x1a], 0)), [1, 1, 1]);
        assert_eq!(taken(plug(&[0x10, 0x1c], 0)), [0, 1, 0]);
        assert_eq!(taken(plug(&[0xc0, 0xc1], 1)), [2, 2, 2]);
        assert_eq!(taken(plug(&[0xe0, 0xe1], -1)), [0, 1, 2]);
        assert_eq!(taken(PciAddress::parse("0000:ff:00.0")), [0, 1, 2]);
    }
}
