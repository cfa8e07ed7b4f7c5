//! What a network may offer for long runs of memory, which it then reads and writes where they lie.
//!
//! Every call returns at once. A transfer that has begun ends in a later poll, by
//! [`Taker::ended`](crate::Taker::ended) with its token, or else that poll fails and names the peer.
//! Transfers end in any order, and are not ordered with packets.

use canele_base::{Rank, Region};

/// The caller's name for a transfer.
pub type Token = u32;

/// Where a peer may put bytes, or find them. It travels in a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// A tag, or the key of a registration.
    pub key: u64,
    /// For exposed memory, what names its first byte. Adding to it names the bytes after that.
    pub address: u64,
}

/// Why a transfer has not begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declined {
    /// A queue is full. It may begin after a poll.
    Busy,
    /// The network cannot use this memory, so the bytes must go through some other.
    Refused,
}

/// Moves a run of bytes from one process to another, once both have named their memory.
pub trait Direct {
    /// Whether a region may be on a device. Any one may still be refused.
    fn takes_devices(&self) -> bool;

    /// Whether a region may be the program's host memory, and not only a pool.
    fn takes_host(&self) -> bool;

    /// Up to this length, a message that must be packed is better sent as packets, whose first need not wait for
    /// an answer.
    fn packets_up_to(&self) -> usize {
        64 << 10
    }

    /// The most bytes of one transfer.
    fn longest(&self) -> usize;

    /// The most regions of one transfer, which has at least one. They are read or filled in turn.
    fn span_limit(&self) -> usize;

    /// Opens `regions` to one delivery from `peer`. The transfer ends with the length that was delivered.
    ///
    /// # Safety
    /// The regions must be valid for writes, and otherwise unused, until the transfer ends or the link closes.
    unsafe fn expect(&mut self, peer: Rank, regions: &[Region], token: Token) -> Result<Target, Declined>;

    /// Sends `regions` to the start of what `peer` expects. They may be shorter than that, or empty.
    /// Once the transfer has ended, the bytes arrive with no further call. Where one of several rails declines
    /// its part, only their start is moved, and both ends are told the same length.
    ///
    /// # Safety
    /// The regions must be valid and unchanged until the transfer ends or the link closes.
    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        token: Token,
    ) -> Result<(), Declined>;
}
