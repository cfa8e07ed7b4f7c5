//! How the ranks share the grid. Axes come in the order z, y, x, and x varies fastest in memory.

use std::array;

use canele::Layout;

use crate::Result;

/// The cells along each axis of the whole grid, which wraps round.
pub const EDGE: usize = 96;

/// One rank's box of the grid. In memory, a layer of ghost cells surrounds it.
pub struct Block {
    /// The ranks along each axis.
    pub ranks: [usize; 3],
    place: [usize; 3],
    /// Its first cell in the whole grid.
    pub origin: [usize; 3],
    /// Its cells along each axis, without the ghosts.
    pub size: [usize; 3],
}

/// One of a block's six sides.
pub struct Face {
    pub name: String,
    pub neighbour: usize,
    /// The outermost cells, which the neighbour needs.
    pub boundary: Layout<f64>,
    /// Where the neighbour's go.
    pub ghosts: Layout<f64>,
}

impl Block {
    pub fn new(rank: usize, size: usize) -> Result<Self> {
        // Of all ways to cut the grid, the one with the least surface; of those, the most cuts across x.
        let cuts = cells([EDGE.min(size); 3]).map(|cut| cut.map(|n| n + 1));
        let fitting = cuts.filter(|cut| cut.iter().product::<usize>() == size);
        let ranks = fitting.min_by_key(|cut| cut.iter().sum::<usize>());
        let ranks = ranks.ok_or(format!("{size} ranks cannot share a grid of {EDGE}³ in boxes; try 4"))?;
        let place = [rank / ranks[2] / ranks[1], rank / ranks[2] % ranks[1], rank % ranks[2]];
        let start = |axis: usize, ahead: usize| (place[axis] + ahead) * EDGE / ranks[axis];
        let origin = array::from_fn(|axis| start(axis, 0));
        Ok(Self { ranks, place, origin, size: array::from_fn(|axis| start(axis, 1) - start(axis, 0)) })
    }

    /// Its cells along each axis, with the ghosts.
    pub fn padded(&self) -> [usize; 3] {
        self.size.map(|cells| cells + 2)
    }

    /// The faces, in opposite pairs.
    pub fn faces(&self) -> Result<Vec<Face>> {
        (0..6).map(|face| self.face(face / 2, face % 2 == 1)).collect()
    }

    fn face(&self, axis: usize, upper: bool) -> Result<Face> {
        let layer = |at: usize| {
            let (mut size, mut start) = (self.size, [1; 3]);
            (size[axis], start[axis]) = (1, at);
            Layout::subarray(self.padded(), size, start)
        };
        let (last, ranks) = (self.size[axis], self.ranks[axis]);
        let (sign, step, boundary, ghosts) =
            if upper { ('+', 1, last, last + 1) } else { ('-', ranks - 1, 1, 0) };
        let mut place = self.place;
        place[axis] = (place[axis] + step) % ranks;
        Ok(Face {
            name: format!("{sign}{}", ['z', 'y', 'x'][axis]),
            neighbour: index(place, self.ranks),
            boundary: layer(boundary)?,
            ghosts: layer(ghosts)?,
        })
    }
}

/// Every cell of a box, in the order of memory.
pub fn cells([nz, ny, nx]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..nz).flat_map(move |z| (0..ny).flat_map(move |y| (0..nx).map(move |x| [z, y, x])))
}

/// Where a cell comes in that order.
pub fn index([z, y, x]: [usize; 3], [_, ny, nx]: [usize; 3]) -> usize {
    (z * ny + y) * nx + x
}
