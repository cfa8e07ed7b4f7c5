//! Which way a message's bytes go. Pure functions of what the two ends know.

mod sizes;

use canele_base::Counter;
use canele_datatype::Stores;
use canele_transports::{Costs, Limits};
pub(crate) use sizes::*;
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
    /// Through pinned blocks, which a device fills or drains.
    Staged,
    /// By GPU Direct: the network reads or writes a device's memory.
    Direct,
    /// From device to device, through a mapping of the other process's memory.
    Ipc,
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
    pub(crate) const ALL: [Self; 11] = [
        Self::Short,
        Self::Eager,
        Self::Iovec,
        Self::Copy(Cause::Sparse),
        Self::Copy(Cause::Small),
        Self::Copy(Cause::Unreachable),
        Self::Copy(Cause::Faster),
        Self::Copy(Cause::Network),
        Self::Staged,
        Self::Direct,
        Self::Ipc,
    ];

    #[inline(always)]
    pub(crate) fn counter(self) -> Counter {
        match self {
            Self::Short => Counter::Short,
            Self::Eager => Counter::Eager,
            Self::Iovec => Counter::Iovec,
            Self::Copy(_) => Counter::Copy,
            Self::Staged => Counter::Staged,
            Self::Direct => Counter::Direct,
            Self::Ipc => Counter::Ipc,
        }
    }
}

/// A route, and how its sender writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Way {
    pub route: Route,
    pub stores: Stores,
}

impl From<Route> for Way {
    fn from(route: Route) -> Self {
        Self { route, stores: Stores::Plain }
    }
}

/// Where one end's bytes lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct End {
    pub place: Place,
    /// Whether its blocks are long enough to go as they lie, and may.
    pub is_dense: bool,
    pub mean_block: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Host,
    /// Wholly or partly on a device, out of the link's reach.
    Device,
    /// On a device whose memory the link takes.
    OpenDevice,
    /// On a device of the other end's machine. It is dense if it can be lent.
    NearDevice,
}

/// Whether the two ends can copy between their memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    No,
    /// They cannot, since a network is between them.
    Network,
    /// A network is between them that takes memory where it lies, so many blocks at a time.
    Fabric {
        span_limit: usize,
    },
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
    pub costs: Costs,
    pub large_threshold: usize,
    /// Those to try first.
    pub stores: Stores,
}

impl Facts {
    pub fn is_by_fabric(&self) -> bool {
        matches!(self.reach, Reach::Fabric { .. })
    }

    /// On the route `ipc`, the end with the longer blocks lends them, since they cross the slower path.
    pub fn sender_lends(&self) -> bool {
        let Self { sender, receiver, .. } = self;
        (sender.is_dense, sender.mean_block.min(self.len))
            >= (receiver.is_dense, receiver.mean_block.min(self.len))
    }

    /// How much of `end` one transfer can be expected to take as it lies.
    fn run(&self, end: End) -> usize {
        let span_limit = if let Reach::Fabric { span_limit } = self.reach { span_limit } else { 1 };
        end.mean_block.saturating_mul(span_limit).min(self.len)
    }

    /// A run of this length is worth a transfer of its own on a fabric, whatever the other end must then do. However
    /// dear a transfer is, a run that would fill a packet is no cheaper in one.
    fn long_run(&self) -> usize {
        self.costs.worthwhile().min(64 << 10)
    }

    fn places(&self) -> [Place; 2] {
        [self.sender.place, self.receiver.place]
    }

    /// Of the end whose blocks are shorter.
    pub fn mean_block(&self) -> usize {
        self.sender.mean_block.min(self.receiver.mean_block)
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
    let (places, is_dense) = (facts.places(), facts.sender.is_dense && facts.receiver.is_dense);
    let cause = match facts.reach {
        _ if places == [Place::NearDevice; 2] && (facts.sender.is_dense || facts.receiver.is_dense) => {
            return only(Route::Ipc);
        }
        _ if places.contains(&Place::Device) || places.contains(&Place::NearDevice) => {
            return only(Route::Staged);
        }
        _ if places.contains(&Place::OpenDevice) => return only(Route::Direct),
        Reach::Fabric { .. }
            if is_dense && facts.run(facts.sender).min(facts.run(facts.receiver)) >= facts.long_run() =>
        {
            return only(Route::Iovec);
        }
        Reach::Network | Reach::Fabric { .. } => return only(Route::Copy(Cause::Network)),
        _ if facts.len < facts.large_threshold.max(1) => Cause::Small,
        _ if !is_dense => Cause::Sparse,
        Reach::No => Cause::Unreachable,
        Reach::WhereFaster => Cause::Faster,
        Reach::Always => return only(Route::Iovec),
    };
    let copy = |stores| Way { route: Route::Copy(cause), stores };
    let mut ways = SmallVec::from_iter([copy(facts.stores)]);
    if facts.len >= CONTESTED_FROM {
        ways.extend(Stores::ALL.into_iter().filter(|&stores| stores != facts.stores).map(copy));
        if cause == Cause::Faster && facts.mean_block() >= CONTESTED_FROM {
            ways.push(Route::Iovec.into());
        }
    }
    ways
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) const LARGE: usize = 64 << 20;
    pub(super) const FABRIC: Reach = Reach::Fabric { span_limit: 1 };

    pub(super) fn dense(place: Place, mean_block: usize) -> End {
        End { place, is_dense: true, mean_block }
    }

    pub(super) fn packed(place: Place) -> End {
        End { place, is_dense: false, mean_block: 8 }
    }

    #[test]
    fn each_set_of_facts_has_its_ways() {
        use {Cause::*, Reach::*, Route::*};
        let [whole, rows] = [LARGE, 512].map(|mean_block| dense(Place::Host, mean_block));
        let [sparse, device, open] = [Place::Host, Place::Device, Place::OpenDevice].map(packed);
        let (near, lent) = (packed(Place::NearDevice), dense(Place::NearDevice, LARGE));
        let one = |route: Route| vec![Way::from(route)];
        let copies = |cause| Stores::ALL.map(|stores| Way { route: Copy(cause), stores }).to_vec();
        for (len, sender, receiver, reach, ways) in [
            (LARGE, device, device, Always, one(Staged)),
            (LARGE, whole, device, Always, one(Staged)),
            (1, device, sparse, No, one(Staged)),
            (LARGE, lent, near, No, one(Ipc)),
            (LARGE, near, lent, WhereFaster, one(Ipc)),
            (LARGE, near, near, WhereFaster, one(Staged)),
            (LARGE, lent, device, WhereFaster, one(Staged)),
            (LARGE, whole, lent, Always, one(Staged)),
            (LARGE, open, open, FABRIC, one(Direct)),
            (LARGE, sparse, open, FABRIC, one(Direct)),
            (LARGE, open, device, FABRIC, one(Staged)),
            (LARGE, whole, whole, FABRIC, one(Iovec)),
            (LARGE, whole, rows, Fabric { span_limit: 128 }, one(Iovec)),
            (LARGE, whole, rows, FABRIC, one(Copy(Cause::Network))),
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
            let facts = Facts {
                len,
                sender,
                receiver,
                reach,
                costs: Costs::FABRIC,
                large_threshold: 4096,
                stores: Stores::Plain,
            };
            assert_eq!(rendezvous(&facts).to_vec(), ways, "{facts:?}");
        }
    }

    #[test]
    fn a_message_is_short_while_it_fits_beside_its_header() {
        let limits = Limits { short: 48, ..Limits::default() };
        assert_eq!([48, 49].map(|len| eager(len, &limits)), [Route::Short, Route::Eager]);
    }
}
