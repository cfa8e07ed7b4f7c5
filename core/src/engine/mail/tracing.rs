//! Letters in a trace. An exchange is one message there, whatever its parts; a multicast is one from its root to each
//! recipient, whatever its tree.

use super::exchange::Events;
use crate::engine::State;
use crate::engine::receive::route_of;
use crate::memory::Memory;
use crate::message::{Envelope, Request};

/// What the recorder knows an exchange by. Operations count from the other end.
fn alias(exchange: usize) -> Request {
    Request(Request::DONE.0 - 1 - exchange as u32)
}

/// Arrows pair the messages of one space and tag, so a session must not pass for a team's space.
fn apart(envelope: Envelope) -> Envelope {
    Envelope { space: (envelope.space | 1 << 31) & !1, ..envelope }
}

impl State {
    /// A letter is sent, by an exchange that will end later if there is one.
    pub(super) fn trace_letter(&mut self, exchange: Option<usize>, to: Envelope, len: usize) {
        if let Some(recorder) = &mut self.operations.recorder {
            let start = recorder.start(&Memory::stand_in(len), true);
            recorder.send(exchange.map_or(Request::DONE, alias), start, apart(to), route_of(len), 0);
        }
    }

    pub(super) fn trace_meeting(&mut self, receive: usize, from: Envelope, len: usize) {
        if let Some(recorder) = &mut self.operations.recorder {
            recorder.receive(alias(receive), &Memory::stand_in(len), apart(from), len, false);
        }
    }

    pub(super) fn trace_events(&mut self, exchange: usize, events: Events) {
        if let Some(recorder) =
            self.operations.recorder.as_mut().filter(|_| events.contains(Events::COMPLETED))
        {
            recorder.end(alias(exchange), &self.mail.exchanges[exchange].status);
        }
    }
}
