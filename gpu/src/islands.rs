//! Notices a layout that begins in host memory and goes on to a device, without a query for each block.
//!
//! Only displacements taken between separate objects lead there. So a layout is cut, once, into *islands*:
//! parts that might be separate objects. A grid of three steps or more is one array; so are the parts of a
//! long list that lie close together. Most layouts have one island, and cost no further query.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use canele_base::Result;
use canele_datatype::{Layout, Node};

/// Drivers reserve addresses for devices in aligned pieces of at least this size.
pub(crate) const GRANULE: u64 = 2 << 20;

/// A list of more parts than this is taken for indices into arrays, and is cut only at wide gaps.
const FEW_PARTS: usize = 16;
const WIDE_GAP: usize = 1 << 20;

/// Where the islands of each layout begin, in rising order, measured from its first packed byte.
#[derive(Default)]
pub(crate) struct Islands(HashMap<u64, (Weak<Layout>, Vec<isize>)>);

impl Islands {
    /// Whether a buffer whose byte at `first` is on the host has an island that is not.
    pub fn any_on_device(
        &mut self,
        mut is_on_device: impl FnMut(u64) -> Result<bool>,
        layout: &Arc<Layout>,
        count: usize,
        first: u64,
        span: Range<u64>,
    ) -> Result<bool> {
        if span.start / GRANULE == (span.end - 1) / GRANULE {
            return Ok(false);
        }
        let mut last = first / GRANULE;
        let offsets = self.of(layout).iter().copied();
        // Two elements, like a grid of two steps, may be two objects.
        let apart = count == 2 && layout.extent().unsigned_abs() > layout.true_extent() as usize;
        let second = apart.then(|| [0].into_iter().chain(offsets.clone()));
        for offset in offsets.chain(second.into_iter().flatten().map(|offset| offset + layout.extent())) {
            let address = first.wrapping_add_signed(offset as i64);
            let granule = address / GRANULE;
            if granule != std::mem::replace(&mut last, granule)
                && granule != first / GRANULE
                && is_on_device(address)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn of(&mut self, layout: &Arc<Layout>) -> &[isize] {
        if self.0.len() == self.0.capacity() && !self.0.contains_key(&layout.id()) {
            self.0.retain(|_, (layout, _)| layout.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        &self.0.entry(layout.id()).or_insert_with(|| (Arc::downgrade(layout), islands(layout.node()))).1
    }
}

/// Where each island begins, but for the one that holds the first packed byte.
fn islands(root: &Node) -> Vec<isize> {
    let mut parts = parts(root);
    parts.sort_unstable_by_key(|part| part.start);
    let gap = if parts.len() <= FEW_PARTS { 0 } else { WIDE_GAP as isize };
    parts.dedup_by(|next, island| {
        let joins = next.start - island.end <= gap;
        if joins {
            island.end = island.end.max(next.end);
        }
        joins
    });
    parts.iter().filter(|island| !island.contains(&0)).map(|island| island.start).collect()
}

/// The runs of a node, with each array stood for by its first step.
fn parts(root: &Node) -> Vec<Range<isize>> {
    let (mut parts, mut pending) = (Vec::new(), vec![(0, root)]);
    while let Some((origin, node)) = pending.pop() {
        let run = |(offset, len): (isize, usize)| origin + offset..origin + offset + len as isize;
        match node {
            Node::Contiguous(len) => parts.push(run((0, *len))),
            Node::Blocks(blocks) => parts.extend((0..blocks.offsets().len()).map(|at| run(blocks.get(at)))),
            Node::Record(record) => {
                pending.extend(record.fields().iter().map(|field| (origin + field.offset, &field.node)));
            }
            Node::Strided(strided) => {
                // Any two like objects form a grid of two steps.
                let from = pending.len();
                pending.push((origin, strided.element()));
                for pair in strided.dims().iter().filter(|dim| dim.count == 2) {
                    let seconds = pending.len();
                    pending.extend_from_within(from..);
                    pending[seconds..].iter_mut().for_each(|(origin, _)| *origin += pair.stride);
                }
            }
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use canele_datatype::{Datatype, Primitive};

    use super::*;

    const FAR: i64 = 1 << 40;

    fn of(datatype: Result<Datatype, canele_datatype::TypeError>) -> Vec<isize> {
        islands(datatype.unwrap().layout().node())
    }

    fn byte() -> Datatype {
        Datatype::primitive(Primitive::U8)
    }

    #[test]
    fn an_array_is_one_island_however_sparse() {
        assert_eq!(of(Datatype::hvector(1000, 8, 1 << 30, &byte())), []);
        let scattered: Vec<i64> = (0..10_000).map(|n| n * n % 10_007 * 1000).collect();
        assert_eq!(of(Datatype::hindexed_block(8, &scattered, &byte())), []);
    }

    #[test]
    fn separate_objects_are_separate_islands() {
        assert_eq!(of(Datatype::hindexed(&[8, 8], &[0, FAR], &byte())), [FAR as isize]);
        assert_eq!(of(Datatype::hindexed(&[8, 4, 2], &[0, 64, -FAR], &byte())), [-FAR as isize, 64]);

        let column = Datatype::vector(1000, 1, 64, &byte()).unwrap();
        assert_eq!(of(Datatype::structure(&[1, 1], &[0, FAR], &[column, byte()])), [FAR as isize]);

        let mut list: Vec<i64> = (0..100).map(|n| n * n * 2).collect();
        list.insert(50, FAR);
        assert_eq!(of(Datatype::hindexed_block(1, &list, &byte())), [FAR as isize]);
    }
}
