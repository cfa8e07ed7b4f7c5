//! The host's side of `kernels/kernels.c`: the tables and parameters that the kernels read.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};
use canele_base::Result;
use canele_datatype::{Layout, Node, Record};

use crate::Direction;
use crate::buffer::Bytes;
use crate::driver::{Driver, Kernel, Module, Stream};

/// The dimensions of `struct form`.
const DIMENSIONS: usize = 4;

/// The room in `struct move_many_args`.
pub(crate) const MOST_PARTS: usize = 32;
pub(crate) const MOST_SHAPES: usize = 28;

/// The widest access that a GPU has.
const WIDEST: u64 = 16;

// The kinds of node in a table.
const GRID: u64 = 0;
const BLOCKS: u64 = 1;
const RECORD: u64 = 2;

/// The kernels, loaded in one context.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    one: Kernel,
    many: Kernel,
}

/// The step and stride of each dimension, slowest first, and then zeros.
type Grid = [[u64; 2]; DIMENSIONS];

/// Where a buffer's bytes lie from their first. The default is one run.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Shape {
    grid: Grid,
    /// What lies in each cell of the grid, unless that is one run.
    pub table: Table,
}

/// A layout's table on a device.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Table {
    pub address: u64,
    /// Every offset, stride and length in it, or-ed together.
    pub bits: u64,
}

/// `struct form`
type ShapeArgs = [u64; 2 * DIMENSIONS + 1];

impl Shape {
    /// There must be a table exactly if [`needs_table`] says so.
    pub fn of(bytes: &Bytes, table: Option<Table>) -> Self {
        let Some(table) = table else {
            return Self { grid: grid(bytes).expect("it needs no table"), ..Self::default() };
        };
        let mut grid = Grid::default();
        grid[0] = elements(bytes).unwrap_or_default();
        Self { grid, table }
    }

    fn bits(&self) -> u64 {
        self.grid.as_flattened().iter().fold(self.table.bits, |bits, word| bits | word)
    }

    fn args(&self) -> ShapeArgs {
        std::array::from_fn(|index| *self.grid.as_flattened().get(index).unwrap_or(&self.table.address))
    }
}

/// A range of a buffer's packed bytes, and its place on the far side.
#[derive(Clone, Copy)]
pub(crate) struct Movement {
    /// The address of the buffer's first byte.
    pub first: u64,
    pub shape: Shape,
    pub offset: u64,
    pub len: u64,
    /// The device's address for the first byte of the range, and where the others lie from there.
    pub far: u64,
    pub far_shape: Shape,
}

impl Movement {
    /// Whether a plain copy can do it.
    pub fn is_one_run(&self) -> bool {
        [self.shape, self.far_shape] == [Shape::default(); 2]
    }

    /// Its `struct range`, and the turns that it takes.
    fn args(&self) -> ([u64; 4], u64) {
        let &Self { first, offset, len, far, .. } = self;
        let bits = WIDEST | first | offset | len | far | self.shape.bits() | self.far_shape.bits();
        let width = 1 << bits.trailing_zeros();
        ([first, offset, far, width], len / width)
    }
}

/// `struct move_args`
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MoveArgs {
    to_host: u64,
    turns: u64,
    window: [u64; 2],
    range: [u64; 4],
    shapes: [ShapeArgs; 2],
}

/// `struct part`
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Part {
    range: [u64; 4],
    end: u64,
    shapes: [u64; 2],
}

/// `struct move_many_args`
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MoveManyArgs {
    to_host: u64,
    turns: u64,
    parts: [Part; MOST_PARTS],
    shapes: [ShapeArgs; MOST_SHAPES],
}

// A launch takes 4 KiB of parameters. That leaves room for those that AMD's runtime adds.
const _: () = assert!(size_of::<MoveManyArgs>() <= 4096 - 256);

impl Kernels {
    /// Looks all of them up, since a driver may put off loading each one until then.
    pub fn find(driver: &dyn Driver, module: Module) -> Result<Self> {
        let kernel = |name| driver.kernel(module, name);
        Ok(Self { one: kernel(c"canele_move")?, many: kernel(c"canele_move_many")? })
    }

    /// Queues the part of a movement whose addresses are in `window`.
    ///
    /// # Safety
    /// Both sides, and their tables, must be valid in the current context until it ends.
    pub unsafe fn launch(
        self,
        driver: &dyn Driver,
        direction: Direction,
        movement: &Movement,
        window: &Range<u64>,
        stream: Stream,
    ) -> Result<()> {
        let ((range, turns), to_host) = (movement.args(), u64::from(direction == Direction::ToHost));
        let shapes = [movement.shape.args(), movement.far_shape.args()];
        let args = MoveArgs { to_host, turns, window: [window.start, window.end], range, shapes };
        // SAFETY: this is the kernel's struct, and the caller vouches for the memory.
        unsafe { driver.launch(self.one, cast_slice(bytes_of(&args)), turns, stream) }
    }

    /// Queues up to [`MOST_PARTS`] movements, whose shapes are among those [`MOST_SHAPES`] at most.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_many(
        self,
        driver: &dyn Driver,
        direction: Direction,
        movements: &[Movement],
        shapes: &[Shape],
        stream: Stream,
    ) -> Result<()> {
        let mut args =
            MoveManyArgs { to_host: u64::from(direction == Direction::ToHost), ..Zeroable::zeroed() };
        for (index, shape) in shapes.iter().enumerate() {
            args.shapes[index] = shape.args();
        }
        let find = |shape| shapes.iter().position(|&known| known == shape).expect("it is among them") as u64;
        for (index, movement) in movements.iter().enumerate() {
            let (range, turns) = movement.args();
            args.turns += turns;
            let shapes = [movement.shape, movement.far_shape].map(find);
            args.parts[index] = Part { range, end: args.turns, shapes };
        }
        // SAFETY: this is the kernel's struct, and the caller vouches for the memory.
        unsafe { driver.launch(self.many, cast_slice(bytes_of(&args)), args.turns, stream) }
    }
}

/// The layout of these bytes, if no grid describes them.
pub(crate) fn needs_table(bytes: &Bytes) -> Option<&Arc<Layout>> {
    bytes.layout.as_ref().filter(|_| grid(bytes).is_none())
}

/// Where `bytes` lie from their first, if they are equal runs on a grid.
fn grid(bytes: &Bytes) -> Option<Grid> {
    let dims = bytes.layout.as_deref().map_or(Some(&[][..]), dimensions)?;
    let mut dims =
        elements(bytes).into_iter().chain(dims.iter().map(|dim| [dim.step as u64, dim.stride as u64]));
    let grid = std::array::from_fn(|_| dims.next().unwrap_or_default());
    dims.next().is_none().then_some(grid)
}

/// The step and stride from one element to the next, if there are several.
fn elements(bytes: &Bytes) -> Option<[u64; 2]> {
    let layout = bytes.layout.as_ref().filter(|layout| bytes.len > layout.size() as u64)?;
    Some([layout.size() as u64, layout.extent() as u64])
}

/// The dimensions of a layout that is equal runs on a grid.
fn dimensions(layout: &Layout) -> Option<&[canele_datatype::Dim]> {
    match layout.node() {
        Node::Contiguous(_) => Some(&[]),
        Node::Strided(strided) if matches!(strided.element(), Node::Contiguous(_)) => Some(strided.dims()),
        _ => None,
    }
}

/// The words of the table for `root`, and [`Table::bits`]. A shared subtree is written once.
pub(crate) fn encode(root: &Node) -> (Vec<u64>, u64) {
    let (mut words, mut bits) = (Vec::new(), 0);
    let (mut written, shared) = (HashMap::new(), shared_parts(root));
    // Each node that is yet to be written, and the word that is to point to it.
    let mut pending = vec![(root, None::<usize>)];
    while let Some((node, link)) = pending.pop() {
        bits |= node.size() as u64;
        let Some(identity) = identity(node) else { continue };
        let index = *written.entry(identity).or_insert(words.len());
        if let Some(link) = link {
            words[link] = index as u64;
        }
        if index < words.len() {
            continue;
        }
        let mut measure = |value: u64| {
            bits |= value;
            value
        };
        match node {
            Node::Contiguous(_) => {}
            Node::Strided(strided) => {
                for dim in strided.dims() {
                    let next = words.len() as u64 + 4;
                    words.extend([GRID, measure(dim.step as u64), measure(dim.stride as u64), next]);
                }
                let link = words.len() - 1;
                words[link] = 0;
                pending.push((strided.element(), Some(link)));
            }
            Node::Blocks(blocks) => {
                let count = blocks.offsets().len();
                words.extend([BLOCKS, count as u64]);
                words.extend(blocks.starts()[..count].iter().map(|&start| measure(start as u64)));
                words.extend(blocks.offsets().iter().map(|&offset| measure(offset as u64)));
            }
            Node::Record(record) => {
                let fields = flattened(record, &shared);
                words.extend([RECORD, fields.len() as u64]);
                words.extend(fields.iter().map(|field| measure(field.start as u64)));
                words.extend(fields.iter().map(|field| measure(field.offset as u64)));
                pending
                    .extend(fields.iter().zip(words.len()..).map(|(field, link)| (field.node, Some(link))));
                words.resize(words.len() + fields.len(), 0);
            }
        }
    }
    (words, bits)
}

/// The same for nodes that are one object. A run is none.
fn identity(node: &Node) -> Option<usize> {
    match node {
        Node::Contiguous(_) => None,
        Node::Strided(strided) => Some(Arc::as_ptr(strided).addr()),
        Node::Blocks(blocks) => Some(Arc::as_ptr(blocks).addr()),
        Node::Record(record) => Some(Arc::as_ptr(record).addr()),
    }
}

/// The identities of the nodes that are used more than once.
fn shared_parts(root: &Node) -> HashSet<usize> {
    let (mut seen, mut shared, mut pending) = (HashSet::new(), HashSet::new(), vec![root]);
    while let Some(node) = pending.pop() {
        match (identity(node), node) {
            (Some(identity), _) if !seen.insert(identity) => _ = shared.insert(identity),
            (_, Node::Strided(strided)) => pending.push(strided.element()),
            (_, Node::Record(record)) => pending.extend(record.fields().iter().map(|field| &field.node)),
            _ => {}
        }
    }
    shared
}

/// A [`Field`](canele_datatype::Field), as measured from a record that may be far above it.
struct Leaf<'a> {
    start: usize,
    offset: isize,
    node: &'a Node,
}

/// A record's fields, with each that is an unshared record replaced by its own. Every thread of a kernel goes down
/// from the root, so a deep nest would cost the square of its depth.
fn flattened<'a>(record: &'a Record, shared: &HashSet<usize>) -> Vec<Leaf<'a>> {
    let within = |record: &'a Record, start, offset| {
        let fields = record.fields().iter().rev();
        fields.map(move |field| Leaf {
            start: start + field.start,
            offset: offset + field.offset,
            node: &field.node,
        })
    };
    let (mut leaves, mut pending) = (Vec::new(), Vec::from_iter(within(record, 0, 0)));
    while let Some(leaf) = pending.pop() {
        match leaf.node {
            Node::Record(inner) if !shared.contains(&Arc::as_ptr(inner).addr()) => {
                pending.extend(within(inner, leaf.start, leaf.offset));
            }
            _ => leaves.push(leaf),
        }
    }
    leaves
}

#[cfg(test)]
mod tests {
    use canele_datatype::{Datatype, Primitive};

    use super::*;

    fn after(first: &Datatype, gap: i64, second: &Datatype) -> Datatype {
        let places = [0, first.extent() as i64 + gap];
        Datatype::structure(&[1, 1], &places, &[first.clone(), second.clone()]).unwrap()
    }

    #[test]
    fn a_deep_nest_is_one_record_and_a_shared_part_is_written_once() {
        let byte = Datatype::primitive(Primitive::Byte);
        let column = Datatype::vector(20, 1, 2, &byte).unwrap();
        let nest = (0..1000).fold(column.clone(), |nest, _| after(&nest, 1, &byte));
        assert_eq!(encode(nest.layout().node()).0[..2], [RECORD, 1001]);

        let tree = (0..40).fold(column, |tree, _| after(&after(&tree, 1, &byte), 2, &tree));
        assert!(encode(tree.layout().node()).0.len() < 1000);
        assert!(tree.layout().ascends());
    }
}
