//! Which calls a process may make on a window now. This only keeps the record; nothing here communicates.

use std::sync::atomic::{AtomicU32, Ordering};

use canele::raw::{Lock, Threads};

use super::locks::LockKind;
use crate::{Class, Error, Result};

/// Every rank is locked.
const ALL_LOCKED: u32 = u32::MAX;
/// A fence has opened an epoch, and the record knows that it is used.
const ALL_FENCED: u32 = u32::MAX - 1;
/// Only the record can tell.
const UNKNOWN: u32 = u32::MAX - 2;

pub(super) struct Epochs {
    record: Lock<Record>,
    /// A rank that is locked, or one of the constants above. It answers most accesses and flushes without the lock,
    /// under which it changes.
    summary: AtomicU32,
}

#[derive(Default)]
pub(super) struct Record {
    own_rank: u32,
    access: Access,
    /// By rank. A lock with `MPI_MODE_NOCHECK` has no kind, since nothing was taken.
    locks: Vec<(u32, Option<LockKind>)>,
    /// How many origins the open exposure epoch has.
    exposure: Option<u32>,
}

#[derive(Default)]
#[repr(u8)]
enum Access {
    #[default]
    Closed,
    /// A fence opens an epoch only if an access follows it.
    Fenced {
        is_used: bool,
    },
    /// The targets, in order.
    Started(Vec<u32>),
    /// `locks` is not empty.
    Locked,
    LockedAll(Option<LockKind>),
}

#[cold]
fn misuse(message: impl Into<String>) -> Error {
    Error::new(Class::RmaSync, message)
}

#[cold]
fn not_locked(rank: u32) -> Error {
    misuse(format!("rank {rank} is not locked; call MPI_Win_lock first"))
}

impl Epochs {
    pub fn new(own_rank: u32, threads: Threads) -> Self {
        Self { record: Lock::new(Record { own_rank, ..Record::default() }, threads), summary: UNKNOWN.into() }
    }

    /// Lets `act` read and change the record.
    #[inline(always)]
    pub fn with<T>(&self, act: impl FnOnce(&mut Record) -> T) -> T {
        let mut record = self.record.lock();
        let value = act(&mut record);
        self.summary.store(record.summary(), Ordering::Relaxed);
        value
    }

    /// Notes an access to `rank`, if an epoch allows that.
    #[inline(always)]
    pub fn access(&self, rank: u32) -> Result<()> {
        match self.summary.load(Ordering::Relaxed) {
            ALL_LOCKED | ALL_FENCED => Ok(()),
            locked if locked == rank => Ok(()),
            _ => self.consult(move |record| record.access(rank)),
        }
    }

    /// Checks that `rank` is locked; or with none, that any is.
    #[inline(always)]
    pub fn check_locked(&self, rank: Option<u32>) -> Result<()> {
        match self.summary.load(Ordering::Relaxed) {
            ALL_LOCKED => Ok(()),
            locked if Some(locked) == rank => Ok(()),
            _ => self.consult(move |record| record.check_locked(rank)),
        }
    }

    #[cold]
    #[inline(never)]
    fn consult(&self, ask: impl FnOnce(&mut Record) -> Result<()>) -> Result<()> {
        self.with(ask)
    }
}

impl Record {
    #[inline]
    fn summary(&self) -> u32 {
        match self.access {
            Access::LockedAll(_) => ALL_LOCKED,
            Access::Fenced { is_used: true } => ALL_FENCED,
            _ => self.locks.first().map_or(UNKNOWN, |&(rank, _)| rank),
        }
    }

    fn access(&mut self, rank: u32) -> Result<()> {
        match &mut self.access {
            Access::Fenced { is_used } => *is_used = true,
            Access::Started(targets) if targets.binary_search(&rank).is_err() => {
                return Err(misuse(format!(
                    "target_rank is {rank}, which is not in the group of MPI_Win_start"
                )));
            }
            Access::Started(_) | Access::LockedAll(_) => {}
            Access::Locked => _ = self.position(rank)?,
            Access::Closed => {
                return Err(misuse("no epoch is open; call MPI_Win_fence, _start, _lock or _lock_all first"));
            }
        }
        Ok(())
    }

    fn check_locked(&self, rank: Option<u32>) -> Result<()> {
        match (&self.access, rank) {
            (Access::LockedAll(_), _) | (Access::Locked, None) => Ok(()),
            (_, Some(rank)) => self.position(rank).map(drop),
            (_, None) => Err(misuse("no rank is locked; call MPI_Win_lock or MPI_Win_lock_all first")),
        }
    }

    pub fn check_closed(&self) -> Result<()> {
        self.check_no_access().and(self.check_no_exposure())
    }

    pub fn fence(&mut self, opens_another: bool) -> Result<()> {
        if !matches!(self.access, Access::Fenced { .. }) {
            self.check_no_access()?;
        }
        self.check_no_exposure()?;
        self.access = if opens_another { Access::Fenced { is_used: false } } else { Access::Closed };
        Ok(())
    }

    pub fn start(&mut self, mut targets: Vec<u32>) -> Result<()> {
        self.check_no_access()?;
        targets.sort_unstable();
        self.access = Access::Started(targets);
        Ok(())
    }

    /// Gives the targets.
    pub fn complete(&mut self) -> Result<Vec<u32>> {
        let Access::Started(targets) = &mut self.access else {
            return Err(misuse("there is nothing to complete; call MPI_Win_start first"));
        };
        let targets = std::mem::take(targets);
        self.access = Access::Closed;
        Ok(targets)
    }

    pub fn post(&mut self, origins: u32) -> Result<()> {
        self.check_no_exposure()?;
        let is_locked = self.locks.iter().any(|&(rank, _)| rank == self.own_rank);
        if is_locked || matches!(self.access, Access::Fenced { .. } | Access::LockedAll(_)) {
            self.check_no_access()?;
            self.access = Access::Closed;
        }
        self.exposure = Some(origins);
        Ok(())
    }

    pub fn origins(&self) -> Result<u32> {
        self.exposure.ok_or_else(|| misuse("the window is not exposed; call MPI_Win_post first"))
    }

    pub fn end_exposure(&mut self) {
        self.exposure = None;
    }

    pub fn lock(&mut self, rank: u32, kind: Option<LockKind>) -> Result<()> {
        if !matches!(self.access, Access::Locked) {
            self.check_no_access()?;
        }
        if rank == self.own_rank {
            self.check_no_exposure()?;
        }
        let Err(position) = self.locks.binary_search_by_key(&rank, |&(rank, _)| rank) else {
            return Err(misuse(format!("rank {rank} is locked already; call MPI_Win_unlock first")));
        };
        self.locks.insert(position, (rank, kind));
        self.access = Access::Locked;
        Ok(())
    }

    /// Gives the lock that was taken.
    pub fn unlock(&mut self, rank: u32) -> Result<Option<LockKind>> {
        if matches!(self.access, Access::LockedAll(_)) {
            return Err(misuse("all ranks were locked together; call MPI_Win_unlock_all"));
        }
        let (_, kind) = self.locks.remove(self.position(rank)?);
        if self.locks.is_empty() {
            self.access = Access::Closed;
        }
        Ok(kind)
    }

    pub fn lock_all(&mut self, kind: Option<LockKind>) -> Result<()> {
        self.check_closed().map(|()| self.access = Access::LockedAll(kind))
    }

    /// Gives the lock that was taken.
    pub fn unlock_all(&mut self) -> Result<Option<LockKind>> {
        let Access::LockedAll(kind) = self.access else {
            return Err(misuse("there is nothing to unlock; call MPI_Win_lock_all first"));
        };
        self.access = Access::Closed;
        Ok(kind)
    }

    #[inline]
    fn position(&self, rank: u32) -> Result<usize> {
        self.locks.binary_search_by_key(&rank, |&(rank, _)| rank).map_err(|_| not_locked(rank))
    }

    fn check_no_access(&self) -> Result<()> {
        let ending = match self.access {
            Access::Closed | Access::Fenced { is_used: false } => return Ok(()),
            Access::Fenced { is_used: true } => "MPI_Win_fence",
            Access::Started(_) => "MPI_Win_complete",
            Access::Locked => "MPI_Win_unlock",
            Access::LockedAll(_) => "MPI_Win_unlock_all",
        };
        Err(misuse(format!("an access epoch is open; end it with {ending} first")))
    }

    fn check_no_exposure(&self) -> Result<()> {
        self.exposure
            .map_or(Ok(()), |_| Err(misuse("an exposure epoch is open; end it with MPI_Win_wait first")))
    }
}
