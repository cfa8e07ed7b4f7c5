//! A target's layout, in a form that a note can carry.
//!
//! It is the normal form, listed from the leaves up with each shared node once. The target builds it again
//! with the ordinary constructors, which check all that they are given.

use std::collections::HashMap;
use std::sync::Arc;

use canele_datatype::{Datatype, Layout, Node, Primitive, TypeError};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    /// Each names only earlier ones, by position. The root is last.
    entries: Vec<Entry>,
    offset: i64,
    extent: i64,
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Run(i64),
    /// The count and stride of each dimension, slowest first.
    Grid {
        dims: Vec<(i64, i64)>,
        element: usize,
    },
    Runs {
        lengths: Vec<i64>,
        offsets: Vec<i64>,
    },
    Fields {
        offsets: Vec<i64>,
        fields: Vec<usize>,
    },
}

/// The same for nodes that are one object, and otherwise different.
fn identity(node: &Node) -> (usize, usize) {
    match node {
        Node::Contiguous(len) => (0, *len),
        Node::Strided(grid) => (Arc::as_ptr(grid).addr(), 0),
        Node::Blocks(runs) => (Arc::as_ptr(runs).addr(), 0),
        Node::Record(record) => (Arc::as_ptr(record).addr(), 0),
    }
}

fn children(node: &Node) -> Vec<&Node> {
    match node {
        Node::Contiguous(_) | Node::Blocks(_) => Vec::new(),
        Node::Strided(grid) => vec![grid.element()],
        Node::Record(record) => record.fields().iter().map(|field| &field.node).collect(),
    }
}

impl Description {
    pub fn of(layout: &Layout) -> Self {
        let (mut entries, mut positions) = (Vec::new(), HashMap::new());
        // Records nest to any depth, so there is no recursion.
        let mut unlisted = vec![layout.node()];
        while let Some(node) = unlisted.pop() {
            let is_new = |node: &Node| !positions.contains_key(&identity(node));
            let missing: Vec<_> = children(node).into_iter().filter(|child| is_new(child)).collect();
            if !missing.is_empty() {
                unlisted.push(node);
                unlisted.extend(missing);
            } else if is_new(node) {
                entries.push(Entry::of(node, |child| positions[&identity(child)]));
                positions.insert(identity(node), entries.len() - 1);
            }
        }
        Self { entries, offset: layout.offset() as i64, extent: layout.extent() as i64 }
    }

    pub fn layout(&self) -> Result<Arc<Layout>, TypeError> {
        let mut built = Vec::new();
        for entry in &self.entries {
            built.push(entry.build(&built)?);
        }
        let root = Datatype::hindexed_block(1, &[self.offset], &named(&built, built.len().wrapping_sub(1))?)?;
        Ok(Datatype::resized(&root, 0, self.extent)?.layout().clone())
    }
}

impl Entry {
    fn of(node: &Node, position: impl Fn(&Node) -> usize) -> Self {
        match node {
            Node::Contiguous(len) => Self::Run(*len as i64),
            Node::Strided(grid) => Self::Grid {
                dims: grid.dims().iter().map(|dim| (dim.count as i64, dim.stride as i64)).collect(),
                element: position(grid.element()),
            },
            Node::Blocks(runs) => Self::Runs {
                lengths: runs.starts().windows(2).map(|pair| (pair[1] - pair[0]) as i64).collect(),
                offsets: runs.offsets().iter().map(|&offset| offset as i64).collect(),
            },
            Node::Record(record) => Self::Fields {
                offsets: record.fields().iter().map(|field| field.offset as i64).collect(),
                fields: record.fields().iter().map(|field| position(&field.node)).collect(),
            },
        }
    }

    fn build(&self, earlier: &[Datatype]) -> Result<Datatype, TypeError> {
        let byte = || Datatype::primitive(Primitive::Byte);
        match self {
            Self::Run(len) => Datatype::contiguous(*len, &byte()),
            Self::Grid { dims, element } => {
                dims.iter().try_rfold(named(earlier, *element)?, |inner, &(count, stride)| {
                    Datatype::hvector(count, 1, stride, &inner)
                })
            }
            Self::Runs { lengths, offsets } => Datatype::hindexed(lengths, offsets, &byte()),
            Self::Fields { offsets, fields } => {
                let types: Vec<_> =
                    fields.iter().map(|&field| named(earlier, field)).collect::<Result<_, _>>()?;
                Datatype::structure(&vec![1; types.len()], offsets, &types)
            }
        }
    }
}

fn named(earlier: &[Datatype], position: usize) -> Result<Datatype, TypeError> {
    earlier.get(position).cloned().ok_or_else(|| TypeError::Argument {
        argument: "the position of a layout's part".into(),
        value: position as i64,
        allowed: "that of an earlier one; run one version of Canelé in a job".into(),
    })
}

#[cfg(test)]
mod tests {
    use canele_datatype::model::Sample;

    use super::*;

    fn carried(layout: &Layout) -> Arc<Layout> {
        let bytes = postcard::to_allocvec(&Description::of(layout)).unwrap();
        postcard::from_bytes::<Description>(&bytes).unwrap().layout().unwrap()
    }

    /// The offset of each byte of a node, in packed order.
    fn offsets(node: &Node, start: isize) -> Vec<isize> {
        match node {
            Node::Contiguous(len) => (start..start + *len as isize).collect(),
            Node::Strided(grid) => grid.dims().iter().rfold(offsets(grid.element(), start), |inner, dim| {
                (0..dim.count as isize)
                    .flat_map(|step| inner.iter().map(move |at| at + step * dim.stride))
                    .collect()
            }),
            Node::Blocks(runs) => (0..runs.offsets().len())
                .map(|index| runs.get(index))
                .flat_map(|(offset, len)| offsets(&Node::Contiguous(len), start + offset))
                .collect(),
            Node::Record(record) => {
                record.fields().iter().flat_map(|field| offsets(&field.node, start + field.offset)).collect()
            }
        }
    }

    #[test]
    fn a_layout_selects_the_same_bytes_at_the_target() {
        for seed in 0..500 {
            let Sample { datatype, count, runs, lowest, .. } = Sample::any(seed);
            let layout = carried(datatype.layout());
            let expected: Vec<_> = runs.into_iter().flatten().map(|at| at as isize + lowest).collect();
            assert_eq!(offsets(&layout.repeated(count), layout.offset()), expected, "seed {seed}");
            assert_eq!(layout.span(count), datatype.layout().span(count), "seed {seed}");
        }
    }

    #[test]
    fn a_part_that_is_not_an_earlier_one_is_refused() {
        let grid = Entry::Grid { dims: vec![(2, 8)], element: 1 };
        let record = Entry::Fields { offsets: vec![0], fields: vec![64] };
        for entries in [vec![], vec![Entry::Run(4), grid], vec![record]] {
            let error = Description { entries, offset: 0, extent: 4 }.layout().unwrap_err();
            assert!(error.to_string().contains("must be that of an earlier one"), "{error}");
        }
    }

    #[test]
    fn a_part_that_is_used_twice_is_described_once() {
        let byte = Datatype::primitive(Primitive::Byte);
        let mut datatype = Datatype::vector(20, 1, 2, &byte).unwrap();
        for _ in 0..40 {
            let places = [0, datatype.extent() as i64 + 1, datatype.extent() as i64 + 5];
            datatype = Datatype::structure(&[1, 2, 1], &places, &[datatype.clone(), byte.clone(), datatype])
                .unwrap();
        }
        assert!(Description::of(datatype.layout()).entries.len() < 100);
        assert_eq!(carried(datatype.layout()).span(1), datatype.layout().span(1));
    }
}
