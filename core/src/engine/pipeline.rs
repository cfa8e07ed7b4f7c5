//! The route `copy`: the sender packs slices straight into the link, and the receiver unpacks each at once.
//!
//! An answer to an offer takes a round trip, which the sender spends on the first slices, the head. A receiver
//! that had a match for the offer and wants this route keeps the head; any other drops it unread.

use canele_base::{Counter, Rank};
use canele_datatype::Stores;
use canele_trace::Activity;
use canele_transports::Header;

use super::outbox::Transfer;
use super::{Engine, State, wire};
use crate::buffer::HostBuffer;
use crate::message::Request;
use crate::race::{Clock, Landing};
use crate::route::{self, Route};

/// A step ends once it has sent this much, so that packets are also received meanwhile.
const STEP: usize = 256 << 10;
/// So many bytes, with their source beside them, take more than a core's share of the last cache.
const UNCACHED_FROM: usize = 8 << 20;

/// The bytes of the rendezvous that are being received.
pub(super) struct Influx {
    bytes: usize,
    /// Whether they have been too many for the cache, since there were last none.
    is_flood: bool,
    /// By the stores of the sender, which bear on the choice; those of the latest count.
    landings: [Landing; Stores::ALL.len()],
    latest: Stores,
    clock: Clock,
}

impl Influx {
    pub fn new(clock: Clock) -> Self {
        Self { bytes: 0, is_flood: false, landings: Default::default(), latest: Stores::Plain, clock }
    }

    /// Writes a slice to its buffer: by the `usual` stores, unless no cache would keep it.
    pub fn land(&mut self, buffer: HostBuffer<'_>, offset: usize, bytes: &[u8], usual: Stores) {
        let landing = &mut self.landings[self.latest as usize];
        let is_raced = self.is_flood && buffer.is_contiguous();
        buffer.unpack_by(
            if is_raced { landing.stores(bytes.len(), self.clock) } else { usual },
            offset,
            bytes,
        );
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, len: usize, senders: Stores) {
        (self.bytes, self.latest) = (self.bytes + len, senders);
        self.is_flood |= self.bytes >= UNCACHED_FROM;
    }

    pub fn remove(&mut self, len: usize) {
        self.bytes -= len;
        self.is_flood &= self.bytes > 0;
    }
}

impl Engine {
    /// Follows an offer that has just left with its head, if the peer is likely to keep that.
    pub(super) fn send_head(&mut self, send: Request) {
        let memory = &self.state.operations[send].memory;
        let peer = &self.state.peers[self.state.operations[send].peer() as usize];
        let way = peer.last_asked;
        let is_by_packets =
            matches!(way.route, Route::Copy(_)) && !peer.takes_pieces(memory.len(), way.route);
        if !is_by_packets || peer.offers > 1 || memory.device().is_some() {
            return;
        }
        // The last slice stays, so that the receive cannot end before its answer has left.
        let slice = self.state.slice(send);
        let most = memory.len().saturating_sub(1).min(if peer.limits.is_network {
            slice
        } else {
            peer.limits.packet
        });
        let mut sent = 0;
        while sent + slice <= most && self.send_slice(send, wire::head(sent), sent, slice, way.stores) {
            sent += slice;
        }
        self.state.operations[send].status.len = sent;
    }

    /// Takes one step of a transfer.
    pub(super) fn stream(&mut self, peer: Rank, Transfer { ours, theirs, range, way }: &mut Transfer) {
        let (first, limits) = (range.start, self.state.peers[peer as usize].limits);
        // With nothing to pack, short slices gain nothing over a network, nor while both ends have work.
        let is_whole = (limits.is_network || self.state.receiving > 0)
            && self.state.operations[*ours].memory.buffer().layout().is_none();
        let slice = if is_whole {
            route::capped(limits.packet, self.state.thresholds.copy_block)
        } else {
            self.state.slice(*ours)
        };
        let is_by_ring = !self.is_shuttled(*ours, way.stores);
        while range.start < range.end.min(first + STEP) {
            let len = slice.min(range.len());
            if !self.send_slice(*ours, wire::data(*theirs, range.start), range.start, len, way.stores) {
                break;
            }
            self.count(Counter::CopyBlocks);
            self.state.trace_step(*ours, Activity::Pack, len);
            range.start += len;
        }
        if range.start == range.end && way.stores == Stores::Plain && is_by_ring {
            self.links.prepare(peer, range.end);
        }
        self.state.settle(*ours, range.start - first);
    }

    fn send_slice(
        &mut self,
        send: Request,
        header: Header,
        offset: usize,
        len: usize,
        stores: Stores,
    ) -> bool {
        let (is_shuttled, send) = (self.is_shuttled(send, stores), &self.state.operations[send]);
        if self.state.peers[send.peer() as usize].limits.is_network
            && let Some(bytes) = send.memory.host().bytes(offset, len)
        {
            return self.links.link(send.peer()).send_bytes(send.peer(), header, bytes);
        }
        let fill = |room: &mut [_]| send.memory.host().pack_by(stores, offset, room, &mut self.packer);
        if is_shuttled {
            self.links.send_by_shuttle(send.peer(), header, len, fill)
        } else {
            self.links.send(send.peer(), header, len, fill)
        }
    }

    /// Whether the next slice goes in a shuttle.
    fn is_shuttled(&self, send: Request, stores: Stores) -> bool {
        let send = &self.state.operations[send];
        route::suits_shuttles(send.memory.len(), stores) && self.links.has_shuttle(send.peer())
    }
}

impl State {
    fn slice(&self, send: Request) -> usize {
        let Self { operations, peers, thresholds, .. } = self;
        let (buffer, peer) = (operations[send].memory.host(), &peers[operations[send].peer() as usize]);
        route::slice(
            buffer.len(),
            buffer.grain(),
            thresholds.copy_block,
            self.stores,
            &peer.limits,
            peer.costs,
        )
    }

    pub(super) fn arrive_slice(&mut self, receive: Request, offset: usize, bytes: &[u8]) {
        self.trace_start();
        self.influx.land(self.operations[receive].memory.host(), offset, bytes, self.stores);
        self.trace_step(receive, Activity::Unpack, bytes.len());
        self.settle(receive, bytes.len());
    }

    /// Accounts for a head that the receiver has kept, and returns its length: 0 if none was sent.
    pub(super) fn settle_head(&mut self, send: Request) -> usize {
        let len = std::mem::take(&mut self.operations[send].status.len);
        if len > 0 {
            self.counters[Counter::CopyBlocks] += (len / self.slice(send)) as u64;
        }
        self.settle(send, len);
        len
    }
}
