//! The cost of one match, which must not grow with the number of receives or messages that wait.

use std::hint::black_box;

use canele::raw::matching::{Arrived, Posted};
use canele::raw::{Envelope, Pattern};
use criterion::{BenchmarkId, Throughput};

const SENDERS: u64 = 16;

/// Gives the pattern that takes the message of a number, and no other.
type Receive = fn(u64) -> Pattern;

fn main() {
    let mut criterion = canele_benches::brief();
    let cases: [(&str, bool, Receive); 3] =
        [("in-order", false, exact), ("shuffled", true, exact), ("wildcards", true, mixed)];
    for (name, is_shuffled, receive) in cases {
        let mut group = criterion.benchmark_group(format!("matching/{name}"));
        for depth in [1, 64, 4096, 262_144] {
            let mut order: Vec<u64> = (0..depth).collect();
            if is_shuffled {
                fastrand::Rng::with_seed(1).shuffle(&mut order);
            }
            let (mut posted, mut arrived) = (Posted::default(), Arrived::default());
            group.throughput(Throughput::Elements(depth));
            group.bench_function(BenchmarkId::new("expected", depth), |bencher| {
                bencher.iter(|| {
                    (0..depth).for_each(|number| posted.push(receive(number), number));
                    order.iter().for_each(|&number| assert_eq!(posted.take(&message(number)), Some(number)));
                });
            });
            group.bench_function(BenchmarkId::new("unexpected", depth), |bencher| {
                bencher.iter(|| {
                    (0..depth).for_each(|number| _ = arrived.push(message(number), number));
                    for &number in &order {
                        assert_eq!(arrived.take(&receive(number)).map(|(_, taken)| taken), Some(number));
                    }
                });
            });
        }
    }
}

fn message(number: u64) -> Envelope {
    black_box(Envelope { space: 0, peer: (number % SENDERS) as u32, tag: number })
}

fn exact(number: u64) -> Pattern {
    message(number).into()
}

/// Receives of four shapes by turns, as a program that uses both of MPI's wildcards has.
fn mixed(number: u64) -> Pattern {
    let pattern = exact(number);
    let mask = if number & 2 == 0 { !0 } else { u32::MAX.into() };
    Pattern { source: pattern.source.filter(|_| number & 1 == 0), mask, ..pattern }
}
