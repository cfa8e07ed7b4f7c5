//! Registers the program's host memory by the policy in force, and caches it where that is safe.
//!
//! An entry covers exactly the bytes that transfers have used, not whole pages, so freeing a neighbour leaves it
//! alone. A hit is one search of a tree. A miss may take time in proportion to the number of entries.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use canele_base::{Counter, Counters, Region};

use super::policy::{Policy, Tracker};
use super::watched::{self, Watched};
use super::{Access, Lease, Registrar, Registrations, end};

/// The shortest region that gets an entry. So `free` need not report a shorter block.
pub(super) const SHORTEST: usize = 4096;
pub(super) const MOST_ENTRIES: usize = 512;

static REGISTRATIONS: AtomicU64 = AtomicU64::new(0);
static HITS: AtomicU64 = AtomicU64::new(0);
static INVALIDATIONS: AtomicU64 = AtomicU64::new(0);
static EVICTIONS: AtomicU64 = AtomicU64::new(0);

/// Sets the counters `nm_rcache.*`, which are of all this process's networks together.
pub fn count_registrations(counters: &mut Counters) {
    counters[Counter::Registrations] = REGISTRATIONS.load(Relaxed);
    counters[Counter::RegistrationHits] = HITS.load(Relaxed);
    counters[Counter::Invalidations] = INVALIDATIONS.load(Relaxed);
    counters[Counter::Evictions] = EVICTIONS.load(Relaxed);
}

impl<N: Registrar> Registrations<N> {
    /// Ends the registrations whose memory has gone, so that the system gets their pages back. While there are
    /// none, it costs one load.
    #[inline]
    pub fn tidy(&mut self) {
        if self.losses != watched::losses() {
            self.forget_stale();
        }
    }

    pub(super) fn lease_host(&mut self, region: Region, access: Access) -> Option<Lease> {
        let lease = match self.policy {
            Policy::SingleUse => None,
            Policy::Everything(index) => {
                HITS.fetch_add(1, Relaxed);
                let lease = self.lend(index);
                return Some(self.prefetched(lease, region, access));
            }
            Policy::OnDemand => self.registrar.register_on_demand(region, access).map(|registration| {
                let lease = self.adopt(registration, region, access);
                self.prefetched(lease, region, access)
            }),
            Policy::Cached(tracker) if tracker.settle() => {
                self.tidy();
                if let Some(index) = self.find(region, access) {
                    HITS.fetch_add(1, Relaxed);
                    return Some(self.lend(index));
                }
                self.cache(tracker, region, access)
            }
            Policy::Cached(_) => None,
        };
        let lease = lease.or_else(|| self.add(region, access))?;
        REGISTRATIONS.fetch_add(1, Relaxed);
        Some(lease)
    }

    fn prefetched(&mut self, lease: Lease, region: Region, access: Access) -> Lease {
        self.registrar.prefetch(&self.entries[lease.0].registration, region, access);
        lease
    }

    fn find(&self, region: Region, access: Access) -> Option<usize> {
        let (_, &index) = self.cached.range(..=region.address).next_back()?;
        let entry = &self.entries[index];
        (end(entry.extent) >= end(region) && entry.access >= access && !self.is_stale(index)).then_some(index)
    }

    /// Makes an entry, in place of those that `region` overlaps.
    fn cache(&mut self, tracker: Tracker, region: Region, access: Access) -> Option<Lease> {
        let most_bytes = tracker.most_bytes();
        if region.len < SHORTEST || pinned(region) > most_bytes || !tracker.track(region.address..end(region))
        {
            return None;
        }
        let overlaps = self.overlaps(&self.cached, region);
        let merged = overlaps.iter().map(|&index| self.entries[index].extent).fold(region, hull);
        // Unbounded, a window that slides through an array would register all that lies behind it at each step.
        let extent =
            if merged.len / 2 <= region.len && pinned(merged) <= most_bytes { merged } else { region };
        // Pages that are pinned for reading may be shared ones, which the program's next write leaves behind.
        let accesses = overlaps.iter().map(|&index| self.entries[index].access);
        let access = accesses.fold(access.max(Access::Receive), Access::max);

        // The program answers only for `region`. If it is releasing the rest just now, then either the new watch
        // is in time, or an old one tells.
        let watched = Watched::new(extent.address..end(extent))?;
        if !tracker.settle() || overlaps.iter().any(|&index| self.is_stale(index)) {
            return None;
        }
        overlaps.into_iter().for_each(|index| self.forget(index));
        while self.cached.len() >= MOST_ENTRIES.min(self.capacity / 4)
            || self.cached_bytes() + pinned(extent) > most_bytes
        {
            self.evict_cached()?;
        }
        let lease = self.add(extent, access)?;
        let entry = &mut self.entries[lease.0];
        (entry.is_kept, entry.watched) = (true, Some(watched));
        self.cached.insert(extent.address, lease.0);
        Some(lease)
    }

    fn cached_bytes(&self) -> usize {
        self.cached.values().map(|&index| pinned(self.entries[index].extent)).sum()
    }

    /// Drops the entry that has been idle the longest, if any is idle.
    pub(super) fn evict_cached(&mut self) -> Option<()> {
        self.forget(self.longest_idle(self.cached.values().copied())?);
        EVICTIONS.fetch_add(1, Relaxed);
        Some(())
    }

    fn is_stale(&self, index: usize) -> bool {
        self.entries[index].watched.as_ref().is_some_and(Watched::is_stale)
    }

    #[cold]
    fn forget_stale(&mut self) {
        self.losses = watched::losses();
        let stale: Vec<_> = self.cached.values().copied().filter(|&index| self.is_stale(index)).collect();
        INVALIDATIONS.fetch_add(stale.len() as u64, Relaxed);
        stale.into_iter().for_each(|index| self.forget(index));
    }
}

fn hull(one: Region, other: Region) -> Region {
    let address = one.address.min(other.address);
    Region { address, len: end(one).max(end(other)) - address, ..one }
}

/// What a registration counts for against `ulimit -l`.
fn pinned(region: Region) -> usize {
    let page = rustix::param::page_size();
    end(region).next_multiple_of(page) - region.address / page * page
}
