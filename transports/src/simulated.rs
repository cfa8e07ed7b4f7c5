//! A network within one process, for testing protocols with many ranks.
//!
//! A seed decides how long each packet is delayed, when a link claims to be full, and when a bulk copy
//! is cut short or refused. Time is counted in the receiver's polls, so a run by one thread repeats
//! exactly. Packets of one pair stay in order; those of different pairs overtake each other.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;
use std::sync::Arc;

use canele_base::{Rank, Result};
use fastrand::Rng;
use parking_lot::Mutex;

pub use crate::fabric::mock::fabric;
use crate::link::filled;
use crate::loopback::Loopback;
pub use crate::verbs::simulated::{Card, Clock, Cluster, Landing, Switch, Usage};
use crate::{Block, Bulk, Costs, Direction, Header, Limits, Link, Links, Packet, Refused, Span, Taker};

/// Small, so that modest messages meet every limit.
const LIMITS: Limits = Limits { short: 48, packet: 8 << 10, block: 16 << 10, is_network: false };
const PACKETS_IN_FLIGHT: usize = 8;
const BLOCKS: usize = 2;
const LONGEST_DELAY: u64 = 6;

struct InFlight {
    due: u64,
    header: Header,
    payload: Vec<u8>,
}

/// The way from one rank to another.
#[derive(Default)]
struct Wire {
    packets: VecDeque<InFlight>,
    blocks: Vec<u8>,
    busy: [bool; BLOCKS],
}

impl Wire {
    fn block(&mut self, number: u8) -> Block {
        self.blocks.resize(BLOCKS * LIMITS.block, 0);
        let first = self.blocks.as_mut_ptr();
        let memory = Span::new(first.wrapping_add(usize::from(number) * LIMITS.block), LIMITS.block);
        Block { number, memory, area: Span::new(first, self.blocks.len()) }
    }
}

#[derive(Default)]
struct Inbox {
    clock: u64,
    wires: BTreeMap<Rank, Wire>,
}

struct Port {
    rank: Rank,
    inboxes: Arc<[Mutex<Inbox>]>,
    dice: Rng,
}

/// The drivers of each of `size` ranks, joined by one simulated network.
pub fn network(size: u32, seed: u64) -> Vec<Links> {
    let inboxes: Arc<[_]> = (0..size).map(|_| Mutex::default()).collect();
    let mut dice = Rng::with_seed(seed);
    let links = |rank| {
        let port = Port { rank, inboxes: inboxes.clone(), dice: dice.fork() };
        Links::over(rank, Box::new(port), Some(Box::new(Fickle(dice.fork()))))
    };
    (0..size).map(links).collect()
}

impl Port {
    fn with_wire<R>(&self, from: Rank, to: Rank, act: impl FnOnce(&mut Wire, u64) -> R) -> R {
        let Inbox { clock, wires } = &mut *self.inboxes[to as usize].lock();
        act(wires.entry(from).or_default(), *clock)
    }
}

impl Link for Port {
    fn name(&self, _: Rank) -> &'static str {
        "simulation"
    }

    fn costs(&self) -> Costs {
        Costs::SHARED_MEMORY
    }

    fn connect(&mut self, _: Rank) -> Result<Limits> {
        Ok(LIMITS)
    }

    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        assert!(len <= LIMITS.packet, "a packet of {len} bytes is too long for its link");
        let (delay, room) = (self.dice.u64(..=LONGEST_DELAY), self.dice.usize(1..=PACKETS_IN_FLIGHT));
        self.with_wire(self.rank, peer, |wire, now| {
            if wire.packets.len() >= room {
                return false;
            }
            let payload = filled(len, fill);
            wire.packets.push_back(InFlight { due: now + delay, header, payload });
            true
        })
    }

    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        let Inbox { clock, wires } = &mut *self.inboxes[self.rank as usize].lock();
        *clock += 1;
        let mut any = false;
        for (&source, wire) in wires {
            while wire.packets.front().is_some_and(|packet| packet.due <= *clock) {
                let InFlight { header, payload, .. } = wire.packets.pop_front().expect("it has a front");
                taker.take(Packet { source, header, payload: &payload });
                any = true;
            }
        }
        Ok(any)
    }

    fn borrow_block(&mut self, peer: Rank) -> Option<Block> {
        self.with_wire(self.rank, peer, |wire, _| {
            let number = wire.busy.iter().position(|busy| !busy)?;
            wire.busy[number] = true;
            Some(wire.block(number as u8))
        })
    }

    fn find_block(&self, source: Rank, number: u8) -> Block {
        self.with_wire(source, self.rank, |wire, _| wire.block(number))
    }

    fn release_block(&mut self, source: Rank, number: u8) {
        self.with_wire(source, self.rank, |wire, _| wire.busy[usize::from(number)] = false);
    }
}

/// Copies as `self` does, but often stops early and now and then refuses.
struct Fickle(Rng);

impl Bulk for Fickle {
    fn name(&self) -> &'static str {
        "simulation"
    }

    fn span_limit(&self) -> usize {
        16
    }

    fn reaches(&self, _: Rank) -> bool {
        true
    }

    unsafe fn copy(
        &mut self,
        peer: Rank,
        direction: Direction,
        local: &[Span],
        remote: &[Span],
    ) -> Result<usize, Refused> {
        assert!(local.len().max(remote.len()) <= self.span_limit(), "a copy has too many spans");
        let part = [Span { len: self.0.usize(1..=local[0].len), ..local[0] }];
        let local = match self.0.u8(..8) {
            0 => return Err(Refused),
            1..4 => &part,
            _ => local,
        };
        // SAFETY: every rank is in this process, and the caller vouches for the spans.
        unsafe { Loopback.copy(peer, direction, local, remote) }
    }
}
