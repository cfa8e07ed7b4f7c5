//! Starts receives and probes, and hands messages to the receives that they match.

use canele_base::{Counter, Error, ErrorKind, Rank, Result};
use smallvec::SmallVec;

use super::operation::{Role, Stage};

use super::wire::Offer;
use super::{Engine, State};
use crate::buffer::Buffer;
use crate::memory::Memory;
use crate::message::{Envelope, Pattern, Request, Status};
use crate::route::Route;

/// A payload that is short on every link, and is kept without an allocation.
const SHORT: usize = 48;

pub(super) type Payload = SmallVec<[u8; SHORT]>;

/// What has come of a message that no receive has taken.
pub(super) enum Content {
    Bytes(Payload),
    Offer(Offer),
    /// Nothing, since the sender failed.
    Lost,
}

impl Content {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Offer(offer) => offer.len,
            Self::Lost => 0,
        }
    }
}

/// A message that only [`Engine::receive_claimed`] can receive.
pub struct Claimed(Box<(Envelope, Content)>);

impl Claimed {
    /// What a probe would have told of it.
    pub fn status(&self) -> Status {
        probed(&self.0)
    }
}

/// The route by which so many bytes have come whole.
#[inline(always)]
pub(super) fn route_of(len: usize) -> Route {
    if len <= SHORT { Route::Short } else { Route::Eager }
}

fn probed((envelope, content): &(Envelope, Content)) -> Status {
    Status { source: envelope.peer, tag: envelope.tag, len: content.len(), ..Status::default() }
}

impl Engine {
    /// Starts a receive. The request is never [`Request::DONE`].
    #[inline(always)]
    pub fn start_receive(&mut self, buffer: Buffer<'_>, from: Pattern) -> Result<Request> {
        match self.unless_on_host(buffer)? {
            Some(residence) => self.post_elsewhere(buffer.within(&residence), from),
            None => self.post(buffer.on_host(), from),
        }
    }

    /// [`post`](Self::post), out of the way of the host's path.
    #[inline(never)]
    pub(super) fn post_elsewhere(&mut self, buffer: Buffer<'_>, from: Pattern) -> Result<Request> {
        self.traced(buffer, |engine| engine.post(buffer, from))
    }

    #[inline(always)]
    pub(super) fn post(&mut self, buffer: Buffer<'_>, from: Pattern) -> Result<Request> {
        self.state.check(from.source.unwrap_or(0))?;
        let memory = self.locate(buffer)?;
        Ok(self.receive_located(memory, from))
    }

    #[inline(always)]
    pub(crate) fn receive_located(&mut self, memory: Memory, from: Pattern) -> Request {
        let state = &mut self.state;
        let receive = state.operations.add(Role::Receive, Stage::Posted, memory, 0);
        match state.arrived.take(&from) {
            None => state.posted.push(from, receive),
            Some((envelope, content)) => {
                state.deliver_content(receive, envelope, &content);
                self.hurry(envelope.peer);
            }
        }
        receive
    }

    /// The message that a receive of this pattern would take now.
    pub fn probe(&mut self, from: Pattern) -> Option<Status> {
        self.state.arrived.peek(&from).map(probed)
    }

    /// Takes that message out of matching.
    pub fn claim(&mut self, from: Pattern) -> Option<Claimed> {
        self.state.arrived.take(&from).map(|message| Claimed(Box::new(message)))
    }

    /// Starts to receive a claimed message. If the buffer is refused, the message comes back.
    pub fn receive_claimed(
        &mut self,
        buffer: Buffer<'_>,
        message: Claimed,
    ) -> Result<Request, (Error, Claimed)> {
        let (envelope, content) = &*message.0;
        match self.state.check(envelope.peer).and_then(|()| self.locate(buffer)) {
            Err(error) => Err((error, message)),
            Ok(memory) => {
                let receive = self.state.operations.add(Role::Receive, Stage::Posted, memory, 0);
                self.state.deliver_content(receive, *envelope, content);
                self.hurry(envelope.peer);
                Ok(receive)
            }
        }
    }
}

impl State {
    /// Tells whether a receive took it.
    #[inline(always)]
    pub(super) fn arrive_eager(&mut self, envelope: Envelope, bytes: &[u8]) -> bool {
        let receive = self.posted.take(&envelope);
        match receive {
            Some(receive) => self.deliver(receive, envelope, bytes),
            None => self.keep(envelope.space, envelope.peer, envelope.tag, bytes),
        }
        receive.is_some()
    }

    #[inline(never)]
    fn keep(&mut self, space: u32, peer: Rank, tag: u64, bytes: &[u8]) {
        let envelope = Envelope { space, peer, tag };
        if self.is_note(&envelope) {
            return self.arrive_note(envelope, Content::Bytes(SmallVec::from_slice(bytes)));
        }
        self.counters[Counter::Unexpected] += 1;
        if let Content::Bytes(kept) = self.arrived.push(envelope, Content::Bytes(SmallVec::new())) {
            kept.reserve_exact(bytes.len());
            kept.extend_from_slice(bytes);
        }
    }

    pub(super) fn arrive_offer(&mut self, envelope: Envelope, offer: Offer) {
        self.peers[envelope.peer as usize].head_for = None;
        if let Some(receive) = self.posted.take(&envelope) {
            return self.deliver_offer(receive, envelope, offer, true);
        }
        if self.is_note(&envelope) {
            return self.arrive_note(envelope, Content::Offer(offer));
        }
        self.counters[Counter::Unexpected] += 1;
        self.arrived.push(envelope, Content::Offer(offer));
    }

    pub(super) fn arrive_lost(&mut self, envelope: Envelope) {
        match self.posted.take(&envelope) {
            Some(receive) => self.deliver_content(receive, envelope, &Content::Lost),
            None => _ = self.arrived.push(envelope, Content::Lost),
        }
    }

    #[inline(never)]
    pub(super) fn deliver_content(&mut self, receive: Request, envelope: Envelope, content: &Content) {
        match content {
            Content::Bytes(bytes) => self.deliver(receive, envelope, bytes),
            Content::Offer(offer) => self.deliver_offer(receive, envelope, *offer, false),
            Content::Lost => {
                self.operations.trace_match(receive, envelope, 0, false);
                self.matched(receive, envelope, 0);
                self.operations[receive].fail(unreadable(envelope.peer));
                self.operations.finish(receive);
            }
        }
    }

    #[inline(always)]
    fn deliver(&mut self, receive: Request, envelope: Envelope, bytes: &[u8]) {
        if !self.is_quiet {
            self.observe_delivery(receive, envelope, bytes.len());
        }
        let route = route_of(bytes.len());
        let kept = &bytes[..self.matched(receive, envelope, bytes.len())];
        let operation = &mut self.operations[receive];
        operation.status.route = route;
        if operation.memory.device().is_some() {
            self.store(receive, kept);
        } else {
            operation.memory.host().unpack(0, kept);
            self.operations.finish(receive);
        }
        self.repay(envelope.peer, bytes.len());
    }

    fn deliver_offer(&mut self, receive: Request, envelope: Envelope, offer: Offer, is_fresh: bool) {
        self.operations.trace_match(receive, envelope, offer.len, false);
        self.matched(receive, envelope, offer.len);
        let operation = &mut self.operations[receive];
        (operation.stage, operation.unsettled) = (Stage::Moving, offer.len);
        operation.label(&envelope);
        self.answer(receive, offer, is_fresh);
    }

    /// Fills in the status, and returns how many of the message's `len` bytes the receive has room for.
    #[inline(always)]
    fn matched(&mut self, receive: Request, envelope: Envelope, len: usize) -> usize {
        let operation = &mut self.operations[receive];
        let (status, room) = (&mut operation.status, operation.unsettled);
        (status.source, status.tag, status.len) = (envelope.peer, envelope.tag, len.min(room));
        if len > room {
            status.error = Some(truncated(len, room));
        }
        status.len
    }
}

#[cold]
pub(super) fn unreadable(sender: Rank) -> Error {
    Error::new(
        ErrorKind::Peer,
        format!("rank {sender} could not read this message from its device; see its error"),
    )
}

#[cold]
pub(crate) fn truncated(len: usize, room: usize) -> Error {
    let message =
        format!("a message of {len} bytes was cut to fit a buffer of {room}; receive into a larger one");
    Error::new(ErrorKind::Truncated, message)
}
