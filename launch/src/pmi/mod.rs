//! PMI-1, the wire protocol between a rank and its launcher.
//!
//! A message is one line of `name=value` fields, the first of which is `cmd`. The rank asks and the
//! launcher answers; the launcher never speaks first.
//!
//! Canelé adds two commands, `tether` and `relay`, which are sent only to its own launcher. Each brings a descriptor.

mod client;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub(crate) mod mapping;
mod server;
mod session;
mod tether;
mod vigil;

pub(crate) use server::{Effect, Entries, Roster, Server, Standing};
pub(crate) use session::{Host, SIGN, is_connected, join};

/// How the name of a job's store begins when Canelé's launcher serves it.
const OUR_STORE: &str = "canele-";

/// The value of the field called `name` in a message.
fn field<'a>(message: &'a str, name: &str) -> Option<&'a str> {
    message.split_ascii_whitespace().find_map(|each| each.strip_prefix(name)?.strip_prefix('='))
}
