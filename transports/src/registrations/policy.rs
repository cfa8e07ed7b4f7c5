//! Chooses how the program's host memory is registered, from `NMAD_RCACHE_POLICY`.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use canele_base::settings::CachePolicy;
use canele_base::{Backing, Region, Settings, report};
use rustix::process::{Resource, getrlimit};

use super::userfaultfd::{self, Monitor};
use super::{Access, Registrar, Registrations, mallopt, mappings, pukabi, watched};

/// How often a look-up yields to a thread that is changing a mapping, before it does without the cache.
const PATIENCE: usize = 64;

/// How many caches have been started. They share one `ulimit -l`.
static CACHES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub(super) enum Policy {
    /// Each use has a registration of its own.
    SingleUse,
    /// The same, on demand.
    OnDemand,
    /// This entry covers every address.
    Everything(usize),
    Cached(Tracker),
}

/// What stands between a cache and the loss of its memory.
#[derive(Clone, Copy)]
pub(super) enum Tracker {
    Kernel(&'static Monitor),
    Preloaded,
    /// The heap begins here, and never shrinks.
    Heap(usize),
}

impl Tracker {
    /// Tells whether any loss of `range` will be reported from now on.
    pub fn track(self, range: Range<usize>) -> bool {
        match self {
            Self::Kernel(monitor) => mappings::private(range).is_some_and(|whole| monitor.watch(whole)),
            Self::Preloaded => mappings::private(range).is_some(),
            Self::Heap(start) => start <= range.start && range.end <= mallopt::heap_end(),
        }
    }

    /// Waits briefly for the reports of all losses so far, and tells whether they have come.
    pub fn settle(self) -> bool {
        // A change passes from the kernel's count to ours, so they are read in that order.
        for _ in 0..PATIENCE {
            if !matches!(self, Self::Kernel(monitor) if monitor.is_changing()) {
                return watched::await_reports();
            }
            std::thread::yield_now();
        }
        false
    }

    /// What one cache may keep pinned. Half of the limit is left for pools and for single uses.
    pub fn most_bytes(self) -> usize {
        let limit = getrlimit(Resource::Memlock).current.and_then(|bytes| usize::try_from(bytes).ok());
        limit.unwrap_or(usize::MAX) / 2 / CACHES.load(Relaxed)
    }
}

impl<N: Registrar> Registrations<N> {
    /// Starts the first policy of the settings that works here, or else `nocache`.
    pub fn start_policy(&mut self, settings: &Settings) -> CachePolicy {
        let mut skipped = String::new();
        let chosen = settings.rcache_policy.iter().find_map(|&name| {
            let policy =
                self.try_policy(name).map_err(|why| skipped += &format!("; not {name}: {why}")).ok()?;
            Some((name, policy))
        });
        let (name, policy) = chosen.unwrap_or((CachePolicy::Nocache, Policy::SingleUse));
        if chosen.is_none() {
            report(format_args!("no policy of NMAD_RCACHE_POLICY works here, so nocache is used{skipped}"));
        } else if settings.display_drivers {
            report(format_args!("registration policy {name}{skipped}"));
        }
        if let Policy::Cached(_) = policy {
            watched::mind_forks();
            CACHES.fetch_add(1, Relaxed);
        }
        self.policy = policy;
        name
    }

    fn try_policy(&mut self, name: CachePolicy) -> Result<Policy, String> {
        let host = |address, len| Region { address, len, backing: Backing::Host };
        Ok(match name {
            CachePolicy::Userfaultfd => Policy::Cached(Tracker::Kernel(userfaultfd::start()?)),
            CachePolicy::Pukabi => pukabi::start().map(|()| Policy::Cached(Tracker::Preloaded))?,
            CachePolicy::Mallopt => Policy::Cached(Tracker::Heap(mallopt::start()?)),
            CachePolicy::Iodp => {
                let everything = self.registrar.register_everything();
                let everything = everything.ok_or("the network has no implicit on-demand paging")?;
                // This lease is never released.
                Policy::Everything(self.adopt(everything, host(0, usize::MAX), Access::Remote).0)
            }
            CachePolicy::Odp => {
                let mut sample = [0_u8; 64];
                let sample = host(sample.as_mut_ptr().expose_provenance(), sample.len());
                let trial = self.registrar.register_on_demand(sample, Access::Remote);
                trial.map(|_| Policy::OnDemand).ok_or("the network has no on-demand paging")?
            }
            CachePolicy::Nocache => Policy::SingleUse,
            CachePolicy::Hooks => return Err("glibc no longer has the hooks that it needs".into()),
        })
    }
}
