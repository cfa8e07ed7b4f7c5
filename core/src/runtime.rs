//! A process's part in a job: the engine behind its lock, and how it starts.

mod blocking;
mod copies;
mod guests;
mod leaving;
mod simulated;
mod threads;
mod waits;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use canele_base::{Counter, Directory, Error, Rank, Result, Settings, report};
use canele_launch::Job;
use canele_transports::{Links, simgrid};
pub use guests::Introduction;
use parking_lot::Mutex;

use crate::collective::Homes;
use crate::engine::Engine;
use crate::lock::{Guard, Lock, Threads};
use crate::monitors::MonitorThread;
use crate::progress::{ProgressThread, draw_near};
use crate::tasks::Tasks;
use crate::trace::Destination;
use crate::tuning::Tuning;

/// The engine of a process, which its threads share.
///
/// If a link breaks, no peer can be told and none could go on, so the cause is reported and the job ends.
pub struct Runtime {
    engine: Lock<Engine>,
    pub(crate) tasks: Tasks,
    pub(crate) progress_thread: ProgressThread,
    pub(crate) monitor_thread: MonitorThread,
    pub(crate) threads: Threads,
    pub(crate) homes: Homes,
    /// Each team that has a board holds a copy. Absent in a simulation.
    pub(crate) boards: Option<Arc<()>>,
    rank: Rank,
    size: u32,
    crowded: AtomicBool,
    pub(crate) has_gpu_support: bool,
    /// Whether a link may hold sends back: a network of the job's, or one for guests.
    must_flush: AtomicBool,
    /// Absent in a simulation. The drivers share it.
    job: Option<Arc<Mutex<Job>>>,
    /// The tag of the next local copy. Barriers have tag 0.
    next_copy: AtomicU64,
}

impl Runtime {
    /// Reads the settings, joins the job and opens its drivers. Every rank calls it, once, and then
    /// [`start_threads`](Self::start_threads).
    pub fn start(threads: Threads) -> Result<Self> {
        Self::start_with(threads, &[])
    }

    /// The same, with some settings given by name.
    pub fn start_with(threads: Threads, overrides: &[(&str, String)]) -> Result<Self> {
        let (mut settings, warnings) = Settings::from_env_but(overrides)?;
        let job = Job::join(&mut settings)?;
        if job.rank() == 0 {
            warnings.into_iter().chain(canele_gpu::warning(&settings)).for_each(report);
            display(&settings);
        }
        simulated::confine(&mut settings);
        let (rank, size, job) = (job.rank(), job.size(), Arc::new(Mutex::new(job)));
        let gpu = canele_gpu::Gpu::new(&settings);
        Homes::publish(&mut *job.lock())?;
        let trace = Destination::prepare(&settings, rank)?;
        let links = Links::open(&(job.clone() as _), &settings, gpu.devices(), || gpu.pci_address())?;
        let near = draw_near(links.card(), rank, &settings);
        let tuning = Tuning::load(&settings).unwrap_or_else(|warning| {
            if job.lock().local_ranks()[0] == rank {
                report(format_args!("rank {rank}: {warning}"));
            }
            Tuning::default()
        });
        let mut engine = Engine::new(rank, size, links, gpu, &settings, tuning, uptime);
        if job.lock().is_crowded() && !simgrid::is_on() {
            engine.prefer_eager();
        }
        if settings.display_drivers {
            report(format_args!("rank {rank}: {}", engine.describe_drivers()));
        }
        let mut runtime = Self::over(engine, Some(job.clone()), threads);
        runtime.progress_thread.near = near;
        runtime.homes.look_up(&mut *job.lock())?;
        runtime.join_simulation()?;
        runtime.begin_trace(trace)?;
        Ok(runtime)
    }

    pub(crate) fn over(mut engine: Engine, job: Option<Arc<Mutex<Job>>>, threads: Threads) -> Self {
        let (rank, size) = (engine.rank(), engine.size());
        let crowded = job.as_ref().is_none_or(|job| job.lock().is_crowded());
        let (has_gpu_support, has_network) = (engine.has_gpu_support(), engine.has_network());
        engine.allow_watching(!crowded);
        let engine = Lock::new(engine, threads).when_shared(|engine| engine.allow_watching(false));
        let (tasks, next_copy) = (Tasks::default(), AtomicU64::new(1));
        let (crowded, must_flush) = (crowded.into(), has_network.into());
        let homes = Homes::new(Vec::new(), size, has_network);
        Self {
            engine,
            tasks,
            progress_thread: ProgressThread::default(),
            monitor_thread: MonitorThread::default(),
            threads,
            homes,
            boards: job.as_ref().map(|_| Arc::new(())),
            rank,
            size,
            crowded,
            has_gpu_support,
            must_flush,
            job,
            next_copy,
        }
    }

    /// This process's rank in the job.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many processes the job has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Whether a process is of this job and on this node.
    pub fn shares_node_with(&self, rank: Rank) -> bool {
        if simgrid::is_on() {
            // Loads and stores would bypass the model, so not even the ranks of one host share memory.
            return rank == self.rank;
        }
        self.job.as_ref().is_none_or(|job| job.lock().local_ranks().contains(&rank))
    }

    /// How many of the job's processes on this node come before this one.
    pub(crate) fn place_on_node(&self) -> usize {
        self.job.as_ref().map_or(0, |job| job.lock().local_ranks().partition_point(|&rank| rank < self.rank))
    }

    /// Whether this machine's processes must take turns on its processors.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    /// The engine. Drop the guard before any other call of the runtime.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, Engine> {
        self.engine.lock()
    }

    #[inline(always)]
    pub(crate) fn progress(&self, engine: &mut Engine) -> bool {
        engine.progress().unwrap_or_else(|error| self.break_down(&error))
    }

    #[cold]
    fn break_down(&self, error: &Error) -> ! {
        assert!(self.job.is_some(), "rank {} of a simulation broke down: {error}", self.rank);
        report(format_args!("rank {}: {error}", self.rank));
        self.abort(1)
    }

    /// Ends every process of the job, whose status becomes `code`.
    pub fn abort(&self, code: i32) -> ! {
        match &self.job {
            Some(job) => job.lock().abort(code),
            None => panic!("rank {} of a simulation aborted with {code}", self.rank),
        }
    }
}

/// The time since this was first called; on a simulated platform, the simulated time.
pub fn uptime() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    simgrid::now().unwrap_or_else(|| START.elapsed())
}

/// Prints what `PUK_DISPLAY_ENV` and `PUK_DISPLAY_PROFILE` ask for.
fn display(settings: &Settings) {
    if settings.display_env {
        settings.entries().iter().for_each(|entry| report(format_args!("{} = {}", entry.name, entry.value)));
    }
    if settings.display_profile {
        Counter::ALL
            .iter()
            .for_each(|counter| report(format_args!("{}: {}", counter.name(), counter.meaning())));
    }
}
