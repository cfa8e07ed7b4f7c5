//! Which way a message's bytes go. Pure functions of what the two ends know.

use canele_base::Counter;
use canele_transports::Limits;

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
    /// The copy is faster.
    Faster,
}

impl Route {
    pub(crate) const ALL: [Self; 8] = [
        Self::Short,
        Self::Eager,
        Self::Iovec,
        Self::Copy(Cause::Sparse),
        Self::Copy(Cause::Small),
        Self::Copy(Cause::Unreachable),
        Self::Copy(Cause::Faster),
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

/// Where one end's bytes lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// On the host, in blocks long enough for an iovec.
    Dense { mean_block: usize },
    /// On the host, in shorter blocks.
    Sparse,
    /// Wholly or partly on a device.
    Device,
}

/// Whether the two ends can copy between their memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    No,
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

/// The least mean block for which the kernel's one copy beats the two overlapped copies of the pipeline.
const KERNEL_WINS_FROM: usize = 64 << 10;

/// The route of a message that goes without a rendezvous.
#[inline(always)]
pub(crate) fn eager(len: usize, limits: &Limits) -> Route {
    if len <= limits.short { Route::Short } else { Route::Eager }
}

/// The route of a rendezvous.
pub(crate) fn rendezvous(Facts { len, sender, receiver, reach, large_threshold }: Facts) -> Route {
    let mean_block = match (sender, receiver) {
        (End::Device, _) | (_, End::Device) => return Route::Staged,
        _ if len < large_threshold.max(1) => return Route::Copy(Cause::Small),
        (End::Dense { mean_block: one }, End::Dense { mean_block: other }) => one.min(other),
        _ => return Route::Copy(Cause::Sparse),
    };
    match reach {
        Reach::No => Route::Copy(Cause::Unreachable),
        Reach::WhereFaster if mean_block < KERNEL_WINS_FROM => Route::Copy(Cause::Faster),
        Reach::WhereFaster | Reach::Always => Route::Iovec,
    }
}

/// The size of the packets of a pipelined copy: small enough that the two ends overlap from early on,
/// large enough to hide the cost of a packet. `block_size` is `NMAD_DATA_COPY_BLOCKSIZE`.
pub(crate) fn slice(len: usize, grain: usize, block_size: usize, limits: &Limits) -> usize {
    let wanted = (len / 8).clamp(4 << 10, 32 << 10).next_multiple_of(64).next_multiple_of(grain);
    capped(wanted, block_size).min(limits.packet)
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
    fn each_set_of_facts_has_its_route() {
        use {Cause::*, End::Device, Reach::*, Route::*};
        const LARGE: usize = 64 << 20;
        let (whole, rows, sparse) =
            (End::Dense { mean_block: LARGE }, End::Dense { mean_block: 512 }, End::Sparse);
        for (len, sender, receiver, reach, route) in [
            (LARGE, Device, Device, Always, Staged),
            (LARGE, whole, Device, Always, Staged),
            (1, Device, sparse, No, Staged),
            (LARGE, whole, whole, WhereFaster, Iovec),
            (LARGE, whole, whole, No, Copy(Unreachable)),
            (LARGE, rows, whole, Always, Iovec),
            (LARGE, whole, rows, WhereFaster, Copy(Faster)),
            (LARGE, sparse, whole, Always, Copy(Sparse)),
            (LARGE, whole, sparse, Always, Copy(Sparse)),
            (4096, rows, rows, Always, Iovec),
            (4095, rows, rows, Always, Copy(Small)),
        ] {
            let facts = Facts { len, sender, receiver, reach, large_threshold: 4096 };
            assert_eq!(rendezvous(facts), route, "{facts:?}");
        }
    }

    #[test]
    fn pieces_obey_the_block_size_and_the_link() {
        let limits = Limits { short: 48, packet: 16 << 10, block: 128 << 10 };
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
