//! A blocking receive of a small message, with no request.
//!
//! It takes its message from those that have arrived; or, while nothing else is under way, watches the one
//! link on which it will come. Whatever is unusual is left to the general path, untouched.

use canele_base::{Rank, Result};
use canele_transports::Packet;

use super::receive::{Content, route_of};
use super::{Engine, wire};
use crate::buffer::{Buffer, HostBuffer};
use crate::message::{Envelope, Pattern, Request, Status};

/// Other links are not polled meanwhile, so every so many receives take the general path.
const IN_A_ROW: u8 = 64;
/// A round trip or two.
const LOOKS: u32 = 100;

/// What has become of a blocking receive.
pub enum Receipt {
    /// It has taken the shortcut.
    Ended(Status),
    /// It must be waited for.
    Started(Request),
}

impl Engine {
    /// Lets a receive hold the engine for a moment, which suits a single thread with a core of its own.
    pub(crate) fn allow_watching(&mut self, is_allowed: bool) {
        self.state.looks = if is_allowed { LOOKS } else { 1 };
    }

    /// [`receive_at_once`](Self::receive_at_once), or else [`start_receive`](Self::start_receive).
    #[inline(always)]
    pub fn receive(&mut self, buffer: Buffer<'_>, from: Pattern) -> Result<Receipt> {
        if let Some(residence) = self.unless_on_host(buffer)? {
            return self.post_elsewhere(buffer.within(&residence), from).map(Receipt::Started);
        }
        match self.take_at_once(HostBuffer::new(buffer), from) {
            Some(status) => Ok(Receipt::Ended(status)),
            None => self.post(buffer.on_host(), from).map(Receipt::Started),
        }
    }

    /// Receives a message that has come whole, or does within a moment. If this gives nothing, nothing has
    /// changed, and [`start_receive`](Self::start_receive) is next.
    #[inline(always)]
    pub fn receive_at_once(&mut self, buffer: Buffer<'_>, from: Pattern) -> Option<Status> {
        let is_on_host = self.state.is_plain || self.state.is_quiet && buffer.residence().is_host();
        if is_on_host { self.take_at_once(HostBuffer::new(buffer), from) } else { None }
    }

    #[inline(always)]
    fn take_at_once(&mut self, buffer: HostBuffer<'_>, from: Pattern) -> Option<Status> {
        let state = &mut self.state;
        let kept = state.arrived.take_if(
            &from,
            #[inline(always)]
            |envelope, content| match content {
                Content::Bytes(bytes) => copy(buffer, envelope, bytes),
                Content::Offer(_) | Content::Lost => None,
            },
        );
        let (source, tag, len) = match kept {
            Some(copied) => copied?,
            None => {
                state.shortcuts = (state.shortcuts + 1) % IN_A_ROW;
                if state.shortcuts == 0 || !state.posted.is_empty() || state.has_work() {
                    return None;
                }
                self.links.watch(
                    from.source?,
                    state.looks,
                    #[inline(always)]
                    |packet: Packet<'_>| {
                        let envelope = wire::envelope(&packet);
                        if packet.header.kind == wire::EAGER && from.matches(&envelope) {
                            copy(buffer, &envelope, packet.payload)
                        } else {
                            None
                        }
                    },
                )?
            }
        };
        state.repay(source, len);
        self.hurry(source);
        Some(Status { source, tag, len, route: route_of(len), cancelled: false, error: None })
    }
}

/// The sender, tag and length of a message, once it is in the buffer. `None` if it does not fit.
#[inline(always)]
fn copy(buffer: HostBuffer<'_>, envelope: &Envelope, bytes: &[u8]) -> Option<(Rank, u64, usize)> {
    if bytes.len() > buffer.len() {
        return None;
    }
    buffer.unpack(0, bytes);
    Some((envelope.peer, envelope.tag, bytes.len()))
}
