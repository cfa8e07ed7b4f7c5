//! Reductions of a whole buffer: how it is staged and cut into segments, and which algorithm reduces each.
//!
//! Operands are grouped by the number of members, their nodes and the size of the data, and by nothing else.

use super::places::{Nodes, Places};
use super::tree::Tree;
use super::{EAGER, LARGE, PIECE, RADIX, SEGMENT, SMALL, direct, pieces, prefix, tiers};
use crate::collective::schedule::{Area, Schedule, Span};

/// The bytes that a chain passes on at a time.
const LINK: u64 = 2 * LARGE;

/// A unit is an element, but see [`Staging::Whole`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reduction {
    /// The elements in the input.
    pub count: u64,
    /// The bytes in an element; not 0.
    pub element: u64,
    pub commutative: bool,
    pub in_place: bool,
    pub staging: Staging,
}

/// How buffers that an operator cannot use where they lie are copied to scratch and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Staging {
    None,
    /// For a device's memory, where the operator runs on the host.
    BySegment,
    /// For sparse data. The input and the output are then one unit each.
    Whole,
}

/// Who gets what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// This member gets the result.
    Root(u32),
    /// Every member does.
    All,
    /// Each gets the result over the members before it, and with it if `inclusive`.
    Prefix { inclusive: bool },
}

impl Goal {
    #[inline(always)]
    pub fn includes(self, member: u32) -> bool {
        match self {
            Self::Root(root) => member == root,
            Self::All => true,
            Self::Prefix { inclusive } => inclusive || member > 0,
        }
    }
}

/// Whether a member of a team of `size` had better reduce on its device. Eager messages pass through the host, each
/// with a copy of its own, so it is cheaper to bring the data of a small reduction there whole.
pub fn repays_a_device(size: u32, reduction: Reduction) -> bool {
    size == 1 || reduction.bytes() > eager_up_to(size.into()).min(SEGMENT)
}

/// The most bytes that `size` members of a node reduce in eager pieces.
fn eager_up_to(size: u64) -> u64 {
    4 * EAGER * size
}

impl Reduction {
    pub fn write(self, schedule: &mut Schedule, places: &Places, goal: Goal) {
        let input = self.input(schedule, if self.in_place { Area::Output } else { Area::Input });
        let output = goal.includes(schedule.me).then(|| self.output(self.count));
        if self.staging == Staging::Whole {
            self.write_segments(schedule, places, input, Some(input), goal);
            output.into_iter().for_each(|output| schedule.copy(input, output));
        } else {
            self.write_segments(schedule, places, input, output, goal);
        }
    }

    /// Reduces the input to scratch at member 0. Returns where, which the others may use as they like.
    pub fn write_to_first(self, schedule: &mut Schedule, places: &Places) -> Span {
        let input = self.input(schedule, Area::Input);
        let result = if self.staging == Staging::Whole { input } else { schedule.scratch(self.count) };
        let is_written = schedule.me == 0 || self.staging == Staging::Whole;
        self.write_segments(schedule, places, input, is_written.then_some(result), Goal::Root(0));
        result
    }

    /// The elements of `source`, which are packed first if they are sparse.
    pub fn input(self, schedule: &mut Schedule, source: Area) -> Span {
        if self.staging != Staging::Whole {
            return source.span(0..self.count);
        }
        let packed = schedule.scratch(self.count);
        schedule.copy(source.unit(0), packed);
        packed
    }

    /// An output of `count` elements. If it is sparse, it can only be copied to.
    pub fn output(self, count: u64) -> Span {
        Area::Output.span(0..if self.staging == Staging::Whole { 1 } else { count })
    }

    pub fn bytes(self) -> u64 {
        self.count * self.element
    }

    /// Whether its allreduce among `size` members of one node computes `x₀ ⊕ (x₁ ⊕ (… ⊕ xₖ))`. In pieces the last
    /// two may change places, so that counts only for an operator that `is_symmetric` to the last bit.
    #[inline(always)]
    pub fn is_folded_in_order(self, size: u32, is_symmetric: bool) -> bool {
        let (bytes, size) = (self.bytes(), u64::from(size));
        let is_whole = size <= RADIX.into() && bytes <= if size <= 2 { EAGER } else { SMALL };
        bytes > 0 && (is_whole || is_symmetric && bytes >= SMALL * size)
    }

    /// Cuts the data into equal segments, and reduces one after the other.
    fn write_segments(
        self,
        schedule: &mut Schedule,
        places: &Places,
        input: Span,
        output: Option<Span>,
        goal: Goal,
    ) {
        let most = self.segment(schedule.size, places, goal);
        let segments = self.count.div_ceil((most / self.element).max(1)) as u32;
        schedule.segments(segments.into(), true, |schedule, index| {
            let index = index as u32;
            let (input, output) =
                (input.piece(index, segments), output.map(|all| all.piece(index, segments)));
            let (own, into) = if self.staging == Staging::BySegment {
                let staged = schedule.set_aside(input);
                (staged, staged)
            } else {
                (input, output.unwrap_or_else(|| schedule.scratch(input.len)))
            };
            match (goal, places.nodes_for(self.commutative)) {
                (Goal::Prefix { inclusive }, _) => self.scan(schedule, places, own, into, inclusive),
                (Goal::Root(root), Some(nodes)) => self.in_tiers(schedule, nodes, own, into, Some(root)),
                (Goal::Root(root), None) => self.in_tier(schedule, own, into, Some(root)),
                (Goal::All, Some(nodes)) => self.in_tiers(schedule, nodes, own, into, None),
                (Goal::All, None) => self.in_tier(schedule, own, into, None),
            }
            if let Some(output) = output {
                schedule.copy(into, output);
            }
            // The last transfers of this segment touch nothing of the next one's, unless they use scratch.
            let uses_scratch =
                self.staging != Staging::None || output.is_none() || matches!(goal, Goal::Prefix { .. });
            if !uses_scratch && index + 1 < segments {
                schedule.defer_wait();
            }
        });
    }

    /// The most bytes in a segment.
    fn segment(self, size: u32, places: &Places, goal: Goal) -> u64 {
        let size = u64::from(size);
        let most = match goal {
            Goal::Prefix { .. } if self.fills_chain(size) => LINK,
            Goal::Prefix { .. } => SEGMENT,
            _ if places.has_network => SEGMENT.max(LARGE * size),
            // A few rounds of eager pieces cost less than the handshakes of a rendezvous.
            _ if (goal == Goal::All || size > 2) && self.bytes() <= eager_up_to(size) => EAGER * size,
            _ => (PIECE * size).min(SEGMENT).max(LARGE * size),
        };
        // A user's operator is told its count in an `int`.
        most.min(i32::MAX as u64)
    }

    /// Whether there are segments enough to keep a chain of `size` members busy.
    fn fills_chain(self, size: u64) -> bool {
        size > 2 && self.count >= size && self.bytes() >= LINK * size
    }

    fn scan(self, schedule: &mut Schedule, places: &Places, own: Span, into: Span, inclusive: bool) {
        let (total, before) = if inclusive { (into, None) } else { (schedule.scratch(own.len), Some(into)) };
        schedule.copy(own, total);
        match &places.runs {
            _ if self.fills_chain(schedule.size.into()) => prefix::along_chain(schedule, total, before),
            Some(runs) => prefix::in_tiers(schedule, runs, total, before, own.len * self.element),
            None => prefix::by_doubling(schedule, total, before),
        }
    }

    /// Reduces within each node, and then between them. Without a root, every member gets the result.
    fn in_tiers(self, schedule: &mut Schedule, nodes: &Nodes, own: Span, into: Span, root: Option<u32>) {
        // Each member takes its piece across the network, so all share the arithmetic and the cards.
        if let Some(width) = nodes.width().filter(|&width| root.is_none() && self.is_cut(own, width)) {
            let piece = into.piece(nodes.place_of(schedule.me), width);
            nodes.within(schedule, 0, |schedule, _| {
                pieces::reduce_scatter(schedule, own, into, self.commutative);
            });
            nodes.along(schedule, |schedule| self.in_tier(schedule, piece, piece, None));
            return nodes.within(schedule, 0, |schedule, _| {
                direct::allgather(schedule, piece, |place| into.piece(place, width));
            });
        }
        let top = root.unwrap_or(0);
        nodes.within(schedule, top, |schedule, leader| self.in_tier(schedule, own, into, Some(leader)));
        nodes.between(schedule, top, |schedule, top| self.in_tier(schedule, into, into, root.and(Some(top))));
        if root.is_none() {
            let bytes = into.len * self.element;
            nodes.within(schedule, 0, |schedule, _| tiers::broadcast_in_tier(schedule, into, bytes, 0));
        }
    }

    fn in_tier(self, schedule: &mut Schedule, own: Span, into: Span, root: Option<u32>) {
        let (size, small) = (schedule.size, own.len * self.element <= SMALL);
        match root {
            Some(root) if self.is_cut(own, size) && size > 2 => {
                pieces::reduce(schedule, own, into, self.commutative, root)
            }
            Some(root) => Tree::new(size, root, small).reduce(schedule, own, into, self.commutative),
            None if self.is_cut(own, size) => pieces::allreduce(schedule, own, into, self.commutative),
            None if size <= 2 || size <= RADIX && small => direct::allreduce(schedule, own, into),
            None => {
                Tree::new(size, 0, small).reduce(schedule, own, into, self.commutative);
                Tree::new(size, 0, small).broadcast(schedule, into);
            }
        }
    }

    /// Whether each of `size` members had better reduce a piece of `data`.
    fn is_cut(self, data: Span, size: u32) -> bool {
        // Between two members, pieces move no fewer bytes; they share the arithmetic, or spare a rendezvous.
        let least = if size > 2 { SMALL * u64::from(size) } else { EAGER + 1 };
        data.len >= size.into() && data.len * self.element >= least
    }
}
