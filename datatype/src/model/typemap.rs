//! Datatypes as the MPI standard defines them: a list of every scalar. Slow, and plainly right.

use crate::{Datatype, Distribution, Order, Primitive, TypeError};

/// A call of a constructor of [`Datatype`], with the same arguments in the same order.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant is documented as its constructor")]
pub enum Description {
    Primitive(Primitive),
    Contiguous(i64, Box<Self>),
    Vector(i64, i64, i64, Box<Self>),
    Hvector(i64, i64, i64, Box<Self>),
    Indexed(Vec<i64>, Vec<i64>, Box<Self>),
    Hindexed(Vec<i64>, Vec<i64>, Box<Self>),
    IndexedBlock(i64, Vec<i64>, Box<Self>),
    HindexedBlock(i64, Vec<i64>, Box<Self>),
    Structure(Vec<i64>, Vec<i64>, Vec<Self>),
    Subarray(Vec<i64>, Vec<i64>, Vec<i64>, Order, Box<Self>),
    Darray(i64, i64, Vec<i64>, Vec<Distribution>, Vec<i64>, Order, Box<Self>),
    Resized(Box<Self>, i64, i64),
}

impl Description {
    /// The real type.
    pub fn build(&self) -> Result<Datatype, TypeError> {
        match self {
            Self::Primitive(primitive) => Ok(Datatype::primitive(*primitive)),
            Self::Contiguous(count, of) => Datatype::contiguous(*count, &of.build()?),
            Self::Vector(count, len, stride, of) => Datatype::vector(*count, *len, *stride, &of.build()?),
            Self::Hvector(count, len, stride, of) => Datatype::hvector(*count, *len, *stride, &of.build()?),
            Self::Indexed(lens, at, of) => Datatype::indexed(lens, at, &of.build()?),
            Self::Hindexed(lens, at, of) => Datatype::hindexed(lens, at, &of.build()?),
            Self::IndexedBlock(len, at, of) => Datatype::indexed_block(*len, at, &of.build()?),
            Self::HindexedBlock(len, at, of) => Datatype::hindexed_block(*len, at, &of.build()?),
            Self::Structure(lens, at, of) => {
                Datatype::structure(lens, at, &of.iter().map(Self::build).collect::<Result<Vec<_>, _>>()?)
            }
            Self::Subarray(sizes, subsizes, starts, order, of) => {
                Datatype::subarray(sizes, subsizes, starts, *order, &of.build()?)
            }
            Self::Darray(size, rank, sizes, distributions, grid, order, of) => {
                Datatype::darray(*size, *rank, sizes, distributions, grid, *order, &of.build()?)
            }
            Self::Resized(of, lower, extent) => Datatype::resized(&of.build()?, *lower, *extent),
        }
    }

    /// The model's type.
    pub fn typemap(&self) -> Typemap {
        let mut map = Typemap::default();
        match self {
            Self::Primitive(primitive) => {
                map.scalars.push((0, *primitive));
                map.natural = Some((0, primitive.size() as isize));
            }
            Self::Contiguous(count, of) => map.add_blocks(of, false, [(*count, 0)]),
            Self::Vector(count, len, stride, of) | Self::Hvector(count, len, stride, of) => {
                map.add_blocks(
                    of,
                    matches!(self, Self::Hvector(..)),
                    (0..*count).map(|i| (*len, i * stride)),
                );
            }
            Self::Indexed(lens, at, of) | Self::Hindexed(lens, at, of) => {
                let blocks = lens.iter().copied().zip(at.iter().copied());
                map.add_blocks(of, matches!(self, Self::Hindexed(..)), blocks);
            }
            Self::IndexedBlock(len, at, of) | Self::HindexedBlock(len, at, of) => {
                map.add_blocks(of, matches!(self, Self::HindexedBlock(..)), at.iter().map(|&at| (*len, at)));
            }
            Self::Structure(lens, at, of) => {
                (0..of.len()).for_each(|i| map.add_blocks(&of[i], true, [(lens[i], at[i])]));
                let alignment = map.scalars.iter().map(|(_, scalar)| scalar.alignment()).max().unwrap_or(1);
                if let Some((lower, upper)) = &mut map.natural {
                    *upper = *lower + upper.abs_diff(*lower).next_multiple_of(alignment) as isize;
                }
            }
            Self::Subarray(sizes, subsizes, starts, order, of) => {
                map.add_array(of, sizes, *order, |dim, i| (0..subsizes[dim]).contains(&(i - starts[dim])));
            }
            Self::Darray(_, rank, sizes, distributions, grid, order, of) => {
                map.add_array(of, sizes, *order, |dim, i| {
                    let block = match distributions[dim] {
                        Distribution::Block(block) => {
                            block.unwrap_or((sizes[dim] + grid[dim] - 1) / grid[dim])
                        }
                        Distribution::Cyclic(block) => block.unwrap_or(1),
                        Distribution::None => sizes[dim],
                    };
                    i / block % grid[dim] == rank / grid[dim + 1..].iter().product::<i64>() % grid[dim]
                });
            }
            Self::Resized(of, lower, extent) => {
                map = Typemap { markers: Some((*lower as isize, (lower + extent) as isize)), ..of.typemap() };
            }
        }
        map
    }
}

/// Every scalar of a type, and its bounds.
#[derive(Clone, Debug, Default)]
pub struct Typemap {
    /// The offset and kind of each scalar, in order.
    pub scalars: Vec<(isize, Primitive)>,
    /// The bounds of the data, with the padding of structs.
    natural: Option<(isize, isize)>,
    /// The bounds set by resizing.
    markers: Option<(isize, isize)>,
}

impl Typemap {
    /// The lower and upper bound.
    pub fn bounds(&self) -> (isize, isize) {
        self.markers.or(self.natural).unwrap_or((0, 0))
    }

    /// The distance between the bounds.
    pub fn extent(&self) -> isize {
        self.bounds().1 - self.bounds().0
    }

    /// The lower and upper bound of the data alone.
    pub fn true_bounds(&self) -> (isize, isize) {
        let lower = self.scalars.iter().map(|&(offset, _)| offset).min();
        let upper = self.scalars.iter().map(|&(offset, scalar)| offset + scalar.size() as isize).max();
        (lower.unwrap_or(0), upper.unwrap_or(0))
    }

    /// The bytes of data.
    pub fn size(&self) -> usize {
        self.scalars.iter().map(|(_, scalar)| scalar.size()).sum()
    }

    /// Adds blocks, each a length and a displacement.
    fn add_blocks(&mut self, of: &Description, in_bytes: bool, blocks: impl IntoIterator<Item = (i64, i64)>) {
        let element = of.typemap();
        for (len, displacement) in blocks {
            let start = displacement as isize * if in_bytes { 1 } else { element.extent() };
            (0..len as isize).for_each(|i| self.add(&element, start + i * element.extent()));
        }
    }

    /// Adds the cells of an array whose index along every dimension is `selected`.
    fn add_array(
        &mut self,
        of: &Description,
        sizes: &[i64],
        order: Order,
        selected: impl Fn(usize, i64) -> bool,
    ) {
        let (element, cells) = (of.typemap(), sizes.iter().product::<i64>());
        for cell in 0..cells {
            let index = |dim: usize| {
                let faster = if order == Order::C { &sizes[dim + 1..] } else { &sizes[..dim] };
                cell / faster.iter().product::<i64>() % sizes[dim]
            };
            if (0..sizes.len()).all(|dim| selected(dim, index(dim))) {
                self.add(&element, cell as isize * element.extent());
            }
        }
        self.markers = Some((0, cells as isize * element.extent()));
    }

    fn add(&mut self, element: &Self, at: isize) {
        self.scalars.extend(element.scalars.iter().map(|&(offset, scalar)| (at + offset, scalar)));
        for (ours, theirs) in [(&mut self.natural, element.natural), (&mut self.markers, element.markers)] {
            if let Some((lower, upper)) = theirs {
                let (least, most) = ours.unwrap_or((isize::MAX, isize::MIN));
                *ours = Some((least.min(at + lower), most.max(at + upper)));
            }
        }
    }
}
