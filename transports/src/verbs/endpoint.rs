//! A rank's channels on one port, as one adapter.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use canele_base::{Counters, Rank, Region, Settings};
use slab::Slab;

use super::channel::Channel;
use super::connection::{Connections, State};
use super::device::{Device, Done};
use super::inbox::Inbox;
use super::keys::{Keys, Leases};
use super::ladder::Ladder;
use super::messages::IN_RING;
use super::pair::{Large, Pair, Small};
use super::slots::Shared;
use super::transfers::{CHECKSUM, Expectation};
use super::work::{Id, Works};
use super::{datagram, fault};
use crate::Watch;
use crate::fabric::adapter::{Abilities, Adapter, Completion, Deliveries, Snag, Ticket};

/// The most runs in one message of `sendrecv`.
const SPANS: usize = 16;
/// What is left of the usual room for inline bytes, after a trailer.
const INJECT: usize = 176;
/// How long a rank that is leaving waits for its last messages to be acknowledged.
const LINGER: Duration = Duration::from_millis(200);

pub(crate) struct Endpoint {
    pub(super) device: Arc<dyn Device>,
    pub(super) pair: Pair,
    pub(super) datagrams: datagram::Channel,
    pub(super) rules: Ladder,
    pub(super) connections: Connections,
    pub(super) shared: Shared,
    pub(super) works: Works,
    pub(super) keys: Keys,
    pub(super) inbox: Inbox,
    pub(super) counters: Counters,
    done: Vec<Done>,

    /// The peers that may be owed credit for their rings.
    pub(super) creditors: Vec<Rank>,
    pub(super) expectations: Slab<Expectation>,
    pub(super) lent_to_datagrams: HashMap<Ticket, Leases>,
    /// How many receives `sendrecv` has posted, and the peers for which its deliveries wait.
    pub(super) turns_posted: usize,
    pub(super) delayed: Vec<Rank>,

    pub(super) span_limit: usize,
    pub(super) alignment: usize,
    pub(super) memory_alignment: usize,
    pub(super) checks_all: bool,
    pub(super) checks_transfers: bool,
    pub(super) may_sleep: bool,
    /// The channel that every peer is given as soon as its address is known.
    at_once: Channel,
}

impl Endpoint {
    pub fn new(
        device: Arc<dyn Device>,
        rank: Rank,
        size: u32,
        pair: Pair,
        settings: &Settings,
    ) -> io::Result<Self> {
        let best = if pair.0 == Small::Srq { Channel::Connection } else { Channel::Ring };
        let (memory_alignment, is_in_place) = (settings.ibverbs_memalign.0, pair.1 != Large::Lr2);
        Ok(Self {
            pair,
            datagrams: datagram::Channel::new(&device, rank, size, settings)?,
            rules: Ladder::new(size, best, settings),
            connections: Connections::new(size),
            shared: Shared::new(&device, memory_alignment)?,
            works: Works::new(&device, settings)?,
            keys: Keys::new(&device, is_in_place.then_some(settings)),
            inbox: Inbox::default(),
            counters: Counters::default(),
            done: Vec::new(),
            creditors: Vec::new(),
            expectations: Slab::new(),
            lent_to_datagrams: HashMap::new(),
            turns_posted: 0,
            delayed: Vec::new(),
            span_limit: if pair.1 == Large::SendRecv { SPANS.min(device.traits().parts) } else { 1 },
            alignment: settings.ibverbs_align.0,
            memory_alignment,
            checks_all: settings.ibverbs_checksum,
            checks_transfers: settings.ibverbs_checksum || settings.rcache_checksum && is_in_place,
            may_sleep: settings.ibverbs_comp_channel,
            at_once: if settings.ibverbs_lazy_connect { Channel::Datagram } else { best },
            device,
        })
    }

    /// Notes `len` bytes of traffic with a peer whose `best` channel may no longer be all that it deserves.
    #[inline]
    pub(super) fn count_traffic(&mut self, peer: Rank, len: usize, best: Channel) {
        if best < Channel::Ring {
            let earned = self.rules.earn(peer, len);
            if earned > best {
                self.aspire(peer, earned);
            }
        }
    }

    /// Gives a peer up. Nothing more of its connection is believed.
    #[cold]
    pub(super) fn lose(&mut self, peer: Rank, cause: io::Error) {
        match self.connections.get(peer) {
            Some(connection) if connection.has_failed() => return,
            Some(connection) => connection.state = State::Failed(cause.to_string()),
            None => {}
        }
        self.inbox.losses.push((peer, cause));
    }

    /// Lets every channel work, and tells whether a connection had any news.
    fn drive(&mut self) -> io::Result<bool> {
        let mut any = !self.connections.polled.is_empty() && self.poll_rings();
        self.device.poll(&self.works.completions, &mut self.done)?;
        if !self.done.is_empty() {
            let mut done = std::mem::take(&mut self.done);
            done.drain(..).for_each(|done| self.finish(done));
            (self.done, any) = (done, true);
        }
        self.shared.replenish(!any)?;

        let ended = self.inbox.completions.len();
        self.datagrams.poll(&mut self.inbox)?;
        if !self.lent_to_datagrams.is_empty() {
            let tickets = self.inbox.completions[ended..].iter().map(|completion| completion.ticket);
            self.keys.release(tickets.filter_map(|ticket| self.lent_to_datagrams.remove(&ticket)).flatten());
        }
        while let Some((peer, control)) = self.inbox.controls.pop_front() {
            self.heed(peer, &control).unwrap_or_else(|cause| self.lose(peer, cause));
        }

        if !self.connections.unsent.is_empty() {
            self.send_controls();
        }
        if !self.creditors.is_empty() {
            self.return_credit();
        }
        if !self.delayed.is_empty() {
            let mut delayed = std::mem::take(&mut self.delayed);
            delayed.retain(|&peer| self.take_turns(peer));
            self.delayed = delayed;
        }
        self.keys.tidy();
        Ok(any)
    }

    fn finish(&mut self, done: Done) {
        match Id::from(done.id) {
            Id::Sent(key) => self.finish_work(key, done),
            Id::Shared(slot) => {
                self.shared.spend(slot);
                if let Some(&peer) = self.connections.by_number.get(&done.queue_pair) {
                    self.arrive(peer, done, |endpoint| endpoint.take_shared(peer, slot, done));
                }
            }
            Id::Turn(number) => {
                let peer = self.end_turn(number);
                self.arrive(peer, done, |endpoint| endpoint.fulfil(peer, number, done.len, done.immediate));
            }
        }
    }

    fn finish_work(&mut self, key: usize, done: Done) {
        let duty = self.works.end(key);
        self.keys.release(duty.leases);
        if let Some(fault) = done.fault {
            self.lose(duty.peer, fault::failed(&*self.device, fault));
        }
        let connection = self.connections.of(duty.peer);
        connection.posted -= 1;
        self.inbox.completions.extend(duty.ticket.map(|ticket| match &connection.state {
            State::Failed(cause) => Completion { ticket, outcome: Err(io::Error::other(cause.clone())) },
            _ => Completion { ticket, outcome: Ok(0) },
        }));
    }

    /// Lets `take` handle a receive, unless that or its connection has failed.
    fn arrive(&mut self, peer: Rank, done: Done, take: impl FnOnce(&mut Self) -> io::Result<()>) {
        let outcome = match done.fault {
            _ if self.connections.of(peer).has_failed() => return,
            Some(fault) => Err(fault::failed(&*self.device, fault)),
            None => take(self),
        };
        outcome.unwrap_or_else(|cause| self.lose(peer, cause));
    }

    fn take_shared(&mut self, peer: Rank, slot: usize, done: Done) -> io::Result<()> {
        let announced = &mut self.connections.of(peer).announced;
        match done.immediate {
            None => self.take_fragment(peer, slot, done.len),
            // SAFETY: an immediate comes after its bytes, and a connection's come in order.
            Some(IN_RING) => unsafe { self.take_from_ring(peer) },
            Some(sum @ CHECKSUM..) => {
                *announced = Some(sum);
                Ok(())
            }
            Some(number) => {
                let sum = announced.take();
                self.fulfil(peer, number as usize, done.len, sum)
            }
        }
    }

    fn is_settled(&self) -> bool {
        self.works.is_empty() && self.datagrams.is_settled()
    }
}

impl Adapter for Endpoint {
    fn abilities(&self) -> Abilities {
        let longest = self.device.traits().longest;
        Abilities { inject: INJECT, longest, tag_bits: 0, receives: usize::MAX, takes_devices: false }
    }

    fn address(&self) -> Vec<u8> {
        self.datagrams.address()
    }

    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        self.datagrams.connect(peer, address)?;
        if self.at_once > Channel::Datagram {
            self.aspire(peer, self.at_once);
        }
        Ok(())
    }

    fn inject(&mut self, peer: Rank, _: u64, bytes: &[u8]) -> Result<(), Snag> {
        // SAFETY: it is given no pool.
        unsafe { self.send_message(peer, bytes, None) }
    }

    unsafe fn send(&mut self, peer: Rank, _: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        // SAFETY: the caller vouches for the region.
        unsafe {
            let message = std::slice::from_raw_parts(region.address as *const u8, region.len);
            self.send_message(peer, message, Some((region, ticket)))
        }
    }

    unsafe fn receive(&mut self, _: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        // SAFETY: the contract is the same.
        unsafe { self.inbox.post(region, ticket) };
        Ok(())
    }

    fn takes_host(&self) -> bool {
        self.pair.1 != Large::Lr2
    }

    fn span_limit(&self) -> usize {
        self.span_limit
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let outcome = self.drive();
        completions.append(&mut self.inbox.completions);
        outcome.map(drop)
    }

    fn lost(&mut self) -> Option<(Rank, io::Error)> {
        (!self.inbox.losses.is_empty()).then(|| self.inbox.losses.remove(0))
    }

    fn check_port(&self) -> io::Result<()> {
        self.device.check_port()
    }

    fn count(&self, counters: &mut Counters) {
        *counters += &self.counters;
        self.datagrams.count(counters);
    }

    /// What ended before the queues were armed wakes nobody, and neither does the time to send a datagram again.
    fn watch(&mut self, watches: &mut Vec<Watch>) -> bool {
        let Some(file) = self.may_sleep.then(|| self.device.arm()).flatten() else { return false };
        let is_idle = matches!(self.drive(), Ok(false))
            && self.inbox.completions.is_empty()
            && self.inbox.losses.is_empty()
            && self.datagrams.is_settled();
        watches.extend(is_idle.then_some(Watch { file, is_for_room: false }));
        is_idle
    }

    fn deliveries(&mut self) -> Option<&mut dyn Deliveries> {
        Some(self)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let deadline = Instant::now() + LINGER;
        while !self.is_settled()
            && !std::thread::panicking()
            && Instant::now() < deadline
            && self.drive().is_ok()
        {
            std::thread::yield_now();
        }
        // Before the memory that they use.
        self.connections.peers().into_iter().for_each(|peer| self.disconnect(peer));
    }
}
