//! Copies a list of irregular blocks with no branch on their lengths.
//!
//! In list order, the lengths defeat the branch predictor at every other block. So each block is cut
//! into one or two moves whose width is a power of two, and the moves are sorted by width. A copy then
//! runs one tight loop for each width, over a window of the list that stays in the cache.

use std::ops::Range;
use std::ptr::copy_nonoverlapping;

use super::{oriented, rows};
use crate::Blocks;

/// The widths are 1, 2, 4 and so on to 64.
const WIDTHS: usize = 7;
/// The longest block that two moves cover.
const LONGEST: usize = 1 << WIDTHS;
/// The packed bytes in a window.
const WINDOW: u32 = 4096;

#[derive(Clone, Copy, Debug)]
struct Move {
    offset: i32,
    start: u32,
}

/// The moves that copy a list of blocks. Each table is in packed order.
#[derive(Debug, Default)]
pub(crate) struct Moves {
    by_width: [Vec<Move>; WIDTHS],
    /// The longer blocks, with their lengths.
    long: Vec<(Move, u32)>,
}

impl Moves {
    /// `None` if an offset or the size needs more than 31 bits.
    pub fn new(blocks: &Blocks) -> Option<Self> {
        let mut moves = Self::default();
        for (index, &start) in blocks.starts()[..blocks.offsets().len()].iter().enumerate() {
            let (offset, len) = blocks.get(index);
            i32::try_from(offset).and(i32::try_from(offset + len as isize)).ok()?;
            i32::try_from(start + len).ok()?;
            let at = |byte: usize| Move { offset: offset as i32 + byte as i32, start: (start + byte) as u32 };
            if len > LONGEST {
                moves.long.push((at(0), len as u32));
                continue;
            }
            let head = 1 << len.ilog2().min(WIDTHS as u32 - 1);
            moves.of_width(head).push(at(0));
            if len > head {
                let tail = (len - head).next_power_of_two();
                moves.of_width(tail).push(at(len - tail));
            }
        }
        moves.by_width.iter_mut().for_each(Vec::shrink_to_fit);
        Some(moves)
    }

    fn of_width(&mut self, width: usize) -> &mut Vec<Move> {
        &mut self.by_width[width.ilog2() as usize]
    }

    /// Copies the whole blocks that make up `bytes` of the packed list. `sparse` and `packed` are where
    /// the list's first byte would lie.
    ///
    /// # Safety
    /// Those blocks must be valid on both sides, and the sides apart.
    #[inline(always)]
    pub(super) unsafe fn copy<const PACK: bool>(
        &self,
        sparse: *mut u8,
        packed: *mut u8,
        bytes: Range<usize>,
    ) {
        let (mut done, end) = (bytes.start as u32, bytes.end as u32);
        let mut left = self.by_width.each_ref().map(Vec::as_slice);
        let mut long = self.long.as_slice();
        if done > 0 {
            for moves in &mut left {
                *moves = &moves[moves.partition_point(|step| step.start < done)..];
            }
            long = &long[long.partition_point(|(step, _)| step.start < done)..];
        }
        while done < end {
            done = end.min(done + WINDOW);
            // SAFETY: a move that starts within `bytes` lies within one of its blocks.
            unsafe {
                sweep::<PACK, 64>(&mut left[6], sparse, packed, done);
                sweep::<PACK, 32>(&mut left[5], sparse, packed, done);
                sweep::<PACK, 16>(&mut left[4], sparse, packed, done);
                sweep::<PACK, 8>(&mut left[3], sparse, packed, done);
                sweep::<PACK, 4>(&mut left[2], sparse, packed, done);
                sweep::<PACK, 2>(&mut left[1], sparse, packed, done);
                sweep::<PACK, 1>(&mut left[0], sparse, packed, done);
                while let [(step, len), rest @ ..] = long
                    && step.start < done
                {
                    let (from, to) = step.ends::<PACK>(sparse, packed);
                    rows::long::<32>(from, to, *len as usize);
                    long = rest;
                }
            }
        }
    }
}

impl Move {
    #[inline(always)]
    fn ends<const PACK: bool>(self, sparse: *mut u8, packed: *mut u8) -> (*mut u8, *mut u8) {
        oriented::<PACK, _>(
            sparse.wrapping_offset(self.offset as isize),
            packed.wrapping_add(self.start as usize),
        )
    }

    #[inline(always)]
    unsafe fn make<const PACK: bool, const WIDTH: usize>(self, sparse: *mut u8, packed: *mut u8) {
        let (from, to) = self.ends::<PACK>(sparse, packed);
        // SAFETY: the caller vouches for the block that holds this move.
        unsafe { copy_nonoverlapping(from, to, WIDTH) }
    }
}

/// Makes the moves that start before `end`, and drops them from the list.
#[inline(always)]
unsafe fn sweep<const PACK: bool, const WIDTH: usize>(
    moves: &mut &[Move],
    sparse: *mut u8,
    packed: *mut u8,
    end: u32,
) {
    while let Some((four, rest)) = moves.split_first_chunk::<4>()
        && four[3].start < end
    {
        for step in four {
            // SAFETY: the caller vouches for the moves before `end`.
            unsafe { step.make::<PACK, WIDTH>(sparse, packed) };
        }
        *moves = rest;
    }
    while let [step, rest @ ..] = *moves
        && step.start < end
    {
        // SAFETY: likewise.
        unsafe { step.make::<PACK, WIDTH>(sparse, packed) };
        *moves = rest;
    }
}
