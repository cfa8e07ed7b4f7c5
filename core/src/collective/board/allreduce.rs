//! An allreduce on a board. It combines the operands in the order that messages would, and so gives the same bits.

use std::ops::Range;

use canele_base::Result;
use canele_gpu::Residence;

use super::{NOTE, Sitting, TRAY};
use crate::buffer::{Buffer, HostBuffer};
use crate::collective::algorithm::{EAGER, Reduction, Staging};
use crate::collective::operator::Combiner;
use crate::collective::scratch::Scratch;

pub(in crate::collective) struct Allreduce<'a> {
    pub sitting: Sitting<'a>,
    pub reduction: Reduction,
    pub combiner: &'a Combiner<'a>,
    pub spare: &'a mut Scratch,
}

impl Sitting<'_> {
    #[inline(always)]
    pub fn has_room_for(&self, reduction: Reduction) -> bool {
        self.board.has_trays || reduction.bytes() <= NOTE as u64
    }
}

impl Allreduce<'_> {
    /// In place, `input` is `output`.
    #[inline(always)]
    pub fn run(mut self, input: Buffer<'_>, output: Buffer<'_>, scratch: &mut Scratch) -> Result<()> {
        if self.sitting.runtime.has_gpu_support || self.reduction.staging != Staging::None {
            self.by_scratch(input, output, scratch)
        } else {
            self.on_host(input, output)
        }
    }

    /// For buffers that may be sparse, or on a device.
    #[inline(never)]
    fn by_scratch(mut self, input: Buffer<'_>, output: Buffer<'_>, scratch: &mut Scratch) -> Result<()> {
        let (runtime, team, len) = (self.sitting.runtime, self.sitting.team, input.len());
        let (input, output) = (team.mark(input), team.mark(output));
        // A buffer that is refused here is refused again by its copy.
        let residence = runtime.lock().residence(&[output]).unwrap_or(Residence::UNKNOWN);
        let output = output.within(&residence);
        let input = if self.reduction.in_place { output } else { input };
        // SAFETY: it has `len` bytes, and does not outlive this call.
        let packed = unsafe { scratch.reserve(len) }.map(|room| Buffer::bytes(room, len).on_host());
        match packed.and_then(|packed| runtime.copy(input, packed).map(|_| packed)) {
            Ok(packed) => self.on_host(packed, packed).and_then(|()| runtime.copy(packed, output).map(drop)),
            Err(error) => self.sitting.meet_after(Err(error), len),
        }
    }

    /// Both are plain bytes on the host.
    #[inline(always)]
    fn on_host(&mut self, input: Buffer<'_>, output: Buffer<'_>) -> Result<()> {
        let most = if self.sitting.board.size == 2 { EAGER as usize } else { NOTE };
        if input.len() <= most { self.whole(input, output) } else { self.in_pieces(input, output) }
    }

    /// One round, after which every member reduces all the data.
    #[inline(always)]
    fn whole(&mut self, input: Buffer<'_>, output: Buffer<'_>) -> Result<()> {
        let (me, len, round) = (self.sitting.team.index(), input.len(), self.sitting.board.round + 1);
        let (last, is_in_place) = (self.sitting.board.size - 1, input.address() == output.address());
        copy(input, self.sitting.board.parcel(me, round, len));
        self.sitting.post(len);
        let mut input = Ok(input);
        if me != last && is_in_place {
            // SAFETY: it has `len` bytes, and does not outlive this call.
            input = unsafe { self.sitting.board.aside.reserve(len) }
                .map(|room| Buffer::bytes(room, len).on_host());
            input.iter().for_each(|&aside| copy(output, aside));
        } else if me == last && !is_in_place {
            input.iter().for_each(|&input| copy(input, output));
        }
        let input = self.sitting.await_others(len).and(input)?;

        let operand =
            |member| if member == me { input } else { self.sitting.board.parcel(member, round, len) };
        if me != last {
            copy(operand(last), output);
        }
        (0..last).rev().try_for_each(|member| self.combiner.apply(operand(member), output, self.spare))
    }

    /// Each member reduces one piece of each segment. In one round it gives the others their pieces of its operand,
    /// each in a slot of its tray. By the next, they have reduced them, and it gives them those of the next segment.
    #[inline(never)]
    fn in_pieces(&mut self, input: Buffer<'_>, output: Buffer<'_>) -> Result<()> {
        let (me, size, stores) =
            (self.sitting.team.index(), self.sitting.board.size, self.sitting.board.stores);
        let (cut, others) = (Cut::new(self.reduction, size), (me + 1..size).chain(0..me));
        // The member whose slot a piece is reduced into. The operator is predefined, so the last two may change places.
        let seed = |reducer| if reducer == size - 1 { size - 2 } else { size - 1 };
        let mut reduced = Ok(());
        for segment in 0..=cut.segments {
            let round = self.sitting.board.round + 1;
            for member in others.clone().filter(|_| segment < cut.segments) {
                let piece = input.elements(cut.piece(segment, member));
                let slot = self.sitting.board.in_tray(me, round, cut.slot(member), piece.len());
                HostBuffer::new(piece).pack_to(stores, 0, slot, &mut self.sitting.board.packer);
            }
            self.sitting.meet_after(std::mem::replace(&mut reduced, Ok(())), input.len())?;

            let board = &*self.sitting.board;
            if segment < cut.segments {
                let [own, result] = [input, output].map(|all| all.elements(cut.piece(segment, me)));
                let slot = |member| board.in_tray(member, round, cut.slot(me), own.len());
                let operands = (0..size).rev().filter(|&member| member != seed(me));
                let (sum, mut operands) =
                    (slot(seed(me)), operands.map(|it| if it == me { own } else { slot(it) }));
                reduced = operands.try_for_each(|operand| self.combiner.apply(operand, sum, self.spare));
                copy(sum, result);
            }
            for member in others.clone().filter(|_| segment > 0) {
                let piece = output.elements(cut.piece(segment - 1, member));
                copy(board.in_tray(seed(member), round - 1, cut.slot(member), piece.len()), piece);
            }
        }
        Ok(())
    }
}

/// How data is cut into segments, and each of those into a piece for every member.
struct Cut {
    len: usize,
    size: usize,
    segments: usize,
    /// The bytes in a piece: whole elements. The last pieces may have fewer, or none.
    piece: usize,
}

impl Cut {
    fn new(Reduction { count, element, .. }: Reduction, size: u32) -> Self {
        let (count, element, size) = (count as usize, element as usize, size as usize);
        let room = TRAY / size / Scratch::ALIGNMENT * Scratch::ALIGNMENT / element;
        let segments = count.div_ceil(size * room);
        Self { len: count * element, size, segments, piece: count.div_ceil(segments * size) * element }
    }

    fn piece(&self, segment: usize, member: u32) -> Range<usize> {
        let start = (segment * self.size + member as usize) * self.piece;
        start.min(self.len)..self.len.min(start + self.piece)
    }

    /// Where a member's piece lies in any tray.
    fn slot(&self, member: u32) -> usize {
        member as usize * self.piece.next_multiple_of(Scratch::ALIGNMENT)
    }
}

#[inline(always)]
fn copy(from: Buffer<'_>, to: Buffer<'_>) {
    HostBuffer::new(from).copy_to(HostBuffer::new(to), from.len());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_make_up_the_data_and_fit_their_tray() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (size, element) = (rng.u32(2..=32), rng.u64(1..=1024) >> rng.u32(0..8) | 1);
            let count = rng.u64(1..(4 << 20) / element) >> rng.u32(0..12) | 1;
            let reduction =
                Reduction { count, element, commutative: true, in_place: false, staging: Staging::None };
            let (cut, mut end) = (Cut::new(reduction, size), 0);
            for (segment, member) in
                (0..cut.segments).flat_map(|segment| (0..size).map(move |it| (segment, it)))
            {
                let piece = cut.piece(segment, member);
                assert!(piece.start == end && piece.len().is_multiple_of(element as usize), "{reduction:?}");
                assert!(cut.slot(member) + piece.len() <= cut.slot(member + 1).min(TRAY), "{reduction:?}");
                end = piece.end;
            }
            assert_eq!(end as u64, reduction.bytes());
        }
    }
}
