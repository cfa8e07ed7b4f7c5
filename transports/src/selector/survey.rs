//! What this machine offers, for `canele info` and `padico-topo-print`.

use std::cell::Cell;

use canele_base::settings::Driver;
use canele_base::{Devices, Settings};

use super::cards::{self, NetworkReport, Pick};
use super::{NETWORKS, Network, Opening, SharedDirectory};
use crate::cma::Identity;
use crate::shm::Shm;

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
    let opening = Opening {
        directory,
        settings,
        is_one_machine: true,
        devices: Devices::Off,
        pick: Pick::Any,
        card: &Cell::default(),
    };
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

/// Lists the networks by which this machine may reach others. `directory` is that of a job of one.
pub fn survey_networks(directory: &SharedDirectory, settings: &Settings) -> Vec<NetworkReport> {
    cards::list(&Opening {
        directory,
        settings,
        is_one_machine: false,
        devices: Devices::Off,
        pick: Pick::Any,
        card: &Cell::default(),
    })
}
