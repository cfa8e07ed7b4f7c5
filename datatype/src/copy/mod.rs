//! Copies between blocks and packed bytes.

/// Copies one run: to `packed` if `PACK`, else from it.
///
/// # Safety
/// Both sides must be valid for `len` bytes, and apart.
#[inline]
pub(crate) unsafe fn run<const PACK: bool>(sparse: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = if PACK { (sparse, packed) } else { (packed, sparse) };
    // SAFETY: as the caller promises.
    unsafe { std::ptr::copy_nonoverlapping(from, to, len) }
}
