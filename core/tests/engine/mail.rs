//! Letters: priorities, multicast, and heads that come before their buffers.

use std::sync::{Arc, Mutex};

use canele::raw::mail::{Data, Events, Listener, Outgoing, Target, Ticket, Tree, Wanted};
use canele::raw::{Mode, Pattern, Runtime, Status};
use canele_base::{Counter, Rank, Settings};
use fastrand::Rng;

use crate::support::{Area, Job, PACKET, Shape, anything, at, settings};

/// The statuses of exchanges, in the order in which they were finalized.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Status>>>);

impl Listener for Log {
    fn notify(&self, _: Events, status: &Status) {
        self.0.lock().unwrap().push(status.clone());
    }
}

impl Log {
    fn listener(&self) -> (Self, Events) {
        (self.clone(), Events::FINALIZED)
    }

    fn statuses(&self) -> Vec<Status> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    fn until(&self, job: &Job, count: usize) -> Vec<Status> {
        job.until(|| Some(self.0.lock().unwrap()).filter(|log| log.len() >= count).map(|log| log.clone()))
    }
}

fn with(variables: &[(&str, &str)]) -> Settings {
    let Settings { gpu_support, shm_cma, .. } = settings();
    Settings { gpu_support, shm_cma, ..Settings::parse(variables.iter().copied()).unwrap().0 }
}

fn open(job: Job) -> &'static Job {
    let job = Box::leak(Box::new(job));
    job.0.iter().for_each(Runtime::open_mail);
    job
}

fn data(area: &Area) -> Data {
    area.buffer().into()
}

fn send(job: &Job, area: &Area, (to, tag): (Rank, u64), priority: i32, log: &Log) -> Ticket {
    let (letter, how) = (data(area).into(), (priority, Mode::Standard));
    job.rank(0).send_letter(&letter, at(to, tag), how, log.listener()).unwrap()
}

fn receive(job: &Job, rank: Rank, area: &Area, from: impl Into<Pattern>, log: &Log) -> Ticket {
    let target = Some(Target { data: data(area), start: 0 });
    job.rank(rank).lock().receive_letter(Wanted::Any(from.into()), target, log.listener()).unwrap()
}

/// The tags of letters of `len` bytes in the order of their coming, if all are sent before any progress.
fn order(settings: &Settings, len: usize, letters: &[(u64, i32)]) -> Vec<u64> {
    let (job, log) = (open(Job::new(2, 1, settings)), Log::default());
    let areas: Vec<_> =
        (0..letters.len() as u64).map(|seed| [seed, !seed].map(|seed| Area::bytes(len, seed))).collect();
    for ([source, target], &(tag, priority)) in areas.iter().zip(letters) {
        receive(job, 1, target, at(0, tag), &log);
        send(job, source, (1, tag), priority, &Log::default());
    }
    let statuses = log.until(job, letters.len());
    assert!(areas.iter().all(|[source, target]| target.holds(&source.message())));
    statuses.iter().map(|status| status.tag).collect()
}

#[test]
fn an_urgent_letter_overtakes_a_backlog_only_under_prio() {
    const URGENT: u64 = 1000;
    for (len, backlog) in [(3000, 300), (40_000, 60)] {
        let letters: Vec<_> = (0..backlog).map(|tag| (tag, 0)).chain([(URGENT, 1)]).collect();
        let place = |strategy| {
            let tags = order(&with(&[("NMAD_STRATEGY", strategy)]), len, &letters);
            tags.iter().position(|&tag| tag == URGENT).unwrap() as u64
        };
        let (prio, aggreg) = (place("prio"), place("aggreg"));
        println!(
            "of {backlog} letters of {len} bytes, {prio} come before the urgent one under prio, {aggreg} under aggreg"
        );
        // A copy that the link refuses starts again by another route, behind later ones.
        assert!(prio < backlog / 4 && aggreg > backlog / 2);
    }
}

#[test]
fn an_urgent_letter_takes_the_older_ones_of_its_tag_along() {
    let letters: Vec<_> = (100..300).map(|tag| (tag, 0)).chain([(1, -5), (2, 3), (1, 9)]).collect();
    let tags = order(&with(&[("NMAD_STRATEGY", "prio")]), 3000, &letters);
    let first = tags.iter().position(|&tag| tag < 100).unwrap();
    assert!(first < 50 && tags[first..first + 3] == [1, 1, 2], "{tags:?}");
}

#[test]
fn only_so_many_long_letters_move_at_once_and_unwanted_ones_take_no_place() {
    for limit in [1, 3] {
        let settings = with(&[("NMAD_STRATEGY", "prio"), ("NMAD_PRIO_MAX_PW", &limit.to_string())]);
        let (job, log, source) = (open(Job::new(3, 2, &settings)), Log::default(), Area::bytes(100_000, 0));
        (0..limit).for_each(|_| _ = send(job, &source, (1, 99), 5, &log));
        let received = Log::default();
        let targets: Vec<_> = (0..20).map(|seed| Area::bytes(100_000, seed)).collect();
        for (tag, target) in (0..).zip(&targets) {
            receive(job, 1 + tag as Rank % 2, target, at(0, tag), &received);
            send(job, &source, (1 + tag as Rank % 2, tag), 0, &log);
        }
        let mut most = 0;
        job.until(|| {
            let ended = log.statuses().len() as u64;
            most = most.max(job.total(Counter::Iovec) - ended);
            (ended == 20).then_some(())
        });
        received.until(job, 20);
        assert_eq!(most, limit);
    }
}

/// How many hops a multicast from rank 0 takes to each of the next ranks, which have these priorities.
fn depths(job: &Job, tree: Tree, len: usize, priorities: &[i32]) -> Vec<u64> {
    let ranks = || 1..=priorities.len() as Rank;
    let hops =
        || ranks().map(|rank| job.rank(rank).lock().counters()[Counter::MulticastDepth]).collect::<Vec<_>>();
    let (log, source, before) = (Log::default(), Area::bytes(len, 0), hops());
    let targets: Vec<_> = ranks().map(|rank| Area::bytes(len, rank.into())).collect();
    ranks().zip(&targets).for_each(|(rank, target)| _ = receive(job, rank, target, at(0, 5), &log));
    let recipients = ranks().zip(priorities.iter().copied()).collect();
    job.rank(0).multicast(&data(&source).into(), (0, 5), (recipients, tree), log.listener()).unwrap();
    let statuses = log.until(job, priorities.len() + 1);
    assert!(statuses.iter().all(|status| (status.source, status.len, &status.error) == (0, len, &None)));
    assert!(targets.iter().all(|target| target.holds(&source.message())));
    hops().into_iter().zip(before).map(|(after, before)| after - before).collect()
}

/// The depth of the `n`th recipient, from the definition of each tree.
fn depth(tree: Tree, n: u64) -> u64 {
    let level = |arity: u64| {
        (1..).find(|&depth| (1..=depth).map(|level| arity.pow(level)).sum::<u64>() >= n).unwrap()
    };
    let digits =
        |base: u64| (0..8).filter(|&place| !(n / base.pow(place)).is_multiple_of(base)).count() as u64;
    match tree {
        Tree::Flat => 1,
        Tree::Chain => n,
        Tree::Ladder => n.div_ceil(2),
        Tree::Binary => level(2).into(),
        Tree::Ary3 => level(3).into(),
        Tree::Ary4 => level(4).into(),
        Tree::Ary8 => level(8).into(),
        Tree::Binomial => digits(2),
        Tree::Nomial3 => digits(3),
        Tree::Nomial4 | Tree::Default => digits(4),
        Tree::Nomial8 => digits(8),
        Tree::Bitree => unreachable!(),
    }
}

#[test]
fn each_tree_delivers_to_1_to_64_recipients_at_its_depths() {
    let job = open(Job::new(65, 3, &settings()));
    for name in
        "default flat chain ladder binary 3ary 4ary 8ary binomial 3nomial 4nomial 8nomial bitree".split(' ')
    {
        let (tree, mut deepest) = (with(&[("NMAD_MCAST_TREE", name)]).mcast_tree, 0);
        for count in 1..=64_u64 {
            let expected = |n| match (tree, count.div_ceil(2)) {
                (Tree::Bitree, half) => depth(Tree::Default, if n > half { n - half } else { n }),
                _ => depth(tree, n),
            };
            let depths = depths(job, tree, 16, &vec![0; count as usize]);
            assert_eq!(depths, (1..=count).map(expected).collect::<Vec<_>>(), "{name}");
            deepest = depths.into_iter().max().unwrap();
        }
        println!("{name}: depth {deepest} with 64 recipients");
    }
}

#[test]
fn the_settings_shape_a_tree() {
    let run = |variables: &[(&str, &str)], len, priorities: &[i32]| {
        depths(open(Job::new(8, 4, &with(variables))), Tree::Default, len, priorities)
    };
    let (chain, equal, uneven) = (("NMAD_MCAST_TREE", "chain"), [0; 7], [1, 9, -3, 4]);
    assert_eq!(run(&[], 32_767, &equal), [1, 1, 1, 1, 2, 2, 2]);
    assert_eq!(run(&[], 32_768, &equal), [1, 1, 2, 1, 2, 2, 3]);
    assert_eq!(
        run(&[("NMAD_MCAST_TREE", "binary"), ("NMAD_MCAST_DELEGATE", "1")], 9, &equal),
        [1, 2, 2, 3, 3, 3, 3]
    );
    for (name, threshold, expected) in [
        ("NMAD_MCAST_BITREE_THRESOLD", "2", [1, 1, 1, 2, 3, 4, 5]),
        ("NMAD_MCAST_BITREE_THRESHOLD", "5", [1, 1, 1, 1, 1, 1, 2]),
        ("NMAD_MCAST_BITREE_THRESOLD", "8", [1; 7]),
    ] {
        let halves = [("NMAD_MCAST_BITREE_FIRST", "flat"), ("NMAD_MCAST_BITREE_SECOND", "chain")];
        assert_eq!(
            run(&[("NMAD_MCAST_TREE", "bitree"), halves[0], halves[1], (name, threshold)], 9, &equal),
            expected
        );
    }
    let reordered = |how| run(&[chain, ("NMAD_MCAST_REORDER_TREE", how)], 9, &uneven);
    assert_eq!(["default", "reverse", "none"].map(reordered), [[3, 1, 4, 2], [2, 4, 1, 3], [1, 2, 3, 4]]);
    assert!((0..20).any(|_| reordered("random") != reordered("random")));
}

#[test]
fn a_multicast_passes_recipients_that_have_posted_no_receive() {
    let (job, log, source) = (open(Job::new(4, 5, &settings())), Log::default(), Area::bytes(300_000, 0));
    let recipients = vec![(1, 0), (2, 0), (3, 0)];
    job.rank(0).multicast(&data(&source).into(), (0, 5), (recipients, Tree::Chain), log.listener()).unwrap();
    for (done, rank) in (2..).zip([2, 3, 1]) {
        let target = Area::bytes(300_000, 1);
        receive(job, rank, &target, anything(0), &log);
        log.until(job, done);
        assert!(target.holds(&source.message()));
    }
}

#[test]
fn letters_of_one_tag_arrive_whole_and_in_order_by_any_way() {
    for seed in 0..60 {
        let mut dice = Rng::with_seed(seed);
        let strategy = ["prio", "aggreg", "default"][seed as usize % 3];
        let settings = Settings { shm_cma: Some(dice.bool()), ..with(&[("NMAD_STRATEGY", strategy)]) };
        let job = open(if seed % 4 == 0 {
            Job::over_fabric(5, seed, &settings)
        } else {
            Job::new(5, seed, &settings)
        });
        let (log, mut sources, mut due) = (Log::default(), Vec::new(), Vec::new());
        for index in 0..12 {
            let len = dice.choice([0, 20, 3000, PACKET, 30_000, 270_000]).unwrap();
            let source = Area::new(dice.choice(Shape::ALL).unwrap().sample(len, dice.u64(..)), dice.u64(..));
            let (head, tag) = (len.min(dice.choice([0, 0, 8, 2 * PACKET + 1]).unwrap()), dice.u64(0..2));
            let letter = Outgoing::cut(data(&source), head).unwrap();
            let mut recipients = Vec::from_iter((0..5).map(|rank| (rank, dice.i32(-2..3))));
            dice.shuffle(&mut recipients);
            recipients.truncate(if dice.bool() { 1 } else { dice.usize(..=5) });
            due.extend(recipients.iter().map(|&(rank, _)| (rank, tag, index, head)));
            let begun = if let [(rank, priority)] = recipients[..] {
                let mode = dice.choice([Mode::Standard, Mode::Synchronous]).unwrap();
                job.rank(0).send_letter(&letter, at(rank, tag), (priority, mode), log.listener())
            } else {
                let tree = dice.choice([Tree::Chain, Tree::Binary, Tree::Default]).unwrap();
                job.rank(0).multicast(&letter, (0, tag), (recipients, tree), log.listener())
            };
            begun.unwrap();
            sources.push(source);
        }

        let mut receives = Vec::new();
        for (rank, tag, index, head) in due {
            (0..dice.u32(0..3) * 5).for_each(|step| job.poll(step % 5));
            let (message, own) = (sources[index].message(), Log::default());
            let room =
                dice.choice([message.len(), message.len(), message.len() + 100, message.len() / 2]).unwrap();
            let area = Area::new(dice.choice(Shape::ALL).unwrap().sample(room, dice.u64(..)), dice.u64(..));
            let start = if dice.bool() { 0 } else { dice.usize(..=message.len().min(head + 1)) };
            let (target, is_late) = (Target { data: data(&area), start }, dice.bool());
            let early = (!is_late).then(|| target.clone());
            let ticket = job
                .rank(rank)
                .lock()
                .receive_letter(Wanted::Any(at(0, tag).into()), early, own.listener())
                .unwrap();
            if is_late {
                assert!(
                    job.until(|| job.rank(rank).peek_letter(ticket, head).ok()) == message[..head],
                    "seed {seed}"
                );
                job.rank(rank).lock().give_target(ticket, target).unwrap();
            }
            receives.push((own, area, message, start, room));
        }
        for (own, area, message, start, room) in &receives {
            let status = own.until(job, 1).remove(0);
            assert_eq!(status.error.is_some(), message.len() > start + room, "seed {seed}");
            assert!(
                status.len == message.len().min(start + room) && area.holds(&message[*start..]),
                "seed {seed}"
            );
        }
        assert!(log.until(job, sources.len()).iter().all(|status| status.error.is_none()));
    }
}
