//! Reduce-scatter: each member gets its share of the result. `start(member)` is the share's first element, and
//! `start(p)` the number of elements.
//!
//! Cost, for n bytes: each member sends its n bytes as p - 1 messages, a window of each share at a time. With
//! nodes, each first reduces among its own members, so only n bytes leave it. Small shares of many members are
//! reduced along a tree and scattered back.

use std::ops::Range;

use super::fold::fold;
use super::places::Places;
use super::reduction::{Reduction, Staging};
use super::{LARGE, PIECE, SEGMENT, SMALL, tiers};
use crate::collective::schedule::{Area, Schedule, Span};

/// The input is `Area::Input` even in place, where the output is its start.
pub fn reduce_scatter(
    schedule: &mut Schedule,
    places: &Places,
    reduction: Reduction,
    start: impl Fn(u32) -> u64,
) {
    let (me, size) = (schedule.me, schedule.size);
    if places.prefers_relays(size) && reduction.bytes() <= SMALL * u64::from(size) {
        let result = reduction.write_to_first(schedule, places);
        return scatter(schedule, places, reduction, result, start);
    }
    let (input, len) = (reduction.input(schedule, Area::Input), start(me + 1) - start(me));
    let output = reduction.output(len);
    let into = if reduction.staging == Staging::Whole { schedule.scratch(len) } else { output };
    let shares = |members: Range<u32>| input.slice(start(members.start)..start(members.end));

    if let Some(nodes) = places.nodes_for(reduction.commutative) {
        // Each member of a node holds the node's result for a run of the team's members.
        let run = |place: u32, width: usize| {
            let first = |place| (u64::from(place) * u64::from(size)).div_ceil(width as u64) as u32;
            first(place)..first(place + 1)
        };
        let holder = |node: &[u32]| node[(u64::from(me) * node.len() as u64 / u64::from(size)) as usize];
        let width = nodes.around(me).len();
        let served = run(nodes.place_of(me), width);
        let (origin, held) = (start(served.start), schedule.scratch(shares(served.clone()).len));
        nodes.within(schedule, 0, |schedule, _| {
            let outgoing = everyone(schedule).map(|place| (place, shares(run(place, width))));
            deal(schedule, reduction, outgoing, 0..schedule.size, held);
        });
        let outgoing =
            served.map(|member| (member, held.slice(start(member) - origin..start(member + 1) - origin)));
        deal(schedule, reduction, outgoing, nodes.all().map(holder), into);
    } else {
        let outgoing = everyone(schedule).map(|member| (member, shares(member..member + 1)));
        deal(schedule, reduction, outgoing, 0..size, into);
    }
    schedule.copy(into, output);
}

/// Brings each member's share of member 0's `result` to its output. The others have room there too.
pub fn scatter(
    schedule: &mut Schedule,
    places: &Places,
    reduction: Reduction,
    result: Span,
    start: impl Fn(u32) -> u64,
) {
    let shares = |members: Range<u32>| result.slice(start(members.start)..start(members.end));
    tiers::scatter(schedule, places, shares, 0);
    let own = shares(schedule.me..schedule.me + 1);
    schedule.copy(own, reduction.output(own.len));
}

/// From this member on, so that not all start with the same.
fn everyone(schedule: &Schedule) -> impl Iterator<Item = u32> + Clone + use<> {
    (schedule.me..schedule.size).chain(0..schedule.me)
}

/// Gives each of some members its `outgoing` data, and reduces what the `holders` give this one. All members
/// have as many holders.
fn deal(
    schedule: &mut Schedule,
    reduction: Reduction,
    outgoing: impl Iterator<Item = (u32, Span)> + Clone,
    holders: impl DoubleEndedIterator<Item = u32> + Clone,
    into: Span,
) {
    let Reduction { element, commutative, in_place, staging, .. } = reduction;
    let window = ((SEGMENT / holders.clone().count() as u64).clamp(LARGE, PIECE) / element).max(1);
    let longest = outgoing.clone().map(|(_, data)| data.len).fold(into.len, u64::max);
    let is_on_device = |data: Span| staging == Staging::BySegment && data.area != Area::Scratch;
    // In place, a window of the output may be any earlier window of the input.
    let overwrites_input = in_place && into.area == Area::Output;
    schedule.segments(longest.div_ceil(window), !overwrites_input, |schedule, index| {
        let first = index * window;
        let cut = |data: Span| data.slice(first..first + window);
        let mut own = Span::EMPTY;
        for (member, data) in outgoing.clone().filter(|(_, data)| data.len > first) {
            if member == schedule.me {
                own = cut(data);
            } else {
                schedule.send(member, cut(data));
            }
        }
        if into.len > first {
            let own = if is_on_device(own) { schedule.set_aside(own) } else { own };
            // In place, this window of the output is input that has been sent only once the fold has waited.
            let is_direct = !(is_on_device(into) || overwrites_input);
            let result = if is_direct { cut(into) } else { schedule.scratch(cut(into).len) };
            fold(schedule, holders.clone(), own, result, commutative);
            schedule.copy(result, cut(into));
        }
        schedule.wait();
    });
}
