//! Turns a network's readiness into a ring of the process's doorbell.
//!
//! No system call waits for both a futex and descriptors, so while the program sleeps on the one, a thread
//! waits for the others. It starts with the first sleep.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

use crate::Watch;
use crate::background::Background;

pub(crate) struct Lookout {
    orders: Arc<Mutex<Vec<Watch>>>,
    /// A byte says that there are new orders, and its closing ends the thread.
    line: UnixStream,
    _thread: Background,
}

impl Lookout {
    pub fn start(ring: impl Fn() + Send + 'static) -> io::Result<Self> {
        let ((line, mut far_end), orders) = (UnixStream::pair()?, Arc::<Mutex<Vec<Watch>>>::default());
        let posted = orders.clone();
        let run = move || {
            let mut watches = Vec::new();
            loop {
                if wait(&far_end, &watches) {
                    watches.clear();
                    ring();
                } else if let Ok(1..) = far_end.read(&mut [0; 64]) {
                    let mut posted = posted.lock();
                    if !posted.is_empty() {
                        watches = std::mem::take(&mut posted);
                    }
                } else {
                    return;
                }
            }
        };
        Ok(Self { orders, line, _thread: Background::spawn("canele-lookout", run)? })
    }

    /// Has the bell rung once, when any of `watches` is ready. They replace earlier ones.
    pub fn post(&self, watches: Vec<Watch>) -> bool {
        *self.orders.lock() = watches;
        (&self.line).write_all(&[0]).is_ok()
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        // A child of the program may hold the descriptor too.
        let _ = self.line.shutdown(std::net::Shutdown::Both);
    }
}

/// Waits for a watch or for `line`, and tells whether it was not `line`.
fn wait(line: &UnixStream, watches: &[Watch]) -> bool {
    let mut polled = vec![PollFd::new(line, PollFlags::IN)];
    polled.extend(watches.iter().map(Watch::polled));
    let _ = poll(&mut polled, None);
    polled[0].revents().is_empty()
}
