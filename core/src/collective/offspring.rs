//! How teams are made from other teams.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;

use canele_base::{Rank, Result};

use super::meeting::Meeting;
use super::spaces::{Bargain, Spaces};
use super::team::{Members, Side, Team};
use crate::runtime::Runtime;

/// Meetings share a team's space with its collectives, whose tags lack this bit.
const MEETING: u64 = 1 << 63;
/// Marks the tags that come from a label, and not from a count.
const LABELLED: u64 = 1 << 62;

impl Team {
    /// The team's next meeting, which every member must ask for. That of an inter-team is of both groups, the
    /// low one first.
    pub fn meeting(&self) -> Meeting {
        let tag = MEETING | self.meetings.fetch_add(1, Ordering::Relaxed);
        let (members, size, index) = if self.is_inter() {
            let (members, index) = self.both(self.is_low());
            (members, self.size() + self.local().size(), index)
        } else {
            (self.members.clone(), self.size(), self.index())
        };
        Meeting { members, size, index, space: self.spaces.collective(), tag }
    }

    /// A meeting of `ranks` only, of which this process is the one at `index`. Meetings that may be under way
    /// at once must differ in their labels.
    pub fn meeting_of(&self, ranks: Vec<Rank>, index: u32, label: impl Hash) -> Meeting {
        let mut hasher = DefaultHasher::new();
        label.hash(&mut hasher);
        let (size, tag) = (ranks.len() as u32, MEETING | LABELLED | hasher.finish());
        Meeting { members: Members::of(ranks), size, index, space: self.spaces.collective(), tag }
    }

    /// A new team of this process only. No other takes part.
    pub fn alone(&self) -> Self {
        let own = self.local().rank(self.index());
        Self::new(Members::of(vec![own]), 0, self.spaces.private(), self.threads)
    }

    /// A new team of the same members. It is collective.
    pub fn duplicate(&self, runtime: &Runtime) -> Result<Self> {
        runtime.block_on(self.start_duplicate(runtime))
    }

    /// [`duplicate`](Self::duplicate), for a task. It takes its place among the team's calls at once.
    pub fn start_duplicate<'a>(&self, runtime: &'a Runtime) -> impl Future<Output = Result<Self>> + use<'a> {
        let (meeting, twin) = (self.meeting(), self.with_spaces(self.spaces.clone()));
        let bargain = Bargain::new(&self.spaces, meeting.tag);
        async move { Ok(twin.with_spaces(meeting.settle(runtime, bargain).await?)) }
    }

    /// A new team of the members that give the same color, in the order of their keys and then of their
    /// indexes. It is collective; a member that gives no color gets no team. An inter-team splits into
    /// inter-teams, one for each color that both groups give.
    pub fn split(&self, runtime: &Runtime, color: Option<u32>, key: i64) -> Result<Option<Self>> {
        let meeting = self.meeting();
        // The new teams share no process, so they can share their spaces. The first bids ride along.
        let mut bargain = Bargain::new(&self.spaces, meeting.tag);
        let all = runtime.block_on(meeting.allgather(runtime, (color, key, bargain.ticket)))?;
        let widen = |(low, high): (u64, u64), &(.., bid): &(_, _, u64)| (low.min(bid), high.max(bid));
        let (lowest, highest) = all.iter().fold((u64::MAX, 0), widen);
        let spaces = match bargain.hear(lowest, highest) {
            Some(spaces) => spaces,
            None => runtime.block_on(meeting.settle(runtime, bargain))?,
        };

        let fellows = |group: &Team, wishes: &[(Option<u32>, i64, u64)]| {
            let is_fellow = |&index: &u32| color.is_some() && wishes[index as usize].0 == color;
            let mut fellows: Vec<u32> = (0..group.size()).filter(is_fellow).collect();
            fellows.sort_by_key(|&index| wishes[index as usize].1);
            fellows.into_iter().map(|index| group.rank(index)).collect::<Vec<_>>()
        };
        let (local, remote) = self.by_group(&all);
        let local = fellows(self.local(), local);
        let Some(index) = local.iter().position(|&rank| rank == runtime.rank()) else { return Ok(None) };
        let team = Self::new(Members::of(local), index as u32, spaces.clone(), self.threads);
        if !self.is_inter() {
            return Ok(Some(team));
        }
        let remote = fellows(self, remote);
        Ok((!remote.is_empty()).then(|| team.facing(remote, self.is_low(), spaces)))
    }

    /// A new team of those who hold `meeting`. Only they take part.
    pub fn found(&self, runtime: &Runtime, meeting: Meeting) -> Result<Self> {
        let spaces = runtime.block_on(meeting.settle(runtime, Bargain::new(&self.spaces, meeting.tag)))?;
        Ok(Self::new(meeting.members, meeting.index, spaces, self.threads))
    }

    /// A new team of both groups of an inter-team. It is collective. If the groups' first members differ in
    /// `goes_last`, that decides their order.
    pub fn merge(&self, runtime: &Runtime, goes_last: bool) -> Result<Self> {
        let meeting = self.meeting();
        let wishes = runtime.block_on(meeting.allgather(runtime, goes_last))?;
        let (local, remote) = self.by_group(&wishes);
        let (members, index) = self.both(if local[0] == remote[0] { self.is_low() } else { remote[0] });
        self.found(runtime, meeting).map(|team| Self::new(members, index, team.spaces, self.threads))
    }

    /// A fresh pair of spaces, the same at all who take part. `highest` gives the highest of their values.
    pub fn agree<E>(&self, mut highest: impl FnMut(u64) -> Result<u64, E>) -> Result<Spaces, E> {
        let mut bargain = Bargain::new(&self.spaces, 0);
        loop {
            if let Some(spaces) = bargain.hear(!highest(!bargain.ticket)?, highest(bargain.ticket)?) {
                return Ok(spaces);
            }
        }
    }

    /// The inter-team of this team's members and the group `remote`, who have agreed on `spaces`, and on which
    /// of the two groups is low.
    pub fn facing(&self, remote: Vec<Rank>, is_low: bool, spaces: Spaces) -> Self {
        let mut team = Self::new(Members::of(remote), self.index(), spaces.clone(), self.threads);
        team.side = Some(Box::new(Side { local: self.local().with_spaces(spaces), is_low }));
        team
    }

    fn with_spaces(&self, spaces: Spaces) -> Self {
        if self.is_inter() {
            return self.facing(self.ranks().collect(), self.is_low(), spaces);
        }
        Self::new(self.members.clone(), self.index(), spaces, self.threads)
    }

    /// The members of both groups, and this process's index among them.
    fn both(&self, is_local_first: bool) -> (Members, u32) {
        let (first, second, before) =
            if is_local_first { (self.local(), self, 0) } else { (self, self.local(), self.size()) };
        (Members::of(first.ranks().chain(second.ranks()).collect()), before + self.index())
    }

    /// Parts the values of a meeting into those of the local group and those of the remote one.
    fn by_group<'a, T>(&self, all: &'a [T]) -> (&'a [T], &'a [T]) {
        if self.is_low() {
            return all.split_at(self.local().size() as usize);
        }
        let (remote, local) = all.split_at(self.size() as usize);
        (local, remote)
    }
}
