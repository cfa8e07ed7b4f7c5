//! Starts the library's threads that use the engine.

use std::panic::{AssertUnwindSafe, catch_unwind};

use canele_base::{Error, ErrorKind, Result, report};
use canele_transports::Background;

use super::Runtime;

impl Runtime {
    /// Starts those that the settings ask for, once the runtime lies where it will stay. Only the first call does
    /// anything.
    pub fn start_threads(&'static self) -> Result<()> {
        let settings = self.lock().settings().clone();
        self.start_progression(&settings)?;
        self.start_monitors(&settings)
    }

    /// Starts the thread `canele-NAME`. From then on no lock is skipped.
    pub(crate) fn start_thread(
        &'static self,
        name: &'static str,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<Background> {
        self.threads.admit_others();
        self.lock().allow_watching(false);
        let run = move || {
            // The panic has been printed. Whoever counts on this thread would wait for ever.
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                report(format_args!("rank {}: the {name} thread has failed", self.rank()));
                self.abort(1);
            }
        };
        Background::spawn(&format!("canele-{name}"), run).map_err(|cause| {
            Error::new(
                ErrorKind::Resource,
                format!("cannot start the {name} thread: {cause}; raise `ulimit -u`"),
            )
        })
    }
}
