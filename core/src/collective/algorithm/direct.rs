//! Collectives in which each part goes straight to the member that wants it.
//!
//! Cost: one round, and p - 1 messages at the root, or at every member if there is no root. No byte
//! is forwarded, so on one node nothing is better for large parts. Sends start before the local
//! copy, which they overlap.

use super::fold::fold;
use crate::collective::schedule::{Area, Schedule, Span};

/// Brings each member's `own` to `part(member)` at the root.
pub fn gather(schedule: &mut Schedule, own: Span, part: impl Fn(u32) -> Span, root: u32) {
    if schedule.me == root {
        schedule.others().for_each(|member| schedule.receive(member, part(member)));
        schedule.copy(own, part(root));
    } else {
        schedule.send(root, own);
    }
    schedule.wait();
}

/// Brings the root's `part(member)` to each member's `own`.
pub fn scatter(schedule: &mut Schedule, part: impl Fn(u32) -> Span, own: Span, root: u32) {
    if schedule.me == root {
        schedule.others().for_each(|member| schedule.send(member, part(member)));
        schedule.copy(part(root), own);
    } else {
        schedule.receive(root, own);
    }
    schedule.wait();
}

/// Brings each member's `own` to `part(member)` at every member.
pub fn allgather(schedule: &mut Schedule, own: Span, part: impl Fn(u32) -> Span) {
    exchange(schedule, |_| own, part);
}

/// Brings part `j` of member `i`'s input to part `i` of member `j`'s output.
pub fn alltoall(schedule: &mut Schedule) {
    exchange(schedule, |member| Area::Input.unit(member), |member| Area::Output.unit(member));
}

fn exchange(schedule: &mut Schedule, outgoing: impl Fn(u32) -> Span, incoming: impl Fn(u32) -> Span) {
    schedule.others().for_each(|member| schedule.send(member, outgoing(member)));
    schedule.copy(outgoing(schedule.me), incoming(schedule.me));
    schedule.others().rev().for_each(|member| schedule.receive(member, incoming(member)));
    schedule.wait();
}

/// Every member reduces all the data. No operands change places, not even commutative ones: the
/// larger of 0 and -0, say, must have the same bits everywhere.
pub fn allreduce(schedule: &mut Schedule, mut own: Span, into: Span) {
    // The last member's data is about to land in `into`, while `own` is being sent.
    if own == into && schedule.me != schedule.size - 1 {
        own = schedule.set_aside(own);
    }
    schedule.others().for_each(|member| schedule.send(member, own));
    fold(schedule, 0..schedule.size, own, into, false);
}
