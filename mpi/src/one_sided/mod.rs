//! One-sided communication: windows, and what a program may ask about them.
//!
//! An access takes one of two paths. Memory that this process can address, which is its own part of any window
//! and every part of a shared one, is read and written at once. For any other, the origin sends a note down its
//! `channels`, and a task of the target's `service` carries it out. Both paths take the same `locks`.
//! The usual short access to a shared window has a `shortcut`.
//!
//! A window's own state is locked after the engine and the objects, and never while a call waits.

pub mod access;
mod action;
mod channels;
pub mod creation;
mod epochs;
mod hints;
mod layouts;
mod locks;
pub mod memory;
mod notes;
mod service;
mod shortcut;
pub mod synchronisation;

use std::cell::Cell;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use canele::raw::collective::Team;
use canele::raw::{self, Envelope, Lock, Runtime};
use parking_lot::Mutex;

use crate::arguments::{bad_rank, object_name};
use crate::attributes::Language;
use crate::constants::*;
use crate::process::Objects;
use crate::{Class, GroupHandle, Handle, InfoHandle, Mpi, Result, WinHandle, groups};
use channels::Channels;
use epochs::Epochs;
use hints::Hints;
use memory::Memory;
use service::Service;

pub(crate) struct Window {
    /// Its own, so that its messages meet no others.
    team: Arc<Team>,
    memory: Memory,
    epochs: Epochs,
    channels: Lock<Channels>,
    service: Service,
    /// Counts the calls that have asked [`is_due`](Self::is_due). Threads may lose counts.
    calls: AtomicU8,
    /// The task that runs the service.
    server: OnceLock<raw::Request>,
    attributes: Attributes,
    hints: Mutex<Hints>,
    name: Mutex<Vec<u8>>,
}

/// The predefined attributes, which the program reads in place.
struct Attributes {
    base: usize,
    size: i64,
    unit: i32,
    flavor: i32,
}

impl Window {
    /// The rank that was passed as `argument`; `None` for `MPI_PROC_NULL`.
    #[inline]
    fn rank(&self, rank: i32, argument: &str) -> Result<Option<u32>> {
        match rank as u32 {
            index if index < self.team.size() => Ok(Some(index)),
            _ if rank == PROC_NULL => Ok(None),
            _ => Err(bad_rank(Class::Rank, argument, rank, self.team.size())),
        }
    }

    /// Whether a call that has nothing to wait for is to [`advance`]. A shared window's accesses need no progress,
    /// so there it is made only for the sake of programs that spin.
    #[inline]
    fn is_due(&self) -> bool {
        const ADVANCE_EVERY: u8 = 16;
        let calls = self.calls.load(Ordering::Relaxed).wrapping_add(1);
        self.calls.store(calls, Ordering::Relaxed);
        calls.is_multiple_of(ADVANCE_EVERY) || !self.memory.is_shared()
    }

    fn envelope(&self, rank: u32, tag: u64) -> Envelope {
        Envelope { space: self.team.space(), peer: self.team.rank(rank), tag }
    }
}

#[inline]
fn find(mpi: &Mpi, win: WinHandle) -> Result<Arc<Window>> {
    borrow(&mpi.objects(), win).cloned()
}

/// [`find`] without its two atomic operations, for a call that neither waits nor uses the engine meanwhile.
#[inline(always)]
fn borrow(objects: &Objects, win: WinHandle) -> Result<&Arc<Window>> {
    objects.windows.get(win).ok_or_else(|| win.invalid("win"))
}

/// Makes progress once, for a call that need not wait. Programs spin on such calls until a peer has acted.
#[inline(never)]
fn advance(runtime: &Runtime) {
    /// Where ranks outnumber cores, a yield can cost a whole time slice, and most such calls are not a spin.
    const YIELD_EVERY: u8 = 64;
    thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
    let calls = (CALLS.get() + 1) % YIELD_EVERY;
    CALLS.set(calls);
    runtime.poll(|_| (calls > 0).then_some(()));
}

/// `MPI_Win_get_group`
pub fn win_get_group(mpi: &Mpi, win: WinHandle) -> Result<GroupHandle> {
    let team = &find(mpi, win)?.team;
    groups::add(mpi, team.ranks().collect())
}

/// The value for a predefined key of windows; `None` for any other key.
pub(crate) fn predefined_attribute(
    mpi: &Mpi,
    win: WinHandle,
    keyval: i32,
    language: Language,
) -> Result<Option<usize>> {
    let Attributes { base, size, unit, flavor } = &find(mpi, win)?.attributes;
    Ok(Some(match keyval {
        WIN_BASE => *base,
        WIN_SIZE => language.view(size),
        WIN_DISP_UNIT => language.view(unit),
        WIN_CREATE_FLAVOR => language.view(flavor),
        WIN_MODEL => language.view(&WIN_UNIFIED),
        _ => return Ok(None),
    }))
}

/// `MPI_Win_set_name`
pub fn win_set_name(mpi: &Mpi, win: WinHandle, name: &[u8]) -> Result<()> {
    *find(mpi, win)?.name.lock() = object_name(name);
    Ok(())
}

/// `MPI_Win_get_name`
pub fn win_get_name(mpi: &Mpi, win: WinHandle) -> Result<Vec<u8>> {
    if win == WinHandle::NULL {
        return Ok(win.describe().into());
    }
    Ok(find(mpi, win)?.name.lock().clone())
}

/// `MPI_Win_set_info`
pub fn win_set_info(mpi: &Mpi, win: WinHandle, info: InfoHandle) -> Result<()> {
    let (window, info) = (find(mpi, win)?, mpi.info(info)?);
    let mut hints = window.hints.lock();
    hints.update(&info);
    hints.narrow(mpi, &info, &window.team);
    Ok(())
}

/// `MPI_Win_get_info`
pub fn win_get_info(mpi: &Mpi, win: WinHandle) -> Result<InfoHandle> {
    let info = find(mpi, win)?.hints.lock().info();
    mpi.add_info(info)
}
