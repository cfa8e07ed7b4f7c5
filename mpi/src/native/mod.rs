//! What NewMadeleine's native interface keeps in a process, and shares with MPI.
//!
//! Its messages are core's letters. To MPI, a native program is one more session, so either may start first or end last.

mod comms;
mod group;
mod types;

use std::sync::atomic::Ordering;

use canele::raw::Runtime;
use canele_base::Rank;
pub use comms::Comm;
pub use group::Group;
use parking_lot::Mutex;
pub use types::Typed;

use crate::constants::THREAD_MULTIPLE;
use crate::processes::wiring::Wiring;
use crate::{Class, Error, Mpi, Process, Result};

/// The native side of a process. Any thread may use it at any time.
pub struct Native {
    process: &'static Process,
    /// The calls of `nm_launcher_init` that no `nm_launcher_exit` has answered.
    joins: Mutex<usize>,
    sessions: Mutex<comms::Sessions>,
    loans: Mutex<types::Loans>,
    wiring: Wiring,
}

impl Native {
    /// That of `process`.
    pub const fn new(process: &'static Process) -> Self {
        Self {
            process,
            joins: Mutex::new(0),
            sessions: Mutex::new(comms::Sessions::new()),
            loans: Mutex::new(types::Loans::new()),
            wiring: Wiring::new(),
        }
    }

    /// Says that the program has native code, whose threads need real locks whatever MPI has been promised.
    pub fn expect(&self) {
        self.process.has_native_code.store(true, Ordering::Relaxed);
        _ = self.mpi();
    }

    fn mpi(&self) -> Result<&'static Mpi> {
        let closed =
            |_| Error::new(Class::Other, "the job is not open; call nm_launcher_init or MPI_Init first");
        let mpi = self.process.running().map_err(closed)?;
        self.process.open_mail(mpi);
        Ok(mpi)
    }

    /// The engine, while the program has it open in either way.
    #[inline]
    pub fn runtime(&self) -> Result<&'static Runtime> {
        Ok(&self.mpi()?.runtime)
    }

    /// `nm_launcher_init`
    pub fn join(&self) -> Result<()> {
        let mut joins = self.joins.lock();
        self.process.open_session(THREAD_MULTIPLE)?;
        *joins += 1;
        self.mpi().map(drop)
    }

    /// `nm_launcher_exit`. The last user of the engine leaves the job.
    pub fn leave(&self) -> Result<()> {
        let mut joins = self.joins.lock();
        let unjoined = || Error::new(Class::Other, "there is no call of nm_launcher_init for this to answer");
        *joins = joins.checked_sub(1).ok_or_else(unjoined)?;
        drop(joins);
        self.process.close_session_and_leave(self.mpi()?)
    }

    /// Says why, and ends the job.
    pub fn abort(&self, cause: &str) -> ! {
        self.process.abort(1, cause)
    }

    /// What another process needs to [connect](Self::connect) to this one.
    pub fn url(&self) -> Result<&std::ffi::CStr> {
        self.wiring.url(self.mpi()?)
    }

    /// Makes a peer of the process at `url`, which must do the same with this one's.
    pub fn connect(&self, url: &[u8]) -> Result<Rank> {
        self.wiring.connect(self.mpi()?, &String::from_utf8_lossy(url))
    }
}
