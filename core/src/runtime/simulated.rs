//! What differs for a rank of `nm_simgrid_run`: where a real rank would yield or sleep, it lets simulated time pass.

use std::sync::atomic::Ordering;

use canele_base::{Result, Settings};
use canele_transports::simgrid::{self, Over};

use super::Runtime;
use crate::collective::Homes;
use crate::engine::{Engine, Wait};
use crate::lock::Guard;

/// Turns off what would bring this machine's own speed into the model.
pub(super) fn confine(settings: &mut Settings) {
    if simgrid::is_on() {
        (settings.gpu_support, settings.tuning) = (Some(false), Some("none".into()));
        (settings.progression, settings.dedicated, settings.nuioa) = (false, false, false);
        settings.reports_stalls = false;
    }
}

impl Runtime {
    /// Takes this rank's place in the simulation, if there is one. It returns at the rank's first turn.
    pub(super) fn join_simulation(&mut self) -> Result<()> {
        if simgrid::is_on() {
            let firsts = simgrid::join(self.rank, self.threads.are_concurrent())?;
            (self.homes, self.boards) = (Homes::new(firsts, self.size, true), None);
            // No spin can find anything, since no other rank runs meanwhile.
            self.crowded.store(true, Ordering::Relaxed);
            self.lock().allow_watching(false);
        }
        Ok(())
    }

    /// Lets the other ranks run for a moment.
    #[cold]
    pub(super) fn give_way(&self) {
        if simgrid::is_on() {
            let mut engine = self.lock();
            let outcome = simgrid::pause(|| describe_waits(&mut engine));
            self.resume_after(outcome, engine);
        } else {
            std::thread::yield_now();
        }
    }

    /// Lets them run until there is news. The caller has found nothing to do under this guard.
    pub(super) fn await_simulated_news(&self, mut engine: Guard<'_, Engine>) {
        let outcome = simgrid::wait(|| describe_waits(&mut engine));
        self.resume_after(outcome, engine);
    }

    fn resume_after(&self, outcome: Result<(), Over>, engine: Guard<'_, Engine>) {
        drop(engine);
        outcome.unwrap_or_else(|Over| self.abort(1));
    }
}

/// For the report of a deadlock.
fn describe_waits(engine: &mut Engine) -> Vec<String> {
    let describe = |(_, wait, _): (_, Wait, _)| match wait.peer {
        Some(peer) => format!("rank {peer}: {wait}"),
        None => format!("any rank: {wait}"),
    };
    engine.waits().into_iter().map(describe).collect()
}
