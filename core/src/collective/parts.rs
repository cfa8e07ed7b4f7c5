//! A buffer that is cut into numbered units.

use super::schedule::Span;
use crate::buffer::Buffer;

/// One buffer for each member of a team.
#[derive(Clone, Copy, Debug)]
pub enum Parts<'a> {
    /// The first member's. The others have as many elements, and follow it.
    Equal(Buffer<'a>),
    /// Each member's, in order.
    Listed(&'a [Buffer<'a>]),
}

impl<'a> Parts<'a> {
    /// For an area that a schedule does not use.
    pub(super) const NONE: Self = Self::Equal(Buffer::EMPTY);

    /// The units of `span`, of which there is one if they are listed.
    #[inline(always)]
    pub(super) fn select(self, Span { start, len, .. }: Span) -> Buffer<'a> {
        let (start, end) = (start as usize, (start + len) as usize);
        match self {
            Self::Equal(first) => first.elements(start * first.count()..end * first.count()),
            Self::Listed(parts) => {
                debug_assert_eq!(len, 1);
                parts[start]
            }
        }
    }
}
