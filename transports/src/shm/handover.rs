//! Passes a file from the machine's first rank to the others.
//!
//! It goes over a socket in the abstract namespace, which leaves no file. Any local process can reach
//! such a socket, so each end checks that the other belongs to the same user.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg, sockopt::socket_peercred,
};

/// Listens under `name`.
pub(crate) fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Gives `file` to the next `count` callers.
pub(super) fn give(listener: &UnixListener, file: &File, count: usize) -> io::Result<()> {
    let ours = listener.incoming().filter(|caller| caller.as_ref().map_or(true, is_same_user));
    for caller in ours.take(count) {
        let (caller, files) = (caller?, [file.as_fd()]);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        retry_on_intr(|| sendmsg(&caller, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
    }
    Ok(())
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
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let is_dropped = descriptor.is_none() && received.flags.contains(ReturnFlags::CTRUNC);
    if is_dropped { Err(Errno::MFILE) } else { Ok(descriptor) }
}

/// Whether the other end is a process of this user.
pub(crate) fn is_same_user(other: &UnixStream) -> bool {
    socket_peercred(other).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}
