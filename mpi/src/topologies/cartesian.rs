//! Cartesian topologies. Ranks fill a grid in row-major order and are never reordered.

use std::sync::Arc;

use super::{Neighbours, Shape, Topology, balance, check_least, find};
use crate::arguments::bad_rank;
use crate::communicators::{comm_rank, comm_size, require_intra, split};
use crate::constants::{PROC_NULL, UNDEFINED};
use crate::{Array, Class, CommHandle, Error, Mpi, Result};

/// A grid whose size is that of its communicator.
pub(super) struct Cartesian(Vec<Axis>);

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
        check_least(dims, "dims", 1, Class::Dims)?;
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

    /// The rank that is `step` away from `rank` along an axis.
    fn shifted(&self, rank: i32, direction: usize, step: i64) -> i32 {
        let mut coordinates = self.coordinates(rank);
        self.0[direction].wrapped(i64::from(coordinates[direction]) + step).map_or(PROC_NULL, |coordinate| {
            coordinates[direction] = coordinate;
            self.rank(&coordinates)
        })
    }

    /// The topology of the process that has `rank` in the grid.
    fn seen_from(self, rank: i32) -> Topology {
        let around = |direction| [-1, 1].map(|step| self.shifted(rank, direction, step));
        let sources: Vec<_> = (0..self.0.len()).flat_map(around).collect();
        let neighbours = Neighbours { destinations: sources.clone(), sources, is_cartesian: true };
        Topology { shape: Shape::Cartesian(Arc::new(self)), neighbours: Arc::new(neighbours) }
    }

    /// The part of an output array that has one entry for each axis.
    fn room<'a>(&self, array: &'a mut [i32]) -> Result<&'a mut [i32]> {
        let (maxdims, ndims) = (array.len() as i64, self.0.len());
        let short = || Error::argument(Class::Arg, "maxdims", maxdims, format_args!("{ndims} or more"));
        array.get_mut(..ndims).ok_or_else(short)
    }
}

fn grid(mpi: &Mpi, comm: CommHandle) -> Result<Arc<Cartesian>> {
    find(mpi, comm, "Cartesian topology; see MPI_Cart_create", |topology| match &topology.shape {
        Shape::Cartesian(grid) => Some(grid.clone()),
        _ => None,
    })
}

/// `MPI_Dims_create`
pub fn dims_create(_: &Mpi, nnodes: i32, dims: &mut [i32]) -> Result<()> {
    if nnodes < 1 {
        return Err(Error::argument(Class::Arg, "nnodes", nnodes, "1 or more"));
    }
    check_least(dims, "dims", 0, Class::Dims)?;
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
    require_intra(mpi, comm)?;
    let (grid, rank) = (Cartesian::new(dims, periods, comm_size(mpi, comm)?)?, comm_rank(mpi, comm)?);
    let topology = (rank < grid.size()).then(|| grid.seen_from(rank));
    split(mpi, comm, topology.as_ref().map(|_| 0), 0, topology)
}

/// `MPI_Cart_map`
pub fn cart_map(mpi: &Mpi, comm: CommHandle, dims: &[i32], periods: &[i32]) -> Result<i32> {
    require_intra(mpi, comm)?;
    let (grid, rank) = (Cartesian::new(dims, periods, comm_size(mpi, comm)?)?, comm_rank(mpi, comm)?);
    Ok(if rank < grid.size() { rank } else { UNDEFINED })
}

/// `MPI_Cart_sub`
pub fn cart_sub(mpi: &Mpi, comm: CommHandle, remain_dims: impl Array<Item = i32>) -> Result<CommHandle> {
    let grid = grid(mpi, comm)?;
    let mut corner = grid.coordinates(comm_rank(mpi, comm)?);
    let (mut kept, mut position) = (Cartesian(Vec::new()), Vec::new());
    for (i, _) in remain_dims.first(corner.len())?.iter().enumerate().filter(|(_, remains)| **remains != 0) {
        position.push(std::mem::take(&mut corner[i]));
        kept.0.push(grid.0[i]);
    }
    let rank = kept.rank(&position);
    split(mpi, comm, Some(grid.rank(&corner) as u32), 0, Some(kept.seen_from(rank)))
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
            let allowed = format!("from 0 to {}, as that dimension is not periodic", axis.length - 1);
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
    if direction as usize >= grid.0.len() {
        let allowed = format!("0 or more, and less than the number of dimensions, {}", grid.0.len());
        return Err(Error::argument(Class::Arg, "direction", direction, allowed));
    }
    let rank = comm_rank(mpi, comm)?;
    let neighbour = |step| grid.shifted(rank, direction as usize, step);
    Ok((neighbour(-i64::from(disp)), neighbour(disp.into())))
}
