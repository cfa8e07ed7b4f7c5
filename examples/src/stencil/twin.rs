//! The emulated GPU runs no device code. A program gives it a twin of each kernel, which runs on the host.

use std::slice;

use super::block::cells;
use crate::gpu::Launch;

/// Does what `kernel.cu` does.
pub extern "C" fn stencil(launch: &Launch) {
    // SAFETY: the kernel has five parameters.
    let [from, into, nz, ny, nx] = unsafe { launch.parameters() };
    let (row, plane) = (nx + 2, (ny + 2) * (nx + 2));
    let len = (nz + 2) * plane;
    let [Some(from), Some(into)] = [from, into].map(|address| launch.translate::<f64>(address, len)) else {
        return;
    };
    // SAFETY: the emulator has checked the bounds of the two grids, which are different allocations.
    let (from, into) = unsafe { (slice::from_raw_parts(from, len), slice::from_raw_parts_mut(into, len)) };
    for [z, y, x] in cells([nz, ny, nx]) {
        let at = (z + 1) * plane + (y + 1) * row + x + 1;
        let around = [at, at - plane, at + plane, at - row, at + row, at - 1, at + 1];
        into[at] = around.map(|at| from[at]).iter().sum::<f64>() / 7.0;
    }
}
