//! Runs a job on this machine, or through [`cluster`] on several.
//!
//! The launcher is two processes. The front, which the user started, only passes on signals. Its child,
//! the keeper, starts the ranks, serves them and ends them. Each adopts the orphans below it and kills
//! them if the other dies, so not even SIGKILL leaves a process behind.
//!
//! Ranks stay in the launcher's process group, and rank 0 inherits standard input. The terminal's job
//! control therefore works as for any command, and no input is copied or read ahead.

pub mod cluster;
mod connection;
mod ending;
mod family;
mod fault;
mod front;
mod keeper;
pub mod nested;
mod output;
mod placement;
mod signals;
mod spawn;
mod switchboard;
mod terminal;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, Timespec, poll};
use serde::{Deserialize, Serialize};

pub use placement::{Binding, Placement};
pub(crate) use signals::{block_all as block_all_signals, status_of};
pub use terminal::give_up as give_up_terminal;

pub use crate::topology::kernel::Unit;

/// A job to run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// What the ranks run, in the order of their numbers.
    pub programs: Vec<Program>,
    /// Where they run.
    pub placement: Placement,
    /// Whether each line of output begins with its rank.
    pub label: bool,
    /// A directory that takes each rank's output, in place of the launcher's own streams.
    pub log: Option<OsString>,
    /// A terminal for each rank, or none. It takes the output likewise, and on this machine gives the input too.
    pub consoles: Vec<OsString>,
    /// A command, such as a debugger, that is given each rank's own to run.
    pub wrapper: Vec<OsString>,
    /// How long the job may run.
    pub timeout: Option<Duration>,
}

/// A command, and how many ranks run it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// How many ranks run it.
    pub ranks: usize,
    /// The executable: a path, or a name to look for on `PATH` and then in the working directory.
    pub name: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Variables to add to the launcher's environment. Of two with one name, the later holds.
    pub environment: Vec<(OsString, OsString)>,
    /// The working directory, if not the launcher's.
    pub directory: Option<OsString>,
}

/// Runs a job on this machine, says on standard error why if it failed, and returns the status to exit with.
///
/// # Safety
/// The process must have one thread, since a fork of it goes on running.
pub unsafe fn run(plan: &Plan) -> u8 {
    // SAFETY: the caller vouches for it.
    unsafe { front::run(|blocked, notices| keeper::keep(plan, blocked, notices)) }
}

/// Says why `program` cannot start on this machine, if that can be told without trying.
pub(crate) fn check(program: &Program) -> Result<(), String> {
    spawn::locate(program).map(drop).map_err(|failure| failure.message)
}

impl Plan {
    /// How many ranks the job has.
    pub fn size(&self) -> usize {
        self.programs.iter().map(|program| program.ranks).sum()
    }

    /// Each rank, with the number of the program that it runs.
    fn ranks(&self) -> impl Iterator<Item = (usize, usize)> {
        self.programs.iter().enumerate().flat_map(|(index, each)| vec![index; each.ranks]).enumerate()
    }
}

impl Program {
    /// The value that its ranks will have for the variable `name`.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let given = self.environment.iter().rfind(|(each, _)| each == name);
        given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
    }
}

/// Why a job did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Failure {
    /// The launcher's exit status.
    status: u8,
    message: String,
}

impl Failure {
    fn new(status: u8, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// The system refused the launcher something that it needed in order to `act`.
    fn cannot(act: impl std::fmt::Display, cause: impl Into<std::io::Error>) -> Self {
        let cause = cause.into();
        let cure = match cause.raw_os_error() {
            Some(libc::EMFILE) => "; raise the limit on open files (ulimit -Hn), or run fewer ranks",
            Some(libc::EAGAIN) => "; raise the limit on processes (ulimit -u), or run fewer ranks",
            _ => "",
        };
        Self::new(1, format!("cannot {act}: {cause}{cure}"))
    }

    fn report(self) -> u8 {
        canele_base::report(self.message);
        self.status
    }
}

/// Waits until one of `descriptors` is ready or the `deadline` passes. It may return earlier.
fn poll_until(descriptors: &mut [PollFd<'_>], deadline: Option<Instant>) {
    let wait = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let _ = poll(descriptors, wait.and_then(|wait| Timespec::try_from(wait).ok()).as_ref());
}
