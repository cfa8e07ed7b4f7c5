//! The emulated GPU runs no PTX. A program gives it a twin of each kernel, which runs on the host.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::slice;

use cudarc::driver::sys::culib;

use super::block::cells;
use crate::Result;

/// These three are declared in `canele_emulator.h`.
#[repr(C)]
struct Launch {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    parameters: *const *const c_void,
}
type Register = unsafe extern "C" fn(*const c_char, extern "C" fn(&Launch), *const usize, usize) -> c_int;
type Translate = unsafe extern "C" fn(usize, usize, usize) -> *mut f64;

/// Registers the twin if the driver is the emulator, and tells whether it is.
pub fn register() -> Result<bool> {
    // SAFETY: the type is the function's.
    let Ok(register) = (unsafe { culib().get::<Register>(c"canele_emulator_register_kernel") }) else {
        return Ok(false);
    };
    let sizes = [8; 5];
    // SAFETY: the name ends in NUL, and the count is that of the sizes.
    match unsafe { register(c"stencil".as_ptr(), stencil, sizes.as_ptr(), sizes.len()) } {
        0 => Ok(true),
        code => Err(format!("the emulator refused the stencil's twin with error {code}").into()),
    }
}

/// Does what `kernel.cu` does.
extern "C" fn stencil(launch: &Launch) {
    // SAFETY: the kernel has five parameters of 8 bytes.
    let [from, into, nz, ny, nx] =
        [0, 1, 2, 3, 4].map(|n| unsafe { *(*launch.parameters.add(n)).cast::<usize>() });
    let (row, plane) = (nx + 2, (ny + 2) * (nx + 2));
    let len = (nz + 2) * plane;
    // SAFETY: the type is the function's, and a twin may call it.
    let [from, into] = [from, into].map(|address| unsafe {
        let translate = culib().get::<Translate>(c"canele_emulator_translate").expect("this is the emulator");
        translate(address, len * size_of::<f64>(), align_of::<f64>())
    });
    if from.is_null() || into.is_null() {
        return;
    }
    // SAFETY: the emulator has checked the bounds of the two grids, which are different allocations.
    let (from, into) = unsafe { (slice::from_raw_parts(from, len), slice::from_raw_parts_mut(into, len)) };
    for [z, y, x] in cells([nz, ny, nx]) {
        let at = (z + 1) * plane + (y + 1) * row + x + 1;
        let around = [at, at - plane, at + plane, at - row, at + row, at - 1, at + 1];
        into[at] = around.map(|at| from[at]).iter().sum::<f64>() / 7.0;
    }
}
