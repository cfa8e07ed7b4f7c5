//! Registered buffers of one fragment each, which all peers share.

use std::io;
use std::sync::Arc;

use super::area::Area;
use super::device::{Device, SharedQueue};
use super::fragment::SLOT;
use super::work::Id;

const PER_AREA: usize = 32;

/// They are numbered, and grow to a bound.
pub(super) struct Slots {
    device: Arc<dyn Device>,
    alignment: usize,
    most: usize,
    areas: Vec<Area>,
    pub free: Vec<usize>,
}

impl Slots {
    pub fn new(device: &Arc<dyn Device>, most: usize, alignment: usize) -> Self {
        Self { device: device.clone(), alignment, most, areas: Vec::new(), free: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.areas.len() * PER_AREA
    }

    /// Adds some free ones, unless the bound is reached.
    pub fn grow(&mut self) -> io::Result<()> {
        let count = self.count();
        if count + PER_AREA <= self.most {
            self.areas.push(Area::new(&self.device, PER_AREA * SLOT, self.alignment)?);
            self.free.extend((count..count + PER_AREA).rev());
        }
        Ok(())
    }

    /// The area of a slot, and its place there.
    pub fn find(&mut self, slot: usize) -> (&mut Area, usize) {
        (&mut self.areas[slot / PER_AREA], slot % PER_AREA * SLOT)
    }
}

/// The one receive queue of all connections.
///
/// A sender cannot know how many receives are left, and the device makes it wait when none is. So spent slots
/// are posted again as soon as the queue falls to its low watermark, and a burst that drains it makes it longer.
pub(super) struct Shared {
    pub queue: SharedQueue,
    /// The free ones are not posted.
    slots: Slots,
    /// How many receives have ended since the completion queue was last found empty.
    burst: usize,
}

impl Shared {
    const FIRST: usize = 64;
    pub const MOST: usize = 512;

    pub fn new(device: &Arc<dyn Device>, alignment: usize) -> io::Result<Self> {
        let most = Self::MOST.min(device.traits().queue_depth);
        let (queue, slots) = (device.shared_queue(most)?, Slots::new(device, most, alignment));
        let mut shared = Self { queue, slots, burst: 0 };
        (0..Self::FIRST / PER_AREA).try_for_each(|_| shared.slots.grow())?;
        shared.replenish(true)?;
        Ok(shared)
    }

    pub fn depth(&self) -> usize {
        self.slots.count()
    }

    /// Notes that a slot's receive has ended.
    pub fn spend(&mut self, slot: usize) {
        self.burst += 1;
        self.slots.free.push(slot);
    }

    /// The first `len` bytes of the slot that was spent last.
    pub fn bytes(&mut self, slot: usize, len: usize) -> &[u8] {
        assert_eq!(self.slots.free.last(), Some(&slot));
        let (area, at) = self.slots.find(slot);
        // SAFETY: the slot is not posted.
        unsafe { area.bytes(at, len.min(SLOT)) }
    }

    /// When the completion queue `is_idle`, posting delays no reply, so it does not wait for the watermark.
    #[inline]
    pub fn replenish(&mut self, is_idle: bool) -> io::Result<()> {
        let watermark = self.depth() / 4;
        if !is_idle && self.depth() - self.slots.free.len() > 3 * watermark {
            return Ok(());
        }
        if self.burst >= self.depth() - watermark {
            self.burst = 0;
            // The queue works at any length.
            let _ = self.slots.grow();
        }
        if is_idle {
            self.burst = 0;
        }
        while let Some(slot) = self.slots.free.pop() {
            let (area, at) = self.slots.find(slot);
            let part = area.part(at, SLOT);
            // SAFETY: the slot is left alone until it is spent.
            unsafe { self.slots.device.receive_shared(&self.queue, Id::Shared(slot).into(), part)? };
        }
        Ok(())
    }
}
