//! Where a window's bytes are: a part for each rank, or the regions that a dynamic window has attached.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use canele::raw::collective::Team;
use canele::raw::{Buffer, Mapping, Residence};
use canele_datatype::Layout;
use parking_lot::Mutex;

use super::find;
use super::locks::{Locks, WORDS};
use crate::{Address, Class, Data, Error, Mpi, Result, WinHandle};

pub(super) struct Memory {
    /// Empty in a dynamic window.
    parts: Box<[Part]>,
    own_rank: u32,
    /// The locks of this process's part, unless they are in shared memory.
    own_locks: [AtomicU32; WORDS],
    backing: Backing,
}

#[derive(Clone, Copy)]
pub(super) struct Part {
    pub size: isize,
    /// The bytes in one unit of a displacement.
    pub unit: isize,
    /// Absent if this process cannot address it, and for some that are empty.
    pub base: Option<Address>,
}

pub(super) enum Backing {
    /// The program's own memory.
    Given(Residence),
    Private(#[expect(dead_code, reason = "it is kept mapped")] Mapping),
    /// It holds every part and its locks.
    Shared(Mapping),
    Dynamic(Mutex<Regions>),
}

/// Some bytes of a part, measured from its base. In a dynamic window the offset is an address.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub offset: isize,
    /// Of elements; with no layout, of bytes.
    pub count: usize,
    pub layout: Option<&'a Arc<Layout>>,
}

impl<'a> Place<'a> {
    pub fn len(self) -> usize {
        self.layout.map_or(self.count, |layout| self.count * layout.size())
    }

    /// The offsets between which it lies, unless they overflow.
    #[inline]
    pub fn span(self) -> Option<Range<isize>> {
        let span = match self.layout {
            Some(layout) => layout.span(self.count)?,
            None => 0..self.count.try_into().ok()?,
        };
        Some(self.offset.checked_add(span.start)?..self.offset.checked_add(span.end)?)
    }

    #[inline]
    fn at(self, base: Address) -> Buffer<'a> {
        let address = base.offset(self.offset);
        self.layout
            .map_or(Buffer::bytes(address, self.count), |layout| Buffer::new(address, self.count, layout))
    }
}

impl Part {
    #[inline]
    pub fn holds(&self, place: Place) -> bool {
        place.span().is_some_and(|span| span.start >= 0 && span.end <= self.size)
    }

    /// Where `len` contiguous bytes are, if it holds them and this process can address them.
    #[inline(always)]
    pub fn address(&self, displacement: i64, len: usize) -> Option<Address> {
        // Taken as unsigned, a negative displacement lies beyond any size.
        let offset = (displacement as usize).checked_mul(self.unit as usize)?;
        if offset.checked_add(len)? > self.size as usize {
            return None;
        }
        Some(self.base?.offset(offset as isize))
    }
}

impl Memory {
    pub fn new(parts: Vec<Part>, own_rank: u32, backing: Backing) -> Self {
        Self { parts: parts.into(), own_rank, own_locks: Default::default(), backing }
    }

    /// `None` in a dynamic window, of which only the target knows.
    #[inline]
    pub fn part(&self, rank: u32) -> Option<&Part> {
        self.parts.get(rank as usize)
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        matches!(self.backing, Backing::Shared(_))
    }

    pub fn is_dynamic(&self) -> bool {
        matches!(self.backing, Backing::Dynamic(_))
    }

    /// The locks of a part, if this process can address that.
    #[inline]
    pub fn locks(&self, rank: u32) -> Option<Locks<'_>> {
        self.shared_locks(rank).or_else(|| (rank == self.own_rank).then_some(Locks(&self.own_locks)))
    }

    /// The same, if the window is shared and has such a rank.
    #[inline]
    pub fn shared_locks(&self, rank: u32) -> Option<Locks<'_>> {
        let Backing::Shared(mapping) = &self.backing else { return None };
        mapping.words().as_chunks().0.get(rank as usize).map(Locks)
    }

    pub fn own_locks(&self) -> Locks<'_> {
        self.locks(self.own_rank).expect("a process can address its own part")
    }

    /// The bytes at a place in a part that this process can address, unless some are outside it. Where they live
    /// may be noted in `kept`.
    #[inline]
    pub fn buffer<'a>(
        &self,
        rank: u32,
        place: Place<'a>,
        kept: &'a mut Option<Residence>,
    ) -> Option<Buffer<'a>> {
        let in_part = || self.part(rank).filter(|part| part.holds(place))?.base.map(|base| place.at(base));
        let (buffer, residence) = match &self.backing {
            Backing::Private(_) | Backing::Shared(_) => return in_part().map(Buffer::on_host),
            Backing::Given(residence) => (in_part()?, residence.clone()),
            Backing::Dynamic(regions) => regions.lock().buffer(place)?,
        };
        Some(buffer.within(kept.insert(residence)))
    }

    fn regions(&self) -> Result<&Mutex<Regions>> {
        let Backing::Dynamic(regions) = &self.backing else {
            let message = "win has a fixed size; only a window from MPI_Win_create_dynamic takes more memory";
            return Err(Error::new(Class::RmaFlavor, message));
        };
        Ok(regions)
    }
}

/// What is attached to a dynamic window.
#[derive(Default)]
pub(super) struct Regions {
    /// The base, the end and the residence of each that has bytes, by its start. None overlaps another.
    by_start: BTreeMap<usize, (Address, usize, Residence)>,
    empty: Vec<usize>,
}

impl Regions {
    fn buffer<'a>(&self, place: Place<'a>) -> Option<(Buffer<'a>, Residence)> {
        let span = place.span()?;
        let span = usize::try_from(span.start).ok()?..span.end as usize;
        let (&start, (base, end, residence)) = self.by_start.range(..=span.start).next_back()?;
        let buffer = place.at(base.offset(-(start as isize)));
        if span.end <= *end {
            return Some((buffer, residence.clone()));
        }
        // A datatype's blocks may lie in several regions.
        (self.cover(span) || buffer.all_runs(|run| self.cover(run))).then_some((buffer, Residence::UNKNOWN))
    }

    fn cover(&self, mut range: Range<usize>) -> bool {
        while !range.is_empty() {
            match self.by_start.range(..=range.start).next_back() {
                Some((_, &(_, end, _))) if end > range.start => range.start = end,
                _ => return false,
            }
        }
        true
    }
}

/// Checks the size of a window or of a region.
pub(super) fn check_size(size: i64) -> Result<isize> {
    if size < 0 { Err(Error::argument(Class::Size, "size", size, "0 or more")) } else { Ok(size as isize) }
}

/// Checks the memory that a program gives to a window, and tells its size.
pub(super) fn check_given(memory: Data) -> Result<isize> {
    memory.require_contiguous(Class::Base)?;
    let (size, base) = (check_size(memory.count)?, memory.address.pointer().addr());
    if memory.plain().is_none() || size.checked_add_unsigned(base).is_none() && size > 0 {
        return Err(Error::new(
            Class::Base,
            format!("base is {base:#x}, where no memory of {size} bytes can be"),
        ));
    }
    Ok(size)
}

/// Where memory that has been [checked](check_given) lives. If it overruns its allocation, only the accesses that do
/// so are refused.
pub(super) fn residence_of(mpi: &Mpi, team: &Team, memory: Data) -> Residence {
    memory.plain().and_then(|all| mpi.residence(team.mark(all)).ok()).unwrap_or(Residence::UNKNOWN)
}

/// `MPI_Win_attach`
pub fn win_attach(mpi: &Mpi, win: WinHandle, memory: Data) -> Result<()> {
    let window = find(mpi, win)?;
    let regions = window.memory.regions()?;
    let (start, size) = (memory.address.pointer().addr(), check_given(memory)? as usize);
    let residence = residence_of(mpi, &window.team, memory);
    let mut regions = regions.lock();
    if size == 0 {
        regions.empty.push(start);
        return Ok(());
    }
    if let Some((other, &(_, end, _))) = regions.by_start.range(..start + size).next_back()
        && end > start
    {
        let message = format!(
            "the {size} bytes at {start:#x} overlap the {} that are attached at {other:#x}; detach those first",
            end - other
        );
        return Err(Error::new(Class::RmaAttach, message));
    }
    regions.by_start.insert(start, (memory.address, start + size, residence));
    Ok(())
}

/// `MPI_Win_detach`
pub fn win_detach(mpi: &Mpi, win: WinHandle, base: usize) -> Result<()> {
    let window = find(mpi, win)?;
    let mut regions = window.memory.regions()?.lock();
    if let Some(position) = regions.empty.iter().position(|&start| start == base) {
        regions.empty.swap_remove(position);
    } else if regions.by_start.remove(&base).is_none() {
        return Err(Error::new(Class::Base, format!("base is {base:#x}, where no attached region begins")));
    }
    Ok(())
}

/// `MPI_Win_shared_query`. A part that this process cannot address has size 0.
pub fn win_shared_query(mpi: &Mpi, win: WinHandle, rank: i32) -> Result<(i64, i64, usize)> {
    let window = find(mpi, win)?;
    if window.memory.is_dynamic() {
        return Err(Error::new(Class::RmaFlavor, "win is dynamic, and so has no part to ask about"));
    }
    let parts = &window.memory.parts;
    let part = match window.rank(rank, "rank")? {
        Some(rank) => &parts[rank as usize],
        None => parts.iter().find(|part| part.size > 0).unwrap_or(&parts[0]),
    };
    let (size, base) = part.base.map_or((0, 0), |base| (part.size, base.pointer().expose_provenance()));
    Ok((size as i64, part.unit as i64, base))
}
