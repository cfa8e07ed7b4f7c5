//! How fast each rail from one peer is, and so how a transfer is split.
//!
//! A stripe's time runs from when it was asked for, or from the end of the one before it on its rail. A delay that
//! all rails share, such as a late sender, slows the learning but does not bias it: the shares stand still only when
//! the stripes of a transfer take equally long.

use std::ops::Range;
use std::time::Duration;

use smallvec::SmallVec;

use super::stripes::Stripe;

/// A shorter stripe costs more than it saves.
const LEAST: usize = 16 << 10;
/// Stripes begin at multiples of a cache line.
const GRAIN: usize = 64;
/// What is left of the older samples' weight after each new one.
const MEMORY: f64 = 0.75;
/// One transfer in this many also uses the rails that seem too slow for it, in case they no longer are.
const PROBE_EVERY: u32 = 32;

pub(super) struct Gauge {
    rails: Box<[Measure]>,
    /// How many transfers were long enough to split.
    splits: u32,
}

#[derive(Clone, Copy, Default)]
struct Measure {
    /// In bytes a second.
    rate: Option<f64>,
    /// The seconds of samples that the rate stands for.
    weight: f64,
    /// When its latest stripe ended.
    free_since: Duration,
}

impl Gauge {
    pub fn new(rails: usize) -> Self {
        Self { rails: vec![Measure::default(); rails].into(), splits: 0 }
    }

    /// Which rail takes which of `len` bytes, the fastest first. There is at least one.
    pub fn split(&mut self, len: usize) -> SmallVec<[(usize, Range<usize>); 4]> {
        // A rail with no measure is taken to be as good as the best.
        let best = self.rails.iter().filter_map(|each| each.rate).fold(1.0, f64::max);
        let mut rates: SmallVec<[_; 4]> =
            self.rails.iter().map(|each| each.rate.unwrap_or(best)).enumerate().collect();
        rates.sort_by(|one, other| other.1.total_cmp(&one.1));
        rates.truncate((len / LEAST).max(1));

        self.splits = self.splits.wrapping_add((rates.len() > 1).into());
        let sum = |rates: &[(usize, f64)]| rates.iter().map(|(_, rate)| rate).sum::<f64>();
        let share = |rate: f64, sum: f64| (len as f64 * rate / sum) as usize / GRAIN * GRAIN;
        while let [_, .., (_, slowest)] = rates[..]
            && share(slowest, sum(&rates)) < LEAST
            && !self.splits.is_multiple_of(PROBE_EVERY)
        {
            rates.pop();
        }

        let (sum, mut start) = (sum(&rates), 0);
        let stripe = |(place, &(rail, rate)): (usize, &(usize, f64))| {
            let later = rates.len() - 1 - place;
            let end = if later == 0 {
                len
            } else {
                (start + share(rate, sum).max(LEAST)).min((len - later * LEAST) / GRAIN * GRAIN)
            };
            (rail, std::mem::replace(&mut start, end)..end)
        };
        rates.iter().enumerate().map(stripe).collect()
    }

    /// Learns from a transfer that was asked for at `began`, and has ended.
    pub fn sample(&mut self, began: Duration, stripes: &[Stripe]) {
        // Only stripes that ran side by side, and in full, compare their rails.
        let is_telling = stripes.len() > 1 && stripes.iter().all(|stripe| stripe.rest().is_empty());
        if is_telling {
            self.rails.iter_mut().for_each(|each| each.weight *= MEMORY);
        }
        for stripe in stripes {
            let (measure, end) = (&mut self.rails[stripe.rail], stripe.end.expect("it has ended"));
            let time = end.saturating_sub(began.max(measure.free_since)).max(Duration::from_nanos(1));
            measure.free_since = measure.free_since.max(end);
            if is_telling {
                let bytes = measure.rate.unwrap_or(0.0) * measure.weight + stripe.moved as f64;
                measure.weight += time.as_secs_f64();
                measure.rate = Some(bytes / measure.weight);
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Moves `len` bytes over rails of these speeds, after a delay, and gives each one's share.
    fn transfer(gauge: &mut Gauge, len: usize, speeds: &[f64], delay: f64) -> Vec<f64> {
        let began = gauge.rails.iter().map(|each| each.free_since).max().unwrap();
        let (mut shares, mut stripes, mut next) = (vec![0.0; speeds.len()], Vec::new(), 0);
        let split = gauge.split(len);
        for (rail, range) in split.iter().cloned() {
            assert!(range.start == next && next % GRAIN == 0 && shares[rail] == 0.0, "{split:?}");
            assert!(range.len() >= LEAST.min(len), "{split:?}");
            (next, shares[rail]) = (range.end, range.len() as f64 / len as f64);
            let end = Some(began + Duration::from_secs_f64(delay + range.len() as f64 / speeds[rail]));
            stripes.push(Stripe { moved: range.len(), end, ..Stripe::new(rail, range, None) });
        }
        assert!(next == len && !split.is_empty());
        gauge.sample(began, &stripes);
        shares
    }

    #[test]
    fn stripes_cover_any_length_and_none_is_tiny() {
        let mut dice = Rng::with_seed(1);
        for rails in 2..7 {
            let (mut gauge, speeds) =
                (Gauge::new(rails), Vec::from_iter((0..rails).map(|_| 1e4f64.powf(1.5 + dice.f64()))));
            for _ in 0..2000 {
                let most = 1 << dice.usize(..26);
                transfer(&mut gauge, dice.usize(..most), &speeds, 1e-6);
            }
        }
    }

    #[test]
    fn the_split_starts_even_and_follows_the_speeds_in_spite_of_a_late_sender() {
        let mut gauge = Gauge::new(2);
        assert_eq!(transfer(&mut gauge, 1 << 20, &[3e9, 1e9], 0.0), [0.5, 0.5]);
        // In the third case the first rail is too slow to be used, and in the fourth it is used again.
        for (speeds, first) in
            [([3e9, 1e9], 0.75), ([1e9, 4e9], 0.2), ([1e7, 1e10], 0.0), ([1e10, 1e10], 0.5)]
        {
            let mut shares: Vec<_> =
                (0..600).map(|_| transfer(&mut gauge, 1 << 20, &speeds, 5e-5)[0]).collect();
            let latest = &mut shares[580..];
            latest.sort_by(f64::total_cmp);
            assert!((latest[10] - first).abs() < 0.01, "{speeds:?}: {latest:?}");
        }
    }
}
