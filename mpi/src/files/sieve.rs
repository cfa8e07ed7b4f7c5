//! Moves packed bytes to or from many runs of a file, in few system calls.
//!
//! Short runs that lie close together form a cluster, which is read whole. To write one, its gaps are read and
//! written back. That would undo another's write to a gap, so it is done only where *every* write takes a lock.

use std::ops::Range;

use canele::raw::Exclusion;

use super::disk::{Disk, Hold, System};
use crate::Result;
use crate::room::fit;

/// Some bytes of a file, which follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub offset: u64,
    pub len: usize,
}

impl Run {
    fn end(self) -> u64 {
        self.offset + self.len as u64
    }
}

/// How many runs are worth listing at a time.
pub(super) const RUNS: usize = 1 << 16;

/// Where one access moves its bytes, and how.
pub(super) struct Sieve<'a> {
    disk: &'a Disk,
    /// The longest cluster; 0 for none.
    limit: usize,
    takes_locks: bool,
    bytes: Vec<u8>,
}

impl<'a> Sieve<'a> {
    /// Writes with a `limit` need locks: their own, or else a firm one that the caller holds.
    pub fn new(disk: &'a Disk, limit: usize, takes_locks: bool) -> Self {
        Self { disk, limit, takes_locks, bytes: Vec::new() }
    }

    /// Fills `to` from the runs, and tells how many bytes there were before the end of the file.
    pub fn read(&mut self, mut runs: &[Run], to: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while let Some((cluster, span)) = self.next_cluster(&mut runs, 16 << 10) {
            let _hold = self.hold(&span, Exclusion::Writers)?;
            if let [run] = cluster {
                let len = self.disk.read(run.offset, &mut to[done..][..run.len])?;
                done += len;
                if len < run.len {
                    break;
                }
                continue;
            }
            let found = self.fetch(&span)?;
            for run in cluster {
                let start = (run.offset - span.start) as usize;
                let len = run.len.min(found.saturating_sub(start));
                copy(&self.bytes[start..][..len], &mut to[done..][..len]);
                done += len;
                if len < run.len {
                    return Ok(done);
                }
            }
        }
        Ok(done)
    }

    /// Stores `from` in the runs.
    pub fn write(&mut self, mut runs: &[Run], mut from: &[u8]) -> Result<()> {
        let is_loose = |hold: &Option<Hold>| hold.as_ref().is_some_and(|hold| !hold.is_firm());
        while let Some((cluster, span)) = self.next_cluster(&mut runs, 4 << 10) {
            let len = cluster.iter().map(|run| run.len).sum::<usize>();
            let bytes = from.split_off(..len).expect("there are bytes for every run");
            let mut hold = self.hold(&span, Exclusion::All)?;
            if is_loose(&hold) {
                pieces(cluster, bytes).try_for_each(|(offset, piece)| self.disk.write(offset, piece))?;
                // The program's lock keeps the others from writing gaps back only while it lasts. If it has gone,
                // they may have undone these bytes.
                drop(hold);
                hold = self.hold(&span, Exclusion::All)?;
                if is_loose(&hold) {
                    continue;
                }
            }
            if cluster.len() == 1 {
                self.disk.write(span.start, bytes)?;
                continue;
            }
            let found = self.fetch(&span)?;
            self.bytes[found..].fill(0);
            for (offset, piece) in pieces(cluster, bytes) {
                copy(piece, &mut self.bytes[(offset - span.start) as usize..][..piece.len()]);
            }
            self.disk.write(span.start, &self.bytes)?;
        }
        Ok(())
    }

    /// Takes the first runs, for as long as each adds no more bytes than a local system call costs: `worth`.
    fn next_cluster<'r>(&self, runs: &mut &'r [Run], worth: u64) -> Option<(&'r [Run], Range<u64>)> {
        let worth = if self.disk.system == System::Local { worth } else { 16 * worth };
        let first = *runs.first()?;
        let joins = |pair: &&[Run]| {
            let (end, next) = (pair[0].end(), pair[1]);
            next.offset >= end && next.end() - end <= worth && next.end() - first.offset <= self.limit as u64
        };
        let others = if first.len as u64 <= worth { runs.windows(2).take_while(joins).count() } else { 0 };
        let cluster = runs.split_off(..=others)?;
        Some((cluster, first.offset..cluster[others].end()))
    }

    fn hold(&self, span: &Range<u64>, exclusion: Exclusion) -> Result<Option<Hold<'a>>> {
        self.takes_locks.then(|| self.disk.hold(span.clone(), exclusion)).transpose()
    }

    fn fetch(&mut self, span: &Range<u64>) -> Result<usize> {
        fit(&mut self.bytes, (span.end - span.start) as usize)?;
        self.disk.read(span.start, &mut self.bytes)
    }
}

/// Each run's offset, with its share of the bytes.
fn pieces<'a>(runs: &'a [Run], mut bytes: &'a [u8]) -> impl Iterator<Item = (u64, &'a [u8])> {
    runs.iter()
        .map(move |run| (run.offset, bytes.split_off(..run.len).expect("there are bytes for every run")))
}

/// Copies a run; one of a scalar's length without a call.
#[inline(always)]
pub(super) fn copy(from: &[u8], to: &mut [u8]) {
    match from.len() {
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        16 => to[..16].copy_from_slice(&from[..16]),
        _ => to.copy_from_slice(from),
    }
}
