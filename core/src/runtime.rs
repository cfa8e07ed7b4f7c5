//! A process's part in a job: the engine behind its lock, and the calls that wait.

mod guests;
mod simulated;
mod threads;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use canele_base::{Counter, Directory, Error, Rank, Result, Settings, report};
use canele_launch::Job;
use canele_trace::Activity;
use canele_transports::{Links, simgrid};
pub use guests::Introduction;
use parking_lot::Mutex;

use crate::buffer::{Address, Buffer, HostBuffer};
use crate::collective::Homes;
use crate::engine::{Engine, Receipt, truncated};
use crate::lock::{Guard, Lock, Threads};
use crate::memory::Memory;
use crate::message::{Envelope, Mode, Pattern, Request, Status};
use crate::monitors::MonitorThread;
use crate::progress::{ProgressThread, draw_near};
use crate::tasks::Tasks;
use crate::trace::Destination;
use crate::tuning::Tuning;
use crate::waiting::Patience;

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

    /// Takes an operation between this process and itself as far as it can go. Programs count on one that is
    /// matched or cancelled being over at once, since it needs no other process.
    pub fn hasten(&self, engine: &mut Engine, request: Request) {
        while engine.is_pending_within(request) && self.progress(engine) {}
    }

    /// Makes progress once, then lets `look` at the engine. If that finds nothing and nothing happened,
    /// a rank that has no core of its own yields.
    #[inline]
    pub fn poll<T>(&self, look: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        let mut engine = self.lock();
        let mut worked = self.progress(&mut engine);
        if self.tasks.are_due() {
            drop(engine);
            worked |= self.run_tasks();
            engine = self.lock();
        }
        let found = look(&mut engine);
        engine.flush_links();
        drop(engine);
        if self.is_crowded() && !worked && found.is_none() {
            self.give_way();
        }
        found
    }

    /// Makes progress until `look` finds something. It is called under the lock, first before any progress.
    #[inline(always)]
    pub fn wait_until<T>(&self, look: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_with(Patience::new(self.is_crowded()), Duration::MAX, look)
    }

    /// The same, for a thread whose sleeps must be no longer than `longest`.
    #[inline(always)]
    pub(crate) fn wait_with<T>(
        &self,
        patience: Patience,
        longest: Duration,
        look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> T {
        self.wait_heeding(patience, longest, look, || false)
    }

    /// Makes progress until what other processes store in shared memory `has_come`. They must then
    /// [rouse](Engine::rouse) this one. Device work [lingers](Engine::linger), as in any collective.
    ///
    /// Stores overtake messages, yet programs count on one test finding what was sent before a barrier. So this goes on
    /// until nothing more arrives, or it is plainly a flood.
    #[inline(always)]
    pub(crate) fn wait_for_stores(&self, has_come: impl Fn() -> bool + Copy) {
        const MOST_FURTHER_ROUNDS: u32 = 64;
        if !has_come() {
            let look = |engine: &mut Engine| has_come().then_some(()).or_else(|| engine.linger());
            self.wait_heeding(Patience::new(self.is_crowded()), Duration::MAX, look, has_come);
        }
        for _ in 0..MOST_FURTHER_ROUNDS {
            let mut engine = self.lock();
            engine.linger::<()>();
            let worked = self.progress(&mut engine);
            engine.flush_links();
            drop(engine);
            if !((self.tasks.are_due() && self.run_tasks()) || worked) {
                break;
            }
        }
    }

    #[inline(always)]
    fn wait_heeding<T>(
        &self,
        mut patience: Patience,
        longest: Duration,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
        has_news: impl Fn() -> bool,
    ) -> T {
        let mut sleep = None;
        loop {
            let mut engine = self.lock();
            if let Some(found) = look(&mut engine) {
                engine.flush_links();
                return found;
            }
            let worked = match sleep.take() {
                None => self.progress(&mut engine),
                Some(limit) => {
                    if self.sleep(engine, longest.min(limit), &has_news) {
                        patience.renew();
                    }
                    continue;
                }
            };
            drop(engine);
            if (self.tasks.are_due() && self.run_tasks()) || worked {
                patience.renew();
            } else {
                sleep = patience.pause();
            }
        }
    }

    /// Sleeps, unless a last try makes progress, which it tells. The caller has looked under this guard, so
    /// whatever another thread does for it later follows the arming.
    #[cold]
    fn sleep(&self, mut engine: Guard<'_, Engine>, limit: Duration, has_news: &dyn Fn() -> bool) -> bool {
        let alarm = engine.arm();
        let worked = self.progress(&mut engine) || has_news();
        let is_idle = !worked && !self.tasks.are_due();
        if is_idle && simgrid::is_on() {
            self.await_simulated_news(engine);
        } else if let Some(alarm) = alarm.filter(|_| is_idle) {
            engine.count(Counter::Sleeps);
            let since = engine.trace_time();
            drop(engine);
            alarm.sleep(limit);
            since.inspect(|_| self.lock().trace_state(Activity::Asleep, since));
        }
        worked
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

    /// Waits for an operation, and takes its status.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Status {
        self.wait_until(
            #[inline(always)]
            |engine| engine.take(request),
        )
    }

    /// Sends, and returns once the send is done.
    #[inline(always)]
    pub fn send(&self, buffer: Buffer<'_>, to: Envelope, mode: Mode) -> Result<()> {
        let request = self.lock().start_send(buffer, to, mode)?;
        if request != Request::DONE {
            return self.finish_send(request);
        }
        self.flush();
        Ok(())
    }

    /// Lets go of the sends that a network holds back to share a packet. A call that tells the program that a
    /// send is done must do this, unless it waits or polls.
    #[inline(always)]
    pub fn flush(&self) {
        if self.must_flush.load(Ordering::Relaxed) {
            self.lock().flush_links();
        }
    }

    #[inline(never)]
    fn finish_send(&self, request: Request) -> Result<()> {
        if self.has_gpu_support {
            self.lock().launch_sends();
        }
        self.wait(request).into_result().map(drop)
    }

    /// Receives a message. An error means that the receive did not start; a later one is in the status.
    #[inline(always)]
    pub fn receive(&self, buffer: Buffer<'_>, from: Pattern) -> Result<Status> {
        let receipt = self.lock().receive(buffer, from)?;
        Ok(match receipt {
            Receipt::Ended(status) => status,
            Receipt::Started(request) => self.wait(request),
        })
    }

    /// [`send`](Self::send) from a slice.
    pub fn send_bytes(&self, bytes: &[u8], to: Envelope, mode: Mode) -> Result<()> {
        // SAFETY: the slice is only read, and is borrowed until the send is done.
        self.send(Buffer::bytes(unsafe { Address::new(bytes.as_ptr()) }, bytes.len()).on_host(), to, mode)
    }

    /// [`receive`](Self::receive) into a slice.
    pub fn receive_bytes(&self, bytes: &mut [u8], from: Pattern) -> Result<Status> {
        // SAFETY: the slice is borrowed exclusively until the receive is done.
        self.receive(Buffer::bytes(unsafe { Address::new(bytes.as_mut_ptr()) }, bytes.len()).on_host(), from)
    }

    /// Copies between two buffers of any kind and layout, as a message to oneself would. Returns its length.
    ///
    /// # Errors
    /// If `to` is too short, in which case it is filled; or if a device fails.
    #[inline(always)]
    pub fn copy(&self, from: Buffer<'_>, to: Buffer<'_>) -> Result<usize> {
        if self.has_gpu_support {
            self.locate_and_copy(from, to)
        } else {
            copy_on_host(HostBuffer::new(from), HostBuffer::new(to))
        }
    }

    #[inline(never)]
    fn locate_and_copy(&self, from: Buffer<'_>, to: Buffer<'_>) -> Result<usize> {
        let mut engine = self.lock();
        let (source, target) = (engine.locate(from)?, engine.locate(to)?);
        drop(engine);
        if source.device().is_some() || target.device().is_some() {
            return self.copy_by_message(source, target);
        }
        copy_on_host(source.host(), target.host())
    }

    #[inline(never)]
    fn copy_by_message(&self, source: Memory, target: Memory) -> Result<usize> {
        let tag = self.next_copy.fetch_add(1, Ordering::Relaxed);
        let envelope = Envelope { space: Envelope::RESERVED_SPACE, peer: self.rank, tag };
        let mut engine = self.lock();
        // A rendezvous, so that the receive ends even if the source cannot be read.
        let send = engine.send_located(source, envelope, Mode::Synchronous)?;
        let receive = engine.receive_located(target, envelope.into());
        drop(engine);
        let (sent, received) = (self.wait(send), self.wait(receive));
        sent.into_result().and(received.into_result()).map(|status| status.len)
    }

    /// [`copy`](Self::copy) into a slice.
    pub fn pack(&self, from: Buffer<'_>, to: &mut [u8]) -> Result<usize> {
        // SAFETY: the slice is borrowed exclusively until the copy is done.
        self.copy(from, Buffer::bytes(unsafe { Address::new(to.as_mut_ptr()) }, to.len()).on_host())
    }

    /// [`copy`](Self::copy) from a slice.
    pub fn unpack(&self, from: &[u8], to: Buffer<'_>) -> Result<usize> {
        // SAFETY: the slice is only read, and is borrowed until the copy is done.
        self.copy(Buffer::bytes(unsafe { Address::new(from.as_ptr()) }, from.len()).on_host(), to)
    }

    /// Leaves the job, together with every other rank. Messages that have a receive are delivered first,
    /// even if both ends were forgotten. Operations that remain then fail, as do new ones. Before all that,
    /// every turn in a stream is awaited.
    pub fn finalize(&self) -> Result<()> {
        self.wait_until(|engine| (!engine.gpu().is_awaited()).then_some(()));
        self.end_progress_thread();
        self.lock().end_reports();
        // After the first round every message has been sent, so the second sees every match to its end.
        for _ in 0..2 {
            self.settle()?;
        }
        if self.end_trace()? {
            self.settle()?;
        }
        self.release_all();
        self.end_monitors();
        self.lock().close();
        self.tasks.abandon();
        self.job.as_ref().map_or(Ok(()), |job| job.lock().finalize())
    }

    /// Waits until all that any rank has sent has arrived.
    fn settle(&self) -> Result<()> {
        self.wait_until(|engine| engine.is_settled().then_some(()));
        self.await_arrivals(|peer| peer < self.size)?;
        self.barrier()
    }

    /// Waits until all that this rank has sent to the peers that are `meant` has arrived. An offer that nobody
    /// receives is taken back from each, whose answer comes once it has handled everything before.
    fn await_arrivals(&self, meant: impl Fn(Rank) -> bool) -> Result<()> {
        let mut engine = self.lock();
        let mut offers = Vec::new();
        for peer in engine.connected_peers().into_iter().filter(|&peer| meant(peer)) {
            let to = Envelope { space: Envelope::RESERVED_SPACE, peer, tag: u64::MAX };
            let offer = engine.start_send(Buffer::EMPTY, to, Mode::Synchronous)?;
            engine.cancel(offer);
            offers.push(offer);
        }
        drop(engine);
        offers.into_iter().try_for_each(|offer| self.finish_send(offer))
    }

    /// By dissemination.
    fn barrier(&self) -> Result<()> {
        let at = |distance: u64| {
            let peer = ((u64::from(self.rank) + distance) % u64::from(self.size)) as Rank;
            Envelope { space: Envelope::RESERVED_SPACE, peer, tag: 0 }
        };
        let size = u64::from(self.size);
        for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < size) {
            let receive = self.lock().start_receive(Buffer::EMPTY, at(size - distance).into())?;
            self.send(Buffer::EMPTY, at(distance), Mode::Standard)?;
            self.wait(receive).into_result()?;
        }
        Ok(())
    }

    /// Ends every process of the job, whose status becomes `code`.
    pub fn abort(&self, code: i32) -> ! {
        match &self.job {
            Some(job) => job.lock().abort(code),
            None => panic!("rank {} of a simulation aborted with {code}", self.rank),
        }
    }
}

#[inline(always)]
fn copy_on_host(from: HostBuffer<'_>, to: HostBuffer<'_>) -> Result<usize> {
    from.copy_to(to, from.len().min(to.len()));
    if from.len() > to.len() { Err(truncated(from.len(), to.len())) } else { Ok(from.len()) }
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
