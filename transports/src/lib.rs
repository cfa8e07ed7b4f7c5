//! Drivers that move bytes between processes. They know no tags, layouts, GPUs or launchers.
//!
//! A driver is a pair: a [`Link`] carries packets, and a [`Bulk`] copies large ranges between two
//! address spaces. [`Links`] picks the pair for each peer.
//!
//! Internal to Canelé: programs use the crate `canele`.

mod background;
mod bulk;
mod cma;
#[cfg(all(test, not(loom)))]
mod conformance;
mod costs;
mod direct;
mod fabric;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod guests;
mod link;
mod links;
mod lookout;
mod loopback;
mod ofi;
mod portals;
mod psm;
mod rails;
mod registrations;
mod secret;
mod selector;
pub mod shm;
pub mod simgrid;
#[doc(hidden)]
pub mod simulated;
mod socket;
mod sync;
#[cfg(all(test, not(loom)))]
mod testing;
mod ucx;
mod verbs;

pub use background::Background;
pub use bulk::{Bulk, Direction, Refused, Span};
pub use costs::Costs;
pub use direct::{Declined, Direct, Target, Token};
pub use guests::Host;
pub use link::{Appetite, Block, Header, Limits, Link, Packet, Taker, Watch};
pub use links::Links;
pub use registrations::count_registrations;
pub use selector::{DriverReport, NetworkReport, SharedDirectory, survey, survey_networks};
pub use shm::{Alarm, Awaited};
pub use socket::{Line, Pause, Port};
