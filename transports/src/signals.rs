//! Keeps a vendor's library from taking the program's signals.

use std::mem::MaybeUninit;
use std::ptr;

use parking_lot::Mutex;

/// Runs `act`, and then gives each signal the disposition that it had before.
///
/// Some libraries take SIGSEGV, SIGINT and others as they load, and write a file when one comes.
pub(crate) fn unchanged<R>(act: impl FnOnce() -> R) -> R {
    // Otherwise one thread could save what another is about to undo.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let before: Vec<_> = (1..32).filter_map(|signal| Some((signal, disposition(signal)?))).collect();
    let result = act();
    for (signal, old) in before {
        if disposition(signal).is_some_and(|new| new.sa_sigaction != old.sa_sigaction) {
            // SAFETY: `old` is what the program had installed.
            unsafe { libc::sigaction(signal, &old, ptr::null_mut()) };
        }
    }
    result
}

fn disposition(signal: libc::c_int) -> Option<libc::sigaction> {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: nothing is installed, and zeroes are a valid `sigaction`.
    unsafe { (libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) == 0).then(|| action.assume_init()) }
}
