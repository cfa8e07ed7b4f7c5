//! What `libmpifort` needs beyond the C functions. These are private to the two libraries.
//!
//! The safety conditions are those of `arguments` and `callbacks`. `call` is the name of the MPI function.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::Arc;

use canele_mpi::attributes::{Occasion, fortran};
use canele_mpi::{Address, CommHandle, Handle, Object, TypeHandle, WinHandle, sections};

use crate::arguments::{Output, array};
use crate::{PROCESS, enter};

/// Fortran may write to any argument, and so is given copies.
type CopyAttr =
    unsafe extern "C" fn(&mut u32, &mut i32, &mut usize, &mut usize, &mut usize, &mut i32, &mut i32);
type DeleteAttr = unsafe extern "C" fn(&mut u32, &mut i32, &mut usize, &mut usize, &mut i32);

/// The name of a call, and the object that it is about.
unsafe fn subject(call: *const c_char, handle: u32) -> (&'static str, Object) {
    // SAFETY: it is a literal of a library that is never unloaded.
    let call = unsafe { CStr::from_ptr(call) }.to_str().unwrap_or_default();
    let object = match call.split('_').nth(1) {
        Some("Type") => TypeHandle::from_bits(handle).into(),
        Some("Win") => WinHandle::from_bits(handle).into(),
        _ => CommHandle::from_bits(handle).into(),
    };
    (call, object)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn canele_fortran_create_keyval(
    call: *const c_char,
    copy: CopyAttr,
    delete: DeleteAttr,
    keyval: *mut i32,
    extra_state: i64,
) -> i32 {
    // SAFETY: the module's conditions.
    let (call, like) = unsafe { subject(call, 0) };
    // The oldest callbacks take default integers, which are the low halves of these.
    let is_narrow = call == "MPI_Keyval_create";
    let copy = Arc::new(move |Occasion { object, mut keyval, mut value, mut extra_state }| {
        let (mut new, mut flag, mut code) = (0, 0, 0);
        // SAFETY: the module's conditions.
        unsafe {
            copy(
                &mut object.bits(),
                &mut keyval,
                &mut extra_state,
                &mut value,
                &mut new,
                &mut flag,
                &mut code,
            )
        };
        (code, (flag != 0).then_some(if is_narrow { new as i32 as usize } else { new }))
    });
    let delete = Arc::new(move |Occasion { object, mut keyval, mut value, mut extra_state }| {
        let mut code = 0;
        // SAFETY: the module's conditions.
        unsafe { delete(&mut object.bits(), &mut keyval, &mut value, &mut extra_state, &mut code) };
        code
    });
    let body = || {
        // SAFETY: the module's conditions.
        let keyval = unsafe { Output::new(keyval, "keyval") }?;
        fortran::create_keyval(PROCESS.running()?, like, copy, delete, extra_state).map(|key| keyval.set(key))
    };
    enter(call, CommHandle::NULL, body, || ())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn canele_fortran_set_attr(
    call: *const c_char,
    handle: u32,
    keyval: i32,
    value: i64,
) -> i32 {
    // SAFETY: the module's conditions.
    let (call, object) = unsafe { subject(call, handle) };
    enter(call, object, || fortran::set_attr(PROCESS.running()?, object, keyval, value), || ())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn canele_fortran_get_attr(
    call: *const c_char,
    handle: u32,
    keyval: i32,
    value: *mut i64,
    flag: *mut i32,
) -> i32 {
    // SAFETY: the module's conditions.
    let (call, object) = unsafe { subject(call, handle) };
    let body = || {
        // SAFETY: the module's conditions.
        let (value, flag) = unsafe { (Output::new(value, "attribute_val")?, Output::new(flag, "flag")?) };
        let found = fortran::get_attr(PROCESS.running()?, object, keyval)?;
        flag.set(found.map(|found| value.set(found)).is_some());
        Ok(())
    };
    enter(call, object, body, || ())
}

/// Gives the address that stands for an array section. `dims` has a count and a stride for each dimension.
#[unsafe(no_mangle)]
unsafe extern "C" fn canele_fortran_add_section(
    base: *mut u8,
    element: usize,
    dims: *mut [isize; 2],
    rank: usize,
) -> *mut u8 {
    // SAFETY: the module's conditions.
    let (Ok(mpi), Ok(dims)) = (PROCESS.running(), unsafe { array(dims, "dims", rank) }) else { return base };
    let dims = dims.iter().map(|&[count, stride]| (count as usize, stride)).collect();
    // SAFETY: the standard has the program vouch for its buffer.
    ptr::without_provenance_mut(sections::add(mpi, unsafe { Address::new(base) }, element, dims))
}

#[unsafe(no_mangle)]
extern "C" fn canele_fortran_remove_section(address: *mut u8) {
    if let Ok(mpi) = PROCESS.running() {
        sections::remove(mpi, address.addr());
    }
}
