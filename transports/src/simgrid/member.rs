//! A rank's clock, and its conversation with the simulator.
//!
//! A turn costs two switches between processes, so what the rank does is only noted, until it needs to hear of others.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{io, mem};

use canele_base::Rank;
use rustix::time::{ClockId, clock_gettime};

use super::pace::Pace;
use super::{Answer, Channel, Parcel, Rules, Step, Turn, Welcome, Wish};

/// A link is full while this many bytes for its peer have not left the host.
const ROOM: usize = 256 << 10;
/// Once the steps that the simulator has not played have taken this long, a look must ask it what has come.
const STALE: Duration = Duration::from_micros(1);
/// Some loops never say that they found nothing, so every so many looks count as a fruitless poll.
const LOOKS_IN_A_POLL: u32 = 64;

/// The simulation cannot go on. Its cause has been reported, and the job must be ended.
#[derive(Clone, Copy, Debug)]
pub struct Over;

#[derive(Default)]
pub(super) struct Member {
    address: String,
    /// Present from joining to leaving.
    channel: Option<Channel>,
    host: Option<String>,
    rules: Rules,
    has_concurrent_callers: bool,
    now: Duration,
    pace: Pace,
    /// The processor time up to which computation has been noted.
    noted: Duration,
    /// What the simulator has yet to play, and how long that took.
    steps: Vec<Step>,
    lag: Duration,
    looks: u32,
    /// Whether the program has read the clock or computed since it last polled.
    is_lively: bool,
    /// The bytes for each peer that have not left.
    unsent: BTreeMap<Rank, usize>,
    wants_room: bool,
    arrivals: Vec<Parcel>,
}

impl Member {
    pub fn new(address: String) -> Self {
        Self { address, ..Self::default() }
    }

    pub fn join(&mut self, rank: Rank, has_concurrent_callers: bool) -> io::Result<Vec<Rank>> {
        let mut channel = Channel::call(&self.address)?;
        channel.send(&rank)?;
        let Welcome { host, homes, rules } = channel.receive()?;
        (self.channel, self.host, self.rules) = (Some(channel), Some(host), rules);
        (self.has_concurrent_callers, self.noted) = (has_concurrent_callers, processor_time());
        Ok(homes)
    }

    /// Hands over the last steps, and lets the others run.
    pub fn leave(&mut self) {
        self.note_computation();
        let turn = self.turn(Wish::Leave);
        // A simulator that has gone has no use for it.
        let _ = self.channel.take().map(|mut channel| channel.send(&turn));
    }

    pub fn host(&self) -> Option<String> {
        self.host.clone()
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn read_clock(&mut self) -> Duration {
        let reading = self.pace().reading(self.now);
        self.idle(self.rules.poll_time.map_or(reading, |limit| limit.min(reading)));
        // Only the model knows how long the computation has taken.
        if self.rules.counts_computation {
            self.catch_up();
        }
        self.now
    }

    /// Lets the others run for a while. It tells whether it has, which it cannot if another thread may have work.
    pub fn sleep(&mut self, length: Duration) -> bool {
        if self.has_other_callers() {
            return false;
        }
        self.idle(length.max(self.pace().reading(self.now)));
        self.catch_up();
        self.pace = Pace::since(self.now);
        true
    }

    /// Where computation counts, time passes by that, and no call can tell that the rank is idle.
    fn pace(&self) -> Pace {
        if self.rules.counts_computation { Pace::since(self.now) } else { self.pace }
    }

    fn idle(&mut self, length: Duration) {
        self.note_computation();
        (self.now, self.lag, self.is_lively) = (self.now + length, self.lag + length, true);
        match self.steps.last_mut() {
            Some(Step::Idle(time)) => *time += length,
            _ => self.steps.push(Step::Idle(length)),
        }
    }

    fn catch_up(&mut self) {
        if self.channel.is_some() {
            // If it is over, the next call that waits finds out.
            let _ = self.exchange(Wish::Look, Vec::new);
        }
    }

    pub fn has_room_for(&mut self, peer: Rank) -> bool {
        let is_full = self.unsent.get(&peer).is_some_and(|&unsent| unsent >= ROOM);
        self.wants_room |= is_full;
        !is_full
    }

    pub fn send(&mut self, parcel: Parcel) {
        self.note_computation();
        *self.unsent.entry(parcel.target).or_default() += parcel.size();
        self.steps.push(Step::Send(parcel));
        self.pace = Pace::since(self.now);
    }

    /// Takes what has arrived by now.
    pub fn look(&mut self) -> Result<Vec<Parcel>, Over> {
        if self.arrivals.is_empty() && self.channel.is_some() {
            self.note_computation();
            self.looks += 1;
            if self.looks >= LOOKS_IN_A_POLL {
                self.pause(Vec::new)?;
            } else if self.lag >= STALE {
                self.exchange(Wish::Look, Vec::new)?;
            }
        }
        Ok(mem::take(&mut self.arrivals))
    }

    pub fn pause(&mut self, describe: impl FnOnce() -> Vec<String>) -> Result<(), Over> {
        self.note_computation();
        let limit = self.rules.poll_time.unwrap_or_else(|| self.pace().poll(self.now));
        let is_spin = !mem::take(&mut self.is_lively) && !self.has_other_callers();
        self.exchange_unless_news(Wish::Poll { limit, is_spin }, describe)
    }

    pub fn wait(&mut self, describe: impl FnOnce() -> Vec<String>) -> Result<(), Over> {
        // Another thread may be about to send what this one waits for.
        if self.has_other_callers() {
            return self.pause(describe);
        }
        self.note_computation();
        self.exchange_unless_news(Wish::Wait, describe)
    }

    fn has_other_callers(&self) -> bool {
        // The folder has a link for each thread, and two more.
        self.has_concurrent_callers && rustix::fs::stat("/proc/self/task").map_or(true, |it| it.st_nlink > 3)
    }

    fn note_computation(&mut self) {
        if !self.rules.counts_computation {
            return;
        }
        let now = processor_time();
        let used = now.saturating_sub(mem::replace(&mut self.noted, now));
        match self.steps.last_mut() {
            _ if self.channel.is_none() => self.now += used,
            Some(Step::Compute(time)) => *time += used,
            _ => self.steps.push(Step::Compute(used)),
        }
        self.lag += used;
        self.is_lively = true;
    }

    fn exchange_unless_news(
        &mut self,
        wish: Wish,
        describe: impl FnOnce() -> Vec<String>,
    ) -> Result<(), Over> {
        if self.arrivals.is_empty() && self.channel.is_some() {
            self.exchange(wish, describe)
        } else {
            Ok(())
        }
    }

    fn turn(&mut self, wish: Wish) -> Turn {
        (self.lag, self.looks) = (Duration::ZERO, 0);
        Turn { steps: mem::take(&mut self.steps), wish, wants_room: mem::take(&mut self.wants_room) }
    }

    fn exchange(&mut self, wish: Wish, describe: impl FnOnce() -> Vec<String>) -> Result<(), Over> {
        let turn = self.turn(wish);
        let channel = self.channel.as_mut().expect("it has joined");
        let mut answer = channel.send(&turn).and_then(|()| channel.receive());
        if let Ok(Answer::Inquest) = answer {
            answer = channel.send(&describe()).and_then(|()| channel.receive());
        }
        let Ok(Answer::News { now, arrivals, departures }) = answer else { return Err(Over) };
        // The model may end an event a nanosecond early.
        self.now = self.now.max(now);
        if wish == Wish::Wait || !arrivals.is_empty() {
            self.pace = Pace::since(self.now);
        }
        self.arrivals.extend(arrivals);
        for (peer, size) in departures {
            self.unsent.entry(peer).and_modify(|unsent| *unsent -= size);
        }
        if self.rules.counts_computation {
            self.noted = processor_time();
        }
        Ok(())
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
