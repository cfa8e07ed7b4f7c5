//! The progress thread, which advances the engine and the tasks while the program makes no call.
//!
//! It starts on first need and ends in `finalize`. It works while some [`Demand`] lives, and otherwise sleeps with no
//! timer. It also looks for what rings no bell, such as a word that a device writes: see [`Runtime::watch`].

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use canele_base::{Error, ErrorKind, Result, report};
use canele_gpu::Presence;
use canele_transports::Background;
use parking_lot::{Condvar, Mutex};
use rustix::process::getppid;
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use crate::engine::Engine;
use crate::runtime::Runtime;
use crate::waiting::Patience;

/// The longest that a watch goes without a look, once the thread has tired of yielding.
const LONGEST_SLEEP: Duration = Duration::from_micros(100);

/// The hardware threads of one core.
const ONE_CORE: u32 = 2;

#[derive(Default)]
pub(crate) struct ProgressThread {
    thread: Mutex<Option<Background>>,
    /// The engine may be locked already, but must not be locked while these are.
    orders: Mutex<Orders>,
    news: Condvar,
}

#[derive(Default)]
struct Orders {
    demands: usize,
    watches: Vec<Watch>,
    must_end: bool,
}

/// Tells whether it has seen what it looks for.
type Watch = Box<dyn FnMut(&mut Engine) -> bool + Send>;

/// Keeps the progress thread at work, until it is dropped.
#[must_use]
pub struct Demand(&'static ProgressThread);

impl Clone for Demand {
    fn clone(&self) -> Self {
        self.0.demand()
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        self.0.orders.lock().demands -= 1;
    }
}

impl ProgressThread {
    pub fn demand(&'static self) -> Demand {
        self.orders.lock().demands += 1;
        self.news.notify_one();
        Demand(self)
    }

    /// Sleeps until there is work, unless the thread must end.
    fn await_demand(&self) -> bool {
        let mut orders = self.orders.lock();
        self.news.wait_while(&mut orders, |orders| orders.demands == 0 && !orders.must_end);
        !orders.must_end
    }

    /// Ends the thread, if there is one. Nothing may be locked.
    pub fn join(&self) {
        self.orders.lock().must_end = true;
        self.news.notify_one();
        drop(self.thread.lock().take());
        self.orders.lock().watches.clear();
    }
}

impl Runtime {
    /// Starts the progress thread, unless that has been done. From then on no lock is skipped.
    pub(crate) fn start_progress_thread(&'static self) -> Result<()> {
        let mut thread = self.progress_thread.thread.lock();
        if thread.is_some() {
            return Ok(());
        }
        self.threads.admit_others();
        self.lock().allow_watching(false);
        let run = move || {
            // The panic has been printed. Whoever counts on this thread would wait for ever.
            if catch_unwind(AssertUnwindSafe(|| self.serve())).is_err() {
                report(format_args!("rank {}: the progress thread has failed", self.rank()));
                self.abort(1);
            }
        };
        *thread = Some(Background::spawn("canele-progress", run).map_err(|cause| {
            Error::new(
                ErrorKind::Resource,
                format!("cannot start the progress thread: {cause}; raise `ulimit -u`"),
            )
        })?);
        Ok(())
    }

    fn serve(&self) {
        leave_a_lone_core();
        while self.progress_thread.await_demand() {
            self.lock().gpu().relax_capture();
            let mut presence = Presence::default();
            self.wait_with(Patience::of_background(self.is_crowded()), LONGEST_SLEEP, |engine| {
                let orders = &mut *self.progress_thread.orders.lock();
                orders.watches.retain_mut(|watch| !watch(engine));
                engine.gpu().follow(&mut presence);
                (orders.demands == 0 || orders.must_end).then_some(())
            });
            self.lock().gpu().withdraw(presence);
        }
    }

    /// [`wait_until`](Self::wait_until), for a task. The progress thread, which must have started, does the looking.
    pub(crate) async fn watch<T: Send + 'static>(
        &'static self,
        mut look: impl FnMut(&mut Engine) -> Option<T> + Send + 'static,
    ) -> T {
        if let Some(found) = look(&mut self.lock()) {
            return found;
        }
        let (_demand, found) = (self.progress_thread.demand(), Arc::new(Mutex::new(None)));
        let (waker, place) = (poll_fn(|context| Poll::Ready(context.waker().clone())).await, found.clone());
        self.progress_thread.orders.lock().watches.push(Box::new(move |engine| {
            let Some(found) = look(engine) else { return false };
            *place.lock() = Some(found);
            waker.wake_by_ref();
            true
        }));
        poll_fn(|_| found.lock().take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

/// Lets this thread run wherever the launcher may, if the rank has one core. A program that waits for its GPU spins
/// there, and each message would wait for a time slice.
fn leave_a_lone_core() {
    if sched_getaffinity(None).is_ok_and(|own| own.count() <= ONE_CORE) {
        let _ = sched_getaffinity(getppid()).and_then(|processors| sched_setaffinity(None, &processors));
    }
}
