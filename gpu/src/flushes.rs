//! Lets `canele check` leave out the flush that follows a network's write, to see whether a device needs it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

static ARE_OFF: AtomicBool = AtomicBool::new(false);
static LEFT_OUT: AtomicUsize = AtomicUsize::new(0);

/// Runs `work`, during which this process flushes nothing. Also tells how many writes to a device that concerned.
pub fn without_flushes<T>(work: impl FnOnce() -> T) -> (T, usize) {
    ARE_OFF.store(true, Relaxed);
    let outcome = work();
    ARE_OFF.store(false, Relaxed);
    (outcome, LEFT_OUT.swap(0, Relaxed))
}

/// Whether the flush that is due now must be left out. If so, it is counted.
pub(crate) fn leave_out() -> bool {
    let are_off = ARE_OFF.load(Relaxed);
    if are_off {
        LEFT_OUT.fetch_add(1, Relaxed);
    }
    are_off
}
