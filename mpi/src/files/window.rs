//! An aggregator's copy of a range of the file, and the patterns by which processes name their runs in it.

use std::ops::Range;

use canele::raw::zeroed;
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::sieve::{RUNS, Run, Sieve, copy};
use crate::Result;
use crate::room::fit;

/// Reading a few bytes costs as much as reading their page.
const PAGE: usize = 4096;

/// Runs that ascend, as trains of like ones.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pattern {
    trains: Vec<Train>,
    /// Where the last run ends.
    end: usize,
}

/// `count` runs of `len` bytes, each of which begins `gap` bytes after the one before ends.
#[derive(Serialize, Deserialize)]
struct Train {
    gap: u32,
    len: u32,
    count: u32,
}

impl Pattern {
    #[inline]
    pub fn push(&mut self, start: usize, len: usize) {
        let next = Train { gap: (start - self.end) as u32, len: len as u32, count: 1 };
        match self.trains.last_mut() {
            Some(last) if (last.gap, last.len) == (next.gap, next.len) => last.count += 1,
            _ => self.trains.push(next),
        }
        self.end = start + len;
    }

    #[inline]
    fn for_each(&self, mut visit: impl FnMut(Range<usize>)) {
        let mut end = 0;
        for &Train { gap, len, count } in &self.trains {
            for _ in 0..count {
                let start = end + gap as usize;
                end = start + len as usize;
                visit(start..end);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.trains.iter().map(|train| train.len as usize * train.count as usize).sum()
    }
}

#[derive(Default)]
pub(super) struct Window {
    bytes: Vec<u8>,
    coverage: Coverage,
}

impl Window {
    /// Writes each process's packed bytes to its pattern, measured from `offset`.
    pub fn write(&mut self, sieve: &mut Sieve<'_>, offset: u64, parts: &[(Pattern, &[u8])]) -> Result<()> {
        self.open(parts.iter().map(|(pattern, _)| pattern), 1)?;
        for (pattern, packed) in parts {
            let mut done = 0;
            pattern.for_each(|run| {
                copy(&packed[done..][..run.len()], &mut self.bytes[run.clone()]);
                done += run.len();
                self.coverage.mark(run);
            });
        }
        // What lies between the holes, if there are any, is packed in place for the sieve.
        let (mut ranges, mut runs) = (self.coverage.ranges().peekable(), Vec::new());
        while let Some(first) = ranges.peek().map(|range| range.start) {
            let mut end = first;
            for range in ranges.by_ref().take(RUNS) {
                runs.push(Run { offset: offset + range.start as u64, len: range.len() });
                if range.start != end {
                    self.bytes.copy_within(range.clone(), end);
                }
                end += range.len();
            }
            sieve.write(&runs, &self.bytes[first..end])?;
            runs.clear();
        }
        Ok(())
    }

    /// Reads the pages that any pattern wants, up to the end of the file.
    pub fn read(&mut self, sieve: &mut Sieve<'_>, offset: u64, patterns: &[Pattern]) -> Result<()> {
        self.open(patterns.iter(), PAGE)?;
        for pattern in patterns {
            pattern.for_each(|run| self.coverage.mark(run.start / PAGE..run.end.div_ceil(PAGE)));
        }
        for pages in self.coverage.ranges() {
            let range = pages.start * PAGE..self.bytes.len().min(pages.end * PAGE);
            let run = Run { offset: offset + range.start as u64, len: range.len() };
            let found = sieve.read(&[run], &mut self.bytes[range.clone()])?;
            if found < run.len {
                self.bytes.truncate(range.start + found);
                break;
            }
        }
        Ok(())
    }

    /// The bytes of a pattern that were read.
    pub fn pack(&self, pattern: &Pattern) -> Result<Vec<u8>> {
        let (mut packed, mut done) = (zeroed(pattern.bytes())?, 0);
        pattern.for_each(|run| {
            let found = self.bytes.get(run.start..run.end.min(self.bytes.len())).unwrap_or_default();
            copy(found, &mut packed[done..][..found.len()]);
            done += found.len();
        });
        packed.truncate(done);
        Ok(packed)
    }

    fn open<'a>(&mut self, patterns: impl Iterator<Item = &'a Pattern>, grain: usize) -> Result<()> {
        let len = patterns.map(|pattern| pattern.end).max().unwrap_or(0);
        fit(&mut self.bytes, len)?;
        self.coverage.reset(len.div_ceil(grain))
    }
}
