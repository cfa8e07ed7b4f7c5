//! Scratch memory and reductions on a device, in terms of buffers.

use std::task::Poll;

use canele_base::{Counter, Result};
use canele_gpu::{Arithmetic, DeviceScratch, Site};

use crate::buffer::{Address, Buffer};
use crate::engine::Engine;
use crate::runtime::Runtime;

impl Engine {
    /// So many `bytes` of a device, and their address, unless it has no room.
    ///
    /// # Safety
    /// The address serves only for so many bytes, and only until the scratch is given back.
    pub(super) unsafe fn take_scratch(
        &mut self,
        site: Site,
        bytes: usize,
    ) -> Option<(DeviceScratch, Address)> {
        let limit = self.settings().gpu_scratch;
        let scratch = self.gpu().take_scratch(site, bytes, limit)?;
        // SAFETY: the caller keeps within the scratch, and within its loan.
        let start = unsafe { Address::new(scratch.start()) };
        Some((scratch, start))
    }

    /// Queues `into = from ⊕ into`, and tells whether the driver has taken it.
    ///
    /// # Safety
    /// Both must be plain bytes at the site, as many in each, and apart. Until a later mark has ended, they are
    /// in use as if by a transfer.
    pub(super) unsafe fn queue_reduction(
        &mut self,
        site: Site,
        arithmetic: Arithmetic,
        from: Buffer<'_>,
        into: Buffer<'_>,
    ) -> bool {
        debug_assert!(from.layout().is_none() && into.layout().is_none() && from.len() == into.len());
        let (len, from, into) = (from.len(), from.address().pointer(), into.address().pointer());
        // SAFETY: the addresses vouch for the memory, and the caller for the rest.
        let queued = unsafe { self.gpu().reduce(site, arithmetic, from, into, len) };
        queued.map(|()| self.count(Counter::DeviceReductions)).is_ok()
    }
}

impl Runtime {
    /// Makes progress until the reductions that are queued at a site have ended. No bell rings for that, so it
    /// never sleeps.
    pub(super) fn await_reductions(&self, site: Site) -> Result<()> {
        let mark = self.lock().gpu().mark(site)?;
        loop {
            if let Poll::Ready(outcome) = self.lock().gpu().poll_mark(mark) {
                return outcome;
            }
            self.poll(|_| None::<()>);
        }
    }
}
