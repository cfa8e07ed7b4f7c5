//! GDRCopy, by which the CPU copies a few bytes of an NVIDIA GPU's memory in less time than it takes to launch a copy.
//!
//! To map a page takes up to a millisecond and some of the GPU's small window on the bus. So only the pages of
//! small messages that keep coming are mapped. They are known by their allocation's id, which is never given twice,
//! so a mapping that has outlived its memory is never used.

use std::ffi::{c_ulong, c_void};
use std::ops::Range;

use canele_base::{Backing, Vendor, VendorLibrary};

use crate::buffer::DeviceBuffer;
use crate::contexts::Contexts;
use crate::driver::within;

/// Mappings begin and end at multiples of this.
const PAGE: u64 = 64 << 10;
/// By GDRCopy's own figures, a read of 2 KiB takes 5 µs and a write of 32 KiB 4 µs. A launched copy takes 6 or more.
const LONGEST_READ: usize = 2 << 10;
const LONGEST_WRITE: usize = 32 << 10;
/// The messages after which their pages are mapped: as many as repay that.
const HOT: u32 = 256;
/// The most ranges of pages that are mapped, and the most others that are known.
const MOST_RANGES: usize = 64;
/// The most bytes in the allocations that have a mapping, which may keep its allocation after that is freed.
const MOST_HELD: u64 = 1 << 30;

/// `gdr_t`
type Session = usize;
/// `gdr_mh_t`
#[derive(Clone, Copy)]
#[repr(C)]
struct Pin(c_ulong);

canele_base::entries! {
    /// The signatures of `gdrapi.h` 2.0 and later.
    struct Table {
        gdr_open() -> Session;
        gdr_close(Session);
        gdr_pin_buffer(Session, c_ulong, usize, u64, u32, *mut Pin);
        gdr_unpin_buffer(Session, Pin);
        gdr_map(Session, Pin, *mut usize, usize);
        gdr_unmap(Session, Pin, usize, usize);
        gdr_copy_to_mapping(Pin, usize, *const c_void, usize);
        gdr_copy_from_mapping(Pin, *mut c_void, usize, usize);
    }
}

/// An open session.
struct Library {
    table: Table,
    session: Session,
}

impl Library {
    fn open(name: &str) -> Option<Self> {
        // SAFETY: the name is GDRCopy's, or one that the user gave for it.
        let table = unsafe { Table::find(&VendorLibrary::open(name).ok()?, name) }.ok()?;
        // SAFETY: it has no preconditions.
        let session = unsafe { (table.gdr_open)() };
        (session != 0).then_some(Self { table, session })
    }

    fn map(&self, pages: &Range<u64>) -> Option<Mapping> {
        let (mut pin, mut start, len) = (Pin(0), 0, (pages.end - pages.start) as usize);
        // SAFETY: the library checks the range, and writes one handle and one address.
        unsafe {
            if (self.table.gdr_pin_buffer)(self.session, pages.start as c_ulong, len, 0, 0, &mut pin) != 0 {
                return None;
            }
            if (self.table.gdr_map)(self.session, pin, &mut start, len) != 0 {
                (self.table.gdr_unpin_buffer)(self.session, pin);
                return None;
            }
        }
        Some(Mapping { pin, start, len })
    }

    fn unmap(&self, Mapping { pin, start, len }: Mapping) {
        // SAFETY: `map` made it, and it is consumed.
        unsafe {
            (self.table.gdr_unmap)(self.session, pin, start, len);
            (self.table.gdr_unpin_buffer)(self.session, pin);
        }
    }
}

struct Mapping {
    pin: Pin,
    /// Where the CPU finds its first page.
    start: usize,
    len: usize,
}

/// Pages that small messages have used.
struct Pages {
    range: Range<u64>,
    /// The id and the addresses of their allocation.
    id: u64,
    allocation: Range<u64>,
    uses: u32,
    /// Absent before they are hot, and after a refusal.
    mapping: Option<Mapping>,
}

/// The default has no library.
#[derive(Default)]
pub(crate) struct GdrCopy {
    /// The library's name, until it has been tried: for the first pages that are hot.
    untried: Option<String>,
    library: Option<Library>,
    /// The least recently used first.
    known: Vec<Pages>,
    /// The process that opened the library.
    process: u32,
}

impl GdrCopy {
    pub fn new(name: &str) -> Self {
        Self { untried: (name != "none").then(|| name.to_owned()), ..Self::default() }
    }

    /// Copies the first bytes of `buffer`, and tells whether it has.
    pub fn read(&mut self, contexts: &mut Contexts, buffer: &DeviceBuffer, to: &mut [u8]) -> bool {
        self.find(contexts, buffer, to.len(), LONGEST_READ).is_some_and(|(library, pin, from)| {
            // SAFETY: the mapping is of the buffer's live allocation, and holds these bytes.
            unsafe { (library.table.gdr_copy_from_mapping)(pin, to.as_mut_ptr().cast(), from, to.len()) == 0 }
        })
    }

    /// Stores the first bytes of `buffer`, and tells whether it has. The library fences its writes, so they reach the
    /// device before any later launch does.
    ///
    /// # Safety
    /// Nothing else may be using those bytes.
    pub unsafe fn write(&mut self, contexts: &mut Contexts, buffer: &DeviceBuffer, from: &[u8]) -> bool {
        self.find(contexts, buffer, from.len(), LONGEST_WRITE).is_some_and(|(library, pin, to)| {
            // SAFETY: as for `read`, and the caller may write them.
            unsafe { (library.table.gdr_copy_to_mapping)(pin, to, from.as_ptr().cast(), from.len()) == 0 }
        })
    }

    /// Notes a use of the first `len` bytes of `buffer`, and tells where they are mapped.
    fn find(
        &mut self,
        contexts: &mut Contexts,
        buffer: &DeviceBuffer,
        len: usize,
        longest: usize,
    ) -> Option<(&Library, Pin, usize)> {
        let may_help = (self.library.is_some() || self.untried.is_some()) && buffer.is_one_run();
        // Managed, pool and mapped memory have no backing: their pages can change under one id.
        let Some(Backing::Device { id, start, len: size, .. }) = buffer.backing else { return None };
        // A kernel that is already queued behind a gate need not see the CPU's writes, and to pin may wait for it.
        if !may_help || len > longest.min(buffer.len()) || size as u64 > MOST_HELD || contexts.is_awaited() {
            return None;
        }
        let (first, end) = (buffer.bytes.first, buffer.bytes.first + len as u64);
        let holds_them =
            |pages: &Pages| pages.id == id && pages.range.start <= first && end <= pages.range.end;
        match self.known.iter().rposition(holds_them) {
            Some(index) => self.known[index..].rotate_left(1),
            None => {
                let (range, allocation) =
                    (first / PAGE * PAGE..end.next_multiple_of(PAGE), start as u64..(start + size) as u64);
                self.add(Pages { range, id, allocation, uses: 0, mapping: None });
            }
        }
        let pages = self.known.last_mut()?;
        pages.uses = pages.uses.saturating_add(1);
        if pages.uses == HOT {
            if let Some(name) = self.untried.take().filter(|_| contexts.driver.vendor() == Vendor::Cuda) {
                (self.library, self.process) = (Library::open(&name), std::process::id());
            }
            let (library, (driver, state)) = (self.library.as_ref()?, contexts.home_of(buffer).ok()?);
            let mut pages = self.known.pop()?;
            make_room(&mut self.known, library, &pages);
            // Without its own kernel module, the library goes through the driver.
            pages.mapping = within(driver, state.context, || Ok(library.map(&pages.range))).ok()?;
            self.known.push(pages);
        }
        let pages = self.known.last()?;
        let mapping = pages.mapping.as_ref()?;
        Some((self.library.as_ref()?, mapping.pin, mapping.start + (first - pages.range.start) as usize))
    }

    /// Adds pages in place of those whose memory has been freed for theirs, or else of the oldest that are not mapped.
    fn add(&mut self, new: Pages) {
        let is_stale = |old: &Pages| {
            old.id != new.id
                && old.allocation.start < new.allocation.end
                && new.allocation.start < old.allocation.end
        };
        while let Some(index) = self.known.iter().position(is_stale) {
            self.forget(index);
        }
        let unmapped = (0..self.known.len()).filter(|&index| self.known[index].mapping.is_none());
        if let Some(oldest) = unmapped.rev().nth(MOST_RANGES - 1) {
            self.forget(oldest);
        }
        self.known.push(new);
    }

    fn forget(&mut self, index: usize) {
        if let (Some(mapping), Some(library)) = (self.known.remove(index).mapping, &self.library) {
            library.unmap(mapping);
        }
    }

    /// Unmaps everything, unless this is a forked child, whose parent still uses the session.
    pub fn close(self) {
        let Some(library) = self.library.filter(|_| self.process == std::process::id()) else { return };
        self.known.into_iter().filter_map(|pages| pages.mapping).for_each(|mapping| library.unmap(mapping));
        // SAFETY: the session is open, and is consumed.
        unsafe { (library.table.gdr_close)(library.session) };
    }
}

/// Unmaps the least recently used pages, until there is room to map `new`.
#[cold]
fn make_room(known: &mut Vec<Pages>, library: &Library, new: &Pages) {
    let (mut ranges, mut held, mut ids) = (1, new.allocation.end - new.allocation.start, vec![new.id]);
    for index in (0..known.len()).rev() {
        let Pages { id, allocation, mapping: Some(_), .. } = &known[index] else { continue };
        ranges += 1;
        if !ids.contains(id) {
            ids.push(*id);
            held += allocation.end - allocation.start;
        }
        if ranges > MOST_RANGES || held > MOST_HELD {
            known.remove(index).mapping.into_iter().for_each(|mapping| library.unmap(mapping));
        }
    }
}
