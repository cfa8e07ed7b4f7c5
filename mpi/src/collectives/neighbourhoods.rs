//! The collectives in which each process deals with its neighbours in a topology.

use canele::raw::collective::{Collective, Neighbours, Team};

use super::check_apart;
use super::forms::Form;
use super::parts::Divided;
use crate::{CommHandle, Data, Mpi, Result, topologies};

fn with_neighbours<T>(
    mpi: &Mpi,
    comm: CommHandle,
    run: impl FnOnce(&Team, Neighbours) -> Result<T>,
) -> Result<T> {
    let found = topologies::neighbours(mpi, comm)?;
    let neighbours = Neighbours {
        sources: &found.sources,
        destinations: &found.destinations,
        is_grid: found.is_cartesian,
    };
    mpi.with_team(comm, |team| run(team, neighbours))
}

/// `MPI_Neighbor_allgather` and `MPI_Neighbor_allgatherv`
pub fn neighbor_allgather<F: Form>(
    mpi: &Mpi,
    send: Data,
    receive: impl Divided,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    with_neighbours(mpi, comm, |team, neighbours| {
        let own = if neighbours.destinations.is_empty() { send.unused() } else { send }.check(mpi)?;
        let (all, mut list) = (receive.divide(mpi, neighbours.sources.len() as u32)?, Vec::new());
        check_apart(Some(&own), all.first())?;
        let collective =
            Collective::neighbour_allgather(team, neighbours, own.buffer(), all.parts(&mut list))?;
        form.perform(mpi, comm, collective, None)
    })
}

/// `MPI_Neighbor_alltoall`, `MPI_Neighbor_alltoallv` and `MPI_Neighbor_alltoallw`
pub fn neighbor_alltoall<F: Form>(
    mpi: &Mpi,
    send: impl Divided,
    receive: impl Divided,
    comm: CommHandle,
    form: F,
) -> Result<F::Output> {
    with_neighbours(mpi, comm, |team, neighbours| {
        let input = send.divide(mpi, neighbours.destinations.len() as u32)?;
        let output = receive.divide(mpi, neighbours.sources.len() as u32)?;
        check_apart(input.first(), output.first())?;
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let (input, output) = (input.parts(&mut inputs), output.parts(&mut outputs));
        form.perform(mpi, comm, Collective::neighbour_alltoall(team, neighbours, input, output)?, None)
    })
}

pub use {
    neighbor_allgather as neighbor_allgatherv, neighbor_alltoall as neighbor_alltoallv,
    neighbor_alltoall as neighbor_alltoallw,
};
