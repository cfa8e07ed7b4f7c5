//! An alltoall of equal parts on a board.

use canele_base::Result;

use super::{NOTE, Sitting, TRAY};
use crate::buffer::{Buffer, HostBuffer};
use crate::collective::parts::Parts;
use crate::collective::schedule::Area;
use crate::collective::scratch::Scratch;
use crate::engine::truncated;

/// For longer parts, a message may find a way with one copy.
pub(in crate::collective) const LONGEST_PART: u64 = 256 << 10;

impl Sitting<'_> {
    /// Whether all members' buffers are on the host.
    pub fn is_on_host(&self) -> bool {
        self.board.has_trays
    }

    /// Moves as much of every part in each round as the trays hold.
    pub fn alltoall(&mut self, input: Parts<'_>, output: Parts<'_>) -> Result<()> {
        let (me, size) = (self.team.index(), self.board.size);
        let (len, room) = (input.len_of(me) as usize, output.len_of(me) as usize);
        let [outgoing, incoming] = [input, output]
            .map(|parts| move |member| HostBuffer::new(parts.select(Area::Output.unit(member))));
        let (others, piece) = ((me + 1..size).chain(0..me), len.clamp(1, share_of_tray(size)));
        for start in (0..len.max(1)).step_by(piece) {
            let (round, piece) = (self.board.round + 1, piece.min(len - start));
            let is_swapped = self.board.swap();
            for member in others.clone() {
                let slot = self.slot([me, member], round, is_swapped, piece, len);
                outgoing(member).pack_to(self.board.stores, start, slot, &mut self.board.packer);
            }
            self.post(len);
            if start == 0 {
                outgoing(me).copy_to(incoming(me), len.min(room));
            }
            self.await_others(len)?;
            for member in others.clone().filter(|_| start < room) {
                let slot = HostBuffer::new(self.slot([member, me], round, is_swapped, piece, len));
                incoming(member).unpack(start, slot.bytes(0, piece.min(room - start)).unwrap_or_default());
            }
        }
        if len > room { Err(truncated(len, room)) } else { Ok(()) }
    }

    /// Where a `piece` of a part of `len` bytes passes from one member to another.
    fn slot(
        &self,
        [from, to]: [u32; 2],
        round: u64,
        is_swapped: bool,
        piece: usize,
        len: usize,
    ) -> Buffer<'static> {
        let size = self.board.size;
        if len * (size as usize - 1) <= NOTE {
            let start = len * (to - u32::from(to > from)) as usize;
            return self.board.parcel(from, round, len * (size as usize - 1)).elements(start..start + len);
        }
        let [owner, guest] = if is_swapped { [to, from] } else { [from, to] };
        let place = (guest - u32::from(guest > owner)) as usize;
        self.board.in_tray(
            owner,
            round,
            place * len.next_multiple_of(Scratch::ALIGNMENT).min(share_of_tray(size)),
            piece,
        )
    }
}

/// What a tray has for each other member.
fn share_of_tray(size: u32) -> usize {
    TRAY / (size as usize - 1) / Scratch::ALIGNMENT * Scratch::ALIGNMENT
}
