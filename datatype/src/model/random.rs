//! Seeded random types: nests of every constructor, weighted towards the shapes that programs send.

use super::{Description, Sample};
use crate::{Distribution, Order, Primitive};

const PRIMITIVES: [Primitive; 8] = {
    use Primitive::*;
    [Byte, Char, I16, I32, F32, F64, U64, ComplexF64]
};

/// The most memory that a sample of no set size may need.
const MAX_MEMORY: usize = 2 << 20;

pub(super) struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn sample(&mut self, wanted: impl Fn(&Sample) -> bool) -> Sample {
        loop {
            let scalars = 1 << self.0.u32(2..=13);
            let count = if self.0.bool() { 1 } else { self.length(scalars) };
            let depth = self.0.u32(1..=4);
            let sample = Sample::new(self.description(depth, scalars / count.max(1)), count as usize);
            if sample.memory_len() <= MAX_MEMORY && (sample.size() > 0 || self.one_in(8)) && wanted(&sample) {
                return sample;
            }
        }
    }

    /// As many elements of a random type as fit, then plain bytes for the rest.
    pub fn sample_of_size(&mut self, bytes: usize) -> Sample {
        let must_divide = self.0.bool();
        loop {
            let (depth, scalars) = (self.0.u32(1..=3), 1 << self.0.u32(0..=bytes.ilog2().min(12)));
            let element = self.description(depth, scalars);
            let built = element.build().expect("random types are valid");
            let (size, extent) = (built.size(), built.extent());
            if size == 0 || size > bytes || (must_divide && !bytes.is_multiple_of(size)) {
                continue;
            }
            let (count, rest) = (bytes / size, bytes % size);
            let span = built.layout().span(count).expect("random types are small");
            if span.len() > 16 * bytes + 256 || span.len() < count * size || (extent == 0 && count > 1) {
                continue;
            }
            let sample = if rest == 0 {
                Sample::new(element, count)
            } else {
                let (lens, at) =
                    (vec![count as i64, rest as i64], vec![0, span.end as i64 + self.0.i64(0..9)]);
                Sample::new(
                    Description::Structure(lens, at, vec![element, Description::Primitive(Primitive::Byte)]),
                    1,
                )
            };
            if !sample.overlaps() {
                return sample;
            }
        }
    }

    /// A nest of up to `depth` constructors with about `scalars` scalars at most.
    fn description(&mut self, depth: u32, scalars: i64) -> Description {
        if depth == 0 {
            return Description::Primitive(PRIMITIVES[self.0.usize(..PRIMITIVES.len())]);
        }
        let count = self.length(scalars);
        let len = if self.one_in(3) { 1 } else { self.length(scalars / count.max(1)) };
        let inner_depth = if self.one_in(4) { 0 } else { depth - 1 };
        let inner_scalars = scalars / (count * len).max(1);
        let of = Box::new(self.description(inner_depth, inner_scalars));
        let extent = extent_of(&of);
        let lens: Vec<i64> = (0..count).map(|_| self.0.i64(0..=len + 1)).collect();
        match self.0.u32(..14) {
            0 => Description::Contiguous(count, of),
            1 | 2 => Description::Vector(count, len, self.stride(len), of),
            3 => Description::Hvector(count, len, self.stride(len * extent), of),
            4 => Description::Indexed(lens.clone(), self.places(lens.into_iter()), of),
            5 => Description::Hindexed(lens.clone(), self.places(lens.iter().map(|len| len * extent)), of),
            6 => Description::IndexedBlock(len, self.places((0..count).map(|_| len)), of),
            7 => Description::HindexedBlock(len, self.places((0..count).map(|_| len * extent)), of),
            8 | 9 => self.structure(inner_depth, scalars),
            10 => self.subarray(count * len, of),
            11 => self.darray(count * len, of),
            12 => Description::Resized(of, self.0.i64(-16..=16), self.stride(extent)),
            _ => {
                // The columns of a matrix.
                let (width, pitch) = (count.clamp(1, 80), count.clamp(1, 80) + self.0.i64(0..3));
                let cell = if self.0.bool() { 1 } else { self.0.i64(1..=4) };
                let rows = self.length(scalars / width / inner_scalars.max(1)).max(len);
                let column = Description::Vector(rows, cell, pitch * cell, of);
                Description::Contiguous(
                    width,
                    Box::new(Description::Resized(Box::new(column), 0, cell * extent)),
                )
            }
        }
    }

    fn structure(&mut self, depth: u32, scalars: i64) -> Description {
        let fields = self.length(scalars.min(8));
        let lens: Vec<i64> = (0..fields).map(|_| self.length((scalars / fields).min(12))).collect();
        let types: Vec<_> =
            lens.iter().map(|len| self.description(depth, scalars / fields / len.max(&1))).collect();
        let places = self.places(lens.iter().zip(&types).map(|(len, of)| len * extent_of(of)));
        Description::Structure(lens, places, types)
    }

    fn subarray(&mut self, cells: i64, of: Box<Description>) -> Description {
        let subsizes = self.shape(cells);
        let starts: Vec<i64> = subsizes.iter().map(|_| self.0.i64(0..3)).collect();
        let sizes = subsizes.iter().zip(&starts).map(|(len, start)| len + start + self.0.i64(0..3)).collect();
        Description::Subarray(sizes, subsizes, starts, self.order(), of)
    }

    fn darray(&mut self, cells: i64, of: Box<Description>) -> Description {
        let sizes = self.shape(2 * cells);
        let grid: Vec<i64> = sizes.iter().map(|_| self.0.i64(1..=3)).collect();
        let distributions = sizes.iter().zip(&grid).map(|(len, processes)| match self.0.u32(..5) {
            0 if *processes == 1 => Distribution::None,
            0 | 1 => Distribution::Block(None),
            2 => Distribution::Block(Some(len / processes + self.0.i64(1..4))),
            3 => Distribution::Cyclic(None),
            _ => Distribution::Cyclic(Some(self.0.i64(1..6))),
        });
        let (distributions, size) = (distributions.collect(), grid.iter().product());
        Description::Darray(size, self.0.i64(0..size), sizes, distributions, grid, self.order(), of)
    }

    /// The sizes of an array of up to `cells` cells.
    fn shape(&mut self, mut cells: i64) -> Vec<i64> {
        let mut sizes: Vec<i64> = (0..self.0.u32(0..4))
            .map(|_| {
                let size = self.length(cells).max(1);
                cells /= size;
                size
            })
            .collect();
        sizes.push(cells.max(1));
        self.0.shuffle(&mut sizes);
        sizes
    }

    /// Displacements for blocks of the given extents: mostly rising, at times even, shuffled or overlapping.
    fn places(&mut self, extents: impl Iterator<Item = i64>) -> Vec<i64> {
        let extents: Vec<i64> = extents.map(i64::abs).collect();
        let mut order: Vec<usize> = (0..extents.len()).collect();
        match self.0.u32(..8) {
            0 => self.0.shuffle(&mut order),
            1 => order.reverse(),
            _ => {}
        }
        let widest = 1 << self.0.u32(..7);
        let gaps = match self.0.u32(..12) {
            0 => -2..=widest,
            1 | 2 => widest..=widest,
            _ => 0..=widest,
        };
        let (mut places, mut next) = (vec![0; extents.len()], self.0.i64(-20..=20));
        for i in order {
            places[i] = next;
            next += extents[i] + self.0.i64(gaps.clone());
        }
        places
    }

    /// A stride for blocks of the given extent.
    fn stride(&mut self, extent: i64) -> i64 {
        let stride = match self.0.u32(..12) {
            0 => self.0.i64(0..=extent.abs()),
            1 => extent,
            2..=4 => extent * self.0.i64(2..=5),
            _ => extent + self.length(300),
        };
        if self.one_in(6) { -stride } else { stride }
    }

    /// A number up to `most`, of any magnitude, and now and then 0.
    fn length(&mut self, most: i64) -> i64 {
        if self.one_in(40) {
            return 0;
        }
        let most = most.max(1);
        let ceiling = most.min(2 << self.0.u32(..=most.ilog2()));
        self.0.i64((ceiling / 2).max(1)..=ceiling)
    }

    fn order(&mut self) -> Order {
        if self.0.bool() { Order::C } else { Order::Fortran }
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.0.u32(..n) == 0
    }
}

fn extent_of(description: &Description) -> i64 {
    description.build().expect("random types are valid").extent() as i64
}
