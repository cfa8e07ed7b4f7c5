//! The format of a job's trace: PAJE, with further fields that `canele report` reads.
//!
//! Internal to Canelé, but the files are kept by users. Whatever changes a line's meaning or fields needs a new
//! [`VERSION`], and a reader for the old one.

mod activity;
mod field;
mod file;
mod line;
mod name;
mod output;
#[cfg(test)]
mod tests;

pub use activity::{Activity, Row};
pub use field::{Lane, Place, Time};
pub use file::{Reader, VERSION, epilogue, prologue};
pub use line::{Event, Line};
pub use name::Name;
pub use output::create_new;
