//! `mpiexec --simulate`: deals the ranks out to the hosts of a simulated platform. They all run on this machine.

use std::collections::HashSet;
use std::ffi::OsString;

use canele_base::{Error, Result, Settings};
use canele_launch::launcher::{Binding, Plan};

use super::hosts::Host;
use super::spread::{Count, Spread};
use crate::simulation::{Options, Simulator};
use crate::usage;

/// The ranks of a generated cluster, unless the command line says how many.
const DEFAULT_HOSTS: usize = 2;

/// Starts the simulator, and gives the programs of `plan` their ranks and its address.
pub(super) fn place(options: Options, spread: &Spread, plan: &mut Plan) -> Result<Simulator> {
    let wants_gpu = |value: OsString| {
        Settings::parse([("NMAD_GPU_SUPPORT", &*value.to_string_lossy())])
            .is_ok_and(|(settings, _)| settings.gpu_support == Some(true))
    };
    if plan.programs.iter().filter_map(|program| program.variable("NMAD_GPU_SUPPORT")).any(wants_gpu) {
        return Err(no_devices());
    }
    let (mut simulator, names) = Simulator::start(options, cluster_for(spread))?;
    let known: HashSet<_> = names.iter().collect();
    if let Some(Host { name, .. }) = spread.universe().iter().find(|host| !known.contains(&host.name)) {
        let (first, last) = (&names[0], &names[names.len() - 1]);
        return Err(usage(format!("the platform has no host {name}; its hosts go from {first} to {last}")));
    }
    let deal = spread.deal(&Vec::from_iter(names.into_iter().map(|name| Host { name, slots: 1 })))?;
    plan.programs.iter_mut().zip(deal.counts).for_each(|(program, ranks)| program.ranks = ranks);
    simulator
        .expect(deal.homes.iter().map(|&home| deal.nodes[home].clone()).collect(), &mut plan.programs)?;
    if plan.placement.binding == Binding::Auto {
        plan.placement.binding = Binding::None;
    }
    Ok(simulator)
}

pub(super) fn no_devices() -> Error {
    usage(
        "GPUs and network cards are not simulated; leave out NMAD_GPU_SUPPORT and --emulate-*, and keep the buffers in \
         host memory",
    )
}

/// The hosts of a cluster that has a core for each rank, and the cores of each.
fn cluster_for(spread: &Spread) -> (usize, usize) {
    let per_node = spread.per_node.unwrap_or(1);
    let shapes = spread.wishes.iter().map(|wish| match wish.count {
        Some(Count::Ranks(ranks)) => (ranks.div_ceil(per_node), per_node),
        Some(Count::Grid { nodes, each }) => (nodes, each),
        None => (if spread.wishes.len() > 1 { 1 } else { DEFAULT_HOSTS }, per_node),
    });
    shapes.fold((0, 1), |(hosts, cores), (more, each)| (hosts + more, cores.max(each)))
}
