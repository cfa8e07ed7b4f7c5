//! Long messages over several rails.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use canele::raw::{Mode, simulation};
use canele_base::{Counter, Settings};
use canele_gpu::Gpu;
use canele_transports::Links;
use canele_transports::simulated::{self, Card, Clock, Cluster, Switch};

use crate::support::{Area, Job, Shape, at, settings};

/// A job of two ranks, each of which is on every one of `networks`.
fn job(networks: impl Iterator<Item = Vec<Links>>, settings: &Settings, clock: &Clock) -> Job {
    let (first, second) = networks.map(|mut ranks| (ranks.remove(0), ranks.remove(0))).unzip();
    let links = [first, second].map(|rails| Links::over_rails(rails, settings, clock.clone()));
    Job(simulation::runtimes_over(links.into(), settings, |_| Gpu::new(settings)))
}

/// The simulated times of three messages of `len` bytes, one after the other.
fn times(driver: &str, strategy: &str, gigabytes: &[f64], len: usize) -> [Duration; 3] {
    /// What a turn of both ranks' progress takes, in nanoseconds.
    const TURN: u64 = 500;
    let nanoseconds = Arc::new(AtomicU64::new(0));
    let clock: Clock = {
        let nanoseconds = nanoseconds.clone();
        Arc::new(move || Duration::from_nanos(nanoseconds.load(Relaxed)))
    };
    let variables = [("NMAD_DRIVER", driver), ("NMAD_STRATEGY", strategy), ("NMAD_GPU_SUPPORT", "0")];
    let (settings, _) = Settings::parse(variables).unwrap();
    let network = |speed: &f64| {
        let card = Card { bandwidth: speed * 1e9, ..Card::default() };
        Cluster::new(&Switch::with_clock(1, clock.clone()), 2, &settings).join_all(card).unwrap()
    };
    let job = job(gigabytes.iter().map(network), &settings, &clock);

    [1, 2, 3].map(|seed| {
        let (source, target, began) = (Area::bytes(len, seed), Area::bytes(len, !seed), clock());
        let (receive, send) =
            (job.receive(1, &target, at(0, 0)), job.send(0, &source, at(1, 0), Mode::Standard));
        for (rank, request) in [(1, receive), (0, send)] {
            let status = job.until(|| {
                nanoseconds.fetch_add(TURN, Relaxed);
                job.rank(rank).lock().take(request)
            });
            assert_eq!(status.error, None);
        }
        assert!(seed < 3 || target.holds(&source.message()));
        clock() - began
    })
}

/// The part of the rails' summed bandwidth that a message of 16 MiB gets, after two others.
fn efficiency(driver: &str, strategy: &str, gigabytes: &[f64]) -> f64 {
    const LEN: usize = 16 << 20;
    let [.., time] = times(driver, strategy, gigabytes, LEN);
    let efficiency = LEN as f64 / time.as_secs_f64() / (gigabytes.iter().sum::<f64>() * 1e9);
    println!("{driver} {strategy} over {gigabytes:?} GB/s: {:.1}% of the sum", 100.0 * efficiency);
    efficiency
}

#[test]
fn no_byte_of_a_message_in_pieces_crosses_twice() {
    for len in [65 << 10, 128 << 10] {
        let [.., time] = times("iblr2", "", &[0.1], len);
        assert!(time.as_secs_f64() < 1.1 * len as f64 / 0.1e9, "{len} B take {time:?}");
    }
}

#[test]
fn unequal_rails_reach_nine_tenths_of_their_sum() {
    for (driver, strategy) in [("iblr2", ""), ("ibrcache", "split_balance")] {
        for gigabytes in [&[12.5, 5.0][..], &[1.25, 12.5], &[7.0, 12.5, 3.0]] {
            assert!((0.9..=1.0).contains(&efficiency(driver, strategy, gigabytes)));
        }
    }
}

#[test]
fn another_strategy_splits_evenly() {
    // Twice the slower rail is 57% of the sum.
    assert!((0.5..0.58).contains(&efficiency("ibrcache", "aggreg", &[12.5, 5.0])));
}

#[test]
fn any_two_layouts_meet_whatever_each_rail_refuses() {
    const LEN: usize = 900_000;
    let (shapes, clock) =
        ([Shape::Contiguous, Shape::Planes, Shape::Dense], Arc::new(Duration::default) as Clock);
    // The seed of a fabric's abilities, or none for a link that has only packets.
    for rails in [&[Some(0), Some(1)][..], &[Some(4), None, Some(5)], &[None, Some(3)]] {
        let network = |rail: &Option<u64>| {
            rail.map_or_else(|| simulated::network(2, 1), |seed| simulated::fabric(2, seed))
        };
        let job = job(rails.iter().map(network), &settings(), &clock);
        for ((from, to), seed) in shapes.into_iter().flat_map(|from| shapes.map(|to| (from, to))).zip(0..) {
            let source = Area::new(from.sample(LEN, seed), seed);
            let targets = [0, 1].map(|rank| Area::new(to.sample(LEN + rank, !seed), !seed));
            // Both ways at once.
            let requests = [0, 1].map(|rank| {
                let send = job.send(rank, &source, at(1 - rank, 0), Mode::Standard);
                [(rank, send), (rank, job.receive(rank, &targets[rank as usize], at(1 - rank, 0)))]
            });
            requests
                .concat()
                .into_iter()
                .for_each(|(rank, request)| assert_eq!(job.wait(rank, request).error, None));
            assert!(
                targets.iter().all(|target| target.holds(&source.message())),
                "{from:?} to {to:?} over {rails:?}"
            );
        }
        assert!(job.total(Counter::Refusals) > 0);
    }
}
