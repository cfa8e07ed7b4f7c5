//! `mpiexec`: turns a command line into a plan, and runs it.

mod debugging;
mod emulation;
mod hosts;
mod options;
mod reach;
mod simulated;
pub(crate) mod spawned;
mod spread;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use canele_base::{Result, Settings};
use canele_launch::launcher::cluster::Cluster;
use canele_launch::launcher::{self, Plan, Program};

use crate::{VERSION, print, pukabi, simulation, swap};
use options::{Job, Request};

pub(crate) const HELP: &str = include_str!("help.txt");

/// The option that makes this executable, by any name, a node's daemon. People have no use for it.
pub(crate) const DAEMON: &str = "--node-daemon";

pub(crate) fn daemon() -> ExitCode {
    // SAFETY: nothing on the way here starts a thread.
    unsafe { launcher::cluster::serve() }.into()
}

pub(crate) fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let score = variable("SCORE_OPTIONS");
    let is_simulation = arguments.first().is_some_and(|first| first == simulation::OPTION);
    let Job { mut plan, spread, reach, debugging, is_swapped, emulate_gpu, emulate_network, simulation } =
        match options::parse(arguments, score.as_deref())? {
            Request::Help if is_simulation => return print(simulation::HELP),
            Request::Help => return print(HELP),
            Request::Version => return print(format!("mpiexec (Canelé) {VERSION}\n")),
            Request::Job(job) => *job,
        };
    plan.programs.iter().try_for_each(check_settings)?;
    let (simulator, cluster) = match simulation {
        Some(_) if emulate_gpu.is_some() || emulate_network.is_some() => return Err(simulated::no_devices()),
        Some(options) => (Some(simulated::place(options, &spread, &mut plan)?), None),
        None => (None, reach.place(spread, &mut plan)?),
    };
    plan.programs.iter_mut().try_for_each(pukabi::preload)?;
    if is_swapped {
        plan.programs.iter_mut().try_for_each(swap::preload)?;
    }
    if let Some(face) = emulate_gpu {
        emulation::gpu(&mut plan, face)?;
    }
    if let Some(network) = emulate_network {
        let is_one_node = cluster.as_ref().is_none_or(|cluster| cluster.nodes.len() == 1);
        emulation::network(&mut plan, network, is_one_node)?;
    }
    if let (None, Some(limit)) = (plan.timeout, variable("MPIEXEC_TIMEOUT")) {
        plan.timeout = options::seconds("MPIEXEC_TIMEOUT", &limit)?;
    }
    // Threads that shared one core would take turns.
    let threads = plan.programs.iter().filter_map(|program| program.variable("OMP_NUM_THREADS"));
    let threads = threads.filter_map(|list| list.to_str()?.split(',').next()?.trim().parse().ok()).max();
    plan.placement.width = plan.placement.width.or(threads.filter(|&threads| threads > 0));
    let _consoles = debugging.apply(&mut plan, cluster.is_none(), emulate_gpu.is_some())?;
    let status = launch(&plan, cluster);
    simulator.map_or(Ok(status), |simulator| simulator.finish(status))
}

fn launch(plan: &Plan, cluster: Option<Cluster>) -> ExitCode {
    let status = match cluster {
        // SAFETY: nothing on the way here starts a thread.
        None => unsafe { launcher::run(plan) },
        // SAFETY: likewise.
        Some(cluster) => unsafe { launcher::cluster::run(plan, &cluster) },
    };
    status.into()
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Refuses a bad setting here, once, before each rank does.
fn check_settings(program: &Program) -> Result<()> {
    let entries = Settings::default().entries();
    let given = entries.iter().filter_map(|entry| Some((entry.name, program.variable(entry.name)?)));
    Settings::parse(given.map(|(name, value)| (name.into(), value.to_string_lossy().into_owned()))).map(drop)
}
