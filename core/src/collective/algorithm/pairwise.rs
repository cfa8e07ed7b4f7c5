//! Alltoall in place: members swap parts in pairs.
//!
//! Cost: p - 1 messages and as many local copies. Swaps go on together while their parts fit in
//! [`PIECE`], so small parts take one round, and large ones need scratch for one part only.

use super::PIECE;
use crate::collective::schedule::{Area, Schedule};

/// `bytes(member)` is the size of that member's part, if there is one to swap. A unit of scratch is a byte.
pub fn alltoall(schedule: &mut Schedule, bytes: impl Fn(u32) -> Option<u64>) {
    let (me, size) = (u64::from(schedule.me), u64::from(schedule.size));
    // Partners' indexes add up to the round, so both meet in the same one. Where either waits is its
    // own affair: a wait is for earlier rounds only.
    for partner in (0..size).map(|round| ((round + size - me) % size) as u32) {
        let Some(bytes) = bytes(partner).filter(|_| partner != schedule.me) else { continue };
        if schedule.scratch_in_use() + bytes > PIECE {
            schedule.wait();
            schedule.recycle_scratch(0);
        }
        let (part, aside) = (Area::Output.unit(partner), schedule.scratch(bytes));
        schedule.copy(part, aside);
        schedule.send(partner, aside);
        schedule.receive(partner, part);
    }
    schedule.wait();
}
