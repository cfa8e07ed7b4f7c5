//! A buffer of any kind and layout, seen as a slice of its packed bytes.
//!
//! Contiguous host memory is lent where it lies. Anything else is copied, which may wait for a device.

use std::ops::Range;
use std::slice;

use canele_base::{Error, ErrorKind, Result};
use canele_gpu::Residence;

use crate::buffer::{Address, Buffer, HostBuffer};
use crate::engine::Engine;
use crate::runtime::Runtime;

/// Host and device memory never share a page.
const SMALLEST_PAGE: usize = 4096;

/// So many zeros, or an error where a vector would end the process.
pub fn zeroed(len: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::new(
            ErrorKind::Resource,
            format!("the system refused {len} bytes; pass less data in each call"),
        )
    })
}

/// Contiguous bytes that the CPU may touch. Two that are used together must be as long as each other.
#[derive(Clone, Copy)]
pub struct HostBytes {
    start: Address,
    len: usize,
}

impl HostBytes {
    /// For memory of which the same is known as for [`Buffer::on_host`].
    #[inline(always)]
    pub fn new(start: Address, len: usize) -> Self {
        assert!(len > 0);
        Self { start, len }
    }

    /// Copies them. The two may overlap.
    #[inline(always)]
    pub fn copy_to(self, to: Self) {
        let host = |Self { start, len }| HostBuffer::new(Buffer::bytes(start, len));
        match self.len {
            // As common as a word, and so worth a copy without a call.
            4 => host(self).copy_to(host(to), 4),
            len => host(self).copy_to(host(to), len),
        }
    }

    /// Whether both hold the same.
    #[inline(always)]
    pub fn equals(self, other: Self) -> bool {
        self.read() == other.read()
    }

    /// Lets `change` read an operand, and read and write these bytes.
    #[inline(always)]
    pub fn modify(self, operand: Self, change: impl FnOnce(&[u8], &mut [u8])) {
        // SAFETY: the address vouches for the bytes, and that no other buffer's use conflicts with theirs.
        change(operand.read(), unsafe { slice::from_raw_parts_mut(self.start.pointer(), self.len) });
    }

    #[inline(always)]
    fn read(&self) -> &[u8] {
        // SAFETY: the address vouches for the bytes, of which there are some.
        unsafe { slice::from_raw_parts(self.start.pointer(), self.len) }
    }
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
