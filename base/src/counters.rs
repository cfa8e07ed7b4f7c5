//! Counts of what a process did, which `PUK_PROFILE` prints at the end.

use std::ops::{AddAssign, Index, IndexMut};

macro_rules! counters {
    ($(#[doc = $meaning:literal] $variant:ident = $name:literal,)*) => {
        /// Something that is counted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $(#[doc = $meaning] $variant,)*
        }

        impl Counter {
            /// Every counter.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that `PUK_PROFILE` matches.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What it counts.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning.trim(),)* }
            }
        }
    };
}

counters! {
    /// Messages sent in the cache line of their header.
    Short = "nm_route.short",
    /// Messages sent in one packet, without waiting for the receiver.
    Eager = "nm_route.eager",
    /// Rendezvous received block by block, straight from the sender's memory.
    Iovec = "nm_route.iovec",
    /// Rendezvous received by a pipelined copy.
    Copy = "nm_route.copy",
    /// Rendezvous received through pinned blocks, since an end is on a device.
    Staged = "nm_route.staged",
    /// Rendezvous received from device to device, within a machine.
    Ipc = "nm_route.ipc",
    /// Those of them that this rank could not lend or copy, and that were staged after all.
    IpcRefusals = "nm_gpu.ipc_refusals",
    /// Rendezvous received by GPU Direct: an end is on a device, and the network takes its bytes from there.
    Direct = "nm_route.direct",
    /// Messages offered by rendezvous.
    Rendezvous = "nm_core.rendezvous",
    /// Small messages offered by rendezvous for want of credit.
    OutOfCredit = "nm_core.out_of_credit",
    /// Messages that arrived before their receive.
    Unexpected = "nm_core.unexpected",
    /// Records that shared a packet with others (strategy `aggreg`).
    Aggregated = "nm_core.aggregated",
    /// Blocks sent by the pipelined copy.
    CopyBlocks = "nm_core.copy_blocks",
    /// Blocks of device data that passed through host memory.
    StagedBlocks = "nm_core.staged_blocks",
    /// Blocks packed or unpacked on a device for GPU Direct.
    DeviceBlocks = "nm_core.device_blocks",
    /// Times that a network refused some memory, which then went through a block.
    Refusals = "nm_core.refusals",
    /// Rounds of collectives that went by a [board](collectives.md#boards), with no message.
    BoardRounds = "nm_core.board_rounds",
    /// Messages of multicasts that this rank has sent, as their root or as a relay.
    MulticastSends = "nm_mcast.sends",
    /// The hops by which multicasts have reached this rank, added up.
    MulticastDepth = "nm_mcast.depth",
    /// Times that a wait went to sleep.
    Sleeps = "nm_core.sleeps",
    /// The most bytes of the process that have been resident at once.
    PeakMemory = "nm_core.max_mem",
    /// Rounds in which [background progress](progress.md) found work.
    BackgroundRounds = "nm_core.background_rounds",
    /// Sends from device or managed memory.
    DeviceSends = "nm_gpu.sends",
    /// Receives into device or managed memory.
    DeviceReceives = "nm_gpu.receives",
    /// Kernels that have reduced data on a device.
    DeviceReductions = "nm_gpu.reductions",
    /// Registrations of the program's host memory with a network.
    Registrations = "nm_rcache.registrations",
    /// Uses of the program's host memory that needed no new registration.
    RegistrationHits = "nm_rcache.hits",
    /// Cached registrations that were ended because their memory had gone.
    Invalidations = "nm_rcache.invalidations",
    /// Cached registrations that were ended to make room.
    Evictions = "nm_rcache.evictions",
    /// Bytes copied straight between buffers of this process.
    SelfBytes = "nm_drv.self.bytes",
    /// Bytes copied by cross-memory attach.
    CmaBytes = "nm_drv.cma.bytes",
    /// Times that the kernel refused cross-memory attach.
    CmaRefusals = "nm_drv.cma.refusals",
    /// Bytes received from the present peers of `tcp`, `tcp_posix`, `local` and `control`.
    SocketBytes = "nm_drv.socket.bytes",
    /// Packets sent as reliable datagrams.
    IbDatagramPackets = "nm_drv.ib.datagram.packets",
    /// Packets sent over a connection, to the peer's shared queue.
    IbConnectionPackets = "nm_drv.ib.connection.packets",
    /// Packets written to a ring.
    IbRingPackets = "nm_drv.ib.ring.packets",
    /// Long transfers sent as one RDMA write.
    IbWrites = "nm_drv.ib.connection.writes",
    /// Long transfers sent by `sendrecv`.
    IbSendRecvs = "nm_drv.ib.connection.sendrecvs",
    /// Bytes of long transfers that datagrams brought straight to their place.
    IbInPlaceBytes = "nm_drv.ib.datagram.in_place",
    /// Bytes that were meant to come in that way, and had to be copied.
    IbMissedBytes = "nm_drv.ib.datagram.missed",
    /// Reliable datagrams that were sent again.
    IbRepeats = "nm_drv.ib.datagram.repeats",
    /// Puts that found a peer's portal disabled by flow control, and were made again.
    PortalsRefusals = "nm_drv.portals4.refusals",
}

/// The value of every counter.
#[derive(Clone, Debug)]
pub struct Counters([u64; Counter::ALL.len()]);

impl Default for Counters {
    fn default() -> Self {
        Self([0; Counter::ALL.len()])
    }
}

impl Counters {
    /// The counters whose names match `patterns`: globs with `*` and `?`, separated by `;`.
    pub fn matching<'a>(&'a self, patterns: &'a str) -> impl Iterator<Item = (Counter, u64)> + 'a {
        let wanted = |name: &str| patterns.split(';').any(|glob| matches(glob.trim(), name));
        Counter::ALL.iter().filter(move |each| wanted(each.name())).map(|&each| (each, self[each]))
    }
}

impl AddAssign<&Self> for Counters {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, value)| *sum += value);
    }
}

impl Index<Counter> for Counters {
    type Output = u64;

    #[inline]
    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counters {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}

/// Whether `name` fits a pattern with `*` and `?`.
pub fn matches(glob: &str, name: &str) -> bool {
    // `reached[n]`: the glob so far can match the first `n` bytes of the name.
    let mut reached = vec![false; name.len() + 1];
    reached[0] = true;
    for symbol in glob.bytes() {
        if symbol == b'*' {
            (1..reached.len()).for_each(|n| reached[n] |= reached[n - 1]);
        } else {
            for (n, letter) in name.bytes().enumerate().rev() {
                reached[n + 1] = reached[n] && (symbol == b'?' || symbol == letter);
            }
            reached[0] = false;
        }
    }
    reached[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(patterns: &str) -> Vec<Counter> {
        Counters::default().matching(patterns).map(|(counter, _)| counter).collect()
    }

    #[test]
    fn patterns_select_counters_by_name() {
        assert_eq!(selected("*"), Counter::ALL);
        assert_eq!(
            selected("nm_drv.c?a.*;*.short"),
            [Counter::Short, Counter::CmaBytes, Counter::CmaRefusals]
        );
        assert_eq!(selected("nm_route"), []);
        assert_eq!(selected(""), []);
    }
}
