//! Long transfers.
//!
//! For `lr2` and `rcache`, a delivery is one RDMA write whose immediate names the expectation, so the receiver
//! learns of its end with no further message. For `sendrecv` it is a send on a second queue pair. That pair's
//! receives are used up in the order of their posting, so each delivery waits for its turn.

use std::collections::BTreeMap;
use std::io;

use canele_base::{Backing, Counter, Rank, Region};

use super::channel::{BY_DATAGRAM, Channel};
use super::device::{Access, Part, QueuePair, Remote, Verb};
use super::endpoint::Endpoint;
use super::fault;
use super::fragment::checksum;
use super::keys::{Leases, Parts};
use super::pair::Large;
use super::work::{DEPTH, Duty, Id, MOST_TURNS};
use crate::Target;
use crate::fabric::adapter::{Deliveries, Snag, Ticket};

/// Set in the key of a target whose address is a turn. Any other key is an expectation's and a registration's.
const IN_TURN: u64 = 1 << 62;
/// Set in an immediate whose other bits are a checksum.
pub(super) const CHECKSUM: u32 = 1 << 31;

pub(super) struct Expectation {
    peer: Rank,
    ticket: Ticket,
    room: Parts,
    leases: Leases,
}

/// A connection's second queue pair.
pub(super) struct Turns {
    pub pair: QueuePair,
    /// How many receives were ever posted, and how many of them have ended.
    given: u64,
    ended: u64,
    /// The turn of the next send, and the deliveries that have yet to be posted.
    next: u64,
    waiting: BTreeMap<u64, (Parts, Option<u32>, Duty)>,
}

impl Turns {
    pub fn new(pair: QueuePair) -> Self {
        Self { pair, given: 0, ended: 0, next: 0, waiting: BTreeMap::new() }
    }
}

fn is_in_place(regions: &[Region]) -> bool {
    regions.iter().any(|region| region.len > 0 && region.backing == Backing::Host)
}

/// The immediate that vouches for the first `len` bytes of `parts`.
///
/// # Safety
/// They must be valid, and the device must not be writing them.
unsafe fn seal(parts: &[Part], mut len: usize) -> u32 {
    CHECKSUM
        | checksum(parts.iter().map(|part| {
            let taken = len.min(part.len as usize);
            len -= taken;
            // SAFETY: the caller vouches for the part.
            unsafe { std::slice::from_raw_parts(part.address as *const u8, taken) }
        }))
}

impl Deliveries for Endpoint {
    unsafe fn expect(&mut self, peer: Rank, regions: &[Region], ticket: Ticket) -> Result<Target, Snag> {
        self.judge(regions)?;
        let (len, best) = (Region::total(regions), self.connections.best(peer));
        let target = match self.rules.for_transfer(len, best) {
            Channel::Datagram => {
                // SAFETY: the caller vouches for the regions.
                self.by_datagram(regions, Access::Write, ticket, |endpoint, room| unsafe {
                    endpoint.datagrams.expect(peer, room, ticket)
                })?
            }
            // SAFETY: likewise.
            _ if self.pair.1 == Large::SendRecv && (is_in_place(regions) || regions.len() > 1) => unsafe {
                self.expect_in_turn(peer, regions, ticket)?
            },
            _ => {
                let (room, leases) = self.keys.lease(regions, Access::Write)?;
                let key = leases.first().map_or(0, |lease| self.keys.remote(lease));
                let address = room.first().map_or(0, |part| part.address);
                let number = self.expectations.insert(Expectation { peer, ticket, room, leases });
                Target { key: (number as u64) << 32 | u64::from(key), address }
            }
        };
        self.count_traffic(peer, len, best);
        Ok(target)
    }

    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        ticket: Ticket,
    ) -> Result<(), Snag> {
        self.judge(regions)?;
        if to.key & BY_DATAGRAM != 0 {
            // SAFETY: the caller vouches for the regions.
            return self.by_datagram(regions, Access::Read, ticket, |endpoint, bytes| unsafe {
                endpoint.datagrams.deliver(peer, bytes, to, ticket)
            });
        }
        self.need(peer, 2)?;
        let (parts, leases) = self.keys.lease(regions, Access::Read)?;
        // SAFETY: the caller vouches for the regions.
        let sum = self.checks_transfers.then(|| unsafe { seal(&parts, Region::total(regions)) });
        let duty = Duty { peer, ticket: Some(ticket), leases, copy: None };
        if to.key & IN_TURN != 0 {
            let turns =
                self.connections.of(peer).turns.as_mut().ok_or_else(|| Snag::Failed(fault::malformed()))?;
            turns.waiting.insert(to.address, (parts, sum, duty));
            self.counters[Counter::IbSendRecvs] += 1;
            if self.take_turns(peer) && !self.delayed.contains(&peer) {
                self.delayed.push(peer);
            }
            return Ok(());
        }
        self.counters[Counter::IbWrites] += 1;
        // Devices differ over empty writes.
        let verb = if parts.is_empty() { Verb::Send } else { Verb::Write(remote(to)) };
        // SAFETY: there is room for both, and the duty keeps the parts.
        unsafe {
            if sum.is_some() {
                self.post(peer, Verb::Send, &[], sum, Duty { peer, ..Duty::default() })?;
            }
            self.post(peer, verb, &parts, Some((to.key >> 32) as u32), duty)
        }
    }
}

fn remote(target: Target) -> Remote {
    Remote { address: target.address, key: target.key as u32 }
}

impl Endpoint {
    /// A peer whose own pair is not `lr2` may ask for the program's memory all the same.
    fn judge(&self, regions: &[Region]) -> Result<(), Snag> {
        let is_unfit = regions.len() > self.span_limit || self.pair.1 == Large::Lr2 && is_in_place(regions);
        if is_unfit { Err(Snag::Refused) } else { Ok(()) }
    }

    /// Lets `begin` hand the datagram channel one run, which stays registered until the ticket is completed.
    fn by_datagram<T>(
        &mut self,
        regions: &[Region],
        access: Access,
        ticket: Ticket,
        begin: impl FnOnce(&mut Self, Option<Part>) -> Result<T, Snag>,
    ) -> Result<T, Snag> {
        let (parts, leases) = self.keys.lease(regions, access)?;
        // Cards page on demand only for connections.
        let suits = parts.len() <= 1 && !leases.iter().any(|lease| self.keys.is_on_demand(lease));
        let outcome = if suits { begin(self, parts.first().copied()) } else { Err(Snag::Refused) };
        match outcome {
            Ok(_) => _ = self.lent_to_datagrams.insert(ticket, leases),
            Err(_) => self.keys.release(leases),
        }
        outcome
    }

    /// # Safety
    /// As for [`Deliveries::expect`].
    unsafe fn expect_in_turn(
        &mut self,
        peer: Rank,
        regions: &[Region],
        ticket: Ticket,
    ) -> Result<Target, Snag> {
        self.need(peer, 0)?;
        let turns = self.connections.of(peer).turns.as_mut().ok_or(Snag::Refused)?;
        if turns.given - turns.ended == DEPTH as u64 || self.turns_posted == MOST_TURNS {
            return Err(Snag::Busy);
        }
        let (room, leases) = self.keys.lease(regions, Access::Write)?;
        let number = self.expectations.insert(Expectation { peer, ticket, room, leases });
        // SAFETY: the caller vouches for the regions, and the expectation keeps them registered.
        unsafe { self.device.receive(&turns.pair, Id::Turn(number).into(), &self.expectations[number].room) }
            .map_err(Snag::Failed)?;
        (turns.given, self.turns_posted) = (turns.given + 1, self.turns_posted + 1);
        Ok(Target { key: IN_TURN, address: turns.given - 1 })
    }

    /// Posts the deliveries to `peer` whose turn has come, and tells whether any is left.
    pub(super) fn take_turns(&mut self, peer: Rank) -> bool {
        loop {
            let has_room = self.need(peer, 1).is_ok();
            let connection = self.connections.of(peer);
            let turns = connection.turns.as_mut().expect("it has had a delivery");
            let Some((parts, sum, duty)) = has_room.then(|| turns.waiting.remove(&turns.next)).flatten()
            else {
                return !turns.waiting.is_empty();
            };
            (turns.next, connection.posted) = (turns.next + 1, connection.posted + 1);
            // SAFETY: there is room, and the duty keeps the parts.
            if let Err(cause) = unsafe { self.works.post(&turns.pair, Verb::Send, &parts, sum, duty) } {
                self.lose(peer, cause);
            }
        }
    }

    /// Notes that a receive of `sendrecv` has ended, and gives its peer.
    pub(super) fn end_turn(&mut self, number: usize) -> Rank {
        let peer = self.expectations[number].peer;
        self.turns_posted -= 1;
        self.connections.of(peer).turns.iter_mut().for_each(|turns| turns.ended += 1);
        peer
    }

    /// Ends an expectation to which `peer` has delivered `len` bytes, unless they fail their checksum.
    pub(super) fn fulfil(
        &mut self,
        peer: Rank,
        number: usize,
        len: usize,
        sum: Option<u32>,
    ) -> io::Result<()> {
        let fits = |each: &&Expectation| {
            each.peer == peer && len <= each.room.iter().map(|part| part.len as usize).sum()
        };
        let expectation = self.expectations.get(number).filter(fits).ok_or_else(fault::malformed)?;
        // SAFETY: the room is ours until the ticket is completed, and the device has filled it.
        if sum.is_some_and(|sum| sum != unsafe { seal(&expectation.room, len) }) {
            return Err(fault::mismatch());
        }
        let Expectation { ticket, leases, .. } = self.expectations.remove(number);
        self.keys.release(leases);
        self.inbox.complete(ticket, len);
        Ok(())
    }

    /// # Safety
    /// As for [`Works::post`](super::work::Works::post).
    unsafe fn post(
        &mut self,
        peer: Rank,
        verb: Verb<'_>,
        parts: &[Part],
        immediate: Option<u32>,
        duty: Duty,
    ) -> Result<(), Snag> {
        let connection = self.connections.of(peer);
        connection.posted += 1;
        // SAFETY: the contract is the same.
        unsafe { self.works.post(&connection.pair, verb, parts, immediate, duty) }.map_err(Snag::Failed)
    }
}
