//! Settings, errors, counters and the traits that Canelé's crates share.
//!
//! Internal to Canelé: programs use the crate `canele`.

pub mod attachment;
mod cache;
mod counters;
mod directory;
mod error;
#[cfg(feature = "testing")]
mod layouts;
mod library;
mod manners;
pub mod memcheck;
mod memory;
mod pci;
mod report;
pub mod settings;
mod tables;

pub use cache::cache_folder;
pub use counters::{Counter, Counters, matches};
pub use directory::Directory;
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "testing")]
pub use layouts::Claims;
pub use library::VendorLibrary;
pub use manners::{keep_connections_from_children, politely, without_signals};
pub use memory::{Backing, Devices, MemoryKind, Region, Vendor};
pub use pci::PciAddress;
pub use report::report;
pub use settings::Settings;

/// A process's number in its job, from 0.
pub type Rank = u32;
