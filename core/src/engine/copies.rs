//! The copies that devices owe the engine, and when each is launched.
//!
//! A copy is *held* until progress has dealt with all that has arrived, and those of one direction then share a
//! launch. A caller that waits for several operations anyway lets them [linger](Engine::linger) for the rest of an
//! exchange. That ends after a moment, since the rest may depend on them.

use std::collections::VecDeque;
use std::task::Poll;

use canele_base::{Region, Result};
use canele_gpu::{Direction, Export, Ticket};

use super::operation::{Role, Stage};
use super::staging::Purpose;
use super::{Engine, State};
use crate::message::Request;

/// The rounds of progress for which copies linger after the last has joined them: some tens of microseconds, which
/// is what a few launches cost. Where ranks take turns on the processors, it is about one such turn.
const PATIENCE: u32 = 512;
const CROWDED_PATIENCE: u32 = 4096;
/// Each wait in vain halves it, this often at most.
const HALVINGS: u32 = 7;
/// More operations than this are a stream, whose launches fill up without waiting.
const LARGEST_EXCHANGE: usize = 512;

/// What a device is to move for an operation, and what follows that.
pub(super) struct DeviceCopy {
    pub request: Request,
    pub far: Far,
    pub purpose: Purpose,
}

/// What is at the far side from the operation's buffer.
#[expect(clippy::large_enum_variant, reason = "a box would cost each message an allocation")]
pub(super) enum Far {
    /// Its packed bytes from this offset on.
    Packed(usize, Region),
    /// So many bytes of a buffer that the peer has lent.
    Loan(usize, Export),
}

/// How soon a copy is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Haste {
    /// At once, by itself.
    Alone,
    /// By the next progress.
    Urgent,
    /// The same, unless that lets it linger.
    Patient,
}

#[derive(Default)]
pub(super) struct Copies {
    /// By role.
    held: [Held; 2],
    /// Oldest first. The ticket is an error if the copy could not even start.
    started: VecDeque<(Result<Ticket>, Request, Purpose)>,
    /// Of both together.
    count: usize,
    may_linger: bool,
}

#[derive(Default)]
struct Held {
    copies: Vec<DeviceCopy>,
    is_urgent: bool,
    /// The rounds since the last of them came.
    idle: u32,
    /// How often some have lingered in vain, since there was last nothing more to expect.
    disappointments: u32,
}

impl Copies {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

impl Engine {
    /// The answer of a wait that must look again, and that waits for all of its operations anyway. Device work may
    /// then linger through the next progress.
    #[inline(always)]
    pub fn linger<T>(&mut self) -> Option<T> {
        self.state.copies.may_linger = true;
        None
    }

    /// Launches the device work of sends now, for a caller that is about to wait for one.
    pub(crate) fn launch_sends(&mut self) {
        self.state.launch_held(Role::Send);
    }
}

impl State {
    pub(super) fn copy(&mut self, copy: DeviceCopy, haste: Haste) {
        self.copies.count += 1;
        if haste == Haste::Alone {
            self.start_copy(copy);
            return self.gpu.launch();
        }
        let held = &mut self.copies.held[self.operations[copy.request].role as usize];
        held.copies.push(copy);
        (held.is_urgent, held.idle) = (held.is_urgent || haste == Haste::Urgent, 0);
    }

    /// Ends a round of progress, which has `worked` or not. Tells whether it has launched anything.
    pub(super) fn launch_copies(&mut self, worked: bool) -> bool {
        let may_linger = std::mem::take(&mut self.copies.may_linger);
        let mut launched = false;
        for role in [Role::Send, Role::Receive] {
            let is_empty = self.copies.held[role as usize].copies.is_empty();
            if !(is_empty || (may_linger && self.lingers(role, worked))) {
                self.launch_held(role);
                launched = true;
            }
        }
        launched
    }

    /// Whether the held copies of a role wait for another round.
    fn lingers(&mut self, role: Role, worked: bool) -> bool {
        // What a round has worked on may bring a copy in the next.
        let is_expected =
            self.is_exchanging() && self.has_sparse_operations() && (worked || self.expects_copy(role));
        let held = &mut self.copies.held[role as usize];
        held.idle += 1;
        let patience = if self.is_crowded { CROWDED_PATIENCE } else { PATIENCE } >> held.disappointments;
        let is_tired = held.idle > patience;
        held.disappointments =
            if is_expected { HALVINGS.min(held.disappointments + u32::from(is_tired)) } else { 0 };
        is_expected && !is_tired && !held.is_urgent
    }

    /// Whether device operations are under way together: more than one send and one receive.
    pub(super) fn is_exchanging(&self) -> bool {
        (3..=LARGEST_EXCHANGE).contains(&self.operations.on_devices().len())
    }

    fn has_sparse_operations(&self) -> bool {
        self.operations.on_devices().any(|operation| operation.memory.buffer().layout().is_some())
    }

    /// Whether a send awaits its answer, or a receive its bytes.
    fn expects_copy(&self, role: Role) -> bool {
        let mut operations = self.operations.on_devices().filter(|operation| operation.role == role);
        if role == Role::Send {
            return operations.any(|send| send.stage == Stage::Offered);
        }
        let started =
            self.copies.started.iter().filter(|(_, request, _)| self.operations[*request].role == role);
        let expected = operations.filter(|receive| receive.stage != Stage::Done).count();
        expected > self.copies.held[role as usize].copies.len() + started.count()
    }

    fn launch_held(&mut self, role: Role) {
        let held = &mut self.copies.held[role as usize];
        let mut copies = std::mem::take(&mut held.copies);
        held.is_urgent = false;
        copies.drain(..).for_each(|copy| self.start_copy(copy));
        self.copies.held[role as usize].copies = copies;
        self.gpu.launch();
    }

    fn start_copy(&mut self, DeviceCopy { request, far, purpose }: DeviceCopy) {
        self.trace_copy(&far);
        let operation = &self.operations[request];
        let device = operation.memory.device().expect("it is on a device");
        let direction = if operation.role == Role::Send { Direction::ToHost } else { Direction::FromHost };
        // SAFETY: neither the operation nor its peer's ends, nor is a scratch or a block passed on, before the purpose
        // has been followed up. Blocks stay mapped for as long as the engine, which finalizes the GPU first.
        let ticket = unsafe {
            match far {
                Far::Packed(offset, packed) => self.gpu.start(direction, device, offset as u64, packed),
                Far::Loan(len, export) => {
                    let owner = self.neighbour(operation.peer()).expect("it was offered to a neighbour");
                    self.gpu.start_with_loan(direction, device, len, owner, &export)
                }
            }
        };
        self.copies.started.push_back((ticket, request, purpose));
    }

    /// The oldest copy, if it has ended.
    pub(super) fn ended_copy(&mut self) -> Option<(Request, Purpose, Result<()>)> {
        let outcome = match self.copies.started.front()?.0.clone().map(|ticket| self.gpu.poll(ticket)) {
            Ok(Poll::Pending) => return None,
            Ok(Poll::Ready(outcome)) => outcome,
            Err(error) => Err(error),
        };
        self.copies.count -= 1;
        self.copies.started.pop_front().map(|(_, request, purpose)| (request, purpose, outcome))
    }
}
