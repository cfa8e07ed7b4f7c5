//! A random program for all ranks of a job, which cannot deadlock since it waits only at its end.

use std::collections::BTreeSet;

use canele::raw::collective::Team;
use canele::raw::{Buffer, Envelope, Mode, Pattern, Receipt, Request, Status, Threads};
use canele_base::{Rank, Result};
use fastrand::Rng;

use crate::buffers::{Buffers, Placed};
use crate::collectives::Round;
use crate::fate::Fault;
use crate::model::{End, Operation, Receive, Send, State};
use crate::world::World;

const SPACES: [u32; 2] = [0, 0x8000_0002];
const TAGS: [u64; 4] = [0, 1, 2, u64::MAX];
/// For the message that follows all others of its sender.
const LAST_SPACE: u32 = 6;
/// The most acts for which a rank is away.
const LONGEST_ABSENCE: u32 = 200;

pub struct Program {
    /// First, so that it lets go of the buffers before they are freed.
    pub world: World,
    pub sends: Vec<Send>,
    pub receives: Vec<Receive>,
    pub rounds: Vec<Round>,
    teams: Vec<Team>,
    dice: Rng,
    buffers: Buffers,
    /// How many acts there have been.
    time: u64,
    /// When each rank is back.
    returns: Vec<u64>,
}

impl Program {
    pub fn new(world: World, mut dice: Rng) -> Self {
        Self {
            sends: Vec::new(),
            receives: Vec::new(),
            rounds: Vec::new(),
            teams: world.runtimes.iter().map(|runtime| Team::world(runtime, Threads::any())).collect(),
            buffers: Buffers::new(dice.fork(), world.has_devices),
            dice,
            time: 0,
            returns: vec![0; world.runtimes.len()],
            world,
        }
    }

    /// Runs so many `acts`, in which senders and receivers lead by turns, and then sees all to its end.
    /// An error is one after which the program must end the job.
    pub fn run(&mut self, acts: usize) -> Result<()> {
        for act in 0..acts {
            self.act([8, 2, 5, 2][act * 4 / acts])?;
            if self.world.notices_deaths && self.world.fate.strikes(Fault::Death) {
                self.world.kill(self.dice.u32(..self.world.size()), self.dice.bool());
                break;
            }
        }
        self.finish()
    }

    /// One thing that a rank might do next. `sending` is the odds, in 10, that a start is a send.
    fn act(&mut self, sending: u8) -> Result<()> {
        let (rank, now) = (self.rank(), self.tick());
        if now < self.returns[rank as usize] {
            return Ok(());
        }
        let (dice, world) = (&mut self.dice, &self.world);
        let recent = |dice: &mut Rng, len: usize| len.wrapping_sub(dice.usize(1..8));
        let (send, receive) = (recent(dice, self.sends.len()), recent(dice, self.receives.len()));
        match (dice.u8(..100), self.sends.get_mut(send), self.receives.get_mut(receive)) {
            (0, ..) => self.send_burst(rank),
            (1..4, Some(send), _) => send.cancel(world, now),
            (4..7, _, Some(receive)) => receive.cancel(world, now),
            (7..9, Some(send), _) => send.forget(world),
            // Nothing would tell whose message a forgotten receive from anyone took, nor whether there was one.
            (9..14, _, Some(receive)) if receive.probed.is_some() && receive.address.source.is_some() => {
                receive.forget(world);
            }
            (14..22, Some(send), _) => _ = send.is_pending(world, now),
            (22..30, _, Some(receive)) => _ = receive.is_pending(world, &mut self.buffers, now),
            (30..50, ..) if dice.u8(..10) < sending => self.send(rank, None),
            (30..50, ..) => self.receive_any(rank),
            (50, ..) if world.size() <= 8 => self.join_collective(rank)?,
            (51..54, ..) if self.rounds.iter().any(|round| !round.is_started_by(rank)) => {
                self.join_collective(rank)?;
            }
            _ => {
                (0..3).try_for_each(|_| self.poll(rank))?;
                self.returns[rank as usize] =
                    now + u64::from(self.world.fate.spell(Fault::Absence, LONGEST_ABSENCE));
            }
        }
        Ok(())
    }

    fn tick(&mut self) -> u64 {
        self.time += 1;
        self.time
    }

    /// A few ranks get much of the traffic, so that queues grow in a large job too.
    fn rank(&mut self) -> Rank {
        let among = if self.dice.bool() { self.world.size() } else { self.world.size().min(2) };
        self.dice.u32(..among)
    }

    fn envelope(&mut self) -> Envelope {
        let (space, tag) = (self.dice.choice(SPACES).unwrap(), self.dice.choice(TAGS).unwrap());
        Envelope { space, peer: self.rank(), tag }
    }

    fn send_burst(&mut self, rank: Rank) {
        let to = self.envelope();
        (0..8).for_each(|_| self.send(rank, Some(to)));
    }

    fn send(&mut self, rank: Rank, to: Option<Envelope>) {
        use Mode::*;
        let mode =
            self.dice.choice([Standard, Standard, Standard, Overlapped, Overlapped, Synchronous]).unwrap();
        // Often for a receive that is waiting.
        let waiting =
            self.dice.choice(&self.receives).filter(|receive| to.is_none() && receive.end().is_none());
        let (to, len) = match waiting {
            Some(Receive { rank: peer, address: Pattern { space, tag, .. }, buffer, .. }) => {
                (Envelope { space: *space, peer: *peer, tag: *tag }, buffer.area.buffer().len())
            }
            None => (to.unwrap_or_else(|| self.envelope()), self.buffers.len()),
        };
        let (buffer, now) = (self.buffers.any(len), self.tick());
        let started = self.world.engine(rank).start_send(buffer.area.buffer(), to, mode);
        let Ok(request) = started.inspect_err(|error| self.world.fate.must_explain(error)) else { return };
        let mut send = Operation::new(rank, to, buffer, State::Pending(request), now);
        send.is_synchronous = mode == Synchronous;
        send.is_pending(&self.world, now);
        self.sends.push(send);
    }

    fn receive_any(&mut self, rank: Rank) {
        // Often for a message that has been sent.
        let (exact, len) = match self.dice.choice(&self.sends).filter(|send| send.address.peer == rank) {
            Some(send) => (Envelope { peer: send.rank, ..send.address }, send.buffer.area.buffer().len()),
            None => (self.envelope(), self.buffers.len()),
        };
        let (mask, source) =
            (self.dice.choice([!0, !0, 1, 0]).unwrap(), self.dice.bool().then_some(exact.peer));
        let from = Pattern { source, mask, ..exact.into() };
        let probed = if self.dice.bool() { self.world.engine(rank).probe(from) } else { None };
        let room = self.buffers.room(probed.as_ref().map_or(len, |probed| probed.len));
        let buffer = self.buffers.any(room);
        self.receive(rank, from, probed, buffer);
    }

    /// Tells whether the buffer was taken.
    fn receive(&mut self, rank: Rank, from: Pattern, probed: Option<Status>, mut buffer: Placed) -> bool {
        let (now, mut engine) = (self.tick(), self.world.engine(rank));
        let state = if probed.is_some() && self.dice.bool() {
            let message = engine.claim(from).expect("a probe has found it");
            assert_eq!(Some(message.status()), probed, "a matched probe differs from the probe before it");
            Ok(State::Claimed(message))
        } else if self.dice.bool() {
            engine.start_receive(buffer.area.buffer(), from).map(State::Pending)
        } else {
            engine.receive(buffer.area.buffer(), from).map(|receipt| match receipt {
                Receipt::Started(request) => State::Pending(request),
                Receipt::Ended(status) => State::Done(End { status, memory: buffer.area.reuse(), time: now }),
            })
        };
        let Ok(state) = state.inspect_err(|error| self.world.fate.must_explain(error)) else { return false };
        self.receives.push(Operation { probed, ..Operation::new(rank, from, buffer, state, now) });
        true
    }

    /// Starts the rank's part of its next collective, which is a new one if it has joined all.
    fn join_collective(&mut self, rank: Rank) -> Result<()> {
        if self.rounds.iter().all(|round| round.is_started_by(rank)) {
            self.rounds.push(Round::new(self.world.size(), &mut self.dice, &mut self.buffers));
        }
        let round = self.rounds.iter_mut().find(|round| !round.is_started_by(rank)).unwrap();
        let started = round.start(&self.world.runtimes[rank as usize], &self.teams[rank as usize]);
        started.inspect_err(|error| self.world.fate.must_explain(error))
    }

    fn poll(&mut self, rank: Rank) -> Result<()> {
        if self.dice.u8(..4) == 0 {
            self.world.engine(rank).linger::<()>();
        }
        self.world.poll(rank);
        let (runtime, team) = (&self.world.runtimes[rank as usize], &self.teams[rank as usize]);
        self.rounds.iter_mut().try_for_each(|round| round.advance(runtime, team, &self.world.fate))
    }

    fn living(&self) -> Vec<Rank> {
        self.world.ranks().filter(|&rank| self.world.is_alive(rank)).collect()
    }

    /// Lets every rank make progress until all `is_done`. Only the count of steps bounds that.
    fn until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) -> Result<()> {
        let living = self.living();
        while !is_done(self) {
            living.iter().chain(&living).try_for_each(|&rank| self.poll(rank))?;
        }
        Ok(())
    }

    /// Takes back the receives that have no message, and receives the messages that have none.
    fn finish(&mut self) -> Result<()> {
        for rank in self.living() {
            while self.rounds.iter().any(|round| !round.is_started_by(rank)) {
                self.join_collective(rank)?;
            }
        }
        self.await_arrivals()?;
        let now = self.tick();
        self.receives.iter_mut().for_each(|receive| receive.cancel(&self.world, now));
        for (rank, space) in self.world.ranks().flat_map(|rank| SPACES.map(|space| (rank, space))) {
            self.receive_all(rank, Pattern { space, source: None, tag: 0, mask: 0 });
        }
        self.until(|program| {
            let (now, Self { world, sends, receives, rounds, buffers, .. }) = (program.tick(), program);
            let sending = sends.iter_mut().fold(false, |any, send| send.is_pending(world, now) | any);
            let receiving =
                receives.iter_mut().fold(false, |any, it| it.is_pending(world, buffers, now) | any);
            !sending && !receiving && rounds.iter().all(Round::is_done)
        })?;
        // Forgotten operations must end too, and all that was borrowed come back.
        self.until(|program| program.tick().is_multiple_of(8) && program.world.holdings().is_empty())
    }

    /// Waits until all that was sent has arrived. After a death that cannot be, since each rank waits for the dead.
    fn await_arrivals(&mut self) -> Result<()> {
        let mut pairs: BTreeSet<_> = self.sends.iter().map(|send| (send.rank, send.address.peer)).collect();
        if let Some(dead) = self.world.fate.dead() {
            pairs.extend(self.living().into_iter().map(|rank| (rank, dead)));
        }
        let (last, mut requests) = (|peer| Envelope { space: LAST_SPACE, peer, tag: 0 }, Vec::new());
        for (from, to) in pairs.into_iter().filter(|&(from, _)| self.world.is_alive(from)) {
            let send = self.world.engine(from).start_send(Buffer::EMPTY, last(to), Mode::Synchronous)?;
            requests.push((from, send));
            if self.world.is_alive(to) {
                requests.push((to, self.world.engine(to).start_receive(Buffer::EMPTY, last(from).into())?));
            }
        }
        self.until(|program| {
            requests.retain(|&(rank, request)| program.world.engine(rank).take(request).is_none());
            requests.is_empty()
        })
    }

    fn receive_all(&mut self, rank: Rank, anything: Pattern) {
        loop {
            let Some(probed) = self.world.engine(rank).probe(anything) else { return };
            let room = self.buffers.room(probed.len);
            let buffer = self.buffers.any(room);
            if !self.receive(rank, anything, Some(probed.clone()), buffer) {
                let buffer = self.buffers.on_host(room);
                assert!(self.receive(rank, anything, Some(probed), buffer), "host memory was refused");
            }
        }
    }
}

impl<A> Operation<A> {
    fn new(rank: Rank, address: A, buffer: Placed, state: State, started: u64) -> Self {
        Self { rank, address, buffer, state, started, cancelled: None, is_synchronous: false, probed: None }
    }

    /// Notes its end, and tells whether that is still to come.
    fn test(&mut self, world: &World, time: u64) -> bool {
        let State::Pending(request) = self.state else { return false };
        let mut engine = world.engine(self.rank);
        let peeked = engine.peek(request);
        assert_eq!(engine.take(request), peeked);
        let Some(status) = peeked else { return true };
        world.fate.record((self.started, status.cancelled, status.error.is_some()));
        self.state = State::Done(End { status, memory: self.buffer.area.reuse(), time });
        false
    }

    fn cancel(&mut self, world: &World, now: u64) {
        if let State::Pending(request) = self.state {
            world.engine(self.rank).cancel(request);
            self.cancelled.get_or_insert(now);
        }
    }

    fn forget(&mut self, world: &World) {
        if let (&State::Pending(request), None) = (&self.state, self.cancelled) {
            world.engine(self.rank).forget(request);
            self.state = State::Forgotten;
        }
    }
}

impl Send {
    fn is_pending(&mut self, world: &World, now: u64) -> bool {
        self.test(world, now)
    }
}

impl Receive {
    /// A message that it has claimed is received first, in host memory if its buffer is refused.
    fn is_pending(&mut self, world: &World, buffers: &mut Buffers, now: u64) -> bool {
        match std::mem::replace(&mut self.state, State::Pending(Request::DONE)) {
            State::Claimed(message) => {
                let started = world.engine(self.rank).receive_claimed(self.buffer.area.buffer(), message);
                self.state = started.map(State::Pending).unwrap_or_else(|(error, message)| {
                    world.fate.must_explain(&error);
                    self.buffer = buffers.on_host(self.buffer.area.buffer().len());
                    State::Claimed(message)
                });
                true
            }
            state => {
                self.state = state;
                self.test(world, now)
            }
        }
    }
}
