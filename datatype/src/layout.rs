//! A datatype's bytes in normal form, with the measures that a transfer needs.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::bounds::{Bounds, Interval};
use crate::copy::Kernels;
use crate::node::Node;

/// Which bytes one element selects, and in what order. Further elements follow at its extent.
#[derive(Debug)]
pub struct Layout {
    id: u64,
    size: usize,
    extent: isize,
    offset: isize,
    data: Interval,
    /// The most elements that form one run: none, one or any number.
    longest_run: usize,
    node: Node,
    pub(crate) kernels: &'static Kernels,
}

impl Layout {
    pub(crate) fn new(bounds: &Bounds, offset: isize, node: Node) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (size, extent) = (bounds.size, bounds.nominal.len());
        debug_assert_eq!(size, node.size());
        let longest_run = match node {
            Node::Contiguous(_) if size == 0 || size as isize == extent => usize::MAX,
            Node::Contiguous(_) => 1,
            _ => 0,
        };
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, size, extent, offset, data: bounds.data, longest_run, node, kernels: Kernels::fastest() }
    }

    /// A number above zero that no other layout of this process has, or ever will have.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The packed bytes in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The distance from one element to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.extent
    }

    /// The offset of an element's lowest byte.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.data.lower
    }

    /// The offset just past an element's highest byte.
    #[inline]
    pub fn true_upper_bound(&self) -> isize {
        self.data.upper
    }

    /// The distance between the true bounds.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.data.len()
    }

    /// The offset of the first packed byte, from which [`node`](Self::node) measures its own offsets.
    #[inline]
    pub fn offset(&self) -> isize {
        self.offset
    }

    /// The bytes of one element, which begin at [`offset`](Self::offset).
    #[inline]
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The normal form of `count` elements, which begin at [`offset`](Self::offset). It may allocate.
    ///
    /// # Panics
    /// If [`span`](Self::span) refuses the count.
    pub fn repeated(&self, count: usize) -> Node {
        assert!(self.span(count).is_some(), "{count} elements of this layout do not fit in memory");
        crate::normalise::repeat(&self.node, count, self.extent)
    }

    /// The offset of the single run that `count` elements form, if they do.
    #[inline]
    pub fn contiguous(&self, count: usize) -> Option<isize> {
        (count <= self.longest_run).then_some(self.offset)
    }

    /// The runs in `count` elements, counting two as one where the second begins at the end of the first.
    #[inline]
    pub fn blocks(&self, count: usize) -> usize {
        if count == 0 || self.size == 0 {
            return 0;
        }
        let outline = self.node.outline();
        let seam = usize::from(outline.end == self.extent);
        (outline.blocks - seam).saturating_mul(count).saturating_add(seam)
    }

    /// The offsets between which all bytes of `count` elements lie. `None` if those offsets, their
    /// distance or the packed size would not fit an `isize`: no such buffer can exist.
    #[inline]
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        if count == 0 || self.size == 0 {
            return Some(0..0);
        }
        let count = isize::try_from(count).ok()?;
        count.checked_mul(self.size as isize)?;
        let reach = (count - 1).checked_mul(self.extent)?;
        let span = self.data.lower.checked_add(reach.min(0))?..self.data.upper.checked_add(reach.max(0))?;
        span.end.checked_sub(span.start).map(|_| span)
    }
}
