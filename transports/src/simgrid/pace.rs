//! The simulated time that a rank spends while it only polls or reads the clock.
//!
//! Each such call must take some, or its loop would never end. A fixed small time would make a long wait cost millions
//! of turns, so a call takes a share of the time that the rank has been idle already.

use std::time::Duration;

const SHORTEST_POLL: Duration = Duration::from_nanos(100);
const SHORTEST_READING: Duration = Duration::from_nanos(10);
const LONGEST: Duration = Duration::from_micros(100);
/// So a loop on the clock overshoots by a thousandth at most.
const SHARE: u32 = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    /// When the rank last did something else.
    idle_since: Duration,
}

impl Pace {
    pub fn since(idle_since: Duration) -> Self {
        Self { idle_since }
    }

    pub fn poll(&self, now: Duration) -> Duration {
        self.step(now, SHORTEST_POLL)
    }

    pub fn reading(&self, now: Duration) -> Duration {
        self.step(now, SHORTEST_READING)
    }

    fn step(&self, now: Duration, shortest: Duration) -> Duration {
        ((now - self.idle_since) / SHARE).clamp(shortest, LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_polls_cost_little_time_and_a_long_wait_few_polls() {
        let (mut pace, mut now, mut polls) = (Pace::default(), Duration::ZERO, 0);
        (0..1000).for_each(|_| now += pace.poll(now));
        assert_eq!(now, Duration::from_micros(100));
        while now < Duration::from_secs(1) {
            (now, polls) = (now + pace.poll(now), polls + 1);
        }
        assert!(polls < 20_000, "{polls}");
        pace = Pace::since(now);
        assert_eq!((pace.poll(now), pace.reading(now)), (SHORTEST_POLL, SHORTEST_READING));
    }
}
