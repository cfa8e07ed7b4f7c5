//! What every driver offers for small packets.

use std::mem::MaybeUninit;

use canele_base::{Rank, Result};

use crate::Span;

/// What travels with every packet. A link gives the fields no meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Under 128.
    pub kind: u8,
    /// Any 32 bits.
    pub narrow: u32,
    /// Any 64 bits.
    pub wide: u64,
}

/// A packet that has arrived. It lies in the link's own memory, and is gone once handled.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// Who sent it.
    pub source: Rank,
    /// Its header.
    pub header: Header,
    /// Its bytes.
    pub payload: &'a [u8],
}

/// What the taker of a packet says of those behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appetite {
    /// It wants them now.
    More,
    /// Those of the same source may wait for the next poll.
    Enough,
}

/// The sizes that a link works in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// The longest payload that costs no more than a bare header.
    pub short: usize,
    /// The longest payload.
    pub packet: usize,
    /// The size of a [`Block`].
    pub block: usize,
}

/// A buffer that one end fills and the other drains, each in its own time, while packets flow.
///
/// Devices copy to and from blocks. The sender [borrows](Link::borrow_block) one, fills it and names
/// it in a packet; the receiver [finds](Link::find_block) it, drains it and
/// [releases](Link::release_block) it.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// Its name between the two ends.
    pub number: u8,
    /// Its memory, valid for as long as the link.
    pub memory: Span,
    /// The whole pages around it and its fellows, which a GPU driver may pin.
    pub area: Span,
}

/// Carries packets reliably, and in order between any two ranks.
pub trait Link: Send {
    /// The name by which people know the way to `peer`.
    fn name(&self, peer: Rank) -> &'static str;

    /// Opens the way to `peer`. It precedes anything sent there, and may be repeated.
    fn connect(&mut self, peer: Rank) -> Result<Limits>;

    /// Sends `len` bytes, all of which `fill` writes. Returns false, without calling `fill`, while
    /// there is no room; room comes when the peer polls.
    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool;

    /// Hands over a bounded batch of packets, and tells whether there was one.
    fn poll(&mut self, deliver: &mut dyn FnMut(Packet<'_>)) -> Result<bool>;

    /// A free block for data going to `peer`.
    fn borrow_block(&mut self, peer: Rank) -> Option<Block>;

    /// The block that a packet from `source` has named.
    fn find_block(&self, source: Rank, number: u8) -> Block;

    /// Lets `source` use its block again.
    fn release_block(&mut self, source: Rank, number: u8);
}
