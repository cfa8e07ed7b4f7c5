//! Tells how to replay a seed, even when its run crashes the process or is interrupted.

use std::ffi::c_int;
use std::fmt::{self, Display};
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The seeds to run: one, or a range such as `0..1000`.
pub const VARIABLE: &str = "TEST_SEEDS";

static SEED: AtomicU64 = AtomicU64::new(0);

/// The command that replays a seed.
pub struct Command(pub u64);

impl Display for Command {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "ci/faults {}", self.0)
    }
}

/// Says which seed is running.
pub fn note(seed: u64) {
    SEED.store(seed, Relaxed);
}

pub fn catch_signals() {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler neither allocates nor locks.
        unsafe { libc::signal(signal, tell_and_end as extern "C" fn(c_int) as libc::sighandler_t) };
    }
}

extern "C" fn tell_and_end(signal: c_int) {
    let mut line = std::io::Cursor::new([0; 200]);
    let _ =
        writeln!(line, "Signal {signal} has ended a run. Replay it with: {}", Command(SEED.load(Relaxed)));
    // SAFETY: so many bytes have been written, and the other calls take no pointer.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
