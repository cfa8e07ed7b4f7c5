//! Where packets land: a few slabs, which the library fills end to end.
//!
//! A full slab unlinks itself, and is linked again once it has been read. If none is left, or the queue of events is
//! full, the library disables the portal. It then refuses every put, and [their senders](super::puts) try again.

use std::collections::VecDeque;
use std::io;
use std::mem::ManuallyDrop;

use canele_base::{Backing, Region};
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::seal;
use super::shim::{Entry, Event, Kind, Lane, Port};
use crate::fabric::LONGEST_MESSAGE;

pub(super) const COUNT: usize = 8;
const LEN: usize = 512 << 10;

#[derive(Default)]
struct Slab {
    /// Until an event tells that it is unlinked.
    entry: Option<Entry>,
    /// The end of the furthest message that has landed, and the length of all that have. They land in any order.
    reach: usize,
    landed: usize,
    unread: usize,
}

impl Slab {
    /// Whether it is full, nothing is still landing in it, and all has been read.
    fn is_spent(&self) -> bool {
        self.entry.is_none()
            && LEN - self.reach < LONGEST_MESSAGE
            && self.landed == self.reach
            && self.unread == 0
    }
}

pub(super) struct Slabs {
    /// It is unmapped only once the library is known to have let go of it.
    memory: ManuallyDrop<MmapRaw>,
    /// A slab's place here is the id of its entry.
    slabs: [Slab; COUNT],
    /// Those that wait to be linked.
    spent: Vec<usize>,
    /// The slab, address and length of each message that is unread.
    arrivals: VecDeque<(usize, usize, usize)>,
    is_disabled: bool,
}

impl Slabs {
    pub fn new() -> io::Result<Self> {
        // A card takes far longer than the processor to fault a page in.
        let memory = MmapRaw::from(MmapOptions::new().len(COUNT * LEN).populate().map_anon()?);
        let _ = memory.advise(Advice::DontFork);
        Ok(Self {
            memory: ManuallyDrop::new(memory),
            slabs: Default::default(),
            spent: (0..COUNT).collect(),
            arrivals: VecDeque::new(),
            is_disabled: false,
        })
    }

    fn region(&self, place: usize) -> Region {
        let start = self.memory.as_mut_ptr() as usize;
        Region { address: start + place * LEN, len: LEN, backing: Backing::Pool { start, len: COUNT * LEN } }
    }

    /// Takes note of an event of the packets' lane.
    pub fn note(&mut self, event: Event) -> io::Result<()> {
        let place = event.id as usize;
        match event.kind {
            Kind::Disabled => self.is_disabled = true,
            Kind::Landed | Kind::Unlinked if place >= COUNT => return Err(nonsense()),
            Kind::Landed => self.land(place, event)?,
            Kind::Unlinked => {
                self.slabs[place].entry = None;
                self.review(place);
            }
            _ => event.status.result().map_err(|failure| failure.of("PtlMEAppend"))?,
        }
        Ok(())
    }

    fn land(
        &mut self,
        place: usize,
        Event { start, len, offered, note, status, .. }: Event,
    ) -> io::Result<()> {
        status.result().map_err(|failure| failure.of("the arrival of a message"))?;
        let offset = start.checked_sub(self.region(place).address);
        let end = offset
            .and_then(|offset| offset.checked_add(len))
            .filter(|&end| end <= LEN)
            .ok_or_else(nonsense)?;
        let slab = &mut self.slabs[place];
        (slab.reach, slab.landed) = (slab.reach.max(end), slab.landed + len);
        // Any other is a stray.
        if len == offered && (1..=LONGEST_MESSAGE).contains(&len) {
            // SAFETY: the bytes are within the slab, and have landed.
            unsafe { seal::check(start, len, note) }?;
            slab.unread += 1;
            self.arrivals.push_back((place, start, len));
        }
        self.review(place);
        Ok(())
    }

    fn review(&mut self, place: usize) {
        if self.slabs[place].is_spent() {
            self.slabs[place] = Slab::default();
            self.spent.push(place);
        }
    }

    /// Moves the oldest message to `to`, and gives its length.
    ///
    /// # Safety
    /// The region must be valid for writes.
    pub unsafe fn read(&mut self, to: Region) -> Option<usize> {
        let (place, start, len) = self.arrivals.pop_front()?;
        assert!(len <= to.len, "the link's receives hold any message");
        // SAFETY: the slab is not linked again while it has an unread message, and the caller vouches for `to`.
        unsafe { (to.address as *mut u8).copy_from_nonoverlapping(start as *const u8, len) };
        self.slabs[place].unread -= 1;
        self.review(place);
        Some(len)
    }

    /// Links the slabs that are spent. The portal is enabled once half have room, or it would soon be disabled again.
    /// `is_drained` says that the queue of events is empty.
    #[inline]
    pub fn restock(&mut self, port: &mut Port, is_drained: bool) -> io::Result<()> {
        while let Some(&place) = self.spent.last() {
            // SAFETY: the memory outlives the entry, and is read only where an event says that a put has landed.
            match unsafe { port.append(Lane::Packets, self.region(place), LONGEST_MESSAGE, place as u64) } {
                Ok(entry) => self.slabs[place].entry = Some(entry),
                Err(failure) if failure.is_want_of_room() => break,
                Err(failure) => return Err(failure.of("PtlMEAppend")),
            }
            self.spent.pop();
        }
        if self.is_disabled && is_drained && self.entries().count() >= COUNT / 2 {
            port.enable().map_err(|failure| failure.of("PtlPTEnable"))?;
            self.is_disabled = false;
        }
        Ok(())
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.slabs.iter().filter_map(|slab| slab.entry.as_ref())
    }

    /// Unlinks what it can, and tells whether the library has let go of every slab.
    pub fn withdraw(&mut self, port: &mut Port) -> bool {
        for slab in &mut self.slabs {
            // SAFETY: an entry is forgotten when its end is told.
            slab.entry.take_if(|entry| unsafe { port.unlink(entry) }.is_ok());
        }
        self.is_free()
    }

    fn is_free(&self) -> bool {
        self.slabs.iter().all(|slab| slab.entry.is_none() && slab.landed == slab.reach)
    }
}

impl Drop for Slabs {
    fn drop(&mut self) {
        if self.is_free() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.memory) };
        }
    }
}

fn nonsense() -> io::Error {
    io::Error::other("the Portals library tells of a message outside the memory that it was given")
}
