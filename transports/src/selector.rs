//! Which drivers a job uses: one within each machine, and one between machines.
//!
//! A network is a module with a function that opens it, and a line in [`NETWORKS`].

mod agreement;
mod cards;
mod rails;
mod search;
mod survey;

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use canele_base::settings::Driver;
use canele_base::{Devices, Directory, Error, ErrorKind, PciAddress, Rank, Result, Settings, report};
use parking_lot::Mutex;

pub use self::cards::NetworkReport;
pub(crate) use self::cards::Pick;
use self::search::{open_far, open_near};
pub use self::survey::{DriverReport, survey, survey_networks};
use crate::{Link, ofi, socket};

const DIRECTORY_KEY: &str = "net";
const SAME_SETTINGS: &str = "give every rank the same NMAD_DRIVER and PADICO_NETSELECTOR_LIST";

/// A directory that drivers keep, to look a peer up when it is first used.
pub type SharedDirectory = Arc<Mutex<dyn Directory + Send>>;

/// What a network is told as it opens.
pub(crate) struct Opening<'a> {
    pub directory: &'a SharedDirectory,
    pub settings: &'a Settings,
    pub is_one_machine: bool,
    pub devices: Devices,
    pub pick: Pick,
    /// Where the first card that has been opened is plugged in.
    pub card: &'a Cell<Option<PciAddress>>,
}

impl Opening<'_> {
    /// Notes where the card that was taken is plugged in, for `NMAD_NUIOA_ENABLE`.
    pub fn locate_card(&self, address: impl FnOnce() -> Option<PciAddress>) {
        if self.settings.nuioa {
            self.card.set(self.card.get().or_else(address));
        }
    }

    /// Tells of the card that was taken, where a GPU had a say and `NMAD_DISPLAY_DRIVERS` asks.
    pub fn display_card(&self, card: &str) {
        if let (Pick::Near(gpu, _), true) = (self.pick, self.settings.display_drivers) {
            report(format_args!("rank {}: card {card}, for the GPU at {gpu}", self.directory.lock().rank()));
        }
    }

    /// The value of `:name=value` in `NMAD_DRIVER`.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        let attributes = &self.settings.driver.as_ref()?.attributes;
        attributes.iter().rfind(|(each, _)| each == name).map(|(_, value)| &**value)
    }
}

/// A network that is ready, and what its peers must be able to look up.
pub(crate) struct Opened {
    pub link: Box<dyn Link>,
    pub key: &'static str,
    /// It holds no `+`.
    pub record: String,
}

struct Network {
    driver: Driver,
    purpose: &'static str,
    joins_machines: bool,
    attributes: &'static [&'static str],
    open: fn(&Opening<'_>) -> io::Result<Opened>,
}

/// In order of precedence.
const NETWORKS: &[Network] = &[
    Network {
        driver: Driver::Local,
        purpose: "within a machine, by Unix sockets",
        joins_machines: false,
        attributes: &[],
        open: socket::local,
    },
    Network {
        driver: Driver::Psm2,
        purpose: "between machines, by Omni-Path",
        joins_machines: true,
        attributes: &["unit", "port"],
        open: crate::psm::psm2,
    },
    Network {
        driver: Driver::Psm,
        purpose: "between machines, by InfiniPath",
        joins_machines: true,
        attributes: &["unit", "port"],
        open: crate::psm::psm,
    },
    Network {
        driver: Driver::Ibverbs,
        purpose: "between machines, by InfiniBand or RoCE",
        joins_machines: true,
        attributes: &["ibv_device", "ibv_port", "ibv_gid_index"],
        open: crate::verbs::open,
    },
    Network {
        driver: Driver::Portals4,
        purpose: "between machines, by BXI",
        joins_machines: true,
        attributes: &["iface"],
        open: crate::portals::open,
    },
    Network {
        driver: Driver::Cxi,
        purpose: "between machines, by Slingshot",
        joins_machines: true,
        attributes: &["domain", "hmem"],
        open: ofi::cxi,
    },
    Network {
        driver: Driver::Tcp,
        purpose: "between machines, by TCP with epoll",
        joins_machines: true,
        attributes: &["interface"],
        open: socket::tcp_epoll,
    },
    Network {
        driver: Driver::TcpPosix,
        purpose: "between machines, by TCP with poll",
        joins_machines: true,
        attributes: &["interface"],
        open: socket::tcp_posix,
    },
    Network {
        driver: Driver::Control,
        purpose: "as the last resort, through mpiexec",
        joins_machines: true,
        attributes: &[],
        open: socket::control,
    },
    Network {
        driver: Driver::Ofi,
        purpose: "on request, by libfabric's RDM endpoints",
        joins_machines: true,
        attributes: ofi::ATTRIBUTES,
        open: ofi::rdm,
    },
    Network {
        driver: Driver::OfiMsg,
        purpose: "on request, by libfabric's MSG endpoints",
        joins_machines: true,
        attributes: ofi::ATTRIBUTES,
        open: ofi::msg,
    },
    Network {
        driver: Driver::Ucx,
        purpose: "between machines, by UCX, only on request",
        joins_machines: true,
        attributes: &["tls", "devices"],
        open: crate::ucx::open,
    },
];

/// What was chosen.
pub(crate) struct Selection {
    /// Whether shared memory leads to the other ranks of this machine. If not, the last network does.
    pub shares_memory: bool,
    /// The first leads to other machines, if the job has any.
    pub networks: Vec<Box<dyn Link>>,
    pub card: Option<PciAddress>,
}

/// Opens the networks that this rank needs, and publishes one record for them. A fence must follow.
pub(crate) fn select(
    directory: &SharedDirectory,
    settings: &Settings,
    devices: Devices,
    gpu: impl FnOnce() -> Option<PciAddress>,
) -> Result<Selection> {
    let (is_one_machine, pick) = {
        let directory = directory.lock();
        let is_one_machine = directory.local_ranks().len() == directory.size() as usize;
        // Most jobs on one machine open no card, and need not look for their GPU.
        let gpu = (!is_one_machine || !settings.shares_memory()).then(gpu).flatten();
        (is_one_machine, Pick::by_policy(settings, &*directory, gpu))
    };
    let opening = Opening { directory, settings, is_one_machine, devices, pick, card: &Cell::default() };
    let networks = match &rails::choose(&opening)?[..] {
        [] => open_networks(&opening)?.into_iter().map(|link| rails::complete(link, settings)).collect(),
        rails => Vec::from_iter(rails::open(&opening, rails)?),
    };
    Ok(Selection { shares_memory: settings.shares_memory(), networks, card: opening.card.get() })
}

/// The same for one rail.
fn open_networks(opening: &Opening<'_>) -> Result<Vec<Box<dyn Link>>> {
    let Opening { directory, settings, .. } = opening;
    check_attributes(settings)?;
    let (rank, size, neighbours) = {
        let directory = directory.lock();
        (directory.rank(), directory.size() as usize, directory.local_ranks().len())
    };
    let shares_memory = settings.shares_memory();
    let mut opened = Vec::from_iter((neighbours < size).then(|| open_far(opening, rank, size)).transpose()?);
    // A process that is alone needs no network, but one that was asked for must work.
    let is_asked = NETWORKS
        .iter()
        .any(|each| settings.driver.as_ref().is_some_and(|choice| choice.driver == each.driver));
    if (neighbours > 1 && !shares_memory) || (size == 1 && is_asked) {
        opened.extend(open_near(opening, rank, size, opened.first().map(|far| far.0))?);
    }
    if size == 1 {
        opened.clear();
    } else if !opened.is_empty() {
        let parts: Vec<_> = opened.iter().map(|(_, each)| format!("{}~{}", each.key, each.record)).collect();
        directory.lock().publish(DIRECTORY_KEY, &parts.join("+"))?;
    }
    Ok(opened.into_iter().map(|(_, each)| each.link).collect())
}

/// The record that `peer` published for the network `key`.
pub(crate) fn look_up(directory: &SharedDirectory, peer: Rank, key: &str) -> Result<String> {
    let text = directory.lock().lookup(peer, DIRECTORY_KEY)?;
    let record = text.split('+').find_map(|part| part.strip_prefix(key)?.strip_prefix('~'));
    record.map(String::from).ok_or_else(|| {
        Error::new(ErrorKind::Peer, format!("rank {peer} has not opened the driver {key}; {SAME_SETTINGS}"))
    })
}

fn check_attributes(settings: &Settings) -> Result<()> {
    let Some(choice) = &settings.driver else { return Ok(()) };
    let known = NETWORKS
        .iter()
        .find(|each| each.driver == choice.driver.network())
        .map_or(&[][..], |each| each.attributes);
    let Some((name, _)) = choice.attributes.iter().find(|(name, _)| !known.contains(&&**name)) else {
        return Ok(());
    };
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    let message = format!("NMAD_DRIVER={choice} has the unknown attribute {name}; this driver takes {known}");
    Err(Error::new(ErrorKind::Setting, message))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use crate::testing::job;

    const LIST: &str = "PADICO_NETSELECTOR_LIST";

    #[test]
    fn the_settings_select_a_driver_for_this_machine_and_one_for_the_others() {
        for (machines, name, value, expected) in [
            (&[2][..], "NMAD_DRIVER", "", "self+self shm+cma"),
            (&[2], "NMAD_DRIVER", "cma", "self+self shm+cma"),
            (&[2], "NMAD_DRIVER", "local", "self+self local"),
            (&[2], LIST, "^cma,defaults", "self+self shm"),
            (&[2], LIST, "^shm,defaults", "self+self tcp"),
            (&[2, 1], "NMAD_DRIVER", "", "self+self shm+cma tcp"),
            (&[1, 2], "NMAD_DRIVER", "", "self+self tcp tcp"),
            (&[2, 1], "NMAD_DRIVER", "tcp_epoll:interface=lo", "self+self tcp tcp"),
            (&[2, 1], LIST, "^tcp_epoll,defaults", "self+self shm+cma tcp_posix"),
            (&[2, 1], LIST, "tcp,local,shm", "self+self shm+cma tcp_posix"),
            (&[2, 1], LIST, "^shm,local,defaults", "self+self local tcp"),
            (&[2], "NMAD_DRIVER", "local+tcp+tcp", "self+self local+tcp+tcp"),
            (&[2, 1], "NMAD_DRIVER", "tcp_posix+tcp", "self+self tcp_posix+tcp tcp_posix+tcp"),
            (&[2], LIST, "multirail,defaults", "self+self shm+cma"),
        ] {
            let links = &mut job(machines, &[(name, value)]).unwrap()[0];
            let way = |peer| {
                links.link(peer).connect(peer).unwrap();
                let names = [Some(links.link(peer).name(peer)), links.bulk(peer).map(|bulk| bulk.name())];
                names.into_iter().flatten().collect::<Vec<_>>().join("+")
            };
            let ways: Vec<_> = (0..machines.iter().sum()).map(way).collect();
            assert_eq!(ways.join(" "), expected, "{name}={value}");
        }
    }

    #[test]
    fn a_job_that_the_allowed_drivers_cannot_join_is_refused_with_the_reason() {
        for (machines, name, value, reason) in [
            (&[2][..], "NMAD_DRIVER", "self", "NMAD_DRIVER=self cannot join 2 processes"),
            (&[1, 1], "NMAD_DRIVER", "shm", "NMAD_DRIVER=shm cannot join several machines"),
            (&[1, 1], "NMAD_DRIVER", "local", "NMAD_DRIVER=local cannot join several machines"),
            (&[1, 1], LIST, "self,shm,local", "allows no driver here that joins several machines"),
            (&[1], "NMAD_DRIVER", "bxi:iface=a", "portals4 cannot be used: iface=a is not allowed"),
            (&[1], "NMAD_DRIVER", "control", "control cannot be used"),
            (&[2], "NMAD_DRIVER", "shm+tcp", "shm is no network, so it cannot be a rail"),
            (&[2], "NMAD_DRIVER", "tcp+control", "control goes through mpiexec, so it cannot be a rail"),
            (&[1, 1], "NMAD_DRIVER", "tcp+local", "rail 2 (local): NMAD_DRIVER=local cannot join several"),
            (
                &[1],
                "NMAD_DRIVER",
                "tcp+tcp:interface=none0",
                "rail 2 (tcp:interface=none0): tcp cannot be used",
            ),
            (&[2], "NMAD_DRIVER", "tcp:port=1", "unknown attribute port; this driver takes interface"),
            (
                &[2],
                "NMAD_DRIVER",
                "tcp:interface=none0",
                "tcp cannot be used: no interface that is up matches none0",
            ),
        ] {
            let error = job(machines, &[(name, value)]).err().unwrap().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
