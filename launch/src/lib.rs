//! Who is in a job: a rank's view of it, and the launcher that starts and ends its processes.
//!
//! Internal to Canelé: programs use the crate `canele`.

mod c_streams;
mod cmdline;
mod cores;
mod detect;
mod job;
pub mod launcher;
mod node;
mod pmi;
mod pmix;
mod session;
pub mod spawning;
mod terms;
pub mod topology;

pub use cmdline::{has_launcher_arguments, own_arguments};
pub use detect::given_rank;
pub use job::{Job, MOST_RANKS};
#[cfg(any(test, fuzzing))]
pub use pmi::fuzzing;

use canele_base::{Error, ErrorKind};

fn error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Launch, message)
}

/// For a fence under `srun` that has run out of `patience`.
fn absent(patience: std::time::Duration) -> canele_base::Error {
    error(format!(
        "not every rank has come in {patience:?}, so one may have died; give srun -K to learn of that at once, or \
         raise CANELE_SRUN_TIMEOUT"
    ))
}
