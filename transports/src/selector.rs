//! Which drivers a job uses: one within each machine, and one between machines.
//!
//! A network is a module with a function that opens it, and a line in [`NETWORKS`].

use std::io;
use std::ops::Range;
use std::sync::Arc;

use canele_base::settings::Driver;
use canele_base::{Devices, Directory, Error, ErrorKind, Rank, Result, Settings, report};
use parking_lot::Mutex;

use crate::agreement::{self, Dissent};
use crate::cma::Identity;
use crate::shm::Shm;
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
}

impl Opening<'_> {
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
        attributes: &["port"],
        open: crate::psm::psm2,
    },
    Network {
        driver: Driver::Psm,
        purpose: "between machines, by InfiniPath",
        joins_machines: true,
        attributes: &["port"],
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
        driver: Driver::Cxi,
        purpose: "between machines, by Slingshot",
        joins_machines: true,
        attributes: &["domain"],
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
}

/// Opens the networks that this rank needs, and publishes one record for them. A fence must follow.
pub(crate) fn select(
    directory: &SharedDirectory,
    settings: &Settings,
    devices: Devices,
) -> Result<Selection> {
    check_attributes(settings)?;
    let (rank, size, neighbours) = {
        let directory = directory.lock();
        (directory.rank(), directory.size() as usize, directory.local_ranks().len())
    };
    let opening = Opening { directory, settings, is_one_machine: neighbours == size, devices };
    let shares_memory = settings.shares_memory();
    let mut opened = Vec::from_iter((neighbours < size).then(|| open_far(&opening, rank, size)).transpose()?);
    if neighbours > 1 && !shares_memory {
        // The network between machines serves this one too, unless an earlier one opens.
        let (earlier, mut problems) = (0..opened.first().map_or(NETWORKS.len(), |far| far.0), Vec::new());
        opened.extend(open_first(&opening, earlier, false, &mut problems));
        let &(place, _) = opened.first().ok_or_else(|| refusal(settings, false, size, &problems))?;
        if opening.is_one_machine && rank == 0 {
            warn(settings, rank, place, None, &problems);
        }
    }
    if !opened.is_empty() {
        let parts: Vec<_> = opened.iter().map(|(_, each)| format!("{}~{}", each.key, each.record)).collect();
        directory.lock().publish(DIRECTORY_KEY, &parts.join("+"))?;
    }
    Ok(Selection { shares_memory, networks: opened.into_iter().map(|(_, each)| each.link).collect() })
}

/// A network's place in [`NETWORKS`], and why it cannot be used.
type Problem = (usize, String);

/// Opens the first of the networks at `places` that is allowed, suits and works.
fn open_first(
    opening: &Opening<'_>,
    places: Range<usize>,
    is_far: bool,
    problems: &mut Vec<Problem>,
) -> Option<(usize, Opened)> {
    let suits = |each: &Network| opening.settings.allows(each.driver) && (each.joins_machines || !is_far);
    places.filter(|&place| suits(&NETWORKS[place])).find_map(|place| {
        let Network { driver, open, .. } = &NETWORKS[place];
        let note = |cause| problems.push((place, format!("{driver} cannot be used: {cause}")));
        Some((place, open(opening).map_err(note).ok()?))
    })
}

/// Opens the first network between machines that every rank can. All ranks succeed, or all fail.
fn open_far(opening: &Opening<'_>, rank: Rank, size: usize) -> Result<(usize, Opened)> {
    let (mut problems, mut last_dissent, mut round) = (Vec::new(), None, 0);
    let mut found = open_first(opening, 0..NETWORKS.len(), true, &mut problems);
    loop {
        let bid = found.as_ref().map_or((NETWORKS.len(), ""), |(place, network)| (*place, network.key));
        let dissent = agreement::compare(&mut *opening.directory.lock(), round, bid)?;
        let Some((place, network)) = found else {
            return Err(refusal(opening.settings, true, size, &problems));
        };
        let Some(Dissent { worst, rank: other, .. }) = dissent else {
            if rank == last_dissent.map_or(0, |dissent: Dissent| dissent.rank) {
                warn(opening.settings, rank, place, last_dissent.map(|dissent| dissent.best), &problems);
            }
            return Ok((place, network));
        };
        let lack = format!("rank {other} cannot use {}", NETWORKS[place].driver);
        if worst >= NETWORKS.len() {
            return Err(Error::new(
                ErrorKind::Peer,
                format!("{lack}, nor a later driver; see its own message"),
            ));
        }
        found = if place < worst {
            drop(network);
            problems.push((place, format!("{lack}; {SAME_SETTINGS}")));
            open_first(opening, worst..NETWORKS.len(), true, &mut problems)
        } else {
            Some((place, network))
        };
        (last_dissent, round) = (dissent, round + 1);
    }
}

/// Says why the job uses the network at `place`, if it is the last resort or other ranks had a `better` one.
fn warn(settings: &Settings, rank: Rank, place: usize, better: Option<usize>, problems: &[Problem]) {
    let driver = NETWORKS[place].driver;
    let problem = problems.iter().rfind(|&&(each, _)| better.is_none_or(|better| each == better));
    let why = problem.map_or("no faster driver is allowed", |(_, why)| why);
    if driver == Driver::Control && settings.driver.is_none() {
        report(format_args!(
            "rank {rank}: the job uses control, which goes through mpiexec and is slow, since {why}"
        ));
    } else if better.is_some() {
        report(format_args!("rank {rank}: the whole job uses {driver}, since here {why}"));
    }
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

fn refusal(settings: &Settings, is_far: bool, size: usize, problems: &[Problem]) -> Error {
    let (what, cure) =
        if is_far { ("several machines".into(), "tcp") } else { (format!("{size} processes"), "shm") };
    let list = &settings.netselector;
    let message = match (problems, &settings.driver) {
        ([_, ..], _) => problems.iter().map(|(_, problem)| &**problem).collect::<Vec<_>>().join(". "),
        ([], Some(choice)) => {
            format!("NMAD_DRIVER={choice} cannot join {what}; set it to {cure}, or unset it")
        }
        ([], None) => {
            format!(
                "PADICO_NETSELECTOR_LIST={list} allows no driver here that joins {what}; add {cure} to it"
            )
        }
    };
    Error::new(ErrorKind::Setting, message)
}

/// A driver, and whether it works on this machine.
#[derive(Clone, Debug)]
pub struct DriverReport {
    /// The name that `NMAD_DRIVER` takes.
    pub name: String,
    /// What it is for.
    pub purpose: &'static str,
    /// Why it cannot be used, if it cannot.
    pub problem: Option<String>,
}

/// Tries every driver. `directory` is that of a job of one.
pub fn survey(directory: &SharedDirectory, settings: &Settings) -> Vec<DriverReport> {
    let shm = Shm::probe().err().map(|cause| format!("no shared memory: {cause}"));
    let cma = match settings.shm_cma {
        Some(false) => Some("turned off by NMAD_SHM_CMA=0".into()),
        _ if settings.cma() == Some(false) => Some("turned off by PADICO_NETSELECTOR_LIST".into()),
        _ => {
            let denied = |cause| format!("the kernel denies it ({cause}); large messages go through shm");
            Identity::own(&1).verify().err().map(denied)
        }
    };
    let opening = Opening { directory, settings, is_one_machine: true, devices: Devices::Off };
    let try_out =
        |each: &Network| (each.driver, each.purpose, (each.open)(&opening).err().map(|why| why.to_string()));
    let within = [
        (Driver::Loopback, "within a process", shm.clone()),
        (Driver::Shm, "within a machine, by pipelined copy", shm),
        (Driver::Cma, "within a machine, by cross-memory attach", cma),
    ];
    let all = within.into_iter().chain(NETWORKS.iter().map(try_out));
    all.map(|(driver, purpose, problem)| DriverReport { name: driver.to_string(), purpose, problem })
        .collect()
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
            (&[1, 1], LIST, "self,shm,psm2", "allows no driver here that joins several machines"),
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
