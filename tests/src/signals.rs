//! Gives jobs the same signals however the tests were started.

use std::ffi::c_int;
use std::sync::Once;

/// A job would inherit the signals that `nohup` or a shell's `&` has made this process ignore. One that is caught
/// is as harmless here, but has its default action there.
pub(crate) fn pass_on_no_ignored_signal() {
    extern "C" fn shrug(_: c_int) {}

    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            // SAFETY: the handler does nothing, and the tests have no other for these signals.
            unsafe {
                if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN {
                    libc::signal(signal, shrug as *const () as libc::sighandler_t);
                }
            }
        }
    });
}
