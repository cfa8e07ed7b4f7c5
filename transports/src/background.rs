//! Threads of the library's own, which stay out of the program's way.

use std::io;
use std::thread::{Builder, JoinHandle};

use canele_base::without_signals;
use rustix::process::{Resource, getrlimit};

/// A thread may run the program's own functions, so it has as much stack as the first, within these bounds.
const STACK: [u64; 2] = [8 << 20, 256 << 20];

/// A thread that takes none of the program's signals, but for its own faults. Dropping it waits for its end, so whatever tells it to
/// end must be dropped first.
pub struct Background(Option<JoinHandle<()>>);

impl Background {
    /// Starts one.
    pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let stack = getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).clamp(STACK[0], STACK[1]);
        let thread =
            without_signals(|| Builder::new().name(name.into()).stack_size(stack as usize).spawn(run));
        Ok(Self(Some(thread?)))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}
