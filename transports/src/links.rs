//! A process's drivers, as one: each call goes to the driver that leads to its peer.

use std::mem::MaybeUninit;

use canele_base::{Counters, Devices, Directory, Error, ErrorKind, PciAddress, Rank, Result, Settings};

use crate::guests::Ways;
use crate::lookout::Lookout;
use crate::loopback::Loopback;
use crate::rails::Rails;
use crate::selector::{Selection, select};
use crate::shm::Shm;
use crate::simgrid::{self, Simulated};
use crate::simulated::Clock;
use crate::socket::{self, Lifeline};
use crate::{Alarm, Appetite, Awaited, Bulk, Header, Host, Link, Packet, SharedDirectory, Taker, psm, verbs};

/// A process's drivers. Shared memory is concrete, so that its calls are inlined.
pub struct Links {
    rank: Rank,
    shm: Option<Shm>,
    /// For the peers that shared memory does not reach: the first, or the second for `neighbours`. Any later ones
    /// lead to guests.
    networks: Vec<Box<dyn Link>>,
    /// The ranks of this machine, if they have a network of their own.
    neighbours: Box<[Rank]>,
    guests: Ways,
    lookout: Option<Lookout>,
    lifeline: Option<Box<Lifeline>>,
    own_memory: Loopback,
    peers_memory: Option<Box<dyn Bulk>>,
    card: Option<PciAddress>,
}

impl Links {
    /// Opens the drivers that the settings ask for. Every rank of the job calls it. `gpu` tells where its GPU
    /// is, if that is known.
    pub fn open(
        directory: &SharedDirectory,
        settings: &Settings,
        devices: Devices,
        gpu: impl FnOnce() -> Option<PciAddress>,
    ) -> Result<Self> {
        if simgrid::is_on() {
            return Self::on_simgrid(&mut *directory.lock());
        }

        let mut lifeline = Lifeline::open(&mut *directory.lock(), settings)?.map(Box::new);
        let Selection { shares_memory, networks, card } = select(directory, settings, devices, gpu)?;
        let mut guard = directory.lock();
        let directory = &mut *guard;
        // Ranks that have a lifeline are on several machines, and have passed a fence to agree on a network.
        lifeline.iter_mut().try_for_each(|lifeline| lifeline.tie(directory))?;
        let shm = Shm::join(directory, shares_memory)?;
        let neighbours = if networks.len() > 1 { directory.local_ranks().into() } else { Box::default() };
        let wants_cma = shares_memory && directory.local_ranks().len() > 1 && settings.cma() != Some(false);
        let mut links = Self {
            rank: directory.rank(),
            peers_memory: wants_cma.then(|| Box::new(shm.cma()) as Box<dyn Bulk>),
            shm: Some(shm),
            networks,
            neighbours,
            guests: Ways::after(directory.size()),
            lookout: None,
            lifeline,
            own_memory: Loopback,
            card,
        };
        let (size, local_ranks) = (directory.size(), directory.local_ranks().to_vec());
        // Links look their peers up.
        drop(guard);
        verbs::connect_unless_lazy(&mut links, size, settings)?;
        psm::connect_within_machine(&mut links, &local_ranks)?;
        Ok(links)
    }

    /// Shared memory then leads only to the rank itself, so that all else goes through the model.
    fn on_simgrid(directory: &mut dyn Directory) -> Result<Self> {
        let (rank, shm) = (directory.rank(), Shm::join(directory, false)?);
        Ok(Self { shm: Some(shm), ..Self::over(rank, Box::new(Simulated { rank }), None) })
    }

    /// The drivers of a rank that reaches everyone through `link`.
    pub(crate) fn over(rank: Rank, link: Box<dyn Link>, peers_memory: Option<Box<dyn Bulk>>) -> Self {
        let (networks, neighbours) = (vec![link], Box::default());
        Self {
            rank,
            shm: None,
            networks,
            neighbours,
            guests: Ways::after(Rank::MAX),
            lookout: None,
            lifeline: None,
            own_memory: Loopback,
            peers_memory,
            card: None,
        }
    }

    /// The drivers of a rank whose rails are the networks of several simulations, timed by `clock`.
    pub fn over_rails(rails: Vec<Self>, settings: &Settings, clock: Clock) -> Self {
        let (rank, links) = (rails[0].rank, rails.into_iter().flat_map(|rail| rail.networks).collect());
        Self::over(rank, Box::new(Rails::with_clock(links, settings, clock)), None)
    }

    /// The drivers of a simulated rank that reaches its `neighbours`, which are in order, by those of `near`.
    pub fn with_neighbours(mut self, neighbours: Box<[Rank]>, near: Self) -> Self {
        self.networks.extend(near.networks);
        Self { neighbours, peers_memory: near.peers_memory, ..self }
    }

    /// Puts something between a simulated rank and each of its networks.
    pub fn wrapped(self, wrap: impl FnMut(Box<dyn Link>) -> Box<dyn Link>) -> Self {
        Self { networks: self.networks.into_iter().map(wrap).collect(), ..self }
    }

    /// Where the network's card is plugged in, if `NMAD_NUIOA_ENABLE` is set and that is known.
    pub fn card(&self) -> Option<PciAddress> {
        self.card
    }

    /// The link to `peer`.
    pub fn link(&mut self, peer: Rank) -> &mut dyn Link {
        match &mut self.shm {
            Some(shm) if shm.reaches(peer) => shm,
            _ => {
                let is_near = || self.neighbours.binary_search(&peer).is_ok().into();
                &mut *self.networks[self.guests.of(peer).unwrap_or_else(is_near)]
            }
        }
    }

    /// This process's address for guests on this machine, or for those on others. It begins to listen if need be.
    pub fn address_for_guests(&mut self, are_near: bool, settings: &Settings) -> Result<String> {
        let network = match &mut self.guests.opened[usize::from(are_near)] {
            Some(network) => *network,
            unopened => {
                let shares_polls = self.shm.as_ref().is_some_and(Shm::is_shared);
                self.networks.push(socket::open_for_guests(are_near, settings, shares_polls).map_err(
                    |cause| {
                        Error::new(ErrorKind::Resource, format!("cannot listen for another job: {cause}"))
                    },
                )?);
                *unopened.insert(self.networks.len() as u8 - 1)
            }
        };
        Ok(self.networks[usize::from(network)].host().expect("it is for guests").address())
    }

    /// The rank of a new guest, for whom this process has given its address. Its host must be told of it next.
    pub fn add_guest(&mut self, is_near: bool) -> Rank {
        self.guests.add(is_near)
    }

    /// The link to a guest.
    pub fn host(&mut self, guest: Rank) -> &mut dyn Host {
        self.link(guest).host().expect("it is a guest")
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

    /// Whether this process holds shared memory that it may fill for `peer`, and has lately read if it has used it.
    pub fn has_shuttle(&self, peer: Rank) -> bool {
        self.shm.as_ref().is_some_and(|shm| shm.has_shuttle(peer))
    }

    /// [`send`](Self::send), in such memory if there is any.
    pub fn send_by_shuttle(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> bool {
        let pushed = match &mut self.shm {
            Some(shm) => shm.push_shuttle(peer, header, len, fill),
            None => Err(fill),
        };
        pushed.unwrap_or_else(|fill| self.send(peer, header, len, fill))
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

    /// A hint: a drained ring is best used again from its start once this process has written
    /// so many bytes to shared memory.
    pub fn set_lap(&mut self, lap: usize) {
        self.shm.iter_mut().for_each(|shm| shm.set_lap(lap));
    }

    /// Wakes those of `peers` that sleep and share memory with this process. They then see what it has stored.
    #[inline]
    pub fn rouse(&self, peers: impl Iterator<Item = Rank>) {
        if let Some(shm) = &self.shm {
            shm.rouse(peers);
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

    /// [`Link::count`] on every link.
    pub fn count(&self, counters: &mut Counters) {
        self.networks.iter().for_each(|network| network.count(counters));
    }

    /// [`Link::close`] on every link.
    pub fn close(&mut self) {
        self.lookout = None;
        self.lifeline.take().into_iter().for_each(|lifeline| lifeline.close());
        self.networks.iter_mut().for_each(|network| network.close());
    }
}
