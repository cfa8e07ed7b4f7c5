//! What a thread does between two looks that found nothing: it spins, then yields, then sleeps.

use std::time::Duration;

/// Some tens of microseconds, which is what a sleep and its wake-up cost.
const SPINS: u32 = 2_000;
/// Some milliseconds, so that ranks whose work is a little uneven never sleep.
const YIELDS: u32 = 20_000;
/// Where ranks outnumber cores, a sleeper frees its core for longer than a yielder does.
const CROWDED_YIELDS: u32 = 200;
/// A wake-up can be missed only as the first sleep begins, so that one is short.
pub(crate) const FIRST_SLEEP: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

pub(crate) struct Patience {
    spins: u32,
    yields: u32,
    idle: u32,
}

impl Patience {
    #[inline(always)]
    pub fn new(crowded: bool) -> Self {
        let (spins, yields) = if crowded { (0, CROWDED_YIELDS) } else { (SPINS, YIELDS) };
        Self { spins, yields, idle: 0 }
    }

    /// For a thread of Canelé's own. It never spins, which would keep the engine's lock from the program.
    pub fn of_background(crowded: bool) -> Self {
        Self { spins: 0, ..Self::new(crowded) }
    }

    /// Something happened, so more may soon.
    #[inline(always)]
    pub fn renew(&mut self) {
        self.idle = 0;
    }

    /// Lets a moment pass. Once patience has run out, returns the longest that the caller should sleep.
    #[inline(always)]
    pub fn pause(&mut self) -> Option<Duration> {
        self.idle = self.idle.saturating_add(1);
        if self.idle <= self.spins {
            std::hint::spin_loop();
            return None;
        }
        self.give_way()
    }

    #[cold]
    fn give_way(&self) -> Option<Duration> {
        // No other rank of a simulation runs until this one sleeps.
        if canele_transports::simgrid::is_on() {
            return Some(FIRST_SLEEP);
        }
        std::thread::yield_now();
        let sleeps = self.idle.checked_sub(self.spins + self.yields)?;
        Some(LONGEST_SLEEP.min(FIRST_SLEEP * (1 << sleeps.min(10))))
    }
}
