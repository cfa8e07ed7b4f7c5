//! Collectives in which each part goes straight to the member that wants it.
//!
//! Cost: one round, and p - 1 messages at the root, or at every member if there is no root. No byte
//! is forwarded, so on one node nothing is better for large parts. Sends start before the local
//! copy, which they overlap.

use super::fold::fold;
use crate::collective::parts::Neighbours;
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
    alltoall(schedule, |_| own, part);
}

/// Brings member `i`'s `outgoing(j)` to member `j`'s `incoming(i)`.
pub fn alltoall(schedule: &mut Schedule, outgoing: impl Fn(u32) -> Span, incoming: impl Fn(u32) -> Span) {
    sparse_alltoall(schedule, |member| Some(outgoing(member)), |member| Some(incoming(member)));
}

/// The same, with no message between two members that have nothing for each other.
pub fn sparse_alltoall(
    schedule: &mut Schedule,
    outgoing: impl Fn(u32) -> Option<Span>,
    incoming: impl Fn(u32) -> Option<Span>,
) {
    for (member, data) in schedule.others().filter_map(|member| Some((member, outgoing(member)?))) {
        schedule.send(member, data);
    }
    if let Some(own) = outgoing(schedule.me) {
        schedule.copy(own, incoming(schedule.me).unwrap_or(Span::EMPTY));
    }
    for (member, data) in schedule.others().rev().filter_map(|member| Some((member, incoming(member)?))) {
        schedule.receive(member, data);
    }
    schedule.wait();
}

/// Sends `outgoing(i)` to destination `i`, and receives unit `i` of the output from source `i`.
pub fn neighbours(schedule: &mut Schedule, neighbours: Neighbours<'_>, outgoing: impl Fn(u32) -> Span) {
    let Neighbours { sources, destinations, is_grid } = neighbours;
    for (edge, &member) in (0..).zip(destinations).filter(|&(_, &member)| member >= 0) {
        schedule.send(member as u32, outgoing(edge));
    }
    // Where both neighbours on an axis are one member, what it sends downwards, and so first, comes from above.
    for edge in (0..sources.len() as u32).map(|edge| edge ^ u32::from(is_grid)) {
        if let Ok(member) = sources[edge as usize].try_into() {
            schedule.receive(member, Area::Output.unit(edge));
        }
    }
    schedule.wait();
}

/// Every member reduces all the data. No operands change places, not even commutative ones: a
/// program's own maximum of 0 and -0, say, must have the same bits everywhere.
pub fn allreduce(schedule: &mut Schedule, mut own: Span, into: Span) {
    // The last member's data is about to land in `into`, while `own` is being sent.
    if own == into && schedule.me != schedule.size - 1 {
        own = schedule.set_aside(own);
    }
    schedule.others().for_each(|member| schedule.send(member, own));
    fold(schedule, 0..schedule.size, own, into, false);
}
