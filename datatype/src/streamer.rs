//! Packs past the caches, for a reader that shares none of them.
//!
//! A line that one die has written and another reads crosses twice: the writer must first win it back.
//! Non-temporal stores go straight to memory, which is the faster way between dies, and the slower one
//! between cores that share a cache.

use std::ptr::copy_nonoverlapping;

use crate::Cursor;
use crate::copy::LINE;

/// Runs of this mean length are streamed from where they lie. Shorter ones are gathered first.
const LONG_RUN: usize = 4096;
/// How much to gather at a time: as much as stays in the first cache beside the blocks that it comes from.
const PART: usize = 8192;

/// Packs with non-temporal stores, where the processor has them. It allocates on first use.
#[derive(Debug, Default)]
pub struct Streamer {
    gathered: Vec<u8>,
}

impl Streamer {
    /// The same as [`pack`](Self::pack), for contiguous bytes.
    ///
    /// # Safety
    /// As for [`copy_nonoverlapping`].
    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller vouches for the bytes, and the fence follows.
        unsafe { stream(from, to, len) };
        lines::fence();
    }

    /// Does what [`Cursor::pack`] does, but leaves the bytes in memory and not in this core's cache. They
    /// are ordered before any later store, as usual. It is fastest if `to` begins a cache line.
    ///
    /// # Safety
    /// As for [`Cursor::pack`].
    pub unsafe fn pack(&mut self, cursor: &mut Cursor<'_>, to: *mut u8, max: usize) -> usize {
        let (len, mut done) = (max.min(cursor.remaining()), 0);
        if cursor.has_runs_of(LONG_RUN) {
            cursor.blocks(usize::MAX, len, |run, run_len| {
                // SAFETY: the runs are readable, and add up to the `len` bytes at `to`.
                unsafe { stream(run, to.add(done), run_len) };
                done += run_len;
            });
        } else {
            let grain = cursor.grain();
            let part = if grain > PART / 2 { grain } else { PART };
            self.gathered.reserve(part + LINE);
            let room = self.gathered.as_mut_ptr().map_addr(|address| address.next_multiple_of(LINE));
            while done < len {
                // SAFETY: the vector has room for a part, and the parts add up to the `len` bytes at `to`.
                unsafe {
                    let gathered = cursor.pack(room, part.min(len - done));
                    stream(room, to.add(done), gathered);
                    done += gathered;
                }
            }
        }
        lines::fence();
        len
    }
}

/// [`copy_nonoverlapping`], but whole lines pass the cache. [`lines::fence`] must follow.
unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    let head = len.min(to.addr().wrapping_neg() % LINE);
    let tail = len - (len - head) % LINE;
    // SAFETY: the three parts make up `len`, and the middle one is whole, aligned lines.
    unsafe {
        copy_nonoverlapping(from, to, head);
        lines::copy(from.add(head), to.add(head), tail - head);
        copy_nonoverlapping(from.add(tail), to.add(tail), len - tail);
    }
}

#[cfg(target_arch = "x86_64")]
mod lines {
    use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};

    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller vouches for the bytes, and the processor has what each copy needs.
        unsafe {
            if is_x86_feature_detected!("avx") {
                avx(from, to, len)
            } else {
                to.copy_from_nonoverlapping(from, len)
            }
        }
    }

    #[target_feature(enable = "avx")]
    unsafe fn avx(from: *const u8, to: *mut u8, len: usize) {
        for line in (0..len).step_by(super::LINE) {
            // SAFETY: the caller vouches for whole lines, aligned at `to`, and for the fence.
            unsafe {
                let (low, high) = (
                    _mm256_loadu_si256(from.add(line).cast()),
                    _mm256_loadu_si256(from.add(line + 32).cast()),
                );
                _mm256_stream_si256(to.add(line).cast(), low);
                _mm256_stream_si256(to.add(line + 32).cast(), high);
            }
        }
    }

    pub fn fence() {
        // SAFETY: every x86-64 has SSE.
        unsafe { _mm_sfence() }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod lines {
    pub use std::ptr::copy_nonoverlapping as copy;

    pub fn fence() {}
}
