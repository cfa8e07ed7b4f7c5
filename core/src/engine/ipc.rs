//! The route `ipc`: within a machine, one end lends its device memory, and the other's device copies from or to it.
//!
//! Whatever is refused or fails, at either end, the message is staged instead. If the fault lasts, that route reports it.

use std::task::Poll;

use canele_base::{Counter, Rank};
use canele_gpu::{Export, Neighbour};

use super::copies::{DeviceCopy, Far, Haste};
use super::outbox::{Outbox, Transfer};
use super::peer::Peer;
use super::staging::Purpose;
use super::wire::{self, Control, Offer};
use super::{Engine, State};
use crate::message::Request;
use crate::route::{Facts, Route};

impl State {
    /// What `peer` is to a device, if the two may share its memory.
    pub(super) fn neighbour(&self, peer: Rank) -> Option<Neighbour> {
        let neighbour = if peer == self.rank { Neighbour::Itself } else { Neighbour::Rank(peer) };
        let Peer { is_by_network, fabric, .. } = self.peers[peer as usize];
        let is_in_reach = neighbour == Neighbour::Itself || self.settings.gpu_ipc_cache.0 > 0;
        (is_in_reach && !is_by_network && fabric.is_none()).then_some(neighbour)
    }

    pub(super) fn begin_ipc(&mut self, receive: Request, Offer { send, .. }: Offer, facts: &Facts) {
        let (peer, range, way) = (self.operations[receive].peer(), 0..facts.len, Route::Ipc.into());
        if facts.sender_lends() {
            self.tell(peer, Control::Want { send, receive, range, way, keeps_head: false });
        } else {
            self.outbox(peer).transfers.push_back(Transfer { ours: receive, theirs: send, range, way });
        }
    }

    /// Has the first `len` bytes copied between an operation and the buffer that its peer has lent.
    /// The copy may wait for others only if the peer `is_exchanging`.
    pub(super) fn borrow(
        &mut self,
        ours: Request,
        theirs: Request,
        len: usize,
        export: Export,
        is_exchanging: bool,
    ) {
        let haste = match self.operations[ours].memory.buffer().layout() {
            None if export.is_one_run() => Haste::Alone,
            _ if is_exchanging => Haste::Patient,
            _ => Haste::Urgent,
        };
        let (far, purpose) = (Far::Loan(len, export), Purpose::Loan { theirs, len });
        self.copy(DeviceCopy { request: ours, far, purpose }, haste);
    }

    /// Follows up what [`borrow`](Self::borrow) began.
    pub(super) fn return_loan(&mut self, ours: Request, theirs: Request, len: usize, is_copied: bool) {
        let peer = self.operations[ours].peer();
        if is_copied {
            self.tell_and_settle(
                peer,
                Control::Settled { request: theirs, bytes: len, copied: true },
                ours,
                len,
            );
        } else {
            self.counters[Counter::IpcRefusals] += 1;
            let role = self.operations[ours].role;
            self.outbox(peer)
                .reroute(role, Transfer { ours, theirs, range: 0..len, way: Route::Staged.into() });
        }
    }
}

impl Engine {
    /// Lends the buffer of the oldest transfer, and tells whether that transfer has been dealt with.
    pub(super) fn export(&mut self, peer: Rank, outbox: &mut Outbox) -> bool {
        let Self { state, links, .. } = self;
        let transfer = outbox.transfers.pop_front().expect("it has one");
        let (operation, borrower) = (&state.operations[transfer.ours], state.neighbour(peer));
        let device = operation.memory.device().expect("it is on a device");
        let is_dealt_with = match state.gpu.export(device, borrower.expect("it was offered to a neighbour")) {
            Poll::Pending => false,
            Poll::Ready(Ok(export)) => {
                let (header, len, write) = wire::share(
                    transfer.theirs,
                    transfer.ours,
                    transfer.range.end,
                    &export,
                    state.is_exchanging(),
                );
                links.send(peer, header, len, write)
            }
            Poll::Ready(Err(_)) => {
                state.counters[Counter::IpcRefusals] += 1;
                outbox.reroute(operation.role, Transfer { way: Route::Staged.into(), ..transfer });
                return true;
            }
        };
        if !is_dealt_with {
            outbox.transfers.push_front(transfer);
        }
        is_dealt_with
    }
}
