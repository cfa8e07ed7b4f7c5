//! Values over a Unix socket, between the simulator and another process of the same user.

use std::io::{self, BufReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::shm::handover;

/// One end of a conversation. Each value has its length before it.
#[derive(Debug)]
pub struct Channel(BufReader<UnixStream>);

impl From<UnixStream> for Channel {
    fn from(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }
}

impl Channel {
    /// Calls the [`Door`] at `address`.
    pub(super) fn call(address: &str) -> io::Result<Self> {
        handover::call(address).map(Self::from)
    }

    /// Sends a value. If the other end has gone, that is an error and no signal.
    pub fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut frame = postcard::to_extend(value, vec![0; size_of::<usize>()]).map_err(io::Error::other)?;
        let (len, body) = frame.split_at_mut(size_of::<usize>());
        len.copy_from_slice(&body.len().to_ne_bytes());
        let mut rest = &frame[..];
        while !rest.is_empty() {
            rest = &rest[retry_on_intr(|| send(&*self, rest, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }

    /// Waits for a value.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut len = [0; size_of::<usize>()];
        self.0.read_exact(&mut len)?;
        let mut body =
            bytemuck::try_zeroed_vec(usize::from_ne_bytes(len)).map_err(|()| io::ErrorKind::OutOfMemory)?;
        self.0.read_exact(&mut body)?;
        postcard::from_bytes(&body).map_err(io::Error::other)
    }
}

/// Where the simulator is called. It leaves no file.
#[derive(Debug)]
pub struct Door {
    listener: UnixListener,
    address: String,
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Door {
    /// Listens at a new address.
    pub fn open() -> io::Result<Self> {
        let address = format!("canele-simulator-{:016x}", fastrand::u64(..));
        Ok(Self { listener: handover::listen(&address)?, address })
    }

    /// The value for [`ADDRESS`](super::ADDRESS).
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Waits for a call, and gives nothing if that is another user's.
    pub fn answer(&self) -> io::Result<Option<Channel>> {
        let (caller, _) = self.listener.accept()?;
        Ok(handover::is_same_user(&caller).then(|| caller.into()))
    }
}
