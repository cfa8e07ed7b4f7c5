//! The queues of every device, and the agenda of what is to happen to them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;

use super::datagrams::Datagram;
use super::memory::Pinned;
use super::{Card, Clock, Usage};
use crate::verbs::device::{Done, Fault, Part, Remote, Service};

pub(super) const LONGEST: usize = 1 << 30;
const TICK: Duration = Duration::from_micros(1);

pub(super) struct Port {
    pub card: Card,
    pub is_up: bool,
    /// When it will have sent all that it has been given.
    pub free_at: Duration,
    pub usage: Usage,
    /// The least length of the next payload to have a bit flipped.
    pub spoils: Option<usize>,
}

pub(super) struct Completions {
    pub port: usize,
    pub depth: usize,
    /// That of a send says how many places of its queue have been freed in all.
    pub entries: VecDeque<(Done, Option<usize>)>,
}

/// A queue pair's own, under its number, or a shared one.
pub(super) struct ReceiveQueue {
    pub port: usize,
    pub depth: usize,
    pub posted: VecDeque<(u64, Vec<Part>)>,
}

pub(super) struct Pair {
    pub port: usize,
    pub service: Service,
    pub completions: usize,
    pub receives: usize,
    pub depth: usize,
    pub parts: usize,
    /// For a connection: the port, number and sequence that it was given.
    pub peer: Option<(usize, u32, u32)>,
    pub has_failed: bool,
    pub errands: VecDeque<Errand>,
    /// How many sends have been posted, and how many have given up their places.
    pub posted: usize,
    pub freed: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Send,
    Write(Remote),
    Datagram { port: usize, number: u32, key: u32 },
}

/// Work in a send queue.
pub(super) struct Errand {
    pub id: u64,
    pub purpose: Purpose,
    /// None if it is inline.
    pub parts: Vec<Part>,
    pub len: usize,
    /// What the parts held when it was posted.
    pub bytes: Vec<u8>,
    pub is_spoilt: bool,
    pub immediate: Option<u32>,
    pub is_signalled: bool,
    pub ordinal: usize,
    pub due: Duration,
    pub retries: u8,
    /// The pieces of a write that have yet to land, once it has begun to.
    pub pieces: Vec<std::ops::Range<usize>>,
}

pub(super) enum Event {
    /// A queue pair's oldest errand is due.
    Step(u32),
    Arrival(Datagram),
    Completion(usize, Done, Option<usize>),
}

/// What came of a step.
pub(super) enum Progress {
    Ended(Result<(), Fault>),
    Again(Duration),
}

pub(super) struct World {
    pub dice: Rng,
    clock: Option<Clock>,
    ticked: Duration,
    /// Handles, numbers and keys all come from this count, so none is ever valid as another.
    names: u32,
    agenda: BTreeMap<(Duration, u64), Event>,
    events: u64,
    pub ports: Vec<Port>,
    pub pairs: BTreeMap<u32, Pair>,
    pub completions: BTreeMap<usize, Completions>,
    pub receives: BTreeMap<usize, ReceiveQueue>,
    /// By local key.
    pub pinned: BTreeMap<u32, Pinned>,
}

impl World {
    pub fn new(seed: u64, clock: Option<Clock>) -> Self {
        Self {
            dice: Rng::with_seed(seed),
            clock,
            ticked: Duration::ZERO,
            names: 0,
            agenda: BTreeMap::new(),
            events: 0,
            ports: Vec::new(),
            pairs: BTreeMap::new(),
            completions: BTreeMap::new(),
            receives: BTreeMap::new(),
            pinned: BTreeMap::new(),
        }
    }

    pub fn plug(&mut self, card: Card) -> usize {
        self.ports.push(Port {
            card,
            is_up: true,
            free_at: Duration::ZERO,
            usage: Usage::default(),
            spoils: None,
        });
        self.ports.len() - 1
    }

    /// Destroys all that a device has left.
    pub fn close(&mut self, port: usize) {
        self.pairs.retain(|_, pair| pair.port != port);
        self.completions.retain(|_, queue| queue.port != port);
        self.receives.retain(|_, queue| queue.port != port);
        self.pinned.retain(|_, pinned| pinned.port != port);
        let usage = &mut self.ports[port].usage;
        *usage = Usage { connections: 0, datagram_pairs: 0, address_handles: 0, pinned: 0, ..*usage };
    }

    pub fn name(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    pub fn now(&self) -> Duration {
        self.clock.as_ref().map_or(self.ticked, |clock| clock())
    }

    pub fn schedule(&mut self, at: Duration, event: Event) {
        self.events += 1;
        self.agenda.insert((at, self.events), event);
    }

    /// Lets all happen that is due.
    pub fn advance(&mut self) {
        self.ticked += TICK;
        let now = self.now();
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= now) {
            match entry.remove_entry() {
                ((at, _), Event::Step(number)) => self.step(number, at),
                ((at, _), Event::Arrival(datagram)) => self.arrive(datagram, at),
                (_, Event::Completion(queue, done, freed)) => {
                    self.completions.entry(queue).and_modify(|queue| queue.entries.push_back((done, freed)));
                }
            }
        }
    }

    fn step(&mut self, number: u32, at: Duration) {
        let Some(pair) = self.pairs.get_mut(&number) else { return };
        let mut errand = pair.errands.pop_front().expect("a step is scheduled for an errand");
        let (port, queue, has_failed) = (pair.port, pair.completions, pair.has_failed);
        let progress = match errand.purpose {
            _ if has_failed => Progress::Ended(Err(Fault::Flushed)),
            Purpose::Datagram { .. } => Progress::Ended(self.launch(port, &mut errand, at)),
            _ => self.carry(number, &mut errand, at).unwrap_or_else(|fault| Progress::Ended(Err(fault))),
        };
        let next = match progress {
            Progress::Again(at) => {
                self.pair(number).errands.push_front(errand);
                Some(at)
            }
            Progress::Ended(outcome) => {
                if errand.is_signalled || outcome.is_err() {
                    let (id, fault) = (errand.id, outcome.err());
                    let done = Done { id, queue_pair: number, fault, len: 0, immediate: None };
                    let acknowledged = at + self.ports[port].card.latency;
                    self.schedule(acknowledged, Event::Completion(queue, done, Some(errand.ordinal)));
                }
                if outcome.is_err() {
                    self.fail(number, at + self.ports[port].card.latency);
                }
                self.pair(number).errands.front().map(|next| next.due.max(at))
            }
        };
        next.into_iter().for_each(|at| self.schedule(at, Event::Step(number)));
    }

    pub fn pair(&mut self, number: u32) -> &mut Pair {
        self.pairs.get_mut(&number).expect("the queue pair has been destroyed")
    }

    /// The oldest receive that a queue pair may use.
    pub fn take_receive(&mut self, number: u32) -> Option<(u64, Vec<Part>)> {
        self.receives.get_mut(&self.pairs[&number].receives)?.posted.pop_front()
    }

    /// Ends a receive, with its length and immediate or with a fault.
    pub fn end_receive(
        &mut self,
        number: u32,
        id: u64,
        outcome: Result<(usize, Option<u32>), Fault>,
        at: Duration,
    ) {
        let (len, immediate) = outcome.unwrap_or_default();
        let done = Done { id, queue_pair: number, fault: outcome.err(), len, immediate };
        self.schedule(at, Event::Completion(self.pairs[&number].completions, done, None));
        if outcome.is_err_and(|fault| fault != Fault::Flushed) {
            self.fail(number, at);
        }
    }

    /// Puts a queue pair in error. Its own receives are flushed now, and its sends as they fall due.
    pub fn fail(&mut self, number: u32, at: Duration) {
        self.pair(number).has_failed = true;
        while self.pairs[&number].receives == number as usize
            && let Some((id, _)) = self.take_receive(number)
        {
            self.end_receive(number, id, Err(Fault::Flushed), at);
        }
    }
}
