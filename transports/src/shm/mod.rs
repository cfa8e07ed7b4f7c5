//! The driver `shm`: packets through shared memory, between the processes of one machine.
//!
//! A member's channel to itself is the small half of the driver `self`.
//!
//! Sending and polling make no system call, allocate nothing and use no atomic read-modify-write.

mod claim;
mod doorbell;
mod file;
pub(crate) mod handover;
#[cfg(all(test, loom))]
mod loom;
mod ring;
mod segment;
mod shuttles;

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use canele_base::{Directory, Error, ErrorKind, Rank, Result};
use claim::Claims;
pub use doorbell::Awaited;
use doorbell::{Doorbell, Event};
pub use file::SharedFile;
use ring::{Consumer, Odometer, Producer};
use segment::{Channel, Segment};
use shuttles::{Shuttle, TICKET, unload};

use crate::cma::{Cma, Identity};
use crate::{Appetite, Block, Costs, Header, Limits, Link, Packet, Taker, secret};

/// The most packets taken from one peer in one poll, so that none can starve the others.
const BATCH: usize = 32;
const DIRECTORY_KEY: &str = "shm";

/// One end of a channel. The ring lies in the mapping beside it.
struct End<T> {
    ring: T,
    rank: Rank,
    member: usize,
    channel: Channel,
}

/// This process's place in the machine's shared memory.
pub(crate) struct Shm {
    segment: Arc<Segment>,
    /// The rank of each member, in increasing order.
    ranks: Arc<[Rank]>,
    member: usize,
    /// By rank.
    outgoing: Vec<Option<Box<End<Producer>>>>,
    /// In increasing order of rank.
    incoming: Vec<End<Consumer>>,
    /// By member: those that we may fill for it. The last is the likeliest to be in the cache.
    shuttles: Vec<Vec<Shuttle>>,
    claims: Claims,
    odometer: Odometer,
    /// What our [`Identity`] points at.
    _proof: Box<u64>,
}

impl Shm {
    /// Joins the other ranks of this machine if it `is_shared`, and otherwise reaches only this process. Every
    /// rank of the job calls it, and it passes one fence.
    pub(crate) fn join(directory: &mut dyn Directory, is_shared: bool) -> Result<Self> {
        let rank = directory.rank();
        let ranks: Arc<[Rank]> = if is_shared { directory.local_ranks().into() } else { [rank].into() };
        let member = ranks.binary_search(&rank).expect("a rank is on its own machine");
        let proof = Box::new(secret::draw::<u64>().map_err(failed("draw a random name for"))?);
        let open = |file| Segment::open(file, ranks.len());
        let segment = if member == 0 {
            let segment = Segment::create(ranks.len()).and_then(open).map_err(failed("make"))?;
            let name = format!("canele-{:016x}", *proof);
            let listener = (ranks.len() > 1).then(|| handover::listen(&name));
            if listener.is_some() {
                directory.publish(DIRECTORY_KEY, &name)?;
            }
            directory.fence()?;
            if let Some(listener) = listener {
                let give = |listener| handover::give(&listener, segment.file(), ranks.len() - 1);
                listener.and_then(give).map_err(failed("hand over"))?;
            }
            segment
        } else {
            directory.fence()?;
            let name = directory.lookup(ranks[0], DIRECTORY_KEY)?;
            handover::take(&name).and_then(open).map_err(failed("fetch"))?
        };
        segment.mailbox(member).set_identity(Identity::own(&proof));
        let outgoing = (0..directory.size()).map(|_| None).collect();
        Ok(Self {
            segment: Arc::new(segment),
            shuttles: vec![Vec::new(); ranks.len()],
            ranks,
            member,
            outgoing,
            incoming: Vec::new(),
            claims: Claims::default(),
            odometer: Odometer::new(u32::MAX as usize),
            _proof: proof,
        })
    }

    /// Whether shared memory can be had here.
    pub(crate) fn probe() -> io::Result<()> {
        Segment::open(Segment::create(1)?, 1)?.channel(0, 0).map(drop)
    }

    /// The driver that copies between the members' own memories.
    pub(crate) fn cma(&self) -> Cma {
        let (segment, ranks) = (self.segment.clone(), self.ranks.clone());
        let identity_of = move |rank| {
            ranks
                .binary_search(&rank)
                .map_or(Identity::default(), |member| segment.mailbox(member).identity())
        };
        Cma::new(self.outgoing.len() as u32, identity_of)
    }

    /// Whether it leads to any other process.
    pub(crate) fn is_shared(&self) -> bool {
        self.ranks.len() > 1
    }

    /// Whether `peer` is on this machine.
    pub(crate) fn reaches(&self, peer: Rank) -> bool {
        self.ranks.binary_search(&peer).is_ok()
    }

    /// [`Link::send`], inlined. It gives `fill` back if no channel to `peer` is open.
    #[inline(always)]
    pub(crate) fn push<F>(&mut self, peer: Rank, header: Header, len: usize, fill: F) -> Result<bool, F>
    where
        F: FnOnce(&mut [MaybeUninit<u8>]),
    {
        let Some(Some(end)) = self.outgoing.get_mut(peer as usize) else { return Err(fill) };
        let sent = end.ring.push(&mut self.odometer, header, len, fill);
        self.segment.mailbox(end.member).doorbell.tap(Event::Packet);
        Ok(sent)
    }

    /// [`Link::poll`], inlined.
    #[inline(always)]
    pub(crate) fn drain(&mut self, taker: &mut (impl Taker + ?Sized)) -> Result<bool> {
        if self.segment.mailbox(self.member).callers.load(Acquire) as usize > self.incoming.len() {
            self.accept()?;
        }
        let mut any = false;
        for End { ring, rank, member, channel } in &mut self.incoming {
            let mut taken = 0;
            while let Some(appetite) = ring.pop(
                #[inline(always)]
                |header, payload| {
                    let mut packet = Packet { source: *rank, header, payload };
                    if header.kind == TICKET {
                        let shuttle;
                        (packet, shuttle) = unload(packet, channel, channel_to(&self.outgoing, *rank));
                        self.shuttles[*member].push(shuttle);
                    }
                    taker.take(packet)
                },
            ) {
                taken += 1;
                if appetite == Appetite::Enough || taken == BATCH {
                    break;
                }
            }
            if taken > 0 {
                self.segment.mailbox(*member).doorbell.tap(Event::Room);
                any = true;
            }
        }
        if !any {
            self.claims.step();
        }
        Ok(any)
    }

    /// [`Links::set_lap`](crate::Links::set_lap).
    pub(crate) fn set_lap(&mut self, lap: usize) {
        self.odometer.lap = lap as u64;
    }

    /// [`Links::rouse`](crate::Links::rouse).
    #[inline]
    pub(crate) fn rouse(&self, peers: impl Iterator<Item = Rank>) {
        let members = peers.filter_map(|peer| self.ranks.binary_search(&peer).ok());
        Doorbell::ring_all(members.map(|member| &*self.segment.mailbox(member).doorbell), Event::Packet);
    }

    /// [`Links::prepare`](crate::Links::prepare).
    #[inline]
    pub(crate) fn prepare(&mut self, peer: Rank, len: usize) {
        if let Some(Some(end)) = self.outgoing.get(peer as usize) {
            self.claims.expect(end.ring.upcoming(len));
        }
    }

    /// [`Links::watch`](crate::Links::watch).
    #[inline(always)]
    pub(crate) fn watch<R>(
        &mut self,
        source: Rank,
        looks: u32,
        take: impl FnOnce(Packet<'_>) -> Option<R>,
    ) -> Option<R> {
        let place = self.incoming.binary_search_by_key(&source, |end| end.rank).ok()?;
        let End { ring, member, channel, .. } = &mut self.incoming[place];
        for _ in 1..looks {
            if ring.has_packet() {
                break;
            }
            if !self.claims.step() {
                std::hint::spin_loop();
            }
        }
        let taken = ring.pop_if(
            #[inline(always)]
            |header, payload| {
                let packet = Packet { source, header, payload };
                if header.kind != TICKET {
                    return take(packet);
                }
                let (packet, shuttle) = unload(packet, channel, channel_to(&self.outgoing, source));
                take(packet).inspect(|_| self.shuttles[*member].push(shuttle))
            },
        )?;
        self.segment.mailbox(*member).doorbell.tap(Event::Room);
        Some(taken)
    }

    /// Maps the channels that others have opened to us.
    #[cold]
    fn accept(&mut self) -> Result<()> {
        for (member, called) in self.segment.callers(self.member).iter().enumerate() {
            let rank = self.ranks[member];
            if called.load(Acquire)
                && let Err(place) = self.incoming.binary_search_by_key(&rank, |end| end.rank)
            {
                let channel = self.segment.channel(member, self.member).map_err(failed("map"))?;
                // SAFETY: we are this channel's receiver, had no end of it, and keep the mapping with it.
                let ring = Consumer::new(unsafe { channel.ring() });
                self.incoming.insert(place, End { ring, rank, member, channel });
            }
        }
        Ok(())
    }

    fn incoming(&self, source: Rank) -> &End<Consumer> {
        let place = self.incoming.binary_search_by_key(&source, |end| end.rank);
        &self.incoming[place.expect("a packet has come from this rank")]
    }

    /// Asks to be woken. The caller looks for work once more before it sleeps on the result.
    pub(crate) fn arm(&self, awaited: Awaited) -> Alarm {
        for end in self.outgoing.iter().flatten().filter(|end| !end.ring.is_drained()) {
            self.segment.mailbox(end.member).doorbell.ring(Event::Packet);
        }
        let armed = self.segment.mailbox(self.member).doorbell.arm(awaited);
        Alarm { segment: self.segment.clone(), member: self.member, armed }
    }

    /// What does [`wake`](Self::wake) from any thread.
    pub(crate) fn waker(&self) -> impl Fn() + Send + use<> {
        ringer(self.segment.clone(), self.member)
    }

    /// Wakes this process's own sleeping threads.
    pub(crate) fn wake(&self) {
        self.segment.mailbox(self.member).doorbell.ring(Event::Packet);
    }
}

impl Link for Shm {
    fn name(&self, peer: Rank) -> &'static str {
        if peer == self.ranks[self.member] { "self" } else { "shm" }
    }

    fn costs(&self) -> Costs {
        Costs::SHARED_MEMORY
    }

    fn connect(&mut self, peer: Rank) -> Result<Limits> {
        if self.outgoing[peer as usize].is_none() {
            let member = self.ranks.binary_search(&peer).expect("the peer is on this machine");
            let channel = self.segment.channel(self.member, member).map_err(failed("map"))?;
            // SAFETY: we are this channel's sender, had no end of it, and keep the mapping with it.
            let ring = Producer::new(unsafe { channel.ring() });
            self.outgoing[peer as usize] = Some(Box::new(End { ring, rank: peer, member, channel }));
            let own = (0..self.segment.shuttles()).map(|number| Shuttle { is_own: true, number });
            self.shuttles[member].reserve(2 * own.len());
            self.shuttles[member].splice(..0, own);
            self.segment.callers(member)[self.member].store(true, Release);
            self.segment.mailbox(member).callers.fetch_add(1, Release);
        }
        Ok(Limits {
            short: ring::INLINE,
            packet: self.segment.packet_size(),
            block: self.segment.block_size(),
            is_network: false,
        })
    }

    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        self.push(peer, header, len, fill).ok().expect("the peer is connected")
    }

    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        self.drain(taker)
    }

    fn borrow_block(&mut self, peer: Rank) -> Option<Block> {
        let channel = &self.outgoing[peer as usize].as_ref().expect("the peer is connected").channel;
        let number = channel.busy().iter().position(|busy| !busy.load(Acquire))?;
        channel.busy()[number].store(true, Relaxed);
        Some(channel.block(number as u8))
    }

    fn find_block(&self, source: Rank, number: u8) -> Block {
        self.incoming(source).channel.block(number)
    }

    fn release_block(&mut self, source: Rank, number: u8) {
        let end = self.incoming(source);
        end.channel.busy()[usize::from(number)].store(false, Release);
        self.segment.mailbox(end.member).doorbell.ring(Event::Room);
    }
}

fn channel_to(outgoing: &[Option<Box<End<Producer>>>], peer: Rank) -> Option<&Channel> {
    outgoing[peer as usize].as_ref().map(|end| &end.channel)
}

/// An armed doorbell, on which a thread can sleep without holding the link.
pub struct Alarm {
    segment: Arc<Segment>,
    member: usize,
    armed: u32,
}

impl Alarm {
    /// Sleeps until what is awaited may have happened, or for `limit` at most.
    pub fn sleep(self, limit: Duration) {
        self.segment.mailbox(self.member).doorbell.sleep(self.armed, limit);
    }

    /// What ends that sleep from another thread.
    pub fn ringer(&self) -> impl Fn() + Send + use<> {
        ringer(self.segment.clone(), self.member)
    }
}

fn ringer(segment: Arc<Segment>, member: usize) -> impl Fn() + Send {
    move || segment.mailbox(member).doorbell.ring(Event::Packet)
}

fn failed(action: &'static str) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let cure = match cause.kind() {
            io::ErrorKind::OutOfMemory => "; raise `ulimit -v`, or run fewer ranks on this machine",
            io::ErrorKind::ConnectionRefused => "; run a machine's ranks in one network namespace",
            _ => "",
        };
        Error::new(ErrorKind::Resource, format!("cannot {action} the job's shared memory: {cause}{cure}"))
    }
}
