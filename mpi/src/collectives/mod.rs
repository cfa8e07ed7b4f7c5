//! The collectives that move data. A communicator's [`Team`] runs them; this module checks the arguments
//! that matter at this rank, and no others.

pub mod reductions;

use canele::raw::Buffer;
use canele::raw::collective::{self, Team};

use crate::arguments::{Checked, bad_rank};
use crate::{Array, Class, CommHandle, Data, Error, Mpi, Parts, Result};

/// A buffer with a part for each rank, as the program describes it.
pub trait Divided {
    /// Checks it for a communicator of `ranks` ranks.
    fn divide<'a>(&self, mpi: &'a Mpi, ranks: u32) -> Result<CheckedParts<'a>>;

    /// Whether it is `MPI_IN_PLACE`.
    fn is_in_place(&self) -> bool;
}

/// A buffer with a part for each rank, which has been checked.
pub struct CheckedParts<'a> {
    /// The first part if they are equal, and else the origin of the displacements.
    first: Checked<'a>,
    /// The offset in bytes and the count of each part, unless they are equal.
    listed: Option<Vec<(isize, usize)>>,
}

impl Divided for Data {
    fn divide<'a>(&self, mpi: &'a Mpi, ranks: u32) -> Result<CheckedParts<'a>> {
        let first = self.check(mpi)?;
        self.check_span(&first.definition, 0, first.count.saturating_mul(ranks as usize))?;
        Ok(CheckedParts { first, listed: None })
    }

    fn is_in_place(&self) -> bool {
        Data::is_in_place(self)
    }
}

impl<C: Array, D: Array> Divided for Parts<C, D> {
    fn divide<'a>(&self, mpi: &'a Mpi, ranks: u32) -> Result<CheckedParts<'a>> {
        let origin = self.origin();
        let first = origin.check(mpi)?;
        let part = |(i, (&count, &displacement)): (usize, (&C::Item, &D::Item))| {
            let (count, displacement): (i64, i64) = (count.into(), displacement.into());
            let name = format_args!("{}[{i}]", self.names.count);
            let count =
                count.try_into().map_err(|_| Error::argument(Class::Count, name, count, "0 or more"))?;
            let Some(offset) = first.layout().extent().checked_mul(displacement as isize) else {
                return Err(Error::argument(
                    Class::Arg,
                    format_args!("displacement {i}"),
                    displacement,
                    "within memory",
                ));
            };
            origin.check_span(&first.definition, offset, count).map(|()| (offset, count))
        };
        let parts = self.counts.first(ranks as usize)?.iter().zip(self.displacements.first(ranks as usize)?);
        let listed = parts.enumerate().map(part).collect::<Result<_>>()?;
        Ok(CheckedParts { first, listed: Some(listed) })
    }

    fn is_in_place(&self) -> bool {
        self.origin().is_in_place()
    }
}

impl CheckedParts<'_> {
    /// The parts as a team takes them. `list` is room for them, if they need any.
    fn parts<'a>(&'a self, list: &'a mut Vec<Buffer<'a>>) -> collective::Parts<'a> {
        let Some(listed) = &self.listed else { return collective::Parts::Equal(self.first.buffer()) };
        list.extend(listed.iter().map(|&(offset, count)| self.first.part(offset, count)));
        collective::Parts::Listed(list)
    }
}

#[inline]
fn check_root(team: &Team, root: i32) -> Result<u32> {
    if (root as u32) < team.size() {
        Ok(root as u32)
    } else {
        Err(bad_rank(Class::Root, "root", root, team.size()))
    }
}

/// Checks a buffer, unless it is `MPI_IN_PLACE` where that is `allowed`.
#[inline(always)]
fn unless_in_place<'a>(mpi: &'a Mpi, data: &Data, allowed: bool) -> Result<Option<Checked<'a>>> {
    if allowed && data.is_in_place() { Ok(None) } else { data.check(mpi).map(Some) }
}

/// Refuses an input and an output that begin at the same byte.
#[inline(always)]
fn check_apart(input: Option<&Checked>, output: &Checked) -> Result<()> {
    #[cold]
    fn aliased() -> Error {
        Error::new(Class::Buffer, "the input and the output are the same memory; pass MPI_IN_PLACE for one")
    }
    if input.is_some_and(|input| input.begins_with(output)) { Err(aliased()) } else { Ok(()) }
}

/// `MPI_Barrier`
#[inline]
pub fn barrier(mpi: &Mpi, comm: CommHandle) -> Result<()> {
    mpi.with_team(comm, |team| Ok(team.barrier(&mpi.runtime)?))
}

/// `MPI_Bcast`
pub fn bcast(mpi: &Mpi, buffer: Data, root: i32, comm: CommHandle) -> Result<()> {
    mpi.with_team(comm, |team| {
        Ok(team.broadcast(&mpi.runtime, buffer.check(mpi)?.buffer(), check_root(team, root)?)?)
    })
}

/// `MPI_Gather` and `MPI_Gatherv`
pub fn gather(mpi: &Mpi, send: Data, receive: impl Divided, root: i32, comm: CommHandle) -> Result<()> {
    rooted(mpi, &send, &receive, root, comm, |team, own, all, root| team.gather(&mpi.runtime, own, all, root))
}

/// `MPI_Scatter` and `MPI_Scatterv`
pub fn scatter(mpi: &Mpi, send: impl Divided, receive: Data, root: i32, comm: CommHandle) -> Result<()> {
    rooted(mpi, &receive, &send, root, comm, |team, own, all, root| {
        team.scatter(&mpi.runtime, all, own, root)
    })
}

/// Runs a collective between each rank's `own` buffer and the root's buffer of `all` parts.
fn rooted(
    mpi: &Mpi,
    own: &Data,
    all: &dyn Divided,
    root: i32,
    comm: CommHandle,
    run: impl FnOnce(&Team, Option<Buffer>, Option<collective::Parts>, u32) -> canele_base::Result<()>,
) -> Result<()> {
    mpi.with_team(comm, |team| {
        let root = check_root(team, root)?;
        let own = unless_in_place(mpi, own, root == team.index())?;
        let all = (root == team.index()).then(|| all.divide(mpi, team.size())).transpose()?;
        all.as_ref().map_or(Ok(()), |all| check_apart(own.as_ref(), &all.first))?;
        let mut list = Vec::new();
        Ok(run(team, own.as_ref().map(Checked::buffer), all.as_ref().map(|all| all.parts(&mut list)), root)?)
    })
}

/// `MPI_Allgather` and `MPI_Allgatherv`
pub fn allgather(mpi: &Mpi, send: Data, receive: impl Divided, comm: CommHandle) -> Result<()> {
    mpi.with_team(comm, |team| {
        let (own, all) = (unless_in_place(mpi, &send, true)?, receive.divide(mpi, team.size())?);
        check_apart(own.as_ref(), &all.first)?;
        Ok(team.allgather(&mpi.runtime, own.as_ref().map(Checked::buffer), all.parts(&mut Vec::new()))?)
    })
}

/// `MPI_Alltoall` and `MPI_Alltoallv`
pub fn alltoall(mpi: &Mpi, send: impl Divided, receive: impl Divided, comm: CommHandle) -> Result<()> {
    mpi.with_team(comm, |team| {
        let input = (!send.is_in_place()).then(|| send.divide(mpi, team.size())).transpose()?;
        let output = receive.divide(mpi, team.size())?;
        check_apart(input.as_ref().map(|input| &input.first), &output.first)?;
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let input = input.as_ref().map(|input| input.parts(&mut inputs));
        Ok(team.alltoall(&mpi.runtime, input, output.parts(&mut outputs))?)
    })
}

pub use {allgather as allgatherv, alltoall as alltoallv, gather as gatherv, scatter as scatterv};
