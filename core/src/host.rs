//! Lets safe code at the bytes of a caller's buffer, once the classifier has found that the CPU may touch them.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use canele_base::{Error, ErrorKind, Result};
use canele_datatype::Layout;

use crate::buffer::{Address, Buffer, HostBuffer};
use crate::memory::Memory;
use crate::runtime::Runtime;

/// A buffer in host memory. Offsets count packed bytes, and must be within it.
pub struct HostMemory(Memory);

impl HostMemory {
    /// Some of its bytes where they lie, if it is contiguous.
    pub fn bytes(&self, range: Range<usize>) -> Option<&[u8]> {
        self.0.host().bytes(range.start, range.len())
    }

    /// The same, to be filled.
    pub fn bytes_mut(&mut self, range: Range<usize>) -> Option<&mut [u8]> {
        let start = self.0.host().run(range.start, range.len()).filter(|_| !range.is_empty())?;
        // SAFETY: the range is within the buffer, which its address vouches for, and `self` is exclusive.
        Some(unsafe { slice::from_raw_parts_mut(start, range.len()) })
    }

    /// Fills `to` with the bytes from `offset` on.
    pub fn pack(&self, offset: usize, to: &mut [u8]) {
        // SAFETY: the slice is the same, and packing stores only bytes that it has read.
        let to = unsafe { slice::from_raw_parts_mut(to.as_mut_ptr().cast(), to.len()) };
        self.0.host().pack(offset, to);
    }

    /// Stores `from` as the bytes from `offset` on.
    pub fn unpack(&mut self, offset: usize, from: &[u8]) {
        self.0.host().unpack(offset, from);
    }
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

/// The strictest alignment of any scalar.
type Aligned = MaybeUninit<u128>;

impl Runtime {
    /// The buffer, unless some of it is on a device.
    pub fn on_host(&self, buffer: Buffer<'_>) -> Result<Option<HostMemory>> {
        let memory = self.lock().locate(buffer)?;
        Ok(memory.device().is_none().then_some(HostMemory(memory)))
    }

    /// Gives `visit` the address of a buffer's elements in host memory: its own, or else that of a copy, which
    /// is afterwards copied back if `is_written`. It finds `count` elements of `layout` there.
    pub fn visit_on_host<T>(
        &self,
        buffer: Buffer<'_>,
        (count, layout): (usize, &Arc<Layout>),
        is_written: bool,
        visit: impl FnOnce(*mut u8) -> T,
    ) -> Result<T> {
        let residence = self.lock().residence(&[buffer])?;
        let buffer = buffer.within(&residence);
        if buffer.layout().is_some_and(|own| Arc::ptr_eq(own, layout)) && self.on_host(buffer)?.is_some() {
            return Ok(visit(buffer.address().pointer()));
        }
        let (span, unit) = (layout.span(count).expect("they fit in memory"), size_of::<Aligned>());
        let lowest = span.start - span.start.rem_euclid(unit as isize);
        let (mut room, bytes) = (Vec::<Aligned>::new(), span.end.abs_diff(lowest));
        room.try_reserve_exact(bytes.div_ceil(unit)).map_err(|_| {
            let message =
                format!("a host copy of the buffer would span {bytes} bytes, which the system refused");
            Error::new(ErrorKind::Resource, message)
        })?;
        // SAFETY: the room holds the buffer's whole span, and outlives both copies.
        let address = unsafe { Address::new(room.as_mut_ptr().cast()) }.offset(lowest.wrapping_neg());
        let copy = Buffer::new(address, count, layout);
        self.copy(buffer, copy.on_host())?;
        let result = visit(address.pointer());
        if is_written {
            self.copy(copy.on_host(), buffer)?;
        }
        Ok(result)
    }
}
