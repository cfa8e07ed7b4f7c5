//! One port of a verbs device. The channels know nothing else, so they run alike on `libibverbs` and on a
//! simulated device.
//!
//! The calls are those of the verbs, less what no channel uses. Handles belong to the device that gave them,
//! which destroys what is left of them when it is dropped.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use bytemuck::{Pod, Zeroable};

/// A received datagram begins with this many bytes of routing header, which count in its length.
pub(crate) const ROUTING_HEADER: usize = 40;

/// What a port is and can do.
#[derive(Clone, Debug)]
pub(crate) struct Traits {
    /// For people, as in `mlx5_0:1`.
    pub name: String,
    pub route: Route,
    pub gigabits: u32,
    /// The longest send or write on a connection.
    pub longest: usize,
    /// The most work that a queue can hold, be it shared or not.
    pub queue_depth: usize,
    pub completion_depth: usize,
    /// The most parts in one piece of work.
    pub parts: usize,
    /// The most that may exist at once.
    pub registrations: usize,
}

/// How to reach a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Route {
    pub gid: [u8; 16],
    /// 0 on Ethernet, which has only GIDs.
    pub lid: u16,
    /// The longest datagram, in bytes. Two ports use the lesser of theirs.
    pub mtu: u16,
}

#[derive(Debug)]
pub(crate) struct CompletionQueue(pub usize);

#[derive(Debug)]
pub(crate) struct SharedQueue(pub usize);

/// A [`Route`] that datagrams can take.
#[derive(Debug)]
pub(crate) struct AddressHandle(pub usize);

#[derive(Debug)]
pub(crate) struct QueuePair {
    pub handle: usize,
    pub number: u32,
    /// The most bytes that may be sent inline.
    pub inline: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    /// It takes receives at once, and sends once it is [connected](Device::connect).
    Connection,
    /// It is ready at once, and drops what lacks this key. A key's top bit must be clear.
    Datagrams { key: u32 },
}

/// Where a queue pair's receives are posted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Receives<'a> {
    Own { depth: usize },
    Shared(&'a SharedQueue),
}

/// The queue pair to make.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub service: Service,
    /// For sends and receives alike.
    pub completions: &'a CompletionQueue,
    /// A send holds its place until its completion, or a later one's, has been polled.
    pub sends: usize,
    pub receives: Receives<'a>,
    pub parts: usize,
}

/// Registered memory, with a key for this process and one for its peers.
#[derive(Debug)]
pub(crate) struct Registration {
    pub handle: usize,
    pub local: u32,
    pub remote: u32,
}

/// What is to be done with registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// It is only sent, so it may be read-only.
    Read,
    /// It is received into, and peers may write it.
    Write,
}

/// Which memory a device can use without pinning it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Paging {
    None,
    /// Any range.
    Explicit,
    /// Also the whole address space, as the range of `usize::MAX` bytes at 0.
    Implicit,
}

/// A run of bytes with the local key of its registration, laid out as `ibv_sge`. It is never empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Part {
    pub address: u64,
    pub len: u32,
    pub key: u32,
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Remote {
    pub address: u64,
    pub key: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Verb<'a> {
    Send,
    /// With an immediate, it uses up one of the peer's receives, and leaves its memory alone.
    Write(Remote),
    Datagram {
        to: &'a AddressHandle,
        number: u32,
        key: u32,
    },
}

/// What is posted to a send queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work<'a> {
    pub id: u64,
    pub verb: Verb<'a>,
    pub parts: &'a [Part],
    pub immediate: Option<u32>,
    /// Whether the bytes are copied during the call. Their keys are then ignored.
    pub is_inline: bool,
    /// Whether it has a completion even if it succeeds.
    pub is_signalled: bool,
}

/// Why work has failed. Its queue pair then fails all other work as `Flushed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The peer has not answered, however often it was asked.
    RetriesExhausted,
    Flushed,
    /// The library's words.
    Other(&'static str),
}

/// The end of a piece of work. After a fault, only `id` and `queue_pair` mean anything.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Done {
    pub id: u64,
    /// The number of the local one.
    pub queue_pair: u32,
    pub fault: Option<Fault>,
    /// For a receive, how many bytes were sent or written.
    pub len: usize,
    pub immediate: Option<u32>,
}

/// No call waits. To post to a full queue is an error, and to overrun a completion queue is fatal, so callers
/// count. A connection whose peer has no receive posted tries again for ever; a datagram is dropped.
pub(crate) trait Device: Send + Sync {
    fn traits(&self) -> &Traits;

    /// Fails, with the cause and the cure, unless the port is active.
    fn check_port(&self) -> io::Result<()>;

    /// A simulation has a clock of its own.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// Pins a range that is not empty, or with `on_demand` lets the device fault its pages in.
    ///
    /// # Safety
    /// The memory must be valid whenever work or a peer uses the keys.
    unsafe fn register(
        &self,
        start: usize,
        len: usize,
        access: Access,
        on_demand: bool,
    ) -> io::Result<Registration>;

    /// The device touches that memory no more.
    fn deregister(&self, registration: &Registration);

    fn paging(&self) -> Paging {
        Paging::None
    }

    /// Hints that part of a registration on demand is about to be used.
    fn prefetch(&self, _part: Part, _access: Access) {}

    fn completion_queue(&self, depth: usize) -> io::Result<CompletionQueue>;

    /// Its receives have one part.
    fn shared_queue(&self, depth: usize) -> io::Result<SharedQueue>;

    fn queue_pair(&self, shape: Shape<'_>) -> io::Result<QueuePair>;

    /// Joins a connection to the peer's queue pair `number`, which may then send. The two ends must be given the
    /// same `sequence`, of 24 bits, from which they count packets.
    fn connect(&self, pair: &QueuePair, route: Route, number: u32, sequence: u32) -> io::Result<()>;

    /// Whether the bytes of a write that comes in become visible in the order of their addresses. A card promises
    /// nothing of a pair that is not yet connected.
    fn lands_in_order(&self, pair: &QueuePair) -> bool;

    /// Drops its work. Completions that it has already made may still be polled, or may not.
    fn destroy(&self, pair: QueuePair);

    fn address_handle(&self, route: Route) -> io::Result<AddressHandle>;

    /// # Safety
    /// Unless they are inline, the parts must be left alone until the work has ended.
    unsafe fn post(&self, pair: &QueuePair, work: Work<'_>) -> io::Result<()>;

    /// # Safety
    /// The parts must be left alone until the completion.
    unsafe fn receive(&self, pair: &QueuePair, id: u64, parts: &[Part]) -> io::Result<()>;

    /// # Safety
    /// As for [`receive`](Self::receive).
    unsafe fn receive_shared(&self, queue: &SharedQueue, id: u64, part: Part) -> io::Result<()>;

    /// Adds a bounded batch of completions. Those of one send or receive queue come in order.
    fn poll(&self, queue: &CompletionQueue, done: &mut Vec<Done>) -> io::Result<()>;

    /// A descriptor that the next completion of any queue makes readable, if it was opened with one.
    fn arm(&self) -> Option<Arc<OwnedFd>> {
        None
    }
}
