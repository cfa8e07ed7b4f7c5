//! A thread that drives the adapter while the program is not in the library.
//!
//! It works in shifts of a few naps, and goes on for as long as there are errands. A program that keeps
//! sending finds it on duty, and so makes no system call for it. Between shifts it rests ever longer,
//! but never past a patrol.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::health::PATROLS;
use super::port::Port;
use crate::background::Background;

const NAP: Duration = Duration::from_millis(4);
/// While errands depend on the courier alone.
const SHORT_NAP: Duration = Duration::from_millis(1);
const NAPS_IN_A_SHIFT: u32 = 8;

/// Couriers read it while they work. A program that exits without closing its links takes it for good, since
/// the libraries' destructors come next.
static LICENCE: RwLock<()> = RwLock::new(());

/// The process that has the couriers. A fork of it has none, and its copy of the licence may be held for ever.
static EMPLOYER: OnceLock<u32> = OnceLock::new();

extern "C" fn revoke_licence() {
    if EMPLOYER.get() == Some(&std::process::id()) {
        std::mem::forget(LICENCE.try_write_for(Duration::from_millis(200)));
    }
}

/// What the program and the courier share. The flags change only under the lock.
#[derive(Default)]
pub(super) struct Shared {
    /// Empty once the link is closed.
    pub port: Mutex<Option<Port>>,
    /// While this moves, the courier leaves the lock alone.
    polls: AtomicU32,
    is_on_duty: AtomicBool,
    /// Whether the program has left an errand during this shift.
    is_wanted: AtomicBool,
}

impl Shared {
    pub fn count_poll(&self) {
        self.polls.store(self.polls.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

pub(super) struct Courier {
    calls: Sender<()>,
    _thread: Background,
}

impl Courier {
    pub fn start(shared: Arc<Shared>, timeout: Duration) -> io::Result<Self> {
        if EMPLOYER.set(std::process::id()).is_ok() {
            // SAFETY: the function may be called at any time.
            unsafe { libc::atexit(revoke_licence) };
        }
        let (calls, inbox) = channel();
        let run = move || _ = serve(&shared, &inbox, timeout / PATROLS.into());
        Ok(Self { calls, _thread: Background::spawn("canele-courier", run)? })
    }

    /// Says that there are errands. The caller holds the lock.
    #[inline]
    pub fn call(&self, shared: &Shared) {
        shared.is_wanted.store(true, Relaxed);
        if !shared.is_on_duty.load(Relaxed) {
            shared.is_on_duty.store(true, Relaxed);
            // It is gone if the program is exiting.
            let _ = self.calls.send(());
        }
    }
}

/// Returns when the link is closed, or the program exits.
fn serve(shared: &Shared, inbox: &Receiver<()>, period: Duration) -> Option<()> {
    let rest = |time| (inbox.recv_timeout(time) != Err(RecvTimeoutError::Disconnected)).then_some(());
    let (mut next_patrol, mut lull) = (Instant::now() + period, period);
    loop {
        if shared.is_on_duty.load(Relaxed) {
            lull = NAP * NAPS_IN_A_SHIFT;
        } else {
            rest(lull.min(next_patrol.saturating_duration_since(Instant::now())))?;
            lull = period.min(lull * 2);
        }
        let mut nap = NAP;
        for _ in 0..NAPS_IN_A_SHIFT {
            let polls = shared.polls.load(Relaxed);
            rest(std::mem::replace(&mut nap, NAP))?;
            if polls == shared.polls.load(Relaxed)
                && let Some(mut port) = shared.port.try_lock()
            {
                let (port, _licence) = (port.as_mut()?, LICENCE.try_read()?);
                port.inbox.set_aside();
                port.drive();
                nap = if port.has_errands() { SHORT_NAP } else { NAP };
            }
        }
        let mut port = shared.port.lock();
        let (port, _licence) = (port.as_mut()?, LICENCE.try_read()?);
        if Instant::now() >= next_patrol {
            port.patrol();
            next_patrol = Instant::now() + period;
        }
        shared.is_on_duty.store(shared.is_wanted.swap(false, Relaxed) || port.has_errands(), Relaxed);
    }
}
