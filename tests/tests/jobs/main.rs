//! Tests that run whole jobs. They are one binary, since each binary takes time to link.

mod launcher;
mod mpi;
