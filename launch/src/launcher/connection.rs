//! The launcher's end of one rank's PMI socket.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use canele_base::attachment::{self, Received};
use rustix::io::Errno;
use rustix::net::RecvFlags;

/// Far more than PMI's longest request. A longer line is cut here, and so is not understood.
const LONGEST_LINE: usize = 1 << 16;

#[derive(Debug)]
pub(super) struct Connection {
    /// `None` once the rank has closed its end.
    pub(super) socket: Option<UnixStream>,
    /// Present while a process under the rank's wrapper is tied to the launcher.
    pub(super) tether: Option<OwnedFd>,
    /// The descriptor that came last, for the request that it came with.
    pub(super) attached: Option<OwnedFd>,
    /// The start of a line whose end has not come.
    unfinished: Vec<u8>,
}

impl Connection {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket: Some(socket), tether: None, attached: None, unfinished: Vec::new() }
    }

    /// The whole lines that have arrived. It does not wait.
    pub(super) fn requests(&mut self) -> String {
        let Some(socket) = &self.socket else { return String::new() };
        let mut bytes = [0; 4096];
        match attachment::receive(socket, &mut bytes, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => {}
            Ok(Received { len: 0, .. }) | Err(_) => self.socket = None,
            Ok(Received { len, descriptor }) => {
                self.unfinished.extend(&bytes[..len]);
                self.attached = descriptor.unwrap_or(None).or(self.attached.take());
            }
        }
        let whole = match self.unfinished.iter().rposition(|&byte| byte == b'\n') {
            Some(last) => last + 1,
            None if self.unfinished.len() > LONGEST_LINE => self.unfinished.len(),
            None => 0,
        };
        String::from_utf8_lossy(self.unfinished.drain(..whole).as_slice()).into_owned()
    }

    /// Sends `reply`. The socket never blocks: a rank that leaves it full or closed gets no more.
    pub(super) fn send(&mut self, reply: &str) {
        if self.socket.as_mut().is_some_and(|socket| socket.write_all(reply.as_bytes()).is_err()) {
            self.socket = None;
        }
    }
}
