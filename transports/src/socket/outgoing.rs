//! The frames for one peer, between the call that sends them and the kernel.
//!
//! Small frames gather until a flush, so that a burst costs one system call. Long ones are written from
//! where they lie, and only what the kernel leaves over is copied.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, Shutdown, send, sendmsg, shutdown};

use super::frame::Frame;

/// This many bytes leave without waiting for a flush. While the kernel refuses them, so does the link.
const BURST: usize = 32 << 10;

pub(super) struct Outgoing {
    pub socket: Arc<OwnedFd>,
    /// Those from `start` on have yet to be written.
    bytes: Vec<u8>,
    start: usize,
    /// How many the kernel has taken in all.
    pub written: u64,
    /// Whether the kernel refused some of the last write.
    pub is_backed_up: bool,
    pub has_courier: bool,
}

impl Outgoing {
    pub fn new(socket: Arc<OwnedFd>) -> Self {
        Self { socket, bytes: Vec::new(), start: 0, written: 0, is_backed_up: false, has_courier: false }
    }

    pub fn held(&self) -> usize {
        self.bytes.len() - self.start
    }

    /// Adds a frame, whose payload `fill` writes, if there is room.
    pub fn push(&mut self, frame: Frame, fill: &mut dyn FnMut(&mut [MaybeUninit<u8>])) -> bool {
        if self.held() >= BURST && !self.flush() {
            return false;
        }
        self.append(&frame.encode());
        self.bytes.reserve(frame.len);
        fill(&mut self.bytes.spare_capacity_mut()[..frame.len]);
        // SAFETY: `fill` writes every byte that it is given.
        unsafe { self.bytes.set_len(self.bytes.len() + frame.len) };
        if self.held() >= BURST {
            self.flush();
        }
        true
    }

    /// Writes what is held and then a frame, and keeps whatever the kernel does not take.
    pub fn write_through(&mut self, frame: Frame, payload: &[u8]) {
        self.append(&frame.encode());
        let (held, parts) = (self.held(), [&self.bytes[self.start..], payload].map(IoSlice::new));
        let outcome = sendmsg(&self.socket, &parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL);
        let taken = self.account(outcome, held + payload.len());
        self.start += taken.min(held);
        self.append(&payload[taken.saturating_sub(held)..]);
    }

    /// Adds bytes, room or no room.
    pub fn append(&mut self, bytes: &[u8]) {
        if self.start > 0 {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
        self.bytes.extend_from_slice(bytes);
    }

    /// Tells whether the kernel now has everything.
    pub fn flush(&mut self) -> bool {
        if self.held() > 0 {
            let outcome = send(&self.socket, &self.bytes[self.start..], SendFlags::NOSIGNAL);
            self.start += self.account(outcome, self.held());
        }
        self.held() == 0
    }

    /// How many of the `offered` bytes are gone.
    fn account(&mut self, outcome: Result<usize, Errno>, offered: usize) -> usize {
        let taken = match outcome {
            Ok(taken) => taken,
            Err(Errno::AGAIN | Errno::INTR | Errno::NOBUFS | Errno::NOMEM) => 0,
            // Reading then meets the end of the connection, and reports it.
            Err(_) => {
                let _ = shutdown(&self.socket, Shutdown::Both);
                offered
            }
        };
        self.written += taken as u64;
        self.is_backed_up = taken < offered;
        taken
    }
}
