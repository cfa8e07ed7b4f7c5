//! The packed bytes of a buffer in any kind of memory, which are read or written a range at a time.

use std::ops::Range;

use canele::raw::{Buffer, HostMemory, Residence, Runtime, zeroed};

use crate::arguments::Checked;
use crate::room::fit;
use crate::{Error, Result};

/// A device copies whole elements of a sparse type. A buffer with larger ones than this is copied once, whole.
const LARGEST_ELEMENT: usize = 1 << 20;

pub(crate) enum Stream {
    Host(HostMemory),
    Device(Checked<'static>, Residence),
    /// A copy, and where the buffer lives; or bytes that belong to no buffer.
    Staged(Vec<u8>, Residence),
}

impl Stream {
    /// For reading `data`. Unless `may_wait`, no later call uses the runtime.
    pub fn source(runtime: &Runtime, data: &Checked<'_>, may_wait: bool) -> Result<Self> {
        let mut stream = Self::sink(runtime, data, may_wait)?;
        if let Self::Staged(bytes, residence) = &mut stream {
            runtime.pack(data.buffer().within(residence), bytes).map_err(Error::of_buffer)?;
        }
        Ok(stream)
    }

    /// For writing `data`, which [`finish`](Self::finish) completes.
    pub fn sink(runtime: &Runtime, data: &Checked<'_>, may_wait: bool) -> Result<Self> {
        let residence = runtime.lock().residence(&[data.buffer()]).map_err(Error::of_buffer)?;
        let buffer = data.buffer().within(&residence);
        let has_ranges = buffer.contiguous().is_some() || data.layout().size() <= LARGEST_ELEMENT;
        Ok(match runtime.on_host(buffer).map_err(Error::of_buffer)? {
            Some(host) => Self::Host(host),
            None if has_ranges && may_wait => Self::Device(data.clone().into_owned(), residence),
            None => Self::Staged(zeroed(buffer.len())?, residence),
        })
    }

    /// Sees that the first `len` bytes, which have been written, are in `data`.
    pub fn finish(&self, runtime: &Runtime, data: &Checked<'_>, len: usize) -> Result<()> {
        if let Self::Staged(bytes, residence) = self {
            runtime.unpack(&bytes[..len], data.buffer().within(residence)).map_err(Error::of_buffer)?;
        }
        Ok(())
    }

    /// Some bytes, where they lie or else in `spare`.
    pub fn lend<'a>(
        &'a self,
        runtime: &Runtime,
        range: Range<usize>,
        spare: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let lying = match self {
            Self::Host(host) => host.bytes(range.clone()),
            Self::Device(..) => None,
            Self::Staged(bytes, _) => Some(&bytes[range.clone()]),
        };
        if let Some(bytes) = lying {
            return Ok(bytes);
        }
        fit(spare, range.len())?;
        self.read(runtime, range.start, spare)?;
        Ok(spare)
    }

    /// Lets `fill` write some bytes, where they lie or else in `spare`. It tells how many of the first it wrote.
    pub fn fill(
        &mut self,
        runtime: &Runtime,
        range: Range<usize>,
        spare: &mut Vec<u8>,
        fill: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        let lying = match self {
            Self::Host(host) => host.bytes_mut(range.clone()),
            Self::Device(..) => None,
            Self::Staged(bytes, _) => Some(&mut bytes[range.clone()]),
        };
        if let Some(bytes) = lying {
            return fill(bytes);
        }
        fit(spare, range.len())?;
        let len = fill(spare)?;
        self.write(runtime, range.start, &spare[..len]).map(|()| len)
    }

    /// Fills `to` with the bytes from `offset` on.
    pub fn read(&self, runtime: &Runtime, offset: usize, to: &mut [u8]) -> Result<()> {
        let range = offset..offset + to.len();
        match self {
            Self::Host(host) => host.pack(offset, to),
            Self::Staged(bytes, _) => to.copy_from_slice(&bytes[range]),
            Self::Device(data, residence) => match covering(data, residence, range) {
                (part, 0) if part.len() == to.len() => _ = runtime.pack(part, to)?,
                (part, skip) => to.copy_from_slice(&runtime.packed(part)?[skip..][..to.len()]),
            },
        }
        Ok(())
    }

    /// Stores `from` as the bytes from `offset` on.
    pub fn write(&mut self, runtime: &Runtime, offset: usize, from: &[u8]) -> Result<()> {
        let range = offset..offset + from.len();
        match self {
            Self::Host(host) => host.unpack(offset, from),
            Self::Staged(bytes, _) => bytes[range].copy_from_slice(from),
            Self::Device(data, residence) => match covering(data, residence, range) {
                (part, 0) => _ = runtime.unpack(from, part)?,
                // A copy may end within an element, but not begin there: the start of that one is put back.
                (part, skip) => {
                    let first = runtime.packed(covering(data, residence, offset..offset + 1).0)?;
                    let mut whole = zeroed(skip + from.len())?;
                    whole[..skip].copy_from_slice(&first[..skip]);
                    whole[skip..].copy_from_slice(from);
                    runtime.unpack(&whole, part)?;
                }
            },
        }
        Ok(())
    }
}

/// The least part of a buffer that holds `range`, and how many bytes it has before that.
fn covering<'a>(data: &'a Checked<'_>, residence: &'a Residence, range: Range<usize>) -> (Buffer<'a>, usize) {
    let (buffer, size) = (data.buffer().within(residence), data.layout().size());
    match buffer.contiguous() {
        Some(_) => (buffer.simplified().elements(range), 0),
        None => (
            data.elements(range.start / size..range.end.div_ceil(size)).within(residence),
            range.start % size,
        ),
    }
}
