//! Wraps the functions that a program hands to MPI, so that safe code may call them.
//!
//! The safety condition is the standard's: such a function has the type that `mpi.h` declares, may be
//! called by any thread that calls MPI, and returns.

use std::sync::Arc;

use canele_mpi::collectives::reductions::Combine;
use canele_mpi::errors::HandlerFunction;
use canele_mpi::{CommHandle, Result, TypeHandle};

use crate::arguments::null;

pub type CommErrhandlerFunction = unsafe extern "C" fn(*mut CommHandle, *mut i32, ...);
pub type UserFunction = unsafe extern "C" fn(*const u8, *mut u8, *mut i32, *mut TypeHandle);

pub unsafe fn comm_errhandler_function(
    function: Option<CommErrhandlerFunction>,
    name: &str,
) -> Result<HandlerFunction> {
    let function = function.ok_or_else(|| null(name))?;
    // SAFETY: the module's condition. Both pointers lead to the closure's own variables.
    Ok(Arc::new(move |mut comm, mut code| unsafe { function(&raw mut comm, &raw mut code) }))
}

pub unsafe fn user_function(function: Option<UserFunction>, name: &str) -> Result<Combine> {
    let function = function.ok_or_else(|| null(name))?;
    Ok(Arc::new(move |from, into, mut count, mut datatype| {
        // SAFETY: the module's condition. Only a reduction calls this, with `count` elements of
        // `datatype` in host memory at each address.
        unsafe { function(from, into, &raw mut count, &raw mut datatype) }
    }))
}
