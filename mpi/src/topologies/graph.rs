//! Graph topologies, in which every process knows every edge. Edges may repeat, and may be loops.

use std::sync::Arc;

use super::{Neighbours, Shape, Topology, check_ranks, fill, find};
use crate::arguments::bad_rank;
use crate::communicators::{comm_rank, comm_size, require_intra, split};
use crate::constants::UNDEFINED;
use crate::{Array, Class, CommHandle, Error, Mpi, Result};

pub(super) struct Graph {
    /// Where the edges of each node end.
    index: Vec<i32>,
    edges: Vec<i32>,
}

impl Graph {
    /// Checks a graph whose nodes are the first ranks of `comm`.
    fn new(mpi: &Mpi, comm: CommHandle, index: &[i32], edges: impl Array<Item = i32>) -> Result<Self> {
        require_intra(mpi, comm)?;
        let (nodes, size) = (index.len() as i32, comm_size(mpi, comm)?);
        if nodes > size {
            let allowed = format_args!("at most the communicator's size, {size}");
            return Err(Error::argument(Class::Arg, "nnodes", nodes, allowed));
        }
        let count = index.iter().enumerate().try_fold(0, |least, (i, &end)| {
            let early = || {
                Error::argument(Class::Arg, format_args!("index[{i}]"), end, format_args!("{least} or more"))
            };
            if end < least { Err(early()) } else { Ok(end) }
        })?;
        let edges = edges.first(count as usize)?;
        check_ranks(edges, "edges", nodes)?;
        Ok(Self { index: index.into(), edges: edges.into() })
    }

    fn neighbours(&self, rank: i32) -> Result<&[i32]> {
        let Some(&end) = self.index.get(rank as usize) else {
            return Err(bad_rank(Class::Rank, "rank", rank, self.index.len() as u32));
        };
        let start = self.index[..rank as usize].last().map_or(0, |&start| start);
        Ok(&self.edges[start as usize..end as usize])
    }
}

fn graph(mpi: &Mpi, comm: CommHandle) -> Result<Arc<Graph>> {
    find(mpi, comm, "graph topology; see MPI_Graph_create", |topology| match &topology.shape {
        Shape::Graph(graph) => Some(graph.clone()),
        _ => None,
    })
}

/// `MPI_Graph_create`
pub fn graph_create(
    mpi: &Mpi,
    comm: CommHandle,
    index: &[i32],
    edges: impl Array<Item = i32>,
    _reorder: bool,
) -> Result<CommHandle> {
    let graph = Graph::new(mpi, comm, index, edges)?;
    let topology = graph.neighbours(comm_rank(mpi, comm)?).ok().map(Vec::from).map(|sources| {
        let neighbours = Neighbours { destinations: sources.clone(), sources, is_cartesian: false };
        Topology { shape: Shape::Graph(Arc::new(graph)), neighbours: Arc::new(neighbours) }
    });
    split(mpi, comm, topology.as_ref().map(|_| 0), 0, topology)
}

/// `MPI_Graph_map`
pub fn graph_map(mpi: &Mpi, comm: CommHandle, index: &[i32], edges: impl Array<Item = i32>) -> Result<i32> {
    let (graph, rank) = (Graph::new(mpi, comm, index, edges)?, comm_rank(mpi, comm)?);
    Ok(if (rank as usize) < graph.index.len() { rank } else { UNDEFINED })
}

/// `MPI_Graphdims_get`
pub fn graphdims_get(mpi: &Mpi, comm: CommHandle) -> Result<(i32, i32)> {
    graph(mpi, comm).map(|graph| (graph.index.len() as i32, graph.edges.len() as i32))
}

/// `MPI_Graph_get`
pub fn graph_get(mpi: &Mpi, comm: CommHandle, index: &mut [i32], edges: &mut [i32]) -> Result<()> {
    let graph = graph(mpi, comm)?;
    fill(index, &graph.index);
    fill(edges, &graph.edges);
    Ok(())
}

/// `MPI_Graph_neighbors_count`
pub fn graph_neighbors_count(mpi: &Mpi, comm: CommHandle, rank: i32) -> Result<i32> {
    Ok(graph(mpi, comm)?.neighbours(rank)?.len() as i32)
}

/// `MPI_Graph_neighbors`
pub fn graph_neighbors(mpi: &Mpi, comm: CommHandle, rank: i32, neighbors: &mut [i32]) -> Result<()> {
    fill(neighbors, graph(mpi, comm)?.neighbours(rank)?);
    Ok(())
}
