//! What a cache merges, and how much it keeps.

use canele_base::{Counter, Counters};

use super::card::host;
use super::*;
use crate::registrations::{Access, count_registrations};

#[test]
fn a_buffer_and_its_parts_are_registered_once() {
    under(CACHING, |cache| {
        let block = allocate(LEN);
        cache.learn(block, LEN);
        assert_eq!([cache.send(block + 1, LEN - 1), cache.send(block + 5000, 1)], [0, 0]);
        let mut counters = Counters::default();
        count_registrations(&mut counters);
        assert_eq!([counters[Counter::Registrations], counters[Counter::RegistrationHits]], [1, 3]);
    });
}

#[test]
fn overlapping_ranges_merge_but_a_sliding_window_stays_small() {
    under(CACHING, |cache| {
        let block = allocate(LEN);
        [0, 20_000, 10_000].into_iter().for_each(|at| cache.learn(block + at, 16_000));
        assert_eq!(cache.send(block + 10_000, 16_000) + cache.send(block + 12_000, 4096), 0);
        let block = allocate(LEN);
        [0, 20_000].into_iter().for_each(|at| cache.learn(block + at, 12_000));
        cache.learn(block + 5000, 20_000);
        assert_eq!(cache.send(block, 32_000), 0);
        let (block, made) = (allocate(LEN), cache.registrar.made.len());
        (0..100).for_each(|step| _ = cache.send(block + 1000 * step, 8000));
        assert!(cache.registrar.made[made..].iter().all(|(extent, _)| extent.len <= 16_000));
    });
}

#[test]
fn an_entry_is_writable_and_is_open_to_peers_only_once_that_is_asked() {
    under(CACHING, |cache| {
        let block = allocate(LEN);
        for access in [Access::Send, Access::Receive, Access::Remote, Access::Send] {
            let lease = cache.lease(host(block, LEN), access).unwrap();
            cache.release(lease);
        }
        assert_eq!(
            cache.registrar.made,
            [Access::Receive, Access::Remote].map(|access| (host(block, LEN), access))
        );
        assert_eq!(cache.registrar.live(), 1);
    });
}

#[test]
fn short_and_read_only_buffers_are_registered_for_one_use() {
    under(CACHING, |cache| {
        static CONSTANT: [u8; 8192] = [7; 8192];
        let constant = host(CONSTANT.as_ptr() as usize, CONSTANT.len());
        let lease = cache.lease(constant, Access::Send).unwrap();
        assert!(cache.reads(&lease, constant, 7) && cache.registrar.made == [(constant, Access::Send)]);
        cache.release(lease);
        assert_eq!((cache.send(allocate(4095), 4095), cache.registrar.live()), (1, 0));
    });
}

#[test]
fn half_of_the_memory_limit_is_kept_and_the_longest_idle_goes_first() {
    under(SAFE, |cache| {
        let buffers = [LEN; LIMIT / 2 / LEN].map(map);
        let _held = cache.lease(host(buffers[0], LEN), Access::Send);
        buffers[1..].iter().for_each(|&start| cache.learn(start, LEN));
        cache.send(buffers[1], LEN);
        cache.learn(map(LEN), LEN);
        assert_eq!(cache.registrar.live(), buffers.len());
        assert_eq!([1, 3, 2].map(|index| cache.send(buffers[index], LEN)), [0, 0, 1]);
        assert!(cache.lease(host(buffers[0], LEN), Access::Send) == _held);
    });
}

#[test]
fn the_network_bounds_the_entries_and_a_refusal_evicts_the_idle_ones() {
    under(CACHING, |cache| {
        cache.capacity = 16;
        (0..10).for_each(|_| cache.learn(allocate(8192), 8192));
        assert_eq!(cache.registrar.live(), 4);
        cache.capacity = 100;
        cache.registrar.room = Some(4);
        let leases = [(); 5].map(|()| cache.lease(host(allocate(8192), 8192), Access::Send).is_some());
        assert_eq!(leases, [true, true, true, true, false]);
    });
}
