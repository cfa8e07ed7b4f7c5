//! What waits for room on the link to one peer, and the order in which it leaves.
//!
//! Control records go first, so they always find room; then messages, in the order of their sends; then
//! letters, in the strategy's; then the bytes of matched messages. An operation ends only once all that it has to say
//! has left, so its peer never depends on a later call of this process.

use std::collections::VecDeque;
use std::ops::Range;

use canele_base::settings::Strategy;
use canele_base::{Counter, Rank, Result};
use canele_trace::Activity;

use super::operation::{Role, Stage};
use super::pieces::Backlog;
use super::wire::{self, Batch, Control, Encoded};
use super::{Engine, State, mail};
use crate::message::{Envelope, Request};
use crate::route::{Route, Way};

/// The longest message that shares a packet. For longer ones a packet's own cost no longer counts.
const AGGREGATE_UP_TO: usize = 1024;
pub(super) const LONGEST_BATCH: usize = 8 << 10;
/// How many empty outboxes are kept. One for each peer would be most of the memory of a large job.
const SPARES: usize = 64;

#[derive(Default)]
pub(super) struct Outbox {
    /// Each with the bytes of an operation of ours that are settled once it has left.
    pub controls: VecDeque<(Control, Option<(Request, usize)>)>,
    pub messages: VecDeque<Message>,
    pub letters: mail::Backlog,
    pub transfers: VecDeque<Transfer>,
    pub backlog: Backlog,
}

impl Outbox {
    fn is_empty(&self) -> bool {
        self.controls.is_empty()
            && self.messages.is_empty()
            && self.letters.is_empty()
            && self.transfers.is_empty()
            && self.backlog.is_empty()
    }

    /// Has some bytes that one route has refused go by another: a sender sends them, and a receiver asks for them.
    pub fn reroute(&mut self, role: Role, transfer: Transfer) {
        match role {
            Role::Send => self.transfers.push_back(transfer),
            Role::Receive => {
                let Transfer { ours: receive, theirs: send, range, way } = transfer;
                self.controls
                    .push_back((Control::Want { send, receive, range, way, keeps_head: false }, None));
            }
        }
    }
}

pub(super) enum Message {
    Eager(Request, Envelope),
    /// An offer, or its cancellation.
    Record(Encoded),
}

/// Bytes of a matched message that this end has yet to send, or to lend.
pub(super) struct Transfer {
    pub ours: Request,
    pub theirs: Request,
    pub range: Range<usize>,
    pub way: Way,
}

impl State {
    /// The outbox for `peer`, which the next progress will flush.
    pub(super) fn outbox(&mut self, peer: Rank) -> &mut Outbox {
        self.peers[peer as usize].outbox.get_or_insert_with(|| {
            self.busy.push(peer);
            self.spare_outboxes.pop().unwrap_or_default()
        })
    }

    #[inline(never)]
    pub(super) fn tell(&mut self, peer: Rank, control: Control) {
        self.outbox(peer).controls.push_back((control, None));
    }

    /// Tells `peer`, and then settles `bytes` of `ours`.
    pub(super) fn tell_and_settle(&mut self, peer: Rank, control: Control, ours: Request, bytes: usize) {
        self.outbox(peer).controls.push_back((control, Some((ours, bytes))));
    }

    pub(super) fn hold(&mut self, peer: Rank, message: Message) {
        self.peers[peer as usize].is_held = true;
        self.outbox(peer).messages.push_back(message);
    }
}

impl Engine {
    /// Sends what the links have room for, and tells whether that was anything.
    pub(super) fn flush(&mut self) -> Result<bool> {
        let mut worked = false;
        for place in (0..self.state.busy.len()).rev() {
            let rank = self.state.busy[place];
            self.connect(rank)?;
            let mut outbox =
                self.state.peers[rank as usize].outbox.take().expect("a busy peer has an outbox");
            worked |= !outbox.backlog.is_empty() && self.begin_pieces(rank, &mut outbox)?;
            worked |= self.flush_controls(rank, &mut outbox);
            worked |= outbox.controls.is_empty() && self.flush_messages(rank, &mut outbox.messages);
            worked |= !outbox.letters.is_empty()
                && outbox.controls.is_empty()
                && self.flush_letters(rank, &mut outbox.letters);
            worked |= outbox.controls.is_empty() && self.flush_transfer(rank, &mut outbox);

            let State { peers, busy, spare_outboxes, .. } = &mut self.state;
            peers[rank as usize].is_held = !outbox.messages.is_empty();
            if outbox.is_empty() {
                busy.swap_remove(place);
                spare_outboxes.extend((spare_outboxes.len() < SPARES).then_some(outbox));
            } else {
                peers[rank as usize].outbox = Some(outbox);
            }
        }
        Ok(worked)
    }

    /// Sends the control records for `rank` now. A receive that ends as it starts makes no progress, and the
    /// credit that it owes must not wait for a later call.
    #[inline(always)]
    pub(super) fn hurry(&mut self, rank: Rank) {
        if !self.state.busy.is_empty() {
            self.flush_controls_to(rank);
        }
    }

    #[inline(never)]
    fn flush_controls_to(&mut self, rank: Rank) {
        let outbox = &mut self.state.peers[rank as usize].outbox;
        let has_news =
            |outbox: &mut Box<Outbox>| !outbox.controls.is_empty() || !outbox.backlog.intakes.is_empty();
        let Some(mut outbox) = outbox.take_if(has_news) else { return };
        // The next progress meets a failure again, and reports it.
        if self.connect(rank).and_then(|()| self.ask_for_pieces(rank, &mut outbox)).is_ok() {
            self.flush_controls(rank, &mut outbox);
            self.links.flush();
        }
        self.state.peers[rank as usize].outbox = Some(outbox);
    }

    pub(super) fn emit(&mut self, peer: Rank, (header, words): Encoded) -> bool {
        self.links.send(peer, header, size_of_val(&words), |room| _ = wire::put(room, &words))
    }

    fn flush_controls(&mut self, peer: Rank, outbox: &mut Outbox) -> bool {
        let before = outbox.controls.len();
        while let Some((control, settles)) = outbox.controls.front()
            && self.emit(peer, control.encode())
        {
            if let Some((request, bytes)) = *settles {
                self.state.settle(request, bytes);
            }
            outbox.controls.pop_front();
        }
        outbox.controls.len() < before
    }

    fn flush_messages(&mut self, peer: Rank, messages: &mut VecDeque<Message>) -> bool {
        let before = messages.len();
        self.state.trace_start();
        loop {
            let gone = match messages.front() {
                None => 0,
                Some(&Message::Record(record)) => self.emit(peer, record).into(),
                Some(&Message::Eager(request, to)) => match self.batch(peer, messages) {
                    (count @ 2.., len) => self.emit_batch(peer, messages, count, len),
                    _ => self.emit_eager(request, to).into(),
                },
            };
            if gone == 0 {
                return messages.len() < before;
            }
            for message in messages.drain(..gone) {
                if let Message::Eager(request, _) = message {
                    self.state.trace_step(request, Activity::Pack, self.state.operations[request].unsettled);
                    self.state.operations.finish(request);
                }
            }
        }
    }

    /// Tells whether the message has left.
    fn emit_eager(&mut self, request: Request, to: Envelope) -> bool {
        let send = &self.state.operations[request];
        if send.stage != Stage::Queued {
            false
        } else if send.status.error.is_some() {
            self.emit(to.peer, wire::lost(&to))
        } else {
            self.links
                .send(to.peer, wire::eager(&to), send.unsettled, |room| send.memory.host().pack(0, room))
        }
    }

    /// How many of the first messages the strategy puts in one packet, and that packet's length.
    fn batch(&self, peer: Rank, messages: &VecDeque<Message>) -> (usize, usize) {
        let room = match self.state.strategy {
            Strategy::Default => 0,
            Strategy::Aggreg | Strategy::SplitBalance | Strategy::Prio => {
                self.state.peers[peer as usize].limits.packet.min(LONGEST_BATCH)
            }
        };
        let (mut count, mut len) = (0, 0);
        while let Some(&Message::Eager(request, _)) = messages.get(count) {
            let send = &self.state.operations[request];
            let longer = len + Batch::PREFIX + send.unsettled;
            let is_ready = send.stage == Stage::Queued && send.status.error.is_none();
            if !is_ready || send.unsettled > AGGREGATE_UP_TO || longer > room {
                break;
            }
            (count, len) = (count + 1, longer);
        }
        (count, len)
    }

    /// Returns how many messages left: `count`, or none.
    fn emit_batch(&mut self, peer: Rank, messages: &VecDeque<Message>, count: usize, len: usize) -> usize {
        let operations = &self.state.operations;
        let sent = self.links.send(peer, Batch::HEADER, len, |mut room| {
            for message in messages.range(..count) {
                let &Message::Eager(request, to) = message else { unreachable!("a batch is all eager") };
                let (send, bytes) = (&operations[request], std::mem::take(&mut room));
                let (bytes, rest) = Batch::add(bytes, &to, send.unsettled);
                send.memory.host().pack(0, bytes);
                room = rest;
            }
        });
        let gone = if sent { count } else { 0 };
        self.state.counters[Counter::Aggregated] += gone as u64;
        gone
    }

    /// Takes one step of the oldest transfer.
    fn flush_transfer(&mut self, peer: Rank, outbox: &mut Outbox) -> bool {
        let Some(transfer) = outbox.transfers.front_mut() else { return false };
        let before = transfer.range.start;
        self.state.trace_start();
        match transfer.way.route {
            Route::Iovec => self.lend(peer, transfer),
            Route::Ipc => return self.export(peer, outbox),
            Route::Staged => {
                let filled = self.stage(peer, transfer);
                outbox.controls.extend(filled);
            }
            _ => self.stream(peer, transfer),
        }
        let worked = transfer.range.start > before;
        if transfer.range.is_empty() {
            outbox.transfers.pop_front();
        }
        worked
    }
}
