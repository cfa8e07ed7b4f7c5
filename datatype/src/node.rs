//! The normal form of a layout: a tree of four kinds of node.
//!
//! Every node measures offsets from its own first packed byte, so equal shapes are equal nodes wherever
//! they lie, and subtrees are shared. Offsets may be negative, and blocks may overlap.
//!
//! Invariant: only the root may be empty, and then it is `Contiguous(0)`.

use std::sync::{Arc, OnceLock};

use crate::copy::Moves;

/// A sequence of bytes in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// One run of this many bytes.
    Contiguous(usize),
    /// One element, repeated on a grid.
    Strided(Arc<Strided>),
    /// Runs with no regular spacing.
    Blocks(Arc<Blocks>),
    /// Unlike parts, at least one of which has too many runs to list.
    Record(Arc<Record>),
}

impl Node {
    /// The bytes that it packs to.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Contiguous(len) => *len,
            Self::Strided(strided) => strided.dims[0].size(),
            Self::Blocks(blocks) => blocks.starts[blocks.offsets.len()],
            Self::Record(record) => record.size,
        }
    }

    /// Its runs, counting two as one where the second begins at the end of the first.
    pub fn blocks(&self) -> usize {
        self.outline().blocks
    }

    pub(crate) fn outline(&self) -> Outline {
        match self {
            Self::Contiguous(len) => Outline { blocks: usize::from(*len > 0), end: *len as isize },
            Self::Strided(strided) => strided.outline,
            Self::Blocks(blocks) => {
                let (offset, len) = blocks.get(blocks.offsets.len() - 1);
                Outline { blocks: blocks.offsets.len(), end: offset + len as isize }
            }
            Self::Record(record) => record.outline,
        }
    }
}

/// What it takes to count the runs of a larger node without looking inside this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outline {
    pub blocks: usize,
    /// The offset just past the last packed byte.
    pub end: isize,
}

impl Outline {
    /// The outline of `count` copies, which must be one or more, `stride` bytes apart.
    #[inline]
    pub fn repeated(self, count: usize, stride: isize) -> Self {
        let seams = if self.end == stride { count - 1 } else { 0 };
        Self { blocks: self.blocks * count - seams, end: self.end + (count - 1) as isize * stride }
    }
}

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    /// The number of steps.
    pub count: usize,
    /// The distance in memory from one step to the next, in bytes.
    pub stride: isize,
    /// The packed bytes in each step.
    pub step: usize,
}

impl Dim {
    /// The packed bytes in all the steps.
    #[inline]
    pub fn size(&self) -> usize {
        self.count * self.step
    }

    /// Whether a copy at `stride` carries on where this dimension ends.
    #[inline]
    pub(crate) fn continues_at(&self, stride: isize) -> bool {
        self.stride.checked_mul(self.count as isize) == Some(stride)
    }
}

/// One element, repeated on a grid.
#[derive(Debug, PartialEq, Eq)]
pub struct Strided {
    dims: Vec<Dim>,
    element: Node,
    outline: Outline,
}

impl Strided {
    pub(crate) fn new(dims: Vec<Dim>, element: Node) -> Self {
        let outline =
            dims.iter().rfold(element.outline(), |inner, dim| inner.repeated(dim.count, dim.stride));
        Self { dims, element, outline }
    }

    /// The dimensions, slowest first. There are 1 to 62, each of two steps or more.
    #[inline]
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// What lies at each point of the grid. It is never itself strided.
    #[inline]
    pub fn element(&self) -> &Node {
        &self.element
    }
}

/// Two or more runs with no regular spacing. None is empty or begins where the one before ends.
#[derive(Debug)]
pub struct Blocks {
    offsets: Vec<isize>,
    starts: Vec<usize>,
    moves: OnceLock<Option<Box<Moves>>>,
}

impl PartialEq for Blocks {
    fn eq(&self, other: &Self) -> bool {
        self.offsets == other.offsets && self.starts == other.starts
    }
}

impl Eq for Blocks {}

impl Blocks {
    pub(crate) fn new(runs: impl ExactSizeIterator<Item = (isize, usize)>) -> Self {
        let (mut offsets, mut starts) = (Vec::with_capacity(runs.len()), Vec::with_capacity(runs.len() + 1));
        let mut size = 0;
        for (offset, len) in runs {
            offsets.push(offset);
            starts.push(size);
            size += len;
        }
        starts.push(size);
        Self { offsets, starts, moves: OnceLock::new() }
    }

    /// The table by which the host copies these runs, which is made on first use.
    #[inline]
    pub(crate) fn moves(&self) -> Option<&Moves> {
        self.moves.get_or_init(|| Moves::new(self).map(Box::new)).as_deref()
    }

    /// Where each run lies in memory. The first is at 0.
    #[inline]
    pub fn offsets(&self) -> &[isize] {
        &self.offsets
    }

    /// Where each run begins among the packed bytes, and last their total: one more than the offsets.
    #[inline]
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The offset and length of a run.
    #[inline]
    pub fn get(&self, index: usize) -> (isize, usize) {
        (self.offsets[index], self.starts[index + 1] - self.starts[index])
    }

    /// The index of the run that holds a packed byte.
    #[inline]
    pub fn find(&self, byte: usize) -> usize {
        self.starts.partition_point(|&start| start <= byte) - 1
    }
}

/// A part of a [`Record`].
#[derive(Debug, PartialEq, Eq)]
pub struct Field {
    /// Where its first byte lies in memory.
    pub offset: isize,
    /// Where it begins among the record's packed bytes.
    pub start: usize,
    /// Its bytes.
    pub node: Node,
}

/// Two or more unlike parts. Records may nest to any depth, so walk them in a loop.
#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    fields: Vec<Field>,
    size: usize,
    outline: Outline,
}

impl Record {
    pub(crate) fn new(parts: impl Iterator<Item = (isize, Node)>) -> Self {
        let mut record = Self { fields: Vec::new(), size: 0, outline: Outline { blocks: 0, end: 0 } };
        for (offset, node) in parts {
            let (start, outline) = (record.size, node.outline());
            let seam = start > 0 && record.outline.end == offset;
            record.outline.blocks += outline.blocks - usize::from(seam);
            record.outline.end = offset + outline.end;
            record.size += node.size();
            record.fields.push(Field { offset, start, node });
        }
        record
    }

    /// The parts in packed order. The first is at offset 0.
    #[inline]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The index of the field that holds a packed byte.
    #[inline]
    pub fn find(&self, byte: usize) -> usize {
        self.fields.partition_point(|field| field.start <= byte) - 1
    }
}

impl Drop for Record {
    /// Frees a nest of any depth without recursion. A strided node at least doubles the size, so fewer
    /// than 64 of those lie on any path.
    fn drop(&mut self) {
        while let Some(field) = self.fields.pop() {
            if let Node::Record(child) = field.node
                && let Some(mut child) = Arc::into_inner(child)
            {
                self.fields.append(&mut child.fields);
            }
        }
    }
}
