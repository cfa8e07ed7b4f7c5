//! Copies a long run of bytes.

use std::ptr::copy_nonoverlapping;

/// The C library copies more than this by `rep movsb`, on processors that claim to be fast at it.
const PIECE: usize = 2048;

/// [`copy_nonoverlapping`], without its one slow case.
///
/// On AMD's Zen 3, `rep movsb` is some 30 times slower when the target lies a few bytes further into its page
/// than the source. A large block from `malloc` begins 16 bytes into its page, so that is common.
///
/// # Safety
/// As for [`copy_nonoverlapping`].
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len > PIECE && trails_closely(from, to) {
            in_pieces(from, to, len);
        } else {
            copy_nonoverlapping(from, to, len);
        }
    }
}

/// [`copy_bytes`], by `rep movsb` wherever the processor has that and it is not the slow case.
///
/// # Safety
/// As for [`copy_nonoverlapping`].
#[inline]
pub unsafe fn copy_string(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if !trails_closely(from, to) {
        // SAFETY: it copies just the bytes for which the caller vouches, upwards since the direction flag is clear.
        return unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _,
                inout("rdi") to => _,
                inout("rcx") len => _,
                options(nostack, preserves_flags),
            )
        };
    }
    // SAFETY: the caller's promise.
    unsafe { copy_bytes(from, to, len) }
}

#[inline(always)]
fn trails_closely(from: *const u8, to: *mut u8) -> bool {
    (1..32).contains(&(to.addr().wrapping_sub(from.addr()) % 4096))
}

#[inline(never)]
unsafe fn in_pieces(from: *const u8, to: *mut u8, len: usize) {
    for done in (0..len).step_by(PIECE) {
        // SAFETY: the pieces make up the `len` bytes for which the caller vouches.
        unsafe { copy_nonoverlapping(from.add(done), to.add(done), PIECE.min(len - done)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_distance_within_a_page_copies_exactly_its_bytes() {
        const HALF: usize = 16 << 10;
        let before: Vec<u8> = (0..2 * HALF).map(|at| (at % 251) as u8).collect();
        for (distance, len) in
            (0..40).flat_map(|distance| [2048, 2049, 4096, 9001].map(|len| (distance, len)))
        {
            let (mut memory, mut expected) = (before.clone(), before.clone());
            expected.copy_within(..len, HALF + distance);
            let start = memory.as_mut_ptr();
            // SAFETY: the source lies in the first half of the vector, and the target in the second.
            unsafe { copy_bytes(start, start.add(HALF + distance), len) };
            assert!(memory == expected, "{len} bytes at a distance of {distance}");
        }
    }
}
