//! Transposes a matrix of cells of 1, 2, 4, 8 or 16 bytes, in tiles.
//!
//! A tile is a cache line wide on both sides, so a line is used up before a stride of a power of two
//! can push it out of the cache.

use std::ptr::copy_nonoverlapping;

use super::{LINE, Side};

/// A way to transpose a small matrix in registers.
pub(super) trait Registers {
    /// The bytes that it reads from each row, and writes to each.
    const READS: usize;
    const WRITES: usize;
    /// The bytes that go to each row of the target in one pass over the source's columns.
    const BAND: usize = LINE;

    /// Transposes `WRITES / CELL` rows of `READS / CELL` cells.
    ///
    /// # Safety
    /// As for [`copy`], and the processor must have the instructions.
    unsafe fn transpose<const CELL: usize>(from: Side, to: Side);
}

/// One cell at a time.
pub(super) struct Scalar;

impl Registers for Scalar {
    const READS: usize = 16;
    const WRITES: usize = 16;

    #[inline(always)]
    unsafe fn transpose<const CELL: usize>(from: Side, to: Side) {
        // SAFETY: as the caller promises.
        unsafe { by_cells::<CELL>(from, to, Self::WRITES / CELL, Self::READS / CELL) }
    }
}

/// Whether [`copy`] takes cells of this size.
pub(super) fn suits(cell: usize) -> bool {
    matches!(cell, 1 | 2 | 4 | 8 | 16)
}

/// Copies cell `c` of row `r` at `from` to cell `r` of row `c` at `to`. A row's cells are adjacent.
///
/// # Safety
/// Each cell must be readable at `from` and writable at `to`, and the two sides apart. The processor
/// must have the instructions of `R`.
#[inline(always)]
pub(super) unsafe fn copy<R: Registers>(from: Side, to: Side, cell: usize, rows: usize, columns: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match cell {
            1 => by_tiles::<R, 1>(from, to, rows, columns),
            2 => by_tiles::<R, 2>(from, to, rows, columns),
            4 => by_tiles::<R, 4>(from, to, rows, columns),
            8 => by_tiles::<R, 8>(from, to, rows, columns),
            16 => by_tiles::<R, 16>(from, to, rows, columns),
            _ => unreachable!("cells of {cell} bytes do not suit a transpose"),
        }
    }
}

/// Both sides of the part that begins at a row and a column of the source.
#[inline(always)]
pub(super) fn part<const CELL: usize>(from: Side, to: Side, row: usize, column: usize) -> (Side, Side) {
    (from.skip(row).shift((column * CELL) as isize), to.skip(column).shift((row * CELL) as isize))
}

/// [`copy`], for cells of one size.
#[inline(always)]
pub(super) unsafe fn by_tiles<R: Registers, const CELL: usize>(
    from: Side,
    to: Side,
    rows: usize,
    columns: usize,
) {
    let (high, wide, tile) = (R::WRITES / CELL, R::READS / CELL, R::BAND / CELL);
    let (even_rows, even_columns) = (rows - rows % high, columns - columns % wide);
    let mut top = 0;
    while top < even_rows {
        let bottom = even_rows.min(top + tile);
        let mut column = 0;
        while column < even_columns {
            let mut row = top;
            while row < bottom {
                let (from, to) = part::<CELL>(from, to, row, column);
                // SAFETY: `high` rows and `wide` columns from here lie within the matrix.
                unsafe { R::transpose::<CELL>(from, to) };
                row += high;
            }
            column += wide;
        }
        let (from, to) = part::<CELL>(from, to, top, column);
        // SAFETY: these are the last columns of this band of rows.
        unsafe { by_cells::<CELL>(from, to, bottom - top, columns - column) };
        top = bottom;
    }
    let (from, to) = part::<CELL>(from, to, top, 0);
    // SAFETY: these are the last rows.
    unsafe { by_cells::<CELL>(from, to, rows - top, columns) };
}

#[inline(always)]
unsafe fn by_cells<const CELL: usize>(from: Side, to: Side, rows: usize, columns: usize) {
    for column in 0..columns {
        for row in 0..rows {
            let (from, to) = part::<CELL>(from, to, row, column);
            // SAFETY: the caller vouches for each cell.
            unsafe { copy_nonoverlapping(from.at, to.at, CELL) };
        }
    }
}
