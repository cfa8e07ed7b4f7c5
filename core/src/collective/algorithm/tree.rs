//! Collectives along a tree whose subtrees are runs of consecutive members. So a reduction keeps their order
//! whichever is the root, and the parts of a subtree are one message.
//!
//! Cost, with radix k: ⌈logₖ p⌉ levels, at each of which a leader sends or receives k - 1 messages; p - 1
//! messages in all.

use std::ops::Range;

use super::RADIX;
use super::fold::fold;
use crate::collective::schedule::{Schedule, Span};

/// The members `first..first + len`, of whom `leader` speaks for all.
#[derive(Clone, Copy)]
pub struct Tree {
    first: u32,
    len: u32,
    leader: u32,
    radix: u32,
}

impl Tree {
    /// A wide tree for data that is `small`, and else a binary one.
    pub fn new(size: u32, root: u32, small: bool) -> Self {
        Self { first: 0, len: size, leader: root, radix: if small { RADIX } else { 2 } }
    }

    /// Brings the leader's `data` to every member.
    pub fn broadcast(self, schedule: &mut Schedule, data: Span) {
        self.scatter(schedule, |_| data);
    }

    /// Brings the parts of each member from the leader. `parts` tells where those of a run of members lie.
    pub fn scatter(self, schedule: &mut Schedule, parts: impl Fn(Range<u32>) -> Span) {
        let me = schedule.me;
        let mut tree = self;
        while tree.len > 1 {
            let own = tree.branch_of(me);
            if me == tree.leader {
                for branch in tree.branches().filter(|branch| branch.leader != me) {
                    schedule.send(branch.leader, parts(branch.members()));
                }
            } else if me == own.leader {
                schedule.receive(tree.leader, parts(own.members()));
                schedule.wait();
            }
            tree = own;
        }
        schedule.wait();
    }

    /// The reverse of [`scatter`](Self::scatter).
    pub fn gather(self, schedule: &mut Schedule, parts: impl Fn(Range<u32>) -> Span) {
        let me = schedule.me;
        let (mut tree, mut upwards) = (self, None);
        while tree.len > 1 {
            let own = tree.branch_of(me);
            if me == tree.leader {
                for branch in tree.branches().filter(|branch| branch.leader != me) {
                    schedule.receive(branch.leader, parts(branch.members()));
                }
            } else if me == own.leader {
                upwards = Some((tree.leader, parts(own.members())));
            }
            tree = own;
        }
        schedule.wait();
        if let Some((leader, gathered)) = upwards {
            schedule.send(leader, gathered);
            schedule.wait();
        }
    }

    /// Reduces each member's `own` to the leader's `into`. The others may overwrite their `into`.
    pub fn reduce(self, schedule: &mut Schedule, own: Span, into: Span, commutative: bool) {
        let result = self.partial_result(schedule, own, into, commutative);
        if schedule.me == self.leader {
            schedule.copy(result, into);
        }
    }

    /// Returns where the result of this tree lies, if this member is its leader.
    fn partial_result(self, schedule: &mut Schedule, own: Span, into: Span, commutative: bool) -> Span {
        if self.len == 1 {
            return own;
        }
        let branch = self.branch_of(schedule.me);
        let partial = branch.partial_result(schedule, own, into, commutative);
        if schedule.me == self.leader {
            fold(schedule, self.branches().map(|branch| branch.leader), partial, into, commutative);
        } else if schedule.me == branch.leader {
            schedule.send(self.leader, partial);
            schedule.wait();
        }
        into
    }

    fn branch_len(self) -> u32 {
        self.len.div_ceil(self.radix)
    }

    fn branch(self, index: u32) -> Self {
        let offset = index * self.branch_len();
        let (first, len) = (self.first + offset, self.branch_len().min(self.len - offset));
        let leader = if (first..first + len).contains(&self.leader) { self.leader } else { first };
        Self { first, len, leader, ..self }
    }

    fn branch_of(self, member: u32) -> Self {
        self.branch((member - self.first) / self.branch_len())
    }

    fn branches(self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..self.len.div_ceil(self.branch_len())).map(move |index| self.branch(index))
    }

    fn members(self) -> Range<u32> {
        self.first..self.first + self.len
    }
}
