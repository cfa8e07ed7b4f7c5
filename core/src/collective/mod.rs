//! Operations in which all members of a team take part.
//!
//! A pure algorithm turns each [`Collective`] into a schedule, and one executor runs every schedule: to its end,
//! with the schedules and the scratch memory that the team keeps, or in the background once it is [`Prepared`]. Where
//! the buffers are on a device, so are the scratch and the arithmetic, and several segments are under way at once.
//!
//! Buffers may have any layout and lie in any memory, and members may differ in both. An input and an output
//! must not overlap: `None` for the input, or for a member's own part, asks for the call in place.

mod algorithm;
mod board;
mod calls;
mod combine;
mod executor;
mod holds;
mod homes;
mod kept;
mod lanes;
mod local;
mod meeting;
mod offspring;
mod operator;
mod overlap;
mod parts;
mod prepared;
mod schedule;
mod scratch;
#[cfg(test)]
mod serial;
mod spaces;
mod team;
#[cfg(test)]
pub(crate) mod tests;
mod whereabouts;
mod workshop;
mod workspace;

pub use calls::{Collective, Root};
pub use holds::Hold;
pub(crate) use homes::Homes;
pub use local::{reduce_bytes, reduce_local};
pub use meeting::Meeting;
pub(crate) use operator::portable;
pub use operator::{Operation, Operator, Scalar};
pub use parts::{Neighbours, Parts};
pub use prepared::Prepared;
pub use spaces::Spaces;
pub use team::Team;

use crate::argument;
