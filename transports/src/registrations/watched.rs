//! The ranges that this process's caches hold, and which of them have lost their memory.
//!
//! A loss is reported from within `free` or `munmap`, perhaps in a signal handler, or by a thread on which such
//! a call waits. So the table is static, and reporting takes no lock and allocates nothing. It has no queue that
//! could overflow, and writes only where a range is hit, so threads that free other memory share no cache line.

use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

/// Enough for eight full caches.
const SLOTS: usize = 8 * super::host::MOST_ENTRIES;

struct Slot {
    start: AtomicUsize,
    /// 0 while the slot has no range.
    end: AtomicUsize,
    is_taken: AtomicBool,
    is_stale: AtomicBool,
}

static TABLE: [Slot; SLOTS] = [const {
    Slot {
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
        is_taken: AtomicBool::new(false),
        is_stale: AtomicBool::new(false),
    }
}; SLOTS];

/// No slot from this one on has been used.
static USED: AtomicUsize = AtomicUsize::new(0);
/// How many ranges have been entered.
static ENTERED: AtomicUsize = AtomicUsize::new(0);
static LOSSES: AtomicUsize = AtomicUsize::new(0);
/// How many reports are [owed](owe_report).
static OWED: AtomicUsize = AtomicUsize::new(0);
/// Whether one of them will never come.
static IS_ABANDONED: AtomicBool = AtomicBool::new(false);

/// An owed report takes microseconds, unless its thread has lost its core.
const PATIENCE: Duration = Duration::from_millis(200);

/// A range in the table, until it is dropped.
pub(super) struct Watched(&'static Slot);

impl Watched {
    /// `None` if the table is full.
    pub fn new(range: Range<usize>) -> Option<Self> {
        let index = TABLE
            .iter()
            .position(|slot| !slot.is_taken.load(Relaxed) && !slot.is_taken.swap(true, SeqCst))?;
        let slot = &TABLE[index];
        slot.is_stale.store(false, SeqCst);
        slot.start.store(range.start, SeqCst);
        slot.end.store(range.end, SeqCst);
        USED.fetch_max(index + 1, SeqCst);
        ENTERED.fetch_add(1, SeqCst);
        Some(Self(slot))
    }

    pub fn is_stale(&self) -> bool {
        self.0.is_stale.load(SeqCst)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

/// Makes stale every range that has a byte from `start` to before `end`. A race may make another stale too,
/// which only costs a registration.
pub(super) extern "C" fn report(start: usize, end: usize) {
    loop {
        let entered = ENTERED.load(SeqCst);
        for slot in &TABLE[..USED.load(SeqCst)] {
            if start < slot.end.load(SeqCst) && slot.start.load(SeqCst) < end {
                slot.is_stale.store(true, SeqCst);
                LOSSES.fetch_add(1, SeqCst);
            }
        }
        // A merged range may have moved from a slot ahead of the scan to one behind it.
        if entered == ENTERED.load(SeqCst) {
            return;
        }
    }
}

/// A number that changes after any range has become stale.
#[inline]
pub(super) fn losses() -> usize {
    LOSSES.load(SeqCst)
}

/// Says that memory may be lost before it is reported, so that no range can be trusted until [`reported`].
pub(super) extern "C" fn owe_report() {
    OWED.fetch_add(1, SeqCst);
}

pub(super) fn reported() {
    OWED.fetch_sub(1, SeqCst);
}

/// Says that an owed report will never come, which turns every cache off.
pub(super) extern "C" fn abandon() {
    IS_ABANDONED.store(true, SeqCst);
}

/// Waits until no report is owed, and tells whether that has come about.
pub(super) fn await_reports() -> bool {
    let mut began = None;
    while OWED.load(SeqCst) > 0 {
        if IS_ABANDONED.load(SeqCst) || began.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

/// Makes `fork` a loss of everything: on older kernels the pinned page may go to the child at the next write.
/// The child has no monitor, and caches nothing.
pub(super) fn mind_forks() {
    extern "C" fn in_parent() {
        report(0, usize::MAX);
        reported();
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers only use atomics, and this library is never unloaded.
        assert_eq!(unsafe { libc::pthread_atfork(Some(owe_report), Some(in_parent), Some(abandon)) }, 0)
    });
}
