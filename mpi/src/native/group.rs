//! Native groups: lists of processes, which unlike MPI's may grow.

use canele_base::Rank;

use crate::arguments::bad_rank;
use crate::{Class, Error, Result, groups};

/// Distinct processes, in the order of their ranks.
#[derive(Clone, Debug, Default)]
pub struct Group(pub(super) Vec<Rank>);

impl Group {
    /// Their numbers in the job.
    pub fn members(&self) -> &[Rank] {
        &self.0
    }

    /// The process that has `rank`.
    pub fn member(&self, rank: i32) -> Result<Rank> {
        self.0
            .get(rank as usize)
            .copied()
            .ok_or_else(|| bad_rank(Class::Rank, "a rank", rank, self.0.len() as u32))
    }

    /// The rank of a process, if it is a member.
    pub fn rank_of(&self, process: Rank) -> Option<usize> {
        let is_own_number = self.0.get(process as usize) == Some(&process);
        if is_own_number {
            Some(process as usize)
        } else {
            self.0.iter().position(|&member| member == process)
        }
    }

    /// Adds a last member.
    pub fn add(&mut self, process: Rank) -> Result<()> {
        if self.rank_of(process).is_some() {
            return Err(Error::new(Class::Rank, "the gate is in the group already"));
        }
        self.0.push(process);
        Ok(())
    }

    /// The members that have these ranks, and the others.
    pub fn partition(&self, ranks: &[i32]) -> Result<[Self; 2]> {
        let (listed, others) = self.indexed().partition(ranks.iter().copied(), "ranks")?;
        Ok([listed, others].map(|group| Self(group.members.into())))
    }

    /// Its members, and then those of `other` that it lacks.
    pub fn union(&self, other: &Self) -> Self {
        Self([self.0.clone(), other.difference(self).0].concat())
    }

    /// Its members that `other` has.
    pub fn intersection(&self, other: &Self) -> Self {
        self.difference(&self.difference(other))
    }

    /// Its members that `other` lacks.
    pub fn difference(&self, other: &Self) -> Self {
        Self(self.indexed().outside(&other.indexed()).collect())
    }

    /// `MPI_IDENT`, `MPI_SIMILAR` or `MPI_UNEQUAL`.
    pub fn compare(&self, other: &Self) -> i32 {
        self.indexed().compare(&other.indexed())
    }

    fn indexed(&self) -> groups::Group {
        self.0.iter().copied().collect()
    }
}
