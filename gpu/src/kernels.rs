//! The host's side of `kernels/kernels.c`: the tables and parameters that the kernels read.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use canele_base::Result;
use canele_datatype::{Layout, Node};

use crate::Direction;
use crate::buffer::Bytes;
use crate::driver::{Driver, Kernel, Module, Stream};

/// The dimensions of `struct strided_args`.
const DIMENSIONS: usize = 4;

/// The words in `struct range`.
const RANGE_WORDS: usize = 8;

/// The widest access that a GPU has.
const WIDEST: u64 = 16;

// The kinds of node in a table.
const GRID: u64 = 0;
const BLOCKS: u64 = 1;
const RECORD: u64 = 2;

/// The kernels, loaded in one context.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    strided: Kernel,
    nested: Kernel,
}

/// A range of a buffer's packed bytes, and its place in pinned memory.
pub(crate) struct Movement<'a> {
    pub direction: Direction,
    pub bytes: &'a Bytes,
    pub offset: u64,
    pub len: u64,
    /// An address on the device's side.
    pub packed: u64,
}

/// A layout's table on a device.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub address: u64,
    /// Every offset, stride and length in it, or-ed together.
    pub bits: u64,
}

impl Kernels {
    /// Looks all of them up, since a driver may put off loading each one until then.
    pub fn find(driver: &dyn Driver, module: Module) -> Result<Self> {
        let kernel = |name| driver.kernel(module, name);
        Ok(Self { strided: kernel(c"canele_strided")?, nested: kernel(c"canele_nested")? })
    }

    /// Queues the part of a movement whose addresses are in `window`.
    ///
    /// # Safety
    /// Both sides must be valid in the current context until it ends. There must be a table exactly if
    /// [`needs_table`] says so, and it must hold that layout.
    pub unsafe fn launch(
        self,
        driver: &dyn Driver,
        movement: &Movement<'_>,
        window: &Range<u64>,
        table: Option<Table>,
        stream: Stream,
    ) -> Result<()> {
        let &Movement { direction, bytes, offset, len, packed } = movement;
        let mut args = [0; RANGE_WORDS + 2 * DIMENSIONS];
        let (range, shape) = args.split_at_mut(RANGE_WORDS);
        let mut bits = WIDEST | bytes.first | packed | offset | len;
        let mut dimension = |at: usize, (step, stride): (usize, isize)| {
            (shape[2 * at], shape[2 * at + 1]) = (step as u64, stride as u64);
            bits |= step as u64 | stride as u64;
        };
        let (kernel, words) = if let Some(table) = table {
            dimension(0, elements(bytes).unwrap_or_default());
            (shape[2], bits) = (table.address, bits | table.bits);
            (self.nested, RANGE_WORDS + 3)
        } else {
            let dims = bytes.layout.as_deref().and_then(grid).unwrap_or_default();
            let dims = elements(bytes).into_iter().chain(dims.iter().map(|dim| (dim.step, dim.stride)));
            dims.enumerate().for_each(|(at, dim)| dimension(at, dim));
            (self.strided, RANGE_WORDS + 2 * DIMENSIONS)
        };
        let width = 1 << bits.trailing_zeros();
        let to_host = u64::from(direction == Direction::ToHost);
        range.copy_from_slice(&[bytes.first, packed, offset, len, width, to_host, window.start, window.end]);
        // SAFETY: these are the fields of the kernel's struct, and the caller vouches for the memory.
        unsafe { driver.launch(kernel, &args[..words], len / width, stream) }
    }
}

/// The layout of these bytes, if the strided kernel cannot do without a table of it.
pub(crate) fn needs_table(bytes: &Bytes) -> Option<&Arc<Layout>> {
    let room = DIMENSIONS - usize::from(elements(bytes).is_some());
    bytes.layout.as_ref().filter(|layout| grid(layout).is_none_or(|dims| dims.len() > room))
}

/// The step and stride from one element to the next, if there are several.
fn elements(bytes: &Bytes) -> Option<(usize, isize)> {
    let layout = bytes.layout.as_ref().filter(|layout| bytes.len > layout.size() as u64)?;
    Some((layout.size(), layout.extent()))
}

/// The dimensions of a layout that is equal runs on a grid.
fn grid(layout: &Layout) -> Option<&[canele_datatype::Dim]> {
    match layout.node() {
        Node::Contiguous(_) => Some(&[]),
        Node::Strided(strided) if matches!(strided.element(), Node::Contiguous(_)) => Some(strided.dims()),
        _ => None,
    }
}

/// The words of the table for `root`, and [`Table::bits`]. A shared subtree is written once.
pub(crate) fn encode(root: &Node) -> (Vec<u64>, u64) {
    let (mut words, mut bits) = (Vec::new(), 0);
    let mut written = HashMap::new();
    // Each node that is yet to be written, and the word that is to point to it.
    let mut pending = vec![(root, None::<usize>)];
    while let Some((node, link)) = pending.pop() {
        bits |= node.size() as u64;
        let identity = match node {
            Node::Contiguous(_) => continue,
            Node::Strided(strided) => Arc::as_ptr(strided).addr(),
            Node::Blocks(blocks) => Arc::as_ptr(blocks).addr(),
            Node::Record(record) => Arc::as_ptr(record).addr(),
        };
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
                let fields = record.fields();
                words.extend([RECORD, fields.len() as u64]);
                words.extend(fields.iter().map(|field| measure(field.start as u64)));
                words.extend(fields.iter().map(|field| measure(field.offset as u64)));
                pending
                    .extend(fields.iter().zip(words.len()..).map(|(field, link)| (&field.node, Some(link))));
                words.resize(words.len() + fields.len(), 0);
            }
        }
    }
    (words, bits)
}
