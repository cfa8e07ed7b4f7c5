//! A view of part of a layout, and the choice of how to copy many of it.

use super::LINE;
use crate::{Dim, Node};

/// An item with more runs or more bytes than these is copied on its own.
const FEW_RUNS: usize = 28;
const SMALL_ITEM: usize = 1024;
/// A row of fewer runs than this does not repay a loop of its own.
const SHORT_ROW: usize = 8;
/// The most that [`Shape::grain`] returns.
const MAX_GRAIN: usize = 64 << 10;

/// A node, repeated over some dimensions, slowest first.
#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub(super) dims: &'a [Dim],
    pub(super) node: &'a Node,
}

/// How to copy the items of a dimension.
pub(super) enum Order {
    /// Each item is one run of this length.
    Runs(usize),
    /// Each item is a column of cells, and shares its cache lines with the next.
    Columns { cell: usize, rows: Dim },
    /// Each item has this few runs: copy the first run of many items, then the second, and so on.
    RunByRun(usize),
    /// One item after another.
    ItemByItem,
}

impl<'a> Shape<'a> {
    #[inline(always)]
    pub fn of(node: &'a Node) -> Self {
        match node {
            Node::Strided(strided) => Self { dims: strided.dims(), node: strided.element() },
            _ => Self { dims: &[], node },
        }
    }

    /// The slowest dimension, and what lies at each of its steps.
    #[inline(always)]
    pub(super) fn split(self) -> Option<(Dim, Self)> {
        self.dims.split_first().map(|(dim, dims)| (*dim, Self { dims, ..self }))
    }

    /// The slowest dimension of `outer.count` of this shape, and what lies at each of its steps.
    #[inline(always)]
    pub fn repeated(self, outer: Dim) -> (Dim, Self) {
        match self.split() {
            Some((dim, item)) if outer.count == 1 || dim.continues_at(outer.stride) => {
                (Dim { count: dim.count * outer.count, ..dim }, item)
            }
            _ => (outer, self),
        }
    }

    /// The best order for the items of `dim`, which have this shape.
    #[inline(always)]
    pub(super) fn order(self, dim: Dim) -> Order {
        let pitch = dim.stride.unsigned_abs();
        let runs = match (self.dims, self.node) {
            ([], Node::Contiguous(len)) => return Order::Runs(*len),
            _ if dim.count == 1 => return Order::ItemByItem,
            (&[rows], &Node::Contiguous(cell)) if pitch < LINE && pitch < rows.stride.unsigned_abs() => {
                return Order::Columns { cell, rows };
            }
            ([.., row], Node::Contiguous(_)) if row.count < SHORT_ROW => 1,
            (_, Node::Blocks(blocks)) => blocks.offsets().len(),
            _ => return Order::ItemByItem,
        };
        let runs = self.dims.iter().fold(runs, |runs, dim| runs * dim.count);
        if runs <= FEW_RUNS && dim.step <= SMALL_ITEM && dim.count >= 4 {
            Order::RunByRun(runs)
        } else {
            Order::ItemByItem
        }
    }

    /// The packed bytes in the least part of `dim`, whose items have this shape, that copies at full speed.
    pub fn grain(self, dim: Dim) -> usize {
        match self.order(dim) {
            Order::Columns { .. } if dim.step <= MAX_GRAIN => {
                let wanted = (2 * LINE / dim.stride.unsigned_abs().max(1)).min(dim.count);
                let fitting = 1 << (MAX_GRAIN / dim.step).ilog2();
                wanted.min(fitting) * dim.step
            }
            Order::Runs(_) | Order::RunByRun(_) if dim.step <= 4 * LINE => dim.step,
            Order::ItemByItem => self.split().map_or(1, |(dim, item)| item.grain(dim)),
            _ => 1,
        }
    }
}
