//! PMI-1, the wire protocol between a rank and its launcher.
//!
//! A message is one line of `name=value` fields, the first of which is `cmd`. The rank asks and the
//! launcher answers; the launcher never speaks first.

mod client;
pub(crate) mod mapping;

pub(crate) use client::Client;

/// The value of the field called `name` in a message.
fn field<'a>(message: &'a str, name: &str) -> Option<&'a str> {
    message.split_ascii_whitespace().find_map(|each| each.strip_prefix(name)?.strip_prefix('='))
}
