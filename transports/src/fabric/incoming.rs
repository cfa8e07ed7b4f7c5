//! Messages, between the adapter and the taker: they are checked, put in order, and handed over where they lie.

use std::collections::{HashMap, VecDeque};
use std::io;

use canele_base::{Rank, keep_connections_from_children};

use super::adapter::{Abilities, Snag, Ticket};
use super::pool::{Buffer, Pool};
use super::port::{Port, UNREGISTERED};
use super::wire::{DELIVERED, Frame, LONGEST_MESSAGE, Label, Signal, WINDOW, cost};
use crate::{Appetite, Packet, Taker};

/// They are filled in turn, so more would only push each other out of the cache.
const RECEIVES: usize = 16;

pub(super) struct Inbox {
    /// A slot is a place here, and the ticket of its receive.
    buffers: Vec<Buffer>,
    /// The slots to post. They wait for the next poll, so that a reply leaves first.
    vacant: Vec<usize>,
    /// Each peer's are in order.
    ready: VecDeque<Arrival>,
    /// Copies of those that overtook others, by source and number. Credit bounds them.
    early: HashMap<(Rank, u16), Box<[u8]>>,
}

struct Arrival {
    source: Rank,
    body: Body,
    /// Where its next frame starts.
    offset: usize,
}

enum Body {
    Slot(usize),
    Copy(Box<[u8]>),
}

impl Inbox {
    pub fn new(pool: &mut Pool, abilities: Abilities) -> io::Result<Self> {
        let slots = 0..RECEIVES.min(abilities.receives / 2);
        Ok(Self {
            buffers: slots.clone().map(|_| pool.take()).collect::<io::Result<_>>()?,
            vacant: slots.collect(),
            ready: VecDeque::new(),
            early: HashMap::new(),
        })
    }

    pub fn slots(&self) -> usize {
        self.buffers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    /// Frees every slot, so that credit and signals can come in while nobody takes packets.
    pub fn set_aside(&mut self) {
        for Arrival { body, .. } in &mut self.ready {
            if let Body::Slot(slot) = *body {
                *body = Body::Copy(Box::from(&*self.buffers[slot].bytes()));
                self.vacant.push(slot);
            }
        }
    }
}

impl Port {
    #[inline]
    pub fn post_receives(&mut self) {
        while let Some(&slot) = self.inbox.vacant.last() {
            let (tag, region) =
                (self.tag(self.setup.keys, 0), self.inbox.buffers[slot].region(LONGEST_MESSAGE));
            // SAFETY: a slot is left alone until its completion, and the pool outlives the adapter.
            match unsafe { self.adapter.receive(tag, region, slot as Ticket) } {
                Ok(()) => _ = self.inbox.vacant.pop(),
                Err(Snag::Busy) => return,
                Err(Snag::Refused) => return self.break_down(UNREGISTERED),
                Err(Snag::Failed(cause)) => return self.break_down(cause),
            }
        }
    }

    /// Handles the end of a receive. One that failed has no length.
    pub fn arrive(&mut self, slot: usize, len: Option<usize>) {
        self.inbox.buffers[slot].len = len.unwrap_or(0);
        if self.admit(slot).is_none() {
            self.inbox.vacant.push(slot);
        }
    }

    /// Gives something if the message stays in its slot.
    fn admit(&mut self, slot: usize) -> Option<()> {
        let Inbox { buffers, ready, early, .. } = &mut self.inbox;
        let message = &*buffers[slot].bytes();
        let (Label { secret, source, number, returned }, frames) = Label::split(message)?;
        let peer = self.peers.get_mut(source as usize).filter(|_| secret == self.setup.keys.secret)?;
        let (signal, lead) = (Signal::decode(number), number.wrapping_sub(peer.next_in));
        if if frames.is_empty() { signal.is_none() } else { lead >= WINDOW || !Frame::are_sound(frames) } {
            return None;
        }

        (peer.is_in_touch, peer.silence) = (true, 0);
        if returned.wrapping_sub(peer.regained) <= peer.spent.wrapping_sub(peer.regained) {
            peer.regained = returned;
        }
        if frames.is_empty() {
            self.heed(source, signal?);
            return None;
        }
        // A library has accepted a connection for the first message.
        if number == 0 {
            keep_connections_from_children();
        }
        if lead > 0 {
            early.entry((source, number)).or_insert_with(|| message.into());
            return None;
        }
        let mut next = Some(Body::Slot(slot));
        while let Some(body) = next {
            ready.push_back(Arrival { source, body, offset: Label::SIZE });
            peer.next_in = peer.next_in.wrapping_add(1);
            next =
                if early.is_empty() { None } else { early.remove(&(source, peer.next_in)).map(Body::Copy) };
        }
        Some(())
    }

    /// Gives packets to `taker` until it has had enough, and tells whether there was one.
    pub fn hand_over(&mut self, taker: &mut dyn Taker) -> bool {
        let (mut any, mut appetite) = (false, Appetite::More);
        while appetite == Appetite::More
            && let Some(Arrival { source, body, offset }) = self.inbox.ready.front_mut()
        {
            let (source, message) = match body {
                Body::Slot(slot) => (*source, &*self.inbox.buffers[*slot].bytes()),
                Body::Copy(bytes) => (*source, &**bytes),
            };
            let (header, payload, rest) = Frame::split(&message[*offset..]).expect("it was checked");
            let len = message.len();
            *offset = len - rest.len();
            let is_last = rest.is_empty();
            if header.kind != DELIVERED {
                (any, appetite) = (true, taker.take(Packet { source, header, payload }));
            } else if let Ok(target) = payload.try_into() {
                self.complete_exposure(source, target, header.wide as usize);
            }
            if is_last {
                self.retire(source, len);
            }
        }
        any
    }

    /// Lets go of the first message, and of its credit.
    fn retire(&mut self, source: Rank, len: usize) {
        if let Some(Arrival { body: Body::Slot(slot), .. }) = self.inbox.ready.pop_front() {
            self.inbox.vacant.push(slot);
        }
        let peer = &mut self.peers[source as usize];
        peer.freed = peer.freed.wrapping_add(cost(len));
        if peer.freed.wrapping_sub(peer.returned) >= WINDOW / 2 {
            self.signal(source, Signal::Here);
        }
    }
}
