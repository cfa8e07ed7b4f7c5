//! The sending end of long transfers. It sends what the receiver asks for, in the way that is asked.

use std::collections::VecDeque;
use std::io;

use canele_base::Rank;
use slab::Slab;

use super::lanes::immediate;
use super::note::{Kind, Note, Notes, checksum};
use super::socket::Socket;
use crate::fabric::adapter::Ticket;
use crate::verbs::device::Part;
use crate::verbs::inbox::Inbox;

/// Fewer datagrams are copied sooner than a lane is granted.
const FEWEST_FOR_A_LANE: u32 = 4;
const LONGEST_COPY: u32 = 32 << 10;

struct Delivery {
    peer: Rank,
    bytes: Part,
    ticket: Ticket,
    /// The device is done with the bytes once this many of the socket's sends have ended.
    last_send: u64,
}

#[derive(Default)]
pub(super) struct Deliveries {
    all: Slab<Delivery>,
    /// The grants to act on, each with the place of its next datagram.
    rounds: VecDeque<(Note, u32)>,
    /// The ranges to copy. They wait here for room in their streams.
    copies: VecDeque<(Rank, Note)>,
    /// Those that their receivers have whole.
    had: Vec<usize>,
    is_checked: bool,
}

impl Deliveries {
    pub fn new(is_checked: bool) -> Self {
        Self { is_checked, ..Self::default() }
    }

    /// Gives the offer to send. A lane takes only full datagrams: a longer one in a short place would break it.
    ///
    /// # Safety
    /// The bytes must be host memory, and be left alone until the completion.
    pub unsafe fn open(&mut self, peer: Rank, bytes: Part, intake: u32, mtu: u32, ticket: Ticket) -> Note {
        let delivery = self.all.insert(Delivery { peer, bytes, ticket, last_send: 0 }) as u32;
        let start = if bytes.len / mtu < FEWEST_FOR_A_LANE { 0 } else { bytes.len - bytes.len % mtu };
        let mut offer = Note { intake, delivery, start, end: bytes.len, ..Note::default() };
        if self.is_checked {
            // SAFETY: the caller vouches for the bytes.
            (offer.is_checked, offer.checksum) = (1, unsafe { checksum(bytes, bytes.len) });
        }
        self.wanted(peer, offer);
        offer
    }

    /// Gives something if a note is about a delivery to `peer`, and keeps within it.
    fn check(&self, peer: Rank, note: Note) -> Option<()> {
        let delivery = self.all.get(note.delivery as usize)?;
        (delivery.peer == peer && note.end <= delivery.bytes.len).then_some(())
    }

    pub fn granted(&mut self, peer: Rank, note: Note) -> Option<()> {
        self.check(peer, note).map(|()| self.rounds.push_back((note, 0)))
    }

    pub fn wanted(&mut self, peer: Rank, note: Note) -> Option<()> {
        self.check(peer, note).map(|()| self.copies.extend((note.len() > 0).then_some((peer, note))))
    }

    pub fn had(&mut self, peer: Rank, note: Note) -> Option<()> {
        self.check(peer, note)?;
        // Repeated datagrams can fill a lane, and so end its round, before the last has left.
        self.rounds.retain(|(round, _)| round.delivery != note.delivery);
        self.had.push(note.delivery as usize);
        Some(())
    }

    /// Posts the datagrams of granted rounds, while the socket has room.
    pub fn launch(&mut self, socket: &mut Socket, notes: &mut Notes) -> io::Result<()> {
        while socket.has_room()
            && let Some((grant, place)) = self.rounds.front_mut()
        {
            let Delivery { peer, bytes, last_send, .. } = &mut self.all[grant.delivery as usize];
            let mtu = socket.mtu(*peer) as u32;
            let start = grant.start + *place * mtu;
            let part =
                Part { address: bytes.address + u64::from(start), len: mtu.min(grant.end - start), ..*bytes };
            let is_last = start + part.len == grant.end;
            // SAFETY: the part is within the delivery, which is not completed before this send has ended.
            unsafe {
                socket.post(*peer, part, Some((grant.lane, immediate(grant.serial, *place))), is_last)
            }?;
            (*last_send, *place) = (socket.posted, *place + 1);
            if is_last {
                notes.push_back((*peer, Kind::Sent, *grant));
                self.rounds.pop_front();
            }
        }
        Ok(())
    }

    /// The next copy for a peer whose stream has room, as a whole message.
    pub fn next_copy(&mut self, has_room: impl Fn(Rank) -> bool) -> Option<(Rank, Vec<u8>)> {
        let place = self.copies.iter().position(|&(peer, _)| has_room(peer))?;
        let (peer, rest) = &mut self.copies[place];
        let (peer, note) = (*peer, rest.about(rest.start..rest.start + rest.len().min(LONGEST_COPY)));
        rest.start = note.end;
        if rest.len() == 0 {
            self.copies.remove(place);
        }
        let start = self.all[note.delivery as usize].bytes.address + u64::from(note.start);
        // SAFETY: the range is within the delivery, which lasts until the peer has had it.
        let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, note.len() as usize) };
        Some((peer, [bytemuck::bytes_of(&note), bytes].concat()))
    }

    /// Completes those that neither the peer nor the device needs any more.
    pub fn retire(&mut self, socket: &Socket, inbox: &mut Inbox) {
        self.had.retain(|&key| {
            let is_over = socket.has_sent(self.all[key].last_send);
            if is_over {
                let Delivery { bytes, ticket, .. } = self.all.remove(key);
                inbox.complete(ticket, bytes.len as usize);
            }
            !is_over
        });
    }
}
