//! The calls that open and close epochs, and complete accesses.
//!
//! Each but a local flush is a full memory fence, so it also orders the program's own loads and stores on shared memory.

use std::ops::Range;
use std::sync::atomic::{Ordering, compiler_fence, fence};

use canele::raw::{Buffer, Guard, Mode};

use super::locks::{LockKind, Locks};
use super::notes::POSTED;
use super::{Window, advance, borrow, find};
use crate::constants::*;
use crate::process::Objects;
use crate::{Class, Error, GroupHandle, Mpi, Result, WinHandle, groups};

const ASSERTIONS: [(i32, &str); 5] = [
    (MODE_NOCHECK, "MPI_MODE_NOCHECK"),
    (MODE_NOSTORE, "MPI_MODE_NOSTORE"),
    (MODE_NOPUT, "MPI_MODE_NOPUT"),
    (MODE_NOPRECEDE, "MPI_MODE_NOPRECEDE"),
    (MODE_NOSUCCEED, "MPI_MODE_NOSUCCEED"),
];

#[inline]
fn check_assertion(assert: i32, allowed: i32) -> Result<()> {
    if assert & !allowed == 0 { Ok(()) } else { Err(bad_assertion(assert, allowed)) }
}

#[cold]
fn bad_assertion(assert: i32, allowed: i32) -> Error {
    let names: Vec<_> =
        ASSERTIONS.iter().filter(|(bit, _)| bit & allowed != 0).map(|&(_, name)| name).collect();
    Error::argument(Class::Assert, "assert", assert, format_args!("0, or made of {}", names.join(", ")))
}

/// The lock to take, unless the program asserts that none is needed.
fn unless_asserted(kind: LockKind, assert: i32) -> Result<Option<LockKind>> {
    check_assertion(assert, MODE_NOCHECK).map(|()| (assert == 0).then_some(kind))
}

/// Runs `step` between two memory fences.
fn fenced<T>(step: impl FnOnce() -> T) -> T {
    fence(Ordering::SeqCst);
    let value = step();
    fence(Ordering::SeqCst);
    value
}

/// A memory fence next to an atomic change of a lock's word. On x86, that change is one already.
#[inline(always)]
fn fence_by_lock() {
    if cfg!(target_arch = "x86_64") { compiler_fence(Ordering::SeqCst) } else { fence(Ordering::SeqCst) }
}

/// Ends a call that had nothing to wait for.
#[inline(always)]
fn leave(mpi: &Mpi, is_due: bool, objects: Guard<Objects>) {
    drop(objects);
    if is_due {
        advance(&mpi.runtime);
    }
}

impl Window {
    fn all_ranks(&self) -> Range<u32> {
        0..self.team.size()
    }

    /// The ranks whose memory this process can address.
    fn near_ranks(&self) -> Range<u32> {
        if self.memory.is_shared() { self.all_ranks() } else { self.team.index()..self.team.index() + 1 }
    }

    fn ranks_of(&self, mpi: &Mpi, group: GroupHandle) -> Result<Vec<u32>> {
        let stranger = |position| {
            Error::new(Class::Group, format!("rank {position} of group is not in the window's group"))
        };
        let members = &groups::find(mpi, group, "group")?.members;
        let rank = |(position, &process)| self.team.index_of(process).ok_or_else(|| stranger(position));
        members.iter().enumerate().map(rank).collect()
    }

    /// Takes a lock that this process can address. Its holder rings no bell, so this never sleeps.
    fn acquire(&self, mpi: &Mpi, locks: Locks, kind: LockKind) {
        let mut attempt = locks.attempt(kind);
        while !attempt.succeeds() {
            advance(&mpi.runtime);
            std::thread::yield_now();
        }
        self.tell_service();
    }

    fn release(&self, locks: Locks, kind: LockKind) {
        locks.unlock(kind);
        self.tell_service();
    }

    fn tell_service(&self) {
        if !self.memory.is_shared() {
            self.service.wake_contenders();
        }
    }

    /// Ends the passive epoch on `ranks`, whose locks are of `kind` if any were taken.
    fn unlock(&self, mpi: &Mpi, ranks: Range<u32>, kind: Option<LockKind>) -> Result<()> {
        let near = self.near_ranks();
        let near = near.start.max(ranks.start)..near.end.min(ranks.end);
        let outcome = if near == ranks { Ok(()) } else { self.unlock_remotely(&mpi.runtime, ranks) };
        fence(Ordering::SeqCst);
        if let Some(kind) = kind {
            near.clone()
                .filter_map(|rank| self.memory.locks(rank))
                .for_each(|locks| self.release(locks, kind));
        }
        if !near.is_empty() && self.is_due() {
            advance(&mpi.runtime);
        }
        outcome
    }

    /// [`flush`], for a window that is not shared.
    #[inline(never)]
    fn complete(&self, mpi: &Mpi, rank: Option<u32>, is_local: bool) -> Result<()> {
        let ranks = rank.map_or(self.all_ranks(), |rank| rank..rank + 1);
        if is_local {
            self.complete_locally(&mpi.runtime, ranks)
        } else {
            self.complete_remotely(&mpi.runtime, ranks)
        }
    }

    fn end_exposure(&self, outcome: Result<()>) -> Result<()> {
        self.epochs.with(|record| record.end_exposure());
        fence(Ordering::SeqCst);
        outcome
    }
}

/// Completes the accesses to one rank or to all, which must be locked.
#[inline(always)]
fn flush(mpi: &Mpi, rank: Option<i32>, win: WinHandle, is_local: bool) -> Result<()> {
    let objects = mpi.objects();
    let window = borrow(&objects, win)?;
    let rank = match rank.map(|rank| window.rank(rank, "rank")).transpose()? {
        Some(None) => return Ok(()),
        rank => rank.flatten(),
    };
    window.epochs.check_locked(rank)?;
    fence(if is_local { Ordering::AcqRel } else { Ordering::SeqCst });
    if window.memory.is_shared() {
        leave(mpi, window.is_due(), objects);
        return Ok(());
    }
    let window = window.clone();
    drop(objects);
    window.complete(mpi, rank, is_local)
}

/// `MPI_Win_fence`
pub fn win_fence(mpi: &Mpi, assert: i32, win: WinHandle) -> Result<()> {
    let window = find(mpi, win)?;
    check_assertion(assert, MODE_NOSTORE | MODE_NOPUT | MODE_NOPRECEDE | MODE_NOSUCCEED)?;
    window.epochs.with(|record| record.fence(assert & MODE_NOSUCCEED == 0))?;
    let is_direct = window.memory.is_shared();
    let outcome = if is_direct { Ok(()) } else { window.complete_remotely(&mpi.runtime, window.all_ranks()) };
    fenced(|| window.team.barrier(&mpi.runtime))?;
    outcome
}

/// `MPI_Win_post`. It signals even under `MPI_MODE_NOCHECK`, so the two sides need not agree on that.
pub fn win_post(mpi: &Mpi, group: GroupHandle, assert: i32, win: WinHandle) -> Result<()> {
    let window = find(mpi, win)?;
    let origins = window.ranks_of(mpi, group)?;
    check_assertion(assert, MODE_NOCHECK | MODE_NOSTORE | MODE_NOPUT)?;
    window.epochs.with(|record| record.post(origins.len() as u32))?;
    fence(Ordering::SeqCst);
    for rank in origins {
        let mut engine = mpi.runtime.lock();
        let send = engine.start_send(Buffer::EMPTY, window.envelope(rank, POSTED), Mode::Standard)?;
        engine.forget(send);
    }
    mpi.runtime.flush();
    Ok(())
}

/// `MPI_Win_start`. It waits until every target has posted.
pub fn win_start(mpi: &Mpi, group: GroupHandle, assert: i32, win: WinHandle) -> Result<()> {
    let window = find(mpi, win)?;
    let targets = window.ranks_of(mpi, group)?;
    check_assertion(assert, MODE_NOCHECK)?;
    window.epochs.with(|record| record.start(targets.clone()))?;
    for rank in targets {
        mpi.runtime.receive(Buffer::EMPTY, window.envelope(rank, POSTED).into())?.into_result()?;
    }
    fence(Ordering::SeqCst);
    Ok(())
}

/// `MPI_Win_complete`
pub fn win_complete(mpi: &Mpi, win: WinHandle) -> Result<()> {
    let window = find(mpi, win)?;
    let targets = window.epochs.with(|record| record.complete())?;
    fence(Ordering::SeqCst);
    window.take_leave(&mpi.runtime, &targets)
}

/// `MPI_Win_wait`
pub fn win_wait(mpi: &Mpi, win: WinHandle) -> Result<()> {
    let window = find(mpi, win)?;
    let origins = window.epochs.with(|record| record.origins())?;
    window.end_exposure(mpi.runtime.wait_until(|_| window.service.end_exposure(origins)))
}

/// `MPI_Win_test`
pub fn win_test(mpi: &Mpi, win: WinHandle) -> Result<bool> {
    let window = find(mpi, win)?;
    let origins = window.epochs.with(|record| record.origins())?;
    let outcome = mpi.runtime.poll(|_| window.service.end_exposure(origins));
    outcome.map_or(Ok(false), |outcome| window.end_exposure(outcome).map(|()| true))
}

/// `MPI_Win_lock`. It waits until it has the lock.
pub fn win_lock(mpi: &Mpi, lock_type: i32, rank: i32, assert: i32, win: WinHandle) -> Result<()> {
    let objects = mpi.objects();
    let window = borrow(&objects, win)?;
    let kind = match lock_type {
        LOCK_EXCLUSIVE => LockKind::Exclusive,
        LOCK_SHARED => LockKind::Shared,
        _ => {
            let allowed = "MPI_LOCK_EXCLUSIVE or MPI_LOCK_SHARED";
            return Err(Error::argument(Class::Locktype, "lock_type", lock_type, allowed));
        }
    };
    let kind = unless_asserted(kind, assert)?;
    let Some(rank) = window.rank(rank, "rank")? else { return Ok(()) };
    window.epochs.with(|record| record.lock(rank, kind))?;
    if kind.zip(window.memory.shared_locks(rank)).is_some_and(|(kind, locks)| locks.try_lock(kind)) {
        fence_by_lock();
        return Ok(());
    }
    let window = window.clone();
    drop(objects);
    match (kind, window.memory.locks(rank)) {
        (None, _) => {}
        (Some(kind), Some(locks)) => window.acquire(mpi, locks, kind),
        (Some(kind), None) => window.lock_remotely(&mpi.runtime, rank, kind)?,
    }
    fence(Ordering::SeqCst);
    Ok(())
}

/// `MPI_Win_unlock`
pub fn win_unlock(mpi: &Mpi, rank: i32, win: WinHandle) -> Result<()> {
    let objects = mpi.objects();
    let window = borrow(&objects, win)?;
    let Some(rank) = window.rank(rank, "rank")? else { return Ok(()) };
    let kind = window.epochs.with(|record| record.unlock(rank))?;
    if let Some((kind, locks)) = kind.zip(window.memory.shared_locks(rank)) {
        fence_by_lock();
        locks.unlock(kind);
        leave(mpi, window.is_due(), objects);
        return Ok(());
    }
    let window = window.clone();
    drop(objects);
    window.unlock(mpi, rank..rank + 1, kind)
}

/// `MPI_Win_lock_all`. It sends nothing: a rank whose memory is out of reach is locked when it is first accessed.
pub fn win_lock_all(mpi: &Mpi, assert: i32, win: WinHandle) -> Result<()> {
    let (window, kind) = (find(mpi, win)?, unless_asserted(LockKind::Shared, assert)?);
    window.epochs.with(|record| record.lock_all(kind))?;
    if let Some(kind) = kind {
        let near = window.near_ranks().filter_map(|rank| window.memory.locks(rank));
        near.for_each(|locks| window.acquire(mpi, locks, kind));
        if window.near_ranks() != window.all_ranks() {
            window.lock_on_use();
        }
    }
    fence(Ordering::SeqCst);
    Ok(())
}

/// `MPI_Win_unlock_all`
pub fn win_unlock_all(mpi: &Mpi, win: WinHandle) -> Result<()> {
    let window = find(mpi, win)?;
    let kind = window.epochs.with(|record| record.unlock_all())?;
    window.unlock(mpi, window.all_ranks(), kind)
}

/// `MPI_Win_flush`
#[inline(always)]
pub fn win_flush(mpi: &Mpi, rank: i32, win: WinHandle) -> Result<()> {
    flush(mpi, Some(rank), win, false)
}

/// `MPI_Win_flush_all`
#[inline(always)]
pub fn win_flush_all(mpi: &Mpi, win: WinHandle) -> Result<()> {
    flush(mpi, None, win, false)
}

/// `MPI_Win_flush_local`
#[inline(always)]
pub fn win_flush_local(mpi: &Mpi, rank: i32, win: WinHandle) -> Result<()> {
    flush(mpi, Some(rank), win, true)
}

/// `MPI_Win_flush_local_all`
#[inline(always)]
pub fn win_flush_local_all(mpi: &Mpi, win: WinHandle) -> Result<()> {
    flush(mpi, None, win, true)
}

/// `MPI_Win_sync`. It needs no epoch.
#[inline(always)]
pub fn win_sync(mpi: &Mpi, win: WinHandle) -> Result<()> {
    let objects = mpi.objects();
    leave(mpi, borrow(&objects, win)?.is_due(), objects);
    fence(Ordering::SeqCst);
    Ok(())
}
