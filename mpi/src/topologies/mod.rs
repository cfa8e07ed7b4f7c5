//! Virtual topologies. Ranks are never reordered.

mod balance;
pub mod cartesian;
pub mod distributed;
pub mod graph;

use std::sync::Arc;

use crate::arguments::bad_rank;
use crate::constants::{CART, DIST_GRAPH, GRAPH, UNDEFINED};
use crate::{Class, CommHandle, Error, Handle, Mpi, Result};

/// A communicator's topology, as this process sees it. It never changes.
pub(crate) struct Topology {
    shape: Shape,
    neighbours: Arc<Neighbours>,
}

enum Shape {
    Cartesian(Arc<cartesian::Cartesian>),
    Graph(Arc<graph::Graph>),
    /// The weights of the sources and of the destinations, if the graph has any.
    Distributed(Option<Arc<[Vec<i32>; 2]>>),
}

/// The ranks that this process receives from and sends to in a neighbourhood collective, in order.
pub(crate) struct Neighbours {
    pub sources: Vec<i32>,
    pub destinations: Vec<i32>,
    /// If so, both lists have the lower and then the upper neighbour along each axis, or `MPI_PROC_NULL`.
    pub is_cartesian: bool,
}

/// What `pick` takes from a communicator's topology. If that is nothing, the error says that it has no `wanted`.
fn find<T>(
    mpi: &Mpi,
    comm: CommHandle,
    wanted: &str,
    pick: impl FnOnce(&Topology) -> Option<T>,
) -> Result<T> {
    let found = mpi.objects().comms.get(comm, "comm")?.topology.as_deref().and_then(pick);
    found.ok_or_else(|| {
        Error::new(Class::Topology, format!("comm is {}, which has no {wanted}", comm.describe()))
    })
}

pub(crate) fn neighbours(mpi: &Mpi, comm: CommHandle) -> Result<Arc<Neighbours>> {
    let wanted = "topology; see MPI_Cart_create or MPI_Dist_graph_create_adjacent";
    find(mpi, comm, wanted, |topology| Some(topology.neighbours.clone()))
}

/// Checks that each element of the array `argument` is one of `size` ranks.
fn check_ranks(ranks: &[i32], argument: &str, size: i32) -> Result<()> {
    match ranks.iter().position(|rank| !(0..size).contains(rank)) {
        Some(i) => Err(bad_rank(Class::Rank, format_args!("{argument}[{i}]"), ranks[i], size as u32)),
        None => Ok(()),
    }
}

/// Checks that no element of the array `argument` is below `least`.
fn check_least(values: &[i32], argument: &str, least: i32, class: Class) -> Result<()> {
    let Some(i) = values.iter().position(|&value| value < least) else { return Ok(()) };
    Err(Error::argument(class, format_args!("{argument}[{i}]"), values[i], format_args!("{least} or more")))
}

/// Copies as many values as there is room for.
fn fill(room: &mut [i32], values: &[i32]) {
    room.iter_mut().zip(values).for_each(|(place, &value)| *place = value);
}

/// `MPI_Topo_test`
pub fn topo_test(mpi: &Mpi, comm: CommHandle) -> Result<i32> {
    Ok(match mpi.objects().comms.get(comm, "comm")?.topology.as_ref().map(|topology| &topology.shape) {
        Some(Shape::Cartesian(_)) => CART,
        Some(Shape::Graph(_)) => GRAPH,
        Some(Shape::Distributed(_)) => DIST_GRAPH,
        None => UNDEFINED,
    })
}
