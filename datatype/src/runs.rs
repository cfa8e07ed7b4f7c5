//! Lists a node's runs in packed order, from any byte.
//!
//! Each descent from the root is a loop, so the depth of the tree costs no stack. It ends at a row of a
//! grid or at a block list, whose runs then follow at a constant cost each.

use std::ops::ControlFlow;

use crate::node::Node;

/// Calls `visit` with the offset and length of every run. Adjacent runs may come apart.
pub(crate) fn each(node: &Node, mut visit: impl FnMut(isize, usize)) {
    let _ = from(node, 0, &mut |offset, len| {
        visit(offset, len);
        ControlFlow::Continue(())
    });
}

/// Calls `visit` on the runs from packed byte `byte` on, until it breaks. Adjacent runs may come apart.
pub(crate) fn from(
    root: &Node,
    mut byte: usize,
    visit: &mut impl FnMut(isize, usize) -> ControlFlow<()>,
) -> ControlFlow<()> {
    while byte < root.size() {
        let (mut node, mut origin, mut skip) = (root, 0, byte);
        // The copies of `node` that are left in the innermost row, and their stride.
        let (mut copies, mut stride) = (1, 0);
        let mut emit = |offset: isize, len: usize, skip: &mut usize| {
            let skip = std::mem::take(skip);
            byte += len - skip;
            visit(offset + skip as isize, len - skip)
        };
        loop {
            match node {
                Node::Strided(strided) => {
                    for dim in strided.dims() {
                        let index = skip / dim.step;
                        (origin, skip) = (origin + index as isize * dim.stride, skip % dim.step);
                        (copies, stride) = (dim.count - index, dim.stride);
                    }
                    node = strided.element();
                }
                Node::Record(record) => {
                    let field = &record.fields()[record.find(skip)];
                    (node, origin, skip, copies) =
                        (&field.node, origin + field.offset, skip - field.start, 1);
                }
                Node::Contiguous(len) => {
                    for copy in 0..copies as isize {
                        emit(origin + copy * stride, *len, &mut skip)?;
                    }
                    break;
                }
                Node::Blocks(blocks) => {
                    let mut first = blocks.find(skip);
                    skip -= blocks.starts()[first];
                    for copy in 0..copies as isize {
                        for index in std::mem::take(&mut first)..blocks.offsets().len() {
                            let (offset, len) = blocks.get(index);
                            emit(origin + copy * stride + offset, len, &mut skip)?;
                        }
                    }
                    break;
                }
            }
        }
    }
    ControlFlow::Continue(())
}
