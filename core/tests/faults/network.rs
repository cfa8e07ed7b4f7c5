//! Stands between a rank and one of its simulated links, to inject faults and to see what is left open.
//!
//! It can also give a fabric GPU Direct: the bytes then pass through a copy in host memory.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;
use std::sync::Arc;

use canele_base::{Backing, Counters, Rank, Region, Result};
use canele_transports::{
    Appetite, Block, Costs, Declined, Direct, Header, Limits, Link, Packet, Span, Taker, Target, Token,
};
use parking_lot::Mutex;

use crate::device;
use crate::fate::{Fate, Fault};

/// The most calls that a stall or a full queue lasts.
const LONGEST_SPELL: u32 = 40;
/// The polls between two patrols. A peer is given up after 16 of those.
const PATROL_PERIOD: u32 = 64;

/// What one rank's links have under way.
#[derive(Default)]
pub struct Ledger {
    /// The rail and token of each transfer, the oldest first.
    pub transfers: Vec<(usize, Token)>,
    /// The blocks that it has borrowed, less those of others that it has released.
    pub blocks: isize,
}

pub struct Saboteur {
    link: Box<dyn Link>,
    fate: Arc<Fate>,
    ledger: Arc<Mutex<Ledger>>,
    rail: usize,
    /// As the link says, which it does only when it is borrowed exclusively.
    abilities: Option<Abilities>,
    takes_devices: bool,
    /// The calls for which each of these still lasts.
    stall: u32,
    jam: u32,
    polls: u32,
    /// The first addresses of the pools that are registered, and so cannot be refused.
    pools: BTreeSet<usize>,
    bounces: BTreeMap<Token, Bounce>,
}

#[derive(Clone, Copy)]
struct Abilities {
    takes_host: bool,
    packets_up_to: usize,
    longest: usize,
    span_limit: usize,
}

/// The host's copy of device memory, and the regions that are to get it as its transfer ends.
struct Bounce {
    bytes: Vec<u8>,
    destination: Vec<Region>,
}

impl Saboteur {
    pub fn new(
        mut link: Box<dyn Link>,
        fate: &Arc<Fate>,
        ledger: &Arc<Mutex<Ledger>>,
        rail: usize,
        takes_devices: bool,
    ) -> Self {
        let abilities = link.direct().map(|direct| Abilities {
            takes_host: direct.takes_host(),
            packets_up_to: direct.packets_up_to(),
            longest: direct.longest(),
            span_limit: direct.span_limit(),
        });
        let (fate, ledger, pools, bounces) = (fate.clone(), ledger.clone(), BTreeSet::new(), BTreeMap::new());
        Self {
            link,
            fate,
            ledger,
            rail,
            abilities,
            takes_devices,
            stall: 0,
            jam: 0,
            polls: 0,
            pools,
            bounces,
        }
    }

    fn abilities(&self) -> Abilities {
        self.abilities.expect("it is a fabric")
    }

    /// Begins a transfer by `begin`, unless a fault strikes.
    fn transfer<T>(
        &mut self,
        regions: &[Region],
        token: Token,
        is_inbound: bool,
        begin: impl FnOnce(&mut dyn Direct, &[Region]) -> Result<T, Declined>,
    ) -> Result<T, Declined> {
        self.admit(regions)?;
        let direct = self.link.direct().expect("it is a fabric");
        let begun = if regions[0].is_on_device() {
            assert!(self.takes_devices, "a link that takes no device memory was given some");
            let mut bounce = Bounce::new(regions, is_inbound);
            let begun = begin(direct, &[bounce.region()])?;
            self.bounces.insert(token, bounce);
            begun
        } else {
            begin(direct, regions)?
        };
        self.ledger.lock().transfers.push((self.rail, token));
        Ok(begun)
    }

    fn admit(&mut self, regions: &[Region]) -> Result<(), Declined> {
        self.fate.step();
        if self.fate.strikes(Fault::BusyNetwork) {
            return Err(Declined::Busy);
        }
        let is_refused = match regions[0].backing {
            _ if Region::total(regions) == 0 => false,
            Backing::Host => self.fate.strikes(Fault::RefusedBuffer),
            Backing::Device { .. } => self.fate.strikes(Fault::RefusedDeviceMemory),
            Backing::Pool { start, .. } => {
                let is_refused = !self.pools.contains(&start) && self.fate.strikes(Fault::RefusedPool);
                self.pools.extend((!is_refused).then_some(start));
                is_refused
            }
        };
        if is_refused { Err(Declined::Refused) } else { Ok(()) }
    }
}

/// Whether a spell of `fault` holds at this call, of which so many are `left`.
fn lasts(fate: &Fate, fault: Fault, left: &mut u32) -> bool {
    fate.step();
    *left = if *left > 0 { *left - 1 } else { fate.spell(fault, LONGEST_SPELL) };
    *left > 0
}

impl Link for Saboteur {
    fn name(&self, peer: Rank) -> &'static str {
        self.link.name(peer)
    }

    fn costs(&self) -> Costs {
        self.link.costs()
    }

    fn connect(&mut self, peer: Rank) -> Result<Limits> {
        self.link.connect(peer)
    }

    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        let is_sent =
            !lasts(&self.fate, Fault::FullQueue, &mut self.jam) && self.link.send(peer, header, len, fill);
        if is_sent {
            self.fate.record_packet((peer, header.kind, len));
        }
        is_sent
    }

    fn flush(&mut self) {
        self.link.flush();
    }

    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        if lasts(&self.fate, Fault::Delay, &mut self.stall) {
            return Ok(false);
        }
        // No thread answers probes for a rank that is away, so only a run in which none is has patrols.
        self.polls += 1;
        if self.rail == 0 && self.polls.is_multiple_of(PATROL_PERIOD) && self.fate.dead().is_some() {
            self.link.patrol();
        }
        let Self { link, fate, ledger, rail, bounces, .. } = self;
        link.poll(&mut Witness { taker, fate, ledger, rail: *rail, bounces })
    }

    fn count(&self, counters: &mut Counters) {
        self.link.count(counters);
    }

    /// A fabric would wait for its peers' farewells, which no other thread is there to say.
    fn close(&mut self) {}

    fn direct(&mut self) -> Option<&mut dyn Direct> {
        self.abilities.map(|_| self as _)
    }

    fn borrow_block(&mut self, peer: Rank) -> Option<Block> {
        self.link.borrow_block(peer).inspect(|_| self.ledger.lock().blocks += 1)
    }

    fn ship_block(&mut self, peer: Rank, number: u8, len: usize) {
        self.link.ship_block(peer, number, len);
    }

    fn find_block(&self, source: Rank, number: u8) -> Block {
        self.link.find_block(source, number)
    }

    fn release_block(&mut self, source: Rank, number: u8) {
        self.ledger.lock().blocks -= 1;
        self.link.release_block(source, number);
    }
}

impl Direct for Saboteur {
    fn takes_devices(&self) -> bool {
        self.takes_devices
    }

    fn takes_host(&self) -> bool {
        self.abilities().takes_host
    }

    fn packets_up_to(&self) -> usize {
        self.abilities().packets_up_to
    }

    fn longest(&self) -> usize {
        self.abilities().longest
    }

    fn span_limit(&self) -> usize {
        self.abilities().span_limit
    }

    unsafe fn expect(&mut self, peer: Rank, regions: &[Region], token: Token) -> Result<Target, Declined> {
        // SAFETY: the contract is the same, and a bounce is kept until its transfer ends.
        self.transfer(regions, token, true, |link, regions| unsafe { link.expect(peer, regions, token) })
    }

    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        token: Token,
    ) -> Result<(), Declined> {
        // SAFETY: likewise.
        self.transfer(regions, token, false, |link, regions| unsafe {
            link.deliver(peer, regions, to, token)
        })
    }
}

impl Bounce {
    fn new(regions: &[Region], is_inbound: bool) -> Self {
        let mut bytes = vec![0; Region::total(regions)];
        if is_inbound {
            return Self { bytes, destination: regions.into() };
        }
        let mut rest = &mut bytes[..];
        regions.iter().for_each(|&region| device::read(region, rest.split_off_mut(..region.len).unwrap()));
        Self { bytes, destination: Vec::new() }
    }

    fn region(&mut self) -> Region {
        let (start, len) = (self.bytes.as_mut_ptr().expose_provenance(), self.bytes.len());
        Region { address: start, len, backing: Backing::Pool { start, len } }
    }

    fn land(self, len: usize) {
        let mut rest = &self.bytes[..len];
        for region in self.destination {
            device::write(region, rest.split_off(..region.len.min(rest.len())).unwrap());
        }
    }
}

/// Sees the transfers end.
struct Witness<'a> {
    taker: &'a mut dyn Taker,
    fate: &'a Fate,
    ledger: &'a Mutex<Ledger>,
    rail: usize,
    bounces: &'a mut BTreeMap<Token, Bounce>,
}

// SAFETY: a place is the taker's own.
unsafe impl Taker for Witness<'_> {
    fn take(&mut self, packet: Packet<'_>) -> Appetite {
        self.taker.take(packet)
    }

    fn place(&mut self, source: Rank, header: Header, len: usize) -> Option<Span> {
        self.taker.place(source, header, len)
    }

    fn placed(&mut self, source: Rank, header: Header, len: usize) {
        self.taker.placed(source, header, len);
    }

    fn ended(&mut self, token: Token, len: usize) {
        self.bounces.remove(&token).into_iter().for_each(|bounce| bounce.land(len));
        let transfers = &mut self.ledger.lock().transfers;
        let place = transfers.iter().position(|&each| each == (self.rail, token)).expect("it has begun");
        if transfers[..place].iter().any(|&(rail, _)| rail != self.rail) {
            self.fate.count(Fault::Overtaking, 1);
        }
        transfers.remove(place);
        self.taker.ended(token, len);
    }
}
