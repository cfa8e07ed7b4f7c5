//! The sends and receives that are under way, or whose status has not been taken.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::task::Waker;

use canele_base::{Error, Rank};

use super::owned::memory_of;
use crate::buffer::Buffer;
use crate::memory::{Memory, Spares};
use crate::message::{Envelope, Request, Status};
use crate::trace::Recorder;

/// The most scratches that are kept for later messages, and the longest.
const SPARE_SCRATCHES: usize = 64;
const LONGEST_SPARE: usize = 32 << 10;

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
    /// Matched; or no message at all, but a task that has not ended.
    Moving,
    Done,
    /// No operation at all.
    Vacant,
}

/// Who learns that an operation has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Heir {
    /// Whoever asks.
    Caller,
    /// The same, and the trace, which learns of any other heir's too.
    Trace,
    /// A task, which must be woken.
    Task,
    /// The [mail](super::mail), of which it is a part.
    Mail,
    Nobody,
}

pub(super) struct Operation {
    pub memory: Memory,
    /// For a send, `source` is the destination, and `len` the length of a head that it has sent.
    pub status: Status,
    /// The bytes of the message that this end has yet to account for.
    pub unsettled: usize,
    /// The bytes of an owned message, or the host's copy of a small one from or to a device.
    pub scratch: Option<Vec<u8>>,
    pub role: Role,
    pub stage: Stage,
    pub heir: Heir,
    /// These three are for [inspection](super::inspection). The space counts only if it is labelled.
    pub was_seen: bool,
    pub is_labelled: bool,
    pub space: u32,
}

impl Operation {
    pub fn peer(&self) -> Rank {
        self.status.source
    }

    /// Notes which message it is, for the report of a stall.
    pub fn label(&mut self, envelope: &Envelope) {
        (self.is_labelled, self.space, self.status.tag) = (true, envelope.space, envelope.tag);
    }

    pub fn fail(&mut self, error: Error) {
        self.status.fail(error);
    }
}

/// Slots are written and read in place, field by field. To move a whole operation in or out, as a slab
/// would, costs more than the rest of a small receive.
#[derive(Default)]
pub(super) struct Operations {
    slots: Vec<Operation>,
    /// These slots own nothing, and show neither an error nor a cancellation.
    vacant: Vec<Request>,
    wakers: HashMap<Request, Waker>,
    /// The mail's, which it has yet to follow up, and the task that does so.
    pub ended_parts: VecDeque<Request>,
    pub postman: Option<Waker>,
    /// Those whose memory is on a device.
    on_devices: HashSet<Request>,
    /// With these, a warm device message allocates nothing.
    pub spares: Spares,
    scratches: Vec<Vec<u8>>,
    pub recorder: Option<Box<Recorder>>,
}

impl Operations {
    #[inline(always)]
    pub fn add(&mut self, role: Role, stage: Stage, memory: Memory, peer: Rank) -> Request {
        let request = self.vacant.pop().unwrap_or_else(|| self.grow());
        if memory.device().is_some() {
            self.note_on_device(request);
        }
        let slot = &mut self.slots[request.0 as usize];
        (slot.role, slot.stage, slot.heir) = (role, stage, Heir::Caller);
        (slot.was_seen, slot.is_labelled) = (false, false);
        (slot.status.source, slot.status.len, slot.unsettled) = (peer, 0, memory.len());
        // What was there owns nothing. Saying so keeps the code for dropping it off this path.
        std::mem::forget(std::mem::replace(&mut slot.memory, memory));
        request
    }

    #[inline(never)]
    fn note_on_device(&mut self, request: Request) {
        self.on_devices.insert(request);
    }

    /// Those whose memory is on a device, until their status is taken.
    pub fn on_devices(&self) -> impl ExactSizeIterator<Item = &Operation> {
        self.on_devices.iter().map(|&request| &self[request])
    }

    /// An operation and the recorder, if there is one.
    #[inline(always)]
    pub fn traced(&mut self, request: Request) -> Option<(&mut Recorder, &mut Operation)> {
        Some((self.recorder.as_deref_mut()?, &mut self.slots[request.0 as usize]))
    }

    /// An empty vector.
    pub fn spare_scratch(&mut self) -> Vec<u8> {
        self.scratches.pop().unwrap_or_default()
    }

    /// Queues an eager send whose bytes have come from its device.
    pub fn send_from_scratch(&mut self, request: Request) {
        let send = &mut self[request];
        send.stage = Stage::Queued;
        // SAFETY: the operation keeps the scratch until it is done, and is its only user.
        let scratch = unsafe { memory_of(send.scratch.as_mut().expect("they have come there")) };
        self.replace_memory(request, scratch);
    }

    fn replace_memory(&mut self, request: Request, new: Memory) {
        let old = std::mem::replace(&mut self[request].memory, new);
        if old.device().is_some() {
            self.on_devices.remove(&request);
            self.spares.keep(old);
        }
    }

    #[inline(never)]
    fn let_go(&mut self, request: Request) {
        self.replace_memory(request, Memory::on_host(Buffer::EMPTY));
        if let Some(mut scratch) = self[request].scratch.take()
            && scratch.capacity() <= LONGEST_SPARE
            && self.scratches.len() < SPARE_SCRATCHES
        {
            scratch.clear();
            self.scratches.push(scratch);
        }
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
            heir: Heir::Caller,
            was_seen: false,
            is_labelled: false,
            space: 0,
        });
        Request(self.slots.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn finish(&mut self, request: Request) {
        let operation = &mut self[request];
        operation.stage = Stage::Done;
        if operation.heir != Heir::Caller {
            self.bequeath(request);
        }
    }

    #[cold]
    fn bequeath(&mut self, request: Request) {
        self.trace_end(request);
        if let Some(waker) = self.wakers.remove(&request) {
            waker.wake();
        }
        match self[request].heir {
            Heir::Nobody => _ = self.take(request),
            Heir::Mail => {
                self.ended_parts.push_back(request);
                self.call_postman();
            }
            Heir::Caller | Heir::Trace | Heir::Task => {}
        }
    }

    pub fn call_postman(&self) {
        self.postman.iter().for_each(Waker::wake_by_ref);
    }

    /// Whether a send to another process is under way, from the memory of a caller that has forgotten it.
    pub fn has_forgotten_sends(&self, own: Rank) -> bool {
        let is_borrowed = |slot: &&Operation| slot.role == Role::Send && slot.scratch.is_none();
        let mut sends = self.slots.iter().filter(is_borrowed);
        sends.any(|send| send.heir == Heir::Nobody && send.stage != Stage::Vacant && send.peer() != own)
    }

    /// Has `waker` woken when the operation ends.
    pub fn subscribe(&mut self, request: Request, waker: &Waker) {
        self[request].heir = Heir::Task;
        self.wakers.insert(request, waker.clone());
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
            self.let_go(request);
        }
        let slot = &mut self[request];
        let Status { source, tag, len, route, ref mut cancelled, ref mut error } = slot.status;
        let status =
            Status { source, tag, len, route, cancelled: std::mem::take(cancelled), error: error.take() };
        self.vacant.push(request);
        Some(status)
    }

    /// The operations that have a peer and have not ended, each with that peer and its stage.
    pub fn under_way(&self) -> impl Iterator<Item = (Request, Rank, Stage)> {
        let all = (0..).zip(&self.slots).map(|(index, slot)| (Request(index), slot.peer(), slot.stage));
        all.filter(|(.., stage)| !matches!(stage, Stage::Posted | Stage::Done | Stage::Vacant))
    }

    /// How many have not been taken.
    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    pub fn fail_all(&mut self, error: &Error) {
        for operation in
            self.slots.iter_mut().filter(|slot| !matches!(slot.stage, Stage::Done | Stage::Vacant))
        {
            operation.fail(error.clone());
            operation.stage = Stage::Done;
        }
        self.ended_parts.clear();
        self.wakers.drain().for_each(|(_, waker)| waker.wake());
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
