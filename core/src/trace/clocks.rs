//! Sets each rank's clock against that of rank 0, at the job's start and at its end.
//!
//! A question and its answer bound the offset between two clocks, and a line through the two fixes takes up their
//! drift. Ranks of one machine read one clock, so a fix that fits a later rank serves it too, and nothing shifts
//! between them.

use std::time::Duration;

use canele_trace::Time;
use canele_transports::simgrid;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// The clock that all processes of a machine share, or of a simulation.
pub(super) fn monotonic() -> Duration {
    simgrid::now().unwrap_or_else(|| clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default())
}

/// What must be added to a rank's time to get that of rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fix {
    /// When rank 0 began to fix the clocks, and when it fixed this one.
    origin: u64,
    at: u64,
    offset: i64,
    /// By how much the offset may be wrong.
    error: u64,
}

/// A rank's time, between two of rank 0's.
pub(super) struct Sounding {
    pub asked: u64,
    pub answer: u64,
    pub heard: u64,
}

/// The different clocks that rank 0 has found, its own first.
pub(super) struct Survey(Vec<Fix>);

impl Survey {
    pub fn new(now: u64) -> Self {
        Self(vec![Fix { origin: now, at: now, offset: 0, error: 0 }])
    }

    pub fn own(&self) -> Fix {
        self.0[0]
    }

    pub fn fix(&mut self, soundings: &[Sounding]) -> Fix {
        let (mut least, mut most, mut at) = (i64::MIN, i64::MAX, 0);
        for &Sounding { asked, answer, heard } in soundings {
            least = least.max(asked.wrapping_sub(answer) as i64);
            most = most.min(heard.wrapping_sub(answer) as i64);
            at = heard;
        }
        let known = self.0.iter().copied().find(|fix| (least..=most).contains(&fix.offset));
        known.unwrap_or_else(|| {
            let fix = Fix { at, offset: least.midpoint(most), error: most.abs_diff(least) / 2, ..self.own() };
            self.0.push(fix);
            fix
        })
    }
}

/// Turns a rank's times into the trace's, and keeps their order.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    first: Fix,
    /// What the offset gains in each of the rank's nanoseconds.
    drift: f64,
    pub error: u64,
}

impl Conversion {
    pub fn new(first: Fix, last: Fix) -> Self {
        let gain = (last.offset - first.offset) as f64;
        let drift = (gain / ((last.at - first.at) as f64 - gain).max(1.0)).max(-0.5);
        Self { first, drift, error: first.error.max(last.error) }
    }

    /// Never 0, which is when the ranks begin.
    pub fn of(&self, local: u64) -> Time {
        let Fix { origin, at, offset, .. } = self.first;
        let since = local.wrapping_add_signed(offset).wrapping_sub(at) as i64;
        Time(((at - origin) as i64 + since + (since as f64 * self.drift) as i64).max(1) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// Questions take 3 µs, and answers 5.
    fn soundings(now: u64, clock: impl Fn(u64) -> u64) -> Vec<Sounding> {
        let at = |asked| Sounding { asked, answer: clock(asked + 3000), heard: asked + 8000 };
        (0..4).map(|round| at(now + round * 10_000)).collect()
    }

    #[test]
    fn a_clock_that_is_days_off_and_drifts_is_followed_to_within_its_error() {
        let (start, end) = (900_000 * SECOND, 903_600 * SECOND);
        for clock in
            [|time| time - 800_000 * SECOND + time / 20_000, |time| time + 800_000 * SECOND - time / 20_000]
        {
            let [first, last] = [start, end].map(|now| Survey::new(now).fix(&soundings(now, clock)));
            let conversion = Conversion::new(first, last);
            assert!(conversion.error <= 4000);
            for since in [SECOND, 1800 * SECOND, 3599 * SECOND] {
                assert!(conversion.of(clock(start + since)).0.abs_diff(since) <= conversion.error);
            }
        }
    }

    #[test]
    fn ranks_that_share_a_clock_share_a_fix() {
        let (mut survey, far) = (Survey::new(SECOND), |time| time + 77 * SECOND);
        assert_eq!(survey.fix(&soundings(SECOND, |time| time)), survey.own());
        let first = survey.fix(&soundings(2 * SECOND, far));
        assert_ne!(first, survey.own());
        assert_eq!(survey.fix(&soundings(3 * SECOND, far)), first);
    }
}
