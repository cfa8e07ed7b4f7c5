//! Starts sends, and takes them back.

use canele_base::{Counter, Result};
use canele_datatype::Stores;

use super::operation::{Role, Stage};
use super::outbox::Message;
use super::wire::{self, Control};
use super::{Engine, peer};
use crate::buffer::{Buffer, HostBuffer};
use crate::memory::Memory;
use crate::message::{Envelope, Mode, Request};
use crate::route::{self, Form, Route};

impl Engine {
    /// Starts a send. A small one usually ends at once, and gives [`Request::DONE`].
    #[inline(always)]
    pub fn start_send(&mut self, buffer: Buffer<'_>, to: Envelope, mode: Mode) -> Result<Request> {
        if let Some(residence) = self.unless_on_host(buffer)? {
            return self.locate_and_send(buffer.within(&residence), to, mode);
        }
        if mode != Mode::Synchronous && self.send_at_once(HostBuffer::new(buffer), to) {
            return Ok(Request::DONE);
        }
        self.locate_and_send(buffer.on_host(), to, mode)
    }

    /// The small-message path. It makes no request, no allocation and no system call.
    #[inline(always)]
    fn send_at_once(&mut self, buffer: HostBuffer<'_>, to: Envelope) -> bool {
        let Some(peer) = self.state.peers.get_mut(to.peer as usize) else { return false };
        let len = buffer.len();
        let sent = len < peer.eager_below.min(Stores::MATTER_FROM)
            && peer::cost(len) <= peer.credit
            && !peer.is_held
            && self.links.send(
                to.peer,
                wire::eager(&to),
                len,
                #[inline(always)]
                |room| buffer.pack(0, room),
            );
        if sent {
            peer.credit -= peer::cost(len);
            let route = route::eager(len, &peer.limits);
            self.state.counters[route.counter()] += 1;
            if route == Route::Eager {
                self.links.prepare(to.peer, len);
            }
        }
        sent
    }

    #[inline(never)]
    fn locate_and_send(&mut self, buffer: Buffer<'_>, to: Envelope, mode: Mode) -> Result<Request> {
        let memory = self.locate(buffer)?;
        self.traced(buffer, |engine| engine.send_located(memory, to, mode))
    }

    #[inline(always)]
    pub(crate) fn send_located(&mut self, memory: Memory, to: Envelope, mode: Mode) -> Result<Request> {
        self.state.check(to.peer)?;
        self.connect(to.peer)?;
        let start = self.state.trace_departure(&memory);
        self.state.counters[Counter::DeviceSends] += u64::from(memory.device().is_some());
        let (peer, len) = (&self.state.peers[to.peer as usize], memory.len());
        let form = match memory.buffer().layout() {
            Some(_) => Form::Sparse,
            None if mode == Mode::Overlapped => Form::OverlappedRun,
            None => Form::Run,
        };
        // In an exchange an offer often comes before its receive, and a head would be written for nothing.
        let has_head = form != Form::OverlappedRun || peer.limits.is_network;
        // Half the credit is kept for short messages, whose senders may count on not waiting.
        let has_credit_to_spare = peer.credit >= peer::cost(len) + self.state.window / 2;
        let on_host =
            peer.eager_on_host[if has_credit_to_spare { form } else { Form::Sparse } as usize] as usize;
        let is_small = len < peer.eager_below || (len <= on_host && memory.device().is_none());
        let send = if mode == Mode::Synchronous || !is_small {
            self.offer(memory, to, has_head)
        } else if peer::cost(len) > peer.credit && !self.find_credit(to.peer, peer::cost(len))? {
            self.count(Counter::OutOfCredit);
            self.offer(memory, to, has_head)
        } else {
            self.send_eagerly(memory, to)
        };
        Ok(self.state.trace_send(send, start, to, len))
    }

    #[inline(always)]
    fn send_eagerly(&mut self, memory: Memory, to: Envelope) -> Request {
        let len = memory.len();
        let route = route::eager(len, &self.state.peers[to.peer as usize].limits);
        if let Some(explainer) = &mut self.state.explainer {
            explainer.note("sends", &memory, route, to.peer);
        }
        let request = match memory.device() {
            Some(_) => self.state.fetch(memory, to.peer),
            None if self.send_at_once(memory.host(), to) => return Request::DONE,
            None if len >= Stores::MATTER_FROM && self.send_whole(memory.host(), to) => return Request::DONE,
            None => self.state.operations.add(Role::Send, Stage::Queued, memory, to.peer),
        };
        self.state.peers[to.peer as usize].credit -= peer::cost(len);
        self.count(route.counter());
        self.state.operations[request].label(&to);
        self.state.hold(to.peer, Message::Eager(request, to));
        request
    }

    /// Sends a longer eager message from host memory, for which there is credit.
    #[inline(never)]
    fn send_whole(&mut self, buffer: HostBuffer<'_>, to: Envelope) -> bool {
        let (peer, len) = (&mut self.state.peers[to.peer as usize], buffer.len());
        let stores = if peer.limits.is_network { Stores::Plain } else { self.state.stores };
        let (header, is_by_ring) = (wire::eager(&to), !self.links.has_shuttle(to.peer));
        let sent = !peer.is_held
            && match buffer.bytes(0, len).filter(|_| peer.limits.is_network) {
                Some(bytes) => self.links.link(to.peer).send_bytes(to.peer, header, bytes),
                None => self.links.send_by_shuttle(to.peer, header, len, |room| {
                    buffer.pack_by(stores, 0, room, &mut self.packer)
                }),
            };
        if sent {
            peer.credit -= peer::cost(len);
            self.count(Counter::Eager);
            if is_by_ring && stores == Stores::Plain {
                self.links.prepare(to.peer, len);
            }
        }
        sent
    }

    #[inline(never)]
    fn offer(&mut self, memory: Memory, to: Envelope, has_head: bool) -> Request {
        let send = self.state.operations.add(Role::Send, Stage::Offered, memory, to.peer);
        self.state.operations[send].label(&to);
        let offer = self.state.make_offer(send);
        if self.emit_in_order(to.peer, offer.encode(&to)) && has_head {
            self.send_head(send);
        }
        send
    }

    /// The record follows the offer, and precedes any later offer that has the same request.
    pub(super) fn cancel_send(&mut self, send: Request) {
        self.emit_in_order(self.state.operations[send].peer(), Control::Cancel(send).encode());
    }

    /// Tells whether the record has left already.
    fn emit_in_order(&mut self, peer: u32, record: wire::Encoded) -> bool {
        let has_left = !self.state.peers[peer as usize].is_held && self.emit(peer, record);
        if !has_left {
            self.state.hold(peer, Message::Record(record));
        }
        has_left
    }
}
