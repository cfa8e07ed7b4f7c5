//! Broadcast and reduction along a tree whose subtrees are runs of consecutive members, so that a
//! reduction keeps their order whichever is the root.
//!
//! Cost, with radix k: ⌈logₖ p⌉ levels, at each of which a leader sends or receives the whole data
//! k - 1 times; p - 1 messages in all.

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
    pub fn new(size: u32, root: u32, radix: u32) -> Self {
        Self { first: 0, len: size, leader: root, radix }
    }

    /// Brings the leader's `data` to every member.
    pub fn broadcast(self, schedule: &mut Schedule, data: Span) {
        let me = schedule.me;
        let mut tree = self;
        while tree.len > 1 {
            let branch = tree.branch_of(me);
            if me == tree.leader {
                tree.branch_leaders().filter(|&to| to != me).for_each(|to| schedule.send(to, data));
            } else if me == branch.leader {
                schedule.receive(tree.leader, data);
                schedule.wait();
            }
            tree = branch;
        }
        schedule.wait();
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
            fold(schedule, self.branch_leaders(), partial, into, commutative);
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

    fn branch_leaders(self) -> impl DoubleEndedIterator<Item = u32> + Clone {
        (0..self.len.div_ceil(self.branch_len())).map(move |index| self.branch(index).leader)
    }
}
