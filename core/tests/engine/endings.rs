//! Finalizing with work left, and what follows it.

use canele::raw::{Buffer, Mode};
use canele_base::{ErrorKind, Rank};

use crate::support::{Area, Job, Shape, anything, at, settings};

fn finalized(job: Job) -> Job {
    job.on_threads(1, |runtime, _| runtime.finalize().unwrap()).0
}

#[test]
fn finalize_delivers_messages_whose_ends_were_both_forgotten() {
    for seed in 0..30 {
        let size = 1 + seed as Rank % 6;
        let job = Job::new(size, seed, &settings());
        let mut messages = Vec::new();
        for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
            for (len, shape) in [10, 40_000, 20_000].into_iter().zip(Shape::ALL) {
                let seed = seed << 32 | messages.len() as u64;
                let [source, target] = [seed, !seed].map(|seed| Area::new(shape.sample(len, seed), seed));
                let send = job.send(from, &source, at(to, 0), Mode::Standard);
                job.rank(from).lock().forget(send);
                let receive = job.receive(to, &target, at(from, 0));
                job.rank(to).lock().forget(receive);
                messages.push((source, target));
            }
        }
        finalized(job);
        assert!(messages.iter().all(|(source, target)| target.holds(&source.message())), "seed {seed}");
    }
}

#[test]
fn finalize_awaits_a_late_message_from_a_rank_that_is_no_neighbour_in_the_barrier() {
    for seed in 0..300 {
        let (job, source, target) =
            (Job::new(4, seed, &settings()), Area::bytes(9000, 0), Area::bytes(9000, 1));
        // The message waits behind others, which nobody receives.
        let filler = Area::bytes(2000, 0);
        (0..seed % 12).for_each(|_| _ = job.send(0, &filler, at(3, 1), Mode::Standard));
        let (send, receive) =
            (job.send(0, &source, at(3, 0), Mode::Standard), job.receive(3, &target, at(0, 0)));
        let job = finalized(job);
        assert_eq!((job.wait(0, send).error, job.wait(3, receive).error), (None, None), "seed {seed}");
        assert!(target.holds(&source.message()), "seed {seed}");
    }
}

#[test]
fn operations_with_no_match_fail_at_finalize_and_do_not_hold_it_up() {
    let (job, source, target) = (Job::new(2, 0, &settings()), Area::bytes(50_000, 0), Area::bytes(50_000, 1));
    let (send, receive) = (job.send(0, &source, at(1, 1), Mode::Standard), job.receive(1, &target, at(0, 2)));
    let small = Area::bytes(2000, 0);
    (0..100).for_each(|_| _ = job.send(1, &small, at(0, 3), Mode::Standard));

    let job = finalized(job);
    for (rank, request) in [(0, send), (1, receive)] {
        let error = job.rank(rank).lock().take(request).unwrap().error.unwrap();
        assert!(error.to_string().contains("finaliz"), "{error}");
    }
    assert!(target.holds(&[]));
}

#[test]
fn after_finalize_nothing_starts() {
    let (job, source, target) = (Job::new(2, 0, &settings()), Area::bytes(8, 0), Area::bytes(8, 1));
    (0..2).for_each(|_| _ = job.send(0, &source, at(1, 0), Mode::Standard));
    let message = job.until(|| job.rank(1).lock().claim(anything(0)));

    let job = finalized(job);
    let (sender, receiver) = (job.rank(0), job.rank(1));
    let claimed = receiver.lock().receive_claimed(target.buffer(), message).err().map(|(error, _)| error);
    for error in [
        sender.send(source.buffer(), at(1, 0), Mode::Standard).err(),
        sender.send(Buffer::EMPTY, at(0, 0), Mode::Synchronous).err(),
        receiver.receive(target.buffer(), anything(0)).err(),
        claimed,
    ] {
        assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::Argument));
    }
    assert_eq!(receiver.lock().probe(anything(0)), None);
    assert!(target.holds(&[]));
}
