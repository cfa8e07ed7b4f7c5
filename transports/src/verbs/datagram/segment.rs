//! What one datagram of a stream holds. Every rank of a job has the same byte order.

use bytemuck::{Pod, Zeroable};
use canele_base::Rank;

/// How many segments may be on their way to one peer. A [`Receipt`] has a bit for each.
pub(super) const WINDOW: usize = u64::BITS as usize;

/// The start of every datagram. The counts wrap.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Head {
    pub source: Rank,
    /// The segment's place in the stream.
    pub number: u32,
    /// The first segment of the opposite stream that the source lacks. It acknowledges all before it.
    pub awaited: u32,
    /// Counts transmissions, so that a repeat is told from its original.
    pub stamp: u16,
    /// What its message is about.
    pub kind: u8,
    pub flags: u8,
}

impl Head {
    pub const SIZE: usize = size_of::<Self>();

    /// The segment ends its message.
    pub const LAST: u8 = 1;
    /// It has been sent before, and its sender wants a receipt at once.
    pub const REPEAT: u8 = 2;
    /// It is no segment, but a [`Receipt`].
    pub const RECEIPT: u8 = 4;

    pub fn split(datagram: &[u8]) -> Option<(Self, &[u8])> {
        let (head, body) = datagram.split_at_checked(Self::SIZE)?;
        Some((bytemuck::pod_read_unaligned(head), body))
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// An acknowledgement that travels alone. Its head has the latest stamp that its source has seen.
///
/// Bit `n` says that segment `awaited + n` has come.
pub(super) type Receipt = u64;
