//! Wraps the functions that a program of the standard ABI hands to MPI, so that they see only its values. The safety
//! condition is that of [`crate::callbacks`], whose names these have.

use std::sync::Arc;

use canele_mpi::attributes::{CopyFunction, DeleteFunction, Occasion};
use canele_mpi::collectives::operations::Combine;
use canele_mpi::constants::SUCCESS;
use canele_mpi::errors::handlers::HandlerFunction;
use canele_mpi::files::representations::{Conversion, ConversionFunction, ExtentFunction};
use canele_mpi::point_to_point::generalized::{Cancel, Free, Query};
use canele_mpi::{CommHandle, FileHandle, Object, Result, SessionHandle, Status, TypeHandle, WinHandle};

use super::status::StandardStatus;
use super::values::{ErrorCode, Translation};
use crate::arguments::null;
use crate::callbacks;
pub use crate::callbacks::{CancelFunction, ErrhandlerFunction, FreeFunction};

pub type QueryFunction = unsafe extern "C" fn(usize, *mut StandardStatus) -> i32;
pub type DatarepConversion<Count> = unsafe extern "C" fn(*mut u8, usize, Count, *mut u8, i64, usize) -> i32;
pub type DatarepExtent = unsafe extern "C" fn(usize, *mut i64, usize) -> i32;
pub type CopyAttrFunction = unsafe extern "C" fn(usize, i32, usize, usize, *mut usize, *mut i32) -> i32;
pub type DeleteAttrFunction = unsafe extern "C" fn(usize, i32, usize, usize) -> i32;
pub type UserFunction<Count> = unsafe extern "C" fn(*const u8, *mut u8, *mut Count, *mut usize);

/// The address that stands for `MPI_COMM_DUP_FN` and its like.
const DUP_FN: usize = 1;

fn handle(object: Object) -> usize {
    match object {
        Object::Comm(comm) => CommHandle::standard(comm),
        Object::Type(datatype) => TypeHandle::standard(datatype),
        Object::Win(win) => WinHandle::standard(win),
        Object::File(file) => FileHandle::standard(file),
        Object::Session(session) => SessionHandle::standard(session),
    }
}

pub unsafe fn errhandler_function(
    handler: Option<ErrhandlerFunction>,
    name: &str,
) -> Result<HandlerFunction> {
    let handler = handler.ok_or_else(|| null(name))?;
    Ok(Arc::new(move |object, code| {
        let (mut object, mut seen) = (handle(object), ErrorCode::standard(*code));
        // SAFETY: the module's condition. Both pointers lead to the closure's own variables.
        unsafe { handler((&raw mut object).cast(), &raw mut seen) };
        *code = ErrorCode::own(seen);
    }))
}

pub unsafe fn query_function(query: Option<QueryFunction>, name: &str) -> Result<Query> {
    let query = query.ok_or_else(|| null(name))?;
    Ok(Box::new(move |state, status| {
        let mut seen = Status::standard((*status).into());
        // SAFETY: the module's condition. The pointer leads to the closure's own variable.
        let code = unsafe { query(state, &raw mut seen) };
        *status = Status::own(seen).into();
        ErrorCode::own(code)
    }))
}

pub unsafe fn free_function(free: Option<FreeFunction>, name: &str) -> Result<Free> {
    // SAFETY: the module's condition.
    let free = unsafe { callbacks::free_function(free, name) }?;
    Ok(Box::new(move |state| ErrorCode::own(free(state))))
}

pub unsafe fn cancel_function(cancel: Option<CancelFunction>, name: &str) -> Result<Cancel> {
    // SAFETY: the module's condition.
    let cancel = unsafe { callbacks::cancel_function(cancel, name) }?;
    Ok(Box::new(move |state, is_complete| ErrorCode::own(cancel(state, is_complete))))
}

pub unsafe fn datarep_conversion_function<Count: From<i32> + 'static>(
    convert: Option<DatarepConversion<Count>>,
    _name: &str,
) -> Result<Option<ConversionFunction>> {
    let Some(convert) = convert else { return Ok(None) };
    Ok(Some(Arc::new(move |it: Conversion| {
        let (datatype, filebuf) = (TypeHandle::standard(it.datatype), it.filebuf.as_mut_ptr());
        // SAFETY: the module's condition. Only a file calls this, with such items in host memory at both addresses.
        let code =
            unsafe { convert(it.userbuf, datatype, it.count.into(), filebuf, it.position, it.extra_state) };
        ErrorCode::own(code)
    })))
}

pub unsafe fn datarep_extent_function(measure: Option<DatarepExtent>, name: &str) -> Result<ExtentFunction> {
    let measure = measure.ok_or_else(|| null(name))?;
    Ok(Arc::new(move |datatype, extra_state| {
        let (datatype, mut extent) = (TypeHandle::standard(datatype), 0);
        // SAFETY: the module's condition. The pointer leads to the closure's own variable.
        (ErrorCode::own(unsafe { measure(datatype, &raw mut extent, extra_state) }), extent)
    }))
}

pub unsafe fn copy_attr_function(copy: Option<CopyAttrFunction>) -> Option<CopyFunction> {
    let copy = copy?;
    if copy as usize == DUP_FN {
        return Some(Arc::new(|it: Occasion| (SUCCESS, Some(it.value))));
    }
    Some(Arc::new(move |it: Occasion| {
        let (object, mut value, mut flag) = (handle(it.object), 0, 0);
        // SAFETY: the module's condition. Both pointers lead to the closure's own variables.
        let code =
            unsafe { copy(object, it.keyval, it.extra_state, it.value, &raw mut value, &raw mut flag) };
        (ErrorCode::own(code), (flag != 0).then_some(value))
    }))
}

pub unsafe fn delete_attr_function(delete: Option<DeleteAttrFunction>) -> Option<DeleteFunction> {
    let delete = delete?;
    Some(Arc::new(move |it: Occasion| {
        // SAFETY: the module's condition.
        ErrorCode::own(unsafe { delete(handle(it.object), it.keyval, it.value, it.extra_state) })
    }))
}

pub unsafe fn user_function<C: From<i32> + 'static>(
    combine: Option<UserFunction<C>>,
    name: &str,
) -> Result<Combine> {
    let combine = combine.ok_or_else(|| null(name))?;
    Ok(Arc::new(move |from, into, count, datatype| {
        let (mut count, mut datatype) = (C::from(count), TypeHandle::standard(datatype));
        // SAFETY: the module's condition. Only a reduction calls this, with `count` elements of
        // `datatype` in host memory at each address.
        unsafe { combine(from, into, &raw mut count, &raw mut datatype) }
    }))
}
