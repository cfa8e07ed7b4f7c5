//! What each packet does when it arrives.

use bytemuck::pod_read_unaligned;
use canele_base::Rank;
use canele_trace::Activity;
use canele_transports::{Appetite, Header, Packet, Span, Taker, Token};

use super::State;
use super::chores::Chore;
use super::iovec::Loan;
use super::operation::Stage;
use super::outbox::Transfer;
use super::receive::Content;
use super::wire::{self, Control, Record};
use crate::message::{Envelope, Request};
use crate::route::{Route, Way};
use crate::trace::Flight;

// SAFETY: a place is part of a matched receive, which cannot end before those bytes are settled or the links closed.
unsafe impl Taker for State {
    #[inline(always)]
    fn take(&mut self, packet: Packet<'_>) -> Appetite {
        self.arrive(packet)
    }

    fn place(&mut self, source: Rank, header: Header, len: usize) -> Option<Span> {
        let (receive, offset) = self.slice_of(source, header)?;
        let start = self.operations[receive].memory.host().run(offset, len)?;
        self.trace_flight(Flight::Packet(source), Activity::Inbound, source);
        Some(Span::new(start, len))
    }

    fn placed(&mut self, source: Rank, header: Header, len: usize) {
        let (receive, _) = self.slice_of(source, header).expect("it was given a place");
        self.trace_landing(Flight::Packet(source), len);
        self.settle(receive, len);
    }

    fn ended(&mut self, token: Token, len: usize) {
        self.trace_landing(Flight::Piece(token), len);
        self.piece_ended(token, len);
    }

    fn left(&mut self, source: Rank) {
        self.hear_farewell(source);
    }

    fn parted(&mut self, guest: Rank) {
        self.forget_offers(guest);
    }
}

impl State {
    /// The receive that wants a packet as a slice of its message, and the slice's offset.
    fn slice_of(&self, source: Rank, header: Header) -> Option<(Request, usize)> {
        match wire::head_of(header) {
            Some(offset) => Some((self.peers[source as usize].head_for?, offset)),
            None => wire::data_of(header),
        }
    }

    /// After the last posted receive, further packets are left to the next poll: to look for them would
    /// delay its caller by a cache miss, and they would only be copied aside.
    #[inline(always)]
    fn arrive(&mut self, packet: Packet<'_>) -> Appetite {
        if packet.header.kind != wire::EAGER {
            let Packet { source, header, payload } = packet;
            return self.arrive_record(source, header, payload);
        }
        let matched = self.arrive_eager(wire::envelope(&packet), packet.payload);
        if matched && self.posted.is_empty() { Appetite::Enough } else { Appetite::More }
    }

    #[inline(never)]
    fn arrive_record(&mut self, source: Rank, header: Header, payload: &[u8]) -> Appetite {
        if self.is_closed {
            return Appetite::More;
        }
        let Some(record) = Record::decode(&Packet { source, header, payload }) else {
            self.refuse_packet(source);
            return Appetite::Enough;
        };
        match record {
            Record::Data { receive, offset, bytes } => self.arrive_slice(receive, offset, bytes),
            Record::Lost(envelope) => self.arrive_lost(envelope),
            Record::Head { offset, bytes } => {
                if let Some(receive) = self.peers[source as usize].head_for {
                    self.arrive_slice(receive, offset, bytes);
                }
            }
            Record::Batch(mut batch) => {
                batch.by_ref().for_each(|(envelope, bytes)| _ = self.arrive_eager(envelope, bytes));
                if !batch.is_spent() {
                    self.refuse_packet(source);
                }
            }
            Record::Offer(envelope, offer) => {
                self.arrive_offer(envelope, offer);
                // The answer should leave before the head is unpacked.
                return Appetite::Enough;
            }
            Record::Lend { ours, theirs, offset, spans } => {
                self.answered(ours, Route::Iovec.into());
                self.chores.push_back(Chore::Copy(Loan::new(ours, theirs, offset, spans)));
            }
            Record::Share { ours, theirs, len, export, is_exchanging } => {
                self.answered(ours, Route::Ipc.into());
                self.borrow(ours, theirs, len, pod_read_unaligned(export), is_exchanging);
            }
            Record::Letters { bytes, is_last } => self.arrive_letters(source, bytes, is_last),
            Record::Control(control) => self.obey(source, control),
        }
        Appetite::More
    }

    #[cold]
    pub(super) fn refuse_packet(&mut self, source: Rank) {
        self.chores.push_front(Chore::Refuse(source));
    }

    fn obey(&mut self, peer: Rank, control: Control) {
        match control {
            Control::Want { send, receive, mut range, way, keeps_head } => {
                self.answered(send, way);
                if keeps_head {
                    range.start += self.settle_head(send);
                }
                self.outbox(peer).transfers.push_back(Transfer { ours: send, theirs: receive, range, way });
            }
            Control::Ask { order, route } => {
                self.answered(order.send, route.into());
                self.outbox(peer).backlog.orders.push_back(order);
            }
            Control::Staged { receive, range, block, failed } => {
                self.chores.push_back(Chore::Unstage { receive, range, block, failed });
            }
            Control::Settled { request, bytes, copied } => {
                if copied {
                    self.answered(request, Route::Iovec.into());
                }
                self.settle(request, bytes);
            }
            Control::Cancel(send) => {
                let name = |peer: Rank, send: Request| u64::from(peer) << 32 | u64::from(send.0);
                let name_of = |from: &Envelope, content: &Content| match content {
                    Content::Offer(offer) => Some(name(from.peer, offer.send)),
                    _ => None,
                };
                if self.arrived.cancel(name(peer, send), name_of).is_some() {
                    self.tell(peer, Control::Cancelled(send));
                }
            }
            Control::Cancelled(send) => {
                self.peers[peer as usize].offers -= 1;
                self.operations.cancel(send);
            }
            Control::Credit(credit) => self.peers[peer as usize].credit += credit,
            Control::Ready { send, receive } => self.hear_ready(send, receive),
            Control::Admitted(receive) => self.hear_admitted(receive),
            Control::Press(send) => self.hear_press(peer, send),
        }
    }

    /// The first answer to an offer tells the sender its route.
    fn answered(&mut self, request: Request, way: Way) {
        let operation = &mut self.operations[request];
        if operation.stage == Stage::Offered {
            (operation.stage, operation.status.route) = (Stage::Moving, way.route);
            self.peers[operation.peer() as usize].last_asked = way;
            if let Some(explainer) = &mut self.explainer {
                explainer.note("sends", &operation.memory, way.route, operation.peer());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice;
    use canele_base::Settings;
    use canele_transports::simulated;

    use super::*;
    use crate::simulation::runtime_over;

    #[test]
    fn a_malformed_packet_is_an_error_that_names_its_sender() {
        let (offered, routed) = (1 << 32, 8 << 32);
        let packets: [(&str, u8, &[u64]); 11] = [
            ("an unknown kind", 99, &[0; 4]),
            ("a batch that is cut short", 1, &[9, 0, 0]),
            ("a short offer", 2, &[0; 3]),
            ("half a span", 4, &[0; 2]),
            ("an unknown route", 5, &[0, 0, 0, 99 << 3]),
            ("an unknown kind of store", 5, &[0, 0, 0, 3]),
            ("a range that runs backwards", 6, &[2, 1, 0, 0]),
            ("a short export", 14, &[0; 2]),
            ("a letter without its head", 15, &[0, 0, 9]),
            ("a letter longer than memory", 15, &[0, 0, offered, 0, u64::MAX, 0, 0]),
            ("a multicast from no rank", 15, &[0, 0, routed | 4, 2, 0]),
        ];
        for (what, kind, words) in packets {
            let mut links = simulated::network(2, 0);
            let settings = Settings { gpu_support: Some(false), ..Settings::default() };
            let receiver = runtime_over(0, 2, links.remove(0), &settings);
            let link = links[0].link(0);
            link.connect(0).unwrap();
            assert!(link.send_bytes(0, Header { kind, narrow: 1, wide: 0 }, cast_slice(words)));
            let error = (0..1000).find_map(|_| receiver.lock().progress().err()).expect(what);
            assert!(error.to_string().starts_with("rank 1 sent a malformed packet; run the same"), "{what}");
            assert_eq!(receiver.lock().progress(), Err(error));
        }
    }
}
