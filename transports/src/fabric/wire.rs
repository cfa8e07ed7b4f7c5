//! What an adapter carries: a label, and then frames. Every rank of a job has the same byte order.

use std::io;

use bytemuck::{Pod, Zeroable};
use canele_base::Rank;

use crate::{Header, Limits, Target, secret};

pub(super) const LIMITS: Limits = Limits { short: 32, packet: 64 << 10, block: 512 << 10, is_network: true };
pub(crate) const LONGEST_MESSAGE: usize = Label::SIZE + Frame::SIZE + LIMITS.packet;

/// How much credit a sender starts with. It bounds what a library must keep for a rank that does not poll.
pub(super) const WINDOW: u16 = 128;
const _: () = assert!(cost(LONGEST_MESSAGE) <= WINDOW / 2, "credit comes back half a window at a time");

/// The credit that a message of `len` bytes takes.
pub(super) const fn cost(len: usize) -> u16 {
    1 + (len / (8 << 10)) as u16
}

/// The start of every message. One with nothing more is a [`Signal`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Label {
    /// The receiver's.
    pub secret: u64,
    pub source: Rank,
    /// The message's place among those of this pair, or else its signal.
    pub number: u16,
    /// All the credit that the source has ever given back, so that labels may overtake each other.
    pub returned: u16,
}

impl Label {
    pub const SIZE: usize = size_of::<Self>();

    pub fn split(message: &[u8]) -> Option<(Self, &[u8])> {
        let (label, frames) = message.split_at_checked(Self::SIZE)?;
        Some((bytemuck::pod_read_unaligned(label), frames))
    }
}

/// A message that takes no credit and keeps no order. Each does the work of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Signal {
    /// The source is alive, and its label may bring credit.
    Here,
    /// It asks for a sign of life.
    Probe,
    /// It has left the job, and wants nothing more.
    Farewell,
}

impl Signal {
    pub fn decode(number: u16) -> Option<Self> {
        [Self::Here, Self::Probe, Self::Farewell].into_iter().find(|&signal| signal as u16 == number)
    }
}

/// The one kind of frame that is the link's own: `wide` bytes were written to the target in the payload.
pub(super) const DELIVERED: u8 = 128;

pub(super) fn encode_target(Target { key, address }: Target) -> [u8; 16] {
    bytemuck::cast([key, address])
}

/// What precedes a payload.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Frame {
    len_and_kind: u32,
    narrow: u32,
    wide: u64,
}

impl Frame {
    pub const SIZE: usize = size_of::<Self>();

    pub fn new(Header { kind, narrow, wide }: Header, len: usize) -> Self {
        Self { len_and_kind: (len as u32) << 8 | u32::from(kind), narrow, wide }
    }

    /// The first packet of `frames`, and the frames after it. `None` if no link would send it.
    pub fn split(frames: &[u8]) -> Option<(Header, &[u8], &[u8])> {
        let (frame, rest) = frames.split_at_checked(Self::SIZE)?;
        let Self { len_and_kind, narrow, wide } = bytemuck::pod_read_unaligned(frame);
        let (payload, rest) = rest.split_at_checked((len_and_kind >> 8) as usize)?;
        let header = Header { kind: len_and_kind as u8, narrow, wide };
        (header.kind <= DELIVERED).then_some((header, payload, rest))
    }

    pub fn are_sound(mut frames: &[u8]) -> bool {
        while let Some((_, _, rest)) = Self::split(frames) {
            frames = rest;
        }
        frames.is_empty()
    }
}

/// What a rank's messages must carry. Only those who can read the directory know it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Keys {
    pub secret: u64,
    /// Where its tags start.
    pub salt: u64,
}

impl Keys {
    pub fn draw() -> io::Result<Self> {
        secret::draw()
    }

    /// The text that a rank publishes.
    pub fn record(&self, address: &[u8]) -> String {
        hex::encode([bytemuck::bytes_of(self), address].concat())
    }

    /// The keys and the address in a record.
    pub fn parse(record: &str) -> Option<(Self, Vec<u8>)> {
        let bytes = hex::decode(record).ok()?;
        let (keys, address) = bytes.split_at_checked(size_of::<Self>())?;
        Some((bytemuck::pod_read_unaligned(keys), address.into()))
    }
}
