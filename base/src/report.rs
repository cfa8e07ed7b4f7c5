//! What the library says to the person running the job.

use std::fmt::Display;
use std::io::Write;

/// Prints `message` on standard error, behind the library's name.
///
/// It is one write, so the lines of different ranks do not mix.
#[cold]
pub fn report(message: impl Display) {
    // A closed standard error is the program's business, and no reason to stop it.
    let _ = std::io::stderr().write_all(format!("canele: {message}\n").as_bytes());
}
