//! The constructors for parts of an N-dimensional array.
//!
//! Both work from the fastest dimension out: select along it, then resize to the whole dimension.

use crate::Datatype;
use crate::datatype::Block;
use crate::error::{Result, TypeError, same_length};

/// How an array lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest.
    C,
    /// The first index varies fastest.
    Fortran,
}

impl Order {
    fn fastest_first(self, dims: usize) -> impl Iterator<Item = usize> {
        (0..dims).map(move |i| if self == Self::C { dims - 1 - i } else { i })
    }
}

/// How one dimension of an array is dealt out to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each, of the given length or else the least that covers the dimension.
    Block(Option<i64>),
    /// Blocks in turn, of the given length or else 1.
    Cyclic(Option<i64>),
    /// Not divided. The grid must have one process along this dimension.
    None,
}

impl Datatype {
    /// The box of `subsizes` at `starts` in an array of `sizes`. Its extent is the whole array's.
    pub fn subarray(
        sizes: &[i64],
        subsizes: &[i64],
        starts: &[i64],
        order: Order,
        element: &Self,
    ) -> Result<Self> {
        at_least_one("ndims", sizes.len() as i64)?;
        same_length("subsizes", subsizes.len(), "sizes", sizes.len())?;
        same_length("starts", starts.len(), "sizes", sizes.len())?;
        order.fastest_first(sizes.len()).try_fold(element.clone(), |row, i| {
            at_least_one(format_args!("sizes[{i}]"), sizes[i])?;
            at_most(format_args!("subsizes[{i}]"), subsizes[i], sizes[i])?;
            at_most(format_args!("starts[{i}]"), starts[i], sizes[i] - subsizes[i])?;
            let selected = Self::indexed_block(subsizes[i], &[starts[i]], &row)?;
            Self::resized(&selected, 0, row.scaled("extent", sizes[i])? as i64)
        })
    }

    /// The part of an array of `gsizes` that belongs to process `rank` of `size`, which form a row-major
    /// grid of `psizes`. Its extent is the whole array's.
    pub fn darray(
        size: i64,
        rank: i64,
        gsizes: &[i64],
        distributions: &[Distribution],
        psizes: &[i64],
        order: Order,
        element: &Self,
    ) -> Result<Self> {
        at_least_one("size", size)?;
        at_most("rank", rank, size - 1)?;
        at_least_one("ndims", gsizes.len() as i64)?;
        same_length("distributions", distributions.len(), "gsizes", gsizes.len())?;
        same_length("psizes", psizes.len(), "gsizes", gsizes.len())?;
        let (mut coordinates, mut processes) = (vec![0; psizes.len()], 1i64);
        for (i, &psize) in psizes.iter().enumerate().rev() {
            at_least_one(format_args!("psizes[{i}]"), psize)?;
            coordinates[i] = rank / processes % psize;
            processes = processes.saturating_mul(psize);
        }
        if processes != size {
            return Err(TypeError::argument("size", size, format!("{processes}, the product of psizes")));
        }
        order.fastest_first(gsizes.len()).try_fold(element.clone(), |row, i| {
            let block = block_length(i, distributions[i], gsizes[i], psizes[i])?;
            row.dealt(gsizes[i], block, psizes[i], coordinates[i])
        })
    }

    /// One process's share when `len` elements are dealt out in blocks of `block`.
    fn dealt(&self, len: i64, block: i64, processes: i64, process: i64) -> Result<Self> {
        let extent = self.scaled("extent", len)?;
        let (first, cycle) = (block.saturating_mul(process).min(len), block.saturating_mul(processes));
        let (cycles, rest) = ((len - first) / cycle, (len - first) % cycle);
        let (whole, rest) = if rest >= block { (cycles + 1, 0) } else { (cycles, rest) };
        let whole_blocks = Self::vector(whole, block.min(len), cycle, self)?;
        let blocks = [(first, 1, &whole_blocks), (len - rest, rest as usize, self)];
        let share = Self::join(blocks.iter().map(|&(at, count, element)| {
            Ok(Block { offset: self.scaled("displacement", at)?, count, element })
        }))?;
        Self::resized(&share, 0, extent as i64)
    }
}

/// The length of the blocks that dimension `i` is dealt out in.
fn block_length(i: usize, distribution: Distribution, len: i64, processes: i64) -> Result<i64> {
    at_least_one(format_args!("gsizes[{i}]"), len)?;
    let covering = (len - 1) / processes + 1;
    match distribution {
        Distribution::None if processes != 1 => Err(TypeError::argument(
            format!("psizes[{i}]"),
            processes,
            "1 for a dimension that is not distributed",
        )),
        Distribution::None | Distribution::Block(None) => Ok(covering),
        Distribution::Block(Some(block)) if block < covering => {
            let allowed = format!("{covering} or more, for {processes} blocks to cover {len} elements");
            Err(TypeError::argument(format!("dargs[{i}]"), block, allowed))
        }
        Distribution::Cyclic(None) => Ok(1),
        Distribution::Block(Some(block)) | Distribution::Cyclic(Some(block)) => {
            at_least_one(format_args!("dargs[{i}]"), block).map(|()| block)
        }
    }
}

fn at_least_one(argument: impl std::fmt::Display, value: i64) -> Result<()> {
    if value >= 1 { Ok(()) } else { Err(TypeError::argument(argument.to_string(), value, "1 or more")) }
}

fn at_most(argument: impl std::fmt::Display, value: i64, most: i64) -> Result<()> {
    if (0..=most).contains(&value) {
        return Ok(());
    }
    Err(TypeError::argument(argument.to_string(), value, format!("from 0 to {most}")))
}
