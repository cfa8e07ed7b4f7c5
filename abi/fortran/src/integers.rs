//! The integers that differ between the two languages.

use std::slice;

/// `MPI_UNDEFINED`
pub const UNDEFINED: i32 = -32766;

/// Makes C's indices Fortran's. `count` or an index may be `MPI_UNDEFINED`.
#[inline]
pub unsafe fn count_from_one(indices: *mut i32, count: i32) {
    if let Ok(count @ 1..) = usize::try_from(count) {
        // SAFETY: the crate's condition. The call has just written so many.
        let indices = unsafe { slice::from_raw_parts_mut(indices, count) };
        indices.iter_mut().filter(|index| **index >= 0).for_each(|index| *index += 1);
    }
}

/// Default integers as addresses.
pub unsafe fn widened(values: *const i32, count: i32) -> Vec<i64> {
    // SAFETY: the crate's condition.
    (0..count as isize).map(|index| unsafe { values.offset(index).read() }.into()).collect()
}

/// Whether this process is the `root` of a call.
pub fn is_root(root: i32, comm: i32) -> bool {
    unsafe extern "C" {
        safe fn PMPI_Comm_rank(comm: i32, rank: &mut i32) -> i32;
    }
    let mut rank = UNDEFINED;
    PMPI_Comm_rank(comm, &mut rank) == crate::SUCCESS && rank == root
}
