//! The collectives that move data. A communicator's [`Team`] runs them; this module checks the arguments
//! that matter at this rank, and no others. Each function serves all three [`Form`]s of its call.

pub mod forms;
pub mod neighbourhoods;
pub mod operations;
pub mod parts;
pub mod reductions;

use canele::raw::Buffer;
use canele::raw::collective::{self, Collective, Root, Team};
use forms::Form;
use parts::{CheckedParts, Divided};

use crate::arguments::{Checked, bad_rank};
use crate::constants::{PROC_NULL, ROOT};
use crate::{Class, CommHandle, Data, Error, Mpi, Result};

/// The root, which is [`Root::This`] if it is this process. `None` for a process that takes no part.
#[inline(always)]
fn check_root(team: &Team, root: i32) -> Result<Option<Root>> {
    let is_member = (root as u32) < team.size();
    match root {
        _ if is_member && !team.is_inter() && root as u32 == team.index() => Ok(Some(Root::This)),
        _ if is_member => Ok(Some(Root::Member(root as u32))),
        _ if !team.is_inter() => Err(bad_rank(Class::Root, "root", root, team.size())),
        ROOT => Ok(Some(Root::This)),
        PROC_NULL => Ok(None),
        _ => {
            let allowed =
                format!("MPI_ROOT, MPI_PROC_NULL, or from 0 to {} in the remote group", team.size() - 1);
            Err(Error::argument(Class::Root, "root", root, allowed))
        }
    }
}

/// Checks a buffer, unless it is `MPI_IN_PLACE`, which no inter-communicator allows.
#[inline(always)]
fn unless_in_place<'a>(mpi: &'a Mpi, team: &Team, data: &Data) -> Result<Option<Checked<'a>>> {
    if data.is_in_place() && !team.is_inter() { Ok(None) } else { data.check(mpi).map(Some) }
}

/// Refuses an input and an output that begin at the same byte.
#[inline(always)]
fn check_apart(input: Option<&Checked>, output: Option<&Checked>) -> Result<()> {
    #[cold]
    fn aliased() -> Error {
        Error::new(Class::Buffer, "the input and the output are the same memory; pass MPI_IN_PLACE for one")
    }
    if input.zip(output).is_some_and(|(input, output)| input.begins_with(output)) {
        Err(aliased())
    } else {
        Ok(())
    }
}

/// Performs a call in which this process takes no part, but which has its place in the order of calls.
#[inline(never)]
fn stand_by<F: Form>(mpi: &Mpi, comm: CommHandle, team: &Team, form: F) -> Result<F::Output> {
    form.perform(mpi, comm, Collective::bystander(team), None)
}

/// `MPI_Barrier`
#[inline]
pub fn barrier<F: Form>(mpi: &Mpi, comm: CommHandle, form: F) -> Result<F::Output> {
    mpi.with_team(comm, |team| form.perform(mpi, comm, Collective::barrier(team), None))
}

/// `MPI_Bcast`
pub fn bcast<F: Form>(mpi: &Mpi, buffer: Data, root: i32, comm: CommHandle, form: F) -> Result<F::Output> {
    mpi.with_team(comm, |team| {
        let Some(root) = check_root(team, root)? else { return stand_by(mpi, comm, team, form) };
        form.perform(mpi, comm, Collective::broadcast(team, buffer.check(mpi)?.buffer(), root)?, None)
    })
}

/// `MPI_Gather` and `MPI_Gatherv`
pub fn gather<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: impl Divided,
    root: i32,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    rooted(mpi, send, receive, root, comm, form, |team, own, all, equal, root| {
        Collective::gather(team, own, all, equal, root)
    })
}

/// `MPI_Scatter` and `MPI_Scatterv`
pub fn scatter<F: Form>(
    mpi: &Mpi,
    send: impl Divided,
    receive: Data,
    root: i32,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    rooted(mpi, receive, send, root, comm, form, |team, own, all, equal, root| {
        Collective::scatter(team, own, all, equal, root)
    })
}

/// Performs a collective between each rank's `own` buffer and the root's buffer of `all` parts.
fn rooted<D: Divided, F: Form>(
    mpi: &Mpi,
    own: Data,
    all: D,
    root: i32,
    comm: CommHandle,
    form: F,
    describe: impl for<'a> FnOnce(
        &'a Team,
        Option<Buffer<'a>>,
        Option<collective::Parts<'a>>,
        bool,
        Root,
    ) -> canele_base::Result<Collective<'a>>,
) -> Result<F::Output> {
    mpi.with_team(comm, |team| {
        let Some(root) = check_root(team, root)? else { return stand_by(mpi, comm, team, form) };
        let (own, all) = match root {
            Root::Member(_) => (Some(own.check(mpi)?), None),
            Root::This if team.is_inter() => (None, Some(all.divide(mpi, team.size())?)),
            Root::This => (unless_in_place(mpi, team, &own)?, Some(all.divide(mpi, team.size())?)),
        };
        check_apart(own.as_ref(), all.as_ref().and_then(CheckedParts::first))?;
        let mut list = Vec::new();
        let (own, all) = (own.as_ref().map(Checked::buffer), all.as_ref().map(|all| all.parts(&mut list)));
        form.perform(mpi, comm, describe(team, own, all, D::IS_EQUAL, root)?, None)
    })
}

/// `MPI_Allgather` and `MPI_Allgatherv`
pub fn allgather<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: impl Divided,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    mpi.with_team(comm, |team| {
        let (own, all) = (unless_in_place(mpi, team, &send)?, receive.divide(mpi, team.size())?);
        check_apart(own.as_ref(), all.first())?;
        let (own, mut list) = (own.as_ref().map(Checked::buffer), Vec::new());
        form.perform(mpi, comm, Collective::allgather(team, own, all.parts(&mut list))?, None)
    })
}

/// `MPI_Alltoall`, `MPI_Alltoallv` and `MPI_Alltoallw`
pub fn alltoall<F: Form>(
    mpi: &Mpi,
    send: impl Divided,
    receive: impl Divided,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    mpi.with_team(comm, |team| {
        let is_apart = !send.is_in_place() || team.is_inter();
        let input = is_apart.then(|| send.divide(mpi, team.size())).transpose()?;
        let output = receive.divide(mpi, team.size())?;
        check_apart(input.as_ref().and_then(CheckedParts::first), output.first())?;
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let (input, output) =
            (input.as_ref().map(|input| input.parts(&mut inputs)), output.parts(&mut outputs));
        form.perform(mpi, comm, Collective::alltoall(&mpi.runtime, team, input, output)?, None)
    })
}

pub use {
    allgather as allgatherv, alltoall as alltoallv, alltoall as alltoallw, gather as gatherv,
    scatter as scatterv,
};
