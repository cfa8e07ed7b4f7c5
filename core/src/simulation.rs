//! Real engines over a simulated network, for testing protocols in one process.

use std::time::Duration;

use canele_base::{Counters, Rank, Settings};
use canele_gpu::Gpu;
use canele_transports::{Links, simulated};

use crate::engine::Engine;
use crate::lock::Threads;
use crate::runtime::Runtime;
use crate::tuning::Tuning;

/// The runtimes of a job of `size` ranks, whose packets `seed` delays. Give each a thread, or start
/// operations on all and [poll](Runtime::poll) them in turn, which repeats exactly: time stands still.
pub fn runtimes(size: u32, seed: u64, settings: &Settings) -> Vec<Runtime> {
    runtimes_over(simulated::network(size, seed), settings, |_| Gpu::new(settings))
}

/// The same over any simulated drivers, with the `gpu` of each rank.
pub fn runtimes_over(
    links: Vec<Links>,
    settings: &Settings,
    mut gpu: impl FnMut(Rank) -> Gpu,
) -> Vec<Runtime> {
    let size = links.len() as u32;
    (0..).zip(links).map(|(rank, links)| runtime(rank, size, links, gpu(rank), settings)).collect()
}

/// One rank of a job, for a simulation whose ranks do not all live at once.
pub fn runtime_over(rank: Rank, size: u32, links: Links, settings: &Settings) -> Runtime {
    runtime(rank, size, links, Gpu::new(settings), settings)
}

fn runtime(rank: Rank, size: u32, links: Links, gpu: Gpu, settings: &Settings) -> Runtime {
    let engine = Engine::new(rank, size, links, gpu, settings, Tuning::default(), Duration::default);
    Runtime::over(engine, None, Threads::any())
}

/// What [`Runtime::finalize`] does once all ranks have met, which ranks that share a thread cannot wait for.
pub fn leave(runtime: &Runtime) {
    runtime.lock().close();
}

/// Where every counter of a rank stands, with those that its drivers keep.
pub fn counters(runtime: &Runtime) -> Counters {
    runtime.lock().all_counters()
}
