//! The one queue pair that sends every datagram and receives those of the streams, and its buffers.

use std::io;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use canele_base::{Rank, Settings};

use super::segment::Head;
use crate::secret;
use crate::verbs::area::Area;
use crate::verbs::device::*;
use crate::verbs::fault;

/// A datagram that finds no receive is lost, so there are enough for several peers' windows.
const RECEIVES: usize = 512;
const SENDS: usize = 128;

/// The top bits of the id of a piece of work say what it is. A receive has neither.
const SEND: u64 = 1 << 63;
pub(super) const LANE: u64 = 1 << 62;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Address {
    route: Route,
    number: u32,
    /// Drawn at random, so that the device drops the datagrams of other jobs.
    key: u32,
    trailer: u32,
}

struct Contact {
    handle: AddressHandle,
    number: u32,
    key: u32,
    mtu: u16,
}

/// What a completion means.
pub(super) enum Event {
    Datagram { slot: usize, len: usize },
    Lane,
    Nothing,
}

pub(super) struct Socket {
    pub device: Arc<dyn Device>,
    pub completions: CompletionQueue,
    pub key: u32,
    /// The length of the checksum that ends each datagram of a stream, or 0.
    pub trailer: usize,
    /// There is one until the socket is dropped.
    pair: Option<QueuePair>,
    /// A slot for each receive, one for each send, and one for the routing headers that come to lanes.
    area: Area,
    stride: usize,
    /// The slots to post.
    vacant: Vec<usize>,
    /// How many sends have been posted, and how many of those have ended.
    pub posted: u64,
    retired: u64,
    contacts: Vec<Option<Contact>>,
}

impl Socket {
    /// Its completion queue has room for `spare` entries of others.
    pub fn new(device: &Arc<dyn Device>, size: u32, spare: usize, settings: &Settings) -> io::Result<Self> {
        let key = secret::draw::<u32>()? >> 1;
        let stride = (ROUTING_HEADER + usize::from(device.traits().route.mtu)).next_multiple_of(64);
        let area = Area::new(device, (RECEIVES + SENDS + 1) * stride, settings.ibverbs_memalign.0)?;
        let completions = device.completion_queue(RECEIVES + SENDS + spare)?;
        let (service, receives) = (Service::Datagrams { key }, Receives::Own { depth: RECEIVES });
        let pair = device.queue_pair(Shape {
            service,
            completions: &completions,
            sends: SENDS,
            receives,
            parts: 1,
        })?;
        let mut socket = Self {
            device: device.clone(),
            completions,
            key,
            trailer: if settings.ibverbs_checksum { size_of::<u32>() } else { 0 },
            pair: Some(pair),
            area,
            stride,
            vacant: (0..RECEIVES).collect(),
            posted: 0,
            retired: 0,
            contacts: (0..size).map(|_| None).collect(),
        };
        socket.post_receives().map(|()| socket)
    }

    fn pair(&self) -> &QueuePair {
        self.pair.as_ref().expect("the socket is open")
    }

    pub fn address(&self) -> Vec<u8> {
        let (route, number) = (self.device.traits().route, self.pair().number);
        let address = Address { route, number, key: self.key, trailer: self.trailer as u32 };
        bytemuck::bytes_of(&address).into()
    }

    pub fn learn(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        if !self.knows(peer) {
            let address = bytemuck::try_pod_read_unaligned::<Address>(address).ok();
            let Address { route, number, key, trailer } =
                address.filter(|address| address.route.mtu >= 256).ok_or_else(fault::malformed)?;
            if trailer as usize != self.trailer {
                return Err(io::Error::other("NMAD_IBVERBS_CHECKSUM must be the same on every rank"));
            }
            let (handle, mtu) =
                (self.device.address_handle(route)?, route.mtu.min(self.device.traits().route.mtu));
            self.contacts[peer as usize] = Some(Contact { handle, number, key, mtu });
        }
        Ok(())
    }

    pub fn knows(&self, peer: Rank) -> bool {
        self.contacts[peer as usize].is_some()
    }

    /// The longest datagram between this rank and `peer`.
    pub fn mtu(&self, peer: Rank) -> usize {
        self.contacts[peer as usize]
            .as_ref()
            .map_or(self.device.traits().route.mtu, |contact| contact.mtu)
            .into()
    }

    /// Where the routing headers go that nobody reads.
    pub fn waste(&self) -> Part {
        self.area.part((RECEIVES + SENDS) * self.stride, ROUTING_HEADER)
    }

    pub fn has_room(&self) -> bool {
        self.posted - self.retired < SENDS as u64
    }

    /// Whether the first `count` sends have ended.
    pub fn has_sent(&self, count: u64) -> bool {
        self.retired >= count
    }

    /// Sends a datagram of a stream, and tells whether there was room.
    pub fn send(&mut self, peer: Rank, head: Head, body: &[u8]) -> io::Result<bool> {
        if !self.has_room() {
            return Ok(false);
        }
        let at = (RECEIVES + self.posted as usize % SENDS) * self.stride;
        let len = Head::SIZE + body.len() + self.trailer;
        // SAFETY: the send that last used this slot has ended, since there is room.
        let (bytes, trailer) = unsafe { self.area.bytes_mut(at, len) }.split_at_mut(Head::SIZE + body.len());
        bytes[..Head::SIZE].copy_from_slice(bytemuck::bytes_of(&head));
        bytes[Head::SIZE..].copy_from_slice(body);
        if !trailer.is_empty() {
            trailer.copy_from_slice(&crc32fast::hash(bytes).to_ne_bytes());
        }
        // SAFETY: the slot's turn does not come again until this send has ended.
        unsafe { self.post(peer, self.area.part(at, len), None, true) }.map(|()| true)
    }

    /// Posts one datagram, for which there must be room: to the peer's socket, or else to a lane with an immediate.
    /// The last of a run has a completion.
    ///
    /// # Safety
    /// The part must be left alone until the send [has ended](Self::has_sent).
    pub unsafe fn post(
        &mut self,
        peer: Rank,
        part: Part,
        lane: Option<(u32, u32)>,
        is_last: bool,
    ) -> io::Result<()> {
        // A receipt cannot reach a peer whose greeting is lost. That peer will repeat itself.
        let Some(contact) = &self.contacts[peer as usize] else { return Ok(()) };
        let (number, immediate) = lane.unzip();
        let work = Work {
            id: SEND | (self.posted + 1),
            verb: Verb::Datagram {
                to: &contact.handle,
                number: number.unwrap_or(contact.number),
                key: contact.key,
            },
            parts: &[part],
            immediate,
            is_inline: part.len as usize <= self.pair().inline,
            is_signalled: is_last || self.posted.is_multiple_of(SENDS as u64 / 4),
        };
        // SAFETY: the caller vouches for the part.
        unsafe { self.device.post(self.pair(), work) }.map(|()| self.posted += 1)
    }

    pub fn post_receives(&mut self) -> io::Result<()> {
        while let Some(slot) = self.vacant.pop() {
            let part = self.area.part(slot * self.stride, self.stride);
            // SAFETY: the slot is left alone until its completion, and the pair is destroyed before the area.
            unsafe { self.device.receive(self.pair(), slot as u64, &[part]) }?;
        }
        Ok(())
    }

    /// Adds a batch of completions, and tells whether there was any.
    pub fn poll(&self, done: &mut Vec<Done>) -> io::Result<bool> {
        self.device.poll(&self.completions, done).map(|()| !done.is_empty())
    }

    pub fn judge(&mut self, done: &Done) -> io::Result<Event> {
        if done.id & LANE != 0 {
            return Ok(Event::Lane);
        }
        if let Some(fault) = done.fault {
            self.device.check_port()?;
            let cause = if let Fault::Other(words) = fault { words } else { "its work was flushed" };
            let name = &self.device.traits().name;
            return Err(io::Error::other(format!("the datagram queue pair on {name} has failed: {cause}")));
        }
        if done.id & SEND != 0 {
            self.retired = done.id & !SEND;
            return Ok(Event::Nothing);
        }
        self.vacant.push(done.id as usize);
        // One with an immediate was meant for a lane.
        let len = done.len.checked_sub(ROUTING_HEADER).filter(|_| done.immediate.is_none());
        Ok(len.map_or(Event::Nothing, |len| Event::Datagram { slot: done.id as usize, len }))
    }

    /// The bytes of an [`Event::Datagram`] that has come since receives were last posted.
    /// If they fail their checksum, it gives the rank that they claim to be from.
    pub fn datagram(&self, slot: usize, len: usize) -> Result<&[u8], Rank> {
        // SAFETY: the slot's receive has ended, and posting it again takes `&mut self`.
        let datagram = unsafe { self.area.bytes(slot * self.stride + ROUTING_HEADER, len) };
        let (bytes, trailer) = datagram.split_at(len.saturating_sub(self.trailer));
        if trailer.is_empty() || trailer == crc32fast::hash(bytes).to_ne_bytes() {
            return Ok(bytes);
        }
        // One that names no rank is dropped, and its sender repeats it.
        let source = Head::split(bytes).map(|(head, _)| head.source);
        source.filter(|&source| (source as usize) < self.contacts.len()).map_or(Ok(&[]), Err)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.pair.take().into_iter().for_each(|pair| self.device.destroy(pair));
    }
}
