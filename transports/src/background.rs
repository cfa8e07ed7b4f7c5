//! Threads of the library's own, which stay out of the program's way.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use rustix::process::{Resource, getrlimit};

/// A thread may run the program's own functions, so it has as much stack as the first, within these bounds.
const STACK: [u64; 2] = [8 << 20, 256 << 20];

/// A thread that takes none of the program's signals, but for its own faults. Dropping it waits for its end, so whatever tells it to
/// end must be dropped first.
pub struct Background(Option<JoinHandle<()>>);

impl Background {
    /// Starts one.
    pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: `sigfillset` fills `all`, and `pthread_sigmask` fills `before`.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            // Blocked, they would kill a program that handles them, as one that tracks its writes does.
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
                libc::sigdelset(all.as_mut_ptr(), fault);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        }
        let stack = getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).clamp(STACK[0], STACK[1]);
        let thread = Builder::new().name(name.into()).stack_size(stack as usize).spawn(run);
        // SAFETY: `before` was filled above.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
        Ok(Self(Some(thread?)))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}
