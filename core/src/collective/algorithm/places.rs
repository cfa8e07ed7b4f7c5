//! Where the members of a team run. All members see the same.

use std::collections::HashMap;
use std::ops::Range;

use super::RADIX;
use crate::collective::schedule::Schedule;

#[derive(Clone, Debug, Default)]
pub struct Places {
    /// The members of each node, unless all share one or none does.
    pub nodes: Option<Nodes>,
    /// The same, but a node counts anew for each run of consecutive members that it has. So the order of
    /// these nodes is that of their members.
    pub runs: Option<Nodes>,
    /// Whether members are joined by a network, on which a handshake costs more than a miss in the cache.
    pub has_network: bool,
    /// How many members the other group of an inter-team has. Their indexes follow those of this group.
    pub remote: u32,
}

/// Members in sets, which are in the order of their first members.
#[derive(Clone, Debug)]
pub struct Nodes {
    /// Each in increasing order.
    members: Vec<Vec<u32>>,
    /// For each member, its node and its place there.
    seats: Vec<(u32, u32)>,
}

impl Places {
    /// `homes` has a number for each member's node, or is empty if there is no telling.
    pub fn new(homes: &[u32], has_network: bool, remote: u32) -> Self {
        let runs = homes.chunk_by(u32::eq).zip(0..).flat_map(|(run, number)| run.iter().map(move |_| number));
        Self { nodes: Nodes::new(homes.iter().copied()), runs: Nodes::new(runs), has_network, remote }
    }

    /// The nodes within which an operator may be applied first.
    pub fn nodes_for(&self, commutative: bool) -> Option<&Nodes> {
        if commutative { self.nodes.as_ref() } else { self.runs.as_ref() }
    }

    /// Whether passing small parts on costs less than a message for each of `size` members.
    pub fn prefers_relays(&self, size: u32) -> bool {
        size > if self.has_network { RADIX } else { 4 * RADIX }
    }
}

impl Nodes {
    fn new(homes: impl Iterator<Item = u32>) -> Option<Self> {
        let (mut nodes, mut numbers) = (Self { members: Vec::new(), seats: Vec::new() }, HashMap::new());
        for (member, home) in (0..).zip(homes) {
            let node = *numbers.entry(home).or_insert_with(|| {
                nodes.members.push(Vec::new());
                nodes.members.len() - 1
            });
            nodes.seats.push((node as u32, nodes.members[node].len() as u32));
            nodes.members[node].push(member);
        }
        (2..nodes.seats.len()).contains(&nodes.members.len()).then_some(nodes)
    }

    /// The members of each.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &[u32]> + Clone {
        self.members.iter().map(Vec::as_slice)
    }

    /// The members of the node of `member`.
    pub fn around(&self, member: u32) -> &[u32] {
        &self.members[self.node_of(member) as usize]
    }

    pub fn node_of(&self, member: u32) -> u32 {
        self.seats[member as usize].0
    }

    pub fn place_of(&self, member: u32) -> u32 {
        self.seats[member as usize].1
    }

    /// How many members each has, if all have as many.
    pub fn width(&self) -> Option<u32> {
        let width = self.members[0].len();
        self.all().all(|node| node.len() == width).then_some(width as u32)
    }

    /// The members of some nodes, each of which is a run.
    pub fn spanned(&self, nodes: Range<u32>) -> Range<u32> {
        let first = |node| self.members.get(node as usize).map_or(self.seats.len() as u32, |node| node[0]);
        first(nodes.start)..first(nodes.end)
    }

    /// Lets `write` schedule for the members of this one's node. It is told which of them is their leader:
    /// `root` on its own node, and elsewhere the first.
    pub fn within(&self, schedule: &mut Schedule, root: u32, write: impl FnOnce(&mut Schedule, u32)) {
        let (members, leader) = (self.around(schedule.me), self.leader(self.node_of(schedule.me), root));
        let member = |place| members[place as usize];
        schedule.among(members.len() as u32, member, |schedule| write(schedule, self.place_of(leader)));
    }

    /// Lets `write` schedule for the leaders, if this member is one. It is told which of them is `root`.
    pub fn between(&self, schedule: &mut Schedule, root: u32, write: impl FnOnce(&mut Schedule, u32)) {
        let leader = |node| self.leader(node, root);
        schedule.among(self.members.len() as u32, leader, |schedule| write(schedule, self.node_of(root)));
    }

    /// Lets `write` schedule for the members that have this one's place on their nodes, which have one width.
    pub fn along(&self, schedule: &mut Schedule, write: impl FnOnce(&mut Schedule)) {
        let place = self.place_of(schedule.me) as usize;
        schedule.among(self.members.len() as u32, |node| self.members[node as usize][place], write);
    }

    fn leader(&self, node: u32, root: u32) -> u32 {
        if node == self.node_of(root) { root } else { self.members[node as usize][0] }
    }
}
