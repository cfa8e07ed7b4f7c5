//! Verbs devices within one process, as strict as real ones and on a network as bad as is asked for.
//!
//! A seed decides every accident and a clock decides when things happen, so a run by one thread repeats
//! exactly. The devices work whenever any of them is polled: a rank need not be, to be written to.

mod calls;
#[cfg(all(test, not(loom)))]
mod channels;
mod cluster;
mod connections;
mod datagrams;
mod memory;
#[cfg(all(test, not(loom)))]
mod tests;
mod world;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use cluster::Cluster;
use parking_lot::Mutex;
use world::World;

use super::device::{Device, Route, Traits};

/// How the bytes of a remote write become visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landing {
    /// All at once, which takes no longer than the bandwidth says.
    Whole,
    /// In pieces, at successive polls, in the order of their addresses.
    InOrder,
    /// In pieces, in any order. The device then promises none.
    Shuffled,
}

/// A simulated device, and what befalls the datagrams that it sends.
#[derive(Clone, Copy, Debug)]
pub struct Card {
    /// From the last byte's leaving to its arrival.
    pub latency: Duration,
    /// In bytes a second, each way.
    pub bandwidth: f64,
    /// The longest datagram.
    pub mtu: u16,
    /// How writes to it land.
    pub landing: Landing,
    /// The most bytes that it registers at once.
    pub pin_limit: usize,
    /// The chance that a datagram is lost.
    pub loss: f64,
    /// The chance that it comes twice.
    pub duplication: f64,
    /// The chance that it is late enough to be overtaken.
    pub reordering: f64,
}

impl Default for Card {
    /// A faultless card of 100 Gbit/s.
    fn default() -> Self {
        Self {
            latency: Duration::from_micros(1),
            bandwidth: 12.5e9,
            mtu: 4096,
            landing: Landing::Whole,
            pin_limit: usize::MAX,
            loss: 0.0,
            duplication: 0.0,
            reordering: 0.0,
        }
    }
}

impl Card {
    /// One that loses 2% of its datagrams, repeats 1%, delays 10%, and lands writes in any order.
    pub fn troubled() -> Self {
        Self { landing: Landing::Shuffled, loss: 0.02, duplication: 0.01, reordering: 0.1, ..Self::default() }
    }
}

/// What a device holds now, and what it has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Its queue pairs for connections.
    pub connections: usize,
    /// Those for datagrams.
    pub datagram_pairs: usize,
    /// Its address handles.
    pub address_handles: usize,
    /// The bytes of its registrations.
    pub pinned: usize,
    /// How many registrations it has made.
    pub registrations: usize,
    /// How many datagrams it has sent.
    pub datagrams: usize,
    /// How many of those had an immediate.
    pub immediates: usize,
    /// How many sends it has made on connections.
    pub sends: usize,
    /// How many remote writes.
    pub writes: usize,
}

/// Tells the time since the simulation began. It must not go back.
pub type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;

/// A switch, and the devices on it. They are numbered from 0 as they are made.
#[derive(Clone)]
pub struct Switch {
    world: Arc<Mutex<World>>,
    epoch: Instant,
}

impl Switch {
    /// One on which a microsecond passes at each poll of a completion queue.
    pub fn new(seed: u64) -> Self {
        Self::keeping(seed, None)
    }

    /// One that follows `clock`.
    pub fn with_clock(seed: u64, clock: Clock) -> Self {
        Self::keeping(seed, Some(clock))
    }

    fn keeping(seed: u64, clock: Option<Clock>) -> Self {
        Self { world: Arc::new(Mutex::new(World::new(seed, clock))), epoch: Instant::now() }
    }

    pub(crate) fn device(&self, card: Card) -> Arc<dyn Device> {
        let port = self.world.lock().plug(card);
        let traits = Traits {
            name: format!("simulated{port}:1"),
            route: Route { gid: (port as u128).to_be_bytes(), lid: 0, mtu: card.mtu },
            gigabits: (card.bandwidth * 8e-9).round() as u32,
            longest: world::LONGEST,
            queue_depth: 16 << 10,
            completion_depth: (32 << 10) - 1,
            parts: 16,
            registrations: 1 << 16,
        };
        Arc::new(calls::Simulated { switch: self.clone(), port, traits })
    }

    /// The time on its clock.
    pub fn elapsed(&self) -> Duration {
        self.world.lock().now()
    }

    /// What a device holds and has done.
    pub fn usage(&self, device: usize) -> Usage {
        self.world.lock().ports[device].usage
    }

    /// Whether some device has the byte at `address` registered.
    pub fn is_pinned(&self, address: usize) -> bool {
        let world = self.world.lock();
        world
            .pinned
            .values()
            .any(|pinned| (pinned.start..pinned.start + pinned.len).contains(&(address as u64)))
    }

    /// Changes a device from now on. A lower `pin_limit` refuses new registrations and leaves the old.
    pub fn alter(&self, device: usize, change: impl FnOnce(&mut Card)) {
        change(&mut self.world.lock().ports[device].card);
    }

    /// Flips a bit in the middle of the next payload of at least `len` bytes that a device sends or writes.
    pub fn spoil(&self, device: usize, len: usize) {
        self.world.lock().ports[device].spoils = Some(len.max(1));
    }

    /// Pulls a device's cable, or puts it back. Meanwhile datagrams are lost, and connections run out of retries.
    pub fn set_plugged(&self, device: usize, is_plugged: bool) {
        self.world.lock().ports[device].is_up = is_plugged;
    }
}
