//! The layouts' tables on one device, and the memory that holds them.
//!
//! Freeing device memory may wait for the program's kernels, so nothing is freed before the end. The room
//! of a dead layout is used again instead: every transfer holds its layout, so no kernel still reads it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Weak};

use canele_base::{Error, Result};
use canele_datatype::Layout;

use crate::driver::Driver;
use crate::kernels::Table;

/// The first slab, which is made with the context's state. It holds about 65,000 blocks.
const FIRST_SLAB: u64 = 1 << 20;

/// How far a layout's table has come.
pub(crate) enum Status {
    Absent,
    Uploading,
    Ready(Table),
    Failed(Error),
}

struct Entry {
    layout: Weak<Layout>,
    table: Table,
    len: u64,
    /// Absent until the upload ends.
    upload: Option<Result<()>>,
}

#[derive(Default)]
pub(crate) struct Tables {
    /// By the layout's id.
    entries: HashMap<u64, Entry>,
    room: Room,
}

impl Tables {
    /// Makes the first slab in the current context, and returns its address.
    pub fn open(&mut self, driver: &dyn Driver) -> Result<u64> {
        self.grow(driver, FIRST_SLAB)
    }

    /// A failure is told once. After it the table is absent, so that the next transfer tries again.
    pub fn status(&mut self, layout: &Layout) -> Status {
        let Some(entry) = self.entries.get(&layout.id()) else { return Status::Absent };
        match entry.upload.clone() {
            None => Status::Uploading,
            Some(Ok(())) => Status::Ready(entry.table),
            Some(Err(error)) => {
                self.room.give(entry.table.address, entry.len);
                self.entries.remove(&layout.id());
                Status::Failed(error)
            }
        }
    }

    /// Finds room in the current context for a table that is about to be uploaded, and returns its address.
    pub fn reserve(&mut self, driver: &dyn Driver, layout: &Arc<Layout>, len: u64, bits: u64) -> Result<u64> {
        let address = loop {
            if let Some(address) = self.room.take(len) {
                break address;
            }
            if !self.reclaim() {
                // Doubling keeps the slabs few.
                let held = self.room.slabs.iter().map(|slab| slab.end - slab.start).sum();
                self.grow(driver, len.max(held)).or_else(|_| self.grow(driver, len))?;
            }
        };
        let entry =
            Entry { layout: Arc::downgrade(layout), table: Table { address, bits }, len, upload: None };
        self.entries.insert(layout.id(), entry);
        Ok(address)
    }

    pub fn uploaded(&mut self, layout: &Layout, outcome: Result<()>) {
        if let Some(entry) = self.entries.get_mut(&layout.id()) {
            entry.upload = Some(outcome);
        }
    }

    /// Frees the slabs, in the current context.
    pub fn close(&self, driver: &dyn Driver) {
        self.room.slabs.iter().for_each(|slab| driver.free(slab.start));
    }

    /// Takes back the room of dead layouts, and tells whether there were any.
    fn reclaim(&mut self) -> bool {
        let before = self.entries.len();
        for (_, dead) in self.entries.extract_if(|_, entry| entry.layout.strong_count() == 0) {
            self.room.give(dead.table.address, dead.len);
        }
        self.entries.len() < before
    }

    fn grow(&mut self, driver: &dyn Driver, len: u64) -> Result<u64> {
        let start = driver.allocate(len)?;
        self.room.slabs.push(start..start + len);
        self.room.give(start, len);
        Ok(start)
    }
}

/// A first-fit allocator. Free ranges merge, but never across slabs: a copy must stay in one allocation.
#[derive(Default)]
struct Room {
    slabs: Vec<Range<u64>>,
    /// The start and length of each free range.
    free: BTreeMap<u64, u64>,
}

impl Room {
    fn take(&mut self, len: u64) -> Option<u64> {
        let (&start, &room) = self.free.iter().find(|&(_, &room)| room >= len)?;
        self.free.remove(&start);
        if room > len {
            self.free.insert(start + len, room - len);
        }
        Some(start)
    }

    fn give(&mut self, mut start: u64, mut len: u64) {
        let inside_slab = |seam: u64| self.slabs.iter().all(|slab| slab.start != seam);
        if inside_slab(start + len) {
            len += self.free.remove(&(start + len)).unwrap_or(0);
        }
        if let Some((&before, &room)) = self.free.range(..start).next_back()
            && before + room == start
            && inside_slab(start)
        {
            (start, len) = (before, room + len);
        }
        self.free.insert(start, len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_room_merges_within_a_slab_only() {
        let mut room = Room { slabs: vec![0..96, 96..192], ..Room::default() };
        room.give(0, 96);
        room.give(96, 96);
        assert_eq!(room.take(104), None);
        assert_eq!(
            [32, 32, 32, 96, 8].map(|len| room.take(len)),
            [Some(0), Some(32), Some(64), Some(96), None]
        );

        for (start, len) in [(0, 32), (96, 96), (64, 32), (32, 32)] {
            room.give(start, len);
        }
        assert_eq!(room.free, BTreeMap::from([(0, 96), (96, 96)]));
    }
}
