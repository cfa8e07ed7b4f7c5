//! Who is in a job: a rank's view of it, and the launcher that starts and ends its processes.
//!
//! Internal to Canelé: programs use the crate `canele`.

mod c_streams;
mod cores;
mod job;
pub mod launcher;
mod pmi;

pub use job::Job;

use canele_base::{Error, ErrorKind};

fn error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Launch, message)
}
