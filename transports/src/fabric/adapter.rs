//! What a network library must offer for the fabric link to run over it.

use std::io;

use canele_base::{Counters, Rank, Region};

use crate::{Target, Watch};

/// The link's name for an operation, which its completion gives back.
pub(crate) type Ticket = u32;

/// The limits of an open endpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Abilities {
    /// The longest message for [`Adapter::inject`]; 0 if there is none.
    pub inject: usize,
    /// The longest message, read or write.
    pub longest: usize,
    /// How many low bits of a tag are matched. With none, any message meets any receive, and long
    /// transfers go by [`Deliveries`] or [`Rdma`].
    pub tag_bits: u32,
    /// How many receives may be posted at once.
    pub receives: usize,
    /// Whether a region may be on a device.
    pub takes_devices: bool,
}

/// Why an operation has not begun.
#[derive(Debug)]
pub(crate) enum Snag {
    /// A queue is full, or a connection is being made. Poll, and try again.
    Busy,
    /// The library cannot use this memory.
    Refused,
    /// The peer cannot be reached.
    Failed(io::Error),
}

/// The end of an operation.
#[derive(Debug)]
pub(crate) struct Completion {
    pub ticket: Ticket,
    /// For a receive, the length of its message. A message that is too long is an error, best of the kind
    /// `InvalidData`.
    pub outcome: io::Result<usize>,
}

/// One endpoint of a library that carries tagged messages reliably. Completions come in any order.
///
/// What has been injected, or sent and completed, should arrive with no further call. If the library queues it
/// all the same, the link's courier gets it out, if slowly.
///
/// It is used by one thread at a time, but not always the same one. No call waits for a peer.
/// Dropping it ends every operation, so that the library touches no region afterwards.
pub(crate) trait Adapter: Send + 'static {
    fn abilities(&self) -> Abilities;

    /// This endpoint's address, for peers to [`connect`](Self::connect) to.
    fn address(&self) -> Vec<u8>;

    /// Learns a peer's address. It is called once for each peer, before anything is sent there, but
    /// that peer's messages may come sooner.
    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()>;

    /// Sends a short message that has no completion.
    fn inject(&mut self, peer: Rank, tag: u64, bytes: &[u8]) -> Result<(), Snag>;

    /// Sends a message.
    ///
    /// # Safety
    /// The region must be valid and unchanged until the completion.
    unsafe fn send(&mut self, peer: Rank, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag>;

    /// Posts a receive for one message with this tag, from any peer.
    ///
    /// # Safety
    /// The region must be valid for writes, and otherwise unused, until the completion.
    unsafe fn receive(&mut self, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag>;

    /// Whether a region may be the program's host memory. If not, long messages are copied through pools.
    fn takes_host(&self) -> bool {
        true
    }

    /// Whether the library is sound only while every message has the same tag, and nothing else is under way.
    fn has_only_packets(&self) -> bool {
        false
    }

    /// Whether it may only be dropped while nothing arrives, not even a message that the library sent of itself.
    fn closes_only_in_silence(&self) -> bool {
        false
    }

    /// The most regions that one of its [`Deliveries`] may have.
    fn span_limit(&self) -> usize {
        1
    }

    /// Drives the library, and adds a bounded batch of completions.
    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()>;

    /// A peer that has failed with no operation to tell of it. It is asked after each poll, until there is none.
    fn lost(&mut self) -> Option<(Rank, io::Error)> {
        None
    }

    /// Fails if the cause of a peer's silence is to be seen at this end.
    fn check_port(&self) -> io::Result<()> {
        Ok(())
    }

    /// As [`Link::count`](crate::Link::count).
    fn count(&self, _counters: &mut Counters) {}

    /// As [`Link::watch`](crate::Link::watch).
    fn watch(&mut self, _watches: &mut Vec<Watch>) -> bool {
        false
    }

    /// Its own way of making long transfers, which is then preferred to tags and to [`Rdma`].
    fn deliveries(&mut self) -> Option<&mut dyn Deliveries> {
        None
    }

    /// Its remote writes, if it has them.
    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        None
    }
}

/// The operations of [`Direct`](crate::Direct), with the same contracts. The peer is connected.
pub(crate) trait Deliveries {
    /// It completes as a receive does, but is not counted among the [receives](Abilities::receives).
    ///
    /// # Safety
    /// As for [`Adapter::receive`].
    unsafe fn expect(&mut self, peer: Rank, regions: &[Region], ticket: Ticket) -> Result<Target, Snag>;

    /// # Safety
    /// As for [`Adapter::send`].
    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        ticket: Ticket,
    ) -> Result<(), Snag>;
}

/// Memory that peers may write, until it is [concealed](Rdma::conceal).
pub(crate) struct Exposed {
    /// What a peer needs to reach it.
    pub target: Target,
    /// The adapter's name for it.
    pub handle: usize,
}

/// Writes to a peer's memory, with no call of the peer's but polls.
pub(crate) trait Rdma {
    /// Lets any peer that is told the target write `region`.
    ///
    /// # Safety
    /// The region must stay valid until it is concealed.
    unsafe fn expose(&mut self, region: Region) -> Result<Exposed, Snag>;

    /// Ends an exposure. No peer may be using it.
    fn conceal(&mut self, exposed: Exposed);

    /// It completes when the peer can see the bytes.
    ///
    /// # Safety
    /// As for [`Adapter::send`].
    unsafe fn write(&mut self, peer: Rank, from: Region, to: Target, ticket: Ticket) -> Result<(), Snag>;
}
