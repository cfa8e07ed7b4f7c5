//! Large broadcasts and reductions, in which each member takes care of one piece of the data.
//!
//! Cost, for n bytes: two rounds, in each of which a member moves p - 1 pieces of n / p bytes. It
//! reduces less than n bytes. Each element is reduced at one member, so all get the same bits.

use super::{direct, fold::fold};
use crate::collective::schedule::{Schedule, Span};

/// Scatter, then allgather.
pub fn broadcast(schedule: &mut Schedule, data: Span, root: u32) {
    let (me, size) = (schedule.me, schedule.size);
    let piece = |member| data.piece(member, size);
    if me != root {
        schedule.receive(root, piece(me));
        schedule.wait();
        schedule.others().rev().for_each(|member| schedule.receive(member, piece(member)));
    } else {
        schedule.others().for_each(|member| schedule.send(member, piece(member)));
    }
    schedule.others().filter(|&member| member != root).for_each(|member| schedule.send(member, piece(me)));
    schedule.wait();
}

/// Reduce-scatter, then gather. Members other than the root may overwrite their `into`.
pub fn reduce(schedule: &mut Schedule, own: Span, into: Span, commutative: bool, root: u32) {
    let size = schedule.size;
    let reduced = reduce_scatter(schedule, own, into, commutative);
    direct::gather(schedule, reduced, |member| into.piece(member, size), root);
}

/// Reduce-scatter, then allgather.
pub fn allreduce(schedule: &mut Schedule, own: Span, into: Span, commutative: bool) {
    let size = schedule.size;
    let reduced = reduce_scatter(schedule, own, into, commutative);
    direct::allgather(schedule, reduced, |member| into.piece(member, size));
}

/// Fills this member's piece of `into`, and returns it.
pub fn reduce_scatter(schedule: &mut Schedule, own: Span, into: Span, commutative: bool) -> Span {
    let (me, size) = (schedule.me, schedule.size);
    schedule.others().for_each(|member| schedule.send(member, own.piece(member, size)));
    let reduced = into.piece(me, size);
    fold(schedule, 0..size, own.piece(me, size), reduced, commutative);
    reduced
}
