//! Builds nodes in normal form, so that the same bytes pack at the same speed however they were described.
//!
//! Adjacent runs merge, nested repetitions become one grid, and a list that repeats itself becomes a grid
//! too. Each step takes time linear in its own list, and never looks far inside the parts.
//!
//! The caller has checked that the result's size and true extent fit an `isize`.

use std::sync::Arc;

use crate::node::{Blocks, Dim, Node, Record, Strided};
use crate::runs;

/// A part with at most this many runs is dissolved into the list that holds it. The limit keeps a node's
/// size in proportion to its description.
const FEW_RUNS: usize = 16;

/// A node, and the offset of its first byte.
pub(crate) type Part = (isize, Node);

/// `count` copies of `node`, `stride` bytes apart.
pub(crate) fn repeat(node: &Node, count: usize, stride: isize) -> Node {
    let grid = grid(node, count, stride);
    if count > 1 && (2..=FEW_RUNS).contains(&grid.blocks()) && !matches!(node, Node::Contiguous(_)) {
        // The last run of one copy may merge with the first of the next.
        return sequence(vec![(0, grid)]).1;
    }
    grid
}

fn grid(node: &Node, count: usize, stride: isize) -> Node {
    let outer = Dim { count, stride, step: node.size() };
    let (dims, element) = match node {
        _ if outer.size() == 0 => return Node::Contiguous(0),
        _ if count == 1 => return node.clone(),
        Node::Contiguous(len) if *len as isize == stride => return Node::Contiguous(outer.size()),
        Node::Strided(inner) => {
            let mut dims = inner.dims().to_vec();
            if dims[0].continues_at(stride) {
                dims[0].count *= count;
            } else {
                dims.insert(0, outer);
            }
            (dims, inner.element())
        }
        _ => (vec![outer], node),
    };
    Node::Strided(Arc::new(Strided::new(dims, element.clone())))
}

/// The parts one after another, of which none is empty.
pub(crate) fn sequence(mut parts: Vec<Part>) -> Part {
    let Some(&(first, _)) = parts.first() else { return (0, Node::Contiguous(0)) };
    parts.iter_mut().for_each(|(offset, _)| *offset -= first);
    merge_runs(&mut parts);

    // Folding first finds an array of structs even if each one touches the next.
    let mut repeats = Vec::new();
    if parts.iter().map(|(_, node)| node.blocks()).sum::<usize>() > FEW_RUNS {
        fold(&mut parts, &mut repeats);
    }
    let mut parts = dissolve(parts);
    merge_runs(&mut parts);
    fold(&mut parts, &mut repeats);
    (first, unfold(list(parts), &repeats))
}

fn merge_runs(parts: &mut Vec<Part>) {
    parts.dedup_by(|next, last| match (last, next) {
        ((offset, Node::Contiguous(len)), (next, Node::Contiguous(more)))
            if *offset + *len as isize == *next =>
        {
            *len += *more;
            true
        }
        _ => false,
    });
}

/// Replaces each part of a few runs by those runs.
fn dissolve(parts: Vec<Part>) -> Vec<Part> {
    let mut dissolved = Vec::with_capacity(parts.len());
    for (offset, node) in parts {
        if matches!(node, Node::Contiguous(_)) || node.blocks() > FEW_RUNS {
            dissolved.push((offset, node));
        } else {
            runs::each(&node, |at, len| dissolved.push((offset + at, Node::Contiguous(len))));
        }
    }
    dissolved
}

/// While the list is a repetition, cuts it to one period and notes the count and stride, slowest first.
fn fold(parts: &mut Vec<Part>, repeats: &mut Vec<(usize, isize)>) {
    while let Some(period) = period(parts) {
        repeats.push((parts.len() / period, parts[period].0 - parts[0].0));
        parts.truncate(period);
    }
}

fn unfold(node: Node, repeats: &[(usize, isize)]) -> Node {
    repeats.iter().rfold(node, |node, &(count, stride)| grid(&node, count, stride))
}

/// The shortest prefix that gives the whole list when repeated at some stride, if there is one.
///
/// Reads the list as a string of alternating parts and distances, whose shortest period follows from its
/// longest border (Knuth, Morris and Pratt).
fn period(parts: &[Part]) -> Option<usize> {
    if parts.len() < 2 {
        return None;
    }
    let distance = |i: usize| parts[i + 1].0 - parts[i].0;
    let equal = |a: usize, b: usize| match (a % 2, b % 2) {
        (0, 0) => alike(&parts[a / 2].1, &parts[b / 2].1),
        (1, 1) => distance(a / 2) == distance(b / 2),
        _ => false,
    };
    let symbols = 2 * parts.len() - 1;
    let mut borders = vec![0; symbols];
    for i in 1..symbols {
        let mut border = borders[i - 1];
        while border > 0 && !equal(i, border) {
            border = borders[border - 1];
        }
        borders[i] = border + usize::from(equal(i, border));
    }
    let period = (symbols - borders[symbols - 1]).div_ceil(2);
    (period < parts.len() && parts.len().is_multiple_of(period)).then_some(period)
}

/// Equality in bounded time: long lists are alike only if they are the same object.
fn alike(a: &Node, b: &Node) -> bool {
    match (a, b) {
        (Node::Contiguous(a), Node::Contiguous(b)) => a == b,
        (Node::Strided(a), Node::Strided(b)) => a.dims() == b.dims() && alike(a.element(), b.element()),
        (Node::Blocks(a), Node::Blocks(b)) if a.offsets().len() <= FEW_RUNS => a == b,
        (Node::Blocks(a), Node::Blocks(b)) => Arc::ptr_eq(a, b),
        (Node::Record(a), Node::Record(b)) => Arc::ptr_eq(a, b),
        _ => false,
    }
}

/// The node for a list that does not repeat. Each stretch of plain runs becomes one field.
fn list(parts: Vec<Part>) -> Node {
    let is_run = |(_, node): &Part| matches!(node, Node::Contiguous(_));
    match &parts[..] {
        [(_, only)] => only.clone(),
        _ if parts.iter().all(is_run) => {
            let runs = parts.iter().map(|(offset, run)| (*offset, run.size()));
            Node::Blocks(Arc::new(Blocks::new(runs)))
        }
        _ => {
            let fields = parts.chunk_by(|a, b| is_run(a) && is_run(b)).map(|stretch| match stretch {
                [only] => only.clone(),
                runs => sequence(runs.to_vec()),
            });
            Node::Record(Arc::new(Record::new(fields)))
        }
    }
}
