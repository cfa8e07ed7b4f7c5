//! Decides what to register with a network, and for how long.
//!
//! A pool is registered once. A device's allocation is registered whole, and known again by its id: the same
//! addresses with another id mean that it was freed. The program's host memory is registered for one use,
//! unless a [`policy`] can tell when it goes away. No registration is dropped while it is lent.

mod host;
mod mallopt;
mod mappings;
mod policy;
mod pukabi;
#[cfg(all(test, not(loom)))]
mod tests;
mod userfaultfd;
mod watched;

use std::collections::BTreeMap;

use canele_base::{Backing, Region};
use slab::Slab;

pub use host::count_registrations;
use policy::Policy;
use watched::Watched;

/// The most that is kept of device allocations, which a registration may hold on to after they are freed.
const MOST_ALLOCATIONS: usize = 256;
const MOST_BYTES: usize = 16 << 30;

/// What is to be done with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    /// This process sends it. It may be read-only.
    Send,
    /// It receives into it too.
    Receive,
    /// Peers read and write it too.
    Remote,
}

/// How a network registers memory. `None` is a refusal.
pub(crate) trait Registrar {
    /// Dropping one ends it.
    type Registration;

    /// Registers the pages that are there now.
    fn register(&mut self, extent: Region, access: Access) -> Option<Self::Registration>;

    /// Registers addresses, whose pages the network finds as it needs them: on-demand paging.
    fn register_on_demand(&mut self, _extent: Region, _access: Access) -> Option<Self::Registration> {
        None
    }

    /// Registers every address of the process on demand, for every access.
    fn register_everything(&mut self) -> Option<Self::Registration> {
        None
    }

    /// Says that `region`, which is registered on demand, is about to be used.
    fn prefetch(&mut self, _registration: &Self::Registration, _region: Region, _access: Access) {}
}

/// One use of a registration, until it is [released](Registrations::release).
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Lease(pub usize);

/// The registrations of one protection domain.
pub(crate) struct Registrations<N: Registrar> {
    entries: Slab<Entry<N::Registration>>,
    /// The pools and allocations that outlast their leases, by their first byte. None overlaps another.
    kept: BTreeMap<usize, usize>,
    /// The same for the program's host memory.
    cached: BTreeMap<usize, usize>,
    policy: Policy,
    capacity: usize,
    clock: u64,
    /// The value of [`watched::losses`] when stale entries were last looked for.
    losses: usize,
    /// It is last, so that it outlives what it has made.
    registrar: N,
}

struct Entry<R> {
    registration: R,
    extent: Region,
    access: Access,
    leases: usize,
    last_use: u64,
    is_kept: bool,
    /// Only what is cached has one.
    watched: Option<Watched>,
}

impl<N: Registrar> Registrations<N> {
    /// `capacity` is how many registrations the network allows. A quarter are left for single uses.
    pub fn new(registrar: N, capacity: usize) -> Self {
        let (entries, kept, cached) = Default::default();
        Self { entries, kept, cached, policy: Policy::SingleUse, capacity, clock: 0, losses: 0, registrar }
    }

    pub fn registrar(&self) -> &N {
        &self.registrar
    }

    /// Lends a registration that covers `region`, unless the network refuses to make one.
    pub fn lease(&mut self, region: Region, access: Access) -> Option<Lease> {
        self.clock += 1;
        let (Backing::Pool { start, len } | Backing::Device { start, len, .. }) = region.backing else {
            return self.lease_host(region, access);
        };
        let (extent, access) = (Region { address: start, len, ..region }, access.max(Access::Receive));
        if let Some(&index) = self.kept.get(&start)
            && self.entries[index].extent == extent
            && self.entries[index].access >= access
        {
            return Some(self.lend(index));
        }
        self.overlaps(&self.kept, extent).into_iter().for_each(|index| self.forget(index));
        let lease = self.add(extent, access)?;
        self.entries[lease.0].is_kept = true;
        self.kept.insert(start, lease.0);
        self.trim();
        Some(lease)
    }

    pub fn get(&self, lease: &Lease) -> &N::Registration {
        &self.entries[lease.0].registration
    }

    pub fn release(&mut self, Lease(index): Lease) {
        self.entries[index].leases -= 1;
        self.drop_if_unwanted(index);
    }

    /// Ends every registration, lent or not.
    pub fn clear(&mut self) {
        (self.entries, self.kept, self.cached) = Default::default();
        self.policy = Policy::SingleUse;
    }

    fn lend(&mut self, index: usize) -> Lease {
        let entry = &mut self.entries[index];
        (entry.leases, entry.last_use) = (entry.leases + 1, self.clock);
        Lease(index)
    }

    fn add(&mut self, extent: Region, access: Access) -> Option<Lease> {
        let registration = self.registrar.register(extent, access).or_else(|| {
            // The network's room may be taken by what is only kept.
            let evicted = std::iter::from_fn(|| self.evict_cached().or_else(|| self.evict())).count();
            (evicted > 0).then(|| self.registrar.register(extent, access))?
        })?;
        Some(self.adopt(registration, extent, access))
    }

    fn adopt(&mut self, registration: N::Registration, extent: Region, access: Access) -> Lease {
        let last_use = self.clock;
        let entry =
            Entry { registration, extent, access, leases: 1, last_use, is_kept: false, watched: None };
        Lease(self.entries.insert(entry))
    }

    /// The entries of `among` that share a byte with `region`, the highest first.
    fn overlaps(&self, among: &BTreeMap<usize, usize>, region: Region) -> Vec<usize> {
        let below = among.range(..end(region)).rev().map(|(_, &index)| index);
        below.take_while(|&index| end(self.entries[index].extent) > region.address).collect()
    }

    fn allocations(&self) -> impl Iterator<Item = usize> {
        let is_allocation =
            |&index: &usize| matches!(self.entries[index].extent.backing, Backing::Device { .. });
        self.kept.values().copied().filter(is_allocation)
    }

    fn trim(&mut self) {
        while (self.allocations().count() > MOST_ALLOCATIONS.min(self.capacity / 2)
            || self.allocations().map(|index| self.entries[index].extent.len).sum::<usize>() > MOST_BYTES)
            && self.evict().is_some()
        {}
    }

    /// Drops the allocation that has been idle the longest, if any is idle.
    fn evict(&mut self) -> Option<()> {
        self.longest_idle(self.allocations()).map(|index| self.forget(index))
    }

    fn longest_idle(&self, among: impl Iterator<Item = usize>) -> Option<usize> {
        among
            .filter(|&index| self.entries[index].leases == 0)
            .min_by_key(|&index| self.entries[index].last_use)
    }

    /// Lends an entry no more. It ends with its last lease.
    fn forget(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        let among = if entry.watched.take().is_some() { &mut self.cached } else { &mut self.kept };
        among.remove(&entry.extent.address);
        entry.is_kept = false;
        self.drop_if_unwanted(index);
    }

    fn drop_if_unwanted(&mut self, index: usize) {
        if let Entry { leases: 0, is_kept: false, .. } = self.entries[index] {
            self.entries.remove(index);
        }
    }
}

fn end(region: Region) -> usize {
    region.address + region.len
}
