//! The safe Rust API, which the crate's root exports.
//!
//! Its one invariant: the engine has a buffer's address only while a call, or a scope, borrows the buffer.

mod collectives;
mod comm;
mod layout;
mod letters;
mod op;
mod scope;
mod split;
mod stream;
#[cfg(test)]
mod tests;
mod view;

pub use bytemuck::Pod;
pub use canele_base::{Error, ErrorKind, Result};
pub use canele_gpu::Stream;
pub use comm::{Comm, Status, run, run_with};
pub use layout::Layout;
pub use letters::Service;
pub use op::{Number, Op};
pub use scope::{Request, Scope};
pub use split::Split;
pub use stream::StreamScope;
pub use view::{View, ViewMut};

use crate::argument;
