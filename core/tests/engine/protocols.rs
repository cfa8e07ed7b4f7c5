//! One message at a time: routes, truncation, modes, probes, cancels and local copies.

use canele::raw::{Buffer, Cause, Mode, Pattern, Route};
use canele_base::{Counter, ErrorKind, Settings};

use crate::support::{Area, Job, PACKET, Shape, anything, at, settings};

/// On both sides of each limit of the protocols, and long enough for many packets.
const SIZES: [usize; 11] = [0, 1, 48, 49, 4095, 4096, PACKET, PACKET + 1, (32 << 10) - 1, 32 << 10, 100_000];

fn pairs_of_shapes() -> impl Iterator<Item = (Shape, Shape)> + Clone {
    Shape::ALL.into_iter().flat_map(|from| Shape::ALL.map(|to| (from, to)))
}

#[test]
fn a_short_buffer_is_filled_and_no_more_whether_posted_early_or_late() {
    let job = Job::new(2, 0, &settings());
    for ((len, (from, to)), seed) in
        SIZES.into_iter().flat_map(|len| pairs_of_shapes().map(move |pair| (len, pair))).zip(0..)
    {
        let source = Area::new(from.sample(len, seed), seed);
        let message = source.message();
        for room in [0, len / 3, len.max(1) - 1, len, len + 1] {
            let sample = to.sample(room, seed + 1);
            for (peer, is_late) in [(0, false), (0, true), (1, false), (1, true)] {
                let case = format!("{len} B of {from:?} into {room} B of {to:?} at {peer}, late: {is_late}");
                let target = Area::new(sample.clone(), !seed);
                let early = (!is_late).then(|| job.receive(peer, &target, at(0, seed)));
                let send = job.send(0, &source, at(peer, seed), Mode::Standard);
                let receive = early.unwrap_or_else(|| {
                    assert_eq!(job.probe(peer, at(0, seed)).len, len);
                    job.receive(peer, &target, at(0, seed))
                });

                let status = job.wait(peer, receive);
                assert_eq!((status.source, status.tag, status.len), (0, seed, len.min(room)), "{case}");
                let error = status.error.map(|error| error.kind());
                assert_eq!(error, (len > room).then_some(ErrorKind::Truncated), "{case}");
                assert_eq!(job.wait(0, send).error, None, "{case}");
                assert!(target.holds(&message), "{case}");
            }
        }
    }
}

#[test]
fn a_truncation_names_both_sizes() {
    let (job, source, target) = (Job::new(1, 0, &settings()), Area::bytes(321, 0), Area::bytes(123, 1));
    job.send(0, &source, at(0, 0), Mode::Standard);
    let error = job.wait(0, job.receive(0, &target, at(0, 0))).error.unwrap().to_string();
    assert!(error.contains("321") && error.contains("123"), "{error}");
}

#[test]
fn size_density_and_settings_choose_the_route() {
    use {Cause::*, Route::*, Shape::*};
    let no_eager = Settings { eager_limit: Some(0), ..settings() };
    for (settings, shape, len, route) in [
        (settings(), Contiguous, 48, Short),
        (settings(), Dense, 4000, Eager),
        (settings(), Dense, 100_000, Iovec),
        (Settings { iov_threshold: 3000, ..settings() }, Dense, 100_000, Copy(Sparse)),
        (no_eager.clone(), Contiguous, 4096, Iovec),
        (no_eager.clone(), Contiguous, 4095, Copy(Small)),
        (Settings { large_threshold: 4097, ..no_eager }, Contiguous, 4096, Copy(Small)),
    ] {
        // Within a process, where no copy is refused.
        let job = Job::new(1, 0, &settings);
        let (source, target) = (Area::new(shape.sample(len, 0), 0), Area::bytes(len, 1));
        job.send(0, &source, at(0, 0), Mode::Standard);
        assert_eq!(job.wait(0, job.receive(0, &target, at(0, 0))).route, route, "{len} B of {shape:?}");
        assert!(target.holds(&source.message()));
    }
}

#[test]
fn a_copy_that_is_refused_midway_goes_on_in_packets() {
    let (job, mut mixed) = (Job::new(2, 0, &settings()), 0);
    for ((from, to), seed) in pairs_of_shapes().cycle().zip(0..90) {
        let (source, target) =
            (Area::new(from.sample(99_999, seed), seed), Area::new(to.sample(99_999, !seed), 0));
        let counts = || [Counter::CmaBytes, Counter::CmaRefusals].map(|counter| job.total(counter));
        let before = counts();
        let (send, receive) =
            (job.send(0, &source, at(1, 0), Mode::Standard), job.receive(1, &target, at(0, 0)));
        assert_eq!((job.wait(0, send).error, job.wait(1, receive).error), (None, None));
        assert!(target.holds(&source.message()), "seed {seed}");
        mixed += usize::from(counts()[0] > before[0] && counts()[1] > before[1]);
    }
    assert!(mixed > 5, "only {mixed} messages went partly by each route");
}

#[test]
fn a_synchronous_send_waits_for_a_receive_and_a_probe_or_claim_is_none() {
    for len in SIZES {
        let (job, source, target) = (Job::new(2, 0, &settings()), Area::bytes(len, 0), Area::bytes(len, 1));
        let send = job.send(0, &source, at(1, 5), Mode::Synchronous);
        assert_eq!(job.probe(1, anything(0)).len, len);
        let message = job.rank(1).lock().claim(anything(0)).unwrap();
        job.idle();
        assert!(!job.rank(0).lock().is_done(send), "{len} B");

        let receive = job.rank(1).lock().receive_claimed(target.buffer(), message).ok().unwrap();
        assert_eq!((job.wait(0, send).error, job.wait(1, receive).len), (None, len));
        assert!(target.holds(&source.message()));
    }
}

#[test]
fn a_cancelled_send_is_never_seen_and_a_claimed_one_cannot_be_cancelled() {
    let (job, source, target) = (Job::new(2, 0, &settings()), Area::bytes(50_000, 0), Area::bytes(50_000, 1));
    let [kept, dropped] = [0, 1].map(|_| job.send(0, &source, at(1, 0), Mode::Standard));
    job.idle();
    let message = job.rank(1).lock().claim(anything(0)).unwrap();
    [kept, dropped, dropped].into_iter().for_each(|send| job.rank(0).lock().cancel(send));
    assert!(job.wait(0, dropped).cancelled);
    assert_eq!(job.rank(1).lock().probe(anything(0)), None);

    // This send may get the spent request, which the second cancel must not take for its own.
    let later = job.send(0, &source, at(1, 9), Mode::Standard);
    let receive = job.rank(1).lock().receive_claimed(target.buffer(), message).ok().unwrap();
    assert!(!job.wait(0, kept).cancelled && !job.wait(1, receive).cancelled);
    assert!(target.holds(&source.message()));
    job.idle();
    assert!(!job.rank(0).lock().is_done(later));
    assert_eq!(job.probe(1, anything(0)).tag, 9);
}

#[test]
fn a_cancelled_receive_ends_at_once_and_leaves_its_message_to_the_next() {
    let job = Job::new(2, 0, &settings());
    let [source, first, second] = [0, 1, 2].map(|seed| Area::bytes(100, seed));
    let [dropped, kept] = [&first, &second].map(|area| job.receive(1, area, at(0, 0)));
    job.rank(1).lock().cancel(dropped);
    assert!(job.rank(1).lock().take(dropped).unwrap().cancelled);

    job.send(0, &source, at(1, 0), Mode::Standard);
    job.idle();
    job.rank(1).lock().cancel(kept);
    assert!(!job.wait(1, kept).cancelled);
    assert!(first.holds(&[]) && second.holds(&source.message()));
}

#[test]
fn a_rank_outside_the_job_is_refused() {
    let job = Job::new(3, 0, &settings());
    let mut engine = job.rank(0).lock();
    for peer in [3, u32::MAX] {
        let sent = engine.start_send(Buffer::EMPTY, at(peer, 0), Mode::Standard);
        for error in [sent, engine.start_receive(Buffer::EMPTY, Pattern::from(at(peer, 0)))] {
            let error = error.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Argument);
            assert!(error.to_string().contains(&format!("rank {peer}")), "{error}");
        }
    }
}

#[test]
fn a_local_copy_is_as_a_message_to_oneself() {
    let job = Job::new(1, 0, &settings());
    for ((from, to), seed) in pairs_of_shapes().zip(0..) {
        for (len, room) in SIZES.into_iter().flat_map(|len| [(len, len), (len, len / 2), (len, len + 9)]) {
            let (source, target) =
                (Area::new(from.sample(len, seed), 0), Area::new(to.sample(room, !seed), 1));
            let copied = job.rank(0).copy(source.buffer(), target.buffer()).map_err(|error| error.kind());
            assert_eq!(copied, if len > room { Err(ErrorKind::Truncated) } else { Ok(len) });
            assert!(target.holds(&source.message()) && source.holds(&[]), "{len} B of {from:?} to {to:?}");
        }
    }
}

#[test]
fn what_is_packed_can_be_unpacked_in_another_layout() {
    let job = Job::new(1, 0, &settings());
    let [source, target] = [0, 1].map(|seed| Area::new(Shape::Random.sample(20_000, seed), seed));
    let mut packed = vec![0; 20_000];
    assert_eq!(job.rank(0).pack(source.buffer(), &mut packed), Ok(20_000));
    assert_eq!(job.rank(0).unpack(&packed, target.buffer()), Ok(20_000));
    assert!(packed == source.message() && target.holds(&packed));
}
