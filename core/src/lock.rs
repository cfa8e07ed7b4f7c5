//! A mutex that costs no atomic operation until it is needed: while the program's threads take turns by
//! themselves and Canelé has started none, or while only one thread has ever come for it.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexFair as _};

use crate::bias::Bias;

/// Whether a thread of Canelé's own may run beside the program's. It is set before that thread starts, and for good.
static HAS_OTHERS: AtomicBool = AtomicBool::new(false);

/// Whether several threads may call at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads {
    concurrent: bool,
}

impl Threads {
    /// They may.
    pub const fn any() -> Self {
        Self { concurrent: true }
    }

    /// They will not.
    ///
    /// # Safety
    /// Each use of whatever is made with any such value must happen before or after every other thread's, unless
    /// both follow a call of `admit_others`.
    pub const unsafe fn one_at_a_time() -> Self {
        Self { concurrent: false }
    }

    /// Whether they may.
    #[inline(always)]
    pub(crate) fn are_concurrent(self) -> bool {
        self.concurrent | HAS_OTHERS.load(Ordering::Relaxed)
    }

    /// Makes every lock of the process real, so that this thread may start another that takes them.
    pub(crate) fn admit_others(self) {
        if !self.concurrent {
            HAS_OTHERS.store(true, Ordering::Relaxed);
        }
    }
}

/// Guards a value. To lock it twice on one thread is a deadlock, or a panic where the mutex is skipped.
pub struct Lock<T> {
    threads: Threads,
    /// Who may skip the mutex, although threads are concurrent.
    bias: Bias,
    mutex: RawMutex,
    /// Stands in for the mutex where that is skipped.
    held: AtomicBool,
    when_shared: fn(&mut T),
    /// How often the mutex has been taken. This and the next change only under it.
    uses: AtomicU32,
    /// Wakes a thread that sleeps until the value is next used.
    summons: UnsafeCell<Option<Summons>>,
    value: UnsafeCell<T>,
}

type Summons = Box<dyn FnOnce() + Send>;

// SAFETY: the mutex, the bias or the promise of `one_at_a_time` orders all accesses to the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// A lock for such threads.
    pub const fn new(value: T, threads: Threads) -> Self {
        Self {
            threads,
            bias: if threads.concurrent { Bias::undecided() } else { Bias::none() },
            mutex: RawMutex::INIT,
            held: AtomicBool::new(false),
            when_shared: |_| (),
            uses: AtomicU32::new(0),
            summons: UnsafeCell::new(None),
            value: UnsafeCell::new(value),
        }
    }

    /// Has `adapt` called once, as soon as threads that are concurrent from the start may wait for each other.
    pub(crate) fn when_shared(self, adapt: fn(&mut T)) -> Self {
        Self { when_shared: adapt, ..self }
    }

    /// Waits until no other thread holds it.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let has_mutex = if self.threads.are_concurrent() {
            !self.hold_by_bias() && self.take_mutex()
        } else {
            self.hold();
            false
        };
        Guard { lock: self, has_mutex, exclusive: PhantomData }
    }

    #[inline(always)]
    fn hold(&self) {
        assert!(!self.held.load(Ordering::Relaxed), "Canelé was called while a call of it was under way");
        self.held.store(true, Ordering::Relaxed);
    }

    #[inline(always)]
    fn hold_by_bias(&self) -> bool {
        if !self.bias.is_ours() {
            return false;
        }
        self.hold();
        let holds = self.bias.is_still_ours();
        if !holds {
            self.held.store(false, Ordering::Release);
        }
        holds
    }

    /// Tells whether the mutex was kept. The first thread to come trades it for the bias.
    #[inline(never)]
    fn take_mutex(&self) -> bool {
        self.mutex.lock();
        if self.bias.claim() {
            self.hold();
            // SAFETY: it was locked above.
            unsafe { self.mutex.unlock() };
            return false;
        }
        let is_news = self.bias.end();
        // A guard from before that, or from before `admit_others`, may still live.
        while self.held.load(Ordering::Acquire) {
            std::thread::yield_now();
        }
        if is_news {
            // SAFETY: this thread has the mutex, and no other skips it any more.
            (self.when_shared)(unsafe { &mut *self.value.get() });
        }
        self.uses.store(self.uses.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
        true
    }

    /// Unlocks the mutex, with `next` for whoever does so next, and gives what was there.
    ///
    /// # Safety
    /// The caller gives up a guard that has the mutex.
    unsafe fn give_mutex(&self, next: Option<Summons>, is_fair: bool) -> Option<Summons> {
        // SAFETY: the caller has the mutex.
        unsafe {
            let summons = self.summons.get().replace(next);
            if is_fair {
                self.mutex.unlock_fair()
            } else {
                self.mutex.unlock()
            }
            summons
        }
    }

    /// The same, for a thread that has used the value.
    #[inline(never)]
    unsafe fn end_use(&self) {
        // SAFETY: the contract is the same.
        if let Some(summons) = unsafe { self.give_mutex(None, false) } {
            summons();
        }
    }
}

/// Access to the value of a [`Lock`], until it is dropped.
pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    has_mutex: bool,
    /// Keeps the guard on its thread.
    exclusive: PhantomData<*mut T>,
}

/// For the one thread that attends to a value while the others are away. Its locks must be real.
impl<T> Guard<'_, T> {
    /// How often the lock has been taken, counting round.
    pub(crate) fn uses(this: &Self) -> u32 {
        this.lock.uses.load(Ordering::Relaxed)
    }

    /// Unlocks, straight to a thread that waits if one does. An earlier [`release_until_used`](Self::release_until_used)
    /// is forgotten.
    pub(crate) fn hand_over(this: Self) {
        this.leave(None);
    }

    /// The same, and has `wake` called as the next guard is dropped.
    pub(crate) fn release_until_used(this: Self, wake: impl FnOnce() + Send + 'static) {
        this.leave(Some(Box::new(wake)));
    }

    fn leave(self, summons: Option<Summons>) {
        assert!(self.has_mutex, "another thread has taken the lock before, or admitted this one");
        let lock = std::mem::ManuallyDrop::new(self).lock;
        // SAFETY: the guard had the mutex, and is not dropped.
        drop(unsafe { lock.give_mutex(summons, true) });
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.has_mutex {
            // SAFETY: it was locked for this guard.
            unsafe { self.lock.end_use() };
        } else {
            self.lock.held.store(false, Ordering::Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_becomes_real_even_under_a_guard() {
        // SAFETY: the second thread starts after `admit_others`.
        let threads = unsafe { Threads::one_at_a_time() };
        let lock = Lock::new(0, threads);
        let add = || (0..100_000).for_each(|_| *lock.lock() += 1);
        let mut early = lock.lock();
        threads.admit_others();
        std::thread::scope(|scope| {
            scope.spawn(add);
            std::thread::sleep(std::time::Duration::from_millis(20));
            *early = 7;
            drop(early);
            add();
        });
        assert_eq!(*lock.lock(), 200_007);
    }

    #[test]
    fn only_the_next_use_summons_a_sleeper() {
        let (lock, (bell, rings)) = (Lock::new((), Threads::any()), std::sync::mpsc::channel());
        std::thread::scope(|scope| scope.spawn(|| drop(lock.lock())).join().unwrap());
        let ring = |number| {
            let bell = bell.clone();
            move || bell.send(number).unwrap()
        };
        Guard::release_until_used(lock.lock(), ring(1));
        Guard::hand_over(lock.lock());
        Guard::release_until_used(lock.lock(), ring(2));
        let first = Guard::uses(&lock.lock());
        assert_eq!(Guard::uses(&lock.lock()), first + 1);
        assert_eq!(Vec::from_iter(rings.try_iter()), [2]);
    }

    #[test]
    fn no_update_is_lost_as_a_second_thread_comes() {
        for delay in 0..300 {
            let lock = Lock::new([0, 0], Threads::any()).when_shared(|[_, calls]| *calls += 1);
            let add = || lock.lock()[0] += 1;
            let mut own = 1;
            add();
            std::thread::scope(|scope| {
                let second = scope.spawn(|| {
                    (0..delay).for_each(|_| std::hint::spin_loop());
                    (0..100).for_each(|_| add());
                });
                while !second.is_finished() {
                    add();
                    own += 1;
                }
            });
            assert_eq!(*lock.lock(), [own + 100, 1]);
        }
    }

    #[test]
    fn a_second_thread_waits_for_a_guard_that_has_no_mutex() {
        let lock = Lock::new(0, Threads::any());
        let mut first = lock.lock();
        std::thread::scope(|scope| {
            let second = scope.spawn(|| *lock.lock());
            std::thread::sleep(std::time::Duration::from_millis(50));
            *first = 7;
            drop(first);
            assert_eq!(second.join().unwrap(), 7);
        });
    }
}
