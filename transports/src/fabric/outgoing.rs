//! Packets, between the call that sends them and the adapter.
//!
//! They gather in their peer's draft. A draft that lacks credit, or that the adapter is too busy for, stays
//! and gathers more; once it is full the link refuses. So nothing else is ever queued.

use std::mem::MaybeUninit;

use canele_base::{Rank, keep_connections_from_children};

use super::pool::Buffer;
use super::port::{Operation, Port};
use super::wire::{Frame, Keys, LIMITS, LONGEST_MESSAGE, Label, Signal, WINDOW, cost};
use crate::Header;

/// This many bytes leave without waiting for a flush.
const BURST: usize = 32 << 10;
/// A burst to more peers than this leaves in parts, which use the same buffers.
const DRAFTS: usize = 16;
/// How many buffers one peer can hold up, and how many of its receives we can.
const IN_FLIGHT: u8 = 8;

impl Port {
    /// As [`Link::send`](crate::Link::send).
    pub fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        if self.begun >= DRAFTS {
            self.flush();
        }
        // A program that only sends, to ever new peers, would otherwise take a buffer for each.
        if self.pool.is_spent() && self.peers[peer as usize].draft.is_none() {
            self.drive();
        }
        let is_taken = self.append(peer, header, len, fill);
        if is_taken && self.setup.flushes_each {
            self.flush();
        }
        is_taken
    }

    pub fn append(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        assert!(len <= LIMITS.packet, "a packet of {len} bytes is too long for its link");
        let held = |port: &Self| port.peers[peer as usize].draft.as_ref().map_or(0, |draft| draft.len);
        // What is already there should not wait for a long copy.
        if held(self) + len >= BURST {
            self.dispatch(peer);
            if held(self) + Frame::SIZE + len > LONGEST_MESSAGE {
                return false;
            }
        }
        let Some(mut draft) = self.peers[peer as usize].draft.take().or_else(|| self.begin(peer)) else {
            return false;
        };
        let (frame, room) = draft.extend(Frame::SIZE + len).split_at_mut(Frame::SIZE);
        frame.copy_from_slice(bytemuck::bytes_of(&Frame::new(header, len)));
        // SAFETY: the two types have one layout, and `fill` writes every byte.
        fill(unsafe { &mut *(std::ptr::from_mut(room) as *mut [MaybeUninit<u8>]) });
        self.peers[peer as usize].draft = Some(draft);
        if held(self) >= BURST {
            self.dispatch(peer);
        }
        true
    }

    fn begin(&mut self, peer: Rank) -> Option<Buffer> {
        self.begun += 1;
        self.list(peer);
        self.blank()
    }

    /// A buffer with room for a label.
    fn blank(&mut self) -> Option<Buffer> {
        let mut buffer = self.pool.take().map_err(|cause| self.break_down(cause)).ok()?;
        buffer.len = Label::SIZE;
        Some(buffer)
    }

    pub fn signal(&mut self, peer: Rank, signal: Signal) {
        let pending = &mut self.peers[peer as usize].signal;
        *pending = Some(signal).max(*pending);
        self.list(peer);
    }

    fn list(&mut self, rank: Rank) {
        let peer = &mut self.peers[rank as usize];
        peer.is_in_touch = true;
        if !std::mem::replace(&mut peer.is_listed, true) {
            self.waiting.push(rank);
        }
    }

    pub fn flush(&mut self) {
        self.dispatch_all();
        // A program that only sends must still learn of credit and of completions.
        if !self.waiting.is_empty() {
            self.drive();
        }
    }

    /// Sends all that can leave.
    #[inline]
    pub fn dispatch_all(&mut self) {
        if !self.notices.is_empty() {
            self.give_notices();
        }
        self.begun = 0;
        let mut place = 0;
        while let Some(&rank) = self.waiting.get(place) {
            self.dispatch(rank);
            let peer = &mut self.peers[rank as usize];
            peer.is_listed = peer.draft.is_some() || peer.signal.is_some();
            if peer.is_listed {
                place += 1;
            } else {
                self.waiting.swap_remove(place);
            }
        }
    }

    fn dispatch(&mut self, rank: Rank) {
        let Some(keys) = self.reach(rank).filter(|_| !self.peers[rank as usize].has_our_farewell) else {
            return self.dispatch_last(rank);
        };
        let peer = &mut self.peers[rank as usize];
        let (credit, number) = (WINDOW - peer.spent.wrapping_sub(peer.regained), peer.next_out);
        if let Some(draft) = peer.draft.take_if(|draft| cost(draft.len) <= credit) {
            let cost = cost(draft.len);
            let left = self.transmit(rank, keys, number, draft, IN_FLIGHT);
            let peer = &mut self.peers[rank as usize];
            peer.draft = left;
            if peer.draft.is_none() {
                (peer.spent, peer.next_out) = (peer.spent.wrapping_add(cost), number.wrapping_add(1));
                peer.signal.take_if(|signal| *signal == Signal::Here);
                self.ring();
            }
        }
        let peer = &self.peers[rank as usize];
        if let Some(signal) = peer.signal.filter(|&signal| signal != Signal::Farewell || peer.draft.is_none())
        {
            self.dispatch_signal(rank, keys, signal);
        }
    }

    /// A peer that has left wants no packets, but may be waiting for our farewell.
    #[cold]
    fn dispatch_last(&mut self, rank: Rank) {
        let peer = &mut self.peers[rank as usize];
        peer.signal.take_if(|signal| *signal != Signal::Farewell || peer.has_our_farewell);
        if let Some(draft) = peer.draft.take() {
            self.pool.give(draft);
        }
        if peer.signal.is_some() {
            match self.connect(rank) {
                Ok(keys) => self.dispatch_signal(rank, keys, Signal::Farewell),
                Err(_) => self.peers[rank as usize].signal = None,
            }
        }
    }

    fn dispatch_signal(&mut self, rank: Rank, keys: Keys, signal: Signal) {
        let Some(buffer) = self.blank() else { return };
        match self.transmit(rank, keys, signal as u16, buffer, 2 * IN_FLIGHT) {
            Some(buffer) => self.pool.give(buffer),
            None => {
                let peer = &mut self.peers[rank as usize];
                peer.signal = None;
                peer.has_our_farewell |= signal == Signal::Farewell;
            }
        }
    }

    /// Labels a message and hands it to the adapter, or else gives it back.
    fn transmit(
        &mut self,
        rank: Rank,
        keys: Keys,
        number: u16,
        mut buffer: Buffer,
        most: u8,
    ) -> Option<Buffer> {
        let (tag, peer) = (self.tag(keys, 0), &self.peers[rank as usize]);
        let label = Label { secret: keys.secret, source: self.setup.rank, number, returned: peer.freed };
        buffer.bytes()[..Label::SIZE].copy_from_slice(bytemuck::bytes_of(&label));
        let is_injected = buffer.len <= self.abilities.inject;
        let outcome = if is_injected {
            self.adapter.inject(rank, tag, buffer.bytes())
        } else if peer.in_flight < most {
            let ticket = self.next_ticket();
            // SAFETY: the buffer is kept with the operation until that completes.
            unsafe { self.adapter.send(rank, tag, buffer.region(buffer.len), ticket) }
        } else {
            return Some(buffer);
        };
        if !self.has_begun(rank, outcome) {
            return Some(buffer);
        }
        // A library connects for the first message.
        if number == 0 && buffer.len > Label::SIZE {
            keep_connections_from_children();
        }
        let peer = &mut self.peers[rank as usize];
        (peer.returned, self.has_sent) = (label.returned, true);
        if is_injected {
            self.pool.give(buffer);
        } else {
            peer.in_flight += 1;
            self.operations.insert(Operation::Message(rank, buffer));
        }
        None
    }
}
