//! How well lr2's stages overlap, by the simulated time of a verbs device and of a GPU at each end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use canele::raw::{Address, Buffer, Mode, Route, simulation};
use canele_base::Settings;
use canele_gpu::Gpu;
use canele_gpu::simulated::Clocked;
use canele_transports::simulated::{Card, Cluster, Switch};
use fastrand::Rng;

use crate::support::{Job, at};

const LEN: usize = 16 << 20;
/// What a turn of both ranks' progress takes, in nanoseconds.
const TURN: u64 = 500;
/// What a device's copy takes besides its bytes.
const OVERHEAD: Duration = Duration::from_micros(2);

/// How long a message takes, given the bytes a second of the copy out, of the wire and of the copy in.
fn time(speeds: [f64; 3]) -> Duration {
    let nanoseconds = Arc::new(AtomicU64::new(0));
    let now = {
        let nanoseconds = nanoseconds.clone();
        move || Duration::from_nanos(nanoseconds.load(Relaxed))
    };
    let mut memories = [vec![0; LEN], vec![0; LEN]];
    let starts = memories.each_mut().map(|memory| memory.as_mut_ptr());
    let gpu = |rank| {
        let (start, bytes_per_second) = (starts[rank as usize] as usize, speeds[2 * rank as usize]);
        Gpu::from(Clocked {
            memory: start..start + LEN,
            overhead: OVERHEAD,
            bytes_per_second,
            clock: Box::new(now.clone()),
        })
    };
    let (settings, _) = Settings::parse([("NMAD_DRIVER", "iblr2")]).unwrap();
    let (switch, card) =
        (Switch::with_clock(1, Arc::new(now.clone())), Card { bandwidth: speeds[1], ..Card::default() });
    let links = Cluster::new(&switch, 2, &settings).join_all(card).unwrap();
    let job = Job(simulation::runtimes_over(links, &settings, gpu));

    // The first message also connects the ranks.
    let [_, warm] = [1, 2].map(|seed| {
        Rng::with_seed(seed).fill(&mut memories[0]);
        let began = now();
        // SAFETY: the memories are that long, and are left alone until both operations have ended.
        let [from, to] = memories
            .each_mut()
            .map(|memory| Buffer::bytes(unsafe { Address::new(memory.as_mut_ptr()) }, LEN));
        let receive = job.rank(1).lock().start_receive(to, at(0, 0).into()).unwrap();
        let send = job.rank(0).lock().start_send(from, at(1, 0), Mode::Standard).unwrap();
        let [status, _] = [(1, receive), (0, send)].map(|(rank, request)| {
            job.until(|| {
                nanoseconds.fetch_add(TURN, Relaxed);
                job.rank(rank).lock().take(request)
            })
        });
        assert_eq!((status.route, status.error), (Route::Staged, None));
        assert!(memories[0] == memories[1]);
        now() - began
    });
    warm
}

#[test]
fn lr2_moves_a_device_message_nearly_as_fast_as_its_slowest_stage() {
    for gigabytes in
        [[12.5, 12.5, 12.5], [25.0, 12.5, 25.0], [6.0, 25.0, 12.0], [25.0, 25.0, 12.0], [12.0, 3.0, 12.0]]
    {
        let speeds = gigabytes.map(|each| each * 1e9);
        let slowest = LEN as f64 / speeds.into_iter().fold(f64::MAX, f64::min);
        let ratio = time(speeds).as_secs_f64() / slowest;
        println!("copy out, wire and copy in at {gigabytes:?} GB/s: {ratio:.3} times the slowest");
        assert!((1.0..=1.15).contains(&ratio), "{gigabytes:?}: {ratio}");
    }
}
