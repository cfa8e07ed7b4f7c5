//! Describes items so close together that one masked vector holds several of their runs.

use super::Shape;
use crate::Node;

/// Which bytes each item selects. They rise in packed order, and end before the next item begins.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only x86 has kernels for a sieve"))]
pub(super) struct Sieve {
    /// Bit `i` is set if byte `i` is selected. Bit 0 is.
    mask: u64,
    stride: usize,
    /// The plain moves that would copy an item.
    moves: usize,
}

impl Sieve {
    /// The sieve for items of `shape` at `stride`, if they have one.
    #[inline]
    pub fn new(shape: Shape<'_>, stride: isize) -> Option<Self> {
        let stride = usize::try_from(stride).ok()?;
        let (mut mask, mut end, mut moves) = (0, 0, 0);
        let mut add = |offset: isize, len: usize| {
            let offset = usize::try_from(offset).ok().filter(|&offset| offset >= end)?;
            end = offset + len;
            moves += if len.is_power_of_two() { 1 } else { 2 };
            (end <= stride.min(64)).then(|| mask |= u64::MAX >> (64 - len) << offset)
        };
        match (shape.dims, shape.node) {
            ([], Node::Contiguous(len)) => add(0, *len)?,
            ([dim], Node::Contiguous(len)) => {
                (0..dim.count).try_for_each(|index| add(index as isize * dim.stride, *len))?;
            }
            ([], Node::Blocks(blocks)) => (0..blocks.offsets().len())
                .map(|index| blocks.get(index))
                .try_for_each(|(offset, len)| add(offset, len))?,
            _ => return None,
        }
        Some(Self { mask, stride, moves })
    }
}

/// As many items as fit one vector.
#[cfg(target_arch = "x86_64")]
pub(super) struct Group {
    pub items: usize,
    /// The bytes that they select.
    pub mask: u64,
    /// The distance to the next group in memory.
    pub stride: usize,
    /// Their packed bytes.
    pub size: usize,
}

#[cfg(target_arch = "x86_64")]
impl Sieve {
    /// The group for a vector of `width` bytes, if it does the work of at least `min_moves` plain moves.
    #[inline(always)]
    pub fn group(self, width: usize, min_moves: usize) -> Option<Group> {
        let reach = self.mask.ilog2() as usize + 1;
        let items = width.checked_sub(reach)? / self.stride + 1;
        if items * self.moves < min_moves {
            return None;
        }
        let mask = (0..items).fold(0, |mask, item| mask | self.mask << (item * self.stride));
        Some(Group { items, mask, stride: items * self.stride, size: mask.count_ones() as usize })
    }
}
