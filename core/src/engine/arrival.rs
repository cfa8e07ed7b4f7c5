//! What each packet does when it arrives.

use canele_base::Rank;
use canele_transports::Packet;

use super::State;
use super::iovec::Loan;
use super::operation::Stage;
use super::outbox::Transfer;
use super::receive::Content;
use super::rendezvous::Chore;
use super::wire::{self, Control, Record};
use crate::message::Request;
use crate::route::Route;

impl State {
    #[inline(always)]
    pub(super) fn arrive(&mut self, packet: Packet<'_>) {
        if packet.header.kind == wire::EAGER {
            self.arrive_eager(wire::envelope(&packet), packet.payload);
        } else {
            self.arrive_record(packet);
        }
    }

    #[inline(never)]
    fn arrive_record(&mut self, packet: Packet<'_>) {
        if self.is_closed {
            return;
        }
        match Record::decode(&packet) {
            Record::Data { receive, offset, bytes } => {
                self.operations[receive].memory.host().unpack(offset, bytes);
                self.settle(receive, bytes.len());
            }
            Record::Batch(batch) => batch.for_each(|(envelope, bytes)| self.arrive_eager(envelope, bytes)),
            Record::Offer(envelope, offer) => self.arrive_offer(envelope, offer),
            Record::Lend { ours, theirs, offset, spans } => {
                self.answered(ours, Route::Iovec);
                self.chores.push_back(Chore::Copy(Loan::new(ours, theirs, offset, spans)));
            }
            Record::Control(control) => self.obey(packet.source, control),
        }
    }

    fn obey(&mut self, peer: Rank, control: Control) {
        match control {
            Control::Want { send, receive, range, way } => {
                self.answered(send, way.route);
                self.outbox(peer).transfers.push_back(Transfer { ours: send, theirs: receive, range, way });
            }
            Control::Staged { receive, range, block, failed } => {
                self.chores.push_back(Chore::Unstage { receive, range, block, failed });
            }
            Control::Settled { request, bytes, copied } => {
                if copied {
                    self.answered(request, Route::Iovec);
                }
                self.settle(request, bytes);
            }
            Control::Cancel(send) => {
                let is_meant = |content: &_| matches!(content, Content::Offer(offer) if offer.send == send);
                if self.arrived.withdraw(|from, content| from.peer == peer && is_meant(content)).is_some() {
                    self.tell(peer, Control::Cancelled(send));
                }
            }
            Control::Cancelled(send) => {
                self.sending -= 1;
                self.operations.cancel(send);
            }
            Control::Credit(credit) => self.peers[peer as usize].credit += credit,
        }
    }

    /// The first answer to an offer tells the sender its route.
    fn answered(&mut self, request: Request, route: Route) {
        let operation = &mut self.operations[request];
        if operation.stage == Stage::Offered {
            (operation.stage, operation.status.route) = (Stage::Moving, route);
            if let Some(explainer) = &mut self.explainer {
                explainer.note("sends", &operation.memory, route, operation.peer());
            }
        }
    }
}
