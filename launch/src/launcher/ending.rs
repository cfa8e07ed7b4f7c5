//! Ends a job's processes by stages: a moment to finish, then SIGTERM, then SIGKILL.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::family;

/// When one rank fails, another is often about to print why.
const BEFORE_SIGTERM: Duration = Duration::from_millis(100);

/// Time for a SIGTERM handler to run, within the 2 s in which a failed job must be gone.
const BEFORE_SIGKILL: Duration = Duration::from_millis(1000);

#[derive(Debug, Default)]
pub(super) struct Ending {
    began: Option<Instant>,
    /// The processes that have been asked to stop, which is done once.
    warned: HashSet<Pid>,
}

impl Ending {
    pub(super) fn begin(&mut self) {
        self.began.get_or_insert_with(Instant::now);
    }

    /// Notes that `process` has had a signal that asks it to stop.
    pub(super) fn note_warned(&mut self, process: Pid) {
        self.warned.insert(process);
    }

    /// Whether it is time for SIGKILL.
    pub(super) fn is_overdue(&self) -> bool {
        self.began.is_some_and(|began| began.elapsed() >= BEFORE_SIGKILL)
    }

    /// Sends SIGTERM to the children that are due it, and returns the time of the next stage.
    pub(super) fn advance(&mut self) -> Option<Instant> {
        let began = self.began?;
        if began.elapsed() < BEFORE_SIGTERM {
            return Some(began + BEFORE_SIGTERM);
        }
        for child in family::children().into_iter().filter(|&child| self.warned.insert(child)) {
            let _ = kill_process(child, Signal::TERM);
        }
        Some(began + BEFORE_SIGKILL)
    }
}
