//! What the MPI standard means, in safe Rust on Canelé.
//!
//! There is one module for each chapter of the standard, and in it one function for each of MPI's, which
//! `canele_abi` calls with checked references and [`Address`]es in place of pointers. A function checks
//! all its arguments before it changes anything, and returns an [`Error`] rather than calling a handler.
//!
//! Two locks guard all that changes: the engine's, and one for the objects that handles name. They are
//! taken in that order, and cost nothing below `MPI_THREAD_MULTIPLE` until the progress thread starts. Neither is
//! held while a call waits, nor while a function of the program runs.

#![forbid(unsafe_code)]

pub mod abi;
mod arguments;
pub mod attributes;
pub mod collectives;
pub mod communicators;
pub mod constants;
pub mod datatypes;
pub mod environment;
pub mod errors;
pub mod files;
pub mod groups;
mod handle;
pub mod info;
pub mod languages;
pub mod native;
mod object;
pub mod one_sided;
pub mod point_to_point;
mod process;
pub mod processes;
pub mod removed;
mod room;
pub mod sections;
pub mod sessions;
pub mod streams;
mod table;
pub mod tools;
pub mod topologies;

pub use arguments::{Array, Data, Form, Names, OutArray};
pub use canele::raw::{Address, Threads, has_launcher_arguments, own_arguments};
pub use collectives::parts::{Each, Parts};
pub use errors::{Class, Error, Result};
pub use handle::{
    CommHandle, FileHandle, GroupHandle, Handle, HandlerHandle, InfoHandle, MessageHandle, OpHandle,
    RequestHandle, SessionHandle, StreamHandle, TypeHandle, WinHandle,
};
pub use object::Object;
pub use one_sided::access::Target;
pub use point_to_point::status::Status;
pub use process::{Mpi, Process};
