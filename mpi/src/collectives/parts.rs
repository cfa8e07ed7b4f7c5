//! Buffers that have a part for each of some processes, and their checks.

use canele::raw::Buffer;
use canele::raw::collective;

use crate::arguments::Checked;
use crate::{Address, Array, Class, Data, Error, Mpi, Names, Result, TypeHandle};

/// A buffer whose parts have their own lengths and places. Nothing is checked yet.
pub struct Parts<C, D, T> {
    /// Where the displacements are measured from; or `MPI_IN_PLACE`.
    pub address: Address,
    /// How many elements each part has.
    pub counts: C,
    /// Where each begins: in elements, or in bytes if each has its own type. `()` if they follow each other.
    pub displacements: D,
    /// What an element is: one [`TypeHandle`], or [`Each`] part's.
    pub datatype: T,
    /// For errors.
    pub names: &'static Names,
}

/// An array with a datatype for each part.
pub struct Each<T>(pub T);

/// An array of counts or displacements, of either width.
pub trait Numbers: Array<Item: Into<i64>> {}

impl<A: Array<Item: Into<i64>>> Numbers for A {}

/// A buffer with parts, as the program describes it.
pub trait Divided {
    /// Whether all processes know that all parts are equal.
    const IS_EQUAL: bool = false;

    /// Checks it, if it has so many `parts`.
    fn divide<'a>(&self, mpi: &'a Mpi, parts: u32) -> Result<CheckedParts<'a>>;

    /// Whether it is `MPI_IN_PLACE`.
    fn is_in_place(&self) -> bool;
}

/// A buffer with parts, which has been checked.
pub struct CheckedParts<'a>(Division<'a>);

enum Division<'a> {
    /// The first part.
    Equal(Checked<'a>),
    /// The origin, and the offset in bytes and the count of each part.
    Listed(Checked<'a>, Vec<(isize, usize)>),
    /// Each part that has elements.
    Typed(Vec<Option<Checked<'a>>>),
}

impl Divided for Data {
    const IS_EQUAL: bool = true;

    fn divide<'a>(&self, mpi: &'a Mpi, parts: u32) -> Result<CheckedParts<'a>> {
        let first = if parts == 0 { self.unused() } else { *self }.check(mpi)?;
        self.check_part(&first, 0, first.count.saturating_mul(parts as usize))?;
        Ok(CheckedParts(Division::Equal(first)))
    }

    fn is_in_place(&self) -> bool {
        Data::is_in_place(self)
    }
}

impl<C: Numbers, D: Numbers> Divided for Parts<C, D, TypeHandle> {
    fn divide<'a>(&self, mpi: &'a Mpi, parts: u32) -> Result<CheckedParts<'a>> {
        let origin = self.part(0, self.datatype);
        let first = origin.check(mpi)?;
        let part = |(i, (count, &displacement)): (usize, (Result<usize>, &D::Item))| {
            let (count, displacement): (usize, i64) = (count?, displacement.into());
            if self.datatype == TypeHandle::NULL {
                // Only an empty part may have it, and the origin passed as one.
                self.part(count, self.datatype).check(mpi)?;
            }
            let offset = first.layout().extent().checked_mul(displacement as isize);
            let offset = offset.ok_or_else(|| self.beyond_memory(i, displacement))?;
            origin.check_part(&first, offset, count)?;
            if self.wraps(&first, offset, count) {
                return Err(self.beyond_memory(i, displacement));
            }
            Ok((offset, count))
        };
        let parts = self.counts(parts)?.zip(self.displacements.first(parts as usize)?);
        let listed = parts.enumerate().map(part).collect::<Result<_>>()?;
        Ok(CheckedParts(Division::Listed(first, listed)))
    }

    fn is_in_place(&self) -> bool {
        self.part(0, self.datatype).is_in_place()
    }
}

impl<C: Numbers, D: Numbers, T: Array<Item = TypeHandle>> Divided for Parts<C, D, Each<T>> {
    fn divide<'a>(&self, mpi: &'a Mpi, parts: u32) -> Result<CheckedParts<'a>> {
        let part = |(i, (count, (&displacement, &datatype))): (_, (Result<usize>, (&D::Item, _)))| {
            let (offset, count) = (displacement.into() as isize, count?);
            // Programs leave the type of an empty part null.
            let part = (count > 0).then(|| self.part(count, datatype).check_at(mpi, offset)).transpose()?;
            if part.as_ref().is_some_and(|part| self.wraps(part, offset, count)) {
                return Err(self.beyond_memory(i, offset as i64));
            }
            Ok(part)
        };
        let places =
            self.displacements.first(parts as usize)?.iter().zip(self.datatype.0.first(parts as usize)?);
        let typed = self.counts(parts)?.zip(places).enumerate().map(part).collect::<Result<_>>()?;
        Ok(CheckedParts(Division::Typed(typed)))
    }

    fn is_in_place(&self) -> bool {
        self.part(0, TypeHandle::BYTE).is_in_place()
    }
}

impl<C: Numbers, D, T> Parts<C, D, T> {
    /// `count` elements at the address.
    pub(super) fn part(&self, count: usize, datatype: TypeHandle) -> Data {
        Data { address: self.address, count: count as i64, datatype, names: self.names }
    }

    /// Whether `count` elements of the type of `like`, at `offset` bytes, pass either end of memory.
    fn wraps(&self, like: &Checked, offset: isize, count: usize) -> bool {
        let start = self.address.pointer().addr() as i128 + offset as i128;
        like.section.is_none()
            && like.layout().span(count).is_some_and(|span| {
                !span.is_empty()
                    && (start + (span.start as i128) < 0 || start + span.end as i128 > isize::MAX as i128)
            })
    }

    #[cold]
    fn beyond_memory(&self, index: usize, displacement: i64) -> Error {
        let name = format_args!("displacement {index} of {}", self.names.buffer);
        Error::argument(Class::Arg, name, displacement, "within memory")
    }

    pub(super) fn counts(&self, parts: u32) -> Result<impl Iterator<Item = Result<usize>>> {
        Ok(self.counts.first(parts as usize)?.iter().enumerate().map(|(i, &count)| {
            let count: i64 = count.into();
            let negative =
                |_| Error::argument(Class::Count, format!("{}[{i}]", self.names.count), count, "0 or more");
            count.try_into().map_err(negative)
        }))
    }
}

impl Data {
    /// For a buffer that takes no part in a call, and so may be anywhere. A negative count is still an error.
    pub(super) fn unused(self) -> Self {
        Self { count: self.count.min(0), ..self }
    }
}

impl<'m> CheckedParts<'m> {
    /// The first part, if they are equal.
    pub(super) fn first(&self) -> Option<&Checked<'m>> {
        if let Division::Equal(first) = &self.0 { Some(first) } else { None }
    }

    /// The parts as a team takes them. `list` is room for them, if they need any.
    #[inline]
    pub(super) fn parts<'a>(&'a self, list: &'a mut Vec<Buffer<'a>>) -> collective::Parts<'a> {
        match &self.0 {
            Division::Equal(Checked { section: Some(all), count, .. }) => {
                return collective::Parts::Sectioned(all, *count);
            }
            Division::Equal(first) => return collective::Parts::Equal(first.buffer()),
            Division::Listed(origin, parts) => {
                list.extend(parts.iter().map(|&(offset, count)| origin.part(offset, count)));
            }
            Division::Typed(parts) => {
                list.extend(parts.iter().map(|part| part.as_ref().map_or(Buffer::EMPTY, Checked::buffer)));
            }
        }
        collective::Parts::Listed(list)
    }
}
