//! Collectives between the two groups of an inter-team.
//!
//! Parts go straight to the members that want them. A broadcast or a reduction crosses as one message, to or from
//! a group's first member, and is otherwise that group's own collective.

use super::places::Places;
use super::reduction::Reduction;
use super::{Load, shares, tiers};
use crate::collective::schedule::{Area, Schedule, Span};

/// Members are those of the other group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Across {
    Barrier,
    Direct { sends: Flow, receives: Flow },
    Broadcast { root: u32, load: Load },
    Reduce { root: u32, reduction: Reduction },
    Allreduce(Reduction),
}

/// Which units of an area are for, or from, which members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    None,
    /// The first, for this member.
    One(u32),
    /// The first, for all.
    Shared,
    /// One for each.
    Each,
}

impl Flow {
    /// Each member with its unit, from the member `first` on.
    fn units(self, area: Area, members: u32, first: u32) -> impl Iterator<Item = (u32, Span)> {
        let involved = match self {
            Self::None => (0..0).chain(0..0),
            Self::One(member) => (member..member + 1).chain(0..0),
            Self::Shared | Self::Each => (first % members..members).chain(0..first % members),
        };
        involved.map(move |member| (member, area.unit(if self == Self::Each { member } else { 0 })))
    }
}

impl Across {
    pub fn write(self, schedule: &mut Schedule, places: &Places) {
        let (me, remote) = (schedule.me, schedule.size);
        // The root of a reduction must hear that it failed.
        schedule.is_relayed = !matches!(self, Self::Direct { receives: Flow::Each, .. });
        match self {
            Self::Barrier => {
                tiers::gather(schedule, places, |_| Span::EMPTY, 0);
                swap(schedule, Span::EMPTY, Span::EMPTY);
                tiers::broadcast(schedule, places, Span::EMPTY, 0, 0);
            }
            Self::Direct { sends, receives } => {
                for (member, data) in sends.units(Area::Input, places.remote, me) {
                    schedule.send(remote + member, data);
                }
                for (member, data) in receives.units(Area::Output, places.remote, me) {
                    schedule.receive(remote + member, data);
                }
                schedule.wait();
            }
            Self::Broadcast { root, load } => {
                if me == 0 {
                    schedule.receive(remote + root, load.whole());
                    schedule.wait();
                }
                load.broadcast(schedule, places, 0);
            }
            Self::Reduce { root, reduction } => {
                let result = reduction.write_to_first(schedule, places);
                if me == 0 {
                    schedule.send(remote + root, result);
                    schedule.wait();
                }
            }
            Self::Allreduce(reduction) => {
                let theirs = reduce_and_swap(schedule, places, reduction);
                tiers::broadcast(schedule, places, theirs, reduction.bytes(), 0);
                schedule.copy(theirs, reduction.output(reduction.count));
            }
        }
    }
}

/// Each member gets its share of the other group's result.
pub fn reduce_scatter(
    schedule: &mut Schedule,
    places: &Places,
    reduction: Reduction,
    start: impl Fn(u32) -> u64,
) {
    let theirs = reduce_and_swap(schedule, places, reduction);
    shares::scatter(schedule, places, reduction, theirs, start);
}

/// Returns scratch, which at member 0 holds the other group's result.
fn reduce_and_swap(schedule: &mut Schedule, places: &Places, reduction: Reduction) -> Span {
    let ours = reduction.write_to_first(schedule, places);
    if schedule.me != 0 {
        return ours;
    }
    let theirs = schedule.scratch(ours.len);
    swap(schedule, ours, theirs);
    theirs
}

/// Between the first members of the groups.
fn swap(schedule: &mut Schedule, outgoing: Span, incoming: Span) {
    if schedule.me == 0 {
        schedule.send(schedule.size, outgoing);
        schedule.receive(schedule.size, incoming);
        schedule.wait();
    }
}
