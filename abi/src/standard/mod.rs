//! The entry points of MPI 5's standard ABI, which translate to those of MPICH's.
//!
//! They lie in `libmpi.so.12` under names of their own, so a process has one engine, whichever ABI it uses.
//! `libmpi_abi.so.1` is only a jump to each. Nothing here keeps a table of objects, or checks anything: a bad value
//! is translated to a bad value, and refused where all are.

mod arguments;
mod callbacks;
mod status;
mod values;

// What makes each body safe is the condition at the head of `crate::arguments` and of `crate::callbacks`.
#[allow(non_snake_case, unused_parens, unused_unsafe, unused_variables)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use canele_mpi::*;

    use super::arguments::{Many, One, amend_attribute, amend_contents, amend_last_class};
    use super::callbacks::*;
    use super::status::KeptStatus;
    use super::values::*;

    include!(concat!(env!("OUT_DIR"), "/standard_entries.rs"));

    /// Copies of some entry points of MPICH's ABI, with wrappers that translate.
    mod twins {
        use canele_mpi::*;

        use crate::arguments::*;
        use crate::standard::arguments::{error_codes, handles, late_statuses};
        use crate::standard::callbacks::*;
        use crate::{PROCESS, enter};

        include!(concat!(env!("OUT_DIR"), "/standard_twins.rs"));
    }
}
