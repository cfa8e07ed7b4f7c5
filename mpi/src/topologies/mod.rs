//! Cartesian topologies. Ranks fill a grid in row-major order and are never reordered.

mod balance;

use std::sync::Arc;

use crate::arguments::bad_rank;
use crate::communicators::{comm_rank, comm_size, split};
use crate::constants::{CART, PROC_NULL, UNDEFINED};
use crate::{Array, Class, CommHandle, Error, Handle, Mpi, Result};

/// A grid whose size is that of its communicator.
pub(crate) struct Cartesian(Vec<Axis>);

#[derive(Clone, Copy)]
struct Axis {
    length: i32,
    periodic: bool,
}

impl Axis {
    /// The coordinate that `position` stands for, if it is on the axis or wraps round to it.
    fn wrapped(self, position: i64) -> Option<i32> {
        let length = i64::from(self.length);
        (self.periodic || (0..length).contains(&position)).then(|| position.rem_euclid(length) as i32)
    }
}

impl Cartesian {
    /// A grid of at most `processes` cells.
    fn new(dims: &[i32], periods: &[i32], processes: i32) -> Result<Self> {
        if let Some(i) = dims.iter().position(|&length| length < 1) {
            return Err(Error::argument(Class::Dims, format_args!("dims[{i}]"), dims[i], "1 or more"));
        }
        if dims
            .iter()
            .try_fold(1i32, |cells, &length| cells.checked_mul(length))
            .is_none_or(|n| n > processes)
        {
            let message =
                format!("dims is {dims:?}, a grid of more than the communicator's {processes} processes");
            return Err(Error::new(Class::Arg, message));
        }
        Ok(Self(
            dims.iter()
                .zip(periods)
                .map(|(&length, &period)| Axis { length, periodic: period != 0 })
                .collect(),
        ))
    }

    fn size(&self) -> i32 {
        self.0.iter().map(|axis| axis.length).product()
    }

    fn coordinates(&self, mut rank: i32) -> Vec<i32> {
        let mut coordinates = vec![0; self.0.len()];
        for (coordinate, axis) in coordinates.iter_mut().zip(&self.0).rev() {
            (rank, *coordinate) = (rank / axis.length, rank % axis.length);
        }
        coordinates
    }

    fn rank(&self, coordinates: &[i32]) -> i32 {
        self.0.iter().zip(coordinates).fold(0, |rank, (axis, coordinate)| rank * axis.length + coordinate)
    }

    /// The part of an output array that has one entry for each axis.
    fn room<'a>(&self, array: &'a mut [i32]) -> Result<&'a mut [i32]> {
        let (maxdims, ndims) = (array.len() as i64, self.0.len());
        let short = || Error::argument(Class::Arg, "maxdims", maxdims, format_args!("{ndims} or more"));
        array.get_mut(..ndims).ok_or_else(short)
    }
}

fn grid(mpi: &Mpi, comm: CommHandle) -> Result<Arc<Cartesian>> {
    mpi.objects().comms.get(comm, "comm")?.topology.clone().ok_or_else(|| {
        let comm = comm.describe();
        Error::new(
            Class::Topology,
            format!("comm is {comm}, which has no Cartesian topology; see MPI_Cart_create"),
        )
    })
}

/// `MPI_Dims_create`
pub fn dims_create(_: &Mpi, nnodes: i32, dims: &mut [i32]) -> Result<()> {
    if nnodes < 1 {
        return Err(Error::argument(Class::Arg, "nnodes", nnodes, "1 or more"));
    }
    if let Some(i) = dims.iter().position(|&length| length < 0) {
        return Err(Error::argument(Class::Dims, format_args!("dims[{i}]"), dims[i], "0 or more"));
    }
    let mut fixed = dims.iter().filter(|&&length| length > 0);
    let rest = fixed.try_fold(nnodes, |rest, length| (rest % length == 0).then(|| rest / length));
    match (rest, dims.iter().filter(|&&length| length == 0).count()) {
        (Some(1), 0) => Ok(()),
        (Some(rest), free @ 1..) => {
            let free =
                dims.iter_mut().filter(|length| **length == 0).zip(balance::factors(rest as u32, free));
            free.for_each(|(length, factor)| *length = factor as i32);
            Ok(())
        }
        _ => Err(Error::new(
            Class::Dims,
            format!("dims is {dims:?}, which cannot make a grid of {nnodes} nodes"),
        )),
    }
}

/// `MPI_Cart_create`
pub fn cart_create(
    mpi: &Mpi,
    comm: CommHandle,
    dims: &[i32],
    periods: &[i32],
    _reorder: bool,
) -> Result<CommHandle> {
    let grid = Cartesian::new(dims, periods, comm_size(mpi, comm)?)?;
    split(mpi, comm, (comm_rank(mpi, comm)? < grid.size()).then_some(0), 0, Some(grid))
}

/// `MPI_Cart_map`
pub fn cart_map(mpi: &Mpi, comm: CommHandle, dims: &[i32], periods: &[i32]) -> Result<i32> {
    let (grid, rank) = (Cartesian::new(dims, periods, comm_size(mpi, comm)?)?, comm_rank(mpi, comm)?);
    Ok(if rank < grid.size() { rank } else { UNDEFINED })
}

/// `MPI_Cart_sub`
pub fn cart_sub(mpi: &Mpi, comm: CommHandle, remain_dims: impl Array<Item = i32>) -> Result<CommHandle> {
    let grid = grid(mpi, comm)?;
    let mut corner = grid.coordinates(comm_rank(mpi, comm)?);
    let mut kept = Vec::new();
    for (i, _) in remain_dims.first(corner.len())?.iter().enumerate().filter(|(_, remains)| **remains != 0) {
        corner[i] = 0;
        kept.push(grid.0[i]);
    }
    split(mpi, comm, Some(grid.rank(&corner) as u32), 0, Some(Cartesian(kept)))
}

/// `MPI_Topo_test`
pub fn topo_test(mpi: &Mpi, comm: CommHandle) -> Result<i32> {
    Ok(if mpi.objects().comms.get(comm, "comm")?.topology.is_some() { CART } else { UNDEFINED })
}

/// `MPI_Cartdim_get`
pub fn cartdim_get(mpi: &Mpi, comm: CommHandle) -> Result<i32> {
    Ok(grid(mpi, comm)?.0.len() as i32)
}

/// `MPI_Cart_get`
pub fn cart_get(
    mpi: &Mpi,
    comm: CommHandle,
    dims: &mut [i32],
    periods: &mut [i32],
    coords: &mut [i32],
) -> Result<()> {
    cart_coords(mpi, comm, comm_rank(mpi, comm)?, coords)?;
    for ((length, period), axis) in dims.iter_mut().zip(periods).zip(&grid(mpi, comm)?.0) {
        (*length, *period) = (axis.length, axis.periodic.into());
    }
    Ok(())
}

/// `MPI_Cart_rank`
pub fn cart_rank(mpi: &Mpi, comm: CommHandle, coords: impl Array<Item = i32>) -> Result<i32> {
    let grid = grid(mpi, comm)?;
    let wrap = |(i, (axis, &position)): (usize, (&Axis, &i32))| {
        axis.wrapped(position.into()).ok_or_else(|| {
            let allowed = format_args!("from 0 to {}, as that dimension is not periodic", axis.length - 1);
            Error::argument(Class::Arg, format_args!("coords[{i}]"), position, allowed)
        })
    };
    let coordinates = grid.0.iter().zip(coords.first(grid.0.len())?).enumerate().map(wrap);
    Ok(grid.rank(&coordinates.collect::<Result<Vec<_>>>()?))
}

/// `MPI_Cart_coords`
pub fn cart_coords(mpi: &Mpi, comm: CommHandle, rank: i32, coords: &mut [i32]) -> Result<()> {
    let grid = grid(mpi, comm)?;
    if !(0..grid.size()).contains(&rank) {
        return Err(bad_rank(Class::Rank, "rank", rank, grid.size() as u32));
    }
    grid.room(coords)?.copy_from_slice(&grid.coordinates(rank));
    Ok(())
}

/// `MPI_Cart_shift`
pub fn cart_shift(mpi: &Mpi, comm: CommHandle, direction: i32, disp: i32) -> Result<(i32, i32)> {
    let grid = grid(mpi, comm)?;
    let Some(axis) = grid.0.get(direction as usize) else {
        let allowed = format_args!("0 or more, and less than the number of dimensions, {}", grid.0.len());
        return Err(Error::argument(Class::Arg, "direction", direction, allowed));
    };
    let mut coordinates = grid.coordinates(comm_rank(mpi, comm)?);
    let here = i64::from(coordinates[direction as usize]);
    let mut neighbour = |step: i64| {
        axis.wrapped(here + step).map_or(PROC_NULL, |coordinate| {
            coordinates[direction as usize] = coordinate;
            grid.rank(&coordinates)
        })
    };
    Ok((neighbour(-i64::from(disp)), neighbour(disp.into())))
}
