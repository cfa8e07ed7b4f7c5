//! The selector: which drivers lead to each peer.

use std::mem::MaybeUninit;

use canele_base::settings::Driver;
use canele_base::{Directory, Error, ErrorKind, Rank, Result, Settings};

use crate::cma::Identity;
use crate::loopback::Loopback;
use crate::shm::Shm;
use crate::{Alarm, Appetite, Awaited, Bulk, Header, Link, Packet};

/// A process's drivers. Shared memory is concrete, so that its calls are inlined.
pub struct Links {
    rank: Rank,
    shm: Option<Shm>,
    /// Leads to every peer that shared memory does not.
    network: Option<Box<dyn Link>>,
    own_memory: Loopback,
    peers_memory: Option<Box<dyn Bulk>>,
}

impl Links {
    /// Opens the drivers that the settings ask for. Every rank of the job calls it.
    pub fn open(directory: &mut dyn Directory, settings: &Settings) -> Result<Self> {
        let size = directory.size();
        if settings.driver == Some(Driver::Loopback) && size > 1 {
            let message =
                format!("NMAD_DRIVER=self cannot join {size} processes; set it to shm, or unset it");
            return Err(Error::new(ErrorKind::Setting, message));
        }
        if directory.local_ranks().len() < size as usize {
            let message = "the job spans several machines, and no driver joins machines; run it on one";
            return Err(Error::new(ErrorKind::Launch, message));
        }
        let shm = Shm::join(directory)?;
        let wants_cma = size > 1 && settings.cma() != Some(false);
        let peers_memory = wants_cma.then(|| Box::new(shm.cma()) as Box<dyn Bulk>);
        Ok(Self { rank: directory.rank(), shm: Some(shm), network: None, own_memory: Loopback, peers_memory })
    }

    /// The drivers of a rank that reaches everyone through `link`.
    pub fn over(rank: Rank, link: Box<dyn Link>, bulk: Option<Box<dyn Bulk>>) -> Self {
        Self { rank, shm: None, network: Some(link), own_memory: Loopback, peers_memory: bulk }
    }

    /// The link to `peer`.
    pub fn link(&mut self, peer: Rank) -> &mut dyn Link {
        match &mut self.shm {
            Some(shm) if shm.reaches(peer) => shm,
            _ => self.network.as_deref_mut().expect("some driver reaches every rank"),
        }
    }

    /// The driver that copies straight to and from `peer`'s memory, if one may.
    pub fn bulk(&mut self, peer: Rank) -> Option<&mut dyn Bulk> {
        if peer == self.rank {
            return Some(&mut self.own_memory);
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

    /// [`Link::poll`] on every link.
    #[inline(always)]
    pub fn poll(&mut self, mut deliver: impl FnMut(Packet<'_>) -> Appetite) -> Result<bool> {
        let mut any = false;
        if let Some(shm) = &mut self.shm {
            any |= shm.drain(&mut deliver)?;
        }
        if let Some(network) = &mut self.network {
            any |= network.poll(&mut |packet| _ = deliver(packet))?;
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
    pub fn arm(&self, awaited: Awaited) -> Option<Alarm> {
        self.shm.as_ref().filter(|_| self.network.is_none()).map(|shm| shm.arm(awaited))
    }

    /// Wakes this process's own sleeping threads.
    pub fn wake(&self) {
        if let Some(shm) = &self.shm {
            shm.wake();
        }
    }
}

/// A driver, and whether it works on this machine.
#[derive(Clone, Debug)]
pub struct DriverReport {
    /// The name that `NMAD_DRIVER` takes.
    pub name: &'static str,
    /// What it is for.
    pub purpose: &'static str,
    /// Why it cannot be used, if it cannot.
    pub problem: Option<String>,
}

/// Tries every driver.
pub fn survey(settings: &Settings) -> Vec<DriverReport> {
    let shm = Shm::probe().err().map(|cause| format!("no shared memory: {cause}"));
    let cma = if settings.cma() == Some(false) {
        Some("turned off by NMAD_SHM_CMA=0".into())
    } else {
        let denied = |cause| format!("the kernel denies it ({cause}); large messages go through shm");
        Identity::own(&1).verify().err().map(denied)
    };
    vec![
        DriverReport { name: "self", purpose: "within a process", problem: shm.clone() },
        DriverReport { name: "shm", purpose: "within a machine, by pipelined copy", problem: shm },
        DriverReport { name: "cma", purpose: "within a machine, by cross-memory attach", problem: cma },
    ]
}
