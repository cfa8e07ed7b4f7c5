//! The datagram channel: one queue pair and one set of buffers, however many peers there are.
//!
//! Messages go by reliable [streams]. Long transfers go from where they lie to where they belong, by a pool of
//! [lanes]; whatever does not land in its place there is sent again by the stream.

mod deliveries;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzzing;
mod intakes;
mod lanes;
mod note;
mod receiver;
mod segment;
mod sender;
mod socket;
mod streams;
#[cfg(all(test, not(loom)))]
mod tests;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use canele_base::{Counter, Counters, Rank, Settings};
use deliveries::Deliveries;
use intakes::Intakes;
use lanes::Lanes;
use note::{Kind, Note, Notes};
use segment::Head;
use socket::{Event, Socket};
use streams::Streams;

use super::channel::BY_DATAGRAM;
use super::device::{Device, Done, Part};
use super::fault;
use super::inbox::Inbox;
use crate::Target;
use crate::fabric::adapter::{Snag, Ticket};

/// Reliable delivery with no connection. It admits only those who know its address, which holds a secret.
pub(crate) struct Channel {
    /// First, since its lanes use the socket's memory.
    intakes: Intakes,
    deliveries: Deliveries,
    socket: Socket,
    streams: Streams,
    notes: Notes,
    /// The addresses that peers have sent, until the socket can be told.
    greetings: Vec<(Rank, Vec<u8>)>,
    done: Vec<Done>,
    epoch: Instant,
    repeats: u64,
}

impl Channel {
    pub fn new(device: &Arc<dyn Device>, rank: Rank, size: u32, settings: &Settings) -> io::Result<Self> {
        Ok(Self {
            intakes: Intakes::new(Lanes::new(device.clone())),
            deliveries: Deliveries::new(settings.ibverbs_checksum || settings.rcache_checksum),
            socket: Socket::new(device, size, lanes::COMPLETIONS, settings)?,
            streams: Streams::new(rank, size),
            notes: Notes::new(),
            greetings: Vec::new(),
            done: Vec::new(),
            epoch: device.now(),
            repeats: 0,
        })
    }

    pub fn address(&self) -> Vec<u8> {
        self.socket.address()
    }

    /// Learns a peer's address. A peer that has sent us anything can be answered without this.
    pub fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        self.socket.learn(peer, address)
    }

    /// Copies a message of the link's, which will be [delivered](Inbox::deliver) once.
    pub fn send(&mut self, peer: Rank, message: &[u8]) -> Result<(), Snag> {
        self.reach(peer)?;
        if !self.streams.has_room(peer) {
            return Err(Snag::Busy);
        }
        self.push(peer, Kind::Message, message);
        self.transmit_streams().map_err(Snag::Failed)
    }

    /// The same for one of [`Inbox::controls`], which keep their order.
    pub fn send_control(&mut self, peer: Rank, message: &[u8]) -> Result<(), Snag> {
        self.reach(peer)?;
        self.push(peer, Kind::Control, message);
        self.transmit_streams().map_err(Snag::Failed)
    }

    /// Opens `room`, if there is any, to one delivery. It is [completed](Inbox::complete) with its length.
    ///
    /// # Safety
    /// The room must be left alone until then.
    pub unsafe fn expect(&mut self, peer: Rank, room: Option<Part>, ticket: Ticket) -> Result<Target, Snag> {
        // SAFETY: the contract is the same.
        let intake = unsafe { self.intakes.open(peer, room.unwrap_or_default(), ticket) };
        Ok(Target { key: BY_DATAGRAM | u64::from(intake), address: 0 })
    }

    /// Sends `bytes`, which may be fewer than are expected, or none. It is completed once the peer has them.
    ///
    /// # Safety
    /// The bytes must be left alone until then.
    pub unsafe fn deliver(
        &mut self,
        peer: Rank,
        bytes: Option<Part>,
        to: Target,
        ticket: Ticket,
    ) -> Result<(), Snag> {
        self.reach(peer)?;
        let (bytes, mtu) = (bytes.unwrap_or_default(), self.socket.mtu(peer) as u32);
        // SAFETY: the contract is the same.
        let offer = unsafe { self.deliveries.open(peer, bytes, to.key as u32, mtu, ticket) };
        self.notes.push_back((peer, Kind::Offer, offer));
        self.transmit().map_err(Snag::Failed)
    }

    pub fn poll(&mut self, inbox: &mut Inbox) -> io::Result<()> {
        // A round is judged by a time before its completions were read, in case this thread is held up between.
        let began = if self.intakes.is_idle() { Duration::ZERO } else { self.now() };
        // No receive is posted meanwhile, so this ends.
        while self.socket.poll(&mut self.done)? {
            let (now, mut done) = (self.now(), std::mem::take(&mut self.done));
            for done in done.drain(..) {
                match self.socket.judge(&done)? {
                    Event::Datagram { slot, len } => self.receive(slot, len, now, inbox),
                    Event::Lane => self.intakes.lanes.landed(&done, now),
                    Event::Nothing => {}
                }
            }
            self.done = done;
        }
        if !self.intakes.is_idle() {
            self.intakes.advance(&self.socket, began, &mut self.notes, inbox)?;
        }
        self.deliveries.retire(&self.socket, inbox);
        self.transmit()?;
        self.socket.post_receives()
    }

    /// Whether all that it sent has been acknowledged, and it owes no acknowledgement.
    pub fn is_settled(&self) -> bool {
        self.streams.is_settled() && self.socket.has_sent(self.socket.posted) && self.intakes.is_idle()
    }

    /// Adds what it has counted.
    pub fn count(&self, counters: &mut Counters) {
        counters[Counter::IbRepeats] += self.repeats;
        counters[Counter::IbInPlaceBytes] += self.intakes.in_place;
        counters[Counter::IbMissedBytes] += self.intakes.missed;
    }

    fn now(&self) -> Duration {
        self.socket.device.now() - self.epoch
    }

    /// Adds to the stream to `peer`, which begins with our address.
    fn push(&mut self, peer: Rank, kind: Kind, message: &[u8]) {
        let mtu = self.socket.mtu(peer) - self.socket.trailer;
        if self.streams.is_new(peer) {
            self.streams.send(peer, Kind::Greeting as u8, &self.address(), mtu);
        }
        self.streams.send(peer, kind as u8, message, mtu);
    }

    /// Sends all that is due, as far as the send queue has room.
    fn transmit(&mut self) -> io::Result<()> {
        self.transmit_streams()?;
        self.deliveries.launch(&mut self.socket, &mut self.notes)?;
        while let Some((peer, copy)) = self.deliveries.next_copy(|peer| self.streams.has_room(peer)) {
            self.push(peer, Kind::Copy, &copy);
        }
        self.transmit_streams()
    }

    fn transmit_streams(&mut self) -> io::Result<()> {
        while let Some((peer, kind, note)) = self.notes.pop_front() {
            self.push(peer, kind, bytemuck::bytes_of(&note));
        }
        if self.streams.is_idle() {
            return Ok(());
        }
        let mut failure = None;
        self.streams.transmit(self.now(), |peer, head, body| {
            let is_sent =
                self.socket.send(peer, head, body).map_err(|cause| failure = Some(cause)) == Ok(true);
            self.repeats += u64::from(is_sent && head.has(Head::REPEAT));
            is_sent
        });
        failure.map_or(Ok(()), Err)
    }

    /// Handles the datagram in a slot, and the messages that it completes.
    fn receive(&mut self, slot: usize, len: usize, now: Duration, inbox: &mut Inbox) {
        let Self { intakes, deliveries, socket, streams, greetings, .. } = self;
        let datagram = match socket.datagram(slot, len) {
            Ok(datagram) => datagram,
            Err(source) => return inbox.losses.push((source, fault::mismatch())),
        };
        streams.receive(datagram, now, |peer, kind, message| {
            let note = || Note::split(message);
            let is_understood = match Kind::decode(kind) {
                Some(Kind::Greeting) => return greetings.push((peer, message.into())),
                Some(Kind::Message) => return inbox.deliver(message),
                Some(Kind::Control) => return inbox.controls.push_back((peer, message.into())),
                Some(Kind::Offer) => note().and_then(|(note, _)| intakes.offered(peer, note)),
                Some(Kind::Sent) => note().map(|(note, _)| intakes.lanes.sent(note.serial, now)),
                Some(Kind::Copy) => note().and_then(|(note, bytes)| intakes.copied(peer, note, bytes)),
                Some(Kind::Grant) => note().and_then(|(note, _)| deliveries.granted(peer, note)),
                Some(Kind::Want) => note().and_then(|(note, _)| deliveries.wanted(peer, note)),
                Some(Kind::Have) => note().and_then(|(note, _)| deliveries.had(peer, note)),
                None => None,
            };
            if is_understood.is_none() {
                inbox.losses.push((peer, fault::malformed()));
            }
        });
        for (peer, address) in self.greetings.drain(..) {
            inbox.losses.extend(self.socket.learn(peer, &address).err().map(|cause| (peer, cause)));
        }
    }

    /// Fails unless `peer` can be sent to, which it cannot if learning its address has failed.
    fn reach(&self, peer: Rank) -> Result<(), Snag> {
        self.socket.knows(peer).then_some(()).ok_or_else(|| Snag::Failed(io::Error::other("it has no route")))
    }
}
