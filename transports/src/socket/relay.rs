//! The connections of the driver `control`, which the launcher makes and carries.
//!
//! A caller makes a pair of sockets, and hands one to the launcher. The callee gets a socket on its inbox, with one
//! byte. From then on they are connections like any other.

use std::io;
use std::os::fd::OwnedFd;

use canele_base::Rank;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, socketpair};

use super::endpoint::FLAGS;
use crate::SharedDirectory;
use crate::shm::handover;

/// Asks the launcher for this rank's calls, and returns the inbox on which they come.
pub(super) fn listen(directory: &SharedDirectory) -> io::Result<OwnedFd> {
    hand_over(directory, None)
}

pub(super) fn call(directory: &SharedDirectory, peer: Rank) -> io::Result<OwnedFd> {
    hand_over(directory, Some(peer))
}

fn hand_over(directory: &SharedDirectory, peer: Option<Rank>) -> io::Result<OwnedFd> {
    let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?;
    directory.lock().relay(peer, theirs).map_err(io::Error::other)?;
    Ok(ours)
}

/// Takes a call from the inbox, as `accept` would from a listener.
pub(super) fn accept(inbox: &OwnedFd) -> Result<OwnedFd, Errno> {
    handover::next_descriptor(inbox)?.ok_or(Errno::AGAIN)
}
