//! How messages are addressed, and what is known of one that has ended.

use canele_base::{Error, ErrorKind, Rank};

use crate::route::Route;

/// Where a message goes, or where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Envelope {
    /// Messages of one space match only receives of that space, in the order that each peer sent them.
    pub space: u32,
    /// The other end, as a rank of the job.
    pub peer: Rank,
    /// Any 64 bits.
    pub tag: u64,
}

impl Envelope {
    /// The space that the runtime keeps for itself.
    pub(crate) const RESERVED_SPACE: u32 = u32::MAX;
    /// The tag of the messages that go to their space's [inbox](crate::engine::Engine::open_inbox), if it has one.
    pub const NOTE_TAG: u64 = 1 << 63;
}

/// Which messages a receive takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// Their space.
    pub space: u32,
    /// Their sender, or anyone.
    pub source: Option<Rank>,
    /// Their tag.
    pub tag: u64,
    /// The bits of the tag that count.
    pub mask: u64,
}

impl Pattern {
    /// Whether a message with this envelope is taken.
    #[inline(always)]
    pub fn matches(&self, envelope: &Envelope) -> bool {
        self.space == envelope.space
            && (self.tag ^ envelope.tag) & self.mask == 0
            && self.source.is_none_or(|source| source == envelope.peer)
    }
}

impl From<Envelope> for Pattern {
    /// The pattern with no wildcard.
    #[inline(always)]
    fn from(Envelope { space, peer, tag }: Envelope) -> Self {
        Self { space, source: Some(peer), tag, mask: !0 }
    }
}

/// When a send is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once its buffer may be used again.
    Standard,
    /// The same, for a caller that goes on to other messages. Both ends then have work, so a pipeline gains nothing.
    Overlapped,
    /// Once its buffer may be used again and a receive has matched it.
    Synchronous,
}

/// The name of an operation, until its status is taken or it is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub(crate) u32);

impl Request {
    /// A send that ended as it started. It holds nothing, so it need not be taken, and may be many times.
    pub const DONE: Self = Self(u32::MAX);
}

/// How an operation ended. For a send, only `cancelled` and `error` mean anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender, as a rank of the job.
    pub source: Rank,
    /// The message's tag.
    pub tag: u64,
    /// The bytes received; from a probe, the bytes in the message.
    pub len: usize,
    /// The way that they came.
    pub route: Route,
    /// Whether it was cancelled before any byte moved.
    pub cancelled: bool,
    /// Why it failed. After a truncation the buffer holds the message's first `len` bytes.
    pub error: Option<Error>,
}

impl Status {
    /// Notes a failure. The first is the one that is reported, unless that is a truncation, which vouches for the
    /// bytes that fit.
    pub(crate) fn fail(&mut self, error: Error) {
        if self.error.as_ref().is_none_or(|first| first.kind() == ErrorKind::Truncated) {
            self.error = Some(error);
        }
    }

    /// The status, or its error.
    #[inline]
    pub fn into_result(mut self) -> Result<Self, Error> {
        self.error.take().map_or(Ok(self), Err)
    }
}
