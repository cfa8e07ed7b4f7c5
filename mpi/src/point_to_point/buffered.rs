//! Buffered sends. A message is packed into the attached buffer, which may be on a device, and sent from there.
//!
//! The buffer is a circular queue, as in the standard's model, so a program that fits the model fits here.
//! It holds only the messages' bytes: `MPI_BSEND_OVERHEAD` is never used.

use std::collections::VecDeque;
use std::ops::Range;

use canele::raw::{self, Buffer, Engine, Mode};

use super::peer::Destination;
use super::request::outcome;
use super::start_send;
use crate::{Address, Class, CommHandle, Data, Error, Mpi, RequestHandle, Result};

/// The buffer that the program has lent.
pub(crate) struct Attached {
    address: Address,
    size: usize,
    /// The messages in it, oldest first. None is empty.
    entries: VecDeque<Entry>,
}

struct Entry {
    bytes: Range<usize>,
    /// `None` while a thread packs the message.
    send: Option<raw::Request>,
}

impl Attached {
    /// Frees the room of the oldest messages, as far as they have been sent.
    fn reclaim(&mut self, engine: &mut Engine) -> Result<()> {
        while let Some(ended) = self.entries.front().and_then(|entry| engine.take(entry.send?)) {
            self.entries.pop_front();
            outcome(ended)?;
        }
        Ok(())
    }

    /// Takes `len` bytes after the newest message, or else before the oldest.
    fn reserve(&mut self, len: usize) -> Option<Address> {
        let oldest = self.entries.front().map_or(0, |entry| entry.bytes.start);
        let end = self.entries.back().map_or(0, |entry| entry.bytes.end);
        let has_wrapped = end <= oldest && !self.entries.is_empty();
        let gaps = if has_wrapped { [end..oldest, 0..0] } else { [end..self.size, 0..oldest] };
        let start = gaps.iter().find(|gap| gap.len() >= len)?.start;
        self.entries.push_back(Entry { bytes: start..start + len, send: None });
        Some(self.address.offset(start as isize))
    }

    /// Notes the send of the message that was packed at `address`.
    fn fill(&mut self, address: Address, send: raw::Request) {
        let base = self.address;
        let is_there = |entry: &&mut Entry| base.offset(entry.bytes.start as isize) == address;
        self.entries.iter_mut().rfind(is_there).expect("an entry stays until it is sent").send = Some(send);
    }
}

/// Finds room for `len` bytes in the attached buffer. `None` means that some is about to be freed: the program may
/// know that a message has been received before the network says that it has been sent.
fn reserve(mpi: &Mpi, engine: &mut Engine, len: usize) -> Result<Option<Address>> {
    let Some(attached) = &mut mpi.objects().attached else {
        return Err(Error::new(Class::Buffer, "no buffer is attached; call MPI_Buffer_attach first"));
    };
    attached.reclaim(engine)?;
    let (address, oldest) = (attached.reserve(len), attached.entries.front().and_then(|entry| entry.send));
    if address.is_some() || oldest.is_some_and(|send| engine.is_matched(send)) {
        return Ok(address);
    }
    let (size, held) = (attached.size, attached.entries.iter().map(|entry| entry.bytes.len()).sum::<usize>());
    let message = format!(
        "no room for {len} bytes in the attached buffer of {size}, of which unsent messages hold {held}; \
         attach a larger one"
    );
    Err(Error::new(Class::Buffer, message))
}

pub(super) fn send(mpi: &Mpi, buffer: Buffer, to: Destination) -> Result<()> {
    start(mpi, buffer, to).map(|()| mpi.runtime.flush())
}

fn start(mpi: &Mpi, buffer: Buffer, to: Destination) -> Result<()> {
    if to.0.is_none() || buffer.is_empty() {
        let mut engine = mpi.runtime.lock();
        return start_send(&mut engine, Buffer::EMPTY, to, Mode::Standard).map(|send| engine.forget(send));
    }
    // Progress comes first, since it may free room.
    let look = |engine: &mut Engine| reserve(mpi, engine, buffer.len()).transpose();
    let address = mpi.runtime.poll(look).unwrap_or_else(|| mpi.runtime.wait_until(look))?;
    let packed = Buffer::bytes(address, buffer.len());
    let copied = mpi.runtime.copy(buffer, packed);
    let mut engine = mpi.runtime.lock();
    let started =
        copied.map_err(Error::of_buffer).and_then(|_| start_send(&mut engine, packed, to, Mode::Standard));
    if let Some(attached) = &mut mpi.objects().attached {
        attached.fill(address, *started.as_ref().unwrap_or(&raw::Request::DONE));
    }
    started.map(drop)
}

/// Waits until every buffered message has left, and gives up the buffer, if there is one.
pub(crate) fn detach(mpi: &Mpi) -> Result<Option<Attached>> {
    mpi.runtime.wait_until(|engine| {
        let slot = &mut mpi.objects().attached;
        let Some(attached) = slot else { return Some(Ok(None)) };
        match attached.reclaim(engine) {
            Ok(()) => attached.entries.is_empty().then(|| Ok(slot.take())),
            Err(error) => Some(Err(error)),
        }
    })
}

/// `MPI_Buffer_attach`
pub fn buffer_attach(mpi: &Mpi, buffer: Data) -> Result<()> {
    let size = buffer.check(mpi)?.count;
    let attached = &mut mpi.objects().attached;
    if attached.is_some() {
        return Err(Error::new(Class::Buffer, "a buffer is attached already; call MPI_Buffer_detach first"));
    }
    *attached = Some(Attached { address: buffer.address, size, entries: VecDeque::new() });
    Ok(())
}

/// `MPI_Buffer_detach`. With no buffer attached it gives a null pointer, so a library can save and restore one.
pub fn buffer_detach(mpi: &Mpi) -> Result<(usize, i64)> {
    Ok(detach(mpi)?
        .map_or((0, 0), |attached| (attached.address.pointer().expose_provenance(), attached.size as i64)))
}

/// `MPI_Bsend`
pub fn bsend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<()> {
    let to = mpi.read_team(comm, |team| Destination::new(team, dest, tag))?;
    send(mpi, data.check(mpi)?.buffer(), to)
}

/// `MPI_Ibsend`, which is complete as it returns.
pub fn ibsend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    bsend(mpi, data, dest, tag, comm).map(|()| RequestHandle::SENT)
}
