//! Which places of a window are wanted by anyone, at one bit each.

use std::ops::Range;

use crate::Result;
use crate::room::fit;

#[derive(Default)]
pub(super) struct Coverage(Vec<u64>);

impl Coverage {
    /// Makes it of `len` places, none of them marked.
    pub fn reset(&mut self, len: usize) -> Result<()> {
        self.0.clear();
        fit(&mut self.0, len.div_ceil(64))
    }

    /// Marks some places, at least one.
    #[inline]
    pub fn mark(&mut self, Range { start, end }: Range<usize>) {
        let (first, last) = (start / 64, (end - 1) / 64);
        let (head, tail) = (!0 << (start % 64), !0 >> (63 - (end - 1) % 64));
        if first == last {
            self.0[first] |= head & tail;
        } else {
            self.0[first] |= head;
            self.0[first + 1..last].fill(!0);
            self.0[last] |= tail;
        }
    }

    /// The marked places, in order and in as few ranges as can be.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.first_from(end, true)?;
            end = self.first_from(start, false).unwrap_or(64 * self.0.len());
            Some(start..end)
        })
    }

    fn first_from(&self, place: usize, is_marked: bool) -> Option<usize> {
        let flip = if is_marked { 0 } else { !0 };
        let (mut index, mut bits) = (place / 64, (self.0.get(place / 64)? ^ flip) & !0 << (place % 64));
        while bits == 0 {
            index += 1;
            bits = self.0.get(index)? ^ flip;
        }
        Some(64 * index + bits.trailing_zeros() as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_ranges_give_their_union() {
        let edges = [0, 1, 63, 64, 65, 127, 128, 191, 192];
        let ranges =
            edges.iter().flat_map(|&start| edges.map(|end| start..end)).filter(|range| !range.is_empty());
        let mut coverage = Coverage::default();
        for a in ranges.clone() {
            for b in ranges.clone().filter(|b| a.start <= b.start) {
                coverage.reset(192).unwrap();
                coverage.mark(b.clone());
                coverage.mark(a.clone());
                let joined = a.start..a.end.max(b.end);
                let union = if b.start <= a.end { vec![joined] } else { vec![a.clone(), b] };
                assert_eq!(coverage.ranges().collect::<Vec<_>>(), union);
            }
        }
    }
}
