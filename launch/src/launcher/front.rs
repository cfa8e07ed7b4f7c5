//! The process that the user started: it passes signals to the keeper and reports how that ended.

use std::io::{self, PipeReader, PipeWriter, Write};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, waitpid};

use super::signals::{self, Blocked};
use super::{Failure, family};

/// Runs `keep` as the keeper, says on standard error why if it failed, and returns the status to exit with.
///
/// The pipe that `keep` is given brings the signals that the front receives, and ends if the front dies.
///
/// # Safety
/// The process must have one thread, since a fork of it goes on running.
pub(super) unsafe fn run(keep: impl FnOnce(Blocked, PipeReader) -> Result<(), Failure>) -> u8 {
    let (notices, notify) = match io::pipe() {
        Ok(ends) => ends,
        Err(cause) => return Failure::cannot("start the job", cause).report(),
    };
    let blocked = Blocked::new();
    // A shell that became the launcher by `exec` may have left it children, which are not the job's.
    let strangers = family::children();
    family::adopt_orphans();
    // SAFETY: the caller vouches that no other thread holds a lock.
    let keeper = match unsafe { libc::fork() } {
        -1 => return Failure::cannot("start the job", io::Error::last_os_error()).report(),
        process => Pid::from_raw(process),
    };
    let Some(keeper) = keeper else {
        drop(notify);
        // With a name of its own, it survives `killall -9 mpiexec` and cleans up.
        let _ = rustix::thread::set_name(c"canele-keeper");
        family::adopt_orphans();
        let status = keep(blocked, notices).map_or_else(Failure::report, |()| 0);
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(status.into()) }
    };
    drop(notices);
    let ended = relay_signals(&blocked, keeper, notify);
    family::kill_descendants(&strangers);
    match ended.terminating_signal() {
        None => ended.exit_status().map_or(1, |status| status as u8),
        Some(signal) => {
            let message = format!("the launcher was killed by {}", signals::describe(signal));
            Failure::new(signals::status(signal), message).report()
        }
    }
}

fn relay_signals(blocked: &Blocked, keeper: Pid, mut notify: PipeWriter) -> WaitStatus {
    loop {
        let received = blocked.wait();
        if received.signal != Signal::CHILD {
            // If the keeper has gone, its SIGCHLD comes next.
            let _ = notify.write_all(&received.encode());
        } else if let Ok(Some((_, status))) = waitpid(Some(keeper), WaitOptions::NOHANG) {
            return status;
        }
    }
}
