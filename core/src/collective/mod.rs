//! Operations in which all members of a team take part.
//!
//! Each call is turned into a schedule by a pure algorithm, and one executor runs every schedule. A team
//! keeps its latest schedules and its scratch memory, so a call that is repeated allocates nothing.
//!
//! Buffers may have any layout and lie in any memory, and members may differ in both. An input and an output
//! must not overlap: `None` for the input, or for a member's own part, asks for the call in place.

mod algorithm;
mod calls;
mod combine;
mod executor;
mod operator;
mod parts;
mod schedule;
mod scratch;
mod spaces;
mod team;
#[cfg(test)]
pub(crate) mod tests;

pub use combine::reduce_local;
pub use operator::{Operation, Operator, Scalar};
pub use parts::Parts;
pub use team::Team;

use canele_base::{Error, ErrorKind};

#[cold]
fn argument(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Argument, message)
}
