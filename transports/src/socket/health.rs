//! Tells a machine that has fallen silent from a rank that is only busy.
//!
//! The kernel of a busy rank still acknowledges. `TCP_USER_TIMEOUT` would not do, since it also ends a
//! connection whose receiver has merely stopped reading.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::net::sockopt;

/// Makes a TCP socket send at once, and probe its peer while idle.
pub(super) fn tune(socket: &OwnedFd, timeout: Duration) -> io::Result<()> {
    let interval = Duration::from_secs((timeout.as_secs() / 4).max(1));
    sockopt::set_tcp_nodelay(socket, true)?;
    sockopt::set_tcp_keepidle(socket, interval)?;
    sockopt::set_tcp_keepintvl(socket, interval)?;
    sockopt::set_tcp_keepcnt(socket, 8)?;
    Ok(sockopt::set_socket_keepalive(socket, true)?)
}

/// Whether the other machine owes an acknowledgement, and has given none for `timeout`.
pub(super) fn is_silent(socket: &OwnedFd, timeout: Duration) -> bool {
    // SAFETY: the structure holds only integers.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut len = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes. If it fails, the zeros mean that all is well.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &mut len,
        )
    };
    let has_sent_since = info.tcpi_unacked > 0 && info.tcpi_last_data_sent <= info.tcpi_last_ack_recv;
    (info.tcpi_probes > 0 || has_sent_since)
        && Duration::from_millis(info.tcpi_last_ack_recv.into()) >= timeout
}

pub(super) fn silence(timeout: Duration) -> io::Error {
    let message = format!("no answer for {} s (CANELE_TCP_TIMEOUT)", timeout.as_secs());
    io::Error::new(io::ErrorKind::TimedOut, message)
}
