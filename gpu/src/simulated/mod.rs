//! Drivers that stand in for a vendor's, for the tests of other crates.

mod clocked;
mod fickle;

pub use clocked::Clocked;
pub use fickle::{Fickle, Mishap};
