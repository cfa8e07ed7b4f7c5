//! Bytes that bring a descriptor over a Unix socket.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// Sends a few `bytes`, and `descriptor` with them.
pub fn send(socket: impl AsFd, bytes: &[u8], descriptor: impl AsFd) -> Result<(), Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut attached, descriptors) = (SendAncillaryBuffer::new(&mut space), [descriptor.as_fd()]);
    attached.push(SendAncillaryMessage::ScmRights(&descriptors));
    retry_on_intr(|| sendmsg(&socket, &[IoSlice::new(bytes)], &mut attached, SendFlags::NOSIGNAL)).map(drop)
}

/// What one read has brought.
pub struct Received {
    /// How many bytes.
    pub len: usize,
    /// The descriptor that came with them, if any did. `MFILE` means that there was no room for it.
    pub descriptor: Result<Option<OwnedFd>, Errno>,
}

/// Reads into `bytes`. No child inherits the descriptor.
pub fn receive(socket: impl AsFd, bytes: &mut [u8], flags: RecvFlags) -> Result<Received, Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let received =
        recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut attached, flags | RecvFlags::CMSG_CLOEXEC)?;
    let descriptor = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let is_dropped = descriptor.is_none() && received.flags.contains(ReturnFlags::CTRUNC);
    Ok(Received {
        len: received.bytes,
        descriptor: if is_dropped { Err(Errno::MFILE) } else { Ok(descriptor) },
    })
}
