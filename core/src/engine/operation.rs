//! The sends and receives that are under way, or whose status has not been taken.

use std::ops::{Index, IndexMut};

use canele_base::{Error, Rank};

use crate::buffer::Buffer;
use crate::memory::Memory;
use crate::message::{Request, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// A receive with no message.
    Posted,
    /// An eager send whose bytes are coming from a device.
    Fetching,
    /// An eager send that waits for room.
    Queued,
    /// A rendezvous that has had no answer.
    Offered,
    /// Matched.
    Moving,
    Done,
    /// No operation at all.
    Vacant,
}

pub(super) struct Operation {
    pub memory: Memory,
    /// For a send, `source` is the destination, and `len` the length of a head that it has sent.
    pub status: Status,
    /// The bytes of the message that this end has yet to account for.
    pub unsettled: usize,
    /// The host's copy of a small message from or to a device.
    pub scratch: Option<Box<[u8]>>,
    pub role: Role,
    pub stage: Stage,
    pub is_forgotten: bool,
}

impl Operation {
    pub fn peer(&self) -> Rank {
        self.status.source
    }

    #[inline(never)]
    fn let_go(&mut self) {
        (self.memory, self.scratch) = (Memory::on_host(Buffer::EMPTY), None);
    }

    /// Notes a failure. The first is the one that is reported.
    pub fn fail(&mut self, error: Error) {
        self.status.error.get_or_insert(error);
    }
}

/// Slots are written and read in place, field by field. To move a whole operation in or out, as a slab
/// would, costs more than the rest of a small receive.
#[derive(Default)]
pub(super) struct Operations {
    slots: Vec<Operation>,
    /// These slots own nothing, and show neither an error nor a cancellation.
    vacant: Vec<Request>,
}

impl Operations {
    #[inline(always)]
    pub fn add(&mut self, role: Role, stage: Stage, memory: Memory, peer: Rank) -> Request {
        let request = self.vacant.pop().unwrap_or_else(|| self.grow());
        let slot = &mut self.slots[request.0 as usize];
        (slot.role, slot.stage, slot.is_forgotten) = (role, stage, false);
        (slot.status.source, slot.status.len, slot.unsettled) = (peer, 0, memory.len());
        // What was there owns nothing. Saying so keeps the code for dropping it off this path.
        std::mem::forget(std::mem::replace(&mut slot.memory, memory));
        request
    }

    #[cold]
    fn grow(&mut self) -> Request {
        self.slots.push(Operation {
            memory: Memory::on_host(Buffer::EMPTY),
            status: Status::default(),
            unsettled: 0,
            scratch: None,
            role: Role::Send,
            stage: Stage::Vacant,
            is_forgotten: false,
        });
        Request(self.slots.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn finish(&mut self, request: Request) {
        let operation = &mut self[request];
        operation.stage = Stage::Done;
        if operation.is_forgotten {
            self.discard(request);
        }
    }

    #[cold]
    fn discard(&mut self, request: Request) {
        self.take(request);
    }

    pub fn cancel(&mut self, request: Request) {
        self[request].status.cancelled = true;
        self.finish(request);
    }

    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Status> {
        let slot = &mut self[request];
        if slot.stage != Stage::Done {
            assert!(slot.stage != Stage::Vacant, "the request is spent");
            return None;
        }
        slot.stage = Stage::Vacant;
        if slot.memory.owns_anything() || slot.scratch.is_some() {
            slot.let_go();
        }
        let Status { source, tag, len, route, ref mut cancelled, ref mut error } = slot.status;
        let status =
            Status { source, tag, len, route, cancelled: std::mem::take(cancelled), error: error.take() };
        self.vacant.push(request);
        Some(status)
    }

    pub fn fail_all(&mut self, error: &Error) {
        for operation in
            self.slots.iter_mut().filter(|slot| !matches!(slot.stage, Stage::Done | Stage::Vacant))
        {
            operation.fail(error.clone());
            operation.stage = Stage::Done;
        }
    }
}

impl Index<Request> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, request: Request) -> &Operation {
        &self.slots[request.0 as usize]
    }
}

impl IndexMut<Request> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, request: Request) -> &mut Operation {
        &mut self.slots[request.0 as usize]
    }
}
