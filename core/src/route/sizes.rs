//! The sizes in which a route moves its bytes. Pure functions of a message and of its link's limits and costs.

use canele_datatype::Stores;
use canele_gpu::BLOCK;
use canele_transports::{Costs, Limits};

use super::{End, Facts, Place};

/// What a device could have copied in the time that each of its copies takes besides: 9 µs at 45 GB/s, on an H100.
const COPY_OVERHEAD: usize = 400 << 10;
/// A message of up to this length can stay in a core's own cache, beside its source.
pub(crate) const CACHED: usize = 512 << 10;
/// So many messages of an exchange, the faces of a box, may each have a block of one link.
pub(crate) const FACES: usize = 6;

/// What bears on whether a longer message in host memory is eager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Sparse,
    Run,
    /// Its sender has other work meanwhile, as in an exchange.
    OverlappedRun,
}

impl Form {
    /// Each at the place of its number.
    pub const ALL: [Self; 3] = [Self::Sparse, Self::Run, Self::OverlappedRun];
}

/// The longest such message that is better sent at once, given the [limit](Costs::eager) `of_link`. A rank that
/// `is_crowded` has no core of its own, and would wait for one at each step of a rendezvous.
pub(crate) fn eager_limit(form: Form, is_crowded: bool, limits: &Limits, of_link: usize) -> usize {
    match form {
        _ if limits.is_network => of_link << u32::from(is_crowded),
        _ if is_crowded => limits.packet,
        // Packing is slow, and a pipeline overlaps it with unpacking.
        Form::Sparse => 0,
        Form::Run => of_link,
        Form::OverlappedRun => limits.packet,
    }
}

/// The size of the packets of a pipelined copy: small enough that the two ends overlap from early on,
/// large enough to hide the cost of a packet. `block_size` is `NMAD_DATA_COPY_BLOCKSIZE`.
pub(crate) fn slice(
    len: usize,
    grain: usize,
    block_size: usize,
    stores: Stores,
    limits: &Limits,
    costs: Costs,
) -> usize {
    let wanted = if stores == Stores::Blind && !limits.is_network {
        // Each string move ends in a wait for its last lines.
        let dearer = Costs { packet: costs.packet.saturating_mul(4), ..costs };
        dearer.slice(len).min((len / 2).max(costs.worthwhile()))
    } else {
        costs.slice(len)
    };
    let wanted = wanted.min(limits.packet).next_multiple_of(4096);
    capped(grain.max(wanted - wanted % grain), block_size).min(limits.packet)
}

/// What a process writes to shared memory before it uses the same bytes again. A plain store is cheaper once the line
/// has left its reader's own cache. A blind one gains nothing from that, and is best kept within the writer's.
pub(crate) fn lap(stores: Stores) -> usize {
    if stores == Stores::Blind { 256 << 10 } else { 1 << 20 }
}

/// Whether a message is best written to lines that its sender has lately read: so while they can still be in its cache.
pub(crate) fn suits_shuttles(len: usize, stores: Stores) -> bool {
    stores != Stores::Streamed && len <= CACHED
}

/// Who fills the blocks of a staged message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filler {
    Host,
    Device,
    /// A device that has other messages to move too.
    DeviceInExchange,
}

/// The size of the chunks of a staged message. A device's copy takes microseconds to start, so they are large.
pub(crate) fn chunk(len: usize, filler: Filler, block_size: usize, limits: &Limits) -> usize {
    let wanted = match filler {
        // It shares a launch with the others.
        Filler::DeviceInExchange if len <= limits.block => len,
        // Each chunk has its overhead, and the first overlaps nothing. The sum is least near this many.
        Filler::Device | Filler::DeviceInExchange if !limits.is_network => {
            len.div_ceil((4 * len / COPY_OVERHEAD).isqrt().div_ceil(2).max(1))
        }
        _ => (len / 4).clamp(64 << 10, CACHED),
    };
    capped(wanted.next_multiple_of(256), block_size).min(limits.block)
}

/// How a message crosses a fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    /// Whether each end gives the network its own memory, and not a block.
    pub sender_lies: bool,
    pub receiver_lies: bool,
    /// Whether pieces must suit blocks.
    pub is_chunked: bool,
    /// The sender's runs are likely to end at the multiples of this.
    run: usize,
    /// The size of the first chunk, and that to which they grow.
    first_chunk: usize,
    chunk: usize,
}

impl Cut {
    /// An end lies if it is dense, unless its runs would have the other end pack in crumbs.
    /// `block_size` is `NMAD_DATA_COPY_BLOCKSIZE`. In an exchange between devices, a message that fits a block is one
    /// chunk, which shares its launches with the others.
    pub fn new(facts: &Facts, block_size: usize, is_exchange: bool) -> Self {
        let Facts { len, sender, receiver, costs, .. } = *facts;
        let is_worth_crumbs = sender.is_dense && receiver.is_dense && facts.places() != [Place::Host; 2];
        let lies =
            |end: End| end.is_dense && (is_worth_crumbs || facts.run(end) >= facts.long_run().min(len));
        let (sender_lies, receiver_lies) = (lies(sender), lies(receiver));
        let chunk = costs.slice(len).next_multiple_of(4096).min(BLOCK);
        let (first_chunk, chunk) =
            if is_exchange && len <= BLOCK { (BLOCK, BLOCK) } else { (costs.worthwhile() / 2, chunk) };
        let (is_chunked, chunk) = (!(sender_lies && receiver_lies), capped(chunk, block_size));
        Self { sender_lies, receiver_lies, is_chunked, run: facts.run(sender), first_chunk, chunk }
    }

    /// Through blocks at both ends, which suits any memory.
    pub fn packed(self) -> Self {
        Self { sender_lies: false, receiver_lies: false, is_chunked: true, ..self }
    }

    /// The longest piece that may begin at `offset`. Chunks grow, so that the wire starts early and each later
    /// copy hides behind the write before it.
    pub fn piece(&self, offset: usize) -> usize {
        let run = if self.sender_lies { self.run - offset % self.run } else { usize::MAX };
        let chunk = (self.first_chunk + offset / 2).next_multiple_of(4096).min(self.chunk);
        if self.is_chunked { run.min(chunk) } else { run }
    }
}

pub(crate) fn capped(size: usize, block_size: usize) -> usize {
    if block_size == 0 { size } else { size.min(block_size) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::route::tests::{FABRIC, LARGE, dense, packed};

    fn cut(sender: End, receiver: End) -> Cut {
        Cut::new(
            &Facts {
                len: LARGE,
                sender,
                receiver,
                reach: FABRIC,
                costs: Costs::FABRIC,
                large_threshold: 4096,
                stores: Stores::Plain,
            },
            0,
            false,
        )
    }

    #[test]
    fn a_dense_end_lies_unless_the_other_would_pack_in_crumbs() {
        let [whole, planes, rows] = [LARGE, 64 << 10, 4096].map(|len| dense(Place::OpenDevice, len));
        let (sparse, host_rows) = (packed(Place::OpenDevice), dense(Place::Host, 4096));
        for (sender, receiver, expected) in [
            (whole, whole, (LARGE / 2, true, true)),
            (rows, whole, (4096, true, true)),
            (whole, rows, (LARGE / 2, true, true)),
            (whole, sparse, (BLOCK, true, false)),
            (planes, sparse, (64 << 10, true, false)),
            (rows, sparse, (BLOCK, false, false)),
            (sparse, whole, (BLOCK, false, true)),
            (sparse, rows, (BLOCK, false, false)),
            (host_rows, host_rows, (BLOCK, false, false)),
        ] {
            let cut = cut(sender, receiver);
            assert_eq!((cut.piece(LARGE / 2), cut.sender_lies, cut.receiver_lies), expected, "{cut:?}");
        }
    }

    #[test]
    fn chunks_grow_to_a_block() {
        let (cut, mut offset) = (cut(packed(Place::Device), packed(Place::Host)), 0);
        let sizes = [(); 11].map(|()| {
            let piece = cut.piece(offset);
            offset += piece;
            piece >> 10
        });
        assert_eq!(sizes, [32, 48, 72, 108, 164, 244, 368, 552, 828, 1024, 1024]);
    }

    #[test]
    fn a_device_stages_longer_chunks_than_the_cpu_and_whole_messages_in_an_exchange() {
        let limits = Limits { block: 2 << 20, ..Limits::default() };
        let chunks = |filler| [256, 1024, 2048, 65536].map(|kib| chunk(kib << 10, filler, 0, &limits) >> 10);
        assert_eq!(chunks(Filler::Host), [64, 256, 512, 512]);
        assert_eq!(chunks(Filler::Device), [256, 512, 1024, 2048]);
        assert_eq!(chunks(Filler::DeviceInExchange), [256, 1024, 2048, 2048]);
    }

    #[test]
    fn the_eager_limit_follows_the_form_the_link_and_the_cores() {
        let kib = |is_network, is_crowded, costs: Costs| {
            let limits = Limits { packet: 64 << 10, is_network, ..Limits::default() };
            Form::ALL.map(|form| eager_limit(form, is_crowded, &limits, costs.eager()) >> 10)
        };
        assert_eq!(kib(false, false, Costs::SHARED_MEMORY), [0, 32, 64]);
        assert_eq!(kib(false, true, Costs::SHARED_MEMORY), [64; 3]);
        assert_eq!(
            [false, true].map(|is_crowded| kib(true, is_crowded, Costs::SOCKET)),
            [[128; 3], [256; 3]]
        );
    }

    #[test]
    fn pieces_obey_the_block_size_and_the_link() {
        let limits = Limits { packet: 16 << 10, block: 128 << 10, ..Limits::default() };
        assert_eq!(
            [0, 1000, 4 << 20].map(|most| slice(
                1 << 30,
                1,
                most,
                Stores::Plain,
                &limits,
                Costs::SHARED_MEMORY
            )),
            [16 << 10, 1000, 16 << 10]
        );
        assert_eq!(
            [0, 1000, 4 << 20].map(|most| chunk(1 << 30, Filler::Device, most, &limits)),
            [128 << 10, 1000, 128 << 10]
        );
        assert_eq!(slice(20_000, 3000, 0, Stores::Plain, &limits, Costs::SHARED_MEMORY) % 3000, 0);
    }
}
