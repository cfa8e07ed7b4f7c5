//! Lets a process sleep until a peer has done what it waits for.
//!
//! The sleeper arms its bell, looks for work once more, and sleeps. A peer does its work and then
//! rings. With a fence between the two steps on each side, one of them sees the other.
//!
//! A fence would double the cost of a short message, so senders only [`tap`](Doorbell::tap), which can
//! miss a bell armed in the same instant. Two things make up for that: a process
//! [`ring`](Doorbell::ring)s before it sleeps itself, and every sleep has a limit.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{AtomicU32, fence};

/// What a sleeper wants to be woken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// A packet for it.
    Packet = 0b01,
    /// That, or room for what it has to send.
    PacketOrRoom = 0b11,
}

/// What a peer has done.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Packet = 0b01,
    Room = 0b10,
}

const ARMED: u32 = 0b11;

/// The low two bits say what is awaited; the rest count the rings. All zeros is a quiet bell.
#[repr(transparent)]
pub(super) struct Doorbell(pub(super) AtomicU32);

impl Doorbell {
    /// Asks to be woken, and returns the value to sleep on.
    pub(super) fn arm(&self, awaited: Awaited) -> u32 {
        let armed = self.0.fetch_or(awaited as u32, Acquire) | awaited as u32;
        fence(SeqCst);
        armed
    }

    /// Wakes the sleepers that await `event`, without fail.
    pub(super) fn ring(&self, event: Event) {
        Self::ring_all([self].into_iter(), event);
    }

    /// The same for several, at the price of one.
    #[inline]
    pub(super) fn ring_all<'a>(bells: impl Iterator<Item = &'a Self>, event: Event) {
        fence(SeqCst);
        bells.for_each(|bell| bell.tap(event));
    }

    /// Wakes the sleepers that are seen to await `event`.
    #[inline(always)]
    pub(super) fn tap(&self, event: Event) {
        if self.0.load(Relaxed) & event as u32 != 0 {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        let next = |word: u32| (word & ARMED != 0).then_some((word | ARMED).wrapping_add(1));
        if self.0.fetch_update(Release, Relaxed, next).is_ok() {
            #[cfg(not(loom))]
            let _ =
                rustix::thread::futex::wake(&self.0, rustix::thread::futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Sleeps until the bell no longer reads `armed`, or for `limit`, or until a signal.
    pub(super) fn sleep(&self, armed: u32, limit: std::time::Duration) {
        #[cfg(not(loom))]
        {
            use rustix::thread::futex::{Flags, Timespec, wait};
            let _ = wait(&self.0, Flags::empty(), armed, Timespec::try_from(limit).ok().as_ref());
        }
        // The model has no limit, so that a lost wake-up shows as a hang.
        #[cfg(loom)]
        while self.0.load(Acquire) == armed && !limit.is_zero() {
            loom::thread::yield_now();
        }
    }
}
