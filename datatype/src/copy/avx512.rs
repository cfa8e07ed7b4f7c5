//! The kernels for AVX-512: those of AVX2, a sieve of single bytes in both directions, and whole lines at a time.

use std::arch::x86_64::*;

use super::transpose::{Registers, by_tiles, part};
use super::{Kernels, LINE, Side, Sieve, avx2};

/// A masked vector often straddles two cache lines, so it is used only in place of this many plain moves.
const MIN_MOVES: usize = 6;

static KERNELS: Kernels =
    Kernels { rows, transpose, sieve: [Some(sift::<false>), Some(sift::<true>)], ..avx2::KERNELS };

/// Asking for VBMI2 also leaves out the early processors that slow their clock for wide vectors.
pub(super) fn kernels() -> Option<&'static Kernels> {
    let present = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2");
    avx2::kernels().filter(|_| present).map(|_| &KERNELS)
}

/// Compresses and expands in registers: the forms that take an address are microcoded on Zen 4.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
unsafe fn sift<const PACK: bool>(sieve: Sieve, sparse: *mut u8, packed: *mut u8, count: usize) -> usize {
    let Some(group) = sieve.group(64, MIN_MOVES) else {
        // SAFETY: the contract is the same, and `kernels` has found AVX2.
        return avx2::KERNELS.sieve[usize::from(PACK)]
            .map_or(0, |sift| unsafe { sift(sieve, sparse, packed, count) });
    };
    let (groups, dense) = (count / group.items, u64::MAX >> (64 - group.size));
    for index in 0..groups {
        // SAFETY: the masks select just this group's bytes on each side, and the rest cannot fault.
        unsafe {
            let (sparse, packed) =
                (sparse.add(index * group.stride).cast(), packed.add(index * group.size).cast());
            if PACK {
                let bytes = _mm512_maskz_loadu_epi8(group.mask, sparse);
                _mm512_mask_storeu_epi8(packed, dense, _mm512_maskz_compress_epi8(group.mask, bytes));
            } else {
                let bytes = _mm512_maskz_loadu_epi8(dense, packed);
                _mm512_mask_storeu_epi8(sparse, group.mask, _mm512_maskz_expand_epi8(group.mask, bytes));
            }
        }
    }
    groups * group.items
}

#[target_feature(enable = "avx512f")]
unsafe fn rows(from: Side, to: Side, len: usize, count: usize) {
    // SAFETY: the contract is the same, and `kernels` has found AVX2.
    unsafe {
        if len > 2 * LINE {
            super::rows::copy::<LINE>(from, to, len, count)
        } else {
            avx2::rows(from, to, len, count)
        }
    }
}

#[target_feature(enable = "avx512f")]
unsafe fn transpose(from: Side, to: Side, cell: usize, rows: usize, columns: usize) {
    // SAFETY: the contract is the same, and `kernels` has found AVX2.
    unsafe {
        match cell {
            4 => by_lines::<4>(from, to, rows, columns),
            8 => by_lines::<8>(from, to, rows, columns),
            16 => by_lines::<16>(from, to, rows, columns),
            _ => avx2::transpose(from, to, cell, rows, columns),
        }
    }
}

/// What whole squares leave over, at the right and below, goes in AVX2's smaller ones.
#[inline(always)]
unsafe fn by_lines<const CELL: usize>(from: Side, to: Side, rows: usize, columns: usize) {
    let [high, wide] = [rows, columns].map(|count| count - count % (LINE / CELL));
    let (right, below) = (part::<CELL>(from, to, 0, wide), part::<CELL>(from, to, high, 0));
    // SAFETY: the three parts make up the matrix.
    unsafe {
        by_tiles::<Lines, CELL>(from, to, high, wide);
        if wide < columns {
            avx2::transpose(right.0, right.1, CELL, high, columns - wide);
        }
        if high < rows {
            avx2::transpose(below.0, below.1, CELL, rows - high, columns);
        }
    }
}

/// Transposes a square that is a cache line wide. No line is touched twice, so rows may share a set of the cache.
struct Lines;

impl Registers for Lines {
    const READS: usize = LINE;
    const WRITES: usize = LINE;
    /// Processors fetch lines in pairs.
    const BAND: usize = 2 * LINE;

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
    unsafe fn transpose<const CELL: usize>(from: Side, to: Side) {
        let side = LINE / CELL;
        // SAFETY: the caller vouches for AVX-512, and for `side` rows of a line on each side.
        unsafe {
            let (low, high) = const { (interleaving(CELL / 4, 0), interleaving(CELL / 4, 1)) };
            let (low, high) = (_mm512_loadu_epi32(low.as_ptr()), _mm512_loadu_epi32(high.as_ptr()));
            let mut rows = [_mm512_setzero_si512(); 16];
            for row in 0..side {
                rows[row] = _mm512_loadu_si512(from.skip(row).at.cast());
            }
            // Perfect shuffles, as for AVX2.
            for _ in 0..side.ilog2() {
                let before = rows;
                for row in 0..side / 2 {
                    rows[2 * row] = _mm512_permutex2var_epi32(before[row], low, before[row + side / 2]);
                    rows[2 * row + 1] = _mm512_permutex2var_epi32(before[row], high, before[row + side / 2]);
                }
            }
            for row in 0..side {
                _mm512_storeu_si512(to.skip(row).at.cast(), rows[row]);
            }
        }
    }
}

/// Which of two registers' 32 words interleave one `half` of each, in cells of so many `words`.
const fn interleaving(words: usize, half: usize) -> [i32; 16] {
    let (mut indices, mut word) = ([0; 16], 0);
    while word < 16 {
        let cell = word / words;
        indices[word] = (cell % 2 * 16 + half * 8 + cell / 2 * words + word % words) as i32;
        word += 1;
    }
    indices
}
