//! Jobs within this process.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use canele::raw::{Envelope, Mode, Pattern, Request, Runtime, Status, simulation};
use canele_base::{Counter, Rank, Settings};
use canele_gpu::Gpu;
use canele_transports::simulated;

pub use crate::areas::{Area, Shape};

/// The simulated link's longest packet.
pub const PACKET: usize = 8 << 10;

/// Host memory alone, and every dense rendezvous by iovec.
pub fn settings() -> Settings {
    Settings { gpu_support: Some(false), shm_cma: Some(true), ..Settings::default() }
}

pub fn at(peer: Rank, tag: u64) -> Envelope {
    Envelope { space: 0, peer, tag }
}

pub fn anything(space: u32) -> Pattern {
    Pattern { space, source: None, tag: 0, mask: 0 }
}

/// A job whose ranks one thread runs in turn, so that a seed repeats it exactly.
pub struct Job(pub Vec<Runtime>);

impl Job {
    pub fn new(size: u32, seed: u64, settings: &Settings) -> Self {
        Self(simulation::runtimes(size, seed, settings))
    }

    /// Over the link that serves network libraries, and an awkward library whose abilities `seed` picks.
    pub fn over_fabric(size: u32, seed: u64, settings: &Settings) -> Self {
        Self(simulation::runtimes_over(simulated::fabric(size, seed), settings, |_| Gpu::new(settings)))
    }

    pub fn rank(&self, rank: Rank) -> &Runtime {
        &self.0[rank as usize]
    }

    pub fn send(&self, rank: Rank, area: &Area, to: Envelope, mode: Mode) -> Request {
        self.rank(rank).lock().start_send(area.buffer(), to, mode).unwrap()
    }

    pub fn receive(&self, rank: Rank, area: &Area, from: impl Into<Pattern>) -> Request {
        self.rank(rank).lock().start_receive(area.buffer(), from.into()).unwrap()
    }

    pub fn poll(&self, rank: Rank) {
        self.rank(rank).poll(|_| Some(()));
    }

    /// Lets every rank make progress until `look` finds something.
    #[track_caller]
    pub fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        for _ in 0..200_000 {
            if let Some(found) = look() {
                return found;
            }
            (0..self.0.len() as Rank).for_each(|rank| self.poll(rank));
        }
        panic!("the job is stuck");
    }

    /// Lets far more time pass than a few packets need.
    pub fn idle(&self) {
        let mut rounds = 0..200;
        self.until(|| rounds.next().is_none().then_some(()));
    }

    #[track_caller]
    pub fn wait(&self, rank: Rank, request: Request) -> Status {
        self.until(|| self.rank(rank).lock().take(request))
    }

    #[track_caller]
    pub fn probe(&self, rank: Rank, from: impl Into<Pattern>) -> Status {
        let from = from.into();
        self.until(|| self.rank(rank).lock().probe(from))
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.0.iter().map(|runtime| runtime.lock().counters()[counter]).sum()
    }

    /// Gives each rank `each` threads, which call `work` with their number. Returns what they return.
    pub fn on_threads<T: Send + 'static>(self, each: u32, work: fn(&Runtime, u32) -> T) -> (Self, Vec<T>) {
        let (job, (report, reports)) = (Arc::new(self), mpsc::channel());
        let start = |index: u32| {
            let (job, report) = (job.clone(), report.clone());
            let work = move || work(job.rank(index / each), index % each);
            thread::spawn(move || _ = report.send(catch_unwind(AssertUnwindSafe(work))))
        };
        let threads: Vec<_> = (0..job.0.len() as u32 * each).map(start).collect();
        // Not by joining, since the other threads would wait for ever for one that has failed.
        let next = |_| reports.recv_timeout(Duration::from_secs(60)).expect("the job is stuck");
        let results =
            threads.iter().map(next).map(|end| end.unwrap_or_else(|why| resume_unwind(why))).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        (Arc::into_inner(job).expect("the threads have ended"), results)
    }
}
