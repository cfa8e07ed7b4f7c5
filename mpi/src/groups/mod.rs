//! Groups: ordered sets of processes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use canele_base::Rank;

use crate::arguments::bad_rank;
use crate::constants::{IDENT, PROC_NULL, SIMILAR, UNDEFINED, UNEQUAL};
use crate::{Class, Error, GroupHandle, Handle, Mpi, Result, SessionHandle};

/// Processes in the order of their ranks. It never changes.
pub(crate) struct Group {
    /// The number of each in the job.
    pub members: Box<[Rank]>,
    /// The session that it derives from, or the null handle.
    pub session: SessionHandle,
    /// The inverse of `members`, built on first use.
    ranks: OnceLock<HashMap<Rank, i32>>,
}

impl FromIterator<Rank> for Group {
    fn from_iter<I: IntoIterator<Item = Rank>>(members: I) -> Self {
        Self::new(SessionHandle::NULL, members)
    }
}

impl Group {
    pub fn new(session: SessionHandle, members: impl IntoIterator<Item = Rank>) -> Self {
        Self { members: members.into_iter().collect(), session, ranks: OnceLock::new() }
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// The rank in this group of a process of the job.
    pub fn rank_of(&self, process: Rank) -> Option<i32> {
        self.ranks.get_or_init(|| self.members.iter().copied().zip(0..).collect()).get(&process).copied()
    }

    /// The process that has the rank which was passed as `argument`.
    fn member(&self, rank: i32, argument: impl std::fmt::Display) -> Result<Rank> {
        self.members
            .get(rank as usize)
            .copied()
            .ok_or_else(|| bad_rank(Class::Rank, argument, rank, self.size() as u32))
    }

    /// `IDENT`, `SIMILAR` or `UNEQUAL`.
    pub fn compare(&self, other: &Self) -> i32 {
        if self.members == other.members {
            IDENT
        } else if self.size() == other.size() && self.outside(other).next().is_none() {
            SIMILAR
        } else {
            UNEQUAL
        }
    }

    /// The members that `other` lacks.
    pub fn outside(&self, other: &Self) -> impl Iterator<Item = Rank> {
        self.members.iter().copied().filter(|&process| other.rank_of(process).is_none())
    }

    /// Checks that `ranks` are distinct ranks of this group, and gives their processes and the others.
    pub fn partition(&self, ranks: impl Iterator<Item = i32>, argument: &str) -> Result<(Self, Self)> {
        let mut listed = vec![false; self.size()];
        let pick = |rank| {
            let process = self.member(rank, format_args!("a rank in {argument}"))?;
            if std::mem::replace(&mut listed[rank as usize], true) {
                return Err(Error::new(Class::Rank, format!("{argument} has rank {rank} twice")));
            }
            Ok(process)
        };
        let included = Self::new(self.session, ranks.map(pick).collect::<Result<Vec<_>>>()?);
        let others = self.members.iter().zip(listed).filter(|(_, listed)| !listed);
        Ok((included, Self::new(self.session, others.map(|(&process, _)| process))))
    }
}

pub(crate) fn find(mpi: &Mpi, handle: GroupHandle, argument: &str) -> Result<Arc<Group>> {
    if handle == GroupHandle::EMPTY {
        return Ok(Arc::new(Group::from_iter([])));
    }
    mpi.objects().groups.get(handle).cloned().ok_or_else(|| handle.invalid(argument))
}

pub(crate) fn add(mpi: &Mpi, group: Group) -> Result<GroupHandle> {
    if group.size() == 0 { Ok(GroupHandle::EMPTY) } else { mpi.objects().groups.insert(Arc::new(group)) }
}

/// The ranks that triplets of first, last and stride stand for.
fn expand(ranges: &[[i32; 3]]) -> Result<impl Iterator<Item = i32>> {
    for (i, &[first, last, stride]) in ranges.iter().enumerate() {
        if stride == 0 || (first != last && (first < last) != (stride > 0)) {
            let message =
                format!("ranges[{i}] has stride {stride}, which does not lead from {first} to {last}");
            return Err(Error::new(Class::Arg, message));
        }
    }
    Ok(ranges.iter().flat_map(|range| {
        let [first, last, stride] = range.map(i64::from);
        (0..=(last - first) / stride).map(move |step| (first + step * stride) as i32)
    }))
}

/// `MPI_Group_size`
pub fn group_size(mpi: &Mpi, group: GroupHandle) -> Result<i32> {
    Ok(find(mpi, group, "group")?.size() as i32)
}

/// `MPI_Group_rank`
pub fn group_rank(mpi: &Mpi, group: GroupHandle) -> Result<i32> {
    Ok(find(mpi, group, "group")?.rank_of(mpi.world.index()).unwrap_or(UNDEFINED))
}

/// `MPI_Group_translate_ranks`
pub fn group_translate_ranks(
    mpi: &Mpi,
    group1: GroupHandle,
    ranks1: &[i32],
    group2: GroupHandle,
    ranks2: &mut [i32],
) -> Result<()> {
    let (from, to) = (find(mpi, group1, "group1")?, find(mpi, group2, "group2")?);
    for (i, (&rank, translated)) in ranks1.iter().zip(ranks2).enumerate() {
        *translated = match rank {
            PROC_NULL => PROC_NULL,
            _ => to.rank_of(from.member(rank, format_args!("ranks1[{i}]"))?).unwrap_or(UNDEFINED),
        };
    }
    Ok(())
}

/// `MPI_Group_compare`
pub fn group_compare(mpi: &Mpi, group1: GroupHandle, group2: GroupHandle) -> Result<i32> {
    Ok(find(mpi, group1, "group1")?.compare(&*find(mpi, group2, "group2")?))
}

/// `MPI_Group_union`
pub fn group_union(mpi: &Mpi, group1: GroupHandle, group2: GroupHandle) -> Result<GroupHandle> {
    let (first, second) = (find(mpi, group1, "group1")?, find(mpi, group2, "group2")?);
    let session = if first.size() == 0 { second.session } else { first.session };
    add(mpi, Group::new(session, first.members.iter().copied().chain(second.outside(&first))))
}

/// `MPI_Group_intersection`
pub fn group_intersection(mpi: &Mpi, group1: GroupHandle, group2: GroupHandle) -> Result<GroupHandle> {
    let (first, second) = (find(mpi, group1, "group1")?, find(mpi, group2, "group2")?);
    let shared = first.members.iter().copied().filter(|&process| second.rank_of(process).is_some());
    add(mpi, Group::new(first.session, shared))
}

/// `MPI_Group_difference`
pub fn group_difference(mpi: &Mpi, group1: GroupHandle, group2: GroupHandle) -> Result<GroupHandle> {
    let (first, second) = (find(mpi, group1, "group1")?, find(mpi, group2, "group2")?);
    add(mpi, Group::new(first.session, first.outside(&second)))
}

/// `MPI_Group_incl`
pub fn group_incl(mpi: &Mpi, group: GroupHandle, ranks: &[i32]) -> Result<GroupHandle> {
    add(mpi, find(mpi, group, "group")?.partition(ranks.iter().copied(), "ranks")?.0)
}

/// `MPI_Group_excl`
pub fn group_excl(mpi: &Mpi, group: GroupHandle, ranks: &[i32]) -> Result<GroupHandle> {
    add(mpi, find(mpi, group, "group")?.partition(ranks.iter().copied(), "ranks")?.1)
}

/// `MPI_Group_range_incl`
pub fn group_range_incl(mpi: &Mpi, group: GroupHandle, ranges: &[[i32; 3]]) -> Result<GroupHandle> {
    add(mpi, find(mpi, group, "group")?.partition(expand(ranges)?, "ranges")?.0)
}

/// `MPI_Group_range_excl`
pub fn group_range_excl(mpi: &Mpi, group: GroupHandle, ranges: &[[i32; 3]]) -> Result<GroupHandle> {
    add(mpi, find(mpi, group, "group")?.partition(expand(ranges)?, "ranges")?.1)
}

/// `MPI_Group_free`
pub fn group_free(mpi: &Mpi, group: &mut GroupHandle) -> Result<()> {
    if *group != GroupHandle::EMPTY {
        mpi.objects().groups.remove(*group).ok_or_else(|| group.invalid("group"))?;
    }
    *group = GroupHandle::NULL;
    Ok(())
}
