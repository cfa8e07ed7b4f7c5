//! Writes packed bytes for a reader on another core.
//!
//! An ordinary store must first fetch its line from the core that read it last, so the line crosses twice. There are
//! two ways round that, and which of the three is fastest depends on the processor and on where the two cores sit.

use std::ptr::copy_nonoverlapping;

use crate::Cursor;
use crate::copy::{LINE, copy_bytes, copy_string};

/// Runs of this mean length are written from where they lie. Shorter ones are gathered first.
const LONG_RUN: usize = 4096;

/// How bytes are written. By any of them they are ordered before later stores, as usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// By ordinary stores.
    Plain,
    /// By a string move, for which some processors take whole lines into their cache without fetching them.
    Blind,
    /// Past the caches, which suits a reader on another die.
    Streamed,
}

impl Stores {
    /// Each at the place of its number.
    pub const ALL: [Self; 3] = [Self::Plain, Self::Blind, Self::Streamed];
    /// Fewer bytes than this are best written plainly.
    pub const MATTER_FROM: usize = 2 << 10;

    /// The best guess for this processor, before any timing. Zen 5 is the one known to write blindly.
    pub fn likeliest() -> Self {
        if amd_family().is_some_and(|family| family >= 0x1a) { Self::Blind } else { Self::Plain }
    }

    /// Copies contiguous bytes.
    ///
    /// # Safety
    /// As for [`copy_nonoverlapping`].
    pub unsafe fn copy(self, from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller vouches for the bytes.
        unsafe { self.write(from, to, len) };
        self.end();
    }

    /// [`end`](Self::end) must follow.
    unsafe fn write(self, from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the contract is that of each.
        unsafe {
            match self {
                Self::Plain => copy_bytes(from, to, len),
                Self::Blind => copy_string(from, to, len),
                Self::Streamed => stream(from, to, len),
            }
        }
    }

    /// How much to gather at a time. A short part stays in the first cache, but each string move ends in a wait.
    fn part(self) -> usize {
        if self == Self::Blind { 32 << 10 } else { 8 << 10 }
    }

    fn end(self) {
        if self == Self::Streamed {
            lines::fence();
        }
    }
}

/// Packs with any kind of [`Stores`]. It allocates on first use.
#[derive(Debug, Default)]
pub struct Packer {
    gathered: Vec<u8>,
}

impl Packer {
    /// Does what [`Cursor::pack`] does. It is fastest if `to` begins a cache line.
    ///
    /// # Safety
    /// As for [`Cursor::pack`].
    pub unsafe fn pack(&mut self, stores: Stores, cursor: &mut Cursor<'_>, to: *mut u8, max: usize) -> usize {
        let (len, mut done) = (max.min(cursor.remaining()), 0);
        if stores == Stores::Plain {
            // SAFETY: the contract is the same.
            unsafe { cursor.pack(to, len) };
        } else if cursor.has_runs_of(LONG_RUN) {
            cursor.blocks(usize::MAX, len, |run, run_len| {
                // SAFETY: the runs are readable, and add up to the `len` bytes at `to`.
                unsafe { stores.write(run, to.add(done), run_len) };
                done += run_len;
            });
        } else {
            let grain = cursor.grain();
            let part = if grain > LONG_RUN { (stores.part() / grain).max(1) * grain } else { stores.part() };
            self.gathered.reserve(part + LINE);
            let room = self.gathered.as_mut_ptr().map_addr(|address| address.next_multiple_of(LINE));
            while done < len {
                // SAFETY: the vector has room for a part, and the parts add up to the `len` bytes at `to`.
                unsafe {
                    let gathered = cursor.pack(room, part.min(len - done));
                    stores.write(room, to.add(done), gathered);
                    done += gathered;
                }
            }
        }
        stores.end();
        len
    }
}

#[cfg(target_arch = "x86_64")]
fn amd_family() -> Option<u32> {
    #[allow(unused_unsafe, reason = "Rust 1.89 needs it")]
    // SAFETY: every x86-64 has both leaves.
    let [vendor, model] = [0, 1].map(|leaf| unsafe { std::arch::x86_64::__cpuid(leaf) });
    (vendor.ebx.to_le_bytes() == *b"Auth").then_some((model.eax >> 8 & 0xf) + (model.eax >> 20 & 0xff))
}

#[cfg(not(target_arch = "x86_64"))]
fn amd_family() -> Option<u32> {
    None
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
