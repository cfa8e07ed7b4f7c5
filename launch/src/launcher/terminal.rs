//! Passes a console's terminal from the process that holds its window to a rank.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::OpenOptionsExt;

use rustix::process::{ioctl_tiocsctty, setsid};

/// Opens a terminal, which does not become this process's own.
pub(super) fn open(device: &OsStr) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(device)
}

/// Lets go of the terminal that is standard input, for a rank to `take`. From now on, neither its closing nor its keys
/// send this process a signal that ends it.
pub fn give_up() -> io::Result<()> {
    if !io::stdin().is_terminal() {
        return Err(io::Error::other("standard input is no terminal"));
    }
    // SAFETY: no handler is installed, and the request has no argument.
    unsafe {
        libc::signal(libc::SIGHUP, libc::SIG_IGN);
        libc::signal(libc::SIGINT, libc::SIG_IGN);
        libc::ioctl(libc::STDIN_FILENO, libc::TIOCNOTTY);
    }
    Ok(())
}

/// Makes standard input this process's terminal, so that Ctrl-C there reaches it. If another has kept the terminal, it
/// can still be read and written. It only makes system calls.
pub(super) fn take() {
    let _ = setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()));
}
