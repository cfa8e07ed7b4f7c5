//! Blocks of device memory, into which kernels pack what a network is to take from the device.
//!
//! They are made a few at a time as they are needed, and freed only at the end, so a network registers each once.

use canele_base::{Error, ErrorKind, Region, Result};

use crate::driver::Driver;

/// The size of a block: some tens of microseconds on the fastest networks, which hides a launch.
pub const BLOCK: usize = 1 << 20;
/// The blocks in one allocation, which are enough for one message.
pub const SLAB: usize = 4;

/// Those of one context.
#[derive(Default)]
pub(crate) struct Blocks {
    pub free: Vec<Region>,
    slabs: Vec<u64>,
}

impl Blocks {
    /// Adds free blocks, in the current context.
    #[cold]
    pub fn grow(&mut self, driver: &dyn Driver) -> Result<()> {
        let start = driver.allocate((SLAB * BLOCK) as u64)?;
        self.slabs.push(start);
        let backing = driver.allocation(start)?.and_then(|allocation| allocation.backing());
        let backing = backing.ok_or_else(disowned)?;
        let block = |index| Region { address: start as usize + index * BLOCK, len: BLOCK, backing };
        self.free.extend((0..SLAB).map(block));
        Ok(())
    }

    pub fn in_use(&self) -> usize {
        self.slabs.len() * SLAB - self.free.len()
    }

    /// Frees them, in the current context.
    pub fn close(&self, driver: &dyn Driver) {
        self.slabs.iter().for_each(|&slab| driver.free(slab));
    }
}

pub(crate) fn disowned() -> Error {
    Error::new(ErrorKind::Device, "the driver does not know the memory that it has just given")
}
