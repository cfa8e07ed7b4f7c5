//! Copies evenly spaced blocks of one length.
//!
//! The length is examined once, to choose a loop in which each block is a few moves of fixed width.
//! Where the width does not divide the length, the last move overlaps the one before it.

use std::ptr::copy_nonoverlapping;

use super::Side;
use super::copy_bytes;

/// From this length on, the C library's copy is worth its call.
const LONG: usize = 2048;

/// Copies `count` blocks of `len` bytes, which must be one or more. A vector has `WIDTH` bytes.
///
/// # Safety
/// Each block must be readable at `from` and writable at `to`, and the two sides apart.
#[inline(always)]
pub(super) unsafe fn copy<const WIDTH: usize>(from: Side, to: Side, len: usize, count: usize) {
    // SAFETY: the caller vouches for the blocks, and each arm's moves fit the lengths that it matches.
    unsafe {
        match len {
            1 => narrow::<1>(from, to, count),
            2 => narrow::<2>(from, to, count),
            3 => fixed::<2, 1>(from, to, len, count),
            4 => narrow::<4>(from, to, count),
            5..8 => fixed::<4, 4>(from, to, len, count),
            8 => fixed::<8, 0>(from, to, len, count),
            9..=12 => fixed::<8, 4>(from, to, len, count),
            13..16 => fixed::<8, 8>(from, to, len, count),
            16 => fixed::<16, 0>(from, to, len, count),
            17..=24 => fixed::<16, 8>(from, to, len, count),
            25..32 => fixed::<16, 16>(from, to, len, count),
            32 => fixed::<32, 0>(from, to, len, count),
            33..=48 => fixed::<32, 16>(from, to, len, count),
            49..=64 => fixed::<32, 32>(from, to, len, count),
            65..=96 => fixed::<64, 32>(from, to, len, count),
            97..=128 => fixed::<64, 64>(from, to, len, count),
            _ => (0..count).for_each(|index| long::<WIDTH>(from.skip(index).at, to.skip(index).at, len)),
        }
    }
}

/// Blocks narrower than a word. Where one side is dense, it takes one access for a word of them.
#[inline(always)]
unsafe fn narrow<const LEN: usize>(mut from: Side, mut to: Side, mut count: usize) {
    let per_word = 8 / LEN;
    // SAFETY: the blocks of a dense side are adjacent, so a word there is just `per_word` of them.
    unsafe {
        if from.stride == LEN as isize {
            while count >= 8 {
                for _ in 0..LEN {
                    let word = u64::from_le_bytes(from.at.cast::<[u8; 8]>().read());
                    for block in 0..per_word {
                        copy_nonoverlapping(
                            (word >> (8 * LEN * block)).to_le_bytes().as_ptr(),
                            to.skip(block).at,
                            LEN,
                        );
                    }
                    (from, to) = (from.shift(8), to.skip(per_word));
                }
                count -= 8;
            }
        }
        fixed::<LEN, 0>(from, to, LEN, count);
    }
}

/// Moves the first `HEAD` and the last `TAIL` bytes of each block.
#[inline(always)]
unsafe fn fixed<const HEAD: usize, const TAIL: usize>(
    mut from: Side,
    mut to: Side,
    len: usize,
    mut count: usize,
) {
    // SAFETY: each block is one of the `count`.
    unsafe {
        while HEAD <= 16 && count >= 4 {
            for block in 0..4 {
                ends::<HEAD, TAIL>(from.skip(block).at, to.skip(block).at, len);
            }
            (from, to, count) = (from.skip(4), to.skip(4), count - 4);
        }
        for block in 0..count {
            ends::<HEAD, TAIL>(from.skip(block).at, to.skip(block).at, len);
        }
    }
}

#[inline(always)]
unsafe fn ends<const HEAD: usize, const TAIL: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for a block of `len` bytes, which is no less than either move.
    unsafe {
        copy_nonoverlapping(from, to, HEAD);
        copy_nonoverlapping(from.add(len - TAIL), to.add(len - TAIL), TAIL);
    }
}

/// Copies one block of any length, the common short ones without a call.
///
/// # Safety
/// As for [`copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn single(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm's moves fit the lengths that it matches.
    unsafe {
        match len {
            1 => ends::<1, 0>(from, to, len),
            4..=8 => ends::<4, 4>(from, to, len),
            9..=16 => ends::<8, 8>(from, to, len),
            17..=32 => ends::<16, 16>(from, to, len),
            _ => copy_bytes(from, to, len),
        }
    }
}

/// Copies one block of more than 128 bytes. All stores but the first and the last are aligned.
///
/// # Safety
/// As for [`copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn long<const WIDTH: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every move ends at or before `len`.
    unsafe {
        if len >= LONG {
            return copy_bytes(from, to, len);
        }
        copy_nonoverlapping(from, to, WIDTH);
        let mut done = WIDTH - to.addr() % WIDTH;
        while done + 2 * WIDTH < len {
            copy_nonoverlapping(from.add(done), to.add(done), 2 * WIDTH);
            done += 2 * WIDTH;
        }
        if done + WIDTH < len {
            copy_nonoverlapping(from.add(done), to.add(done), WIDTH);
        }
        copy_nonoverlapping(from.add(len - WIDTH), to.add(len - WIDTH), WIDTH);
    }
}
