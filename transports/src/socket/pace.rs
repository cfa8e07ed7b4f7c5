//! Spares a rank that waits for shared memory a system call in each poll.
//!
//! Once the sockets have been quiet for a while they are read only now and then. The gap is a small part of the
//! time that has passed since they last carried a byte, so it adds little to any wait for them.

use std::time::{Duration, Instant};

/// For this long after any traffic, which covers a round trip, every poll reads.
const QUIET_AFTER: Duration = Duration::from_micros(200);
const GAP: Duration = Duration::from_micros(10);

pub(super) struct Pace {
    /// Whether polls serve shared memory too. If not, nothing is gained.
    shares_polls: bool,
    is_stirred: bool,
    last_traffic: Instant,
    last_read: Instant,
}

impl Pace {
    pub fn new(shares_polls: bool, now: Instant) -> Self {
        Self { shares_polls, is_stirred: false, last_traffic: now, last_read: now }
    }

    /// Notes that bytes have come or gone.
    pub fn stir(&mut self) {
        self.is_stirred = true;
    }

    /// Whether a poll at `now` is to read.
    pub fn is_due(&mut self, now: Instant) -> bool {
        if std::mem::take(&mut self.is_stirred) {
            self.last_traffic = now;
        }
        let is_due =
            !self.shares_polls || now < self.last_traffic + QUIET_AFTER || now >= self.last_read + GAP;
        if is_due {
            self.last_read = now;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quiet_sockets_beside_shared_memory_are_read_less_often() {
        let start = Instant::now();
        let reads = |pace: &mut Pace, from: u64| {
            (from..from + 100).filter(|&time| pace.is_due(start + Duration::from_micros(time))).count()
        };
        let (mut shared, mut alone) = (Pace::new(true, start), Pace::new(false, start));
        assert_eq!(
            [reads(&mut shared, 0), reads(&mut shared, 1000), reads(&mut alone, 1000)],
            [100, 10, 100]
        );
        shared.stir();
        assert_eq!(reads(&mut shared, 1100), 100);
    }
}
