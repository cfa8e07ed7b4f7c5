//! Short accesses to a shared window, between host buffers that have the target's own predefined type and count.
//!
//! Each is done under the lock of the objects, which keeps the window, and so counts no reference. Its only atomic
//! operation takes the right to update. Whatever is unusual, a mistake included, is left untouched to the general
//! path, with what has been [`Learnt`] on the way.

use canele::raw::{Buffer, HostBytes, Residence};

use super::access::{Target, can_swap};
use super::locks::Locks;
use crate::collectives::operations::Update;
use crate::process::Objects;
use crate::{Address, Data, Mpi, OpHandle, WinHandle};

/// The most bytes. Other threads wait for the objects meanwhile, and beside more the general path costs little.
const SHORT: usize = 8 << 10;

/// What a shortcut that does not serve knows of the program's buffers, so that the driver is not asked again.
pub(super) enum Learnt {
    Nothing,
    AllOnHost,
    /// Where those that begin at these addresses live.
    Each(Vec<(Address, Residence)>),
}

impl Learnt {
    /// One of the call's buffers, with what is known of it.
    #[inline(always)]
    pub fn mark<'a>(&'a self, buffer: Buffer<'a>) -> Buffer<'a> {
        match self {
            Self::Nothing => buffer,
            Self::AllOnHost => buffer.on_host(),
            Self::Each(all) => match all.iter().find(|(address, _)| *address == buffer.address()) {
                Some((_, residence)) => buffer.within(residence),
                None => buffer,
            },
        }
    }

    #[cold]
    fn of(on_host: &[Address], elsewhere: (Address, Residence)) -> Self {
        Self::Each(on_host.iter().map(|&address| (address, Residence::HOST)).chain([elsewhere]).collect())
    }
}

#[inline(always)]
pub(super) fn put(
    mpi: &Mpi,
    origin: Data,
    target: Target,
    win: WinHandle,
    learnt: &mut Learnt,
) -> Option<()> {
    let ([origin], len) = usual(mpi, [origin], target, win, learnt)?;
    let objects = mpi.objects();
    reach(&objects, target, len, win).map(|(target, _)| origin.copy_to(target))
}

#[inline(always)]
pub(super) fn get(
    mpi: &Mpi,
    result: Data,
    target: Target,
    win: WinHandle,
    learnt: &mut Learnt,
) -> Option<()> {
    let ([result], len) = usual(mpi, [result], target, win, learnt)?;
    let objects = mpi.objects();
    reach(&objects, target, len, win).map(|(target, _)| target.copy_to(result))
}

#[inline(always)]
pub(super) fn accumulate(
    mpi: &Mpi,
    origin: Data,
    target: Target,
    op: OpHandle,
    win: WinHandle,
    learnt: &mut Learnt,
) -> Option<()> {
    let update = Update::of_gapless(op, target.datatype)?;
    let ([origin], len) = usual(mpi, [origin], target, win, learnt)?;
    let objects = mpi.objects();
    let (target, locks) = reach(&objects, target, len, win)?;
    let _updating = locks.update_soon()?;
    target.modify(origin, |from, into| update.apply(from, into));
    Some(())
}

#[inline(always)]
pub(super) fn fetch(
    mpi: &Mpi,
    origin: Data,
    result: Data,
    target: Target,
    op: OpHandle,
    win: WinHandle,
    learnt: &mut Learnt,
) -> Option<()> {
    // `MPI_NO_OP` ignores the origin, which need not be a buffer.
    let (origin, update) = match op {
        OpHandle::NO_OP => (result, None),
        _ if origin.address == result.address => return None,
        _ => (origin, Some(Update::of_gapless(op, target.datatype)?)),
    };
    let ([origin, result], len) = usual(mpi, [origin, result], target, win, learnt)?;
    let objects = mpi.objects();
    let (target, locks) = reach(&objects, target, len, win)?;
    let _updating = locks.update_soon()?;
    target.copy_to(result);
    if let Some(update) = update {
        target.modify(origin, |from, into| update.apply(from, into));
    }
    Some(())
}

#[inline(always)]
pub(super) fn compare_and_swap(
    mpi: &Mpi,
    origin: Data,
    compare: Data,
    result: Data,
    target: Target,
    win: WinHandle,
    learnt: &mut Learnt,
) -> Option<()> {
    if !can_swap(target.datatype.element()?) || origin.address == result.address {
        return None;
    }
    let ([origin, compare, result], len) = usual(mpi, [origin, compare, result], target, win, learnt)?;
    let objects = mpi.objects();
    let (target, locks) = reach(&objects, target, len, win)?;
    let _updating = locks.update_soon()?;
    let is_equal = target.equals(compare);
    target.copy_to(result);
    if is_equal {
        origin.copy_to(target);
    }
    Some(())
}

/// The program's buffers and the length of each, if they are such as a shortcut takes.
#[inline(always)]
fn usual<const N: usize>(
    mpi: &Mpi,
    buffers: [Data; N],
    target: Target,
    win: WinHandle,
    learnt: &mut Learnt,
) -> Option<([HostBytes; N], usize)> {
    let len = usize::try_from(target.count).ok()?.checked_mul(target.datatype.gapless_size()?)?;
    let is_alike =
        |data: &Data| data.datatype == target.datatype && data.count == target.count && data.is_mapped();
    if !(1..=SHORT).contains(&len) || !buffers.iter().all(is_alike) {
        return None;
    }
    if mpi.runtime.has_gpu_support() && !are_on_host(mpi, buffers.map(|data| data.address), win, learnt) {
        return None;
    }
    Some((buffers.map(|data| HostBytes::new(data.address, len)), len))
}

/// The target's bytes and their locks, if the window is shared and the access is allowed.
#[inline(always)]
fn reach(objects: &Objects, target: Target, len: usize, win: WinHandle) -> Option<(HostBytes, Locks<'_>)> {
    let (window, rank) = (objects.windows.get(win)?, target.rank.cast_unsigned());
    let locks = window.memory.shared_locks(rank)?;
    let address = window.memory.part(rank)?.address(target.displacement, len)?;
    window.epochs.access(rank).ok()?;
    Some((HostBytes::new(address, len), locks))
}

/// Asks the driver only for a shared window, and only if the program has not promised the answer.
#[inline(never)]
fn are_on_host<const N: usize>(
    mpi: &Mpi,
    addresses: [Address; N],
    win: WinHandle,
    learnt: &mut Learnt,
) -> bool {
    let is_promised = match mpi.objects().windows.get(win) {
        Some(window) if window.memory.is_shared() => window.team.is_host_only(),
        _ => return false,
    };
    if !is_promised && let Some((index, residence)) = mpi.runtime.first_off_host(&addresses) {
        *learnt = Learnt::of(&addresses[..index], (addresses[index], residence));
        return false;
    }
    *learnt = Learnt::AllOnHost;
    true
}
