//! The route `iovec`: one end lends its blocks, and the other copies straight from or to them.
//!
//! The receiver pulls. For a long message it also lends the second half of its own buffer, so that the
//! sender pushes meanwhile; but not in an exchange, in which both have work. A range that the driver
//! refuses goes by the pipelined copy instead.
//!
//! A pushed half stays in the sender's cache, and the receiver pays for that later, when no race is timing it. So
//! unless cma is insisted on, work is shared only where there is too much of it for a cache.

use canele_base::{Counter, Rank};
use canele_trace::Activity;
use canele_transports::{Direction, Refused, Span};

use super::chores::Chore;
use super::operation::Role;
use super::outbox::Transfer;
use super::wire::{self, Control, Offer};
use super::{Engine, State};
use crate::message::Request;
use crate::route::{self, Cause, Route};

/// The least that is worth a second system call, on the sender's core.
const SHARE_FROM: usize = 32 << 10;
/// The most that is copied while the engine is held.
const STEP: usize = 4 << 20;
/// The most spans in one loan, which is as many as any driver takes.
const LONGEST_LOAN: usize = 1024;

/// Blocks of the peer's, which hold the bytes of a message from `offset` on.
pub(super) struct Loan {
    ours: Request,
    theirs: Request,
    offset: usize,
    spans: Vec<Span>,
    /// How much has been copied, and not yet reported.
    copied: usize,
}

impl Loan {
    pub fn new(ours: Request, theirs: Request, offset: usize, spans: Vec<Span>) -> Self {
        Self { ours, theirs, offset, spans, copied: 0 }
    }

    fn len(&self) -> usize {
        self.spans.iter().map(|span| span.len).sum()
    }

    fn advance(&mut self, mut bytes: usize) {
        (self.offset, self.copied) = (self.offset + bytes, self.copied + bytes);
        self.spans.retain_mut(|span| {
            let used = bytes.min(span.len);
            (span.address, span.len, bytes) = (span.address + used, span.len - used, bytes - used);
            span.len > 0
        });
    }
}

impl State {
    pub(super) fn begin_iovec(&mut self, receive: Request, Offer { send, address, .. }: Offer) {
        let operation = &self.operations[receive];
        let (peer, len, way) = (operation.peer(), operation.status.len, Route::Iovec.into());
        let is_fair = self.insists_on_cma || self.influx.bytes() > route::CACHED;
        let pulled = if self.peers[peer as usize].offers == 0 && len >= SHARE_FROM && is_fair {
            (len / 2).next_multiple_of(4096)
        } else {
            len
        };
        if pulled < len {
            let pushed = Transfer { ours: receive, theirs: send, range: pulled..len, way };
            self.outbox(peer).transfers.push_back(pushed);
        }
        match address {
            Some(address) => {
                self.chores.push_back(Chore::Copy(Loan::new(
                    receive,
                    send,
                    0,
                    vec![Span { address, len: pulled }],
                )));
            }
            None => {
                self.tell(peer, Control::Want { send, receive, range: 0..pulled, way, keeps_head: false })
            }
        }
    }
}

impl Engine {
    /// Finds out whether the sender's memory can be reached, and then answers its offer.
    pub(super) fn try_bulk(&mut self, receive: Request, offer: Offer) {
        let rank = self.state.operations[receive].peer();
        let peer = &mut self.state.peers[rank as usize];
        if !std::mem::replace(&mut peer.is_bulk_tried, true)
            && !self.links.bulk(rank).is_some_and(|bulk| bulk.try_to_reach(rank))
        {
            peer.span_limit = None;
            self.count(Counter::CmaRefusals);
        }
        self.state.answer(receive, offer, false);
    }

    /// Lends the next blocks of a transfer.
    pub(super) fn lend(&mut self, peer: Rank, Transfer { ours, theirs, range, .. }: &mut Transfer) {
        let limit = wire::lend_capacity(self.state.peers[peer as usize].limits.packet).min(LONGEST_LOAN);
        let lent = self.state.operations[*ours].memory.host().spans(range.clone(), limit, &mut self.spans);
        let (header, len, write) = wire::lend(*theirs, *ours, range.start, &self.spans);
        if self.links.send(peer, header, len, write) {
            range.start += lent;
        }
    }

    /// Takes one step of a loan, and queues what remains of it.
    pub(super) fn copy_loan(&mut self, mut loan: Loan) {
        self.state.trace_start();
        let outcome = self.copy_step(&loan);
        let (state, Loan { ours, theirs, .. }) = (&mut self.state, &loan);
        let (ours, theirs) = (*ours, *theirs);
        let (peer, role) = (state.operations[ours].peer(), state.operations[ours].role);
        if let Ok(copied) = outcome {
            let counter = if peer == state.rank { Counter::SelfBytes } else { Counter::CmaBytes };
            state.counters[counter] += copied as u64;
            state.trace_step(ours, Activity::Attach, copied);
            loan.advance(copied);
            if !loan.spans.is_empty() {
                return state.chores.push_back(Chore::Copy(loan));
            }
        } else {
            state.counters[Counter::CmaRefusals] += 1;
            state.peers[peer as usize].span_limit = self.links.bulk(peer).map(|bulk| bulk.span_limit());
            let (range, route) = (loan.offset..loan.offset + loan.len(), Route::Copy(Cause::Unreachable));
            state.operations[ours].status.route = route;
            state.outbox(peer).reroute(role, Transfer { ours, theirs, range, way: route.into() });
        }
        if let bytes @ 1.. = loan.copied {
            state.tell_and_settle(
                peer,
                Control::Settled { request: theirs, bytes, copied: true },
                ours,
                bytes,
            );
        }
    }

    fn copy_step(&mut self, loan: &Loan) -> Result<usize, Refused> {
        let operation = &self.state.operations[loan.ours];
        let bulk = self.links.bulk(operation.peer()).ok_or(Refused)?;
        let remote = &loan.spans[..loan.spans.len().min(bulk.span_limit())];
        let range = loan.offset..loan.offset + loan.len().min(STEP);
        operation.memory.host().spans(range, bulk.span_limit(), &mut self.spans);
        let direction = if operation.role == Role::Send { Direction::Push } else { Direction::Pull };
        // SAFETY: our spans are the operation's own. The peer keeps its lent until these bytes are settled.
        unsafe { bulk.copy(operation.peer(), direction, &self.spans, remote) }
    }
}
