//! Scans. Each turns `total`, a member's own data, into the result over the members up to and with it; and,
//! if there is a `before`, stores there the result without it. Member 0 leaves `before` as it is.
//!
//! Cost, for n bytes: by doubling (Hillis and Steele), ⌈log₂ p⌉ rounds of n bytes. Along a chain, p - 1 rounds,
//! but each member moves n bytes once and the segments of long data overlap.

use super::places::Nodes;
use super::tiers::broadcast_in_tier;
use crate::collective::schedule::{Schedule, Span};

pub fn by_doubling(schedule: &mut Schedule, total: Span, before: Option<Span>) {
    let (me, size) = (u64::from(schedule.me), u64::from(schedule.size));
    let spare = schedule.scratch(total.len);
    for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < size) {
        if me + distance < size {
            schedule.send(schedule.after(distance), total);
        }
        if me >= distance {
            let arrival = before.filter(|_| distance == 1).unwrap_or(spare);
            schedule.receive(schedule.before(distance), arrival);
            schedule.wait();
            for result in [Some(total), before].into_iter().flatten().filter(|&result| result != arrival) {
                schedule.reduce(arrival, result);
            }
        }
    }
    schedule.wait();
}

pub fn along_chain(schedule: &mut Schedule, total: Span, before: Option<Span>) {
    if schedule.me > 0 {
        let arrival = before.unwrap_or_else(|| schedule.scratch(total.len));
        schedule.receive(schedule.me - 1, arrival);
        schedule.wait();
        schedule.reduce(arrival, total);
    }
    if schedule.me + 1 < schedule.size {
        schedule.send(schedule.me + 1, total);
        schedule.wait();
    }
}

/// By doubling within each run, and then among the last members, who tell their runs what came before.
/// Only the result that was asked for is complete: `before` if there is one.
pub fn in_tiers(schedule: &mut Schedule, runs: &Nodes, total: Span, before: Option<Span>, bytes: u64) {
    let (node, place, count) = (runs.node_of(schedule.me), runs.place_of(schedule.me), runs.all().count());
    let carry = schedule.scratch(total.len);
    runs.within(schedule, 0, |schedule, _| by_doubling(schedule, total, before));
    schedule.among(
        count as u32,
        |node| runs.spanned(node..node + 1).end - 1,
        |schedule| {
            let of_run = schedule.set_aside(total);
            by_doubling(schedule, of_run, Some(carry));
        },
    );
    if node > 0 {
        runs.within(schedule, 0, |schedule, _| broadcast_in_tier(schedule, carry, bytes, schedule.size - 1));
        match before {
            Some(before) if place == 0 => schedule.copy(carry, before),
            _ => schedule.reduce(carry, before.unwrap_or(total)),
        }
    }
}
