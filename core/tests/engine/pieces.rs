//! Long messages over a fabric.

use std::ops::Range;

use canele::raw::{Cause, Mode, Route, simulation};
use canele_base::{Counter, ErrorKind, Settings};
use canele_gpu::Gpu;
use canele_transports::simulated::{Card, Cluster, Switch};

use crate::support::{Area, Job, Shape, at, settings};

#[test]
fn any_two_layouts_meet_whatever_the_library_refuses_and_wherever_the_receive_ends() {
    const LEN: usize = 1_300_000;
    let shapes = [Shape::Contiguous, Shape::Planes, Shape::Dense];
    for abilities in [0, 1, 4] {
        let job = Job::over_fabric(2, abilities, &settings());
        for ((from, to), seed) in shapes.into_iter().flat_map(|from| shapes.map(|to| (from, to))).zip(0..) {
            let source = Area::new(from.sample(LEN, seed), seed);
            for room in [LEN + 1, LEN - 1, LEN / 3] {
                let (target, case) =
                    (Area::new(to.sample(room, !seed), !seed), format!("{from:?} into {room} B of {to:?}"));
                let (send, receive) =
                    (job.send(0, &source, at(1, 0), Mode::Standard), job.receive(1, &target, at(0, 0)));
                let status = job.wait(1, receive);
                assert_eq!(
                    status.error.map(|error| error.kind()),
                    (room < LEN).then_some(ErrorKind::Truncated)
                );
                assert_eq!(job.wait(0, send).error, None);
                assert!(target.holds(&source.message()), "{case}");
                let has_short_blocks = matches!(from, Shape::Dense) || matches!(to, Shape::Dense);
                assert_eq!(
                    status.route,
                    if has_short_blocks { Route::Copy(Cause::Network) } else { Route::Iovec },
                    "{case}"
                );
            }
        }
        assert!(job.total(Counter::Refusals) > 0);
    }
}

#[test]
fn peers_that_are_away_hold_up_no_other() {
    const AWAY: Range<u32> = 2..11;
    // Without tags, so that the blocks run out before the library's queue does.
    let job = Job::over_fabric(AWAY.end, 1, &settings());
    let area = |seed: u32| Area::new(Shape::Dense.sample(300_000, seed.into()), seed.into());
    let (source, targets) = (area(0), Vec::from_iter((0..AWAY.end).map(|rank| area(1 + rank))));
    let receive = |from| job.receive(0, &targets[from as usize], at(from, 0));
    // They offer their messages, and then poll no more.
    AWAY.for_each(|rank| _ = job.send(rank, &source, at(0, 0), Mode::Standard));
    job.idle();
    let stalled: Vec<_> = AWAY.map(receive).collect();
    (0..100).for_each(|_| job.poll(0));

    let (send, receive) = (job.send(1, &source, at(0, 0), Mode::Standard), receive(1));
    (0..20_000).for_each(|step| job.poll(step % 2));
    assert!(job.rank(1).lock().is_done(send) && job.rank(0).lock().is_done(receive));
    stalled.into_iter().for_each(|receive| _ = job.wait(0, receive));
    assert!(targets[1..].iter().all(|target| target.holds(&source.message())));
}

#[test]
fn a_message_goes_on_through_blocks_when_no_more_can_be_pinned() {
    let (settings, _) =
        Settings::parse([("NMAD_DRIVER", "ibrcache"), ("NMAD_RCACHE_POLICY", "nocache")]).unwrap();
    let switch = Switch::new(1);
    let links = Cluster::new(&switch, 2, &settings).join_all(Card::default()).unwrap();
    let job = Job(simulation::runtimes_over(links, &settings, |_| Gpu::new(&crate::support::settings())));
    let cross = |len, seed| {
        let (source, target) = (Area::bytes(len, seed), Area::new(Shape::Planes.sample(len, seed), !seed));
        let (send, receive) =
            (job.send(0, &source, at(1, 0), Mode::Standard), job.receive(1, &target, at(0, 0)));
        assert_eq!((job.wait(1, receive).error, job.wait(0, send).error), (None, None));
        assert!(target.holds(&source.message()));
    };
    cross(300_000, 1);
    // Room for the blocks, or for most of a window of the receiver's runs, but not for both.
    let pinned = switch.usage(1).pinned;
    switch.alter(1, |card| card.pin_limit = pinned + (4200 << 10));
    cross(8 << 20, 2);
    assert!(job.total(Counter::Refusals) > 0 && job.total(Counter::CopyBlocks) > 0);
}

/// Four ranks on simulated verbs devices.
fn over_verbs(driver: &str, pin_limit: usize) -> Job {
    let (settings, _) =
        Settings::parse([("NMAD_DRIVER", driver), ("NMAD_RCACHE_POLICY", "nocache")]).unwrap();
    let links =
        Cluster::new(&Switch::new(1), 4, &settings).join_all(Card { pin_limit, ..Card::default() }).unwrap();
    Job(simulation::runtimes_over(links, &settings, |_| Gpu::new(&crate::support::settings())))
}

#[test]
fn all_ranks_exchange_at_once_however_little_more_can_be_pinned() {
    const LEN: usize = 600_000;
    for (driver, mebibytes) in [("iblr2", 13), ("ibcopy", 16), ("ibrcache", 17), ("ibsendrecv", 20)] {
        let job = over_verbs(driver, mebibytes << 20);
        let pairs = (0..4).flat_map(|from| (1..4).map(move |step| (from, (from + step) % 4)));
        let messages = pairs.flat_map(|pair| [Shape::Contiguous, Shape::Dense].map(|shape| (pair, shape)));
        let start = |(((from, to), shape), seed): ((_, Shape), u64)| {
            let [source, target] = [seed, !seed].map(|seed| Area::new(shape.sample(LEN, seed), seed));
            let (send, receive) =
                (job.send(from, &source, at(to, 0), Mode::Standard), job.receive(to, &target, at(from, 0)));
            ([(from, send), (to, receive)], source, target)
        };
        let started: Vec<_> = messages.zip(0..).map(start).collect();
        for (requests, source, target) in &started {
            assert_eq!(requests.map(|(rank, request)| job.wait(rank, request).error), [None, None]);
            assert!(target.holds(&source.message()), "{driver}");
        }
        assert!(job.total(Counter::Refusals) > 0, "{driver}");
    }
}
