//! Sends and receives that return once they are done.

use std::sync::atomic::Ordering;

use canele_base::Result;

use super::Runtime;
use crate::buffer::{Address, Buffer};
use crate::engine::Receipt;
use crate::message::{Envelope, Mode, Pattern, Request, Status};

impl Runtime {
    /// Sends, and returns once the send is done.
    #[inline(always)]
    pub fn send(&self, buffer: Buffer<'_>, to: Envelope, mode: Mode) -> Result<()> {
        let request = self.lock().start_send(buffer, to, mode)?;
        if request != Request::DONE {
            return self.finish_send(request);
        }
        self.flush();
        Ok(())
    }

    /// Lets go of the sends that a network holds back to share a packet. A call that tells the program that a
    /// send is done must do this, unless it waits or polls.
    #[inline(always)]
    pub fn flush(&self) {
        if self.must_flush.load(Ordering::Relaxed) {
            self.lock().flush_links();
        }
    }

    #[inline(never)]
    pub(super) fn finish_send(&self, request: Request) -> Result<()> {
        if self.has_gpu_support {
            self.lock().launch_sends();
        }
        self.wait(request).into_result().map(drop)
    }

    /// Receives a message. An error means that the receive did not start; a later one is in the status.
    #[inline(always)]
    pub fn receive(&self, buffer: Buffer<'_>, from: Pattern) -> Result<Status> {
        let receipt = self.lock().receive(buffer, from)?;
        Ok(match receipt {
            Receipt::Ended(status) => status,
            Receipt::Started(request) => self.wait(request),
        })
    }

    /// [`send`](Self::send) from a slice.
    pub fn send_bytes(&self, bytes: &[u8], to: Envelope, mode: Mode) -> Result<()> {
        // SAFETY: the slice is only read, and is borrowed until the send is done.
        self.send(Buffer::bytes(unsafe { Address::new(bytes.as_ptr()) }, bytes.len()).on_host(), to, mode)
    }

    /// [`receive`](Self::receive) into a slice.
    pub fn receive_bytes(&self, bytes: &mut [u8], from: Pattern) -> Result<Status> {
        // SAFETY: the slice is borrowed exclusively until the receive is done.
        self.receive(Buffer::bytes(unsafe { Address::new(bytes.as_mut_ptr()) }, bytes.len()).on_host(), from)
    }
}
