//! Collectives that only move data, in two tiers: within each node, and between the nodes.
//!
//! Cost: that of each tier's own algorithm, one after the other. No byte reaches a node twice. A team that
//! has no [`Nodes`] is a single tier.

use std::ops::Range;

use super::places::{Nodes, Places};
use super::tree::Tree;
use super::{LARGE, RADIX, SMALL, bruck, direct, dissemination, pieces};
use crate::collective::schedule::{Area, Schedule, Span};

pub fn barrier(schedule: &mut Schedule, places: &Places) {
    let Some(nodes) = &places.nodes else { return dissemination::barrier(schedule) };
    nodes.within(schedule, 0, |schedule, _| wide(schedule, 0).gather(schedule, |_| Span::EMPTY));
    nodes.between(schedule, 0, |schedule, _| dissemination::barrier(schedule));
    nodes.within(schedule, 0, |schedule, _| wide(schedule, 0).broadcast(schedule, Span::EMPTY));
}

/// Brings the root's `data`, of so many `bytes`, to every member.
pub fn broadcast(schedule: &mut Schedule, places: &Places, data: Span, bytes: u64, root: u32) {
    let tier = |schedule: &mut Schedule, root| broadcast_in_tier(schedule, data, bytes, root);
    let Some(nodes) = &places.nodes else { return tier(schedule, root) };
    nodes.between(schedule, root, tier);
    nodes.within(schedule, root, tier);
}

pub fn broadcast_in_tier(schedule: &mut Schedule, data: Span, bytes: u64, root: u32) {
    let size = schedule.size;
    // Up to four members, a tree also moves the data twice at most.
    if size > 4 && data.len >= size.into() && bytes >= LARGE * u64::from(size) {
        pieces::broadcast(schedule, data, root);
    } else {
        Tree::new(size, root, bytes <= SMALL).broadcast(schedule, data);
    }
}

/// Brings small parts to the root. Here and below, `parts` tells where those of a run of members lie, and
/// every member has room for all.
pub fn gather(schedule: &mut Schedule, places: &Places, parts: impl Fn(Range<u32>) -> Span, root: u32) {
    let Some(runs) = &places.runs else { return wide(schedule, root).gather(schedule, parts) };
    gather_within(schedule, runs, &parts, root);
    runs.between(schedule, root, |schedule, root| {
        wide(schedule, root).gather(schedule, |nodes| parts(runs.spanned(nodes)));
    });
}

fn gather_within(schedule: &mut Schedule, runs: &Nodes, parts: impl Fn(Range<u32>) -> Span, root: u32) {
    let first = runs.around(schedule.me)[0];
    runs.within(schedule, root, |schedule, leader| {
        wide(schedule, leader).gather(schedule, |run| parts(first + run.start..first + run.end));
    });
}

/// Brings small parts from the root.
pub fn scatter(schedule: &mut Schedule, places: &Places, parts: impl Fn(Range<u32>) -> Span, root: u32) {
    let Some(runs) = &places.runs else { return wide(schedule, root).scatter(schedule, parts) };
    runs.between(schedule, root, |schedule, root| {
        wide(schedule, root).scatter(schedule, |nodes| parts(runs.spanned(nodes)));
    });
    let first = runs.around(schedule.me)[0];
    runs.within(schedule, root, |schedule, leader| {
        wide(schedule, leader).scatter(schedule, |run| parts(first + run.start..first + run.end));
    });
}

/// Brings small parts, of so many `bytes` in all, to every member.
pub fn small_allgather(
    schedule: &mut Schedule,
    places: &Places,
    parts: impl Fn(Range<u32>) -> Span,
    bytes: u64,
) {
    let Some(runs) = &places.runs else { return bruck::allgather(schedule, parts) };
    let (all, of_nodes) = (parts(0..schedule.size), |nodes| parts(runs.spanned(nodes)));
    gather_within(schedule, runs, &parts, 0);
    runs.between(schedule, 0, |schedule, _| {
        let of_node = |node| of_nodes(node..node + 1);
        if schedule.size > RADIX {
            bruck::allgather(schedule, of_nodes);
        } else {
            direct::allgather(schedule, of_node(schedule.me), of_node);
        }
    });
    runs.within(schedule, 0, |schedule, _| broadcast_in_tier(schedule, all, bytes, 0));
}

/// Brings each member's `own` to its unit of every member's output. On each other node a deputy receives it
/// and passes it on, and all members share that work.
pub fn allgather(schedule: &mut Schedule, nodes: &Nodes, own: Span) {
    let (me, mates) = (schedule.me, nodes.around(schedule.me));
    let deputy = |member, node: &[u32]| node[nodes.place_of(member) as usize % node.len()];
    let is_far = move |member: &u32| nodes.node_of(*member) != nodes.node_of(me);
    let far = (0..schedule.size).filter(is_far);
    let (served, others) = (
        far.clone().filter(|&member| deputy(member, mates) == me),
        far.filter(|&member| deputy(member, mates) != me),
    );

    nodes.all().map(|node| deputy(me, node)).filter(is_far).for_each(|to| schedule.send(to, own));
    served.clone().for_each(|member| schedule.receive(member, Area::Output.unit(member)));
    nodes.within(schedule, 0, |schedule, _| {
        direct::allgather(schedule, own, |place| Area::Output.unit(mates[place as usize]));
    });

    for member in served {
        mates.iter().filter(|&&to| to != me).for_each(|&to| schedule.send(to, Area::Output.unit(member)));
    }
    others.for_each(|member| schedule.receive(deputy(member, mates), Area::Output.unit(member)));
    schedule.wait();
}

fn wide(schedule: &Schedule, root: u32) -> Tree {
    Tree::new(schedule.size, root, true)
}
