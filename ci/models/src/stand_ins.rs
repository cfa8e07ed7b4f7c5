//! What the sources use of the system, of other crates and of the engine, as far as it bears on ordering.

use std::task::{Poll, Waker};
use std::time::Duration;

use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use loom::sync::atomic::{AtomicBool, fence};
use loom::thread::yield_now;

use crate::tasks::Tasks;

/// Loom's has no constant form, and no methods for cells.
macro_rules! thread_local {
    (static $name:ident: Cell<bool> = const $value:block) => {
        loom::thread_local!(static CELL: Cell<bool> = $value);
        const $name: crate::stand_ins::LocalFlag = crate::stand_ins::LocalFlag(|new| CELL.with(|cell| cell.replace(new)));
    };
    (static $name:ident: $type:ty = const { $value:expr }) => {
        loom::thread_local!(static $name: $type = $value);
    };
}

pub struct LocalFlag(pub fn(bool) -> bool);

impl LocalFlag {
    pub fn replace(&self, new: bool) -> bool {
        self.0(new)
    }

    pub fn set(&self, new: bool) {
        self.0(new);
    }
}

pub fn spin_until(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        yield_now();
    }
}

pub struct RawMutex(AtomicBool);

impl RawMutex {
    pub fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    pub fn lock(&self) {
        spin_until(|| self.0.compare_exchange(false, true, Acquire, Relaxed).is_ok());
    }

    pub unsafe fn unlock(&self) {
        self.0.store(false, Release);
    }

    pub unsafe fn unlock_fair(&self) {
        self.0.store(false, Release);
    }
}

#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

#[derive(PartialEq)]
pub enum MembarrierCommand {
    RegisterPrivateExpedited,
    PrivateExpedited,
}

impl MembarrierCommand {
    pub fn contains_command(self, command: Self) -> bool {
        self == command
    }
}

pub fn membarrier_query() -> MembarrierCommand {
    MembarrierCommand::PrivateExpedited
}

pub fn membarrier(command: MembarrierCommand) -> Result<(), ()> {
    if command == MembarrierCommand::PrivateExpedited {
        fence(SeqCst);
    }
    Ok(())
}

/// Time stands still, so a reader stands back until its turn comes.
pub fn uptime() -> Duration {
    Duration::ZERO
}

#[derive(Clone, Copy)]
pub struct Request;
pub type Status = ();

pub struct FloatMode;

impl FloatMode {
    pub fn current() -> Self {
        Self
    }

    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

/// It is its own engine, and that has no lock, which would hide a fault in the tasks' own orderings.
#[derive(Default)]
pub struct Runtime {
    pub tasks: Tasks,
    /// A wait looks only once this has rung, since loom never sees the end of a loop that writes.
    pub bell: AtomicBool,
}

impl Runtime {
    pub fn lock(&self) -> &Self {
        self
    }

    pub fn wait_until(&self, mut look: impl FnMut(&Self) -> Option<()>) {
        spin_until(|| self.bell.load(Relaxed) && look(self).is_some());
    }

    pub fn is_crowded(&self) -> bool {
        false
    }

    pub fn poll_ended(&self, _: Request, _: &Waker) -> Poll<Status> {
        unreachable!("no model has an operation")
    }

    pub fn poll_owned(&self, _: Request, _: &Waker) -> Poll<(Status, Vec<u8>)> {
        unreachable!("no model has an operation")
    }

    pub fn begin_task(&self) -> Request {
        Request
    }

    pub fn end_task(&self, _: Request) {}
    pub fn forget(&self, _: Request) {}
    pub fn wake(&self) {}
    pub fn flush(&self) {}
}
