//! Decides what to register with a network, and for how long.
//!
//! The program's host memory is registered for one use, since nothing tells us when it is unmapped. A pool
//! is registered once. A device's allocation is registered whole, and known again by its id: the same
//! addresses with another id mean that it was freed. No registration is dropped while it is lent.

use std::collections::BTreeMap;

use canele_base::{Backing, Region};
use slab::Slab;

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

/// One use of a registration, until it is [released](Registrations::release).
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Lease(pub usize);

/// Registrations of a network's own type `R`, which ends one when it is dropped.
pub(crate) struct Registrations<R> {
    entries: Slab<Entry<R>>,
    /// The entries that outlast their leases, by their first byte. None overlaps another.
    kept: BTreeMap<usize, usize>,
    most_allocations: usize,
    clock: u64,
}

struct Entry<R> {
    registration: R,
    extent: Region,
    access: Access,
    leases: usize,
    last_use: u64,
    is_kept: bool,
}

impl<R> Registrations<R> {
    /// `capacity` is how many registrations the network allows. Half are left for single uses.
    pub fn new(capacity: usize) -> Self {
        let most_allocations = MOST_ALLOCATIONS.min(capacity / 2);
        Self { entries: Slab::new(), kept: BTreeMap::new(), most_allocations, clock: 0 }
    }

    /// Lends a registration that covers `region`. If there is none, `register` makes one or refuses.
    pub fn lease(
        &mut self,
        region: Region,
        access: Access,
        mut register: impl FnMut(Region, Access) -> Option<R>,
    ) -> Option<Lease> {
        self.clock += 1;
        let (Backing::Pool { start, len } | Backing::Device { start, len, .. }) = region.backing else {
            return self.add(region, access, &mut register);
        };
        let (extent, access) = (Region { address: start, len, ..region }, access.max(Access::Receive));
        if let Some(&index) = self.kept.get(&start) {
            let entry = &mut self.entries[index];
            if entry.extent == extent && entry.access >= access {
                (entry.leases, entry.last_use) = (entry.leases + 1, self.clock);
                return Some(Lease(index));
            }
        }
        self.forget_overlaps(extent);
        let lease = self.add(extent, access, &mut register)?;
        self.entries[lease.0].is_kept = true;
        self.kept.insert(start, lease.0);
        self.trim();
        Some(lease)
    }

    pub fn get(&self, lease: &Lease) -> &R {
        &self.entries[lease.0].registration
    }

    pub fn release(&mut self, Lease(index): Lease) {
        self.entries[index].leases -= 1;
        self.drop_if_unwanted(index);
    }

    fn add(
        &mut self,
        extent: Region,
        access: Access,
        register: &mut impl FnMut(Region, Access) -> Option<R>,
    ) -> Option<Lease> {
        let registration = register(extent, access).or_else(|| {
            // The network's room may be taken by what is only kept.
            let evicted = std::iter::from_fn(|| self.evict()).count();
            (evicted > 0).then(|| register(extent, access))?
        })?;
        let entry = Entry { registration, extent, access, leases: 1, last_use: self.clock, is_kept: false };
        Some(Lease(self.entries.insert(entry)))
    }

    fn forget_overlaps(&mut self, extent: Region) {
        while let Some((&start, &index)) = self.kept.range(..extent.address + extent.len).next_back()
            && start + self.entries[index].extent.len > extent.address
        {
            self.forget(start);
        }
    }

    fn allocations(&self) -> impl Iterator<Item = &Entry<R>> {
        let kept = self.kept.values().map(|&index| &self.entries[index]);
        kept.filter(|entry| matches!(entry.extent.backing, Backing::Device { .. }))
    }

    fn trim(&mut self) {
        while (self.allocations().count() > self.most_allocations
            || self.allocations().map(|entry| entry.extent.len).sum::<usize>() > MOST_BYTES)
            && self.evict().is_some()
        {}
    }

    /// Drops the allocation that has been idle the longest, if any is idle.
    fn evict(&mut self) -> Option<()> {
        let oldest =
            self.allocations().filter(|entry| entry.leases == 0).min_by_key(|entry| entry.last_use)?;
        self.forget(oldest.extent.address);
        Some(())
    }

    fn forget(&mut self, start: usize) {
        let index = self.kept.remove(&start).expect("it is kept");
        self.entries[index].is_kept = false;
        self.drop_if_unwanted(index);
    }

    fn drop_if_unwanted(&mut self, index: usize) {
        if let Entry { leases: 0, is_kept: false, .. } = self.entries[index] {
            self.entries.remove(index);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::rc::{Rc, Weak};

    use super::*;

    /// A network that has room for some registrations, and remembers all that it has made.
    struct Network {
        registrations: Registrations<Rc<Region>>,
        made: Vec<Weak<Region>>,
        room: usize,
    }

    impl Network {
        fn new(capacity: usize, room: usize) -> Self {
            Self { registrations: Registrations::new(capacity), made: Vec::new(), room }
        }

        fn lease(&mut self, region: Region, access: Access) -> Option<Lease> {
            self.registrations.lease(region, access, |extent, _| {
                let has_room = self.made.iter().filter_map(Weak::upgrade).count() < self.room;
                has_room.then(|| Rc::new(extent)).inspect(|made| self.made.push(Rc::downgrade(made)))
            })
        }

        fn touch(&mut self, region: Region) {
            let lease = self.lease(region, Access::Send).unwrap();
            self.registrations.release(lease);
        }

        /// The first byte of each registration that lives, the oldest first.
        fn live(&self) -> Vec<usize> {
            self.made.iter().filter_map(Weak::upgrade).map(|extent| extent.address).collect()
        }
    }

    fn on_device(start: usize, len: usize, id: u64) -> Region {
        Region { address: start + 8, len: 8, backing: Backing::Device { start, len, id, device: 0 } }
    }

    #[test]
    fn host_memory_is_registered_for_each_use_and_a_pool_or_an_allocation_once() {
        let mut network = Network::new(100, 100);
        for _ in 0..3 {
            network.touch(Region { address: 108, len: 8, backing: Backing::Host });
            network.touch(Region { address: 208, len: 8, backing: Backing::Pool { start: 200, len: 100 } });
            network.touch(on_device(300, 100, 1));
        }
        assert_eq!((network.made.len(), network.live()), (5, vec![200, 300]));
    }

    #[test]
    fn a_new_allocation_displaces_those_that_it_overlaps_once_they_are_released() {
        let mut network = Network::new(100, 100);
        (1..=4).for_each(|id| network.touch(on_device(id * 100, 100, id as u64)));
        network.touch(on_device(100, 100, 5));
        assert_eq!(network.live(), [200, 300, 400, 100]);
        let lease = network.lease(on_device(300, 100, 3), Access::Send).unwrap();
        network.touch(on_device(250, 150, 6));
        assert_eq!(network.live(), [300, 400, 100, 250]);
        network.registrations.release(lease);
        assert_eq!(network.live(), [400, 100, 250]);
    }

    #[test]
    fn an_allocation_is_registered_again_for_peers_and_then_serves_both() {
        let mut network = Network::new(100, 100);
        for access in [Access::Send, Access::Receive, Access::Remote, Access::Send, Access::Remote] {
            let lease = network.lease(on_device(100, 100, 1), access).unwrap();
            network.registrations.release(lease);
        }
        assert_eq!((network.made.len(), network.live()), (2, vec![100]));
    }

    #[test]
    fn the_bounds_evict_the_longest_idle_and_never_one_in_use() {
        let mut network = Network::new(6, 100);
        let _held = network.lease(on_device(100, 100, 1), Access::Send);
        [2, 3, 2, 4].into_iter().for_each(|id| network.touch(on_device(id * 100, 100, id as u64)));
        assert_eq!(network.live(), [100, 200, 400]);
        network.touch(on_device(1000, MOST_BYTES, 5));
        assert_eq!(network.live(), [100, 1000]);
    }

    #[test]
    fn idle_allocations_make_room_before_a_refusal_is_passed_on() {
        let mut network = Network::new(100, 2);
        network.touch(on_device(100, 100, 1));
        let leases = [2, 3, 4].map(|id| network.lease(on_device(id * 100, 100, id as u64), Access::Send));
        assert_eq!(
            (leases.map(|lease| lease.is_some()), network.live()),
            ([true, true, false], vec![200, 300])
        );
    }
}
