//! A machine's cards: their names, and which one a process takes.

use canele_base::settings::{DriverChoice, NicPolicy};
use canele_base::{Directory, Settings, matches};

use super::Opening;
use crate::{ofi, psm, socket, verbs};

/// Which of several cards to open, where no attribute names one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Pick {
    /// The one that the driver or its library prefers.
    #[default]
    Any,
    /// The one at this place, counting round.
    Turn(usize),
    Last,
    /// The same, for one of several rails of one kind. Every rank has the same place for it.
    Rail(usize),
}

impl Pick {
    /// What `PADICO_MULTINIC_POLICY` gives this rank.
    pub fn by_policy(settings: &Settings, directory: &dyn Directory) -> Self {
        match settings.multinic_policy {
            NicPolicy::Auto => Self::Any,
            NicPolicy::First => Self::Turn(0),
            NicPolicy::Last => Self::Last,
            NicPolicy::RoundRobin => {
                Self::Turn(directory.local_ranks().partition_point(|&rank| rank < directory.rank()))
            }
        }
    }

    /// Its place among `count` cards, unless the driver is to choose.
    pub fn among(self, count: usize) -> Option<usize> {
        match self {
            Self::Any => None,
            Self::Turn(place) | Self::Rail(place) => place.checked_rem(count),
            Self::Last => count.checked_sub(1),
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
    let all = [omni_path, verbs::networks(settings), ofi::networks(settings), socket::networks(opening)];
    let describe = |(name, choice): (String, DriverChoice)| {
        let is_rail = is_wanted(&name, &choice) && !(has_psm2 && name.starts_with("Infiniband-hfi1"));
        NetworkReport { name, choice, is_rail }
    };
    all.into_iter().flatten().map(describe).collect()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::Pick::*;

    #[test]
    fn a_pick_counts_round_and_needs_a_card() {
        let picks = [Any, Turn(0), Turn(4), Last, Rail(2)];
        assert_eq!(picks.map(|pick| pick.among(3)), [None, Some(0), Some(1), Some(2), Some(2)]);
        assert_eq!(picks.map(|pick| pick.among(0)), [None; 5]);
    }
}
