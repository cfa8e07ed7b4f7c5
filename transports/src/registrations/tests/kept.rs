//! Pools and device allocations, and host memory with no policy.

use std::rc::{Rc, Weak};

use canele_base::{Backing, Region};

use crate::registrations::{Access, MOST_BYTES, Registrar, Registrations};

/// A network that has room for some registrations, and remembers all that it has made.
struct Network {
    made: Vec<Weak<Region>>,
    room: usize,
}

impl Registrar for Network {
    type Registration = Rc<Region>;

    fn register(&mut self, extent: Region, _: Access) -> Option<Rc<Region>> {
        let has_room = self.made.iter().filter_map(Weak::upgrade).count() < self.room;
        has_room.then(|| Rc::new(extent)).inspect(|made| self.made.push(Rc::downgrade(made)))
    }
}

fn network(capacity: usize, room: usize) -> Registrations<Network> {
    Registrations::new(Network { made: Vec::new(), room }, capacity)
}

impl Registrations<Network> {
    fn touch(&mut self, region: Region) {
        let lease = self.lease(region, Access::Send).unwrap();
        self.release(lease);
    }

    /// The first byte of each registration that lives, the oldest first.
    fn live(&self) -> Vec<usize> {
        self.registrar.made.iter().filter_map(Weak::upgrade).map(|extent| extent.address).collect()
    }
}

fn on_device(start: usize, len: usize, id: u64) -> Region {
    Region {
        address: start + 8,
        len: 8,
        backing: Backing::Device { start, len, id, device: 0, vendor: canele_base::Vendor::Cuda },
    }
}

#[test]
fn host_memory_is_registered_for_each_use_and_a_pool_or_an_allocation_once() {
    let mut network = network(100, 100);
    for _ in 0..3 {
        network.touch(Region { address: 108, len: 8, backing: Backing::Host });
        network.touch(Region { address: 208, len: 8, backing: Backing::Pool { start: 200, len: 100 } });
        network.touch(on_device(300, 100, 1));
    }
    assert_eq!((network.registrar.made.len(), network.live()), (5, vec![200, 300]));
}

#[test]
fn a_new_allocation_displaces_those_that_it_overlaps_once_they_are_released() {
    let mut network = network(100, 100);
    (1..=4).for_each(|id| network.touch(on_device(id * 100, 100, id as u64)));
    network.touch(on_device(100, 100, 5));
    assert_eq!(network.live(), [200, 300, 400, 100]);
    let lease = network.lease(on_device(300, 100, 3), Access::Send).unwrap();
    network.touch(on_device(250, 150, 6));
    assert_eq!(network.live(), [300, 400, 100, 250]);
    network.release(lease);
    assert_eq!(network.live(), [400, 100, 250]);
}

#[test]
fn an_allocation_is_registered_again_for_peers_and_then_serves_both() {
    let mut network = network(100, 100);
    for access in [Access::Send, Access::Receive, Access::Remote, Access::Send, Access::Remote] {
        let lease = network.lease(on_device(100, 100, 1), access).unwrap();
        network.release(lease);
    }
    assert_eq!((network.registrar.made.len(), network.live()), (2, vec![100]));
}

#[test]
fn the_bounds_evict_the_longest_idle_and_never_one_in_use() {
    let mut network = network(6, 100);
    let _held = network.lease(on_device(100, 100, 1), Access::Send);
    [2, 3, 2, 4].into_iter().for_each(|id| network.touch(on_device(id * 100, 100, id as u64)));
    assert_eq!(network.live(), [100, 200, 400]);
    network.touch(on_device(1000, MOST_BYTES, 5));
    assert_eq!(network.live(), [100, 1000]);
}

#[test]
fn idle_allocations_make_room_before_a_refusal_is_passed_on() {
    let mut network = network(100, 2);
    network.touch(on_device(100, 100, 1));
    let leases = [2, 3, 4].map(|id| network.lease(on_device(id * 100, 100, id as u64), Access::Send));
    assert_eq!((leases.map(|lease| lease.is_some()), network.live()), ([true, true, false], vec![200, 300]));
}
