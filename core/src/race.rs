//! Finds the fastest of the right ways for a long message, by timing real messages.
//!
//! No rule can tell. Whether the kernel's one copy beats the pipeline's two, and whether stores should
//! pass the caches, depends on the processor and on where the two ranks sit, which a hypervisor changes
//! from one second to the next. So the receiver times each kind of message, takes the way that was
//! fastest, and now and then tries the others again. Trials cost about 1% of the time for each way.

use std::collections::HashMap;
use std::time::Duration;

use canele_base::Rank;

/// The time since some fixed moment.
pub(crate) type Clock = fn() -> Duration;

pub(crate) const MOST_WAYS: usize = 3;
/// A way is judged by the best of this many laps in a row, since noise only ever adds time.
const HEAT: u32 = 3;
/// The laps between two trials of a way that is as fast as the best, and of one that is far slower.
const SHORTEST_REST: f32 = 32.0;
const LONGEST_REST: f32 = 1000.0;

/// The bytes after which further messages no longer join a lap, so that an endless stream is no endless trial.
const LONGEST_LAP: usize = 256 << 20;

/// Messages that are alike enough to be compared. Sizes count by their logarithm.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    peer: Rank,
    len: u8,
    mean_block: u8,
    ways: u8,
    is_exchange: bool,
}

impl Kind {
    pub fn new(peer: Rank, len: usize, mean_block: usize, ways: usize, is_exchange: bool) -> Self {
        let size = |bytes: usize| bytes.max(1).ilog2() as u8;
        Self { peer, len: size(len), mean_block: size(mean_block), ways: ways as u8, is_exchange }
    }
}

/// What is known of one kind of message.
#[derive(Default)]
struct Race {
    /// The nanoseconds that a byte took by each way, in its last heat.
    costs: [Option<f32>; MOST_WAYS],
    /// The laps since that heat.
    rested: [u32; MOST_WAYS],
    fastest: usize,
    /// The heat under way: its way, its laps so far, and their least cost.
    way: usize,
    timed: u32,
    cost: f32,
}

impl Race {
    /// Ends a heat whose lap could not be timed, lest a slow way be kept for ever.
    fn call_off(&mut self) {
        (self.way, self.timed) = (self.fastest, 0);
    }

    fn record(&mut self, cost: f32, ways: usize) {
        self.cost = if self.timed == 0 { cost } else { self.cost.min(cost) };
        self.timed += 1;
        if self.timed < HEAT {
            return;
        }
        self.rested.iter_mut().for_each(|rested| *rested = rested.saturating_add(HEAT));
        (self.costs[self.way], self.rested[self.way], self.timed) = (Some(self.cost), 0, 0);
        let cost = |way: usize| self.costs[way].unwrap_or(f32::INFINITY);
        self.fastest = (0..ways).min_by(|&one, &other| cost(one).total_cmp(&cost(other))).unwrap_or(0);
        let is_due = |&way: &usize| {
            self.costs[way].is_none_or(|slower| {
                let loss = HEAT as f32 * (slower / cost(self.fastest) - 1.0);
                self.rested[way] as f32 >= (100.0 * loss).clamp(SHORTEST_REST, LONGEST_REST)
            })
        };
        self.way = (0..ways).find(is_due).unwrap_or(self.fastest);
    }
}

/// The messages that are being timed: from the answer to the first until none with that peer is under way.
struct Lap {
    kind: Kind,
    race: usize,
    len: usize,
    began: Duration,
}

pub(crate) struct Races {
    clock: Clock,
    places: HashMap<Kind, usize>,
    races: Vec<Race>,
    lap: Option<Lap>,
}

impl Races {
    pub fn new(clock: Clock) -> Self {
        Self { clock, places: HashMap::new(), races: Vec::new(), lap: None }
    }

    /// Which way a message of `len` bytes should take. A lap begins only with one that `is_alone`.
    pub fn begin(&mut self, kind: Kind, len: usize, is_alone: bool) -> usize {
        if let Some(lap) =
            self.lap.as_mut().filter(|lap| lap.kind == kind && !is_alone && lap.len < LONGEST_LAP)
        {
            lap.len += len;
            return self.races[lap.race].way;
        }
        let Some(&race) = self.places.get(&kind) else {
            // The first of its kind is not timed: it pays for cold pages and caches.
            self.places.insert(kind, self.races.len());
            self.races.push(Race::default());
            return 0;
        };
        if !is_alone {
            return self.races[race].fastest;
        }
        if let Some(unfinished) = self.lap.replace(Lap { kind, race, len, began: (self.clock)() }) {
            self.races[unfinished.race].call_off();
        }
        self.races[race].way
    }

    /// Notes that nothing is being received, nor offered to `peer`.
    pub fn end(&mut self, peer: Rank) {
        if let Some(Lap { kind, race, len, began }) = self.lap.take_if(|lap| lap.kind.peer == peer) {
            let nanoseconds = ((self.clock)() - began).as_secs_f32() * 1e9;
            self.races[race].record(nanoseconds.max(1.0) / len as f32, kind.ways.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that `messages` take, over the least possible, when the ways cost so much.
    fn regret(race: &mut Race, costs: [f32; 3], messages: u32) -> f32 {
        let mut spent = 0.0;
        for _ in 0..messages {
            spent += costs[race.way];
            race.record(costs[race.way], 3);
        }
        spent / messages as f32 / costs.into_iter().fold(f32::INFINITY, f32::min)
    }

    #[test]
    fn the_fastest_way_is_found_and_trials_cost_little() {
        for costs in [[1.0, 2.0, 1.5], [3.0, 1.0, 1.1], [1.3, 4.0, 1.0]] {
            let mut race = Race::default();
            regret(&mut race, costs, 3 * HEAT);
            assert_eq!(costs[race.fastest], 1.0);
            assert!(regret(&mut race, costs, 10_000) < 1.025);
        }
    }

    #[test]
    fn a_change_of_placement_is_followed_both_ways() {
        let (near, far) = ([1.0, 1.3, 1.2], [3.5, 1.3, 2.0]);
        let mut race = Race::default();
        for (costs, fastest) in [(near, 0), (far, 1), (near, 0)] {
            regret(&mut race, costs, 600);
            assert_eq!(race.fastest, fastest);
        }
    }

    #[test]
    fn one_slow_message_changes_nothing() {
        let mut race = Race::default();
        regret(&mut race, [1.0, 1.1, 1.2], 3 * HEAT);
        race.record(1000.0, 3);
        regret(&mut race, [1.0, 1.1, 1.2], HEAT - 1);
        assert_eq!(race.fastest, 0);
    }
}
