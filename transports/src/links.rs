//! A process's drivers, as one: each call goes to the driver that leads to its peer.

use std::mem::MaybeUninit;

use canele_base::{Devices, Rank, Result, Settings};

use crate::lookout::Lookout;
use crate::loopback::Loopback;
use crate::rails::Rails;
use crate::selector::{Selection, select};
use crate::shm::Shm;
use crate::simulated::Clock;
use crate::socket::Lifeline;
use crate::{Alarm, Appetite, Awaited, Bulk, Header, Link, Packet, SharedDirectory, Taker, verbs};

/// A process's drivers. Shared memory is concrete, so that its calls are inlined.
pub struct Links {
    rank: Rank,
    shm: Option<Shm>,
    /// For the peers that shared memory does not reach: the last leads to `neighbours`, the first to the rest.
    networks: Vec<Box<dyn Link>>,
    /// The ranks of this machine.
    neighbours: Box<[Rank]>,
    lookout: Option<Lookout>,
    lifeline: Option<Box<Lifeline>>,
    own_memory: Loopback,
    peers_memory: Option<Box<dyn Bulk>>,
}

impl Links {
    /// Opens the drivers that the settings ask for. Every rank of the job calls it.
    pub fn open(directory: &SharedDirectory, settings: &Settings, devices: Devices) -> Result<Self> {
        let mut lifeline = Lifeline::open(&mut *directory.lock(), settings)?.map(Box::new);
        let Selection { shares_memory, networks } = select(directory, settings, devices)?;
        let mut guard = directory.lock();
        let directory = &mut *guard;
        // Ranks that have a lifeline are on several machines, and have passed a fence to agree on a network.
        lifeline.iter_mut().try_for_each(|lifeline| lifeline.tie(directory))?;
        let (shm, neighbours) = (Shm::join(directory, shares_memory)?, Box::from(directory.local_ranks()));
        let wants_cma = shares_memory && directory.local_ranks().len() > 1 && settings.cma() != Some(false);
        let mut links = Self {
            rank: directory.rank(),
            peers_memory: wants_cma.then(|| Box::new(shm.cma()) as Box<dyn Bulk>),
            shm: Some(shm),
            networks,
            neighbours,
            lookout: None,
            lifeline,
            own_memory: Loopback,
        };
        let size = directory.size();
        // Links look their peers up.
        drop(guard);
        verbs::connect_unless_lazy(&mut links, size, settings)?;
        Ok(links)
    }

    /// The drivers of a rank that reaches everyone through `link`.
    pub fn over(rank: Rank, link: Box<dyn Link>, peers_memory: Option<Box<dyn Bulk>>) -> Self {
        let (networks, neighbours) = (vec![link], Box::default());
        Self {
            rank,
            shm: None,
            networks,
            neighbours,
            lookout: None,
            lifeline: None,
            own_memory: Loopback,
            peers_memory,
        }
    }

    /// The drivers of a rank whose rails are the networks of several simulations, timed by `clock`.
    pub fn over_rails(rails: Vec<Self>, settings: &Settings, clock: Clock) -> Self {
        let (rank, links) = (rails[0].rank, rails.into_iter().flat_map(|rail| rail.networks).collect());
        Self::over(rank, Box::new(Rails::with_clock(links, settings, clock)), None)
    }

    /// The link to `peer`.
    pub fn link(&mut self, peer: Rank) -> &mut dyn Link {
        match &mut self.shm {
            Some(shm) if shm.reaches(peer) => shm,
            _ => {
                let is_near = self.networks.len() > 1 && self.neighbours.binary_search(&peer).is_ok();
                &mut *self.networks[usize::from(is_near)]
            }
        }
    }

    /// Whether `peer` is beyond this process's shared memory. In a simulation none is.
    pub fn is_by_network(&self, peer: Rank) -> bool {
        self.shm.as_ref().is_some_and(|shm| !shm.reaches(peer))
    }

    /// The driver that copies straight to and from `peer`'s memory, if one may.
    pub fn bulk(&mut self, peer: Rank) -> Option<&mut dyn Bulk> {
        if peer == self.rank {
            return Some(&mut self.own_memory);
        }
        if self.is_by_network(peer) {
            return None;
        }
        self.peers_memory.as_mut().filter(|bulk| bulk.reaches(peer)).map(|bulk| &mut **bulk as _)
    }

    /// [`Link::send`] on the link to `peer`.
    #[inline(always)]
    pub fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> bool {
        let pushed = match &mut self.shm {
            Some(shm) => shm.push(peer, header, len, fill),
            None => Err(fill),
        };
        pushed.unwrap_or_else(|fill| self.send_far(peer, header, len, fill))
    }

    #[inline(never)]
    fn send_far(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> bool {
        let mut fill = Some(fill);
        self.link(peer)
            .send(peer, header, len, &mut |room| fill.take().expect("a packet is filled once")(room))
    }

    /// A hint that about `len` more bytes will be written to `peer` by ordinary stores. Idle polls make ready for them.
    #[inline(never)]
    pub fn prepare(&mut self, peer: Rank, len: usize) {
        if let Some(shm) = &mut self.shm {
            shm.prepare(peer, len);
        }
    }

    /// [`Link::flush`] on every link.
    #[inline(always)]
    pub fn flush(&mut self) {
        self.networks.iter_mut().for_each(|network| network.flush());
    }

    /// [`poll_into`](Self::poll_into) a closure.
    #[inline(always)]
    pub fn poll(&mut self, mut deliver: impl FnMut(Packet<'_>) -> Appetite) -> Result<bool> {
        self.poll_into(&mut deliver)
    }

    /// [`Link::poll`] on every link.
    #[inline(always)]
    pub fn poll_into(&mut self, taker: &mut impl Taker) -> Result<bool> {
        let mut any = false;
        if let Some(shm) = &mut self.shm {
            any |= shm.drain(taker)?;
        }
        Ok(if self.networks.is_empty() { any } else { self.poll_networks(taker)? || any })
    }

    #[inline(never)]
    fn poll_networks(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        self.lifeline.iter_mut().try_for_each(|lifeline| lifeline.check())?;
        let any = self
            .networks
            .iter_mut()
            .try_fold(false, |any, network| network.poll(taker).map(|more| any | more))?;
        // A packet for a sleeping thread may have been taken before the lookout saw it.
        if any && self.lookout.is_some() {
            self.wake();
        }
        Ok(any)
    }

    /// Looks up to `looks` times for the next packet from `source`, if that is cheap on its link, and shows it
    /// to `take`. Unless that gives something, the packet stays for the next poll.
    #[inline(always)]
    pub fn watch<R>(
        &mut self,
        source: Rank,
        looks: u32,
        take: impl FnOnce(Packet<'_>) -> Option<R>,
    ) -> Option<R> {
        self.shm.as_mut()?.watch(source, looks, take)
    }

    /// Asks to be woken, if every link can do that. Look for work once more before sleeping.
    pub fn arm(&mut self, awaited: Awaited) -> Option<Alarm> {
        let (shm, mut watches) = (self.shm.as_ref()?, Vec::new());
        if !self.networks.iter_mut().all(|network| network.watch(&mut watches)) {
            return None;
        }
        let alarm = shm.arm(awaited);
        if watches.is_empty() {
            return Some(alarm);
        }
        self.lookout = self.lookout.take().or_else(|| Lookout::start(shm.waker()).ok());
        self.lookout.as_ref()?.post(watches).then_some(alarm)
    }

    /// Wakes this process's own sleeping threads.
    pub fn wake(&self) {
        if let Some(shm) = &self.shm {
            shm.wake();
        }
    }

    /// [`Link::close`] on every link.
    pub fn close(&mut self) {
        self.lookout = None;
        self.lifeline.take().into_iter().for_each(|lifeline| lifeline.close());
        self.networks.iter_mut().for_each(|network| network.close());
    }
}
