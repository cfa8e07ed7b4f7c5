//! Passes a file from the machine's first rank to the others.
//!
//! It goes over a socket in the abstract namespace, which leaves no file. Any local process can reach
//! such a socket, so each end checks that the other belongs to the same user.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg, sockopt::socket_peercred,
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
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        recvmsg(giver, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.map(File::from).ok_or_else(|| io::Error::other("the first rank ended, or `ulimit -n` is too low"))
}

/// Whether the other end is a process of this user.
pub(crate) fn is_same_user(other: &UnixStream) -> bool {
    socket_peercred(other).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}
