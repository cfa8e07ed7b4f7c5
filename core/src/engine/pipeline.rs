//! The route `copy`: the sender packs slices straight into the link, and the receiver unpacks each at once.
//!
//! An answer to an offer takes a round trip, which the sender spends on the first slice, the head. A receiver
//! that had a match for the offer and wants this route keeps the head; any other drops it unread.

use canele_base::{Counter, Rank};
use canele_transports::Header;

use super::outbox::Transfer;
use super::{Engine, State, wire};
use crate::message::Request;
use crate::route::{self, Route, Stores};

/// The most that one step sends, so that packets are also received meanwhile.
const STEP: usize = 256 << 10;

impl Engine {
    /// Follows an offer that has just left with its head, if the peer is likely to keep that.
    pub(super) fn send_head(&mut self, send: Request) {
        let memory = &self.state.operations[send].memory;
        let peer = &self.state.peers[self.state.operations[send].peer() as usize];
        let way = peer.last_asked;
        if !matches!(way.route, Route::Copy(_)) || peer.offers > 1 || memory.device().is_some() {
            return;
        }
        let len = self.slice(send);
        if len < memory.len() && self.send_slice(send, wire::HEAD_HEADER, 0, len, way.stores) {
            self.state.operations[send].status.len = len;
        }
    }

    /// Takes one step of a transfer.
    pub(super) fn stream(&mut self, peer: Rank, Transfer { ours, theirs, range, way }: &mut Transfer) {
        let (first, limits) = (range.start, self.state.peers[peer as usize].limits);
        // With nothing to pack, a network gains nothing from short slices.
        let is_whole = limits.is_network && self.state.operations[*ours].memory.buffer().layout().is_none();
        let slice = if is_whole {
            route::capped(limits.packet, self.state.thresholds.copy_block)
        } else {
            self.slice(*ours)
        };
        while range.start < range.end.min(first + STEP) {
            let len = slice.min(range.len());
            if !self.send_slice(*ours, wire::data(*theirs, range.start), range.start, len, way.stores) {
                break;
            }
            self.count(Counter::CopyBlocks);
            range.start += len;
        }
        if range.start == range.end && way.stores == Stores::Cached {
            self.links.prepare(peer, range.end);
        }
        self.state.settle(*ours, range.start - first);
    }

    fn slice(&self, send: Request) -> usize {
        let State { operations, peers, thresholds, .. } = &self.state;
        let (buffer, peer) = (operations[send].memory.host(), &peers[operations[send].peer() as usize]);
        route::slice(buffer.len(), buffer.grain(), thresholds.copy_block, &peer.limits)
    }

    fn send_slice(
        &mut self,
        send: Request,
        header: Header,
        offset: usize,
        len: usize,
        stores: Stores,
    ) -> bool {
        let send = &self.state.operations[send];
        if self.state.peers[send.peer() as usize].limits.is_network
            && let Some(bytes) = send.memory.host().bytes(offset, len)
        {
            return self.links.link(send.peer()).send_bytes(send.peer(), header, bytes);
        }
        self.links.send(send.peer(), header, len, |room| match stores {
            Stores::Cached => send.memory.host().pack(offset, room),
            Stores::Streamed => send.memory.host().stream(offset, room, &mut self.streamer),
        })
    }
}

impl State {
    pub(super) fn arrive_slice(&mut self, receive: Request, offset: usize, bytes: &[u8]) {
        self.operations[receive].memory.host().unpack_slice(offset, bytes);
        self.settle(receive, bytes.len());
    }

    /// Accounts for a head that the receiver has kept, and returns its length: 0 if none was sent.
    pub(super) fn settle_head(&mut self, send: Request) -> usize {
        let len = std::mem::take(&mut self.operations[send].status.len);
        self.counters[Counter::CopyBlocks] += u64::from(len > 0);
        self.settle(send, len);
        len
    }
}
