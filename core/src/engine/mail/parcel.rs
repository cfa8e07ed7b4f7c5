//! What a receiver keeps of a letter, until it is stored and has been sent on.
//!
//! An offered body goes straight to its receive's buffer, and a relay sends it on from there. But a relay must not wait
//! for its own program, so if it has no buffer ready it *unloads* the body into the parcel.

use canele_base::{Error, Rank, Result};

use super::Part;
use super::exchange::Events;
use super::letter::{Marks, Opened};
use super::notices::Arrival;
use super::receive::Target;
use super::send::Contents;
use crate::buffer::Address;
use crate::engine::State;
use crate::engine::operation::{Heir, Role, Stage};
use crate::engine::receive::{Content, unreadable};
use crate::engine::wire::{Control, Offer};
use crate::mail::Data;
use crate::memory::Memory;
use crate::message::{Envelope, Request, Status};
use crate::packed::zeroed;

/// The most that is stored in one step. More goes as a message to this process, in bounded ones.
pub(super) const LONGEST_STORE: usize = 256 << 10;

pub(super) struct Parcel {
    from: Envelope,
    /// The peer that has sent it here.
    pub carrier: Rank,
    marks: Marks,
    len: usize,
    head: usize,
    /// The head, and the body once that is here. They do not move while a part uses them.
    bytes: Vec<u8>,
    body: Body,
    /// The length of an enclosed body, whose credit is owed.
    enclosed: Option<usize>,
    error: Option<Error>,
    place: Place,
    depth: u32,
    /// The route that it has yet to be sent on.
    onward: Vec<u8>,
    pub forwards: u32,
}

enum Body {
    Offered(Offer),
    Unloading,
    /// On its way to this part of the receive's buffer.
    Landing(Data),
    Landed(Data),
    Here,
}

#[derive(Clone, Copy)]
enum Place {
    Early,
    Shelved { stamp: u64 },
    With { receive: usize },
}

impl Parcel {
    pub fn new(from: Envelope, carrier: Rank, letter: &Opened<'_>) -> Self {
        let (marks, route) = (letter.cover.marks(), letter.route.as_ref());
        Self {
            from,
            carrier,
            marks,
            len: letter.len(),
            head: letter.cover.head as usize,
            bytes: letter.bytes.into(),
            body: letter.offer.map_or(Body::Here, Body::Offered),
            enclosed: letter.offer.is_none().then(|| letter.cover.body()),
            error: marks.contains(Marks::LOST).then(|| unreadable(carrier)),
            place: Place::Early,
            depth: route.map_or(0, |route| route.depth),
            onward: route.map_or_else(Vec::new, |route| route.onward.into()),
            forwards: 0,
        }
    }

    pub fn shelve(&mut self, stamp: u64) -> Arrival {
        self.place = Place::Shelved { stamp };
        Arrival { from: self.from, len: self.len, head: self.head, stamp }
    }

    /// What is told of it, while it is shelved.
    pub fn arrival(&self) -> Option<Arrival> {
        let Place::Shelved { stamp } = self.place else { return None };
        Some(Arrival { from: self.from, len: self.len, head: self.head, stamp })
    }

    /// How many of its bytes are here.
    pub fn kept(&self) -> usize {
        self.bytes.len()
    }

    /// Gives its envelope and length.
    pub fn give_to(&mut self, receive: usize) -> (Envelope, usize) {
        self.place = Place::With { receive };
        (self.from, self.len)
    }

    /// Its first bytes, if they have come.
    pub fn first(&self, len: usize) -> Option<Result<Vec<u8>>> {
        let len = len.min(self.len);
        if len > self.head && !matches!(self.body, Body::Here) {
            return None;
        }
        Some(self.error.clone().filter(|_| len > self.head).map_or_else(|| Ok(self.bytes[..len].into()), Err))
    }

    /// Its bytes, for a part that ends before it is discarded.
    fn data(&mut self) -> Data {
        // SAFETY: a parcel outlives its parts, and only the one that unloads it writes.
        Data::bytes(unsafe { Address::new(self.bytes.as_mut_ptr()) }, self.bytes.len())
    }
}

impl State {
    /// Does for a parcel whatever can be done now.
    pub(super) fn tend(&mut self, key: usize) {
        let parcel = &self.mail.parcels[key];
        let receive = if let Place::With { receive } = parcel.place { Some(receive) } else { None };
        let exchange = receive.map(|receive| &self.mail.exchanges[receive]);
        let target = exchange.and_then(|exchange| exchange.target.as_ref());
        match (&parcel.body, receive.zip(target)) {
            (&Body::Offered(offer), Some((receive, target))) => {
                let is_enough = parcel.onward.is_empty() || target.end() >= parcel.len;
                if is_enough && target.start <= parcel.head {
                    self.land(key, receive, offer)
                } else {
                    self.unload(key)
                }
            }
            (Body::Offered(_), None) => {
                // A listener that is about to hear of the match may well give a buffer.
                let may_get_one = exchange
                    .is_some_and(|exchange| exchange.is_due && exchange.asked.contains(Events::MATCHED));
                if parcel.marks.contains(Marks::PRESSING) && !may_get_one {
                    self.unload(key);
                }
            }
            (Body::Unloading | Body::Landing(_), _) => {}
            (Body::Here | Body::Landed(_), waiting) => {
                let waiting = waiting.map(|(receive, _)| receive);
                self.forward(key);
                waiting.into_iter().for_each(|receive| self.hand_over(key, receive));
                receive.into_iter().for_each(|receive| self.review(receive));
            }
        }
    }

    /// Has the body come straight to the receive's buffer.
    fn land(&mut self, key: usize, receive: usize, offer: Offer) {
        let (head, len) = (self.mail.parcels[key].head, self.mail.parcels[key].len);
        let Target { data, start } = self.mail.exchanges[receive].target.as_ref().expect("it has a target");
        let rest = data.part(head - start..data.len());
        // Whoever it is for besides must still get it, and the receive meets the error again.
        let Ok(memory) = self.locate_data(&rest) else { return self.unload(key) };
        let Target { data, start } = self.fit(receive);
        let bytes = std::mem::take(&mut self.mail.parcels[key].bytes);
        self.store_letter(receive, &bytes, &Target { data: data.part(0..head - start), start });
        let parcel = &mut self.mail.parcels[key];
        let landed = if parcel.onward.is_empty() { Data::EMPTY } else { rest.part(0..len - head) };
        (parcel.bytes, parcel.body) = (bytes, Body::Landing(landed));
        self.mail.exchanges[receive].parts += 1;
        self.fetch_body(key, offer, memory);
    }

    /// Has a body that is still with its sender come into the parcel.
    pub(super) fn unload(&mut self, key: usize) {
        let parcel = &mut self.mail.parcels[key];
        let Body::Offered(offer) = parcel.body else { return };
        match zeroed(parcel.len) {
            Ok(mut whole) => {
                whole[..parcel.head].copy_from_slice(&parcel.bytes);
                parcel.bytes = whole;
            }
            Err(error) => parcel.error = Some(error),
        }
        parcel.body = Body::Unloading;
        let memory = parcel.data().part(parcel.head..parcel.len).with_buffer(Memory::on_host);
        self.fetch_body(key, offer, memory);
    }

    pub(in crate::engine) fn hear_press(&mut self, carrier: Rank, send: Request) {
        let is_meant = |parcel: &Parcel| {
            parcel.carrier == carrier && matches!(parcel.body, Body::Offered(offer) if offer.send == send)
        };
        if let Some((key, _)) = self.mail.parcels.iter().find(|(_, parcel)| is_meant(parcel)) {
            self.unload(key);
        }
    }

    fn fetch_body(&mut self, key: usize, offer: Offer, memory: Memory) {
        let Parcel { carrier, marks, from, .. } = self.mail.parcels[key];
        let receive = self.operations.add(Role::Receive, Stage::Posted, memory, carrier);
        self.operations[receive].label(&from);
        self.begin_part(receive, Part::Body(key));
        if marks.contains(Marks::DEFERRED) {
            self.mail.deferred.insert(receive, (carrier, offer));
            self.tell(carrier, Control::Ready { send: offer.send, receive });
        } else {
            self.accept(receive, carrier, offer);
        }
    }

    pub(in crate::engine) fn hear_admitted(&mut self, receive: Request) {
        let (carrier, offer) = self.mail.deferred.remove(&receive).expect("it has asked");
        self.accept(receive, carrier, offer);
    }

    fn accept(&mut self, receive: Request, peer: Rank, offer: Offer) {
        let operation = &self.operations[receive];
        let label = Envelope { space: operation.space, peer, tag: operation.status.tag };
        let label = operation.is_labelled.then_some(label);
        self.deliver_content(
            receive,
            Envelope { space: Envelope::RESERVED_SPACE, peer, tag: 0 },
            &Content::Offer(offer),
        );
        // That envelope is nobody's.
        self.operations[receive].is_labelled = false;
        label.inspect(|label| self.operations[receive].label(label));
    }

    pub(super) fn end_body(&mut self, key: usize, status: Status) {
        let parcel = &mut self.mail.parcels[key];
        parcel.error = parcel.error.take().or(status.error);
        if let (Body::Landing(data), Place::With { receive }) = (&parcel.body, parcel.place) {
            let exchange = &mut self.mail.exchanges[receive];
            (exchange.parts, exchange.status.route) = (exchange.parts - 1, status.route);
            exchange.fail(parcel.error.clone());
            parcel.body = Body::Landed(data.clone());
        } else {
            parcel.body = Body::Here;
        }
        self.tend(key);
    }

    /// Sends a parcel on, unless that has been done.
    fn forward(&mut self, key: usize) {
        let parcel = &mut self.mail.parcels[key];
        if parcel.onward.is_empty() {
            return;
        }
        let body = match &parcel.body {
            Body::Landed(data) => data.clone(),
            _ => parcel.data().part(parcel.head..parcel.len),
        };
        let (route, head) = (std::mem::take(&mut parcel.onward), parcel.bytes[..parcel.head].to_vec());
        let (from, depth) = (parcel.from, parcel.depth);
        let contents = Contents { head: &head, body: parcel.error.is_none().then_some(&body) };
        self.branch(from, depth, &route, contents, Part::Forward(key));
    }

    /// Serves a receive from the parcel's own bytes.
    fn hand_over(&mut self, key: usize, receive: usize) {
        let parcel = &mut self.mail.parcels[key];
        if let error @ Some(_) = parcel.error.clone() {
            self.mail.exchanges[receive].fail(error);
            self.fit(receive);
        } else if parcel.len <= LONGEST_STORE {
            let bytes = std::mem::take(&mut parcel.bytes);
            self.take_whole(receive, &bytes);
            self.mail.parcels[key].bytes = bytes;
        } else {
            let (source, target) = (parcel.data(), self.fit(receive));
            self.copy_letter(receive, &source.part(target.start..target.end()), &target.data);
        }
    }

    /// Stores the first bytes of a letter, as far as they fit.
    pub(super) fn store_letter(&mut self, receive: usize, bytes: &[u8], target: &Target) {
        let Some(bytes) =
            bytes.get(target.start..bytes.len().min(target.end())).filter(|bytes| !bytes.is_empty())
        else {
            return;
        };
        match self.locate_data(&target.data) {
            Err(error) => self.mail.exchanges[receive].fail(Some(error)),
            Ok(memory) if memory.device().is_none() => memory.host().unpack(0, bytes),
            Ok(memory) => {
                let store = self.operations.add(Role::Receive, Stage::Posted, memory, self.rank);
                self.begin_part(store, Part::Of(receive));
                self.store(store, bytes);
            }
        }
    }

    /// Copies from the host, as a message to this process.
    fn copy_letter(&mut self, receive: usize, source: &Data, target: &Data) {
        let memory = match self.locate_data(target) {
            Ok(memory) => memory,
            Err(error) => return self.mail.exchanges[receive].fail(Some(error)),
        };
        let source = source.with_buffer(Memory::on_host);
        let send = self.operations.add(Role::Send, Stage::Offered, source, self.rank);
        self.operations[send].heir = Heir::Nobody;
        let (offer, store) =
            (self.make_offer(send), self.operations.add(Role::Receive, Stage::Posted, memory, self.rank));
        self.begin_part(store, Part::Of(receive));
        self.accept(store, self.rank, offer);
    }

    /// Drops a parcel that has been stored, unless it is still being sent on, and tells whether it has.
    pub(super) fn discard(&mut self, key: usize) -> bool {
        if self.mail.parcels[key].forwards > 0 {
            return false;
        }
        let Parcel { carrier, enclosed, .. } = self.mail.parcels.remove(key);
        enclosed.into_iter().for_each(|len| self.repay(carrier, len));
        true
    }
}
