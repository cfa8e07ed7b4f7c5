//! Splits a number of processes into factors that are as close to each other as they can be.

/// The `count` factors of `product`, largest first, whose largest and smallest differ least.
/// Of several such, the one whose last factors are largest. `count` is at least 1.
pub(super) fn factors(product: u32, count: usize) -> Vec<u32> {
    let small = (1..=product.isqrt()).filter(|divisor| product.is_multiple_of(*divisor));
    let mut divisors: Vec<u32> = small.flat_map(|divisor| [divisor, product / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();

    // No `u32` has 32 prime factors, so any beyond that many are 1.
    let mut search = Search { divisors, chosen: Vec::new(), best: Vec::new(), spread: u32::MAX };
    search.extend(product, count.min(32) as u32);
    search.best.resize(count, 1);
    search.best
}

struct Search {
    divisors: Vec<u32>,
    chosen: Vec<u32>,
    best: Vec<u32>,
    spread: u32,
}

impl Search {
    /// Tries each way to split `rest` into `count` more factors, none above the last one chosen.
    fn extend(&mut self, rest: u32, count: u32) {
        if let (Some(&first), Some(&last)) = (self.chosen.first(), self.chosen.last()) {
            // To equal the best so far, every factor must be at least this.
            let least = first.saturating_sub(self.spread);
            if last < least || least.saturating_pow(count) > rest {
                return;
            }
            if count == 0 {
                if first - last < self.spread || self.chosen.iter().rev().gt(self.best.iter().rev()) {
                    (self.best, self.spread) = (self.chosen.clone(), first - last);
                }
                return;
            }
        }
        let most = self.chosen.last().map_or(rest, |&last| last.min(rest));
        let from = self.divisors.partition_point(|divisor| divisor.saturating_pow(count) < rest);
        for index in from..self.divisors.partition_point(|&divisor| divisor <= most) {
            let factor = self.divisors[index];
            if rest.is_multiple_of(factor) {
                self.chosen.push(factor);
                self.extend(rest / factor, count - 1);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn three_factors_are_as_close_as_an_exhaustive_search_finds() {
        for product in 1..=600 {
            let triples = (1..=product).flat_map(|a| (1..=a).map(move |b| [a, b, product / (a * b)]));
            let valid = triples.filter(|&[a, b, c]| a * b * c == product && c <= b);
            let best = valid.min_by_key(|&[a, _, c]| (a - c, Reverse(c))).unwrap();
            assert_eq!(factors(product, 3), best);
        }
    }

    #[test]
    fn awkward_numbers_are_split_too() {
        assert_eq!(factors(72, 2), [9, 8]);
        assert_eq!(factors(2160, 4), [10, 6, 6, 6]);
        assert_eq!(factors(98_784, 5), [14, 14, 9, 8, 7]);
        assert_eq!(factors(i32::MAX as u32, 2), [i32::MAX as u32, 1]);
        assert_eq!(factors(1 << 30, 40), [[2; 30].as_slice(), &[1; 10]].concat());
        assert_eq!(factors(2_095_133_040, 6).iter().product::<u32>(), 2_095_133_040);
    }
}
