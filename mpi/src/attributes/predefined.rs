//! The attributes that every communicator has.

use std::ptr;

use crate::Mpi;
use crate::constants::*;

/// The value for a predefined key of communicators, which may be unset; `None` for any other key.
pub(super) fn value(mpi: &Mpi, keyval: i32) -> Option<Option<usize>> {
    let address = |value: &'static i32| Some(ptr::from_ref(value).expose_provenance());
    Some(match keyval {
        TAG_UB => address(&i32::MAX),
        HOST => address(&PROC_NULL),
        IO => address(&ANY_SOURCE),
        WTIME_IS_GLOBAL => address(&0),
        LASTUSEDCODE => Some(mpi.process.last_class.as_ptr().expose_provenance()),
        UNIVERSE_SIZE => address(mpi.forever().universe_size()),
        APPNUM => mpi.forever().appnum().and_then(address),
        _ => return None,
    })
}
