//! Copies within this process, between buffers of any kind and layout.

use std::sync::atomic::Ordering;

use canele_base::Result;

use super::Runtime;
use crate::buffer::{Address, Buffer, HostBuffer};
use crate::engine::truncated;
use crate::memory::Memory;
use crate::message::{Envelope, Mode};

impl Runtime {
    /// Copies between two buffers of any kind and layout, as a message to oneself would. Returns its length.
    ///
    /// # Errors
    /// If `to` is too short, in which case it is filled; or if a device fails.
    #[inline(always)]
    pub fn copy(&self, from: Buffer<'_>, to: Buffer<'_>) -> Result<usize> {
        if self.has_gpu_support {
            self.locate_and_copy(from, to)
        } else {
            copy_on_host(HostBuffer::new(from), HostBuffer::new(to))
        }
    }

    #[inline(never)]
    fn locate_and_copy(&self, from: Buffer<'_>, to: Buffer<'_>) -> Result<usize> {
        let mut engine = self.lock();
        let (source, target) = (engine.locate(from)?, engine.locate(to)?);
        drop(engine);
        if source.device().is_some() || target.device().is_some() {
            return self.copy_by_message(source, target);
        }
        copy_on_host(source.host(), target.host())
    }

    #[inline(never)]
    fn copy_by_message(&self, source: Memory, target: Memory) -> Result<usize> {
        let tag = self.next_copy.fetch_add(1, Ordering::Relaxed);
        let envelope = Envelope { space: Envelope::RESERVED_SPACE, peer: self.rank, tag };
        let mut engine = self.lock();
        // A rendezvous, so that the receive ends even if the source cannot be read.
        let send = engine.send_located(source, envelope, Mode::Synchronous)?;
        let receive = engine.receive_located(target, envelope.into());
        drop(engine);
        let (sent, received) = (self.wait(send), self.wait(receive));
        sent.into_result().and(received.into_result()).map(|status| status.len)
    }

    /// [`copy`](Self::copy) into a slice.
    pub fn pack(&self, from: Buffer<'_>, to: &mut [u8]) -> Result<usize> {
        // SAFETY: the slice is borrowed exclusively until the copy is done.
        self.copy(from, Buffer::bytes(unsafe { Address::new(to.as_mut_ptr()) }, to.len()).on_host())
    }

    /// [`copy`](Self::copy) from a slice.
    pub fn unpack(&self, from: &[u8], to: Buffer<'_>) -> Result<usize> {
        // SAFETY: the slice is only read, and is borrowed until the copy is done.
        self.copy(Buffer::bytes(unsafe { Address::new(from.as_ptr()) }, from.len()).on_host(), to)
    }
}

#[inline(always)]
fn copy_on_host(from: HostBuffer<'_>, to: HostBuffer<'_>) -> Result<usize> {
    from.copy_to(to, from.len().min(to.len()));
    if from.len() > to.len() { Err(truncated(from.len(), to.len())) } else { Ok(from.len()) }
}
