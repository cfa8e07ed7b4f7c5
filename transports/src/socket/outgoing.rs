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

use super::frame::{Frame, LINE, padding};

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
            self.pad(self.held().wrapping_neg());
            self.flush();
        }
        true
    }

    /// Writes what is held and then a frame, and keeps whatever the kernel does not take.
    pub fn write_through(&mut self, frame: Frame, payload: &[u8]) {
        self.pad(payload.as_ptr().addr().wrapping_sub(self.held() + Frame::SIZE));
        self.append(&frame.encode());
        let held = self.held();
        let (tail, len) = padding((held + payload.len()).wrapping_neg());
        let parts = [&self.bytes[self.start..], payload, &tail[..len]].map(IoSlice::new);
        let outcome = sendmsg(&self.socket, &parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL);
        let taken = self.account(outcome, held + payload.len() + len);
        self.start += taken.min(held);
        self.append(&payload[taken.saturating_sub(held).min(payload.len())..]);
        self.append(&tail[taken.saturating_sub(held + payload.len())..len]);
    }

    fn pad(&mut self, len: usize) {
        let (bytes, len) = padding(len);
        self.append(&bytes[..len]);
    }

    /// Adds bytes, room or no room.
    pub fn append(&mut self, bytes: &[u8]) {
        if self.held() == 0 {
            self.start = self.bytes.as_ptr().addr().wrapping_neg() % LINE;
            self.bytes.resize(self.start, 0);
        } else if self.start >= LINE {
            self.bytes.drain(..self.start - self.start % LINE);
            self.start %= LINE;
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
