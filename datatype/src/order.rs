//! Whether a layout's bytes lie in the order that they are packed, as those of a file's view must.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{Layout, Node};

impl Layout {
    /// Whether each byte of an element lies after the one before. The cost follows the size of the description.
    pub fn ascends(&self) -> bool {
        let (mut nodes, mut seen) = (vec![self.node()], HashSet::new());
        while let Some(node) = nodes.pop() {
            let ascends = match node {
                Node::Contiguous(_) => true,
                // A part may be shared, and so lie on very many paths.
                Node::Blocks(blocks) if !seen.insert(Arc::as_ptr(blocks).addr()) => true,
                Node::Record(record) if !seen.insert(Arc::as_ptr(record).addr()) => true,
                Node::Blocks(blocks) => (1..blocks.offsets().len()).all(|index| {
                    let (offset, len) = blocks.get(index - 1);
                    offset + len as isize <= blocks.offsets()[index]
                }),
                Node::Strided(strided) => {
                    nodes.push(strided.element());
                    let end = strided.dims().iter().try_rfold(strided.element().outline(), |inner, dim| {
                        (inner.end <= dim.stride).then(|| inner.repeated(dim.count, dim.stride))
                    });
                    end.is_some()
                }
                Node::Record(record) => {
                    nodes.extend(record.fields().iter().map(|field| &field.node));
                    record.fields().is_sorted_by(|a, b| a.offset + a.node.outline().end <= b.offset)
                }
            };
            if !ascends {
                return false;
            }
        }
        true
    }
}
