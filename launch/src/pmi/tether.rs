//! Ties a rank that runs under a wrapper to the launcher, so that neither outlives the other unseen.
//!
//! The PMI socket cannot do it, for the wrapper holds that open too. The rank makes a pipe that nobody
//! writes to, and hands the writing end to the launcher. If the rank dies, the launcher's end polls as
//! broken. If the launcher dies, the kernel sends the rank the pipe's I/O signal, which is SIGKILL.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use canele_base::attachment;
use rustix::pipe::{PipeFlags, pipe_with};

/// The same on every Linux architecture that Rust builds for, but missing from the `libc` crate.
const F_SETSIG: libc::c_int = 10;

/// Ties this process to the launcher at the other end of `socket`, until the result is dropped.
pub(super) fn tie(socket: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let (ours, theirs) = pipe_with(PipeFlags::CLOEXEC)?;
    attachment::send(socket, b"cmd=tether\n", theirs.as_fd())?;
    let this_process = std::process::id() as libc::c_int;
    for (command, value) in
        [(F_SETSIG, libc::SIGKILL), (libc::F_SETOWN, this_process), (libc::F_SETFL, libc::O_ASYNC)]
    {
        // SAFETY: the descriptor is open, and each of these commands takes an integer.
        if unsafe { libc::fcntl(ours.as_raw_fd(), command, value) } < 0 {
            // Closing the pipe would tell the launcher that this rank has died.
            break;
        }
    }
    Ok(ours)
}
