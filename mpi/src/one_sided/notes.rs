//! What an origin and a target say to each other.
//!
//! A target takes each origin's notes in order, and answers in that order, so no message needs a number. Data
//! goes at the end of its note if it is short, and otherwise as an ordinary message between the two buffers.

use canele::raw::{self, Envelope, Pattern};
use serde::{Deserialize, Serialize};

use super::action::Action;
use super::layouts::Description;
use super::locks::LockKind;
use crate::{Class, Error, Result};

pub(super) const NOTE: u64 = Envelope::NOTE_TAG;
/// The data of a note that does not carry it.
pub(super) const DATA: u64 = 1;
/// An empty message from `MPI_Win_post`.
pub(super) const POSTED: u64 = 2;
/// What was fetched, or nothing. The low byte of the tag is a [`Fault`], or 0.
const ANSWER: u64 = 0x100;

/// How many of an origin's layouts a target remembers.
pub(super) const SLOTS: usize = 16;

#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    Access(Order),
    /// The origin's later notes wait until it is granted.
    Lock {
        kind: LockKind,
        is_answered: bool,
    },
    /// Answered when all before it is complete.
    Flush,
    /// The same, and the lock is released.
    Unlock,
    /// From `MPI_Win_complete`. It has no answer.
    Complete,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub action: Action,
    pub offset: isize,
    pub count: usize,
    pub shape: Shape,
    /// The bytes that the origin supplies.
    pub len: usize,
    /// Whether the target's bytes are sent back, as they were before.
    pub fetches: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Shape {
    Contiguous,
    /// The layout that is in a slot.
    Known(usize),
    /// A layout, and the slot to keep it in.
    New(usize, Box<Description>),
}

impl Note {
    /// Its bytes, with room for `spare` more.
    pub fn encode(&self, spare: usize) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(32 + spare)).expect("a vector takes any note")
    }

    /// The note that `bytes` begin with, and the data after it.
    pub fn decode(bytes: &[u8]) -> Result<(Self, &[u8])> {
        postcard::take_from_bytes(bytes)
            .map_err(|_| Error::new(Class::Intern, "a note is garbled; run one version of Canelé in a job"))
    }
}

/// Why a target did not carry out an access.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    OutOfRange = 1,
    NoMemory,
    Other,
}

impl Fault {
    /// `access` says which one it was.
    #[cold]
    pub fn error(self, access: &str) -> Error {
        let (class, problem) = match self {
            Self::OutOfRange => (Class::RmaRange, "lies outside the memory that is attached there"),
            Self::NoMemory => (Class::NoMem, "needs more memory than the target has; move less in each call"),
            Self::Other => (Class::Other, "failed at the target, which has said why"),
        };
        Error::new(class, format!("{access} {problem}"))
    }
}

pub(super) fn answer_tag(fault: Option<Fault>) -> u64 {
    ANSWER | fault.map_or(0, |fault| fault as u64)
}

/// What takes the next answer from the peer of `envelope`.
pub(super) fn answers(envelope: Envelope) -> Pattern {
    Pattern { tag: ANSWER, mask: !0xff, ..envelope.into() }
}

/// What the answer from `rank` says.
pub(super) fn verdict(answer: raw::Status, rank: u32) -> Result<()> {
    let tag = answer.into_result()?.tag;
    let faults = [Fault::OutOfRange, Fault::NoMemory, Fault::Other];
    let fault = faults.into_iter().find(|&fault| answer_tag(Some(fault)) == tag);
    fault.map_or(Ok(()), |fault| Err(fault.error(&format!("an access to rank {rank}"))))
}
