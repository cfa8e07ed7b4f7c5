//! Buffers in an array section, of which each range of elements has a layout of its own.

use std::fmt;
use std::sync::Arc;

use canele_datatype::{Layout, Section};

use crate::buffer::{Address, Buffer};

/// Elements that follow each other in a [`Section`].
#[derive(Clone)]
pub struct Sectioned {
    /// The address of the section's first element.
    pub base: Address,
    /// Its shape.
    pub section: Arc<Section>,
    /// The layout that an element would have in a contiguous array.
    pub element: Arc<Layout>,
    /// Where the first is measured from, in that array.
    pub offset: isize,
}

impl Sectioned {
    /// Whether the section has room for `count` elements at `offset` bytes from the first.
    pub fn holds(&self, offset: isize, count: usize) -> bool {
        self.section.holds(&self.element, self.offset.saturating_add(offset), count)
    }

    /// Those elements, which it must [hold](Self::holds).
    #[inline(never)]
    pub fn part(&self, offset: isize, count: usize) -> Buffer<'_> {
        Buffer::new(
            self.base,
            1,
            self.section.layout(&self.element, self.offset.saturating_add(offset), count),
        )
    }
}

impl fmt::Debug for Sectioned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a section of {} bytes at {:?}", self.section.size(), self.base)
    }
}
