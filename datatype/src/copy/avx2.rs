//! The kernels for AVX2.

use std::arch::x86_64::*;
use std::ops::Range;

use super::transpose::Registers;
use super::{Kernels, Moves, Side, Sieve};

/// There is no sieve that unpacks: on AMD's processors a masked store is slower than a store for each run.
pub(super) const KERNELS: Kernels =
    Kernels { rows, transpose, moves: [moves::<false>, moves::<true>], sieve: [None, Some(pack_words)] };

pub(super) fn kernels() -> Option<&'static Kernels> {
    (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")).then_some(&KERNELS)
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn rows(from: Side, to: Side, len: usize, count: usize) {
    // SAFETY: the contract is the same.
    unsafe { super::rows::copy::<32>(from, to, len, count) }
}

#[target_feature(enable = "avx2")]
unsafe fn moves<const PACK: bool>(moves: &Moves, sparse: *mut u8, packed: *mut u8, bytes: Range<usize>) {
    // SAFETY: the contract is the same.
    unsafe { moves.copy::<PACK>(sparse, packed, bytes) }
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn transpose(from: Side, to: Side, cell: usize, rows: usize, columns: usize) {
    // SAFETY: the contract is the same, and this function has AVX2.
    unsafe { super::transpose::copy::<Lanes>(from, to, cell, rows, columns) }
}

/// Transposes two squares of 16 bytes a side at once, one in each half of the registers.
struct Lanes;

impl Registers for Lanes {
    const READS: usize = 16;
    const WRITES: usize = 32;

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
    unsafe fn transpose<const CELL: usize>(from: Side, to: Side) {
        let side = 16 / CELL;
        // SAFETY: the caller vouches for AVX2, `2 * side` rows of 16 bytes, and `side` rows of 32.
        unsafe {
            let mut rows = [_mm256_setzero_si256(); 16];
            for row in 0..side {
                rows[row] = _mm256_loadu2_m128i(from.skip(side + row).at.cast(), from.skip(row).at.cast());
            }
            // A perfect shuffle rotates a cell's row and column number by one bit, so these swap the two.
            for _ in 0..side.ilog2() {
                let before = rows;
                for row in 0..side / 2 {
                    (rows[2 * row], rows[2 * row + 1]) = zip::<CELL>(before[row], before[row + side / 2]);
                }
            }
            for row in 0..side {
                _mm256_storeu_si256(to.skip(row).at.cast(), rows[row]);
            }
        }
    }
}

/// Interleaves the cells of two rows, within each half.
#[inline]
#[target_feature(enable = "avx2")]
fn zip<const CELL: usize>(a: __m256i, b: __m256i) -> (__m256i, __m256i) {
    match CELL {
        1 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
        2 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
        4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
        _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
    }
}

/// Packs items made of whole 4-byte words. The mask keeps the load out of the gaps. Each store runs on
/// into the place of later items, so the last few are left to the caller.
#[target_feature(enable = "avx2,popcnt")]
unsafe fn pack_words(sieve: Sieve, sparse: *mut u8, packed: *mut u8, count: usize) -> usize {
    let Some(group) = sieve.group(32, 3) else { return 0 };
    let firsts = group.mask & 0x1111_1111;
    if firsts * 0xf != group.mask {
        return 0;
    }
    // The numbers of the selected words, in order, four bits each.
    let order =
        (0..8).rfold(0, |order, word| if firsts >> (4 * word) & 1 == 1 { order << 4 | word } else { order });
    let nibbles = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    let order = _mm256_srlv_epi32(_mm256_set1_epi32(order), nibbles);
    let mask = _mm256_slli_epi32::<31>(_mm256_srlv_epi32(_mm256_set1_epi32(firsts as i32), nibbles));

    let groups = (count / group.items).saturating_sub(31 / group.size);
    for index in 0..groups {
        // SAFETY: the load takes only selected words, and whole groups cover the 32 bytes of the store.
        unsafe {
            let words = _mm256_maskload_epi32(sparse.add(index * group.stride).cast(), mask);
            _mm256_storeu_si256(
                packed.add(index * group.size).cast(),
                _mm256_permutevar8x32_epi32(words, order),
            );
        }
    }
    groups * group.items
}
