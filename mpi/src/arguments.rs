//! The arguments that many functions share, and their checks.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use canele::raw::collective::Team;
use canele::raw::{Buffer, Residence, Sectioned};
use canele_datatype::Layout;

use crate::constants::MAX_OBJECT_NAME;
use crate::datatypes::{Type, Types};
use crate::sections::{REFUSED, RESERVED};
use crate::{Address, Class, CommHandle, Error, Mpi, Result, TypeHandle};

/// The address that `MPI_IN_PLACE` stands for.
const IN_PLACE: usize = usize::MAX;
/// No data lies below this address: Linux leaves the first page unmapped.
const FIRST_PAGE: usize = 4096;

/// An array of the program's, whose length only the function that takes it can tell.
pub trait Array {
    /// What it holds.
    type Item: Copy;

    /// Its elements, if the standard says that it has `length` of them.
    fn first(&self, length: usize) -> Result<&[Self::Item]>;
}

/// An array of the program's that a function writes, and whose length only that can tell.
pub trait OutArray {
    /// What it holds.
    type Item;

    /// Its elements, if the standard says that it has `length` of them.
    fn first(&mut self, length: usize) -> Result<&mut [Self::Item]>;

    /// Stores as much of `text` as fits in `room` bytes with a final zero.
    fn store(&mut self, text: impl AsRef<[u8]>, room: usize) -> Result<()>
    where
        Self: OutArray<Item = u8>,
    {
        let text = text.as_ref();
        if let Some((end, start)) = self.first(room.min(text.len() + 1))?.split_last_mut() {
            start.copy_from_slice(&text[..start.len()]);
            *end = 0;
        }
        Ok(())
    }
}

/// Which form of a function the program called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The one whose counts are `int`.
    Classic,
    /// The one whose name ends in `_c`.
    Large,
}

/// What the standard calls the arguments that describe a buffer.
#[expect(missing_docs, reason = "each is the name of that argument")]
pub struct Names {
    pub buffer: &'static str,
    pub count: &'static str,
    pub datatype: &'static str,
}

/// A buffer in any kind of memory, as the program describes it. Nothing is checked yet.
#[derive(Clone, Copy)]
pub struct Data {
    /// Where the datatype is measured from; or `MPI_IN_PLACE`, or what stands for [a section](crate::sections).
    pub address: Address,
    /// How many elements it has.
    pub count: i64,
    /// What each is.
    pub datatype: TypeHandle,
    /// For errors.
    pub names: &'static Names,
}

/// A buffer that has been checked. It keeps its type, even if the program frees that.
#[derive(Clone)]
pub(crate) struct Checked<'a> {
    address: Address,
    pub count: usize,
    /// Borrowed if it is predefined, which spares counting references.
    pub definition: Cow<'a, Arc<Type>>,
    /// Whether the program has promised that it is in host memory.
    is_on_host: bool,
    /// Where its elements are, if it is an array section.
    pub section: Option<Box<Sectioned>>,
}

impl Data {
    #[inline(always)]
    pub(crate) fn is_in_place(&self) -> bool {
        self.address.pointer().addr() == IN_PLACE
    }

    /// The buffer, if it is plainly good: a predefined type without gaps needs no look-up.
    #[inline(always)]
    pub(crate) fn plain(&self) -> Option<Buffer<'static>> {
        let size = self.datatype.gapless_size()?;
        // A size is below 2⁸, so the product fits an `isize`.
        let is_good = (self.count as u64) < 1 << 55 && (self.is_mapped() || self.count == 0);
        is_good.then(|| Buffer::bytes(self.address, self.count as usize * size))
    }

    /// Checks the buffer, for use while the types are locked.
    #[inline(always)]
    pub(crate) fn buffer<'a>(&self, types: &'a Types) -> Result<Buffer<'a>> {
        if let Some(buffer) = self.plain() {
            return Ok(buffer);
        }
        let definition = self.definition(types)?;
        let layout = definition.datatype.layout();
        if self.is_section() {
            return self.in_section(types, layout);
        }
        Ok(Buffer::new(self.address, self.check_count(definition)?, layout))
    }

    #[inline(never)]
    fn in_section<'a>(self, types: &'a Types, element: &Layout) -> Result<Buffer<'a>> {
        let (base, section) = types.sections.get(self).ok_or_else(|| self.misplaced())?;
        let count = self.counted()?;
        if !section.holds(element, 0, count) {
            return Err(self.overruns(section));
        }
        Ok(Buffer::new(*base, 1, section.layout(element, 0, count)))
    }

    /// Checks the buffer, for use while nothing is locked.
    #[inline(always)]
    pub(crate) fn check<'a>(&self, mpi: &'a Mpi) -> Result<Checked<'a>> {
        let definition = match mpi.predefined(self.datatype) {
            Some(definition) => Cow::Borrowed(definition),
            None => Cow::Owned(self.derived(mpi)?),
        };
        let count = match self.plain() {
            Some(_) if self.is_mapped() => self.count as usize,
            _ if self.is_section() => return self.check_section(mpi, definition, 0),
            _ => self.check_count(&definition)?,
        };
        Ok(Checked { address: self.address, count, definition, is_on_host: false, section: None })
    }

    /// [`check`](Self::check), for elements at `offset` bytes from the address.
    pub(crate) fn check_at<'a>(&self, mpi: &'a Mpi, offset: isize) -> Result<Checked<'a>> {
        if self.is_section() {
            return self.check_section(mpi, Cow::Owned(self.derived(mpi)?), offset);
        }
        // `MPI_IN_PLACE` must stay as it is, to be refused.
        Self { address: self.address.offset(if self.is_reserved() { 0 } else { offset }), ..*self }.check(mpi)
    }

    #[inline(never)]
    fn check_section<'a>(
        self,
        mpi: &Mpi,
        definition: Cow<'a, Arc<Type>>,
        offset: isize,
    ) -> Result<Checked<'a>> {
        let section = mpi.objects().types.sections.elements(self, definition.datatype.layout(), offset);
        let (section, count) = (section.ok_or_else(|| self.misplaced())?, self.counted()?);
        let address = section.base.offset(offset);
        let checked =
            Checked { address, count, definition, is_on_host: false, section: Some(Box::new(section)) };
        self.check_part(&checked, 0, count).map(|()| checked)
    }

    /// [`check`](Self::check), for a buffer that is used with `comm`.
    pub(crate) fn check_on<'a>(&self, mpi: &'a Mpi, comm: CommHandle) -> Result<Checked<'a>> {
        let data = self.check(mpi)?;
        mpi.read_team(comm, |team| Ok(data.on(team)))
    }

    #[inline(never)]
    fn derived(self, mpi: &Mpi) -> Result<Arc<Type>> {
        self.definition(&mpi.objects().types).cloned()
    }

    /// No elements need no type: programs pass `MPI_DATATYPE_NULL` for them, since MPICH lets them.
    #[inline]
    fn definition<'a>(&self, types: &'a Types) -> Result<&'a Arc<Type>> {
        let is_absent = self.datatype == TypeHandle::NULL && self.count == 0;
        types.committed(if is_absent { TypeHandle::BYTE } else { self.datatype }, self.names.datatype)
    }

    #[inline]
    fn counted(self) -> Result<usize> {
        let negative = |_| Error::argument(Class::Count, self.names.count, self.count, "0 or more");
        usize::try_from(self.count).map_err(negative)
    }

    fn check_count(self, definition: &Type) -> Result<usize> {
        let count = self.counted()?;
        self.check_span(definition, 0, count).map(|()| count)
    }

    /// Checks that `count` elements could lie at `offset` bytes in this buffer, which gave `first`.
    #[inline]
    pub(crate) fn check_part(self, first: &Checked, offset: isize, count: usize) -> Result<()> {
        match &first.section {
            None => self.check_span(&first.definition, offset, count),
            Some(all) if all.holds(offset, count) => Ok(()),
            Some(all) => Err(self.overruns(&all.section)),
        }
    }

    #[inline]
    fn check_span(self, definition: &Type, offset: isize, count: usize) -> Result<()> {
        let Some(span) = definition.datatype.layout().span(count) else { return Err(self.too_long()) };
        let is_absolute = || {
            let lowest = offset.saturating_add(span.start);
            (definition.has_displacements || offset != 0) && lowest >= FIRST_PAGE as isize
        };
        let is_good = span.is_empty() || self.is_mapped() || !self.is_reserved() && is_absolute();
        if is_good { Ok(()) } else { Err(self.misplaced()) }
    }

    /// Whether memory could be at the address itself, which is then not `MPI_BOTTOM`, `MPI_IN_PLACE` or a section.
    #[inline(always)]
    pub(crate) fn is_mapped(&self) -> bool {
        self.address.pointer().addr().wrapping_add(RESERVED) >= RESERVED + FIRST_PAGE
    }

    #[inline(always)]
    fn is_reserved(&self) -> bool {
        self.address.pointer().addr() >= RESERVED.wrapping_neg()
    }

    #[cold]
    fn too_long(self) -> Error {
        let Names { buffer, count, .. } = self.names;
        Error::new(Class::Count, format!("{count} is too large: {buffer} would not fit in 64-bit memory"))
    }

    #[cold]
    fn misplaced(self) -> Error {
        let problem = match self.address.pointer().addr() {
            IN_PLACE => "MPI_IN_PLACE, which is not allowed here".into(),
            0 => "a null pointer; MPI_BOTTOM needs a datatype of absolute addresses".into(),
            address => match REFUSED.iter().find(|(refused, _)| *refused == address) {
                Some(&(_, reason)) => reason.into(),
                None => format!("{address:#x}, where no memory can be"),
            },
        };
        Error::new(Class::Buffer, format!("{} is {problem}", self.names.buffer))
    }
}

impl Mpi {
    /// Where a buffer lives, for one that is used many times or in parts. Nothing may be locked.
    pub(crate) fn residence(&self, buffer: Buffer<'_>) -> Result<Residence> {
        self.runtime.lock().residence(&[buffer]).map_err(Error::of_buffer)
    }
}

impl Checked<'_> {
    /// The same, for use with the communicator, window or file whose team this is.
    #[inline(always)]
    pub fn on(self, team: &Team) -> Self {
        Self { is_on_host: team.is_host_only(), ..self }
    }

    /// That of one element. In a section, it is as if there were no gaps.
    #[inline(always)]
    pub fn layout(&self) -> &Arc<Layout> {
        self.definition.datatype.layout()
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer<'_> {
        self.part(0, self.count)
    }

    /// Some of its elements. Unlike those of [`buffer`](Self::buffer), they are the program's in a section too.
    #[inline(always)]
    pub fn elements(&self, range: Range<usize>) -> Buffer<'_> {
        self.part((range.start as isize).wrapping_mul(self.layout().extent()), range.len())
    }

    /// `count` elements at `offset` bytes, which [`Data::check_part`] has accepted.
    #[inline(always)]
    pub fn part(&self, offset: isize, count: usize) -> Buffer<'_> {
        let part = match &self.section {
            None => Buffer::new(self.address.offset(offset), count, self.layout()),
            Some(all) => all.part(offset, count),
        };
        if self.is_on_host { part.on_host() } else { part }
    }

    /// [`part`](Self::part), as a buffer of its own.
    #[inline(always)]
    pub fn into_part(mut self, offset: isize, count: usize) -> Self {
        self.section.iter_mut().for_each(|all| all.offset += offset);
        Self { address: self.address.offset(offset), count, ..self }
    }

    /// Whether both have data, and the same first byte.
    #[inline(always)]
    pub fn begins_with(&self, other: &Self) -> bool {
        let first = |data: Buffer| data.address().offset(data.layout().map_or(0, |layout| layout.offset()));
        let (one, other) = (self.buffer(), other.buffer());
        first(one) == first(other) && !one.is_empty() && !other.is_empty()
    }

    pub fn into_owned(self) -> Checked<'static> {
        Checked {
            address: self.address,
            count: self.count,
            definition: Cow::Owned(self.definition.into_owned()),
            is_on_host: self.is_on_host,
            section: self.section,
        }
    }
}

/// The error for a rank that is not one of `size`.
#[cold]
#[inline(never)]
pub(crate) fn bad_rank(class: Class, argument: impl Display, rank: i32, size: u32) -> Error {
    Error::argument(class, argument, rank, format_args!("from 0 to {}", i64::from(size) - 1))
}

/// A name as MPI keeps it: cut to its limit, and without trailing spaces.
pub(crate) fn object_name(name: &[u8]) -> Vec<u8> {
    name[..name.len().min(MAX_OBJECT_NAME as usize - 1)].trim_ascii_end().into()
}
