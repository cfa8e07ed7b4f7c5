//! Work of many steps that goes on in the background: a nonblocking collective, or a window's service.
//!
//! A task is a future. Any call that waits or polls runs the tasks that have been woken, with the engine unlocked,
//! and so does the progress thread. So a task must never take a lock that some call holds while it waits.
//! Tasks do not nest: one that blocks, as a copy from a device does, runs no other meanwhile, unless it
//! [asks for that](among_others).

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;
use slab::Slab;

use crate::float_mode::FloatMode;
use crate::message::{Request, Status};
use crate::runtime::Runtime;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The tasks of one runtime.
#[derive(Default)]
pub(crate) struct Tasks {
    /// Those that have not ended.
    all: Mutex<Slab<Arc<Task>>>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Woken {
    /// Spares each look the lock.
    has_any: AtomicBool,
    queue: Mutex<VecDeque<Arc<Task>>>,
}

struct Task {
    /// `None` once it has ended.
    work: Mutex<Option<Work>>,
    is_queued: AtomicBool,
    woken: Arc<Woken>,
    key: usize,
    request: Request,
    mode: FloatMode,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::AcqRel) {
            let mut queue = self.woken.queue.lock();
            queue.push_back(self.clone());
            self.woken.has_any.store(true, Ordering::Release);
        }
    }
}

impl Woken {
    fn pop(&self) -> Option<Arc<Task>> {
        let mut queue = self.queue.lock();
        self.has_any.store(queue.len() > 1, Ordering::Release);
        queue.pop_front()
    }
}

impl Tasks {
    /// Whether one waits to run.
    #[inline(always)]
    pub fn are_due(&self) -> bool {
        self.woken.has_any.load(Ordering::Acquire)
    }

    /// Drops those that have not ended. The engine must have let go of their buffers.
    pub fn abandon(&self) {
        let all = std::mem::take(&mut *self.all.lock());
        all.into_iter().for_each(|(_, task)| drop(task.work.lock().take()));
        while self.woken.pop().is_some() {}
    }
}

thread_local!(static IS_IN_TASK: Cell<bool> = const { Cell::new(false) });

/// Marks this thread as running tasks, until it is dropped.
struct InTask;

impl InTask {
    fn enter() -> Option<Self> {
        (!IS_IN_TASK.replace(true)).then(|| Self)
    }
}

impl Drop for InTask {
    fn drop(&mut self) {
        IS_IN_TASK.set(false);
    }
}

/// Lets the other tasks run within the waits of `work`. It is for a task that holds nothing which they may need.
pub(crate) fn among_others(work: impl FnOnce()) {
    let was_in_task = IS_IN_TASK.replace(false);
    work();
    IS_IN_TASK.set(was_in_task);
}

/// Wakes a thread that blocks on a future.
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}

impl Runtime {
    /// Runs `work` until it first waits, and leaves the rest to later calls. The request is done when the
    /// work is; cancelling it does nothing. The caller must hold no lock that `work` takes.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> Request {
        let request = self.lock().begin_task();
        let mut all = self.tasks.all.lock();
        let entry = all.vacant_entry();
        let task = Arc::new(Task {
            work: Mutex::new(Some(Box::pin(work))),
            is_queued: AtomicBool::new(false),
            woken: self.tasks.woken.clone(),
            key: entry.key(),
            request,
            mode: FloatMode::current(),
        });
        entry.insert(task.clone());
        drop(all);
        match InTask::enter() {
            Some(_in_task) => self.resume(task),
            None => task.wake(),
        }
        request
    }

    /// [`spawn`](Self::spawn), for work that nobody waits for.
    pub fn detach(&self, work: impl Future<Output = ()> + Send + 'static) {
        let task = self.spawn(work);
        self.lock().forget(task);
    }

    /// Runs the tasks that have been woken by now, and tells whether there were any.
    #[inline(never)]
    pub(crate) fn run_tasks(&self) -> bool {
        let Some(_in_task) = InTask::enter() else { return false };
        let count = self.tasks.woken.queue.lock().len();
        std::iter::from_fn(|| self.tasks.woken.pop()).take(count).for_each(|task| self.resume(task));
        // Another thread may wait for what a task has just done.
        self.lock().wake();
        // A task that only pauses may be waiting for a rank that needs this core.
        if self.is_crowded() && self.tasks.are_due() {
            std::thread::yield_now();
        }
        count > 0
    }

    fn resume(&self, task: Arc<Task>) {
        task.is_queued.swap(false, Ordering::AcqRel);
        // Another thread is running it, and may have looked before the news came.
        let Some(mut work) = task.work.try_lock() else { return task.wake_by_ref() };
        let waker = Waker::from(task.clone());
        let poll =
            |work: &mut Work| task.mode.during(|| work.as_mut().poll(&mut Context::from_waker(&waker)));
        if work.as_mut().map(poll).is_some_and(|outcome| outcome.is_ready()) {
            *work = None;
            self.tasks.all.lock().try_remove(task.key);
            self.lock().end_task(task.request);
        }
    }

    /// [`wait`](Self::wait), for a task. If this is dropped unfinished, the operation goes on.
    pub async fn ended(&self, request: Request) -> Status {
        poll_fn(|context| self.lock().poll_ended(request, context.waker())).await
    }

    /// [`ended`](Self::ended), for [an owned receive](crate::raw::Engine::start_owned_receive).
    pub async fn received(&self, receive: Request) -> (Status, Vec<u8>) {
        poll_fn(|context| self.lock().poll_owned(receive, context.waker())).await
    }

    /// Runs `work` on this thread to its end, making progress whenever it waits.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, flag) = (pin!(work), Arc::new(Flag(AtomicBool::new(false))));
        let waker = Waker::from(flag.clone());
        loop {
            if let Poll::Ready(value) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                self.flush();
                return value;
            }
            self.wait_until(|_| flag.0.swap(false, Ordering::AcqRel).then_some(()));
            if self.tasks.are_due() {
                self.run_tasks();
            }
        }
    }
}

/// Lets the engine and the other tasks advance once, between the steps of a long piece of work. A rank does
/// not sleep while a task loops on this.
pub async fn pause() {
    let mut has_paused = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
