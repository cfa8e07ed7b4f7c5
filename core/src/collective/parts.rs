//! A buffer that is cut into numbered units, and whom they are for.

use super::schedule::{Area, Span};
use crate::buffer::Buffer;
use crate::sectioned::Sectioned;

/// One buffer for each member of a team.
#[derive(Clone, Copy, Debug)]
pub enum Parts<'a> {
    /// The first member's. The others have as many elements, and follow it.
    Equal(Buffer<'a>),
    /// The same in an array section, with so many elements in each.
    Sectioned(&'a Sectioned, usize),
    /// Each member's, in order.
    Listed(&'a [Buffer<'a>]),
}

impl<'a> Parts<'a> {
    /// For an area that a schedule does not use.
    pub(super) const NONE: Self = Self::Equal(Buffer::EMPTY);

    /// The bytes in one member's part.
    pub(super) fn len_of(self, member: u32) -> u64 {
        self.select(Area::Output.unit(member)).len() as u64
    }

    /// The bytes in each part, unless they are listed.
    #[inline(always)]
    pub(super) fn len_of_each(self) -> Option<usize> {
        match self {
            Self::Equal(first) => Some(first.len()),
            Self::Sectioned(all, count) => Some(count * all.element.size()),
            Self::Listed(_) => None,
        }
    }

    /// The units of `span`, of which there is one if they are listed.
    #[inline(always)]
    pub(super) fn select(self, Span { start, len, .. }: Span) -> Buffer<'a> {
        let (start, end) = (start as usize, (start + len) as usize);
        match self {
            Self::Equal(first) => first.elements(start * first.count()..end * first.count()),
            Self::Sectioned(all, count) => {
                all.part(((start * count) as isize).wrapping_mul(all.element.extent()), (end - start) * count)
            }
            Self::Listed(parts) => {
                debug_assert_eq!(len, 1);
                parts[start]
            }
        }
    }
}

/// The members that one member deals with, by their indexes. A negative index stands for nobody.
#[derive(Clone, Copy, Debug)]
pub struct Neighbours<'a> {
    /// Those that it receives from.
    pub sources: &'a [i32],
    /// Those that it sends to.
    pub destinations: &'a [i32],
    /// Whether both lists are the neighbours below and above on each axis of a grid.
    pub is_grid: bool,
}
