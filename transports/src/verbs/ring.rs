//! Slots that one peer fills in turn by RDMA write.
//!
//! A fragment lies flush with the end of its slot, so the flag in its trailer has a fixed place. Where the device
//! promises that a write lands in order, the receiver polls that flag. Elsewhere the flag could be seen before
//! the bytes, so each write has an immediate, and the receiver waits for the completion.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::area::Area;
use super::device::{Device, Remote};
use super::fragment::{Joiner, SLOT, Trailer};
use super::inbox::Inbox;

pub(super) const SLOTS: u16 = 16;

/// The receiver's end. The counts wrap.
pub(super) struct Ring {
    area: Area,
    joiner: Joiner,
    emptied: u16,
    /// What the sender knows of that.
    told: u16,
}

impl Ring {
    pub fn new(device: &Arc<dyn Device>, alignment: usize) -> io::Result<Self> {
        let area = Area::new(device, usize::from(SLOTS) * SLOT, alignment)?;
        Ok(Self { area, joiner: Joiner::default(), emptied: 0, told: 0 })
    }

    pub fn remote(&self) -> Remote {
        self.area.remote()
    }

    fn next(&self) -> usize {
        usize::from(self.emptied % SLOTS) * SLOT
    }

    fn flag(&self) -> &AtomicU8 {
        // SAFETY: it lies in the area, and this process touches it in no other way while the device may.
        unsafe { AtomicU8::from_ptr(self.area.pointer(self.next() + SLOT - 1, 1)) }
    }

    #[inline]
    pub fn is_flagged(&self) -> bool {
        self.flag().load(Ordering::Acquire) != 0
    }

    /// Empties the next slot, and gives its trailer.
    ///
    /// # Safety
    /// Its write must have landed whole.
    pub unsafe fn take(&mut self, inbox: &mut Inbox) -> io::Result<Trailer> {
        // SAFETY: the sender leaves the slot alone until it is told that it is empty.
        let (trailer, bytes) = Trailer::split(unsafe { self.area.bytes(self.next(), SLOT) })?;
        self.joiner.add(trailer, bytes, inbox)?;
        self.flag().store(0, Ordering::Release);
        self.emptied = self.emptied.wrapping_add(1);
        Ok(trailer)
    }

    /// The count for a trailer that is about to leave.
    pub fn tell(&mut self) -> u16 {
        self.told = self.emptied;
        self.told
    }

    /// Whether the sender may soon lack room for a whole message, unless it is told.
    pub fn owes_credit(&self) -> bool {
        self.emptied.wrapping_sub(self.told) >= SLOTS / 2
    }
}

/// The sender's end.
pub(super) struct Window {
    start: Remote,
    pub is_polled: bool,
    filled: u16,
    emptied: u16,
}

impl Window {
    pub fn new(start: Remote, is_polled: bool) -> Self {
        Self { start, is_polled, filled: 0, emptied: 0 }
    }

    pub fn room(&self) -> usize {
        (SLOTS - self.filled.wrapping_sub(self.emptied)).into()
    }

    /// Takes the next slot, and gives the place for `len` bytes.
    pub fn fill(&mut self, len: usize) -> Remote {
        let end = usize::from(self.filled % SLOTS + 1) * SLOT;
        self.filled = self.filled.wrapping_add(1);
        Remote { address: self.start.address + (end - len) as u64, ..self.start }
    }

    /// A count that came by one channel may be older than one that came by the other.
    pub fn hear(&mut self, emptied: u16) {
        if emptied.wrapping_sub(self.emptied) <= self.filled.wrapping_sub(self.emptied) {
            self.emptied = emptied;
        }
    }
}
