//! A mutex that costs no atomic operation in a program whose threads take turns by themselves.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;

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
    /// Each use of whatever is made with this must happen before or after every other thread's.
    pub const unsafe fn one_at_a_time() -> Self {
        Self { concurrent: false }
    }

    /// Whether they may.
    pub fn are_concurrent(self) -> bool {
        self.concurrent
    }
}

/// Guards a value. To lock it twice on one thread is a deadlock, or a panic where the mutex is skipped.
pub struct Lock<T> {
    threads: Threads,
    mutex: RawMutex,
    /// Stands in for the mutex where that is skipped.
    held: Cell<bool>,
    value: UnsafeCell<T>,
}

// SAFETY: either the mutex or the promise of `one_at_a_time` orders all accesses to the cells.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// A lock for such threads.
    pub const fn new(value: T, threads: Threads) -> Self {
        Self { threads, mutex: RawMutex::INIT, held: Cell::new(false), value: UnsafeCell::new(value) }
    }

    /// Waits until no other thread holds it.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        if self.threads.concurrent {
            self.mutex.lock();
        } else {
            assert!(!self.held.replace(true), "Canelé was called while a call of it was under way");
        }
        Guard { lock: self, exclusive: PhantomData }
    }
}

/// Access to the value of a [`Lock`], until it is dropped.
pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// Keeps the guard on its thread.
    exclusive: PhantomData<*mut T>,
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
        if self.lock.threads.concurrent {
            // SAFETY: `lock` took the mutex for this guard.
            unsafe { self.lock.mutex.unlock() };
        } else {
            self.lock.held.set(false);
        }
    }
}
