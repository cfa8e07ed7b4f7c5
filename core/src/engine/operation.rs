//! The sends and receives that are under way, or whose status has not been taken.

use std::ops::{Index, IndexMut};

use canele_base::{Error, Rank};
use slab::Slab;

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
}

pub(super) struct Operation {
    pub memory: Memory,
    /// For a send, `source` is the destination.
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

    /// Notes a failure. The first is the one that is reported.
    pub fn fail(&mut self, error: Error) {
        self.status.error.get_or_insert(error);
    }
}

#[derive(Default)]
pub(super) struct Operations(Slab<Operation>);

impl Operations {
    #[inline(always)]
    pub fn add(&mut self, role: Role, stage: Stage, memory: Memory, peer: Rank) -> Request {
        let status = Status { source: peer, ..Status::default() };
        let unsettled = memory.len();
        let operation =
            Operation { memory, status, unsettled, scratch: None, role, stage, is_forgotten: false };
        Request(self.0.insert(operation) as u32)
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
        self.0.remove(request.0 as usize);
    }

    pub fn cancel(&mut self, request: Request) {
        self[request].status.cancelled = true;
        self.finish(request);
    }

    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Status> {
        (self[request].stage == Stage::Done).then(|| self.0.remove(request.0 as usize).status)
    }

    pub fn any_moving(&self) -> bool {
        self.0.iter().any(|(_, operation)| operation.stage == Stage::Moving)
    }

    pub fn fail_all(&mut self, error: &Error) {
        for (_, operation) in self.0.iter_mut().filter(|(_, operation)| operation.stage != Stage::Done) {
            operation.fail(error.clone());
            operation.stage = Stage::Done;
        }
    }
}

impl Index<Request> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, request: Request) -> &Operation {
        self.0.get(request.0 as usize).expect("the request is not spent")
    }
}

impl IndexMut<Request> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, request: Request) -> &mut Operation {
        self.0.get_mut(request.0 as usize).expect("the request is not spent")
    }
}
