//! What the progress thread does between two rounds, when it stands on duty for a whole run.
//!
//! It gives way to a program that is in the library, since that makes progress itself; and it sleeps once nothing has
//! happened for a while. Nothing here reads a clock or waits.

use std::time::{Duration, Instant};

use crate::waiting::FIRST_SLEEP;

/// Drivers check their peers' health as they are polled.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// Where no bell can ring, a nap lasts this part of the time for which nothing has happened, within these bounds.
const NAPS_IN_A_LULL: u32 = 8;
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(4);

/// How freely the thread may use its processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    /// The program needs it too. The thread never yields it, which would be for a whole time slice, whereas
    /// a sleeper that is woken runs at once.
    Guest,
    /// It is the thread's own.
    Owner,
}

impl Manner {
    /// For how long the thread polls after the last event.
    fn patience(self) -> Duration {
        Duration::from_micros(if self == Self::Guest { 30 } else { 2000 })
    }

    /// The least and the most time for which it stands back at once.
    fn deference(self) -> [Duration; 2] {
        if self == Self::Guest { [50, 1000] } else { [1, 32] }.map(Duration::from_micros)
    }
}

/// What a round has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    Work,
    /// None, and the program has used the engine since the round before.
    Company,
    Nothing,
}

/// What comes before the next round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rest {
    None,
    Moment,
    /// The engine is left to the program for so long.
    StandBack(Duration),
    /// Nothing, but that round asks to be woken, and ends in sleep if it too finds nothing.
    Drowse,
}

pub(super) struct Rhythm {
    last_work: Instant,
    /// How long it has just stood back.
    deference: Duration,
    /// Whether the bell has been armed and silent for a whole sleep, so that no ring can have been missed.
    is_settled: bool,
}

impl Rhythm {
    pub fn new(now: Instant) -> Self {
        Self { last_work: now, deference: Duration::ZERO, is_settled: false }
    }

    pub fn after(&mut self, finding: Finding, manner: Manner, now: Instant) -> Rest {
        let deference = std::mem::take(&mut self.deference);
        self.is_settled &= finding == Finding::Nothing;
        match finding {
            Finding::Work => {
                self.last_work = now;
                Rest::None
            }
            Finding::Company => {
                let [least, most] = manner.deference();
                self.deference = (deference * 2).clamp(least, most);
                Rest::StandBack(self.deference)
            }
            Finding::Nothing if now < self.last_work + manner.patience() => Rest::Moment,
            Finding::Nothing => Rest::Drowse,
        }
    }

    /// The limit of a sleep that a bell will end.
    pub fn sleep(&self) -> Duration {
        if self.is_settled { LONGEST_SLEEP } else { FIRST_SLEEP }
    }

    /// Notes how long that sleep has lasted.
    pub fn slept(&mut self, time: Duration) {
        self.is_settled = time >= self.sleep();
    }

    /// The length of a sleep that no bell will end.
    pub fn nap(&self, now: Instant) -> Duration {
        ((now - self.last_work) / NAPS_IN_A_LULL).clamp(SHORTEST_NAP, LONGEST_NAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    #[test]
    fn it_stands_back_ever_longer_while_the_program_stays() {
        let now = Instant::now();
        let mut rhythm = Rhythm::new(now);
        let mut after = |finding| rhythm.after(finding, Manner::Guest, now);
        for micros in [50, 100, 200, 400, 800, 1000, 1000] {
            assert_eq!(after(Finding::Company), Rest::StandBack(MICROSECOND * micros));
        }
        assert_eq!(after(Finding::Work), Rest::None);
        assert_eq!(after(Finding::Company), Rest::StandBack(MICROSECOND * 50));
    }

    #[test]
    fn an_owner_polls_for_longer_than_a_guest_but_both_tire() {
        let now = Instant::now();
        let rest =
            |manner, micros| Rhythm::new(now).after(Finding::Nothing, manner, now + MICROSECOND * micros);
        let rests = |manner| [10, 500, 5000].map(|micros| rest(manner, micros));
        assert_eq!(rests(Manner::Guest), [Rest::Moment, Rest::Drowse, Rest::Drowse]);
        assert_eq!(rests(Manner::Owner), [Rest::Moment, Rest::Moment, Rest::Drowse]);
    }

    #[test]
    fn a_long_sleep_follows_only_one_that_nothing_cut_short() {
        let mut rhythm = Rhythm::new(Instant::now());
        let limits = [FIRST_SLEEP, LONGEST_SLEEP, LONGEST_SLEEP / 2, FIRST_SLEEP / 2].map(|time| {
            rhythm.slept(time);
            rhythm.sleep()
        });
        assert_eq!(limits, [LONGEST_SLEEP, LONGEST_SLEEP, FIRST_SLEEP, FIRST_SLEEP]);
    }

    #[test]
    fn naps_grow_with_the_lull() {
        let now = Instant::now();
        let naps = [0, 8000, 1_000_000].map(|micros| Rhythm::new(now).nap(now + MICROSECOND * micros));
        assert_eq!(naps, [SHORTEST_NAP, MICROSECOND * 1000, LONGEST_NAP]);
    }
}
