//! Real engines over a simulated network, for testing protocols in one process.

use std::time::Duration;

use canele_base::Settings;
use canele_transports::simulated;

use crate::engine::Engine;
use crate::lock::Threads;
use crate::runtime::Runtime;

/// The runtimes of a job of `size` ranks, whose packets `seed` delays. Give each a thread, or start
/// operations on all and [poll](Runtime::poll) them in turn, which repeats exactly: time stands still.
pub fn runtimes(size: u32, seed: u64, settings: &Settings) -> Vec<Runtime> {
    let runtime = |(rank, links)| {
        Runtime::over(Engine::new(rank, size, links, settings, Duration::default), None, Threads::any())
    };
    (0..).zip(simulated::network(size, seed)).map(runtime).collect()
}
