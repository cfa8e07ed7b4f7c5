//! Random traffic, judged afterwards by the rule of matching: taken in the order of posting, each receive
//! has the oldest message of its sender that fits its pattern and that no earlier receive took.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use canele::raw::{Buffer, Claimed, Envelope, Mode, Pattern, Request, Status};
use canele_base::settings::Strategy;
use canele_base::{Counter, ErrorKind, Rank, Settings};
use canele_datatype::model::Sample;
use fastrand::Rng;

use crate::support::{Area, Job, PACKET, Shape, anything, settings};

const SPACES: [u32; 2] = [0, 0x8000_0001];
const TAGS: [u64; 4] = [0, 1, 2, u64::MAX];

enum State {
    Pending(Request),
    Claimed(Claimed),
    Forgotten,
    /// With a copy of the memory at that moment.
    Done(Status, Area),
}

/// A send to an envelope, or a receive from a pattern.
struct Operation<A> {
    rank: Rank,
    address: A,
    area: Area,
    state: State,
    may_be_cancelled: bool,
    /// What a probe said just before the receive.
    probed: Option<Status>,
}

impl<A> Operation<A> {
    fn new(rank: Rank, address: A, area: Area, state: State) -> Self {
        Self { rank, address, area, state, may_be_cancelled: false, probed: None }
    }

    /// Notes the end of the operation, and tells whether anything remains to wait for.
    fn is_pending(&mut self, job: &Job) -> bool {
        let mut engine = job.rank(self.rank).lock();
        match std::mem::replace(&mut self.state, State::Forgotten) {
            State::Claimed(message) => {
                let request =
                    engine.receive_claimed(self.area.buffer(), message).ok().expect("a good buffer");
                self.state = State::Pending(request);
            }
            State::Pending(request) => {
                let peeked = engine.peek(request);
                assert_eq!(engine.is_done(request), peeked.is_some());
                assert_eq!(engine.take(request), peeked);
                self.state =
                    peeked.map_or(State::Pending(request), |end| State::Done(end, self.area.reuse()));
            }
            state => self.state = state,
        }
        matches!(self.state, State::Pending(_))
    }

    fn cancel(&mut self, job: &Job) {
        if let State::Pending(request) = self.state {
            job.rank(self.rank).lock().cancel(request);
            self.may_be_cancelled = true;
        }
    }

    fn forget(&mut self, job: &Job) {
        if let (State::Pending(request), false) = (&self.state, self.may_be_cancelled) {
            job.rank(self.rank).lock().forget(*request);
            self.state = State::Forgotten;
        }
    }

    fn is_cancelled(&self) -> bool {
        let State::Done(status, memory) = &self.state else { return false };
        assert!(self.area.is_as_reuse_left_it(), "a buffer was written after its operation ended");
        assert!(!status.cancelled || (self.may_be_cancelled && memory.holds(&[])));
        status.cancelled
    }
}

type Join = fn(u32, u64, &Settings) -> Job;

struct Traffic {
    job: Job,
    dice: Rng,
    samples: Vec<Arc<Sample>>,
    sends: Vec<Operation<Envelope>>,
    receives: Vec<Operation<Pattern>>,
}

impl Traffic {
    fn new(size: u32, seed: u64, join: Join) -> Self {
        let mut dice = Rng::with_seed(seed);
        let settings = Settings {
            strategy: Some([Strategy::Default, Strategy::Aggreg, Strategy::Prio][seed as usize % 3]),
            shm_cma: dice.choice([None, Some(true), Some(true)]).unwrap(),
            eager_limit: dice.choice([Some(0), Some(100), None, None]).unwrap(),
            large_threshold: dice.choice([0, 4096, 20_000]).unwrap(),
            iov_threshold: dice.choice([0, 64, 512]).unwrap(),
            copy_blocksize: dice.choice([0, 1001, 4 << 20]).unwrap(),
            ..settings()
        };
        let sample = |_| {
            let around = dice.choice([0, 48, 48, 500, 1024, 4096, PACKET, 32 << 10, 70_000]).unwrap();
            dice.choice(Shape::ALL).unwrap().sample(dice.usize(around.max(2) - 2..around + 3), dice.u64(..))
        };
        let samples = (0..30).map(sample).collect();
        Self { job: join(size, seed, &settings), dice, samples, sends: vec![], receives: vec![] }
    }

    fn area(&mut self) -> Area {
        Area::new(self.dice.choice(&self.samples).unwrap().clone(), self.dice.u64(..))
    }

    /// A few ranks get much of the traffic, so that queues grow in a large job too.
    fn rank(&mut self) -> Rank {
        let size = self.job.0.len() as Rank;
        let among = if self.dice.bool() { size } else { size.min(2) };
        self.dice.u32(..among)
    }

    fn envelope(&mut self) -> Envelope {
        let (space, tag) = (self.dice.choice(SPACES).unwrap(), self.dice.choice(TAGS).unwrap());
        Envelope { space, peer: self.rank(), tag }
    }

    fn pattern(&mut self) -> Pattern {
        let exact = Pattern::from(self.envelope());
        let mask = self.dice.choice([!0, !0, 1, 0]).unwrap();
        Pattern { source: exact.source.filter(|_| self.dice.bool()), mask, ..exact }
    }

    fn send(&mut self, rank: Rank, to: Envelope) {
        let mode = if self.dice.u8(..6) == 0 { Mode::Synchronous } else { Mode::Standard };
        let area = self.area();
        let request = self.job.send(rank, &area, to, mode);
        let mut send = Operation::new(rank, to, area, State::Pending(request));
        send.is_pending(&self.job);
        self.sends.push(send);
    }

    fn receive(&mut self, rank: Rank, from: Pattern) {
        let (mut area, mut engine) = (self.area(), self.job.rank(rank).lock());
        let probed = if self.dice.bool() { engine.probe(from) } else { None };
        let state = if probed.is_some() && self.dice.bool() {
            let message = engine.claim(from).expect("a probe has found it");
            assert_eq!(Some(message.status()), probed);
            State::Claimed(message)
        } else if self.dice.bool()
            && let Some(status) = engine.receive_at_once(area.buffer(), from)
        {
            State::Done(status, area.reuse())
        } else {
            State::Pending(engine.start_receive(area.buffer(), from).unwrap())
        };
        self.receives.push(Operation { probed, ..Operation::new(rank, from, area, state) });
    }

    /// One thing that a program might do next. `sending` is the odds, in 10, that a start is a send.
    fn step(&mut self, sending: u8) {
        let (rank, to, from) = (self.rank(), self.envelope(), self.pattern());
        let (dice, job) = (&mut self.dice, &self.job);
        let recent = |dice: &mut Rng, len: usize| len.wrapping_sub(dice.usize(1..20));
        let (send, receive) = (recent(dice, self.sends.len()), recent(dice, self.receives.len()));
        match (dice.u8(..100), self.sends.get_mut(send), self.receives.get_mut(receive)) {
            (0, ..) => (0..12).for_each(|_| self.send(rank, to)),
            (1..4, Some(send), _) => send.cancel(job),
            (4..7, _, Some(receive)) => receive.cancel(job),
            (7..9, Some(send), _) => send.forget(job),
            // Nothing would tell whose message a forgotten receive from anyone took.
            (9..12, _, Some(receive)) if receive.address.source.is_some() => receive.forget(job),
            (12..30, Some(send), Some(receive)) => _ = (send.is_pending(job), receive.is_pending(job)),
            (30..50, ..) if dice.u8(..10) < sending => self.send(rank, to),
            (30..50, ..) => self.receive(rank, from),
            _ => (0..3).for_each(|_| job.poll(rank)),
        }
    }

    /// Takes back the receives that have no message, and receives the messages that have none.
    fn finish(&mut self) {
        let pairs: BTreeSet<_> = self.sends.iter().map(|send| (send.rank, send.address.peer)).collect();
        let last = |peer| Envelope { space: 7, peer, tag: 0 };
        for &(from, to) in &pairs {
            let mut sender = self.job.rank(from).lock();
            let request = sender.start_send(Buffer::EMPTY, last(to), Mode::Standard).unwrap();
            sender.forget(request);
        }
        pairs.iter().for_each(|&(from, to)| _ = self.job.probe(to, last(from)));
        self.receives.iter_mut().for_each(|receive| receive.cancel(&self.job));
        for (rank, space) in (0..self.job.0.len() as Rank).flat_map(|rank| SPACES.map(|space| (rank, space)))
        {
            while self.job.rank(rank).lock().probe(anything(space)).is_some() {
                self.receive(rank, anything(space));
            }
        }
        let Self { job, sends, receives, .. } = self;
        job.until(|| {
            let sending = sends.iter_mut().fold(false, |any, send| send.is_pending(job) | any);
            let pending = receives.iter_mut().fold(sending, |any, receive| receive.is_pending(job) | any);
            (!pending).then_some(())
        });
    }

    fn judge(&self) {
        let mut untaken: HashMap<_, Vec<_>> = HashMap::new();
        for send in self.sends.iter().filter(|send| !send.is_cancelled()) {
            if let State::Done(status, memory) = &send.state {
                assert!(status.error.is_none() && memory.holds(&[]), "a send failed or wrote: {status:?}");
            }
            untaken.entry((send.rank, send.address.peer)).or_default().push(send);
        }
        for receive in self.receives.iter().filter(|receive| !receive.is_cancelled()) {
            let Pattern { space, source, tag, mask } = receive.address;
            let done =
                if let State::Done(status, memory) = &receive.state { Some((status, memory)) } else { None };
            let source = source.or(done.map(|(status, _)| status.source)).unwrap();
            let sends = untaken.entry((source, receive.rank)).or_default();
            let fits = |to: Envelope| to.space == space && to.tag & mask == tag & mask;
            let send = sends.iter().position(|send| fits(send.address)).map(|place| sends.remove(place));
            let message = send.map(|send| send.area.message()).unwrap_or_default();
            let Some((status, memory)) = done else {
                self.job.until(|| {
                    self.job.idle();
                    receive.area.holds(&message).then_some(())
                });
                continue;
            };
            let (tag, room) = (send.expect("a message was made up").address.tag, memory.buffer().len());
            assert_eq!((status.source, status.tag, status.len), (source, tag, message.len().min(room)));
            let error = status.error.as_ref().map(|error| error.kind());
            assert_eq!(error, (message.len() > room).then_some(ErrorKind::Truncated));
            assert!(memory.holds(&message), "wrong bytes: {status:?}");
            if let Some(probed) = &receive.probed {
                assert_eq!((probed.source, probed.tag, probed.len), (source, tag, message.len()));
            }
        }
        assert!(untaken.values().all(Vec::is_empty), "a message was lost");
    }
}

/// Runs a job in which senders and receivers lead by turns.
fn run(size: u32, seed: u64, steps: usize, join: Join) -> Traffic {
    println!("{size} ranks, seed {seed}");
    let mut traffic = Traffic::new(size, seed, join);
    (0..steps).for_each(|step| traffic.step([8, 2, 5, 2][step * 4 / steps]));
    traffic.finish();
    traffic.judge();
    traffic
}

#[test]
fn random_traffic_is_matched_in_order_and_arrives_intact_by_every_protocol() {
    use Counter::*;
    let mut unseen =
        vec![Short, Eager, Iovec, Copy, Unexpected, Aggregated, SelfBytes, CmaBytes, CmaRefusals];
    let (mut cancelled_sends, mut cancelled_receives) = (0, 0);
    for seed in 0..40 {
        let traffic = run(1 + seed as u32 % 5, seed, 2000, Job::new);
        unseen.retain(|&counter| traffic.job.total(counter) == 0);
        cancelled_sends += traffic.sends.iter().filter(|send| send.is_cancelled()).count();
        cancelled_receives += traffic.receives.iter().filter(|receive| receive.is_cancelled()).count();
    }
    assert_eq!(unseen, []);
    assert!(cancelled_sends > 0 && cancelled_receives > 0);
}

#[test]
fn so_it_is_among_hundreds_of_ranks() {
    run(300, 1, 20_000, Job::new);
}

#[test]
fn so_it_is_over_a_fabric() {
    (0..12).for_each(|seed| _ = run(1 + seed as u32 % 5, seed, 2000, Job::over_fabric));
}
