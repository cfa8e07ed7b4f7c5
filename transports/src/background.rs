//! Threads of the library's own, which stay out of the program's way.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// A thread that takes none of the program's signals. Dropping it waits for its end, so whatever tells it to
/// end must be dropped first.
pub struct Background(Option<JoinHandle<()>>);

impl Background {
    /// Starts one.
    pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: `sigfillset` fills `all`, and `pthread_sigmask` fills `before`.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        }
        let thread = Builder::new().name(name.into()).spawn(run);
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
