//! The shared-memory ring: its instructions on one core, and its latency and rate between two.
//!
//! The two ranks are threads of this process, each with its own mapping.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::{Arc, Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use canele_base::{Devices, Directory, Rank, Result, Settings};
use canele_transports::{Appetite, Header, Links};
use criterion::{BenchmarkId, SamplingMode, Throughput};
use parking_lot::Mutex;

fn main() {
    let mut criterion = canele_benches::brief();
    let mut group = criterion.benchmark_group("ring");
    group.sampling_mode(SamplingMode::Flat);
    for len in [8, 48, 64, 1 << 10, 16 << 10] {
        let (mut ends, id) = (End::pair(len), |name| BenchmarkId::new(name, len));
        group.throughput(Throughput::Bytes(len as u64));
        group.bench_function(id("one-core"), |bencher| {
            bencher.iter(|| {
                ends[0].send();
                ends[1].receive(1);
            });
        });
        if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            group.bench_function(id("one-way"), |bencher| {
                bencher.iter_custom(|trips| bounce(&mut ends, trips, 1) / 2)
            });
            group.bench_function(id("stream"), |bencher| {
                bencher.iter_custom(|packets| bounce(&mut ends, 1, packets))
            });
        }
    }
}

/// The time for `trips` bursts of packets from one end, each of which the other answers with one.
fn bounce([near, far]: &mut [End; 2], trips: u64, burst: u64) -> Duration {
    thread::scope(|scope| {
        scope.spawn(|| {
            far.send();
            for _ in 0..trips {
                far.receive(burst);
                far.send();
            }
        });
        near.receive(1);
        let began = Instant::now();
        for _ in 0..trips {
            (0..burst).for_each(|_| near.send());
            near.receive(1);
        }
        began.elapsed()
    })
}

/// Aligned, so that the two threads share no cache line but the ring's.
#[repr(align(128))]
struct End {
    links: Links,
    peer: Rank,
    outgoing: Vec<MaybeUninit<u8>>,
    incoming: Vec<u8>,
}

impl End {
    fn pair(len: usize) -> [Self; 2] {
        let (published, fence) = (&Arc::new(OnceLock::new()), &Arc::new(Barrier::new(2)));
        let join = move |rank| {
            let member = Member { rank, published: published.clone(), fence: fence.clone() };
            let mut links = Links::open(
                &(Arc::new(Mutex::new(member)) as _),
                &Settings::default(),
                Devices::Off,
                || None,
            )?;
            links.link(1 - rank).connect(1 - rank)?;
            Result::<_>::Ok(Self {
                links,
                peer: 1 - rank,
                outgoing: vec![MaybeUninit::new(1); len],
                incoming: vec![0; len],
            })
        };
        let ends =
            thread::scope(|scope| [0, 1].map(|rank| scope.spawn(move || join(rank))).map(|end| end.join()));
        ends.map(|end| end.unwrap().expect("shared memory"))
    }

    fn send(&mut self) {
        let (header, bytes) = (Header { kind: 0, narrow: 0, wide: 0 }, black_box(&self.outgoing));
        while !self.links.send(self.peer, header, bytes.len(), |room| room.copy_from_slice(bytes)) {}
    }

    fn receive(&mut self, mut packets: u64) {
        while packets > 0 {
            let polled = self.links.poll(|packet| {
                black_box(&mut self.incoming).copy_from_slice(packet.payload);
                packets -= 1;
                if packets == 0 { Appetite::Enough } else { Appetite::More }
            });
            polled.expect("the link holds");
        }
    }
}

/// One of two ranks, of which the first publishes one value.
struct Member {
    rank: Rank,
    published: Arc<OnceLock<String>>,
    fence: Arc<Barrier>,
}

impl Directory for Member {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> u32 {
        2
    }

    fn local_ranks(&self) -> &[Rank] {
        &[0, 1]
    }

    fn publish(&mut self, _: &str, value: &str) -> Result<()> {
        self.published.set(value.into()).expect("only one value is published");
        Ok(())
    }

    fn fence(&mut self) -> Result<()> {
        self.fence.wait();
        Ok(())
    }

    fn lookup(&mut self, _: Rank, _: &str) -> Result<String> {
        Ok(self.published.wait().clone())
    }
}
