//! Messages whose bytes the engine keeps while they move, so that safe code may start one and walk away.

use std::task::{Poll, Waker};

use canele_base::Result;

use super::Engine;
use crate::buffer::{Address, Buffer};
use crate::memory::Memory;
use crate::message::{Envelope, Mode, Pattern, Request, Status};

impl Engine {
    /// [`start_send`](Self::start_send), of bytes that are freed when the request is spent.
    pub fn start_owned_send(&mut self, mut bytes: Vec<u8>, to: Envelope, mode: Mode) -> Result<Request> {
        // SAFETY: unless it is done already, the operation keeps the bytes.
        let send = self.send_located(unsafe { memory_of(&mut bytes) }, to, mode)?;
        if send != Request::DONE {
            self.state.operations[send].scratch = Some(bytes);
        }
        Ok(send)
    }

    /// [`start_receive`](Self::start_receive), into `room`, which [`received`](crate::raw::Runtime::received) gives back.
    pub fn start_owned_receive(&mut self, mut room: Vec<u8>, from: Pattern) -> Result<Request> {
        self.state.check(from.source.unwrap_or(0))?;
        // SAFETY: the operation keeps the room.
        let receive = self.receive_located(unsafe { memory_of(&mut room) }, from);
        self.state.operations[receive].scratch = Some(room);
        Ok(receive)
    }

    /// [`poll_ended`](Self::poll_ended), which also gives the bytes that an owned receive stored.
    pub(crate) fn poll_owned(&mut self, receive: Request, waker: &Waker) -> Poll<(Status, Vec<u8>)> {
        let room = if self.is_done(receive) { self.state.operations[receive].scratch.take() } else { None };
        self.poll_ended(receive, waker).map(|status| {
            let mut bytes = room.unwrap_or_default();
            bytes.truncate(status.len);
            (status, bytes)
        })
    }
}

/// # Safety
/// The vector must be left alone until the operation on this memory is done.
pub(super) unsafe fn memory_of(bytes: &mut Vec<u8>) -> Memory {
    // SAFETY: the caller's promise. Moving a vector does not move its bytes.
    Memory::on_host(Buffer::bytes(unsafe { Address::new(bytes.as_mut_ptr()) }, bytes.len()))
}
