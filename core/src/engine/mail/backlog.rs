//! The letters that wait for one peer's link, and the packets that the strategy makes of them.
//!
//! Whether a body is enclosed or offered is decided as its packet is made, so credit too goes to the most urgent.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bytemuck::{bytes_of, cast_slice};
use canele_base::settings::Strategy;
use canele_base::{Counter, Rank};

use super::letter::{Cover, LONGEST_BODY, Marks};
use crate::engine::operation::Stage;
use crate::engine::outbox::LONGEST_BATCH;
use crate::engine::wire::{self, OfferWords};
use crate::engine::{Engine, State, peer};
use crate::message::Request;
use crate::route::{self, Form};

pub(super) struct Letter {
    pub cover: Cover,
    pub front: Vec<u8>,
    /// The operation that sends its body.
    pub send: Request,
    pub priority: i32,
    pub is_synchronous: bool,
}

/// A session and a tag.
type Thread = (u32, u64);

/// Gives the most urgent letter, or the oldest of its thread if that is older.
#[derive(Default)]
struct Queue {
    by_thread: BTreeMap<(Thread, u64), Letter>,
    by_urgency: BTreeMap<(Reverse<i32>, u64), Thread>,
}

impl Queue {
    fn first(&self) -> Option<(&(Thread, u64), &Letter)> {
        self.by_thread.range((*self.by_urgency.first_key_value()?.1, 0)..).next()
    }

    fn pop(&mut self) -> Option<Letter> {
        let &(thread, stamp) = self.first()?.0;
        let letter = self.by_thread.remove(&(thread, stamp))?;
        self.by_urgency.remove(&(Reverse(letter.priority), stamp));
        Some(letter)
    }
}

/// A letter whose form is settled.
struct Sealed {
    letter: Letter,
    offer: Option<OfferWords>,
}

impl Sealed {
    /// All but an enclosed body.
    fn pieces(&self) -> [&[u8]; 3] {
        [bytes_of(&self.letter.cover), cast_slice(self.offer.as_slice()), &self.letter.front]
    }

    fn len(&self) -> usize {
        self.pieces().iter().map(|piece| piece.len()).sum::<usize>() + self.letter.cover.body()
    }
}

#[derive(Default)]
pub(in crate::engine) struct Backlog {
    queue: Queue,
    /// The next packet, which nothing overtakes.
    sealed: Vec<Sealed>,
    /// If that is one letter that no packet holds, its bytes, and how many of them have left.
    spill: Option<(Vec<u8>, usize)>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.queue.by_thread.is_empty()
    }

    pub(super) fn push(&mut self, letter: Letter, stamp: u64) {
        let thread = (letter.cover.space, letter.cover.tag);
        self.queue.by_urgency.insert((Reverse(letter.priority), stamp), thread);
        self.queue.by_thread.insert((thread, stamp), letter);
    }

    /// Marks the letter of `send` as [pressing](Marks::PRESSING), and tells whether it is still here.
    pub(super) fn press(&mut self, send: Request) -> bool {
        let sealed = self.sealed.iter_mut().map(|sealed| &mut sealed.letter);
        let found = sealed.chain(self.queue.by_thread.values_mut()).find(|letter| letter.send == send);
        found.map(|letter| letter.cover = letter.cover.marked(Marks::PRESSING)).is_some()
    }
}

impl Engine {
    /// Sends the letters that the link has room for, and tells whether that was anything.
    pub(in crate::engine) fn flush_letters(&mut self, peer: Rank, backlog: &mut Backlog) -> bool {
        let mut worked = false;
        while !backlog.is_empty() {
            if backlog.sealed.is_empty() {
                self.state.seal_packet(peer, backlog);
            }
            if !self.emit_letters(peer, backlog) {
                break;
            }
            worked = true;
            if backlog.spill.is_none() {
                self.state.have_left(&mut backlog.sealed);
            }
        }
        worked
    }

    /// Tells whether a packet has left.
    fn emit_letters(&mut self, peer: Rank, Backlog { sealed, spill, .. }: &mut Backlog) -> bool {
        if let Some((bytes, gone)) = spill {
            let rest = &bytes[*gone..];
            let piece = &rest[..rest.len().min(self.state.peers[peer as usize].limits.packet)];
            let is_last = piece.len() == rest.len();
            let sent =
                self.links.send(peer, wire::letters(is_last), piece.len(), |room| _ = wire::put(room, piece));
            *gone += if sent { piece.len() } else { 0 };
            spill.take_if(|_| sent && is_last);
            return sent;
        }
        let operations = &self.state.operations;
        self.links.send(peer, wire::letters(true), sealed.iter().map(Sealed::len).sum(), |mut room| {
            for each in sealed.iter() {
                let body;
                (body, room) =
                    each.pieces().into_iter().fold(room, wire::put).split_at_mut(each.letter.cover.body());
                if !body.is_empty() {
                    operations[each.letter.send].memory.host().pack(0, body);
                }
            }
        })
    }
}

impl State {
    fn seal_packet(&mut self, peer: Rank, Backlog { queue, sealed, spill }: &mut Backlog) {
        let packet = self.peers[peer as usize].limits.packet;
        let shared = if self.strategy == Strategy::Default { 0 } else { packet.min(LONGEST_BATCH) };
        let mut len = 0;
        while let Some((&(_, stamp), letter)) = queue.first() {
            let send = &self.operations[letter.send];
            let (front, body) = (size_of::<Cover>() + letter.front.len(), send.unsettled);
            let is_enclosed = !letter.is_synchronous
                && send.memory.device().is_none()
                && self.may_enclose(peer, front, body);
            len += front + if is_enclosed { body } else { size_of::<OfferWords>() };
            if len > shared && !sealed.is_empty() {
                break;
            }
            let mut letter = queue.pop().expect("it has a first");
            let offer = (!is_enclosed).then(|| self.make_offer(letter.send).words());
            letter.cover = if is_enclosed {
                self.enclose(peer, letter.cover, body)
            } else {
                letter
                    .cover
                    .marked(Marks::OFFERED | self.mail.admission.offer(letter.send, letter.priority, stamp))
            };
            sealed.push(Sealed { letter, offer });
        }
        if let [only] = &sealed[..]
            && only.len() > packet
        {
            *spill = Some((only.pieces().concat(), 0));
        }
    }

    /// Whether a body in host memory may follow `front` bytes in their packet. The rule is that of eager messages.
    pub(super) fn may_enclose(&self, peer: Rank, front: usize, body: usize) -> bool {
        let peer = &self.peers[peer as usize];
        let is_small = body < peer.eager_below
            || (body <= peer.eager_on_host[Form::Run as usize] as usize
                && peer.credit >= peer::cost(body) + self.window / 2);
        is_small && peer::cost(body) <= peer.credit && front + body <= peer.limits.packet.min(LONGEST_BODY)
    }

    /// Pays for a body that may be enclosed.
    pub(super) fn enclose(&mut self, peer: Rank, cover: Cover, body: usize) -> Cover {
        let peer = &mut self.peers[peer as usize];
        peer.credit -= peer::cost(body);
        self.counters[route::eager(size_of::<Cover>() + body, &peer.limits).counter()] += 1;
        cover.enclosing(body)
    }

    fn have_left(&mut self, sealed: &mut Vec<Sealed>) {
        self.counters[Counter::Aggregated] += if sealed.len() > 1 { sealed.len() as u64 } else { 0 };
        for Sealed { letter, offer } in sealed.drain(..) {
            match offer {
                Some(_) => self.operations[letter.send].stage = Stage::Offered,
                None => self.operations.finish(letter.send),
            }
        }
    }
}
