//! Blocking barriers, allreduces and alltoalls through memory that a team on one node shares, with no message.
//!
//! In each *round*, every member posts a notice, with any data in its own places, and waits for all the others'. So data
//! is written once however many read it, and is reduced where it lies. Rounds take three sets of places in turn:
//! a set is filled before its round, and may be used by all until they post the notices of the round after next.
//!
//! A line that a core has read is cheap for it to write, and dear for its last writer even to read. So results
//! replace their operands, and nobody reads back what it has posted.

mod allreduce;
mod alltoall;
mod opening;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(super) use allreduce::Allreduce;
pub(super) use alltoall::LONGEST_PART;
use canele_base::{Counter, Result};
use canele_datatype::{Packer, Stores};
pub(super) use opening::Boarding;

use super::executor::too_short;
use super::scratch::Scratch;
use super::team::Team;
use crate::buffer::Buffer;
use crate::engine::truncated;
use crate::mapping::Mapping;
use crate::runtime::Runtime;

/// The data that fits behind a notice. A few bytes share its cache line.
const NOTE: usize = 1 << 10;
/// From one notice to the next: whole pairs of lines.
const NOTICE: usize = (Scratch::ALIGNMENT + NOTE).next_multiple_of(128);
/// A member's place for more data. A few stay in a core's own cache.
const TRAY: usize = 256 << 10;

const SETS: usize = 3;

#[repr(C, align(16))]
struct Notice {
    /// The latest round that has used it.
    round: AtomicU64,
    /// The bytes in that member's whole call; 0 once it has failed.
    len: AtomicU64,
}

/// For each member in each set a notice, and after all those a tray.
pub(super) struct Board {
    mapping: Mapping,
    size: u32,
    /// The latest that this member has posted.
    round: u64,
    /// For each set, whether pairs have changed places in it, so that each writes where it has read.
    is_swapped: [bool; SETS],
    /// Not if any member may have data on a device, where it should stay.
    has_trays: bool,
    stores: Stores,
    packer: Packer,
    /// This member's operand, while its result takes its place.
    aside: Scratch,
    _counted: Arc<()>,
}

impl Board {
    fn len(size: u32) -> usize {
        Self::trays(size) + SETS * size as usize * TRAY
    }

    /// Where the trays begin.
    #[inline(always)]
    fn trays(size: u32) -> usize {
        (SETS * size as usize * NOTICE).next_multiple_of(Mapping::ALIGNMENT)
    }

    /// The number of a member's places in a round.
    #[inline(always)]
    fn place(&self, member: u32, round: u64) -> usize {
        assert!(member < self.size);
        (round as usize % SETS) * self.size as usize + member as usize
    }

    /// Has pairs change places for the next round, and tells whether they are now swapped. All members call it alike.
    #[inline(always)]
    fn swap(&mut self) -> bool {
        let is_swapped = &mut self.is_swapped[(self.round + 1) as usize % SETS];
        *is_swapped ^= true;
        *is_swapped
    }

    #[inline(always)]
    fn notice(&self, member: u32, round: u64) -> &Notice {
        let address = self.mapping.data().offset((self.place(member, round) * NOTICE) as isize);
        // SAFETY: the place is mapped and aligned, and is only atomics to every member.
        unsafe { &*address.pointer().cast() }
    }

    #[inline(always)]
    fn bytes(&self, offset: usize, len: usize) -> Buffer<'static> {
        Buffer::bytes(self.mapping.data().offset(offset as isize), len).on_host()
    }

    /// The first `len` bytes behind a notice, or of a tray if they are too many.
    #[inline(always)]
    fn parcel(&self, member: u32, round: u64, len: usize) -> Buffer<'static> {
        // As aligned as the elements of so many bytes could have to be.
        let alignment = 1 << (len | Scratch::ALIGNMENT).trailing_zeros();
        match len {
            0..=NOTE => {
                self.bytes(self.place(member, round) * NOTICE + size_of::<Notice>().max(alignment), len)
            }
            _ => self.in_tray(member, round, 0, len),
        }
    }

    #[inline(always)]
    fn in_tray(&self, member: u32, round: u64, offset: usize, len: usize) -> Buffer<'static> {
        assert!(offset + len <= TRAY);
        self.bytes(Self::trays(self.size) + self.place(member, round) * TRAY + offset, len)
    }
}

/// One member's use of its team's board, for one call.
pub(super) struct Sitting<'a> {
    board: &'a mut Board,
    runtime: &'a Runtime,
    team: &'a Team,
}

impl Sitting<'_> {
    #[inline]
    pub fn barrier(&mut self) -> Result<()> {
        self.meet(0)
    }

    /// Goes through the next round.
    #[inline(always)]
    fn meet(&mut self, len: usize) -> Result<()> {
        self.post(len);
        self.await_others(len)
    }

    #[inline(always)]
    fn post(&mut self, len: usize) {
        self.board.round += 1;
        let own = self.board.notice(self.team.index(), self.board.round);
        own.len.store(len as u64, Relaxed);
        own.round.store(self.board.round, Release);
    }

    /// If this fails at one member, for they differ in `len`, it fails at all.
    #[inline(always)]
    fn await_others(&mut self, len: usize) -> Result<()> {
        let (board, team, round) = (&*self.board, self.team, self.board.round);
        let others = (0..team.index()).chain(team.index() + 1..board.size);
        let notices = || others.clone().map(|member| (member, board.notice(member, round)));
        self.runtime.wait_for_stores(|| notices().all(|(_, notice)| notice.round.load(Acquire) == round));
        // A sleeper needs only the last to come, who gets here at once. By now the fence of this costs little.
        let mut engine = self.runtime.lock();
        engine.rouse(others.clone().map(|member| team.rank(member)));
        engine.count(Counter::BoardRounds);
        drop(engine);

        notices().try_for_each(|(member, notice)| match notice.len.load(Relaxed) as usize {
            theirs if theirs > len => Err(truncated(theirs, len)),
            theirs if theirs < len => Err(too_short(team.rank(member), theirs, len)),
            _ => Ok(()),
        })
    }

    /// [`meet`](Self::meet), after work that may have failed. The others then fail too.
    #[inline(always)]
    fn meet_after(&mut self, work: Result<()>, len: usize) -> Result<()> {
        let met = self.meet(if work.is_ok() { len } else { 0 });
        work.and(met)
    }
}
