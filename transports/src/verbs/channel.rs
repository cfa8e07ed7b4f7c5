//! What the endpoint asks of the datagram channel, and of the rules that choose between channels.

use std::io;

use canele_base::{Counter, Counters, Rank};

use super::device::Part;
use super::inbox::Inbox;
use crate::Target;
use crate::fabric::adapter::{Snag, Ticket};

/// The longest of the endpoint's own messages.
pub(crate) const LONGEST_CONTROL: usize = 64;
/// Set in the key of every target that the datagram channel gives, and of no other.
pub(crate) const BY_DATAGRAM: u64 = 1 << 63;

/// A way to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Channel {
    /// It is there from the start.
    Datagram,
    /// A connection, which delivers to the peer's shared queue. Long transfers go over it too.
    Connection,
    /// Writes, over that connection, to a ring that the peer keeps for us.
    Ring,
}

impl Channel {
    /// What counts the link's messages that take it.
    pub fn counter(self) -> Counter {
        match self {
            Self::Datagram => Counter::IbDatagramPackets,
            Self::Connection => Counter::IbConnectionPackets,
            Self::Ring => Counter::IbRingPackets,
        }
    }
}

/// Reliable delivery with no connection. It admits only those who know its address, which holds a secret.
pub(crate) trait Datagrams: Send {
    fn address(&self) -> Vec<u8>;

    /// Learns a peer's address. A peer that has sent us anything can be answered without this.
    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()>;

    /// Copies a message of the link's, which will be [delivered](Inbox::deliver) once.
    fn send(&mut self, peer: Rank, message: &[u8]) -> Result<(), Snag>;

    /// The same for one of [`Inbox::controls`], which keep their order.
    fn send_control(&mut self, peer: Rank, message: &[u8]) -> Result<(), Snag>;

    /// Opens `room`, if there is any, to one delivery. It is [completed](Inbox::complete) with its length.
    ///
    /// # Safety
    /// The room must be left alone until then.
    unsafe fn expect(&mut self, peer: Rank, room: Option<Part>, ticket: Ticket) -> Result<Target, Snag>;

    /// Sends `bytes`, which may be fewer than are expected, or none. It is completed once the peer has them.
    ///
    /// # Safety
    /// The bytes must be left alone until then.
    unsafe fn deliver(
        &mut self,
        peer: Rank,
        bytes: Option<Part>,
        to: Target,
        ticket: Ticket,
    ) -> Result<(), Snag>;

    fn poll(&mut self, inbox: &mut Inbox) -> io::Result<()>;

    /// Whether all that it sent has been acknowledged, and it owes no acknowledgement.
    fn is_settled(&self) -> bool;

    /// Adds what it has counted.
    fn count(&self, counters: &mut Counters);
}

/// Which channel each message takes, and which channels a peer deserves.
pub(crate) trait Rules: Send {
    /// The channel for a message of `len` bytes, among those up to `best`, which are open.
    fn for_message(&self, len: usize, best: Channel) -> Channel;

    /// The channel by which to expect a transfer of `len` bytes. Anything but datagrams has the sender connect.
    fn for_transfer(&self, len: usize, best: Channel) -> Channel;

    /// Notes that a message has left or a transfer is expected, and gives the best channel that the peer has
    /// earned. The endpoint then opens it, unless the peer has refused it before.
    fn earn(&mut self, peer: Rank, len: usize) -> Channel;

    /// Whether to open one more such channel, on our wish or a peer's, when `open` of them exist. A
    /// connection that a transfer needs is made whatever this says.
    fn admits(&self, channel: Channel, open: usize) -> bool;
}
