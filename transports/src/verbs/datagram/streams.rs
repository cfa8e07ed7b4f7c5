//! Reliable, ordered messages to and from every peer, over datagrams that may be lost, repeated or overtaken.
//!
//! Datagrams and the time go in; datagrams and messages come out. Nothing here touches a device or a clock.
//! A peer with nothing under way costs a few counts.
//!
//! No peer is ever given up here, since one that computes is as silent as one that is dead. The link above
//! tells them apart.

use std::collections::VecDeque;
use std::time::Duration;

use canele_base::Rank;

use super::receiver::Receiver;
use super::segment::Head;
use super::sender::{Counts, FIRST_TIMEOUT, Sender};

/// The unacknowledged bytes beyond which one peer, or all together, get no more.
const HELD_FOR_ONE: usize = 512 << 10;
const HELD_FOR_ALL: usize = 4 << 20;

#[derive(Default)]
struct Peer {
    counts: Counts,
    /// The number of its next segment.
    awaited: u32,
    has_begun: bool,
    exchange: Option<Box<Exchange>>,
}

/// What is under way with one peer.
#[derive(Default)]
struct Exchange {
    sender: Sender,
    receiver: Receiver,
    /// Whether it is in [`Streams::ready`].
    is_ready: bool,
}

pub(super) struct Streams {
    rank: Rank,
    peers: Vec<Peer>,
    /// The peers that have an exchange.
    active: Vec<Rank>,
    /// Those that may have something to transmit.
    ready: VecDeque<Rank>,
    /// No deadline is earlier.
    alarm: Duration,
    held: usize,
}

impl Streams {
    pub fn new(rank: Rank, size: u32) -> Self {
        let peers = (0..size).map(|_| Peer::default()).collect();
        Self { rank, peers, active: Vec::new(), ready: VecDeque::new(), alarm: Duration::MAX, held: 0 }
    }

    /// Whether nothing is under way, so that the time does not matter.
    pub fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    /// Whether all that was sent has been acknowledged, and no acknowledgement is owed.
    pub fn is_settled(&self) -> bool {
        let mut exchanges = self.active.iter().flat_map(|&rank| &self.peers[rank as usize].exchange);
        exchanges.all(|exchange| exchange.sender.is_empty() && exchange.receiver.deadline.is_none())
    }

    /// Whether nothing has ever been sent to `peer`.
    pub fn is_new(&self, peer: Rank) -> bool {
        !self.peers[peer as usize].has_begun
    }

    /// Whether to [`send`](Self::send) more. A peer that has acknowledged all has room whatever the others do.
    pub fn has_room(&self, peer: Rank) -> bool {
        let held = self.peers[peer as usize].exchange.as_ref().map_or(0, |exchange| exchange.sender.held);
        held < 1 << 10 || (held < HELD_FOR_ONE && self.held < HELD_FOR_ALL)
    }

    /// Keeps a copy of a message, to go in datagrams of at most `mtu` bytes.
    pub fn send(&mut self, peer: Rank, kind: u8, message: &[u8], mtu: usize) {
        self.held += message.len();
        self.peers[peer as usize].has_begun = true;
        self.stir(peer).1.sender.push(kind, message, mtu - Head::SIZE);
    }

    /// Handles a datagram, and gives `deliver` the source, kind and bytes of each message that it completes.
    pub fn receive(&mut self, datagram: &[u8], now: Duration, mut deliver: impl FnMut(Rank, u8, &[u8])) {
        let Some((head, body)) = Head::split(datagram).filter(|(head, _)| head.source < self.size()) else {
            return;
        };
        let ((counts, awaited), Exchange { sender, receiver, .. }) = self.stir(head.source);
        let before = sender.held;
        sender.acknowledge(counts, head.awaited, now);
        if !head.has(Head::RECEIPT) {
            receiver.take(awaited, (head, body), now, |kind, message| deliver(head.source, kind, message));
        } else if let Ok(receipt) = bytemuck::try_pod_read_unaligned(body)
            && head.awaited == counts.first
        {
            sender.review(receipt, head.stamp);
        }
        let freed = before - sender.held;
        self.held -= freed;
    }

    /// Offers `emit` each datagram that is due, as its peer, head and body, until it declines one.
    pub fn transmit(&mut self, now: Duration, mut emit: impl FnMut(Rank, Head, &[u8]) -> bool) {
        if now >= self.alarm {
            self.sweep(now);
        }
        while let Some(rank) = self.ready.pop_front() {
            let Peer { counts, awaited, exchange, .. } = &mut self.peers[rank as usize];
            let Exchange { sender, receiver, is_ready } = &mut **exchange.as_mut().expect("it is active");
            let (source, awaited) = (self.rank, *awaited);
            let mut emit = |head, body: &[u8]| emit(rank, Head { source, awaited, ..head }, body);

            // A receipt goes first, or a long message could hold up the opposite stream.
            let mut has_room = true;
            if receiver.deadline.is_some_and(|deadline| deadline <= now) {
                let (receipt, stamp) = receiver.receipt(awaited);
                has_room =
                    emit(Head { stamp, flags: Head::RECEIPT, ..Head::default() }, &receipt.to_ne_bytes());
                has_room.then(|| receiver.acknowledged(true));
            }
            let emit = |head, body: &[u8]| emit(head, body).then(|| receiver.acknowledged(false)).is_some();
            if !(has_room && sender.transmit(counts, now, emit)) {
                return self.ready.push_back(rank);
            }
            *is_ready = false;
            // An exchange that is over lingers for a moment, in case more follows.
            let deadline = sender.deadline.into_iter().chain(receiver.deadline).min();
            self.alarm = self.alarm.min(deadline.unwrap_or(now + FIRST_TIMEOUT));
        }
    }

    fn size(&self) -> u32 {
        self.peers.len() as u32
    }

    /// The state of a peer, which the next transmission will look at.
    fn stir(&mut self, rank: Rank) -> ((&mut Counts, &mut u32), &mut Exchange) {
        let Peer { counts, awaited, exchange, .. } = &mut self.peers[rank as usize];
        let exchange = exchange.get_or_insert_with(|| {
            self.active.push(rank);
            Box::default()
        });
        if !std::mem::replace(&mut exchange.is_ready, true) {
            self.ready.push_back(rank);
        }
        ((counts, awaited), exchange)
    }

    /// Acts on the deadlines that have passed, and drops the exchanges that are over.
    fn sweep(&mut self, now: Duration) {
        let mut alarm = Duration::MAX;
        self.active.retain(|&rank| {
            let Peer { counts, exchange: place, .. } = &mut self.peers[rank as usize];
            let Exchange { sender, receiver, is_ready } = &mut **place.as_mut().expect("it is active");
            match sender.deadline.into_iter().chain(receiver.deadline).min() {
                Some(deadline) if deadline > now => alarm = alarm.min(deadline),
                Some(_) => {
                    if sender.deadline.is_some_and(|deadline| deadline <= now) {
                        sender.time_out(counts);
                    }
                    self.ready.extend((!std::mem::replace(is_ready, true)).then_some(rank));
                }
                None if !*is_ready && sender.is_empty() && receiver.is_empty() => *place = None,
                None => {}
            }
            place.is_some()
        });
        // With many peers, sweeps must not crowd out the work.
        self.alarm = alarm.max(now + Duration::from_nanos(100) * self.active.len() as u32);
    }
}
