//! The ways to a peer, and what the endpoint and the datagram channel agree on.

use canele_base::Counter;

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
