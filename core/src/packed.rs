//! A buffer of any kind and layout, seen as a slice of its packed bytes.
//!
//! Contiguous host memory is lent where it lies. Anything else is copied, which may wait for a device.

use std::ops::Range;

use bytemuck::Zeroable;
use canele_base::{Error, ErrorKind, Result};
use canele_gpu::Residence;

use crate::buffer::{Address, Buffer, HostBuffer};
use crate::engine::Engine;
use crate::runtime::Runtime;

/// Host and device memory never share a page.
const SMALLEST_PAGE: usize = 4096;

/// So many zeros, or an error where a vector would end the process.
pub fn zeroed<T: Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| {
        let len = count.saturating_mul(size_of::<T>());
        Error::new(
            ErrorKind::Resource,
            format!("the system refused {len} bytes; raise `ulimit -v`, or move less data at a time"),
        )
    })
}

impl Runtime {
    /// Whether a buffer can be anywhere but in host memory.
    #[inline(always)]
    pub fn has_gpu_support(&self) -> bool {
        self.has_gpu_support
    }

    /// Of the runs that begin at these addresses, the first that is not in host memory, and where it lives if the
    /// driver tells. Neighbours in one page share a query.
    #[inline]
    pub fn first_off_host(&self, addresses: &[Address]) -> Option<(usize, Residence)> {
        let (mut engine, mut known) = (self.lock(), None);
        for (index, address) in addresses.iter().enumerate() {
            let page = address.pointer().addr() / SMALLEST_PAGE;
            if known.replace(page) != Some(page) {
                match engine.gpu().device_residence_at(address.pointer()) {
                    Ok(None) => {}
                    Ok(Some(residence)) => return Some((index, residence)),
                    Err(_) => return Some((index, Residence::UNKNOWN)),
                }
            }
        }
        None
    }

    /// A copy of the bytes.
    pub fn packed(&self, buffer: Buffer<'_>) -> Result<Vec<u8>> {
        let mut bytes = zeroed(buffer.len())?;
        self.pack(buffer, &mut bytes).map(|_| bytes)
    }

    /// Lets `read` see the bytes.
    pub fn inspect<T>(&self, buffer: Buffer<'_>, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let residence = self.lock().residence(&[buffer])?;
        let buffer = buffer.within(&residence);
        Ok(match self.on_host(buffer)?.as_ref().and_then(|host| host.bytes(0..buffer.len())) {
            Some(bytes) => read(bytes),
            None => read(&self.packed(buffer)?),
        })
    }

    /// Lets `change` read and write the bytes.
    pub fn modify(&self, buffer: Buffer<'_>, change: impl FnOnce(&mut [u8])) -> Result<()> {
        let residence = self.lock().residence(&[buffer])?;
        let buffer = buffer.within(&residence);
        if let Some(bytes) = self.on_host(buffer)?.as_mut().and_then(|host| host.bytes_mut(0..buffer.len())) {
            change(bytes);
            return Ok(());
        }
        let mut bytes = self.packed(buffer)?;
        change(&mut bytes);
        self.unpack(&bytes, buffer).map(drop)
    }
}

impl Engine {
    /// Appends the bytes of a short buffer unless it is on a device, and tells whether it has.
    pub fn append_from_host(&mut self, buffer: Buffer<'_>, to: &mut Vec<u8>) -> Result<bool> {
        let (memory, start) = (self.locate(buffer)?, to.len());
        if memory.device().is_some() {
            return Ok(false);
        }
        to.reserve(memory.len());
        memory.host().pack(0, &mut to.spare_capacity_mut()[..memory.len()]);
        // SAFETY: the new bytes have just been written.
        unsafe { to.set_len(start + memory.len()) };
        Ok(true)
    }
}

impl Buffer<'_> {
    /// Whether the addresses of each of its runs pass a test. No memory is touched.
    pub fn all_runs(self, mut test: impl FnMut(Range<usize>) -> bool) -> bool {
        let mut all_pass = true;
        HostBuffer::new(self).visit_spans(0..self.len(), usize::MAX, |span| {
            all_pass = all_pass && test(span.address..span.address.wrapping_add(span.len));
        });
        all_pass
    }
}
