//! The kernels for AVX-512: those of AVX2, and a sieve of single bytes in both directions.

use std::arch::x86_64::*;

use super::{Kernels, Sieve, avx2};

/// A masked vector often straddles two cache lines, so it is used only in place of this many plain moves.
const MIN_MOVES: usize = 6;

static KERNELS: Kernels = Kernels { sieve: [Some(sift::<false>), Some(sift::<true>)], ..avx2::KERNELS };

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
