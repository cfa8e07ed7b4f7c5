//! Who takes part in a collective.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use canele_base::Rank;

use super::holds::{Hold, Holds};
use super::spaces::Spaces;
use super::workspace::Workspace;
use crate::buffer::Buffer;
use crate::lock::Threads;
use crate::runtime::Runtime;

/// An ordered set of processes, with tag spaces of its own. Members are known by their index in it.
///
/// All members must make the same collective calls in the same order.
///
/// An *inter-team* joins two disjoint groups. Its members are the remote group, whom its messages address, but
/// this process's index is that in the [local](Self::local) group.
pub struct Team {
    pub(super) members: Members,
    index: u32,
    pub(super) spaces: Spaces,
    pub(super) threads: Threads,
    pub(super) side: Option<Box<Side>>,
    /// How many meetings it has held.
    pub(super) meetings: AtomicU64,
    /// On its members of other jobs.
    _hold: Hold,
    pub(super) workspace: Workspace,
    /// Whether this process has promised to use it with host memory alone.
    is_host_only: AtomicBool,
}

/// This process's side of an inter-team.
pub(super) struct Side {
    /// It has the inter-team's spaces, since the two never address the same process.
    pub local: Team,
    pub is_low: bool,
}

#[derive(Clone)]
pub(super) enum Members {
    /// The first so many ranks of the job, in order.
    First(u32),
    Listed {
        ranks: Arc<[Rank]>,
        /// The indexes, in the order of their ranks.
        by_rank: Arc<[u32]>,
    },
}

impl Team {
    /// The team of all processes, whose space is 0. A runtime has only one.
    pub fn world(runtime: &Runtime, threads: Threads) -> Self {
        Self::new(Members::First(runtime.size()), runtime.rank(), Spaces::of_world(), threads)
    }

    pub(super) fn new(members: Members, index: u32, spaces: Spaces, threads: Threads) -> Self {
        let (side, meetings) = (None, AtomicU64::new(0));
        let _hold = spaces.holds().hold((0..members.len()).map(|index| members.rank(index)));
        let (workspace, is_host_only) = (Workspace::new(threads), AtomicBool::new(false));
        Self { members, index, spaces, threads, side, meetings, _hold, workspace, is_host_only }
    }

    /// Makes or withdraws this process's promise that the buffers which it uses with the team are in host memory.
    pub fn promise_host_memory(&self, is_promised: bool) {
        self.is_host_only.store(is_promised, Ordering::Relaxed);
    }

    /// Whether that promise stands.
    #[inline(always)]
    pub fn is_host_only(&self) -> bool {
        self.is_host_only.load(Ordering::Relaxed)
    }

    /// A buffer that is used with the team, with what that promise tells of it.
    #[inline(always)]
    pub fn mark<'a>(&self, buffer: Buffer<'a>) -> Buffer<'a> {
        if self.is_host_only() { buffer.on_host() } else { buffer }
    }

    /// How many members it has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.members.len()
    }

    /// What this process's teams hold.
    pub(crate) fn holds(&self) -> Arc<Holds> {
        self.spaces.holds()
    }

    /// This process's index.
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The rank in the job of a member, whose index must be under the team's size.
    #[inline]
    pub fn rank(&self, index: u32) -> Rank {
        self.members.rank(index)
    }

    /// The index of a rank of the job, if that is a member.
    #[inline]
    pub fn index_of(&self, rank: Rank) -> Option<u32> {
        match &self.members {
            Members::First(size) => (rank < *size).then_some(rank),
            Members::Listed { ranks, by_rank } => {
                by_rank.binary_search_by_key(&rank, |&index| ranks[index as usize]).ok().map(|at| by_rank[at])
            }
        }
    }

    /// The space for the members' own messages. Collectives never use it.
    #[inline]
    pub fn space(&self) -> u32 {
        self.spaces.point_to_point()
    }

    /// The ranks in the job of the members, in order.
    pub fn ranks(&self) -> impl Iterator<Item = Rank> {
        (0..self.size()).map(|index| self.rank(index))
    }

    /// Whether it is an inter-team.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.side.is_some()
    }

    /// The team of the group that this process is in, which is this one unless it is an inter-team.
    #[inline]
    pub fn local(&self) -> &Self {
        self.side.as_ref().map_or(self, |side| &side.local)
    }

    /// Whether the local group comes first. Of an inter-team's two groups, exactly one does.
    pub fn is_low(&self) -> bool {
        self.side.as_ref().is_none_or(|side| side.is_low)
    }
}

impl Members {
    #[inline(always)]
    fn len(&self) -> u32 {
        match self {
            Self::First(size) => *size,
            Self::Listed { ranks, .. } => ranks.len() as u32,
        }
    }

    pub fn of(ranks: Vec<Rank>) -> Self {
        let mut by_rank: Vec<u32> = (0..ranks.len() as u32).collect();
        if by_rank == ranks {
            return Self::First(ranks.len() as u32);
        }
        by_rank.sort_unstable_by_key(|&index| ranks[index as usize]);
        Self::Listed { ranks: ranks.into(), by_rank: by_rank.into() }
    }

    #[inline(always)]
    pub fn rank(&self, index: u32) -> Rank {
        match self {
            Self::First(_) => index,
            Self::Listed { ranks, .. } => ranks[index as usize],
        }
    }
}
