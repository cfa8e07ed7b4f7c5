//! Finds the fastest of the right ways for a long message, by timing real messages.
//!
//! No rule can tell. Whether the kernel's one copy beats the pipeline's two, and whether stores should
//! pass the caches, depends on the processor and on where the two ranks sit, which a hypervisor changes
//! from one second to the next. So the receiver times each kind of message, takes the way that was
//! fastest, and now and then tries the others again. Trials aim at 1% of the time for each way.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::time::Duration;

use canele_base::Rank;
use canele_datatype::Stores;
use smallvec::SmallVec;

/// The time since some fixed moment.
pub(crate) type Clock = fn() -> Duration;

pub(crate) const MOST_WAYS: usize = 4;
/// A way is judged by the median of a heat: this many laps in a row, or fewer once they are long enough to be sure.
const HEAT: usize = 5;
const SURE_AFTER: usize = 16 << 20;
/// The first bytes of a kind are not timed: they pay for the page faults of a whole ring, and for cold caches.
const WARM_AFTER: usize = 2 << 20;
/// The heats between two trials of a way that is as fast as the best, and of one that is far slower.
const SHORTEST_REST: f32 = 10.0;
const LONGEST_REST: f32 = 200.0;

/// Messages that are alike enough to be compared. Sizes count by their logarithm.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    /// The heats since that one.
    rested: [u32; MOST_WAYS],
    fastest: usize,
    /// The bytes that went before any was timed.
    warmth: usize,
    /// The heat under way: its way, the cost of each lap so far, and their bytes.
    way: usize,
    laps: SmallVec<[f32; HEAT]>,
    bytes: usize,
}

impl Race {
    fn record(&mut self, time: Duration, len: usize, ways: usize) {
        self.laps.push((time.as_secs_f32() * 1e9).max(1.0) / len as f32);
        self.bytes += len;
        if self.laps.len() < HEAT && self.bytes < SURE_AFTER {
            return;
        }
        self.laps.sort_unstable_by(f32::total_cmp);
        self.rested.iter_mut().for_each(|rested| *rested = rested.saturating_add(1));
        (self.costs[self.way], self.rested[self.way]) = (Some(self.laps[(self.laps.len() - 1) / 2]), 0);

        let cost = |way: usize| self.costs[way].unwrap_or(f32::INFINITY);
        self.fastest = (0..ways).min_by(|&one, &other| cost(one).total_cmp(&cost(other))).unwrap_or(0);
        let is_due = |&way: &usize| {
            self.costs[way].is_none_or(|slower| {
                let percent_lost = 100.0 * (slower / cost(self.fastest) - 1.0);
                self.rested[way] as f32 >= percent_lost.clamp(SHORTEST_REST, LONGEST_REST)
            })
        };
        (self.way, self.bytes) = ((0..ways).find(is_due).unwrap_or(self.fastest), 0);
        self.laps.clear();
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
    places: BTreeMap<Kind, usize>,
    races: Vec<Race>,
    lap: Option<Lap>,
}

impl Races {
    pub fn new(clock: Clock) -> Self {
        Self { clock, places: BTreeMap::new(), races: Vec::new(), lap: None }
    }

    /// Which way a message of `len` bytes should take. A lap begins only with one that `is_alone`.
    pub fn begin(&mut self, kind: Kind, len: usize, is_alone: bool) -> usize {
        match &mut self.lap {
            Some(lap) if lap.kind == kind && lap.len < SURE_AFTER => {
                lap.len += len;
                return self.races[lap.race].way;
            }
            Some(_) if is_alone => self.end_lap(),
            _ => {}
        }
        let race = *self.places.entry(kind).or_insert_with(|| {
            self.races.push(Race::default());
            self.races.len() - 1
        });
        if self.races[race].warmth < WARM_AFTER {
            self.races[race].warmth += len;
            return 0;
        }
        if !is_alone {
            // Whatever delays a lap counts in it.
            self.lap.iter_mut().for_each(|lap| lap.len += len);
            return self.races[race].fastest;
        }
        self.lap = Some(Lap { kind, race, len, began: (self.clock)() });
        self.races[race].way
    }

    /// Notes that nothing is being received, nor offered to `peer`.
    pub fn end(&mut self, peer: Rank) {
        if self.lap.as_ref().is_some_and(|lap| lap.kind.peer == peer) {
            self.end_lap();
        }
    }

    fn end_lap(&mut self) {
        if let Some(Lap { kind, race, len, began }) = self.lap.take() {
            self.races[race].record((self.clock)() - began, len, kind.ways.into());
        }
    }
}

/// Finds the fastest stores for writing more to its buffer than a cache can keep. A single long message has many laps.
///
/// They are timed whole, and not just the writing: stores that pass the cache leave the ring in it, to the sender's cost.
/// A pause between messages spoils one lap, which the median drops.
#[derive(Default)]
pub(crate) struct Landing {
    race: Race,
    /// When the lap under way began, and its bytes.
    began: Duration,
    len: usize,
}

impl Landing {
    const LAP: usize = 1 << 20;

    /// The stores for the next `len` bytes.
    pub fn stores(&mut self, len: usize, clock: Clock) -> Stores {
        if self.len >= Self::LAP {
            let now = clock();
            self.race.record(now - replace(&mut self.began, now), take(&mut self.len), Stores::ALL.len());
        }
        self.len += len;
        Stores::ALL[self.race.way]
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// The time that `messages` take, over the least possible, when the ways cost so much.
    fn regret(race: &mut Race, costs: [f32; 3], messages: usize) -> f32 {
        let mut spent = 0.0;
        for _ in 0..messages {
            spent += costs[race.way];
            race.record(Duration::from_secs_f32(costs[race.way]), 1, 3);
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
            regret(&mut race, costs, 1200);
            assert_eq!(race.fastest, fastest);
        }
    }

    #[test]
    fn a_lap_that_is_never_ended_is_no_endless_trial() {
        let (mut races, kind) = (Races::new(Duration::default), Kind::new(1, 1 << 20, 1 << 20, 3, true));
        let trials = (0..10_000).filter(|_| races.begin(kind, 1 << 20, true) != 0).count();
        assert!((1..2_500).contains(&trials), "{trials}");
    }

    #[test]
    fn a_flood_lands_by_whichever_stores_are_fastest() {
        thread_local!(static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) });
        for fastest in Stores::ALL {
            let (mut landing, mut slow) = (Landing::default(), 0);
            for _ in 0..20_000 {
                let is_slow = landing.stores(64 << 10, || NOW.get()) != fastest;
                slow += u32::from(is_slow);
                NOW.set(NOW.get() + Duration::from_micros(if is_slow { 6 } else { 4 }));
            }
            assert!((1..1500).contains(&slow), "{slow} for {fastest:?}");
        }
    }

    #[test]
    fn one_slow_message_changes_nothing() {
        let mut race = Race::default();
        regret(&mut race, [1.0, 1.1, 1.2], 3 * HEAT);
        race.record(Duration::from_secs(1000), 1, 3);
        regret(&mut race, [1.0, 1.1, 1.2], HEAT - 1);
        assert_eq!(race.fastest, 0);
    }
}
