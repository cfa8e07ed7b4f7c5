//! Chooses an algorithm for a call, and writes its schedule.
//!
//! A choice depends only on what all members agree on: the team's size and nodes, the root, the number of
//! bytes. A member whose buffer is sparse or on a device adds local copies, and no more.
//!
//! In the costs, p is the number of members.

mod across;
mod bruck;
mod direct;
mod dissemination;
mod fold;
mod grid;
#[cfg(test)]
mod model;
mod pairwise;
mod pieces;
mod places;
mod prefix;
mod reduction;
mod shares;
#[cfg(test)]
mod tests;
mod tiers;
mod tree;

use std::ops::Range;

pub(super) use across::{Across, Flow};
pub(super) use places::Places;
pub(super) use reduction::{Goal, Reduction, Staging, repays_a_device};

use super::parts::{Neighbours, Parts};
use super::schedule::{Area, Schedule, Span};
use crate::buffer::Buffer;

/// How many members deal with each other at once when messages are small. Sending one costs about
/// an eighth of waiting for one.
const RADIX: u32 = 8;
/// Up to this many bytes, parts are worth moving twice to spare most messages of an alltoall.
const TINY: u64 = 256;
/// Up to this many bytes, a message costs its latency rather than its size.
const SMALL: u64 = 1 << 10;
/// The bytes that a member reduces at a time: the operands and the result then stay in its core's cache.
const PIECE: u64 = 256 << 10;
/// The most that a team reduces at a time, unless it has so many members that its pieces would not be large.
pub(super) const SEGMENT: u64 = 2 << 20;
/// Up to this many bytes, a message needs no rendezvous, unless a setting or want of credit says so.
pub(super) const EAGER: u64 = 16 << 10;
/// The size of a piece that repays a rendezvous of its own.
const LARGE: u64 = 32 << 10;

/// All that a schedule depends on, but for the team. So it can be remembered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    /// For a member of an inter-team that has no part in a call.
    Nothing,
    Barrier,
    Broadcast {
        root: u32,
        load: Load,
    },
    Reduce {
        goal: Goal,
        reduction: Reduction,
    },
    /// Into equal shares.
    ReduceScatter(Reduction),
    /// Here and below, a unit is a member's part, in scratch too. Parts that are `small` are also equal, and
    /// follow each other in one buffer.
    Gather {
        root: u32,
        in_place: bool,
        small: bool,
    },
    Scatter {
        root: u32,
        in_place: bool,
        small: bool,
    },
    /// `small` is the size of a part.
    Allgather {
        in_place: bool,
        small: Option<u64>,
    },
    Alltoall,
    /// In rows of so many members.
    TinyAlltoall {
        width: u32,
        in_place: bool,
    },
    Across(Across),
}

/// A call whose schedule depends on a list, and so is written each time.
#[derive(Clone, Copy)]
pub(super) enum Irregular<'a> {
    /// `ends[member]` is the byte before which a share ends.
    ReduceScatter { reduction: Reduction, ends: &'a [usize] },
    /// Of many small parts. Here and below, a unit of scratch is a byte.
    Allgather { in_place: bool, parts: &'a [Buffer<'a>] },
    /// In place if there is no input.
    Alltoall { input: Option<Parts<'a>>, output: Parts<'a> },
    /// All destinations get the same if the input is `shared`.
    Neighbours { neighbours: Neighbours<'a>, shared: bool },
}

/// The data of a broadcast. It is the output, and one unit unless it is large and contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Load {
    Small,
    Medium,
    /// A unit is a byte.
    Large(u64),
    /// So many bytes, which are packed in order to be cut.
    Sparse(u64),
}

impl Load {
    #[inline(always)]
    pub fn new(size: u32, bytes: u64, contiguous: bool) -> Self {
        match bytes {
            0..=SMALL => Self::Small,
            // No tier could cut it.
            _ if size <= 4 || bytes < 5 * LARGE => Self::Medium,
            _ if contiguous => Self::Large(bytes),
            _ => Self::Sparse(bytes),
        }
    }

    fn whole(self) -> Span {
        Area::Output.span(0..if let Self::Large(bytes) = self { bytes } else { 1 })
    }

    fn broadcast(self, schedule: &mut Schedule, places: &Places, root: u32) {
        let (data, bytes) = match self {
            Self::Small => (self.whole(), SMALL),
            Self::Medium => (self.whole(), LARGE),
            Self::Large(bytes) => (self.whole(), bytes),
            Self::Sparse(bytes) => (schedule.scratch(bytes), bytes),
        };
        if schedule.me == root {
            schedule.copy(self.whole(), data);
        }
        tiers::broadcast(schedule, places, data, bytes, root);
        if schedule.me != root {
            schedule.copy(data, self.whole());
        }
    }
}

/// Whether `size` members, whose parts have so many `bytes` on average, might pass them on together.
#[inline(always)]
pub(super) fn are_small(size: u32, bytes: u64) -> bool {
    size > RADIX && bytes <= SMALL
}

impl Call {
    /// For an alltoall of equal parts, if it had better go through a grid. `places` is seldom needed.
    #[inline(always)]
    pub fn tiny_alltoall<'a>(
        size: u32,
        part: u64,
        in_place: bool,
        places: impl FnOnce() -> &'a Places,
    ) -> Option<Self> {
        let width = (size > RADIX && part <= TINY).then(|| grid::width(places(), size))??;
        Some(Self::TinyAlltoall { width, in_place })
    }

    pub fn write(self, schedule: &mut Schedule, places: &Places) {
        let (me, size) = (schedule.me, schedule.size);
        let (input, output) = (|member| Area::Input.unit(member), |member| Area::Output.unit(member));
        let own = |in_place| if in_place { output(me) } else { input(0) };
        let runs = |all: Span| move |run: Range<u32>| all.slice(run.start.into()..run.end.into());
        // Where all parts lie: at the root in `area`, and elsewhere in scratch.
        let room = |schedule: &mut Schedule, root, area: Area| {
            runs(if me == root { area.span(0..size.into()) } else { schedule.scratch(size.into()) })
        };
        schedule.is_relayed = true;
        match self {
            Self::Nothing => {}
            Self::Barrier => tiers::barrier(schedule, places),
            Self::Broadcast { root, load } => load.broadcast(schedule, places, root),
            Self::Reduce { goal, reduction } => reduction.write(schedule, places, goal),
            Self::ReduceScatter(reduction) => {
                let share = reduction.count / u64::from(size);
                reduce_scatter(schedule, places, reduction, |member| u64::from(member) * share);
            }
            Self::Gather { root, in_place, small: true } if places.prefers_relays(size) => {
                let parts = room(schedule, root, Area::Output);
                schedule.copy(own(in_place), parts(me..me + 1));
                tiers::gather(schedule, places, parts, root);
            }
            Self::Scatter { root, in_place, small: true } if places.prefers_relays(size) => {
                let parts = room(schedule, root, Area::Input);
                tiers::scatter(schedule, places, parts, root);
                schedule.copy(parts(me..me + 1), if in_place { input(me) } else { output(0) });
            }
            Self::Allgather { in_place, small: Some(part) } => {
                schedule.copy(own(in_place), output(me));
                let parts = runs(Area::Output.span(0..size.into()));
                tiers::small_allgather(schedule, places, parts, part * u64::from(size));
            }
            Self::TinyAlltoall { width, in_place } => {
                grid::alltoall(schedule, width, if in_place { Area::Output } else { Area::Input });
            }
            Self::Across(across) => across.write(schedule, places),
            Self::Allgather { in_place, .. } => match &places.nodes {
                Some(nodes) => tiers::allgather(schedule, nodes, own(in_place)),
                None => direct::allgather(unrelayed(schedule), own(in_place), output),
            },
            Self::Gather { root, in_place, .. } => {
                direct::gather(unrelayed(schedule), own(in_place), output, root)
            }
            Self::Scatter { root, in_place, .. } => {
                direct::scatter(
                    unrelayed(schedule),
                    input,
                    if in_place { input(me) } else { output(0) },
                    root,
                );
            }
            Self::Alltoall => direct::alltoall(unrelayed(schedule), input, output),
        }
    }
}

impl Irregular<'_> {
    pub fn write(self, schedule: &mut Schedule, places: &Places) {
        let me = schedule.me;
        schedule.is_relayed = matches!(self, Self::ReduceScatter { .. } | Self::Allgather { .. });
        match self {
            Self::ReduceScatter { reduction, ends } => {
                let start = |member: u32| member.checked_sub(1).map_or(0, |last| ends[last as usize] as u64);
                reduce_scatter(schedule, places, reduction, |member| start(member) / reduction.element);
            }
            Self::Allgather { in_place, parts } => {
                let lens = parts.iter().map(|part| part.len() as u64);
                let mut starts = vec![0];
                lens.for_each(|len| starts.push(starts[starts.len() - 1] + len));
                let all = schedule.scratch(starts[parts.len()]);
                let packed =
                    |run: Range<u32>| all.slice(starts[run.start as usize]..starts[run.end as usize]);
                let own = if in_place { Area::Output.unit(me) } else { Area::Input.unit(0) };
                schedule.copy(own, packed(me..me + 1));
                tiers::small_allgather(schedule, places, packed, all.len);
                for member in (0..schedule.size).filter(|&member| !parts[member as usize].is_empty()) {
                    schedule.copy(packed(member..member + 1), Area::Output.unit(member));
                }
            }
            Self::Alltoall { input, output } => {
                let bytes = |parts: Parts<'_>, member| Some(parts.len_of(member)).filter(|&bytes| bytes > 0);
                let Some(input) = input else {
                    return pairwise::alltoall(schedule, |member| bytes(output, member));
                };
                direct::sparse_alltoall(
                    schedule,
                    |member| bytes(input, member).map(|_| Area::Input.unit(member)),
                    |member| bytes(output, member).map(|_| Area::Output.unit(member)),
                );
            }
            Self::Neighbours { neighbours, shared } => {
                direct::neighbours(schedule, neighbours, |edge| {
                    Area::Input.unit(if shared { 0 } else { edge })
                });
            }
        }
    }
}

fn reduce_scatter(
    schedule: &mut Schedule,
    places: &Places,
    reduction: Reduction,
    start: impl Fn(u32) -> u64,
) {
    if places.remote > 0 {
        across::reduce_scatter(schedule, places, reduction, start);
    } else {
        shares::reduce_scatter(schedule, places, reduction, start);
    }
}

fn unrelayed(schedule: &mut Schedule) -> &mut Schedule {
    schedule.is_relayed = false;
    schedule
}
