//! An adapter within one process, as awkward as the contract allows.
//!
//! A seed decides when it is busy, which memory it refuses, in what order things happen, and when a stray
//! message comes. Memory is read and written as late as possible, and only while its rank polls.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use canele_base::{Backing, Rank, Region};
use fastrand::Rng;
use parking_lot::Mutex;

use super::adapter::{Abilities, Adapter, Completion, Deliveries, Exposed, Rdma, Snag, Ticket};
use super::wire::{Keys, LONGEST_MESSAGE};
use super::{Fabric, Setup};
use crate::{Links, Target};

/// A longer message stays with its sender until a receive is posted for it.
const EAGER: usize = 4 << 10;

/// What the network holds for one rank.
#[derive(Default)]
pub(super) struct Station {
    pub unexpected: Vec<(u64, Vec<u8>)>,
    posted: Vec<(u64, Vec<Region>, Ticket)>,
    completions: Vec<Completion>,
    exposed: BTreeMap<u64, Region>,
    /// Whether it has ever polled. Until then it accepts no connection.
    is_listening: bool,
    is_closed: bool,
    /// How many messages it has sent.
    pub sent: usize,
}

pub(super) type Stations = Arc<Mutex<Vec<Station>>>;

enum Errand {
    Send(u64),
    Write(Target),
}

pub(super) struct Mock {
    rank: Rank,
    stations: Stations,
    abilities: Abilities,
    dice: Rng,
    errands: Vec<(Rank, Errand, Vec<Region>, Ticket)>,
    makes_deliveries: bool,
    /// The last key that it gave out. None is a tag.
    key: u64,
}

/// The drivers of each of `size` ranks, joined by the link that serves network libraries.
///
/// The seed's lowest bit takes tags away, the next takes injection away, and the third lets a transfer have
/// several regions. Memory must be the host's, and some of the program's is refused. No thread works for a
/// rank, so each must go on polling until the others are done.
pub fn fabric(size: u32, seed: u64) -> Vec<Links> {
    let links = (0..).zip(network(size, seed, Duration::from_secs(1)).0);
    links.map(|(rank, link)| Links::over(rank, Box::new(link), None)).collect()
}

pub(super) fn network(size: u32, seed: u64, timeout: Duration) -> (Vec<Fabric>, Stations) {
    let stations = Stations::new(Mutex::new((0..size).map(|_| Station::default()).collect()));
    let abilities = Abilities {
        tag_bits: if seed & 1 == 0 { 20 } else { 0 },
        inject: if seed & 2 == 0 { 128 } else { 0 },
        longest: 200_000,
        receives: 12,
        takes_devices: false,
    };
    let mut dice = Rng::with_seed(seed);
    let link = |rank| {
        let (stations, dice) = (stations.clone(), dice.fork());
        let mock = Mock {
            rank,
            stations,
            abilities,
            dice,
            errands: Vec::new(),
            makes_deliveries: seed & 4 != 0,
            key: 1 << 32,
        };
        let look_up = Box::new(|peer: Rank| Ok(keys(peer).record(&peer.to_ne_bytes())));
        let (name, keys, grace) = ("simulation", keys(rank), Duration::ZERO);
        let setup = Setup { name, rank, size, keys, look_up, timeout, grace, flushes_each: false };
        Fabric::new(Box::new(mock), setup).expect("the mock can do all that a link needs")
    };
    ((0..size).map(link).collect(), stations)
}

pub(super) fn keys(rank: Rank) -> Keys {
    let mut dice = Rng::with_seed(rank.into());
    Keys { secret: dice.u64(..), salt: dice.u64(..) }
}

/// # Safety
/// The regions must be valid for reads.
unsafe fn gather(regions: &[Region]) -> Vec<u8> {
    // SAFETY: the caller vouches for it.
    let bytes =
        |region: &Region| unsafe { std::slice::from_raw_parts(region.address as *const u8, region.len) };
    regions.iter().filter(|region| region.len > 0).map(bytes).collect::<Vec<_>>().concat()
}

/// # Safety
/// The regions must be valid for writes, and otherwise unused.
unsafe fn scatter(message: &[u8], regions: &[Region]) -> io::Result<usize> {
    let mut rest = message;
    for region in regions.iter().filter(|region| region.len > 0) {
        let part = rest.split_off(..region.len.min(rest.len())).expect("it is that long");
        // SAFETY: the caller vouches for it.
        unsafe { (region.address as *mut u8).copy_from(part.as_ptr(), part.len()) };
    }
    if rest.is_empty() { Ok(message.len()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

impl Station {
    /// Ends a posted receive in error.
    #[cfg(all(test, not(loom)))]
    pub fn spoil_a_receive(&mut self) {
        let (.., ticket) = self.posted.pop().expect("a receive is posted");
        self.completions.push(Completion { ticket, outcome: Err(io::Error::other("a bad checksum")) });
    }

    /// Tells whether a receive was posted for the message.
    fn fill(&mut self, tag: u64, message: &[u8]) -> bool {
        let Some(place) = self.posted.iter().position(|posted| posted.0 == tag) else { return false };
        let (_, regions, ticket) = self.posted.remove(place);
        // SAFETY: posted regions are the adapter's until their completion.
        self.completions.push(Completion { ticket, outcome: unsafe { scatter(message, &regions) } });
        true
    }

    fn find(&self, Target { key, address }: Target, len: usize) -> io::Result<Region> {
        let region = self.exposed.get(&key).filter(|region| address as usize + len <= region.len);
        let region = region.ok_or(io::Error::other("that memory is not exposed"))?;
        Ok(Region { address: region.address + address as usize, len, ..*region })
    }

    /// The outcome of a peer's errand here, unless it must wait.
    fn serve(&mut self, errand: &Errand, ours: &[Region]) -> Option<io::Result<()>> {
        // SAFETY: an errand's regions are the adapter's until its completion, and exposed ones are valid.
        let copy = |from: &[_], to: &[_]| unsafe { scatter(&gather(from), to) }.map(drop);
        Some(match *errand {
            _ if self.is_closed => Err(io::ErrorKind::ConnectionReset.into()),
            Errand::Write(to) => self.find(to, ours[0].len).and_then(|to| copy(ours, &[to])),
            Errand::Send(tag) => {
                // SAFETY: as above.
                let message = unsafe { gather(ours) };
                if message.len() <= EAGER {
                    self.unexpected.push((tag, message));
                } else if !self.fill(tag, &message) {
                    return None;
                }
                Ok(())
            }
        })
    }
}

impl Mock {
    fn admit(&mut self, peer: Rank, regions: &[Region]) -> Result<(), Snag> {
        assert!(regions.iter().map(|region| region.len).sum::<usize>() <= self.abilities.longest);
        match regions.first().map(|region| region.backing) {
            Some(Backing::Device { .. }) => Err(Snag::Refused),
            Some(Backing::Host) if self.dice.u8(..8) == 0 => Err(Snag::Refused),
            _ if peer != self.rank && !self.stations.lock()[peer as usize].is_listening => Err(Snag::Busy),
            _ if self.dice.u8(..6) == 0 => Err(Snag::Busy),
            _ => Ok(()),
        }
    }

    fn begin(&mut self, peer: Rank, errand: Errand, regions: &[Region], ticket: Ticket) -> Result<(), Snag> {
        // No adapter needs the program's memory in order to send none of it.
        self.admit(peer, if Region::total(regions) > 0 { regions } else { &[] })?;
        self.stations.lock()[self.rank as usize].sent += 1;
        self.errands.push((peer, errand, regions.into(), ticket));
        Ok(())
    }
}

impl Adapter for Mock {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn address(&self) -> Vec<u8> {
        self.rank.to_ne_bytes().into()
    }

    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        assert_eq!(address, peer.to_ne_bytes());
        Ok(())
    }

    fn inject(&mut self, peer: Rank, tag: u64, bytes: &[u8]) -> Result<(), Snag> {
        assert!(bytes.len() <= self.abilities.inject && tag >> self.abilities.tag_bits == 0);
        self.admit(peer, &[])?;
        let mut stations = self.stations.lock();
        stations[self.rank as usize].sent += 1;
        stations[peer as usize].unexpected.push((tag, bytes.into()));
        Ok(())
    }

    unsafe fn send(&mut self, peer: Rank, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        self.begin(peer, Errand::Send(tag), &[region], ticket)
    }

    unsafe fn receive(&mut self, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        self.admit(self.rank, &[region])?;
        let posted = &mut self.stations.lock()[self.rank as usize].posted;
        assert!(self.makes_deliveries || posted.len() < self.abilities.receives);
        assert!(tag >> self.abilities.tag_bits == 0);
        posted.push((tag, vec![region], ticket));
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let (mut stations, dice) = (self.stations.lock(), &mut self.dice);
        self.errands.retain(|&(peer, ref errand, ref regions, ticket)| {
            let outcome = dice.bool().then(|| stations[peer as usize].serve(errand, regions)).flatten();
            // The length of anything but a receive means nothing.
            outcome
                .map(|outcome| completions.push(Completion { ticket, outcome: outcome.map(|()| 1) }))
                .is_none()
        });
        let station = &mut stations[self.rank as usize];
        station.is_listening = true;
        if dice.u16(..500) == 0 {
            let len = [0, 16, dice.usize(..200), LONGEST_MESSAGE + 1][dice.usize(..4)];
            let tag = keys(self.rank).salt & ((1 << self.abilities.tag_bits) - 1);
            station.fill(tag, &vec![dice.u8(..2); len]);
        }
        let mut unexpected = std::mem::take(&mut station.unexpected);
        unexpected.retain(|(tag, message)| dice.u8(..4) == 0 || !station.fill(*tag, message));
        station.unexpected = unexpected;
        completions.extend(station.completions.extract_if(.., |_| dice.u8(..4) > 0));
        dice.shuffle(completions);
        Ok(())
    }

    fn span_limit(&self) -> usize {
        5
    }

    fn deliveries(&mut self) -> Option<&mut dyn Deliveries> {
        if self.makes_deliveries { Some(self) } else { None }
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }
}

impl Deliveries for Mock {
    unsafe fn expect(&mut self, _: Rank, regions: &[Region], ticket: Ticket) -> Result<Target, Snag> {
        self.admit(self.rank, regions)?;
        self.key += 1;
        self.stations.lock()[self.rank as usize].posted.push((self.key, regions.into(), ticket));
        Ok(Target { key: self.key, address: 0 })
    }

    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        ticket: Ticket,
    ) -> Result<(), Snag> {
        self.begin(peer, Errand::Send(to.key), regions, ticket)
    }
}

impl Rdma for Mock {
    unsafe fn expose(&mut self, region: Region) -> Result<Exposed, Snag> {
        self.admit(self.rank, &[Region { len: 0, ..region }])?;
        self.key += 1;
        self.stations.lock()[self.rank as usize].exposed.insert(self.key, region);
        Ok(Exposed { target: Target { key: self.key, address: 0 }, handle: 0 })
    }

    fn conceal(&mut self, exposed: Exposed) {
        self.stations.lock()[self.rank as usize].exposed.remove(&exposed.target.key).expect("it is exposed");
    }

    unsafe fn write(&mut self, peer: Rank, from: Region, to: Target, ticket: Ticket) -> Result<(), Snag> {
        self.begin(peer, Errand::Write(to), &[from], ticket)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.stations.lock()[self.rank as usize] =
            Station { is_closed: true, is_listening: true, ..Station::default() };
    }
}
