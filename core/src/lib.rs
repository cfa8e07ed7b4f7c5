//! A GPU-aware transport library: hand it any buffer, and it takes the fastest right route.
//!
//! A program is a job of processes, which `mpiexec -n 4 ./program` starts. Each calls [`run`], and talks to
//! the others through a [`Comm`]:
//!
//! ```
//! use canele::{Layout, Op, View};
//!
//! fn main() -> canele::Result<()> {
//!     canele::run(|world| {
//!         // Each process passes a column of its 3 x 2 matrix to the next.
//!         let (matrix, mut column) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0; 3]);
//!         let first_column = Layout::vector(3, 1, 2)?;
//!         let next = (world.rank() + 1) % world.size();
//!         world.scope(|scope| {
//!             scope.send(View::from(&matrix).select(&first_column)?, next, 0)?;
//!             scope.receive(&mut column, None, 0)?.wait()
//!         })?;
//!
//!         world.allreduce_in_place(&mut column, Op::MAX)?;
//!         assert_eq!(column, [1.0, 3.0, 5.0]);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Elements are of any [`Pod`] type. A buffer is a slice, or a [`View`] of part of one or of a GPU's memory.

mod api;
mod bias;
mod buffer;
mod collective;
mod engine;
mod explain;
mod float_mode;
mod host;
mod lock;
mod mail;
mod mapping;
mod matching;
mod memory;
mod message;
mod monitors;
mod packed;
mod progress;
mod race;
mod range_lock;
#[doc(hidden)]
pub mod raw;
mod route;
mod runtime;
mod sectioned;
mod simulation;
mod tasks;
mod trace;
mod tuning;
mod turns;
mod waiting;

pub use api::*;
#[cfg(any(test, fuzzing))]
pub use engine::fuzzing;

/// The error for a caller's mistake.
#[cold]
fn argument(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Argument, message)
}
