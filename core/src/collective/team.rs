//! Who takes part in a collective, and what they keep between calls.

use std::sync::Arc;

use canele_base::{Rank, Result};

use super::algorithm::Call;
use super::combine::Combiner;
use super::executor::{Execution, Transfer};
use super::operator::{Operation, Operator, Scalar};
use super::parts::Parts;
use super::schedule::Schedule;
use super::scratch::Scratch;
use super::spaces::Spaces;
use crate::buffer::{Address, Buffer};
use crate::lock::{Lock, Threads};
use crate::runtime::Runtime;

/// How many schedules a team keeps. The loop of a solver seldom makes more kinds of call.
const REMEMBERED: usize = 8;

/// An ordered set of processes, with tag spaces of its own. Members are known by their index in it.
///
/// All members must make the same collective calls in the same order.
pub struct Team {
    members: Members,
    index: u32,
    spaces: Spaces,
    threads: Threads,
    workspace: Lock<Workspace>,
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

#[derive(Default)]
struct Workspace {
    /// The latest to be used is last.
    schedules: Vec<(Call, Schedule)>,
    /// Room for one that is not remembered.
    passing: Schedule,
    resources: Resources,
}

/// What running a schedule takes.
#[derive(Default)]
struct Resources {
    /// How many calls have begun. It is the tag of the latest one's messages.
    calls: u64,
    under_way: Vec<Transfer>,
    scratch: Scratch,
    /// For an operator that wants its operands unpacked.
    spare: Scratch,
}

/// The buffers of one call.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub input: Parts<'a>,
    pub output: Parts<'a>,
    /// For a reduction. A unit of scratch is then one of its elements, and otherwise a byte.
    pub combiner: Option<&'a Combiner<'a>>,
}

impl Team {
    /// The team of all processes, whose space is 0. A runtime has only one.
    pub fn world(runtime: &Runtime, threads: Threads) -> Self {
        Self::new(Members::First(runtime.size()), runtime.rank(), Spaces::of_world(), threads)
    }

    fn new(members: Members, index: u32, spaces: Spaces, threads: Threads) -> Self {
        Self { members, index, spaces, threads, workspace: Lock::new(Workspace::default(), threads) }
    }

    /// How many members it has.
    #[inline]
    pub fn size(&self) -> u32 {
        match &self.members {
            Members::First(size) => *size,
            Members::Listed { ranks, .. } => ranks.len() as u32,
        }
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

    /// A new team of this process only. No other takes part.
    pub fn alone(&self) -> Self {
        Self::new(Members::of(vec![self.rank(self.index)]), 0, self.spaces.private(), self.threads)
    }

    /// A new team of the same members. It is collective.
    pub fn duplicate(&self, runtime: &Runtime) -> Result<Self> {
        Ok(Self::new(self.members.clone(), self.index, self.fresh_spaces(runtime)?, self.threads))
    }

    /// A new team of the members that give the same color, in the order of their keys and then of their
    /// indexes. It is collective; a member that gives no color gets no team.
    pub fn split(&self, runtime: &Runtime, color: Option<u32>, key: i64) -> Result<Option<Self>> {
        let own = [color.map_or(-1, i64::from), key];
        let mut all = vec![own; self.size() as usize];
        // SAFETY: the vector has a part for each member, and outlives the call.
        let first = Buffer::bytes(unsafe { Address::new(all.as_mut_ptr().cast()) }, size_of_val(&own));
        self.allgather(runtime, None, Parts::Equal(first))?;
        // The new teams share no process, so they can share their spaces.
        let spaces = self.fresh_spaces(runtime)?;

        let mut fellows: Vec<u32> =
            (0..self.size()).filter(|&index| all[index as usize][0] == own[0]).collect();
        fellows.sort_by_key(|&index| all[index as usize][1]);
        let index = fellows.iter().position(|&index| index == self.index).filter(|_| color.is_some());
        let members = Members::of(fellows.iter().map(|&index| self.rank(index)).collect());
        Ok(index.map(|index| Self::new(members, index as u32, spaces, self.threads)))
    }

    fn fresh_spaces(&self, runtime: &Runtime) -> Result<Spaces> {
        let max = Operator::predefined(Operation::Max, Scalar::U64).expect("integers have an order");
        self.spaces.agree(|mut value| {
            // SAFETY: the value outlives the call.
            let buffer = Buffer::bytes(unsafe { Address::new((&raw mut value).cast()) }, size_of::<u64>());
            self.allreduce(runtime, None, buffer, &max).map(|()| value)
        })
    }

    /// Runs a call, whose schedule is written unless it is remembered.
    #[inline(always)]
    pub(super) fn run(&self, runtime: &Runtime, call: Call, operands: Operands<'_>) -> Result<()> {
        let Workspace { schedules, resources, .. } = &mut *self.workspace.lock();
        let schedule = match schedules.last() {
            Some((latest, schedule)) if *latest == call => schedule,
            _ => self.recall(call, schedules),
        };
        self.execute(runtime, schedule, call.is_relayed(), operands, resources)
    }

    /// Runs a schedule that depends on more than a [`Call`] tells, and relays nothing.
    pub(super) fn run_once(
        &self,
        runtime: &Runtime,
        write: impl FnOnce(&mut Schedule),
        operands: Operands<'_>,
    ) -> Result<()> {
        let Workspace { passing, resources, .. } = &mut *self.workspace.lock();
        passing.restart(self.index, self.size());
        write(passing);
        self.execute(runtime, passing, false, operands, resources)
    }

    /// Makes the schedule of `call` the latest.
    #[inline(never)]
    fn recall<'a>(&self, call: Call, schedules: &'a mut Vec<(Call, Schedule)>) -> &'a Schedule {
        if let Some(place) = schedules.iter().rposition(|(known, _)| *known == call) {
            schedules[place..].rotate_left(1);
        } else {
            let mut schedule =
                if schedules.len() == REMEMBERED { schedules.remove(0).1 } else { Schedule::default() };
            schedule.restart(self.index, self.size());
            call.write(&mut schedule);
            schedules.push((call, schedule));
        }
        &schedules[schedules.len() - 1].1
    }

    #[inline(always)]
    fn execute(
        &self,
        runtime: &Runtime,
        schedule: &Schedule,
        is_relayed: bool,
        Operands { input, output, combiner }: Operands<'_>,
        Resources { calls, under_way, scratch, spare }: &mut Resources,
    ) -> Result<()> {
        *calls += 1;
        let unit = combiner.map_or(1, |combiner| combiner.element);
        // SAFETY: the schedule keeps to the units that it asks for, and ends before the scratch is trimmed.
        let first =
            Buffer::bytes(unsafe { scratch.reserve(unit * schedule.scratch_needed() as usize) }?, unit);
        let mut execution = Execution {
            steps: schedule.steps(),
            areas: [input, output, Parts::Equal(first)],
            members: &self.members,
            space: self.spaces.collective(),
            tag: *calls,
            is_relayed,
            under_way,
            error: None,
        };
        let outcome = execution.run(runtime, combiner, spare);
        scratch.trim();
        outcome
    }
}

impl Members {
    fn of(ranks: Vec<Rank>) -> Self {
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
