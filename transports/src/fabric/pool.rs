//! Buffers of one message each, in a few mappings that an adapter need register only once.

use std::io;

use canele_base::{Backing, Region};
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::wire::LONGEST_MESSAGE;

/// No power of two, so that the starts of buffers fall in different cache sets.
const STRIDE: usize = LONGEST_MESSAGE.next_multiple_of(64);
const PER_MAPPING: usize = 16;

/// The sole right to one buffer. It must not outlive its pool.
pub(super) struct Buffer {
    address: usize,
    mapping: usize,
    /// How many bytes are in use.
    pub len: usize,
}

impl Buffer {
    /// Its first `len` bytes. While an adapter has them, the buffer must be left alone.
    pub fn region(&self, len: usize) -> Region {
        let backing = Backing::Pool { start: self.mapping, len: PER_MAPPING * STRIDE };
        Region { address: self.address, len, backing }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        assert!(self.len <= LONGEST_MESSAGE);
        // SAFETY: the pool keeps that many bytes mapped, and no other buffer covers them.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }
    }

    /// Puts `len` more bytes in use, and gives them.
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        let start = self.len;
        self.len += len;
        &mut self.bytes()[start..]
    }
}

/// It grows with what is in flight, so a peer that holds buffers up takes none from the others.
#[derive(Default)]
pub(super) struct Pool {
    mappings: Vec<MmapRaw>,
    /// The last is the likeliest to be in the cache.
    free: Vec<Buffer>,
}

impl Pool {
    pub fn take(&mut self) -> io::Result<Buffer> {
        self.free.pop().map_or_else(|| self.grow(), Ok)
    }

    /// Whether it must grow to give another.
    pub fn is_spent(&self) -> bool {
        self.free.is_empty()
    }

    pub fn give(&mut self, buffer: Buffer) {
        self.free.push(Buffer { len: 0, ..buffer });
    }

    #[cfg(all(test, not(loom)))]
    pub fn size(&self) -> usize {
        self.mappings.len() * PER_MAPPING
    }

    #[cold]
    fn grow(&mut self) -> io::Result<Buffer> {
        let memory =
            MmapRaw::from(MmapOptions::new().len(PER_MAPPING * STRIDE).map_anon().map_err(|cause| {
                io::Error::new(
                    cause.kind(),
                    format!("cannot map buffers for packets ({cause}); raise `ulimit -v`"),
                )
            })?);
        // After a fork, copy-on-write could leave a card with the child's pages.
        let _ = memory.advise(Advice::DontFork);
        let mapping = memory.as_mut_ptr() as usize;
        self.mappings.push(memory);
        let buffer = |place| Buffer { address: mapping + place * STRIDE, mapping, len: 0 };
        self.free.extend((1..PER_MAPPING).rev().map(buffer));
        Ok(buffer(0))
    }
}
