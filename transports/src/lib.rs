//! Drivers that move bytes between processes. They know no tags, layouts, GPUs or launchers.
//!
//! A driver is a pair: a [`Link`] carries packets, and a [`Bulk`] copies large ranges between two
//! address spaces. [`Links`] picks the pair for each peer.
//!
//! Internal to Canelé: programs use the crate `canele`.

mod bulk;
mod cma;
#[cfg(all(test, not(loom)))]
mod conformance;
mod link;
mod links;
mod loopback;
pub mod shm;
pub mod simulated;
mod sync;

pub use bulk::{Bulk, Direction, Refused, Span};
pub use link::{Appetite, Block, Header, Limits, Link, Packet};
pub use links::{DriverReport, Links, survey};
pub use shm::{Alarm, Awaited};
