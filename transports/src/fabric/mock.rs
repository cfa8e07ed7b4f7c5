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

use super::adapter::{Abilities, Adapter, Completion, Rdma, Snag, Ticket};
use super::wire::{Keys, LONGEST_MESSAGE};
use super::{Fabric, Setup};
use crate::{Exposed, Links, Target};

/// A longer message stays with its sender until a receive is posted for it.
const EAGER: usize = 4 << 10;

/// What the network holds for one rank.
#[derive(Default)]
pub(super) struct Station {
    pub unexpected: Vec<(u64, Vec<u8>)>,
    posted: Vec<(u64, Region, Ticket)>,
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
    Read(Target),
}

pub(super) struct Mock {
    rank: Rank,
    stations: Stations,
    abilities: Abilities,
    dice: Rng,
    errands: Vec<(Rank, Errand, Region, Ticket)>,
    exposures: u64,
}

/// The drivers of each of `size` ranks, joined by the link that serves network libraries.
///
/// The seed's lowest bit takes tags away, and the next one injection. Memory must be the host's, and some of
/// the program's is refused. No thread works for a rank, so each must go on polling until the others are done.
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
        let mock = Mock { rank, stations, abilities, dice, errands: Vec::new(), exposures: 0 };
        let look_up = Box::new(|peer: Rank| Ok(keys(peer).record(&peer.to_ne_bytes())));
        let setup =
            Setup { name: "simulation", rank, size, keys: keys(rank), look_up, timeout, flushes_each: false };
        Fabric::new(Box::new(mock), setup).expect("the mock can do all that a link needs")
    };
    ((0..size).map(link).collect(), stations)
}

pub(super) fn keys(rank: Rank) -> Keys {
    let mut dice = Rng::with_seed(rank.into());
    Keys { secret: dice.u64(..), salt: dice.u64(..) }
}

/// # Safety
/// The region must be valid, and otherwise unused, for as long as the slice is.
unsafe fn bytes<'a>(region: Region) -> &'a mut [u8] {
    if region.len == 0 {
        return &mut [];
    }
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts_mut(region.address as *mut u8, region.len) }
}

/// # Safety
/// The region must be valid and unchanged for as long as the slice is.
unsafe fn contents<'a>(region: Region) -> &'a [u8] {
    if region.len == 0 {
        return &[];
    }
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(region.address as *const u8, region.len) }
}

impl Station {
    /// Tells whether a receive was posted for the message.
    fn fill(&mut self, tag: u64, message: &[u8]) -> bool {
        let Some(place) = self.posted.iter().position(|posted| posted.0 == tag) else { return false };
        let (_, region, ticket) = self.posted.remove(place);
        // SAFETY: a posted region is the adapter's until its completion.
        let room = unsafe { bytes(region) }.get_mut(..message.len());
        let outcome = room.map(|room| room.copy_from_slice(message)).map(|()| message.len());
        self.completions.push(Completion { ticket, outcome: outcome.ok_or(io::Error::other("truncated")) });
        true
    }

    fn find(&self, Target { key, address }: Target, len: usize) -> io::Result<Region> {
        let region = self.exposed.get(&key).filter(|region| address as usize + len <= region.len);
        let region = region.ok_or(io::Error::other("that memory is not exposed"))?;
        Ok(Region { address: region.address + address as usize, len, ..*region })
    }

    /// The outcome of a peer's errand here, unless it must wait.
    fn serve(&mut self, errand: &Errand, region: Region) -> Option<io::Result<()>> {
        // SAFETY: an errand's region is the adapter's until its completion, and exposed ones are valid.
        let copy = |from, to| unsafe { bytes(to).copy_from_slice(contents(from)) };
        Some(match *errand {
            _ if self.is_closed => Err(io::ErrorKind::ConnectionReset.into()),
            Errand::Write(to) => self.find(to, region.len).map(|to| copy(region, to)),
            Errand::Read(from) => self.find(from, region.len).map(|from| copy(from, region)),
            Errand::Send(tag) => {
                // SAFETY: as above.
                let message = unsafe { contents(region) };
                if message.len() <= EAGER {
                    self.unexpected.push((tag, message.into()));
                } else if !self.fill(tag, message) {
                    return None;
                }
                Ok(())
            }
        })
    }
}

impl Mock {
    fn admit(&mut self, peer: Rank, region: Option<Region>) -> Result<(), Snag> {
        assert!(region.is_none_or(|region| region.len <= self.abilities.longest), "a region is too long");
        match region.map(|region| region.backing) {
            Some(Backing::Device { .. }) => Err(Snag::Refused),
            Some(Backing::Host) if self.dice.u8(..8) == 0 => Err(Snag::Refused),
            _ if peer != self.rank && !self.stations.lock()[peer as usize].is_listening => Err(Snag::Busy),
            _ if self.dice.u8(..6) == 0 => Err(Snag::Busy),
            _ => Ok(()),
        }
    }

    fn begin(&mut self, peer: Rank, errand: Errand, region: Region, ticket: Ticket) -> Result<(), Snag> {
        self.admit(peer, Some(region))?;
        self.stations.lock()[self.rank as usize].sent += 1;
        self.errands.push((peer, errand, region, ticket));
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
        self.admit(peer, None)?;
        let mut stations = self.stations.lock();
        stations[self.rank as usize].sent += 1;
        stations[peer as usize].unexpected.push((tag, bytes.into()));
        Ok(())
    }

    unsafe fn send(&mut self, peer: Rank, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        self.begin(peer, Errand::Send(tag), region, ticket)
    }

    unsafe fn receive(&mut self, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        self.admit(self.rank, Some(region))?;
        let posted = &mut self.stations.lock()[self.rank as usize].posted;
        assert!(posted.len() < self.abilities.receives && tag >> self.abilities.tag_bits == 0);
        posted.push((tag, region, ticket));
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let (mut stations, dice) = (self.stations.lock(), &mut self.dice);
        self.errands.retain(|&(peer, ref errand, region, ticket)| {
            let outcome = dice.bool().then(|| stations[peer as usize].serve(errand, region)).flatten();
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

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }
}

impl Rdma for Mock {
    unsafe fn expose(&mut self, region: Region) -> Result<Exposed, Snag> {
        self.admit(self.rank, Some(Region { len: 0, ..region }))?;
        self.exposures += 1;
        self.stations.lock()[self.rank as usize].exposed.insert(self.exposures, region);
        Ok(Exposed { target: Target { key: self.exposures, address: 0 }, handle: 0 })
    }

    fn conceal(&mut self, exposed: Exposed) {
        self.stations.lock()[self.rank as usize].exposed.remove(&exposed.target.key).expect("it is exposed");
    }

    unsafe fn write(&mut self, peer: Rank, from: Region, to: Target, ticket: Ticket) -> Result<(), Snag> {
        self.begin(peer, Errand::Write(to), from, ticket)
    }

    unsafe fn read(&mut self, peer: Rank, to: Region, from: Target, ticket: Ticket) -> Result<(), Snag> {
        self.begin(peer, Errand::Read(from), to, ticket)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.stations.lock()[self.rank as usize] =
            Station { is_closed: true, is_listening: true, ..Station::default() };
    }
}
