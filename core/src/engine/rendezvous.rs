//! The receiver's answer to an offer, and the other work that packets leave behind.

use std::ops::Range;

use canele_base::{Counter, Rank, Result};

use super::iovec::Loan;
use super::operation::Role;
use super::wire::{Control, Offer};
use super::{Engine, State};
use crate::memory::Memory;
use crate::message::Request;
use crate::race::Kind;
use crate::route::{self, End, Facts, Reach, Route, Way};

pub(super) enum Chore {
    Answer { receive: Request, offer: Offer },
    Copy(Loan),
    Unstage { receive: Request, range: Range<usize>, block: u8, failed: bool },
}

impl State {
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
            Role::Receive => self.receiving -= 1,
        }
        if *offers == 0 && self.receiving == 0 {
            self.races.end(operation.peer());
        }
        self.operations.finish(request);
    }
}

impl Engine {
    /// Does chores until the CPU has copied bytes in one. What they have to say leaves before that copy begins.
    pub(super) fn do_chores(&mut self) -> Result<bool> {
        let worked = !self.state.chores.is_empty();
        while let Some(chore) = self.state.chores.pop_front() {
            match chore {
                Chore::Answer { receive, offer } => self.answer(receive, offer),
                Chore::Copy(loan) => {
                    self.flush()?;
                    self.copy_loan(loan);
                    break;
                }
                Chore::Unstage { receive, range, block, failed } => {
                    let on_host = self.state.operations[receive].memory.device().is_none();
                    self.unstage(receive, range, block, failed);
                    if on_host {
                        break;
                    }
                }
            }
        }
        Ok(worked)
    }

    /// What the choice of a route to or from `peer` needs to know of `memory`.
    pub(super) fn end(&mut self, memory: &Memory, peer: Rank) -> End {
        memory.end(&self.state.thresholds, self.links.bulk(peer).map_or(usize::MAX, |bulk| bulk.span_limit()))
    }

    fn answer(&mut self, receive: Request, offer: Offer) {
        let state = &mut self.state;
        let operation = &mut state.operations[receive];
        let (peer, len) = (operation.peer(), operation.status.len);
        let span_limit = self.links.bulk(peer).map(|bulk| bulk.span_limit());
        let reach = match span_limit {
            None => Reach::No,
            Some(_) if peer == state.rank || state.settings.cma() == Some(true) => Reach::Always,
            Some(_) => Reach::WhereFaster,
        };
        let receiver = operation.memory.end(&state.thresholds, span_limit.unwrap_or(usize::MAX));
        let large_threshold = state.thresholds.large;
        let facts = Facts { len, sender: offer.end, receiver, reach, large_threshold };
        let (is_exchange, asked) =
            (state.peers[peer as usize].offers > 0, state.peers[peer as usize].last_asked);
        let way @ Way { route, .. } = match &route::rendezvous(&facts)[..] {
            &[only] => only,
            // The halves of an exchange slow each other, so one end times both and the other follows it.
            ways if is_exchange && peer < state.rank && ways.contains(&asked) => asked,
            ways => {
                let kind = Kind::new(peer, len, facts.mean_block(), ways.len(), is_exchange);
                ways[state.races.begin(kind, len, state.receiving == 0)]
            }
        };
        state.receiving += 1;

        operation.status.route = route;
        state.counters[route.counter()] += 1;
        state.counters[Counter::DeviceReceives] += u64::from(receiver == End::Device);
        if let Some(explainer) = &mut state.explainer {
            explainer.note("receives", &operation.memory, route, peer);
        }
        // An empty message is answered in this way too.
        if len < offer.len || len == 0 {
            let bytes = offer.len - len;
            state.tell_and_settle(
                peer,
                Control::Settled { request: offer.send, bytes, copied: false },
                receive,
                bytes,
            );
        }
        match route {
            _ if len == 0 => {}
            Route::Iovec => state.begin_iovec(receive, offer),
            _ => state.tell(peer, Control::Want { send: offer.send, receive, range: 0..len, way }),
        }
    }
}
