//! Ends a job of `srun --mpi=pmi2` when a rank dies, which Slurm does only if told to.
//!
//! Shared memory gives no sign that a peer has gone, so a thread of each rank watches the next rank of its
//! node. Between nodes it is the lifeline of the transports that notices.

use std::io::{self, PipeWriter, Write};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};

use canele_base::{Rank, Result, report, without_signals};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::node;
use crate::session::{Place, Session};

const KEY: &str = "process";

/// The watching thread, and the pipe that stops it. There is none where the next rank is in another
/// namespace of processes, or the kernel cannot watch one.
#[derive(Debug)]
pub(super) struct Vigil(Option<(JoinHandle<()>, PipeWriter)>);

impl Vigil {
    /// Begins to watch. Every rank of the job calls it. A death is reported on `launcher`, the PMI socket.
    pub(super) fn keep(session: &mut dyn Session, place: &Place, launcher: UnixStream) -> Result<Self> {
        let namespace = format!("{}/", node::namespace("pid"));
        session.publish(KEY, &format!("{namespace}{}", std::process::id()))?;
        session.fence()?;
        let ranks = place.local_ranks.as_deref().unwrap_or_default();
        let next = ranks.iter().find(|&&rank| rank > place.rank).or(ranks.first());
        let Some(&next) = next.filter(|&&next| next != place.rank) else { return Ok(Self(None)) };
        let process = session.lookup(next, KEY)?;
        let process = process.strip_prefix(&namespace).and_then(|id| Pid::from_raw(id.parse().ok()?));
        Ok(Self(process.and_then(|process| watch(next, process, launcher).ok())))
    }

    pub(super) fn end(self) {
        if let Some((thread, mut stop)) = self.0 {
            // To close the pipe is not enough, since a child of the program may hold it too.
            let _ = stop.write_all(&[0]);
            let _ = thread.join();
        }
    }
}

fn watch(rank: Rank, process: Pid, launcher: UnixStream) -> io::Result<(JoinHandle<()>, PipeWriter)> {
    let process = pidfd_open(process, PidfdFlags::empty());
    if process.as_ref().is_err_and(|&cause| cause == Errno::SRCH) {
        end_job(rank, &launcher);
    }
    let (process, (stopped, stop)) = (process?, io::pipe()?);
    let wait = move || {
        let mut events = [PollFd::new(&process, PollFlags::IN), PollFd::new(&stopped, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut events, None)).is_ok() && !events[0].revents().is_empty() {
            end_job(rank, &launcher);
        }
    };
    Ok((without_signals(|| thread::Builder::new().name("canele-vigil".into()).spawn(wait))?, stop))
}

fn end_job(dead: Rank, mut launcher: &UnixStream) {
    report(format_args!("rank {dead} ended without finalizing, so the job is ended"));
    let _ = launcher.write_all(b"cmd=abort exitcode=1\n");
}
