//! Distributed graph topologies, in which a process knows only its own edges.

use std::sync::Arc;

use super::{Neighbours, Shape, Topology, check_least, check_ranks, fill, find};
use crate::communicators::{comm_rank, comm_size, duplicate_as, hints, require_intra};
use crate::info::Info;
use crate::{Array, Class, CommHandle, Error, InfoHandle, Mpi, OutArray, Result};

/// The address that `MPI_UNWEIGHTED` holds.
pub const UNWEIGHTED: usize = 10;
/// The address that `MPI_WEIGHTS_EMPTY` holds.
pub const WEIGHTS_EMPTY: usize = 11;

/// An argument that gives or takes the weights of edges.
pub enum Weights<A> {
    /// `MPI_UNWEIGHTED`
    Unweighted,
    /// `MPI_WEIGHTS_EMPTY`
    Empty,
    /// An array.
    Listed(A),
}

impl<A: Array<Item = i32>> Weights<A> {
    /// The weights of so many edges, unless they have none.
    fn checked(&self, edges: usize, argument: &str) -> Result<Option<Vec<i32>>> {
        let weights = match self {
            Self::Unweighted => return Ok(None),
            Self::Empty if edges == 0 => &[],
            Self::Empty => {
                let message =
                    format!("{argument} is MPI_WEIGHTS_EMPTY, but there are {edges} edges to weigh");
                return Err(Error::new(Class::Arg, message));
            }
            Self::Listed(array) => array.first(edges)?,
        };
        check_least(weights, argument, 0, Class::Arg).map(|()| Some(weights.into()))
    }
}

fn make(
    mpi: &Mpi,
    comm: CommHandle,
    given: &Info,
    [sources, destinations]: [Vec<i32>; 2],
    weights: Option<[Vec<i32>; 2]>,
) -> Result<CommHandle> {
    let neighbours = Arc::new(Neighbours { sources, destinations, is_cartesian: false });
    let topology = Topology { shape: Shape::Distributed(weights.map(Arc::new)), neighbours };
    let child = duplicate_as(mpi, comm, topology)?;
    hints::give(mpi, child, given).map(|()| child)
}

/// `MPI_Dist_graph_create_adjacent`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn dist_graph_create_adjacent(
    mpi: &Mpi,
    comm: CommHandle,
    sources: &[i32],
    sourceweights: Weights<impl Array<Item = i32>>,
    destinations: &[i32],
    destweights: Weights<impl Array<Item = i32>>,
    info: InfoHandle,
    _reorder: bool,
) -> Result<CommHandle> {
    require_intra(mpi, comm)?;
    let given = mpi.info(info)?;
    check_ranks(sources, "sources", comm_size(mpi, comm)?)?;
    check_ranks(destinations, "destinations", comm_size(mpi, comm)?)?;
    let incoming = sourceweights.checked(sources.len(), "sourceweights")?;
    let outgoing = destweights.checked(destinations.len(), "destweights")?;
    if incoming.is_some() != outgoing.is_some() {
        let message = "only one of sourceweights and destweights is MPI_UNWEIGHTED; both must be, or neither";
        return Err(Error::new(Class::Arg, message));
    }
    make(mpi, comm, &given, [sources.into(), destinations.into()], incoming.zip(outgoing).map(Into::into))
}

/// `MPI_Dist_graph_create`. Both ends of an edge list it by the rank that gave it, and then by its place there,
/// so repeated edges pair up in order.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn dist_graph_create(
    mpi: &Mpi,
    comm: CommHandle,
    sources: &[i32],
    degrees: &[i32],
    destinations: impl Array<Item = i32>,
    weights: Weights<impl Array<Item = i32>>,
    info: InfoHandle,
    _reorder: bool,
) -> Result<CommHandle> {
    require_intra(mpi, comm)?;
    let given = mpi.info(info)?;
    let (giver, size) = (comm_rank(mpi, comm)?, comm_size(mpi, comm)?);
    check_ranks(sources, "sources", size)?;
    check_least(degrees, "degrees", 0, Class::Arg)?;
    let destinations = destinations.first(degrees.iter().map(|&degree| degree as usize).sum())?;
    check_ranks(destinations, "destinations", size)?;
    let weights = weights.checked(destinations.len(), "weights")?;

    let tails = sources.iter().zip(degrees).flat_map(|(&source, &degree)| (0..degree).map(move |_| source));
    let letters = tails.zip(destinations).enumerate().flat_map(|(place, (tail, &head))| {
        let weight = weights.as_ref().map_or(0, |weights| weights[place]);
        let letter = |list: usize, neighbour| (giver, place, list, neighbour, weight);
        [(head as u32, letter(0, tail)), (tail as u32, letter(1, head))]
    });
    let meeting = mpi.read_team(comm, |team| Ok(team.meeting()))?;
    let mut own = mpi.runtime.block_on(meeting.deliver(&mpi.runtime, letters.collect()))?;
    own.sort_unstable();

    let [mut neighbours, mut own_weights] = <[[Vec<i32>; 2]; 2]>::default();
    for (_, _, list, neighbour, weight) in own {
        neighbours[list].push(neighbour);
        own_weights[list].push(weight);
    }
    make(mpi, comm, &given, neighbours, weights.map(|_| own_weights))
}

/// A process's neighbours, and their weights.
type Edges = (Arc<Neighbours>, Option<Arc<[Vec<i32>; 2]>>);

fn edges(mpi: &Mpi, comm: CommHandle) -> Result<Edges> {
    let wanted = "distributed graph topology; see MPI_Dist_graph_create";
    find(mpi, comm, wanted, |topology| match &topology.shape {
        Shape::Distributed(weights) => Some((topology.neighbours.clone(), weights.clone())),
        _ => None,
    })
}

/// `MPI_Dist_graph_neighbors_count`
pub fn dist_graph_neighbors_count(mpi: &Mpi, comm: CommHandle) -> Result<(i32, i32, bool)> {
    let (neighbours, weights) = edges(mpi, comm)?;
    Ok((neighbours.sources.len() as i32, neighbours.destinations.len() as i32, weights.is_some()))
}

/// `MPI_Dist_graph_neighbors`
pub fn dist_graph_neighbors<A: OutArray<Item = i32>>(
    mpi: &Mpi,
    comm: CommHandle,
    sources: &mut [i32],
    sourceweights: Weights<A>,
    destinations: &mut [i32],
    destweights: Weights<A>,
) -> Result<()> {
    let (neighbours, weights) = edges(mpi, comm)?;
    let wanted = [(sourceweights, sources.len()), (destweights, destinations.len())];
    for ((array, room), weights) in wanted.into_iter().zip(weights.iter().flat_map(|weights| weights.iter()))
    {
        if let Weights::Listed(mut array) = array {
            fill(array.first(room.min(weights.len()))?, weights);
        }
    }
    fill(sources, &neighbours.sources);
    fill(destinations, &neighbours.destinations);
    Ok(())
}
