//! What every driver offers for small packets.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use canele_base::{Counters, Rank, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Costs, Direct, Host, Span, Token};

/// What travels with every packet. A link gives the fields no meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Under [`KINDS`](Self::KINDS).
    pub kind: u8,
    /// Any 32 bits.
    pub narrow: u32,
    /// Any 64 bits.
    pub wide: u64,
}

impl Header {
    /// How many kinds a caller has. Every link carries those under 128; the last two are for multirail.
    pub const KINDS: u8 = 126;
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

/// What a poll hands packets to.
///
/// # Safety
/// The span that [`place`](Self::place) gives must be valid for writes, and otherwise unused, until
/// [`placed`](Self::placed) is called for it or the link is closed.
pub unsafe trait Taker {
    /// Handles a packet.
    fn take(&mut self, packet: Packet<'_>) -> Appetite;

    /// Where a payload of `len` bytes belongs, if it belongs in one run of memory. A link that gets an answer
    /// writes the payload there, and calls `placed` instead of `take`.
    fn place(&mut self, _source: Rank, _header: Header, _len: usize) -> Option<Span> {
        None
    }

    /// Handles a packet whose payload is in its place.
    fn placed(&mut self, _source: Rank, _header: Header, _len: usize) {}

    /// Handles the end of a [`Direct`] transfer, which has moved `len` bytes.
    fn ended(&mut self, _token: Token, _len: usize) {}

    /// Hears that `source` has said farewell, and so sends and takes nothing more.
    fn left(&mut self, _source: Rank) {}

    /// Hears that the connection to a guest that was [dismissed](Host::dismiss) has closed.
    fn parted(&mut self, _guest: Rank) {}
}

// SAFETY: it gives no place.
unsafe impl<F: FnMut(Packet<'_>) -> Appetite> Taker for F {
    #[inline(always)]
    fn take(&mut self, packet: Packet<'_>) -> Appetite {
        self(packet)
    }
}

/// A descriptor that becomes ready when a link has something to do.
pub struct Watch {
    /// The descriptor.
    pub file: Arc<OwnedFd>,
    /// Whether it is to become writable, and not readable.
    pub is_for_room: bool,
}

impl Watch {
    /// Waits until one of `watches` is ready, for `limit` at most.
    pub fn wait_for_any(watches: &[Self], limit: Duration) {
        let mut polled: Vec<_> = watches.iter().map(Self::polled).collect();
        let _ = poll(&mut polled, Timespec::try_from(limit).ok().as_ref());
    }

    pub(crate) fn polled(&self) -> PollFd<'_> {
        PollFd::new(&self.file, if self.is_for_room { PollFlags::OUT } else { PollFlags::IN })
    }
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
    /// Whether each packet is dear, and the link [sends bytes](Link::send_bytes) from where they lie.
    pub is_network: bool,
}

/// A buffer that one end fills and the other drains, each in its own time, while packets flow.
///
/// Devices copy to and from blocks. The sender [borrows](Link::borrow_block) one, fills it,
/// [ships](Link::ship_block) it and names it in a packet; the receiver [finds](Link::find_block) it, drains it and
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

    /// A guess at what its messages cost.
    fn costs(&self) -> Costs;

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

    /// [`send`](Self::send), for a payload that lies in one run.
    fn send_bytes(&mut self, peer: Rank, header: Header, bytes: &[u8]) -> bool {
        self.send(peer, header, bytes.len(), &mut |room| copy(bytes, room))
    }

    /// Lets go of what was held back to share a packet. All that has been sent then arrives with no further call.
    fn flush(&mut self) {}

    /// Flushes, hands over a bounded batch of packets, and tells whether there was one or a transfer ended.
    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool>;

    /// Adds what a sleeper must wait for, or tells that this link cannot wake one in that way.
    fn watch(&mut self, _watches: &mut Vec<Watch>) -> bool {
        false
    }

    /// Counts a period of silence against each peer, for a simulation. A real link has a thread for that.
    fn patrol(&mut self) {}

    /// Adds what it has counted.
    fn count(&self, _counters: &mut Counters) {}

    /// Leaves the job, at about the same time as every other rank. Nothing arrives or is placed afterwards.
    fn close(&mut self) {}

    /// Whether it has neither blocks nor [`direct`](Self::direct) transfers, and so can only be a rail.
    fn has_only_packets(&self) -> bool {
        false
    }

    /// Its way of moving long runs where they lie. A link that has one needs no blocks.
    fn direct(&mut self) -> Option<&mut dyn Direct> {
        None
    }

    /// Its ways with guests, if it is a link for them.
    fn host(&mut self) -> Option<&mut dyn Host> {
        None
    }

    /// A free block for data going to `peer`.
    fn borrow_block(&mut self, _peer: Rank) -> Option<Block> {
        None
    }

    /// Notes that the first `len` bytes of a borrowed block are filled. They precede any later packet.
    fn ship_block(&mut self, _peer: Rank, _number: u8, _len: usize) {}

    /// The block that a packet from `source` has named.
    fn find_block(&self, _source: Rank, _number: u8) -> Block {
        unreachable!("this link lends no blocks")
    }

    /// Lets `source` use its block again.
    fn release_block(&mut self, _source: Rank, _number: u8) {}
}

/// Fills `room`, which is as long as `bytes`.
pub(crate) fn copy(bytes: &[u8], room: &mut [MaybeUninit<u8>]) {
    assert_eq!(bytes.len(), room.len());
    // SAFETY: the lengths are equal, and `room` is exclusive.
    unsafe { room.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
}

/// The `len` bytes that `fill` writes, for a link that keeps each packet in a vector.
pub(crate) fn filled(len: usize, fill: &mut dyn FnMut(&mut [MaybeUninit<u8>])) -> Vec<u8> {
    let mut payload = Vec::with_capacity(len);
    fill(&mut payload.spare_capacity_mut()[..len]);
    // SAFETY: `fill` writes every byte that it is given.
    unsafe { payload.set_len(len) };
    payload
}
