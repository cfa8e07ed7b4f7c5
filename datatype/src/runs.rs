//! Lists runs in packed order, from any byte.
//!
//! The walk keeps its own stack, which moves to the heap only for a very deep tree.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use crate::node::{Dim, Field, Node};

/// What is left of a dimension or a record while one of its parts is walked.
enum Rest<'a> {
    Steps { origin: isize, left: usize, stride: isize, inner: &'a [Dim], element: &'a Node },
    Fields { origin: isize, fields: &'a [Field] },
}

/// Calls `visit` with the offset and length of every run. Adjacent runs may come apart.
pub(crate) fn each(node: &Node, mut visit: impl FnMut(isize, usize)) {
    let _ = from(&[], node, 0, |offset, len| {
        visit(offset, len);
        ControlFlow::Continue(())
    });
}

/// Calls `visit` on the runs of a grid of `node`, from packed byte `skip` on, until it breaks. That byte
/// must exist. Adjacent runs may come apart.
pub(crate) fn from<'a>(
    mut dims: &'a [Dim],
    mut node: &'a Node,
    mut skip: usize,
    mut visit: impl FnMut(isize, usize) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut stack = SmallVec::<[Rest<'a>; 8]>::new();
    let mut origin = 0;
    loop {
        // Down to the run or list that holds the byte.
        loop {
            match (dims, node) {
                ([dim, inner @ ..], _) => {
                    let index = if skip < dim.step { 0 } else { skip / dim.step };
                    (origin, skip, dims) =
                        (origin + index as isize * dim.stride, skip - index * dim.step, inner);
                    let left = dim.count - 1 - index;
                    stack.push(Rest::Steps { origin, left, stride: dim.stride, inner, element: node });
                }
                ([], Node::Strided(strided)) => (dims, node) = (strided.dims(), strided.element()),
                ([], Node::Record(record)) => {
                    let index = record.find(skip);
                    let field = &record.fields()[index];
                    stack.push(Rest::Fields { origin, fields: &record.fields()[index + 1..] });
                    (origin, skip, node) = (origin + field.offset, skip - field.start, &field.node);
                }
                ([], Node::Contiguous(len)) => break visit(origin + skip as isize, len - skip)?,
                ([], Node::Blocks(blocks)) => {
                    let first = blocks.find(skip);
                    let ((offset, len), cut) = (blocks.get(first), skip - blocks.starts()[first]);
                    visit(origin + offset + cut as isize, len - cut)?;
                    let mut others = (first + 1..blocks.offsets().len()).map(|index| blocks.get(index));
                    break others.try_for_each(|(offset, len)| visit(origin + offset, len))?;
                }
            }
        }
        skip = 0;
        // Up to the next part.
        (origin, dims, node) = loop {
            match stack.last_mut() {
                None => return ControlFlow::Continue(()),
                Some(Rest::Steps { origin, left: left @ 1.., stride, inner, element }) => {
                    (*origin, *left) = (*origin + *stride, *left - 1);
                    break (*origin, *inner, *element);
                }
                Some(Rest::Fields { origin, fields }) if !fields.is_empty() => {
                    let field = &fields[0];
                    *fields = &fields[1..];
                    break (*origin + field.offset, &[][..], &field.node);
                }
                Some(_) => drop(stack.pop()),
            }
        };
    }
}
