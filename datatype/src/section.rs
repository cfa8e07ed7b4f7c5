//! Array sections: strided memory that a program addresses as if its elements followed each other.
//!
//! A datatype over a section selects bytes of that imagined contiguous array. [`Section::layout`] says where
//! they really lie. Whole rows and planes stay grids, so its cost depends on the rank and not on the size, unless
//! the datatype's own elements straddle the section's gaps. It then grows with the datatype's blocks.

use std::ops::Range;
use std::sync::Arc;

use elsa::sync::FrozenMap;

use crate::bounds::{Bounds, Interval};
use crate::normalise::{self, Part};
use crate::{Datatype, Dim, Layout, Primitive, runs};

/// The shape of a section, and the layouts that have been placed in it.
pub struct Section {
    /// The bytes that lie together at each point of the grid.
    run: usize,
    /// Slowest first.
    dims: Vec<Dim>,
    /// By the element's identity, the offset and the count.
    #[expect(clippy::redundant_allocation, reason = "callers borrow the `Arc` itself, so it must not move")]
    placed: FrozenMap<(u64, isize, usize), Box<Arc<Layout>>>,
}

impl Section {
    /// Elements of `element` bytes, with a count and a stride in bytes for each dimension, fastest first. They
    /// must fit in memory.
    pub fn new(element: usize, shape: &[(usize, isize)]) -> Self {
        let (mut run, mut dims) = (element, Vec::<Dim>::new());
        for &(count, stride) in shape.iter().filter(|(count, _)| *count != 1) {
            match dims.last_mut() {
                None if stride == run as isize => run *= count,
                Some(inner) if inner.continues_at(stride) => inner.count *= count,
                inner => {
                    let step = inner.map_or(run, |inner| inner.size());
                    dims.push(Dim { count, stride, step });
                }
            }
        }
        dims.reverse();
        Self { run, dims, placed: FrozenMap::new() }
    }

    /// The bytes in all its elements.
    pub fn size(&self) -> usize {
        self.dims.first().map_or(self.run, Dim::size)
    }

    /// How many layouts it keeps.
    pub fn layouts(&self) -> usize {
        self.placed.len()
    }

    /// Whether it has room for `count` of `element`, from `offset` bytes on.
    pub fn holds(&self, element: &Layout, offset: isize, count: usize) -> bool {
        element.span(count).is_some_and(|span| {
            let [start, end] = [span.start, span.end].map(|bound| bound as i128 + offset as i128);
            span.is_empty() || start >= 0 && end <= self.size() as i128
        })
    }

    /// One element that is all of those, measured from the section's first element.
    ///
    /// # Panics
    /// Unless it [`holds`](Self::holds) them.
    pub fn layout(&self, element: &Layout, offset: isize, count: usize) -> &Arc<Layout> {
        assert!(self.holds(element, offset, count), "the data overruns its array section");
        let key = (element.id(), offset, count);
        let place = || self.placed.insert(key, Box::new(self.place(element, offset, count)));
        self.placed.get(&key).unwrap_or_else(place)
    }

    fn place(&self, element: &Layout, offset: isize, count: usize) -> Arc<Layout> {
        let byte = Datatype::primitive(Primitive::Byte);
        let mut cover = Cover { run: self.run, unit: byte.layout(), parts: Vec::new(), data: None };
        if self.is_tiled_by(element, offset) && count > 0 {
            let start = offset as usize;
            cover.unit = element;
            cover.add(&self.dims, 0, start..start + count * element.extent() as usize);
        } else if count > 0 && element.size() > 0 {
            runs::each(&element.repeated(count), |at, len| {
                let start = (offset + element.offset() + at) as usize;
                cover.add(&self.dims, 0, start..start + len);
            });
        }
        let (first, node) = normalise::sequence(cover.parts);
        Arc::new(Layout::new(&Bounds::tight(node.size(), cover.data.unwrap_or_default()), first, node))
    }

    /// Whether no element straddles a gap, if the first is at `offset`.
    fn is_tiled_by(&self, element: &Layout, offset: isize) -> bool {
        let extent = element.extent();
        let is_compact = element.true_lower_bound() >= 0 && element.true_upper_bound() <= extent;
        element.size() > 0 && is_compact && self.run as isize % extent == 0 && offset % extent == 0
    }
}

/// The parts of a layout that is being placed.
struct Cover<'a> {
    run: usize,
    /// What lies at each multiple of its own extent.
    unit: &'a Layout,
    parts: Vec<Part>,
    data: Option<Interval>,
}

impl Cover<'_> {
    /// Adds the units in some `bytes` of the grid `dims`, which is at `origin`.
    fn add(&mut self, dims: &[Dim], origin: isize, mut bytes: Range<usize>) {
        let [dim, inner @ ..] = dims else {
            return self.add_grid(&[], origin + bytes.start as isize, bytes.len());
        };
        while !bytes.is_empty() {
            let (origin, skip) =
                (origin + (bytes.start / dim.step) as isize * dim.stride, bytes.start % dim.step);
            if skip == 0 && bytes.len() >= dim.step {
                let steps = Dim { count: bytes.len() / dim.step, ..*dim };
                self.add_grid(&[&[steps], inner].concat(), origin, self.run);
                bytes.start += steps.size();
            } else {
                let len = bytes.len().min(dim.step - skip);
                self.add(inner, origin, skip..skip + len);
                bytes.start += len;
            }
        }
    }

    /// Adds the units in `len` bytes at each point of a grid.
    fn add_grid(&mut self, dims: &[Dim], origin: isize, len: usize) {
        let count = len / self.unit.extent() as usize;
        let span = self.unit.span(count).expect("the section holds them");
        let (mut node, mut lower, mut upper) =
            (self.unit.repeated(count), origin + span.start, origin + span.end);
        for dim in dims.iter().rev() {
            let reach = (dim.count - 1) as isize * dim.stride;
            node = normalise::repeat(&node, dim.count, dim.stride);
            (lower, upper) = (lower + reach.min(0), upper + reach.max(0));
        }
        self.parts.push((origin + self.unit.offset(), node));
        let before = self.data.unwrap_or(Interval { lower, upper });
        self.data = Some(Interval { lower: lower.min(before.lower), upper: upper.max(before.upper) });
    }
}
