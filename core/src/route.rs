//! Which way a message's bytes go. Pure functions of what the two ends know.

use canele_base::Counter;
use canele_transports::Limits;
use smallvec::SmallVec;

use crate::race::MOST_WAYS;

/// The way that a message's bytes go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// In the cache line of the header.
    #[default]
    Short,
    /// In one packet, without waiting for the receiver.
    Eager,
    /// Block by block, straight from one process's memory to the other's.
    Iovec,
    /// Packed into a stream of packets, which the receiver unpacks meanwhile.
    Copy(Cause),
    /// Through the link's pinned blocks, which a device fills or drains.
    Staged,
}

/// Why a message is copied, and does not go by iovec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// An end's blocks are under `NMAD_DATA_IOV_THRESHOLD`.
    Sparse,
    /// It is under `NMAD_DATA_LARGE_THRESHOLD`.
    Small,
    /// No driver reaches the other end's memory.
    Unreachable,
    /// It could go by iovec, but that is not faster.
    Faster,
    /// The other end is reached by a network, which takes it as a stream.
    Network,
}

impl Route {
    pub(crate) const ALL: [Self; 9] = [
        Self::Short,
        Self::Eager,
        Self::Iovec,
        Self::Copy(Cause::Sparse),
        Self::Copy(Cause::Small),
        Self::Copy(Cause::Unreachable),
        Self::Copy(Cause::Faster),
        Self::Copy(Cause::Network),
        Self::Staged,
    ];

    #[inline(always)]
    pub(crate) fn counter(self) -> Counter {
        match self {
            Self::Short => Counter::Short,
            Self::Eager => Counter::Eager,
            Self::Iovec => Counter::Iovec,
            Self::Copy(_) => Counter::Copy,
            Self::Staged => Counter::Staged,
        }
    }
}

/// A route, and how its sender writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Way {
    pub route: Route,
    pub stores: Stores,
}

/// Where the sender of a pipelined copy leaves its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stores {
    /// In its cache, which suits a receiver nearby.
    Cached,
    /// In memory, which suits a receiver on another die.
    Streamed,
}

impl From<Route> for Way {
    fn from(route: Route) -> Self {
        Self { route, stores: Stores::Cached }
    }
}

/// Where one end's bytes lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// On the host, in blocks long enough for an iovec.
    Dense { mean_block: usize },
    /// On the host, in shorter blocks.
    Sparse { mean_block: usize },
    /// Wholly or partly on a device.
    Device,
}

impl End {
    fn mean_block(self) -> usize {
        match self {
            Self::Dense { mean_block } | Self::Sparse { mean_block } => mean_block,
            Self::Device => usize::MAX,
        }
    }
}

/// Whether the two ends can copy between their memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    No,
    /// They cannot, since a network is between them.
    Network,
    /// They can, and should where it is faster.
    WhereFaster,
    /// They can, and should: they are one process, or `NMAD_SHM_CMA=1`.
    Always,
}

/// What the receiver of a rendezvous knows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub len: usize,
    pub sender: End,
    pub receiver: End,
    pub reach: Reach,
    pub large_threshold: usize,
}

impl Facts {
    /// Of the end whose blocks are shorter.
    pub fn mean_block(&self) -> usize {
        self.sender.mean_block().min(self.receiver.mean_block())
    }
}

/// The least message, and the least mean block, for which a system call or a trip through memory can pay.
const CONTESTED_FROM: usize = 16 << 10;

/// The route of a message that goes without a rendezvous.
#[inline(always)]
pub(crate) fn eager(len: usize, limits: &Limits) -> Route {
    if len <= limits.short { Route::Short } else { Route::Eager }
}

/// The ways that suit a rendezvous, the likeliest first. Where there are several, [timing](crate::race) decides.
pub(crate) fn rendezvous(facts: &Facts) -> SmallVec<[Way; MOST_WAYS]> {
    let only = |route: Route| SmallVec::from_iter([route.into()]);
    let cause = match (facts.sender, facts.receiver, facts.reach) {
        (End::Device, ..) | (_, End::Device, _) => return only(Route::Staged),
        (.., Reach::Network) => return only(Route::Copy(Cause::Network)),
        _ if facts.len < facts.large_threshold.max(1) => Cause::Small,
        (End::Sparse { .. }, ..) | (_, End::Sparse { .. }, _) => Cause::Sparse,
        (.., Reach::No) => Cause::Unreachable,
        (.., Reach::WhereFaster) => Cause::Faster,
        (.., Reach::Always) => return only(Route::Iovec),
    };
    let mut ways = only(Route::Copy(cause));
    if facts.len >= CONTESTED_FROM {
        ways.push(Way { route: Route::Copy(cause), stores: Stores::Streamed });
        if cause == Cause::Faster && facts.mean_block() >= CONTESTED_FROM {
            ways.push(Route::Iovec.into());
        }
    }
    ways
}

/// The size of the packets of a pipelined copy: small enough that the two ends overlap from early on,
/// large enough to hide the cost of a packet. `block_size` is `NMAD_DATA_COPY_BLOCKSIZE`.
pub(crate) fn slice(len: usize, grain: usize, block_size: usize, limits: &Limits) -> usize {
    let wanted = match limits.is_network {
        true => (len / 4).clamp(64 << 10, limits.packet),
        false => (len / 4).clamp(4 << 10, 32 << 10),
    };
    let wanted = wanted.next_multiple_of(64);
    capped(grain.max(wanted - wanted % grain), block_size).min(limits.packet)
}

/// The size of the chunks of a staged message. A device's copy takes microseconds to start, so they are large.
pub(crate) fn chunk(len: usize, block_size: usize, limits: &Limits) -> usize {
    capped((len / 4).max(64 << 10).next_multiple_of(256), block_size).min(limits.block)
}

fn capped(size: usize, block_size: usize) -> usize {
    if block_size == 0 { size } else { size.min(block_size) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_of_facts_has_its_ways() {
        use {Cause::*, End::Device, Reach::*, Route::*};
        const LARGE: usize = 64 << 20;
        let [whole, rows] = [LARGE, 512].map(|mean_block| End::Dense { mean_block });
        let sparse = End::Sparse { mean_block: 8 };
        let one = |route: Route| vec![Way::from(route)];
        let copies = |cause| vec![Copy(cause).into(), Way { route: Copy(cause), stores: Stores::Streamed }];
        for (len, sender, receiver, reach, ways) in [
            (LARGE, Device, Device, Always, one(Staged)),
            (LARGE, whole, Device, Always, one(Staged)),
            (1, Device, sparse, No, one(Staged)),
            (LARGE, whole, whole, WhereFaster, [copies(Faster), one(Iovec)].concat()),
            (LARGE, whole, sparse, Reach::Network, one(Copy(Cause::Network))),
            (8192, whole, whole, WhereFaster, one(Copy(Faster))),
            (LARGE, whole, whole, No, copies(Unreachable)),
            (LARGE, rows, whole, Always, one(Iovec)),
            (LARGE, whole, rows, WhereFaster, copies(Faster)),
            (LARGE, sparse, whole, Always, copies(Sparse)),
            (LARGE, whole, sparse, Always, copies(Sparse)),
            (4096, rows, rows, Always, one(Iovec)),
            (4095, rows, rows, Always, one(Copy(Small))),
        ] {
            let facts = Facts { len, sender, receiver, reach, large_threshold: 4096 };
            assert_eq!(rendezvous(&facts).to_vec(), ways, "{facts:?}");
        }
    }

    #[test]
    fn pieces_obey_the_block_size_and_the_link() {
        let limits = Limits { short: 48, packet: 16 << 10, block: 128 << 10, ..Limits::default() };
        assert_eq!([48, 49].map(|len| eager(len, &limits)), [Route::Short, Route::Eager]);
        assert_eq!(
            [0, 1000, 4 << 20].map(|most| slice(1 << 30, 1, most, &limits)),
            [16 << 10, 1000, 16 << 10]
        );
        assert_eq!(
            [0, 1000, 4 << 20].map(|most| chunk(1 << 30, most, &limits)),
            [128 << 10, 1000, 128 << 10]
        );
        assert_eq!(slice(20_000, 3000, 0, &limits) % 3000, 0);
    }
}
