//! Each of three ranks must be given a job and a tile. Rank 0 is no recipient of the multicast, so it posts its own.

const WORK: u32 = 1;
const TILE: u32 = 2;

fn main() -> canele::Result<()> {
    canele::run(|world| {
        let (queue, jobs) = std::sync::mpsc::channel();
        let (job, worker, tile, mut other_tile) = ([7_u64], (world.rank() + 1) % 3, [1.5; 4], [0.0; 4]);
        world.scope(|own| {
            if world.rank() == 0 {
                own.post(&tile, 0, TILE, 0)?;
            }
            Ok::<(), canele::Error>(())
        })?;
        // The manual's lines.
        let (from, job) = loop {
            world.scope(|scope| scope.post(&job, world.rank(), TILE + 1, 0)?.wait())?;
            if let Ok(given) = jobs.try_recv() {
                break given;
            }
        };
        assert_eq!((from, job?, other_tile), ((world.rank() + 2) % 3, vec![7], tile));
        world.barrier()
    })
}
