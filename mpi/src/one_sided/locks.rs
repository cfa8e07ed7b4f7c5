//! The two locks on each part of a window. They are atomic words, so any process that maps them takes them alone.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use canele::raw::uptime;
use serde::{Deserialize, Serialize};

/// The words of one part: a cache line for each lock.
pub(super) const WORDS: usize = 32;

/// [`EXCLUSIVE`] if a writer holds the lock, plus the readers who hold it or are next to.
const HOLDERS: usize = 0;
/// Writers who wait draw tickets, and only the one whose turn it is tries.
const NEXT_TICKET: usize = 1;
const TURN: usize = 2;
const UPDATER: usize = 16;

const EXCLUSIVE: u32 = 1 << 31;

/// A few microseconds of waiting for the right to update.
const SPINS: u32 = 200;

/// How long a reader stands back for the writers before it. If it did not, ranks that poll could starve them. If it
/// did for ever, it could hang: those writers wait for other readers, who may be waiting for this one in a barrier.
const PATIENCE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LockKind {
    Exclusive,
    Shared,
}

#[derive(Clone, Copy)]
pub(super) struct Locks<'a>(pub &'a [AtomicU32; WORDS]);

/// A place among those who wait for a lock. It must be tried until it succeeds.
pub(super) struct Attempt<'a> {
    locks: Locks<'a>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    /// A writer, with its ticket once it has had to wait.
    Writer(Option<u32>),
    /// A reader, until `turn` comes or its time is up.
    StandingBack { turn: u32, until: Duration },
    /// A reader that is counted among the holders, so that no further writer gets in.
    Joined,
}

/// The right to accumulate into a part, until it is dropped.
pub(super) struct Updating<'a>(&'a AtomicU32);

impl<'a> Locks<'a> {
    pub fn attempt(self, kind: LockKind) -> Attempt<'a> {
        let turn = self.0[NEXT_TICKET].load(Relaxed);
        let stage = match kind {
            LockKind::Exclusive => Stage::Writer(None),
            LockKind::Shared if self.has_come(turn) => self.join(),
            LockKind::Shared => Stage::StandingBack { turn, until: uptime() + PATIENCE },
        };
        Attempt { locks: self, stage }
    }

    /// Takes the lock if that needs no wait, and otherwise leaves it as it was. Meanwhile it may foil a writer's try,
    /// so this suits only a lock whose writers try again unasked.
    #[inline]
    pub fn try_lock(self, kind: LockKind) -> bool {
        if !self.has_come(self.0[NEXT_TICKET].load(Relaxed)) {
            return false;
        }
        if kind == LockKind::Exclusive {
            return self.try_hold();
        }
        let is_held = self.0[HOLDERS].fetch_add(1, Acquire) & EXCLUSIVE == 0;
        if !is_held {
            self.unlock(kind);
        }
        is_held
    }

    #[inline]
    pub fn unlock(self, kind: LockKind) {
        self.0[HOLDERS].fetch_sub(if kind == LockKind::Exclusive { EXCLUSIVE } else { 1 }, Release);
    }

    /// Its holder waits for no other process and no task.
    #[inline]
    pub fn try_update(self) -> Option<Updating<'a>> {
        let word = &self.0[UPDATER];
        (word.swap(1, Acquire) == 0).then(|| Updating(word))
    }

    /// The same, with as much patience as a short update needs.
    #[inline]
    pub fn update_soon(self) -> Option<Updating<'a>> {
        self.try_update().or_else(|| self.spin_for_update())
    }

    /// It only reads the word until that is free, which leaves the holder its cache line.
    #[cold]
    fn spin_for_update(self) -> Option<Updating<'a>> {
        (0..SPINS).find_map(|_| {
            std::hint::spin_loop();
            (self.0[UPDATER].load(Relaxed) == 0).then(|| self.try_update())?
        })
    }

    /// Whether every writer with a ticket before `turn` has been let in.
    fn has_come(self, turn: u32) -> bool {
        self.0[TURN].load(Acquire).wrapping_sub(turn).cast_signed() >= 0
    }

    fn join(self) -> Stage {
        self.0[HOLDERS].fetch_add(1, Relaxed);
        Stage::Joined
    }

    fn try_hold(self) -> bool {
        self.0[HOLDERS].compare_exchange(0, EXCLUSIVE, Acquire, Relaxed).is_ok()
    }

    fn try_write(self, ticket: &mut Option<u32>) -> bool {
        if ticket.is_none() && self.try_lock(LockKind::Exclusive) {
            return true;
        }
        let ticket = *ticket.get_or_insert_with(|| self.0[NEXT_TICKET].fetch_add(1, Relaxed));
        let is_held = self.has_come(ticket) && self.try_hold();
        if is_held {
            self.0[TURN].fetch_add(1, AcqRel);
        }
        is_held
    }
}

impl Attempt<'_> {
    /// Tells whether it still lets writers go first. That may end with time alone, and never begins again.
    pub fn stands_back(&mut self) -> bool {
        if let Stage::StandingBack { turn, until } = self.stage {
            if !self.locks.has_come(turn) && uptime() < until {
                return true;
            }
            self.stage = self.locks.join();
        }
        false
    }

    /// Tells whether the lock is now held.
    pub fn succeeds(&mut self) -> bool {
        if let Stage::Writer(ticket) = &mut self.stage {
            return self.locks.try_write(ticket);
        }
        !self.stands_back() && self.locks.0[HOLDERS].load(Acquire) & EXCLUSIVE == 0
    }
}

impl Drop for Updating<'_> {
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::*;
    use super::*;

    #[test]
    fn readers_and_writers_take_turns() {
        let words: [AtomicU32; WORDS] = Default::default();
        let locks = Locks(&words);
        words[NEXT_TICKET].store(u32::MAX, Relaxed);
        words[TURN].store(u32::MAX, Relaxed);
        assert!(locks.attempt(Shared).succeeds() && locks.attempt(Shared).succeeds());
        let (mut writer, mut later_writer) = (locks.attempt(Exclusive), locks.attempt(Exclusive));
        assert!(!writer.succeeds());
        let mut reader = locks.attempt(Shared);
        let Stage::StandingBack { until, .. } = &mut reader.stage else { panic!("it has pushed in") };
        *until += Duration::from_secs(3600);
        for _ in 0..2 {
            assert!(!writer.succeeds() && !reader.succeeds() && !later_writer.succeeds());
            locks.unlock(Shared);
        }
        assert!(!reader.succeeds() && !later_writer.succeeds() && writer.succeeds() && !reader.succeeds());
        locks.unlock(Exclusive);
        assert!(!later_writer.succeeds() && reader.succeeds());
        locks.unlock(Shared);
        assert!(later_writer.succeeds());
    }

    #[test]
    fn a_reader_passes_a_writer_that_cannot_get_in() {
        let words: [AtomicU32; WORDS] = Default::default();
        let locks = Locks(&words);
        assert!(locks.attempt(Shared).succeeds() && !locks.attempt(Exclusive).succeeds());
        let mut reader = locks.attempt(Shared);
        std::thread::sleep(PATIENCE);
        assert!(reader.succeeds());
    }

    #[test]
    fn a_failed_try_leaves_no_trace_and_passes_no_writer() {
        let words: [AtomicU32; WORDS] = Default::default();
        let locks = Locks(&words);
        assert!(locks.try_lock(Exclusive) && !locks.try_lock(Shared) && !locks.try_lock(Exclusive));
        locks.unlock(Exclusive);
        assert!(locks.try_lock(Shared));
        let mut writer = locks.attempt(Exclusive);
        assert!(!writer.succeeds() && !locks.try_lock(Shared));
        locks.unlock(Shared);
        assert!(!locks.try_lock(Exclusive) && writer.succeeds());
    }

    #[test]
    fn one_updater_excludes_another_until_it_is_dropped() {
        let words: [AtomicU32; WORDS] = Default::default();
        let first = Locks(&words).try_update().unwrap();
        assert!((0..2).all(|_| Locks(&words).try_update().is_none()));
        drop(first);
        assert!(Locks(&words).try_update().is_some());
    }
}
