//! The progress thread, which advances the engine and the tasks while the program makes no call.
//!
//! It starts on first need and ends in `finalize`. It works while some [`Demand`] lives, and then also looks for what
//! rings no bell, such as a word that a device writes: see [`Runtime::watch`]. Otherwise it sleeps with no timer,
//! unless the settings have given it a [`duty`] for the whole run.

mod duty;
mod places;
mod rhythm;

use std::future::poll_fn;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use canele_base::{Result, Settings};
use canele_gpu::Presence;
use canele_launch::topology::Processors;
use canele_transports::Background;
use parking_lot::{Condvar, Mutex};
pub(crate) use places::draw_near;
use rhythm::Manner;
use rustix::thread::{Pid, gettid};

use crate::engine::Engine;
use crate::runtime::Runtime;
use crate::waiting::Patience;

/// The longest that a watch goes without a look, once the thread has tired of yielding.
const LONGEST_SLEEP: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(crate) struct ProgressThread {
    thread: Mutex<Option<(Background, Pid)>>,
    /// The processors to which `NMAD_NUIOA_ENABLE` keeps it.
    pub near: Option<Processors>,
    /// The engine may be locked already, but must not be locked while these are.
    orders: Mutex<Orders>,
    news: Condvar,
}

#[derive(Default)]
struct Orders {
    demands: usize,
    watches: Vec<Watch>,
    /// Present if it is to work without a demand too.
    duty: Option<Manner>,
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

    fn give_duty(&self, manner: Manner) {
        self.orders.lock().duty = Some(manner);
        self.news.notify_one();
    }

    /// `None` if the thread has something else to do than its duty.
    fn manner_on_duty(&self) -> Option<Manner> {
        let orders = self.orders.lock();
        orders.duty.filter(|_| orders.demands == 0 && !orders.must_end)
    }

    /// Sleeps until there is work, unless the thread must end.
    fn await_work(&self) -> bool {
        let mut orders = self.orders.lock();
        let is_free = |orders: &mut Orders| orders.demands == 0 && orders.duty.is_none() && !orders.must_end;
        self.news.wait_while(&mut orders, is_free);
        !orders.must_end
    }

    fn await_news(&self, limit: Duration) {
        self.news.wait_for(&mut self.orders.lock(), limit);
    }

    fn id(&self) -> Option<Pid> {
        self.thread.lock().as_ref().map(|&(_, id)| id)
    }

    /// The processors among which it is placed.
    fn range(&self) -> Processors {
        let job = Processors::of_job();
        self.near.as_ref().and_then(|near| near.within(&job)).unwrap_or(job)
    }
}

impl Runtime {
    /// Puts the progress thread on duty if `settings` ask for that, unless it has been done.
    pub(crate) fn start_progression(&'static self, settings: &Settings) -> Result<()> {
        if (settings.progression || settings.dedicated) && self.progress_thread.orders.lock().duty.is_none() {
            self.start_progress_thread()?;
            self.progress_thread.give_duty(Manner::Guest);
            self.place_progress_thread(settings)?;
        }
        Ok(())
    }

    /// Starts the progress thread, unless that has been done.
    pub(crate) fn start_progress_thread(&'static self) -> Result<()> {
        let mut thread = self.progress_thread.thread.lock();
        if thread.is_some() {
            return Ok(());
        }
        let (tell, told) = mpsc::channel();
        let started = self.start_thread("progress", move || {
            places::leave_a_lone_core(&self.progress_thread.range());
            let _ = tell.send(gettid());
            self.serve();
        })?;
        *thread = Some((started, told.recv().expect("it begins by telling its id")));
        Ok(())
    }

    /// Ends the thread, if there is one. Nothing may be locked.
    pub(crate) fn end_progress_thread(&self) {
        let ProgressThread { thread, orders, news, .. } = &self.progress_thread;
        orders.lock().must_end = true;
        news.notify_one();
        // On duty, it sleeps until the engine is used.
        drop(self.lock());
        drop(thread.lock().take());
        orders.lock().watches.clear();
    }

    fn serve(&self) {
        while self.progress_thread.await_work() {
            if self.progress_thread.manner_on_duty().is_some() {
                self.stand_on_duty();
                continue;
            }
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
