//! The messages of a stream. Those after `Control` arrange a long transfer:
//!
//! ```text
//! sender                        receiver
//!   Offer  ---------------------->  posts part of the room to a lane
//!          <----------------------  Grant
//!   datagrams, to the lane ------>
//!   Sent   ---------------------->  looks at what has landed where
//!          <----------------------  Want, for each run that is not in its place
//!   Copy   ---------------------->
//!          <----------------------  Have, once every byte is there
//! ```

use std::collections::VecDeque;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use canele_base::Rank;

use crate::verbs::device::Part;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// The address of the stream's source.
    Greeting,
    /// One of the link's.
    Message,
    /// One of the endpoint's.
    Control,
    /// The range ends the transfer, and comes by copy unasked. What precedes it is for lanes.
    Offer,
    /// The range is to be sent to the lane.
    Grant,
    Sent,
    Want,
    /// The bytes of the range follow the note.
    Copy,
    Have,
}

impl Kind {
    pub fn decode(kind: u8) -> Option<Self> {
        use Kind::*;
        [Greeting, Message, Control, Offer, Grant, Sent, Want, Copy, Have].get(usize::from(kind)).copied()
    }
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Note {
    /// The transfer's names at its receiver and at its sender.
    pub intake: u32,
    pub delivery: u32,
    pub start: u32,
    pub end: u32,
    /// The number of a lane's queue pair, and the name of this use of it.
    pub lane: u32,
    pub serial: u32,
    /// In an offer: whether it has the checksum of the whole transfer, and that.
    pub is_checked: u32,
    pub checksum: u32,
}

impl Note {
    pub fn split(message: &[u8]) -> Option<(Self, &[u8])> {
        let (note, rest) = message.split_at_checked(size_of::<Self>())?;
        Some((bytemuck::pod_read_unaligned::<Self>(note), rest)).filter(|(note, _)| note.start <= note.end)
    }

    pub fn about(self, Range { start, end }: Range<u32>) -> Self {
        Self { start, end, ..self }
    }

    pub fn len(&self) -> u32 {
        self.end - self.start
    }
}

/// # Safety
/// The first `len` bytes of the part must be host memory that nothing writes.
pub(super) unsafe fn checksum(part: Part, len: u32) -> u32 {
    // An empty part has no address.
    if len == 0 {
        return crc32fast::hash(&[]);
    }
    // SAFETY: the caller vouches for them.
    crc32fast::hash(unsafe { std::slice::from_raw_parts(part.address as *const u8, len as usize) })
}

/// Those that have yet to join their streams.
pub(super) type Notes = VecDeque<(Rank, Kind, Note)>;
