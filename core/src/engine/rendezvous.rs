//! The receiver's answer to an offer, and the count of bytes by which both ends know that it is over.

use canele_base::{Counter, Rank};

use super::State;
use super::chores::Chore;
use super::operation::Role;
use super::peer::Peer;
use super::pieces::Intake;
use super::wire::{Control, Offer};
use crate::memory::Memory;
use crate::message::Request;
use crate::race::Kind;
use crate::route::{self, Cut, End, Facts, Place, Reach, Route, Way};

impl State {
    /// What the choice of a route to or from `peer` needs to know of `memory`.
    pub(super) fn end(&self, memory: &Memory, peer: Rank) -> End {
        let Peer { fabric, span_limit, .. } = self.peers[peer as usize];
        let span_limit = fabric.map(|fabric| fabric.span_limit.into()).or(span_limit).unwrap_or(usize::MAX);
        let takes_host = fabric.is_none_or(|fabric| fabric.takes_host);
        let end = memory.end(&self.thresholds, span_limit, |device| self.takes_device(peer, device));
        if let Some(device) = memory.device().filter(|device| device.can_borrow())
            && let Some(neighbour) = self.neighbour(peer)
        {
            // A list is the last choice to be lent, since the borrower must then read its table from afar too.
            let mean_block = if device.is_listed() { 0 } else { end.mean_block };
            return End { place: Place::NearDevice, is_dense: device.can_be_lent_to(neighbour), mean_block };
        }
        End { is_dense: end.is_dense && (takes_host || end.place != Place::Host), ..end }
    }

    /// Begins the rendezvous of a send.
    #[inline(always)]
    pub(super) fn make_offer(&mut self, send: Request) -> Offer {
        let (memory, peer) = (&self.operations[send].memory, self.operations[send].peer());
        let address = memory.buffer().contiguous().filter(|_| memory.device().is_none());
        let address = address.map(|first| first.pointer().expose_provenance());
        let offer = Offer { send, len: memory.len(), end: self.end(memory, peer), address };
        self.counters[Counter::Rendezvous] += 1;
        self.peers[peer as usize].offers += 1;
        offer
    }

    /// Answers an offer that `receive` has matched. It `is_fresh` if it has only now arrived.
    pub(super) fn answer(&mut self, receive: Request, offer: Offer, is_fresh: bool) {
        let facts = self.facts(receive, offer);
        let way = self.choose(self.operations[receive].peer(), &facts);
        let operation = &mut self.operations[receive];
        let (peer, len) = (operation.peer(), operation.status.len);
        if way.route == Route::Iovec && !facts.is_by_fabric() && !self.peers[peer as usize].is_bulk_tried {
            return self.chores.push_back(Chore::TryBulk { receive, offer });
        }
        operation.status.route = way.route;
        self.receiving += 1;
        self.influx.add(len, way.stores);
        self.counters[way.route.counter()] += 1;
        self.counters[Counter::DeviceReceives] += u64::from(operation.memory.device().is_some());
        if let Some(explainer) = &mut self.explainer {
            explainer.note("receives", &operation.memory, way.route, peer);
        }

        // An empty message is answered in this way too.
        if len < offer.len || len == 0 {
            let bytes = offer.len - len;
            self.tell_and_settle(
                peer,
                Control::Settled { request: offer.send, bytes, copied: false },
                receive,
                bytes,
            );
        }
        let is_in_pieces = self.peers[peer as usize].takes_pieces(len, way.route);
        match way.route {
            _ if len == 0 => {}
            _ if is_in_pieces => {
                let cut = Cut::new(&facts, self.thresholds.copy_block, self.is_exchanging());
                self.outbox(peer).backlog.intakes.push_back(Intake {
                    receive,
                    send: offer.send,
                    range: 0..len,
                    cut,
                });
            }
            Route::Iovec => self.begin_iovec(receive, offer),
            Route::Ipc => self.begin_ipc(receive, offer, &facts),
            route => {
                let keeps_head = is_fresh && len == offer.len && matches!(route, Route::Copy(_));
                if keeps_head {
                    self.peers[peer as usize].head_for = Some(receive);
                }
                self.tell(peer, Control::Want { send: offer.send, receive, range: 0..len, way, keeps_head });
            }
        }
    }

    fn facts(&self, receive: Request, offer: Offer) -> Facts {
        let operation = &self.operations[receive];
        let (rank, len) = (operation.peer(), operation.status.len);
        let peer = &self.peers[rank as usize];
        let reach = match (peer.fabric, peer.span_limit) {
            (Some(fabric), _) => Reach::Fabric { span_limit: fabric.span_limit.into() },
            (_, None) if peer.is_by_network => Reach::Network,
            (_, None) => Reach::No,
            _ if rank == self.rank || self.insists_on_cma => Reach::Always,
            _ => Reach::WhereFaster,
        };
        let (receiver, large_threshold) = (self.end(&operation.memory, rank), self.thresholds.large);
        Facts {
            len,
            sender: offer.end,
            receiver,
            reach,
            costs: peer.costs,
            large_threshold,
            stores: self.stores,
        }
    }

    fn choose(&mut self, rank: Rank, facts: &Facts) -> Way {
        let (peer, len) = (&self.peers[rank as usize], facts.len);
        let is_exchange = peer.offers > 0;
        match &route::rendezvous(facts)[..] {
            &[only] => only,
            // The halves of an exchange slow each other, so one end times both and the other follows it.
            ways if is_exchange && rank < self.rank && ways.contains(&peer.last_asked) => peer.last_asked,
            ways => {
                let kind = Kind::new(rank, len, facts.mean_block(), ways.len(), is_exchange);
                ways[self.races.begin(kind, len, self.receiving == 0)]
            }
        }
    }

    /// Accounts for some bytes of a rendezvous. The last of them end it.
    pub(super) fn settle(&mut self, request: Request, bytes: usize) {
        let operation = &mut self.operations[request];
        operation.unsettled -= bytes;
        if operation.unsettled > 0 {
            return;
        }
        let offers = &mut self.peers[operation.peer() as usize].offers;
        match operation.role {
            Role::Send => *offers -= 1,
            Role::Receive => {
                self.receiving -= 1;
                self.influx.remove(operation.status.len);
            }
        }
        if *offers == 0 && self.receiving == 0 {
            self.races.end(operation.peer());
        }
        self.operations.finish(request);
    }
}
