//! Bursts: credits, and the strategies.

use canele::raw::{Engine, Mode, Request, Status};
use canele_base::settings::Strategy;
use canele_base::{Counter, Settings};

use crate::support::{Area, Job, Shape, anything, at, settings};

#[test]
fn a_sender_that_runs_out_of_credit_is_held_back_until_its_messages_are_received() {
    const LEN: usize = 2048;
    let (job, source) = (Job::new(2, 0, &settings()), Area::bytes(LEN, 0));
    let (message, mut bursts) = (source.message(), Vec::new());
    for _ in 0..3 {
        let (mut count, before) = (0, job.total(Counter::OutOfCredit));
        let held = loop {
            let send = job.send(0, &source, at(1, count), Mode::Standard);
            count += 1;
            if job.total(Counter::OutOfCredit) > before {
                break send;
            }
            job.wait(0, send);
            assert!(count as usize * LEN < 32 << 20, "the receiver is made to keep too much");
        };
        job.idle();
        assert!(!job.rank(0).lock().is_done(held));

        // A smaller message, for which credit may remain, does not overtake the one that is held.
        let small = Area::bytes(0, 0);
        let last = job.send(0, &small, at(1, count), Mode::Standard);
        let sample = Shape::Contiguous.sample(LEN, 0);
        for tag in 0..count {
            let target = Area::new(sample.clone(), 1);
            assert_eq!(job.wait(1, job.receive(1, &target, anything(0))).tag, tag);
            assert!(target.holds(&message));
        }
        assert_eq!(job.wait(1, job.receive(1, &small, anything(0))).tag, count);
        assert_eq!((job.wait(0, held).error, job.wait(0, last).error), (None, None));
        job.idle();
        bursts.push(count);
    }
    assert!(
        bursts[0] > 100 && bursts.iter().all(|&count| count > bursts[0] / 2),
        "credit is lost: {bursts:?}"
    );
}

#[test]
fn credit_returns_for_messages_that_are_expected_claimed_or_truncated() {
    let (job, source, target) = (Job::new(2, 0, &settings()), Area::bytes(4000, 0), Area::bytes(10, 1));
    // Each way carries more than any window.
    for is_claimed in [false, true].into_iter().flat_map(|way| [way; 9000]) {
        let early = (!is_claimed).then(|| job.receive(1, &target, at(0, 0)));
        job.wait(0, job.send(0, &source, at(1, 0), Mode::Standard));
        let receive = early.unwrap_or_else(|| {
            let message = job.until(|| job.rank(1).lock().claim(anything(0)));
            job.rank(1).lock().receive_claimed(target.buffer(), message).ok().unwrap()
        });
        job.wait(1, receive);
    }
    assert_eq!(job.total(Counter::OutOfCredit), 0);
}

#[test]
fn credit_returns_though_the_receiver_never_has_to_wait() {
    type Receive<'a> = &'a dyn Fn(&mut Engine) -> Option<Status>;
    const LEN: usize = 8000;
    let (source, target) = (Area::bytes(LEN, 0), Area::bytes(LEN, 1));
    let ways: [Receive<'_>; 3] = [
        &|engine| engine.receive_at_once(target.buffer(), anything(0)),
        &|engine| engine.start_receive(target.buffer(), anything(0)).ok().and_then(|it| engine.take(it)),
        &|engine| {
            let message = engine.claim(anything(0))?;
            engine.receive_claimed(target.buffer(), message).ok().and_then(|it| engine.take(it))
        },
    ];
    for receive in ways {
        let job = Job::new(2, 0, &settings());
        // Nearly all the credit.
        (0..1030).for_each(|_| _ = job.wait(0, job.send(0, &source, at(1, 0), Mode::Standard)));
        job.idle();
        (0..1030).for_each(|_| assert_eq!(receive(&mut job.rank(1).lock()).unwrap().len, LEN));

        (0..100).for_each(|_| job.poll(0));
        (0..100).for_each(|_| _ = job.send(0, &source, at(1, 0), Mode::Standard));
        assert_eq!(job.total(Counter::OutOfCredit), 0);
    }
}

#[test]
fn a_burst_keeps_its_order_and_shares_packets_unless_under_default() {
    for strategy in [Strategy::Default, Strategy::Aggreg, Strategy::Prio] {
        let job = Job::new(2, 0, &Settings { strategy: Some(strategy), ..settings() });
        let len = |tag: u64| if tag % 50 == 49 { 20_000 } else { tag as usize * 7 % 1200 };
        let area = |tag, seed| Area::new(Shape::ALL[tag as usize % 3].sample(len(tag), seed), seed);
        let sources: Vec<_> = (0..400).map(|tag| area(tag, tag)).collect();
        let send = |(tag, source)| job.send(0, source, at(1, tag), Mode::Standard);
        let sends: Vec<Request> = (0..).zip(&sources).map(send).collect();
        for (tag, source) in (0..).zip(&sources) {
            let target = area(tag, !tag);
            assert_eq!(job.wait(1, job.receive(1, &target, anything(0))).tag, tag);
            assert!(target.holds(&source.message()), "message {tag} under {strategy}");
        }
        assert!(sends.into_iter().all(|send| job.wait(0, send).error.is_none()));
        assert_eq!(job.total(Counter::Aggregated) > 0, strategy != Strategy::Default);
    }
}
