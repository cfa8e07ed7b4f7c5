//! Wraps the functions that a program hands to MPI, so that safe code may call them.
//!
//! The safety condition is the standard's: such a function has the type that `mpi.h` declares, may be
//! called by any thread that calls MPI, and returns.

use std::ffi::c_void;
use std::sync::Arc;

use canele_mpi::attributes::{CopyFunction, DeleteFunction, Occasion};
use canele_mpi::collectives::operations::Combine;
use canele_mpi::errors::handlers::HandlerFunction;
use canele_mpi::files::representations::{Conversion, ConversionFunction, ExtentFunction};
use canele_mpi::point_to_point::generalized::{Cancel, Free, Query};
use canele_mpi::{Object, Result, Status, TypeHandle};

use crate::arguments::null;

pub type ErrhandlerFunction = unsafe extern "C" fn(*mut c_void, *mut i32, ...);
pub type QueryFunction = unsafe extern "C" fn(usize, *mut Status) -> i32;
pub type FreeFunction = unsafe extern "C" fn(usize) -> i32;
pub type CancelFunction = unsafe extern "C" fn(usize, i32) -> i32;
pub type DatarepConversion<Count> =
    unsafe extern "C" fn(*mut u8, TypeHandle, Count, *mut u8, i64, usize) -> i32;
pub type DatarepExtent = unsafe extern "C" fn(TypeHandle, *mut i64, usize) -> i32;
pub type CopyAttrFunction = unsafe extern "C" fn(u32, i32, usize, usize, *mut usize, *mut i32) -> i32;
pub type DeleteAttrFunction = unsafe extern "C" fn(u32, i32, usize, usize) -> i32;
pub type UserFunction<Count> = unsafe extern "C" fn(*const u8, *mut u8, *mut Count, *mut TypeHandle);

pub unsafe fn errhandler_function(
    function: Option<ErrhandlerFunction>,
    name: &str,
) -> Result<HandlerFunction> {
    let function = function.ok_or_else(|| null(name))?;
    Ok(Arc::new(move |mut object, code| {
        let mut bits = object.bits();
        let handle = match &mut object {
            Object::File(file) => (&raw mut *file).cast(),
            _ => (&raw mut bits).cast(),
        };
        // SAFETY: the module's condition. Both pointers lead to variables that outlive the call, and a
        // handler is set only on the kind of object that it was made for.
        unsafe { function(handle, code) }
    }))
}

pub unsafe fn query_function(function: Option<QueryFunction>, name: &str) -> Result<Query> {
    let function = function.ok_or_else(|| null(name))?;
    // SAFETY: the module's condition.
    Ok(Box::new(move |state, status| unsafe { function(state, status) }))
}

pub unsafe fn free_function(function: Option<FreeFunction>, name: &str) -> Result<Free> {
    let function = function.ok_or_else(|| null(name))?;
    // SAFETY: the module's condition.
    Ok(Box::new(move |state| unsafe { function(state) }))
}

pub unsafe fn cancel_function(function: Option<CancelFunction>, name: &str) -> Result<Cancel> {
    let function = function.ok_or_else(|| null(name))?;
    // SAFETY: the module's condition.
    Ok(Box::new(move |state, is_complete| unsafe { function(state, is_complete.into()) }))
}

pub unsafe fn datarep_conversion_function<Count: From<i32> + 'static>(
    function: Option<DatarepConversion<Count>>,
    _name: &str,
) -> Result<Option<ConversionFunction>> {
    let Some(function) = function else { return Ok(None) };
    Ok(Some(Arc::new(move |Conversion { userbuf, datatype, count, filebuf, position, extra_state }| {
        // SAFETY: the module's condition. Only a file calls this, with such items in host memory at both addresses.
        unsafe { function(userbuf, datatype, count.into(), filebuf.as_mut_ptr(), position, extra_state) }
    })))
}

pub unsafe fn datarep_extent_function(function: Option<DatarepExtent>, name: &str) -> Result<ExtentFunction> {
    let function = function.ok_or_else(|| null(name))?;
    Ok(Arc::new(move |datatype, extra_state| {
        let mut extent = 0;
        // SAFETY: the module's condition. The pointer leads to the closure's own variable.
        let code = unsafe { function(datatype, &raw mut extent, extra_state) };
        (code, extent)
    }))
}

pub unsafe fn copy_attr_function(function: Option<CopyAttrFunction>) -> Option<CopyFunction> {
    let function = function?;
    Some(Arc::new(move |Occasion { object, keyval, value, extra_state }| {
        let (mut copy, mut flag) = (0, 0);
        // SAFETY: the module's condition. Both pointers lead to the closure's own variables.
        let code =
            unsafe { function(object.bits(), keyval, extra_state, value, &raw mut copy, &raw mut flag) };
        (code, (flag != 0).then_some(copy))
    }))
}

pub unsafe fn delete_attr_function(function: Option<DeleteAttrFunction>) -> Option<DeleteFunction> {
    let function = function?;
    Some(Arc::new(move |Occasion { object, keyval, value, extra_state }| {
        // SAFETY: the module's condition.
        unsafe { function(object.bits(), keyval, value, extra_state) }
    }))
}

pub unsafe fn user_function<C: From<i32> + 'static>(
    function: Option<UserFunction<C>>,
    name: &str,
) -> Result<Combine> {
    let function = function.ok_or_else(|| null(name))?;
    Ok(Arc::new(move |from, into, count, mut datatype| {
        let mut count = C::from(count);
        // SAFETY: the module's condition. Only a reduction calls this, with `count` elements of
        // `datatype` in host memory at each address.
        unsafe { function(from, into, &raw mut count, &raw mut datatype) }
    }))
}
