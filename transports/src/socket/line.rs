//! The connection on which the leaders of two groups of processes swap messages, once they have found each other.

use std::io::{self, ErrorKind::*};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use canele_base::{Error, ErrorKind, Result};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, SocketType, recv, send, sockopt};

use super::health;
use crate::Watch;

/// What each message on a line begins with, padded with zeros. Its length follows.
const SIGN: &str = concat!("Canele ", env!("CARGO_PKG_VERSION"));
const SIGN_ROOM: usize = 32;

/// What a caller does while none of these is ready. It may return early, and ends the wait by failing.
pub type Pause<'a> = &'a mut dyn FnMut(&[Watch]) -> Result<()>;

/// A connection on which two processes swap messages.
pub struct Line(Arc<OwnedFd>);

impl Line {
    pub(super) fn new(socket: Arc<OwnedFd>, timeout: Duration) -> Self {
        // A Unix socket refuses, and has no need of it.
        let _ = health::tune(&socket, timeout);
        Self(socket)
    }

    /// A line over a connected stream socket of the program's. The socket's settings stay as they are, and no byte
    /// is read but the line's own.
    pub fn over(socket: RawFd) -> io::Result<Self> {
        // SAFETY: the call takes any number, and changes nothing of the descriptor that it may be.
        let copy = match unsafe { libc::fcntl(socket, libc::F_DUPFD_CLOEXEC, 0) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            copy => unsafe { OwnedFd::from_raw_fd(copy) },
        };
        if sockopt::socket_type(&copy)? != SocketType::STREAM {
            return Err(Errno::SOCKTNOSUPPORT.into());
        }
        rustix::net::getpeername(&copy)?;
        Ok(Self(Arc::new(copy)))
    }

    /// Sends `message`, and returns the one that the other end sends meanwhile.
    pub fn swap(&self, message: &[u8], pause: Pause<'_>) -> Result<Vec<u8>> {
        let [mut ours, mut theirs] = [[0; SIGN_ROOM + size_of::<u32>()]; 2];
        ours[..SIGN.len()].copy_from_slice(SIGN.as_bytes());
        ours[SIGN_ROOM..].copy_from_slice(&(message.len() as u32).to_le_bytes());
        self.transfer(&ours, &mut theirs, pause)?;
        let (sign, len) = theirs.split_last_chunk().expect("the length is last");
        if *sign != ours[..SIGN_ROOM] {
            let name = sign.split(|&byte| byte == 0).next().unwrap_or_default().escape_ascii();
            return Err(peer(format!(
                "this end is {SIGN}, but the other says `{name}`; run one version at both"
            )));
        }
        let len = u32::from_le_bytes(*len);
        let mut answer = bytemuck::try_zeroed_vec(len as usize).map_err(|()| {
            let message = format!("there is no memory for the other end's {len} bytes; raise `ulimit -v`");
            Error::new(ErrorKind::Resource, message)
        })?;
        self.transfer(message, &mut answer, pause).map(|()| answer)
    }

    /// Writes all of `bytes` while it fills `room`.
    pub(super) fn transfer(&self, mut bytes: &[u8], mut room: &mut [u8], pause: Pause<'_>) -> Result<()> {
        let moved = |outcome: Result<usize, Errno>| match outcome {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            Ok(0) => Err(lost(UnexpectedEof.into())),
            outcome => outcome.map_err(|cause| lost(cause.into())),
        };
        loop {
            if !bytes.is_empty() {
                bytes = &bytes[moved(send(&self.0, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT))?..];
            }
            if !room.is_empty() {
                let count = moved(recv(&self.0, &mut *room, RecvFlags::DONTWAIT).map(|got| got.0))?;
                room = &mut room[count..];
            }
            let wanted = [(bytes.len(), true), (room.len(), false)].into_iter().filter(|&(left, _)| left > 0);
            let watches: Vec<_> =
                wanted.map(|(_, is_for_room)| Watch { file: self.0.clone(), is_for_room }).collect();
            if watches.is_empty() {
                return Ok(());
            }
            pause(&watches)?;
        }
    }
}

fn lost(cause: io::Error) -> Error {
    match cause.kind() {
        UnexpectedEof | ConnectionReset | BrokenPipe => peer(
            "the other end has hung up; check that it is running, and that its port is open and rightly named",
        ),
        _ => peer(format!("the connection to the other end is lost: {cause}")),
    }
}

pub(super) fn peer(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Peer, message)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::testing::{alone, limit_memory};

    /// Why a swap fails when the other end begins with `sign` and `len`.
    fn refusal(sign: &str, len: u32) -> String {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(&[format!("{sign:\0<SIGN_ROOM$}").as_bytes(), &len.to_le_bytes()].concat()).unwrap();
        Line(Arc::new(ours.into())).swap(b"", &mut |_| Err(peer("it waits"))).unwrap_err().to_string()
    }

    #[test]
    fn a_job_of_another_version_is_refused_with_both_versions() {
        let error = refusal("Canele 99.0.0", 0);
        assert!(error.contains(SIGN) && error.contains("`Canele 99.0.0`"), "{error}");
    }

    #[test]
    fn a_length_for_which_there_is_no_memory_is_an_error() {
        alone(|| {
            limit_memory();
            let error = refusal(SIGN, u32::MAX);
            assert!(error.contains("4294967295 bytes; raise `ulimit -v`"), "{error}");
        });
    }
}
