//! A GPU-aware transport library: hand it any buffer, and it takes the fastest right route.

mod buffer;
mod collective;
mod engine;
mod explain;
mod lock;
mod matching;
mod memory;
mod message;
#[doc(hidden)]
pub mod raw;
mod route;
mod runtime;
mod simulation;
mod waiting;
