//! The models. Loom reports any two accesses to a [`Tally`] that nothing orders.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use loom::cell::UnsafeCell;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::atomic::{AtomicBool, AtomicU32};

use crate::lock::{Lock, Threads};
use crate::locks::{LockKind, Locks, WORDS};
use crate::stand_ins::{Runtime, spin_until};

#[derive(Default)]
struct Tally(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and reports the accesses that would race.
unsafe impl Sync for Tally {}

impl Tally {
    fn add(&self) {
        // SAFETY: as above.
        self.0.with_mut(|tally| unsafe { *tally += 1 });
    }

    fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.with(|tally| unsafe { *tally })
    }
}

/// Runs both at once, and gives back what they share.
fn both<T: 'static>(shared: T, ours: impl FnOnce(&T), theirs: impl FnOnce(&T) + 'static) -> Arc<T> {
    let shared = Arc::new(shared);
    let copy = shared.clone();
    let other = loom::thread::spawn(move || theirs(&copy));
    ours(&shared);
    other.join().unwrap();
    shared
}

#[test]
fn the_favourite_and_a_newcomer_exclude_each_other() {
    loom::model(|| {
        let lock = Lock::new(Tally::default(), Threads::any()).when_shared(|tally| tally.add());
        let add = |lock: &Lock<Tally>| lock.lock().add();
        add(&lock);
        assert_eq!(both(lock, |lock| (0..2).for_each(|_| add(lock)), add).lock().get(), 4 + 1);
    });
}

#[test]
fn two_threads_may_come_first_together() {
    loom::model(|| {
        let add = |lock: &Lock<Tally>| lock.lock().add();
        assert_eq!(both(Lock::new(Tally::default(), Threads::any()), add, add).lock().get(), 2);
    });
}

#[test]
fn a_lock_becomes_real_under_a_guard() {
    loom::model(|| {
        // SAFETY: the second thread starts after `admit_others`.
        let threads = unsafe { Threads::one_at_a_time() };
        let lock = Arc::new(Lock::new(Tally::default(), threads));
        let early = lock.lock();
        threads.admit_others();
        let ours = move |lock: &Arc<Lock<Tally>>| {
            early.add();
            drop(early);
            lock.lock().add();
        };
        assert_eq!(both(lock.clone(), ours, |lock| lock.lock().add()).lock().get(), 3);
    });
}

/// What a future waits for. Only its waker orders the two.
#[derive(Default)]
struct News {
    has_come: AtomicBool,
    is_heard: AtomicBool,
    waker: OnceLock<Waker>,
}

impl News {
    async fn hear(self: Arc<Self>) {
        poll_fn(|context| {
            self.waker.get_or_init(|| context.waker().clone());
            if self.has_come.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        self.is_heard.store(true, Relaxed);
    }

    fn tell(&self) {
        self.has_come.store(true, Relaxed);
        self.waker.get().unwrap().wake_by_ref();
    }
}

#[test]
fn a_task_that_is_queued_or_running_misses_no_news() {
    loom::model(|| {
        let (runtime, news) = (Runtime::default(), Arc::new(News::default()));
        runtime.spawn(news.clone().hear());
        news.waker.get().unwrap().wake_by_ref();
        let poll = |runtime: &Runtime| _ = runtime.tasks.are_due() && runtime.run_tasks();
        let told = news.clone();
        let runtime = both(runtime, poll, move |runtime| {
            told.tell();
            poll(runtime);
        });
        poll(&runtime);
        assert!(news.is_heard.load(Relaxed));
    });
}

#[test]
fn a_thread_that_blocks_on_a_future_sees_what_woke_it() {
    loom::model(|| {
        let (runtime, tally, mut waking) = (Arc::new(Runtime::default()), Arc::new(Tally::default()), None);
        let seen = runtime.block_on(poll_fn(|context| {
            if waking.is_some() {
                return Poll::Ready(tally.get());
            }
            let (runtime, tally, waker) = (runtime.clone(), tally.clone(), context.waker().clone());
            waking = Some(loom::thread::spawn(move || {
                tally.add();
                waker.wake();
                runtime.bell.store(true, Relaxed);
            }));
            Poll::Pending
        }));
        assert_eq!(seen, 1);
        waking.unwrap().join().unwrap();
    });
}

/// A part of a window.
#[derive(Default)]
struct Part {
    words: [AtomicU32; WORDS],
    tally: Tally,
}

impl Part {
    fn visit(&self, kind: LockKind) {
        match kind {
            LockKind::Exclusive => self.tally.add(),
            LockKind::Shared => _ = self.tally.get(),
        }
        Locks(&self.words).unlock(kind);
    }

    fn wait_and_visit(&self, kind: LockKind) {
        let mut attempt = Locks(&self.words).attempt(kind);
        spin_until(|| attempt.succeeds());
        self.visit(kind);
    }
}

#[test]
fn a_writer_of_a_window_excludes_all_others() {
    for kind in [LockKind::Exclusive, LockKind::Shared] {
        let write = |part: &Part| part.wait_and_visit(LockKind::Exclusive);
        loom::model(move || _ = both(Part::default(), write, move |part| part.wait_and_visit(kind)));
        loom::model(move || {
            both(Part::default(), write, move |part| {
                _ = Locks(&part.words).try_lock(kind).then(|| part.visit(kind))
            });
        });
    }
}

#[test]
fn an_updater_of_a_window_excludes_another() {
    loom::model(|| {
        let update = |part: &Part| _ = Locks(&part.words).try_update().inspect(|_| part.tally.add());
        assert!(both(Part::default(), update, update).tally.get() > 0);
    });
}
