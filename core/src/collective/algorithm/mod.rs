//! Chooses an algorithm for a call, and writes its schedule.
//!
//! A choice depends only on what all members agree on: the team's size, the root, the number of
//! bytes. A member whose buffer is sparse or on a device adds local copies, and no more.
//!
//! In the costs, p is the number of members.

mod bruck;
mod direct;
mod dissemination;
mod fold;
#[cfg(test)]
mod model;
pub(super) mod pairwise;
mod pieces;
#[cfg(test)]
mod tests;
mod tree;

use tree::Tree;

use super::schedule::{Area, Schedule, Span};

/// How many members deal with each other at once when messages are small. Sending one costs about
/// an eighth of waiting for one.
const RADIX: u32 = 8;
/// Up to this many bytes, a message costs its latency rather than its size.
const SMALL: u64 = 1 << 10;
/// The bytes that a member reduces at a time: the operands and the result then stay in its core's cache.
const PIECE: u64 = 256 << 10;
/// The most that a team reduces at a time, unless it has so many members that its pieces would not be large.
pub(super) const SEGMENT: u64 = 2 << 20;
/// Up to this many bytes, a message needs no rendezvous, unless a setting or want of credit says so.
const EAGER: u64 = 16 << 10;
/// The size of a piece that repays a rendezvous of its own.
const LARGE: u64 = 32 << 10;

/// All that a schedule depends on, but for the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Barrier,
    /// The output is one unit.
    Broadcast {
        root: u32,
        small: bool,
    },
    /// A unit is a byte, but for an output that is not `contiguous`, which is one unit.
    LargeBroadcast {
        root: u32,
        bytes: u64,
        contiguous: bool,
    },
    /// A unit is an element, but see [`Staging::Whole`]. Without a root, every member gets the result.
    Reduce {
        root: Option<u32>,
        reduction: Reduction,
    },
    /// Here and below, a unit is a member's part.
    Gather {
        root: u32,
        in_place: bool,
    },
    Scatter {
        root: u32,
        in_place: bool,
    },
    /// `small` parts are also many and equal, and follow each other in one buffer.
    Allgather {
        in_place: bool,
        small: bool,
    },
    Alltoall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reduction {
    pub count: u64,
    /// The bytes in an element; not 0.
    pub element: u64,
    pub commutative: bool,
    pub in_place: bool,
    pub staging: Staging,
    /// Whether the job has a network, on which a handshake costs more than a miss in the cache.
    pub has_network: bool,
}

/// How buffers that an operator cannot use where they lie are copied to scratch and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Staging {
    None,
    /// For a device's memory.
    BySegment,
    /// For sparse data. The input and the output are then one unit each.
    Whole,
}

impl Call {
    pub fn broadcast(size: u32, root: u32, bytes: u64, contiguous: bool) -> Self {
        // Up to four members, a tree also moves the data twice at most.
        if size > 4 && bytes >= LARGE * u64::from(size) {
            Self::LargeBroadcast { root, bytes, contiguous }
        } else {
            Self::Broadcast { root, small: bytes <= SMALL }
        }
    }

    /// `part` is the size of each part, if they are equal and follow each other.
    pub fn allgather(size: u32, in_place: bool, part: Option<u64>) -> Self {
        Self::Allgather { in_place, small: size > RADIX && part.is_some_and(|bytes| bytes <= SMALL) }
    }

    /// Whether a member may pass on, or combine, what it receives.
    #[inline]
    pub fn is_relayed(self) -> bool {
        matches!(
            self,
            Self::Broadcast { .. }
                | Self::LargeBroadcast { .. }
                | Self::Reduce { .. }
                | Self::Allgather { small: true, .. }
        )
    }

    pub fn write(self, schedule: &mut Schedule) {
        let (me, size) = (schedule.me, schedule.size);
        let (input, output) = (|member| Area::Input.unit(member), |member| Area::Output.unit(member));
        let own = |in_place| if in_place { output(me) } else { input(0) };
        match self {
            Self::Barrier => dissemination::barrier(schedule),
            Self::Broadcast { root, small } => tree(size, root, small).broadcast(schedule, output(0)),
            Self::LargeBroadcast { root, bytes, contiguous: true } => {
                pieces::broadcast(schedule, Area::Output.span(0..bytes), root);
            }
            Self::LargeBroadcast { root, bytes, contiguous: false } => {
                let packed = schedule.scratch(bytes);
                if me == root {
                    schedule.copy(output(0), packed);
                }
                pieces::broadcast(schedule, packed, root);
                if me != root {
                    schedule.copy(packed, output(0));
                }
            }
            Self::Reduce { root, reduction } => reduction.write(schedule, root),
            Self::Gather { root, in_place } => direct::gather(schedule, own(in_place), output, root),
            Self::Scatter { root, in_place } => {
                direct::scatter(schedule, input, if in_place { input(me) } else { output(0) }, root);
            }
            Self::Allgather { in_place, small: true } => bruck::allgather(schedule, own(in_place)),
            Self::Allgather { in_place, .. } => direct::allgather(schedule, own(in_place), output),
            Self::Alltoall => direct::alltoall(schedule),
        }
    }
}

fn tree(size: u32, root: u32, small: bool) -> Tree {
    Tree::new(size, root, if small { RADIX } else { 2 })
}

impl Reduction {
    fn write(self, schedule: &mut Schedule, root: Option<u32>) {
        let wants_result = root.is_none_or(|root| root == schedule.me);
        let source = if self.in_place { Area::Output } else { Area::Input };
        if self.staging == Staging::Whole {
            let packed = schedule.scratch(self.count);
            schedule.copy(source.unit(0), packed);
            self.write_segments(schedule, packed, Some(packed), root);
            if wants_result {
                schedule.copy(packed, Area::Output.unit(0));
            }
        } else {
            let output = wants_result.then(|| Area::Output.span(0..self.count));
            self.write_segments(schedule, source.span(0..self.count), output, root);
        }
    }

    /// Cuts the data into equal segments, and reduces one after the other.
    fn write_segments(self, schedule: &mut Schedule, input: Span, output: Option<Span>, root: Option<u32>) {
        let segments = self.count.div_ceil((self.segment(schedule.size, root) / self.element).max(1)) as u32;
        let kept = schedule.scratch_in_use();
        for index in 0..segments {
            let (input, output) =
                (input.piece(index, segments), output.map(|all| all.piece(index, segments)));
            let (own, into) = if self.staging == Staging::BySegment {
                let staged = schedule.set_aside(input);
                (staged, staged)
            } else {
                (input, output.unwrap_or_else(|| schedule.scratch(input.len)))
            };
            self.write_segment(schedule, own, into, root);
            if let Some(output) = output {
                schedule.copy(into, output);
            }
            schedule.recycle_scratch(kept);
            // The last transfers of this segment touch nothing of the next one's, unless they use scratch.
            if self.staging == Staging::None && output.is_some() && index + 1 < segments {
                schedule.defer_wait();
            }
        }
    }

    /// The most bytes in a segment.
    fn segment(self, size: u32, root: Option<u32>) -> u64 {
        let size = u64::from(size);
        let goes_in_pieces = root.is_none() || size > 2;
        // A few rounds of eager pieces cost less than the handshakes of a rendezvous.
        let most = if goes_in_pieces && !self.has_network && self.count * self.element <= 4 * EAGER * size {
            EAGER * size
        } else if self.has_network {
            SEGMENT.max(LARGE * size)
        } else {
            (PIECE * size).min(SEGMENT).max(LARGE * size)
        };
        // A user's operator is told its count in an `int`.
        most.min(i32::MAX as u64)
    }

    fn write_segment(self, schedule: &mut Schedule, own: Span, into: Span, root: Option<u32>) {
        let (size, bytes) = (schedule.size, own.len * self.element);
        let small = bytes <= SMALL;
        // Between two members, pieces move no fewer bytes; they share the arithmetic, or spare a rendezvous.
        let least = if size > 2 { SMALL * u64::from(size) } else { EAGER + 1 };
        let in_pieces = own.len >= size.into() && bytes >= least;
        match root {
            Some(root) if in_pieces && size > 2 => {
                pieces::reduce(schedule, own, into, self.commutative, root)
            }
            Some(root) => tree(size, root, small).reduce(schedule, own, into, self.commutative),
            None if in_pieces => pieces::allreduce(schedule, own, into, self.commutative),
            None if size <= 2 || size <= RADIX && small => direct::allreduce(schedule, own, into),
            None => {
                tree(size, 0, small).reduce(schedule, own, into, self.commutative);
                tree(size, 0, small).broadcast(schedule, into);
            }
        }
    }
}
