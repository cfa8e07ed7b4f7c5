//! Cuts a range of a layout into batches for the kernels.
//!
//! At each level a range is part of one item, many whole items, and part of another. The whole items go
//! to a kernel together; only the two parts descend. All the functions here share one contract: the
//! bytes that they are asked to copy must be valid on both sides, and the sides apart.

use std::ops::{ControlFlow, Range};

use super::shape::Order;
use super::{Kernels, LINE, Shape, Side, Sieve, oriented, rows, run, transpose};
use crate::{Blocks, Dim, Node, Record, runs};

/// Records nested deeper than this are walked without recursion, run by run.
const MAX_DEPTH: usize = 16;
/// The fewest items that repay the making of a sieve.
const MIN_SIFTED: usize = 64;
/// The fewest blocks that repay a search of the moves.
const MIN_MOVED: usize = 16;
/// The cache lines that a batch may touch, if it is to stay in the first cache between its passes.
const BATCH_LINES: usize = 128;

/// A copy to packed bytes if `PACK`, or else from them.
#[derive(Clone, Copy)]
pub(crate) struct Walk<const PACK: bool> {
    kernels: &'static Kernels,
    /// The records around the current node.
    depth: usize,
}

impl<const PACK: bool> Walk<PACK> {
    #[inline]
    pub fn new(kernels: &'static Kernels) -> Self {
        Self { kernels, depth: 0 }
    }

    /// Copies `bytes` of the items of `dim`, of which the first is at `sparse`. `packed` is where packed
    /// byte 0 would lie, here and below.
    ///
    /// # Safety
    /// `bytes` must not be empty. They must be valid on both sides, and the sides apart.
    pub unsafe fn dim(
        self,
        dim: Dim,
        item: Shape<'_>,
        sparse: *mut u8,
        packed: *mut u8,
        bytes: Range<usize>,
    ) {
        let (sparse, packed) =
            (Side { at: sparse, stride: dim.stride }, Side { at: packed, stride: dim.step as isize });
        let (mut first, head) =
            if bytes.start == 0 { (0, 0) } else { (bytes.start / dim.step, bytes.start % dim.step) };
        let (last, tail) = if bytes.end == dim.size() {
            (dim.count, 0)
        } else {
            (bytes.end / dim.step, bytes.end % dim.step)
        };
        // SAFETY: the three parts make up `bytes`.
        unsafe {
            if head > 0 {
                let end = if first == last { tail } else { dim.step };
                self.shape(item, sparse.skip(first).at, packed.skip(first).at, head..end);
                first += 1;
            }
            if first < last {
                self.items(Dim { count: last - first, ..dim }, item, sparse.skip(first), packed.skip(first));
            }
            if tail > 0 && first <= last {
                self.shape(item, sparse.skip(last).at, packed.skip(last).at, 0..tail);
            }
        }
    }

    unsafe fn shape(self, shape: Shape<'_>, sparse: *mut u8, packed: *mut u8, bytes: Range<usize>) {
        // SAFETY: each arm copies just `bytes`.
        unsafe {
            match (shape.split(), shape.node) {
                (Some((dim, item)), _) => self.dim(dim, item, sparse, packed, bytes),
                (None, Node::Blocks(blocks)) => self.blocks(blocks, sparse, packed, bytes),
                (None, Node::Record(record)) if self.depth < MAX_DEPTH => {
                    self.record(record, sparse, packed, bytes)
                }
                (None, Node::Contiguous(_)) => {
                    run::<PACK>(sparse.add(bytes.start), packed.wrapping_add(bytes.start), bytes.len());
                }
                (None, node) => Self::run_by_run(node, sparse, packed, bytes),
            }
        }
    }

    /// Copies all the items of `dim`.
    #[inline(always)]
    unsafe fn items(self, dim: Dim, item: Shape<'_>, sparse: Side, packed: Side) {
        // SAFETY: each arm copies just these items.
        unsafe {
            match item.order(dim) {
                Order::Runs(len) => {
                    let done =
                        if dim.stride < LINE as isize { self.sift(dim, item, sparse, packed) } else { 0 };
                    self.rows(sparse.skip(done), packed.skip(done), len, dim.count - done);
                }
                Order::Columns { cell, rows } => self.columns(dim.count, cell, rows, sparse, packed),
                Order::RunByRun(runs) => self.batches(dim, item, runs, sparse, packed),
                Order::ItemByItem => self.each(dim, item, sparse, packed),
            }
        }
    }

    /// Copies one item after another. Short rows of runs go straight to their kernel.
    #[inline(never)]
    unsafe fn each(self, dim: Dim, item: Shape<'_>, sparse: Side, packed: Side) {
        let places = (0..dim.count).map(|index| (sparse.skip(index).at, packed.skip(index).at));
        if let (&[row], &Node::Contiguous(len)) = (item.dims, item.node)
            && row.count < MIN_SIFTED
        {
            for (sparse, packed) in places {
                let (sparse, packed) =
                    (Side { at: sparse, stride: row.stride }, Side { at: packed, stride: len as isize });
                // SAFETY: the row is one item.
                unsafe { self.rows(sparse, packed, len, row.count) };
            }
        } else {
            // SAFETY: each call copies one item.
            places.for_each(|(sparse, packed)| unsafe { self.shape(item, sparse, packed, 0..dim.step) });
        }
    }

    #[inline(always)]
    unsafe fn rows(self, sparse: Side, packed: Side, len: usize, count: usize) {
        let (from, to) = oriented::<PACK, _>(sparse, packed);
        // SAFETY: the contract is the same.
        unsafe { (self.kernels.rows)(from, to, len, count) }
    }

    /// Copies as many of the first items as suit a sieve, and returns how many.
    #[inline(never)]
    unsafe fn sift(self, dim: Dim, item: Shape<'_>, sparse: Side, packed: Side) -> usize {
        if dim.count >= MIN_SIFTED
            && let Some(kernel) = self.kernels.sieve[usize::from(PACK)]
            && let Some(sieve) = Sieve::new(item, dim.stride)
        {
            // SAFETY: the sieve selects just the items' bytes.
            return unsafe { kernel(sieve, sparse.at, packed.at, dim.count) };
        }
        0
    }

    /// Copies `count` columns of a matrix together, so that each cache line is fetched once.
    #[inline(never)]
    unsafe fn columns(self, count: usize, cell: usize, rows: Dim, sparse: Side, packed: Side) {
        let row = Side { stride: rows.stride, ..sparse };
        if sparse.stride == cell as isize && transpose::suits(cell) {
            let ((from, to), (high, wide)) =
                (oriented::<PACK, _>(row, packed), oriented::<PACK, _>(rows.count, count));
            // SAFETY: the matrix is just these columns.
            return unsafe { (self.kernels.transpose)(from, to, cell, high, wide) };
        }
        let (cells, band) = (Side { stride: cell as isize, ..packed }, batch_size(rows.stride, 2));
        for top in (0..rows.count).step_by(band) {
            for column in 0..count as isize {
                let (sparse, packed) =
                    (row.shift(column * sparse.stride), cells.shift(column * packed.stride));
                // SAFETY: this is part of one column.
                unsafe { self.rows(sparse.skip(top), packed.skip(top), cell, band.min(rows.count - top)) };
            }
        }
    }

    /// Copies items of a few runs each, in batches that stay in the cache while each run has its pass.
    #[inline(never)]
    unsafe fn batches(self, dim: Dim, item: Shape<'_>, runs: usize, sparse: Side, packed: Side) {
        let batch = batch_size(dim.stride, runs + dim.step / LINE);
        // SAFETY: the sieve and the batches share out the items.
        unsafe {
            let mut done = self.sift(dim, item, sparse, packed);
            while done < dim.count {
                self.passes(item, sparse.skip(done), packed.skip(done), batch.min(dim.count - done));
                done += batch;
            }
        }
    }

    unsafe fn passes(self, item: Shape<'_>, sparse: Side, packed: Side, count: usize) {
        // SAFETY: each call copies the same part of every item.
        unsafe {
            match (item.split(), item.node) {
                (Some((dim, part)), _) => {
                    for index in 0..dim.count as isize {
                        self.passes(
                            part,
                            sparse.shift(index * dim.stride),
                            packed.shift(index * dim.step as isize),
                            count,
                        );
                    }
                }
                (None, Node::Blocks(blocks)) => {
                    for (&offset, run) in blocks.offsets().iter().zip(blocks.starts().windows(2)) {
                        self.rows(
                            sparse.shift(offset),
                            packed.shift(run[0] as isize),
                            run[1] - run[0],
                            count,
                        );
                    }
                }
                (None, Node::Contiguous(len)) => self.rows(sparse, packed, *len, count),
                (None, _) => unreachable!("a record is never copied in passes"),
            }
        }
    }

    #[inline(never)]
    unsafe fn blocks(self, blocks: &Blocks, sparse: *mut u8, packed: *mut u8, bytes: Range<usize>) {
        let (offsets, starts) = (blocks.offsets(), blocks.starts());
        let mut first = if bytes.start == 0 { 0 } else { blocks.find(bytes.start) };
        let last = if bytes.end == starts[offsets.len()] { offsets.len() } else { blocks.find(bytes.end) };
        let one = |offset: isize, run: Range<usize>| {
            let (from, to) =
                oriented::<PACK, _>(sparse.wrapping_offset(offset), packed.wrapping_add(run.start));
            // SAFETY: every call below names part of one block, within `bytes`.
            unsafe { rows::single(from, to, run.end - run.start) };
        };
        if bytes.start > starts[first] {
            let cut = (bytes.start - starts[first]) as isize;
            one(offsets[first] + cut, bytes.start..bytes.end.min(starts[first + 1]));
            first += 1;
        }
        if first > last {
            return;
        }
        if bytes.end > starts[last] {
            one(offsets[last], starts[last]..bytes.end);
        }
        let Some(moves) = (last - first >= MIN_MOVED).then(|| blocks.moves()).flatten() else {
            return (first..last).for_each(|index| one(offsets[index], starts[index]..starts[index + 1]));
        };
        let whole = starts[first]..starts[last];
        // SAFETY: `whole` is whole blocks, within `bytes`.
        unsafe { self.kernels.moves[usize::from(PACK)](moves, sparse, packed, whole) }
    }

    #[inline(never)]
    unsafe fn record(self, record: &Record, sparse: *mut u8, packed: *mut u8, bytes: Range<usize>) {
        let inner = Self { depth: self.depth + 1, ..self };
        let first = if bytes.start == 0 { 0 } else { record.find(bytes.start) };
        for field in record.fields()[first..].iter().take_while(|field| field.start < bytes.end) {
            let part =
                bytes.start.saturating_sub(field.start)..field.node.size().min(bytes.end - field.start);
            let (sparse, packed) = (sparse.wrapping_offset(field.offset), packed.wrapping_add(field.start));
            // SAFETY: `part` is what this field holds of `bytes`.
            unsafe { inner.shape(Shape::of(&field.node), sparse, packed, part) };
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn run_by_run(node: &Node, sparse: *mut u8, packed: *mut u8, mut bytes: Range<usize>) {
        let _ = runs::from(&[], node, bytes.start, |offset, len| {
            let len = len.min(bytes.len());
            // SAFETY: the run is the next `len` of `bytes`.
            unsafe { run::<PACK>(sparse.wrapping_offset(offset), packed.wrapping_add(bytes.start), len) };
            bytes.start += len;
            if bytes.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
}

/// How many items at `stride`, each on up to `lines` cache lines, stay in the first cache together.
fn batch_size(stride: isize, lines: usize) -> usize {
    // The cache holds just eight lines that lie a multiple of 4 KiB apart.
    let unaliased = 8 << 12u32.saturating_sub(stride.trailing_zeros());
    let footprint = stride.unsigned_abs().clamp(1, lines * LINE);
    (BATCH_LINES * LINE / footprint).clamp(8, unaliased)
}
