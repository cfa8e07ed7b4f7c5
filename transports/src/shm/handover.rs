//! Passes a file from the machine's first rank to the others.
//!
//! It goes over a socket in the abstract namespace, which leaves no file. Any local process can reach
//! such a socket, so each end checks that the other belongs to the same user.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use canele_base::attachment;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::RecvFlags;
use rustix::net::sockopt::socket_peercred;

/// Listens under `name`.
pub(crate) fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Gives `file` to the next `count` callers.
pub(super) fn give(listener: &UnixListener, file: &File, count: usize) -> io::Result<()> {
    let ours = listener.incoming().filter(|caller| caller.as_ref().map_or(true, is_same_user));
    ours.take(count).try_for_each(|caller| Ok(attachment::send(caller?, &[0], file)?))
}

/// Fetches the file that is given under `name`.
pub(super) fn take(name: &str) -> io::Result<File> {
    receive(&call(name)?)
}

/// The first half of [`take`], which does not wait for the giver.
pub(crate) fn call(name: &str) -> io::Result<UnixStream> {
    let giver = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    if !is_same_user(&giver) {
        return Err(io::Error::other("it belongs to another user; run all ranks as one user"));
    }
    Ok(giver)
}

/// The second half.
pub(super) fn receive(giver: &UnixStream) -> io::Result<File> {
    match retry_on_intr(|| next_descriptor(giver)) {
        Ok(Some(file)) => Ok(file.into()),
        Ok(None) | Err(Errno::MFILE) => {
            Err(io::Error::other("the first rank ended, or `ulimit -n` is too low"))
        }
        Err(cause) => Err(cause.into()),
    }
}

/// Reads one byte, and gives the descriptor that came with it. `MFILE` means that there was no room for that.
pub(crate) fn next_descriptor(socket: impl AsFd) -> Result<Option<OwnedFd>, Errno> {
    attachment::receive(socket, &mut [0], RecvFlags::empty())?.descriptor
}

/// Whether the other end is a process of this user.
pub(crate) fn is_same_user(other: &UnixStream) -> bool {
    socket_peercred(other).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}
