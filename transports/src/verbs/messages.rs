//! The link's messages, over a connection: `bybuf` and `bycopy` to a ring, and `srq` to the shared queue.

use std::io;

use canele_base::{Rank, Region};

use super::channel::Channel;
use super::device::{Part, Verb};
use super::endpoint::Endpoint;
use super::fault;
use super::fragment::{FRAGMENT, Trailer, padded};
use super::pair::Small;
use super::ring::{self, Ring};
use super::work::Duty;
use crate::fabric::adapter::{Snag, Ticket};

/// The immediate of a write to a ring that is not polled.
pub(super) const IN_RING: u32 = 1 << 30;

impl Endpoint {
    /// Sends `message` by the channel that the rules choose. With the `pool` that holds it, it may stay there
    /// until its ticket is completed.
    ///
    /// # Safety
    /// As for [`Adapter::send`](crate::fabric::adapter::Adapter::send), if it is given a pool.
    pub(super) unsafe fn send_message(
        &mut self,
        peer: Rank,
        message: &[u8],
        pool: Option<(Region, Ticket)>,
    ) -> Result<(), Snag> {
        let best = self.connections.best(peer);
        let mut channel = self.rules.for_message(message.len(), best);
        let source = match channel {
            Channel::Datagram => None,
            _ => self.find_source(peer, channel, message.len(), pool)?,
        };
        let is_lent = matches!(source, Some(Source::Pool(..)));
        if let Some(source) = source {
            // SAFETY: the caller vouches for a pool, and there is room.
            unsafe { self.post_fragments(peer, channel, message, source) }.map_err(Snag::Failed)?;
        } else {
            channel = Channel::Datagram;
            self.datagrams.send(peer, message)?;
        }
        if let (Some((_, ticket)), false) = (pool, is_lent) {
            self.inbox.complete(ticket, message.len());
        }
        self.counters[channel.counter()] += 1;
        self.count_traffic(peer, message.len(), best);
        Ok(())
    }

    /// Succeeds if a connection has room for a message. There is no source if the message would need memory that
    /// cannot be pinned: it then goes as datagrams, whose buffers have been there from the start.
    #[inline]
    fn find_source(
        &mut self,
        peer: Rank,
        channel: Channel,
        len: usize,
        pool: Option<(Region, Ticket)>,
    ) -> Result<Option<Source>, Snag> {
        let count = len.div_ceil(FRAGMENT);
        self.need(peer, count)?;
        let connection = self.connections.of(peer);
        if channel == Channel::Ring && connection.window.as_ref().is_some_and(|window| window.room() < count)
        {
            return Err(Snag::Busy);
        }
        if padded(len, self.alignment) <= connection.pair.inline {
            return Ok(Some(Source::Inline));
        }
        if let Some((region, ticket)) = pool.filter(|_| self.pair.0 != Small::ByCopy) {
            return Ok(self.keys.lease_packet(region).map(|(key, leases)| {
                Source::Pool(key, Duty { peer, ticket: Some(ticket), leases, copy: None })
            }));
        }
        let copies = &mut self.works.copies;
        if copies.free.len() < count && copies.grow().is_err() && copies.count() == 0 {
            return Ok(None);
        }
        if copies.free.len() < count { Err(Snag::Busy) } else { Ok(Some(Source::Copy)) }
    }

    /// # Safety
    /// There must be room for every fragment, and the source must be true.
    unsafe fn post_fragments(
        &mut self,
        peer: Rank,
        channel: Channel,
        message: &[u8],
        mut source: Source,
    ) -> io::Result<()> {
        let connection = self.connections.of(peer);
        let emptied = connection.ring.as_mut().map_or(0, Ring::tell);
        for at in (0..message.len().max(1)).step_by(FRAGMENT) {
            let bytes = &message[at..message.len().min(at + FRAGMENT)];
            let mut body = Part { address: bytes.as_ptr() as u64, len: bytes.len() as u32, key: 0 };
            let mut duty = Duty { peer, ..Duty::default() };
            match &mut source {
                Source::Inline => {}
                Source::Pool(key, last) => {
                    body.key = *key;
                    if at + bytes.len() == message.len() {
                        duty = std::mem::take(last);
                    }
                }
                Source::Copy => {
                    duty.copy = self.works.copies.free.pop();
                    let (area, at) = self.works.copies.find(duty.copy.expect("there is room"));
                    // SAFETY: the slot was free.
                    unsafe { area.bytes_mut(at, bytes.len()) }.copy_from_slice(bytes);
                    body = area.part(at, bytes.len());
                }
            }
            let len = padded(bytes.len(), self.alignment);
            let trailer = Trailer::new(bytes, message.len(), emptied, self.alignment, self.checks_all);
            let parts = [body, self.works.tail(trailer, len - bytes.len())];
            let (verb, immediate) = match connection.window.as_mut().filter(|_| channel == Channel::Ring) {
                Some(window) => (Verb::Write(window.fill(len)), (!window.is_polled).then_some(IN_RING)),
                None => (Verb::Send, None),
            };
            connection.posted += 1;
            // SAFETY: the body is copied now or is kept by a duty. Work ends in order, so by the last one's too.
            unsafe {
                self.works.post(
                    &connection.pair,
                    verb,
                    &parts[usize::from(bytes.is_empty())..],
                    immediate,
                    duty,
                )?
            };
        }
        Ok(())
    }

    /// Handles `len` bytes that `peer` has sent to a slot of the shared queue.
    pub(super) fn take_fragment(&mut self, peer: Rank, slot: usize, len: usize) -> io::Result<()> {
        let (trailer, bytes) = Trailer::split(self.shared.bytes(slot, len))?;
        let connection = self.connections.of(peer);
        connection.window.iter_mut().for_each(|window| window.hear(trailer.emptied));
        connection.joiner.add(trailer, bytes, &mut self.inbox)
    }

    /// # Safety
    /// A write to the next slot of the peer's ring must have landed whole.
    pub(super) unsafe fn take_from_ring(&mut self, peer: Rank) -> io::Result<()> {
        let connection = self.connections.of(peer);
        let ring = connection.ring.as_mut().ok_or_else(fault::malformed)?;
        let owed = ring.owes_credit();
        // SAFETY: the caller vouches for the slot.
        let trailer = unsafe { ring.take(&mut self.inbox)? };
        if ring.owes_credit() && !owed {
            self.creditors.push(peer);
        }
        connection.window.iter_mut().for_each(|window| window.hear(trailer.emptied));
        Ok(())
    }

    /// Empties the slots whose flags are up, and tells whether there was one.
    pub(super) fn poll_rings(&mut self) -> bool {
        let mut any = false;
        for place in 0..self.connections.polled.len() {
            let peer = self.connections.polled[place];
            for _ in 0..ring::SLOTS {
                let connection = self.connections.of(peer);
                if connection.has_failed() || !connection.ring.as_ref().is_some_and(Ring::is_flagged) {
                    break;
                }
                any = true;
                // SAFETY: a ring is polled only where the flag lands last.
                unsafe { self.take_from_ring(peer) }.unwrap_or_else(|cause| self.lose(peer, cause));
            }
        }
        any
    }

    /// Sends a bare trailer to each peer that is owed credit and has had no message to bring it.
    pub(super) fn return_credit(&mut self) {
        let mut creditors = std::mem::take(&mut self.creditors);
        creditors.retain(|&peer| {
            let connection = self.connections.of(peer);
            if connection.has_failed() || !connection.ring.as_ref().is_some_and(Ring::owes_credit) {
                return false;
            }
            if self.need(peer, 1).is_err() {
                return true;
            }
            // SAFETY: there is room, and there are no bytes.
            let outcome = unsafe { self.post_fragments(peer, Channel::Connection, &[], Source::Inline) };
            outcome.unwrap_or_else(|cause| self.lose(peer, cause));
            false
        });
        self.creditors = creditors;
    }
}

/// Where the device finds the bytes of a message.
enum Source {
    /// They are copied as they are posted.
    Inline,
    /// Where they lie, with this key. The last fragment has the duty.
    Pool(u32, Duty),
    /// In slots of ours.
    Copy,
}
