//! Copies between a layout's blocks and packed bytes.
//!
//! [`walk`] cuts a range of a layout into regular batches, and hands each to one of the [`Kernels`]. The
//! kernels are written once, and compiled for each instruction set.
//!
//! Invariant: no kernel reads or writes a byte that it was not asked to copy, on either side. A gap may
//! be unmapped, or belong to another thread.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bytes;
mod moves;
mod rows;
mod shape;
mod sieve;
mod transpose;
mod walk;

pub use bytes::copy_bytes;
pub(crate) use bytes::copy_string;

use std::ops::Range;

pub(crate) use moves::Moves;
pub(crate) use shape::Shape;
use sieve::Sieve;
pub(crate) use walk::Walk;

/// The bytes in a cache line.
pub(crate) const LINE: usize = 64;

/// One side of a batch: where its first item lies, and the distance from each to the next.
#[derive(Clone, Copy)]
struct Side {
    at: *mut u8,
    stride: isize,
}

impl Side {
    /// The items from `index` on.
    #[inline(always)]
    fn skip(self, index: usize) -> Self {
        self.shift((index as isize).wrapping_mul(self.stride))
    }

    /// What lies `bytes` into each item.
    #[inline(always)]
    fn shift(self, bytes: isize) -> Self {
        Self { at: self.at.wrapping_offset(bytes), ..self }
    }
}

/// The source and the destination.
#[inline(always)]
fn oriented<const PACK: bool, T>(sparse: T, packed: T) -> (T, T) {
    if PACK { (sparse, packed) } else { (packed, sparse) }
}

/// The copy loops for one instruction set. Only [`available`](Self::available) hands them out, so the
/// processor can run any that a caller holds. Arrays have the loop that unpacks, then the one that packs.
#[derive(Debug)]
pub(crate) struct Kernels {
    /// See [`rows::copy`].
    rows: unsafe fn(Side, Side, usize, usize),
    /// See [`transpose::copy`].
    transpose: unsafe fn(Side, Side, usize, usize, usize),
    /// See [`Moves::copy`].
    moves: [MovesKernel; 2],
    /// Copies some of the first of so many items through a [`Sieve`], and returns how many.
    sieve: [Option<SieveKernel>; 2],
}

type MovesKernel = unsafe fn(&Moves, *mut u8, *mut u8, Range<usize>);
type SieveKernel = unsafe fn(Sieve, *mut u8, *mut u8, usize) -> usize;

static PORTABLE: Kernels = Kernels {
    rows: rows::copy::<32>,
    transpose: transpose::copy::<transpose::Scalar>,
    moves: [Moves::copy::<false>, Moves::copy::<true>],
    sieve: [None, None],
};

impl Kernels {
    /// Those that this processor can run, the fastest first.
    pub fn available() -> impl Iterator<Item = &'static Self> {
        #[cfg(target_arch = "x86_64")]
        let vectorised = [avx512::kernels(), avx2::kernels()];
        #[cfg(not(target_arch = "x86_64"))]
        let vectorised = [None];
        vectorised.into_iter().flatten().chain([&PORTABLE])
    }

    pub fn fastest() -> &'static Self {
        Self::available().next().unwrap_or(&PORTABLE)
    }
}

/// Copies one run: to `packed` if `PACK`, else from it.
///
/// # Safety
/// Both sides must be valid for `len` bytes, and apart.
#[inline(always)]
pub(crate) unsafe fn run<const PACK: bool>(sparse: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = oriented::<PACK, _>(sparse, packed);
    // SAFETY: as the caller promises.
    unsafe { copy_bytes(from, to, len) }
}
