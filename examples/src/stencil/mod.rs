//! A 7-point stencil on a 3-D grid in GPU memory.
//!
//! Each rank has a box of the grid. Before each step, it swaps six faces with its neighbours, straight from
//! and into the GPU's memory: each face is a subarray, and the program packs nothing. The grid comes to the
//! host only at the end, to be compared with what one process computes alone.

mod block;
mod device;
mod twin;

use std::{array, env};

use canele::{Comm, Layout, Request, Split, Status, View, ViewMut};

use crate::Result;
use block::{Block, EDGE, Face, cells, index};
use device::{DeviceGrid, choose_gpu};

const STEPS: usize = 10;
const WHOLE: [usize; 3] = [EDGE; 3];

/// Runs one rank of the stencil. It fails if the answer is wrong.
pub fn run() -> Result<()> {
    // PSM2 does GPU Direct only for a GPU that is chosen before the start, when only the launcher knows the rank.
    let local_rank = ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"]
        .iter()
        .find_map(|name| env::var(name).ok()?.parse().ok());
    let early = local_rank.map(choose_gpu);
    canele::run(|world| {
        let gpu = early.unwrap_or_else(|| choose_gpu(world.rank()))?;
        let block = Block::new(world.rank(), world.size())?;
        let faces = block.faces()?;
        let halo =
            Split::new(faces.iter().map(|face| &face.boundary), faces.iter().map(|face| &face.ghosts))?;
        let mut grid = DeviceGrid::new(gpu, block.size, &initial_block(&block))?;

        if world.rank() == 0 {
            let [z, y, x] = block.ranks;
            println!(
                "A 7-point stencil on {EDGE} x {EDGE} x {EDGE} doubles, shared by {x} x {y} x {z} ranks"
            );
            println!("Rank 0 has its box on {}", grid.device());
        }
        for step in 0..STEPS {
            let arrivals = exchange(world, &faces, &halo, grid.view())?;
            if step == 0 && world.rank() == 0 {
                print_routes(world, &faces, &arrivals, grid.view().into())?;
            }
            grid.step()?;
        }
        check(world, &block, &grid.download()?)
    })
}

/// Fills the ghosts, and tells how each face came. A message's tag is the face that it leaves by.
fn exchange(
    world: &Comm,
    faces: &[Face],
    halo: &Split<f64>,
    grid: ViewMut<f64>,
) -> canele::Result<Vec<Status>> {
    let (boundaries, ghosts) = halo.apply(grid)?;
    world.scope(|scope| {
        let mut receives = Vec::new();
        for (((tag, face), boundary), ghosts) in (0..).zip(faces).zip(boundaries).zip(ghosts) {
            receives.push(scope.receive(ghosts, face.neighbour, tag ^ 1)?);
            scope.send(boundary, face.neighbour, tag)?;
        }
        receives.into_iter().map(Request::wait).collect()
    })
}

fn print_routes(world: &Comm, faces: &[Face], arrivals: &[Status], grid: View<f64>) -> Result<()> {
    for (face, &arrival) in faces.iter().zip(arrivals) {
        let route = world.explain(grid.select(&face.ghosts)?, arrival)?;
        println!("  face {} from rank {}: {route}", face.name, arrival.source);
    }
    Ok(())
}

/// Assembles the grid at rank 0, which compares every bit with its own answer.
fn check(world: &Comm, block: &Block, cells: &[f64]) -> Result<()> {
    const TAG: u32 = 6;
    let inner = Layout::subarray(block.padded(), block.size, [1; 3])?;
    let own = View::from(cells).select(&inner)?;
    if world.rank() != 0 {
        return Ok(world.send(own, 0, TAG)?);
    }
    let blocks = (0..world.size()).map(|rank| Block::new(rank, world.size())).collect::<Result<Vec<_>>>()?;
    let mut whole = vec![f64::NAN; EDGE.pow(3)];
    world.scope(|scope| {
        scope.send(own, 0, TAG)?;
        for (rank, block) in blocks.iter().enumerate() {
            let place = Layout::subarray(WHOLE, block.size, block.origin)?;
            world.receive(ViewMut::from(&mut whole).select(&place)?, rank, TAG)?;
        }
        Ok(())
    })?;
    let wrong = whole.iter().zip(alone()).filter(|(ours, right)| ours.to_bits() != right.to_bits()).count();
    if wrong > 0 {
        return Err(format!("after {STEPS} steps, {wrong} cells differ from one process's answer").into());
    }
    println!("After {STEPS} steps, all {} cells equal one process's answer", whole.len());
    Ok(())
}

/// The answer, from the host alone and with no ghosts.
fn alone() -> Vec<f64> {
    let step = |grid: Vec<f64>, _| {
        let mean = |[z, y, x]: [usize; 3]| {
            let (below, above) = (|n| (n + EDGE - 1) % EDGE, |n| (n + 1) % EDGE);
            let at = |z, y, x| grid[index([z, y, x], WHOLE)];
            let across_z = at(z, y, x) + at(below(z), y, x) + at(above(z), y, x);
            (across_z + at(z, below(y), x) + at(z, above(y), x) + at(z, y, below(x)) + at(z, y, above(x)))
                / 7.0
        };
        cells(WHOLE).map(mean).collect()
    };
    (0..STEPS).fold(cells(WHOLE).map(initial).collect(), step)
}

/// A block before the first step. Its ghosts are NaN, which spoils the answer if a face does not arrive.
fn initial_block(block: &Block) -> Vec<f64> {
    let mut padded = vec![f64::NAN; block.padded().iter().product()];
    for cell in cells(block.size) {
        let in_whole = array::from_fn(|axis| block.origin[axis] + cell[axis]);
        padded[index(cell.map(|n| n + 1), block.padded())] = initial(in_whole);
    }
    padded
}

/// Rough data, so that a cell in the wrong place shows.
fn initial(cell: [usize; 3]) -> f64 {
    (index(cell, WHOLE).pow(2) % 1009) as f64
}
