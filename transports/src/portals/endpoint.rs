//! A port, as an [`Adapter`].
//!
//! Packets are copied from [slabs](super::slabs) to the link's receives. A long transfer is one put to an entry
//! that only it matches, so its bytes go where they lie.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{io, thread};

use canele_base::{Backing, Counter, Counters, Rank, Region};

use super::puts::{self, Puts};
use super::seal;
use super::shim::{Address, Entry, Event, Kind, Lane, Parcel, Port, Table};
use super::slabs::{self, Slabs};
use crate::fabric::adapter::{Abilities, Adapter, Completion, Deliveries, Snag, Ticket};
use crate::{Target, secret};

/// The library searches its entries one by one.
const EXPECTATIONS: usize = 256;
/// A put and an expectation have two events each, so this queue is never more than half full.
const TRANSFER_EVENTS: u64 = 4 * (puts::MOST + EXPECTATIONS) as u64;
/// More than a peer's credit allows. Past the most, flow control guards the queue.
const EVENTS_PER_RANK: u64 = 256;
const MOST_EVENTS: u64 = 1 << 16;
const BATCH: usize = 32;
/// To link an entry takes no other process, so this is a long time.
const LINKING: Duration = Duration::from_secs(10);
/// The link has taken its leave by then, so only a dead peer uses this up.
const CLOSING: Duration = Duration::from_secs(1);

struct Expectation {
    entry: Entry,
    region: Region,
    ticket: Ticket,
}

pub(super) struct Endpoint {
    /// First, so that it is closed before the slabs go.
    port: Port,
    slabs: Slabs,
    /// The link's, which wait for packets.
    receives: Vec<(Region, Ticket)>,
    puts: Puts,
    /// By key. Keys count up from a random one.
    expectations: HashMap<u64, Expectation>,
    last_key: u64,
    /// What has ended since the last poll.
    ended: Vec<Completion>,
    /// By rank.
    peers: Vec<Address>,
    seals: bool,
}

impl Endpoint {
    /// Opens it for a job of `size` ranks. If it `seals`, its puts carry checksums.
    pub fn open(table: &'static Table, card: Option<u8>, size: u32, seals: bool) -> io::Result<Self> {
        let port =
            Port::open(table, card, [MOST_EVENTS.min(EVENTS_PER_RANK * u64::from(size)), TRANSFER_EVENTS])?;
        if port.facts.entries <= slabs::COUNT {
            return Err(io::Error::other(format!("the library allows only {} entries", port.facts.entries)));
        }
        let mut this = Self {
            port,
            slabs: Slabs::new()?,
            receives: Vec::new(),
            puts: Puts::default(),
            expectations: HashMap::new(),
            last_key: secret::draw()?,
            ended: Vec::new(),
            peers: vec![Address::default(); size as usize],
            seals,
        };
        this.slabs.restock(&mut this.port, true)?;
        Ok(this)
    }

    /// Links an entry and takes it back. Unless the library lays out events as its header does, that fails.
    pub fn rehearse(&mut self) -> io::Result<()> {
        let nothing = Region { address: 0, len: 0, backing: Backing::Host };
        // SAFETY: the region is empty.
        match unsafe { self.link(nothing, 0) } {
            Ok(_) if self.withdraw_expectations() => Ok(()),
            Err(Snag::Failed(cause)) => Err(cause),
            _ => Err(io::Error::other("an entry cannot be linked and unlinked")),
        }
    }

    /// Gives the key of a new entry. A card links it in its own time, and no peer may know the key before that.
    ///
    /// # Safety
    /// As for [`Adapter::receive`].
    unsafe fn link(&mut self, region: Region, ticket: Ticket) -> Result<u64, Snag> {
        if self.expectations.len() >= EXPECTATIONS.min(self.port.facts.entries - slabs::COUNT) {
            return Err(Snag::Busy);
        }
        self.last_key = self.last_key.wrapping_add(1);
        let key = self.last_key;
        // SAFETY: the caller vouches for the region.
        let entry = unsafe { self.port.append(Lane::Transfers, region, 0, key) }
            .map_err(|failure| failure.snag("PtlMEAppend"))?;
        self.expectations.insert(key, Expectation { entry, region, ticket });
        self.await_link(key).map(|()| key).map_err(Snag::Failed)
    }

    fn await_link(&mut self, key: u64) -> io::Result<()> {
        let mut deadline = None;
        loop {
            match self.port.next(Lane::Transfers)? {
                Some(Event { kind: Kind::Linked, id, status, .. }) if id == key => {
                    return status.result().map_err(|failure| {
                        self.expectations.remove(&key);
                        failure.of("PtlMEAppend")
                    });
                }
                Some(event) => self.note(event)?,
                None if Instant::now() < *deadline.get_or_insert_with(|| Instant::now() + LINKING) => {}
                None => return Err(io::Error::other("the library does not tell that an entry is linked")),
            }
        }
    }

    /// Takes note of an event of the transfers' lane.
    fn note(&mut self, event: Event) -> io::Result<()> {
        let unasked = || io::Error::other("the library tells of an event that nothing caused");
        match event.kind {
            Kind::Sent | Kind::Answered => self.ended.extend(self.puts.note(event)),
            Kind::Landed => {
                let Expectation { region, ticket, .. } =
                    self.expectations.remove(&event.id).ok_or_else(unasked)?;
                // SAFETY: the region is ours until the completion.
                self.ended.push(Completion { ticket, outcome: unsafe { judge(event, region) } });
            }
            Kind::Linked | Kind::Disabled => return Err(unasked()),
            Kind::None | Kind::Other | Kind::Unlinked => {}
        }
        Ok(())
    }

    /// Takes note of a batch of each lane's events, and tells whether the packets' lane had no more.
    #[inline]
    fn listen(&mut self) -> io::Result<bool> {
        for _ in 0..BATCH {
            let Some(event) = self.port.next(Lane::Transfers)? else { break };
            self.note(event)?;
        }
        for _ in 0..BATCH {
            let Some(event) = self.port.next(Lane::Packets)? else { return Ok(true) };
            self.slabs.note(event)?;
        }
        Ok(false)
    }

    /// # Safety
    /// As for [`Adapter::send`].
    unsafe fn put(
        &mut self,
        peer: Rank,
        lane: Lane,
        key: u64,
        region: Region,
        ticket: Ticket,
    ) -> Result<(), Snag> {
        let region = on_host(region)?;
        // SAFETY: the caller vouches for the region.
        unsafe {
            let note = if self.seals { seal::of(region.address, region.len) } else { 0 };
            self.puts.begin(
                &mut self.port,
                Parcel { to: self.peers[peer as usize], lane, key, region, note },
                ticket,
            )
        }
    }

    /// Unlinks what it can, and tells whether that was all.
    fn withdraw_expectations(&mut self) -> bool {
        // SAFETY: an expectation is forgotten when its end is told.
        self.expectations.retain(|_, each| unsafe { self.port.unlink(&each.entry) }.is_err());
        self.expectations.is_empty()
    }
}

fn on_host(region: Region) -> Result<Region, Snag> {
    if region.is_on_device() { Err(Snag::Refused) } else { Ok(region) }
}

/// The length of a transfer that has landed in `region`, if it is whole and sound.
///
/// # Safety
/// The region must be readable.
unsafe fn judge(Event { len, offered, note, status, .. }: Event, region: Region) -> io::Result<usize> {
    status.result().map_err(|failure| failure.of("the arrival of a transfer"))?;
    if len != offered || len > region.len {
        return Err(io::Error::other(format!(
            "{offered} bytes came where there was room for {}",
            region.len
        )));
    }
    // SAFETY: those bytes are within the region.
    unsafe { seal::check(region.address, len, note) }.map(|()| len)
}

impl Adapter for Endpoint {
    fn abilities(&self) -> Abilities {
        // A message must be kept until it is answered, so none is injected.
        let longest = self.port.facts.longest;
        Abilities { inject: 0, longest, tag_bits: 0, receives: usize::MAX, takes_devices: false }
    }

    fn address(&self) -> Vec<u8> {
        bytemuck::bytes_of(&self.port.facts.address).into()
    }

    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        let address = bytemuck::try_pod_read_unaligned(address);
        self.peers[peer as usize] = address.map_err(|_| io::Error::other("its address is malformed"))?;
        Ok(())
    }

    fn inject(&mut self, _: Rank, _: u64, _: &[u8]) -> Result<(), Snag> {
        unreachable!("no message is empty")
    }

    unsafe fn send(&mut self, peer: Rank, _: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        // SAFETY: the contract is the same.
        unsafe { self.put(peer, Lane::Packets, 0, region, ticket) }
    }

    unsafe fn receive(&mut self, _: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        self.receives.push((on_host(region)?, ticket));
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let is_drained = self.listen()?;
        completions.append(&mut self.ended);
        while let Some(&(region, ticket)) = self.receives.last()
            // SAFETY: the caller of `receive` vouches for the region until its completion.
            && let Some(len) = unsafe { self.slabs.read(region) }
        {
            self.receives.pop();
            completions.push(Completion { ticket, outcome: Ok(len) });
        }
        self.puts.repeat(&mut self.port, completions);
        self.slabs.restock(&mut self.port, is_drained)
    }

    fn count(&self, counters: &mut Counters) {
        counters[Counter::PortalsRefusals] += self.puts.refusals;
    }

    fn deliveries(&mut self) -> Option<&mut dyn Deliveries> {
        Some(self)
    }
}

impl Deliveries for Endpoint {
    unsafe fn expect(&mut self, _: Rank, regions: &[Region], ticket: Ticket) -> Result<Target, Snag> {
        // SAFETY: the contract is the same.
        Ok(Target { key: unsafe { self.link(on_host(regions[0])?, ticket) }?, address: 0 })
    }

    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        ticket: Ticket,
    ) -> Result<(), Snag> {
        // SAFETY: the contract is the same.
        unsafe { self.put(peer, Lane::Transfers, to.key, regions[0], ticket) }
    }
}

impl Drop for Endpoint {
    /// The interface may have other users, so closing it need not unlink anything.
    fn drop(&mut self) {
        let deadline = Instant::now() + CLOSING;
        self.port.is_quiet = false;
        while !self.port.is_quiet
            && Instant::now() < deadline
            && let Ok(is_drained) = self.listen()
        {
            self.port.is_quiet = is_drained
                && self.withdraw_expectations() & self.slabs.withdraw(&mut self.port) & self.puts.is_idle();
            thread::yield_now();
        }
    }
}
