//! A queue of packets from one producer to one consumer, in memory that both have mapped.
//!
//! Each packet takes one cell, a cache line that holds its header, its flag and a short payload. A
//! longer payload lies in a second ring, of bytes, at a place that both ends work out from the lengths.
//! So the consumer polls only lines that hold a flag, and old data can never pose as one.
//!
//! The flag is the parity of the lap, so nothing is ever cleared. The producer reads how far the
//! consumer has come only when the ring looks full. Positions count up and wrap at 2^32.
//!
//! A process with many peers would pass through more ring than a cache holds. So a producer *rewinds* to the
//! start of its bytes early, once its process has written enough elsewhere and the consumer has taken everything.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::claim::claim;
use crate::Header;
use crate::sync::{AtomicU32, UnsafeCell};

/// The longest payload that shares its header's cache line.
pub(super) const INLINE: usize = 48;
const LINE: u32 = 64;
/// How far ahead of the producer a cell is claimed: past the few that the consumer's core reads ahead.
const CELLS_AHEAD: u32 = 8;
/// The mark of a packet whose payload follows a rewind.
const REWINDS: u32 = 1 << 31;

/// One packet. All zeros is an empty cell.
#[repr(C, align(64))]
pub(super) struct Cell {
    /// From the lowest bit: the lap's flag, 7 bits of kind, 23 bits of length, [`REWINDS`].
    pub(super) word: AtomicU32,
    /// The producer's until `word` shows this lap, then the consumer's until it has moved past.
    pub(super) body: UnsafeCell<Body>,
}

#[repr(C, packed(4))]
pub(super) struct Body {
    narrow: u32,
    wide: u64,
    inline: [u8; INLINE],
}

/// The consumer's positions. Everything before them is the producer's again.
#[repr(C)]
pub(super) struct Consumed {
    pub(super) cells: AtomicU32,
    pub(super) bytes: AtomicU32,
}

/// Where a ring's parts lie.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    cells: NonNull<Cell>,
    bytes: NonNull<u8>,
    consumed: NonNull<Consumed>,
    cell_count: u32,
    byte_count: u32,
}

// SAFETY: the ring only points at shared memory, whose use the protocol above orders.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// The three parts must start as zeros and outlive both ends, of which there is one each in all
    /// processes together. Nothing else may touch them.
    pub(super) unsafe fn new(
        cells: NonNull<[Cell]>,
        bytes: NonNull<[u8]>,
        consumed: NonNull<Consumed>,
    ) -> Self {
        assert!(cells.len().is_power_of_two() && bytes.len().is_power_of_two() && bytes.len() < 1 << 23);
        let (cell_count, byte_count) = (cells.len() as u32, bytes.len() as u32);
        Self { cells: cells.cast(), bytes: bytes.cast(), consumed, cell_count, byte_count }
    }

    #[inline(always)]
    fn cell(&self, position: u32) -> &Cell {
        // SAFETY: the mask keeps the index among the cells, which outlive the ring.
        unsafe { self.cells.add((position & (self.cell_count - 1)) as usize).as_ref() }
    }

    #[inline(always)]
    fn flag(&self, position: u32) -> u32 {
        u32::from(position & self.cell_count == 0)
    }

    #[inline(always)]
    fn consumed(&self) -> &Consumed {
        // SAFETY: it outlives the ring, and holds only atomics.
        unsafe { self.consumed.as_ref() }
    }

    /// Where the lap of bytes that follows `position` begins.
    #[inline(always)]
    fn rewound(&self, position: u32) -> u32 {
        position.wrapping_add(self.byte_count - 1) & !(self.byte_count - 1)
    }

    /// Where a payload lies when the last one ended at `position`, and where it ends in turn.
    /// It starts on a cache line and never wraps.
    #[inline(always)]
    fn place(&self, position: u32, len: usize) -> (*mut u8, u32) {
        assert!(len <= self.byte_count as usize / 2, "a packet of {len} bytes is too long for its ring");
        let room = (len as u32).next_multiple_of(LINE);
        let offset = position & (self.byte_count - 1);
        let left = self.byte_count - offset;
        let (offset, taken) = if room <= left { (offset, room) } else { (0, left + room) };
        (self.bytes.as_ptr().wrapping_add(offset as usize), position.wrapping_add(taken))
    }
}

/// Counts what a process has written to all its rings of bytes.
pub(super) struct Odometer {
    written: u64,
    /// So much lies between two rewinds of a ring, at least.
    pub(super) lap: u64,
}

impl Odometer {
    pub(super) fn new(lap: usize) -> Self {
        Self { written: 0, lap: lap as u64 }
    }
}

/// The sending end.
pub(super) struct Producer {
    ring: Ring,
    cell: u32,
    byte: u32,
    /// The consumer's positions when we last looked.
    consumed_cells: u32,
    consumed_bytes: u32,
    /// The odometer's reading at which to try to rewind.
    rewind_at: u64,
}

impl Producer {
    pub(super) fn new(ring: Ring) -> Self {
        Self { ring, cell: 0, byte: 0, consumed_cells: 0, consumed_bytes: 0, rewind_at: 0 }
    }

    /// Adds a packet whose `len` bytes `fill` writes, if there is room.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        odometer: &mut Odometer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> bool {
        debug_assert!(header.kind < 128);
        let ring = self.ring;
        if self.cell.wrapping_sub(self.consumed_cells) == ring.cell_count && self.is_full() {
            return false;
        }
        let (mut outside, mut mark) = (None, 0);
        if len > INLINE {
            if odometer.written >= self.rewind_at && self.rewind(odometer) {
                mark = REWINDS;
            }
            let (start, end) = ring.place(self.byte, len);
            if end.wrapping_sub(self.consumed_bytes) > ring.byte_count
                && end.wrapping_sub(self.look_at_bytes()) > ring.byte_count
            {
                return false;
            }
            (outside, self.byte) = (Some(start), end);
            odometer.written += len as u64;
        }
        let cell = ring.cell(self.cell);
        cell.body.with_mut(
            #[inline(always)]
            |body| {
                // SAFETY: the consumer has moved past this cell, and comes back only once `word` is stored.
                let body = unsafe { &mut *body };
                let start = outside.unwrap_or(body.inline.as_mut_ptr());
                // SAFETY: the bytes are in this cell, or in a part of the ring that is consumed likewise.
                fill(unsafe { slice::from_raw_parts_mut(start.cast(), len) });
                (body.narrow, body.wide) = (header.narrow, header.wide);
            },
        );
        let word = mark | (len as u32) << 8 | u32::from(header.kind) << 1 | ring.flag(self.cell);
        cell.word.store(word, Release);
        self.cell = self.cell.wrapping_add(1);
        claim(std::ptr::from_ref(ring.cell(self.cell.wrapping_add(CELLS_AHEAD))).addr());
        true
    }

    #[inline]
    fn look_at_bytes(&mut self) -> u32 {
        self.consumed_bytes = self.ring.consumed().bytes.load(Acquire);
        self.consumed_bytes
    }

    /// Goes back to the start if all bytes are consumed, and tells whether it did. Any payload then has room.
    #[cold]
    fn rewind(&mut self, odometer: &Odometer) -> bool {
        let is_drained = self.look_at_bytes() == self.byte;
        if is_drained {
            self.byte = self.ring.rewound(self.byte);
            self.consumed_bytes = self.byte;
        }
        // A look is a cache miss, so a busy ring is spared most.
        self.rewind_at = odometer.written + if is_drained { odometer.lap } else { odometer.lap / 64 };
        is_drained
    }

    /// The addresses of the next `len` bytes of payload, as far as the end of the ring.
    #[inline]
    pub(super) fn upcoming(&self, len: usize) -> Range<usize> {
        let (first, offset) =
            (self.ring.bytes.addr().get(), (self.byte & (self.ring.byte_count - 1)) as usize);
        first + offset..first + (offset + len).min(self.ring.byte_count as usize)
    }

    #[cold]
    fn is_full(&mut self) -> bool {
        self.consumed_cells = self.ring.consumed().cells.load(Acquire);
        self.cell.wrapping_sub(self.consumed_cells) == self.ring.cell_count
    }

    /// Whether the consumer has taken every packet.
    pub(super) fn is_drained(&self) -> bool {
        self.ring.consumed().cells.load(Acquire) == self.cell
    }
}

/// The receiving end.
pub(super) struct Consumer {
    ring: Ring,
    cell: u32,
    byte: u32,
}

impl Consumer {
    pub(super) fn new(ring: Ring) -> Self {
        Self { ring, cell: 0, byte: 0 }
    }

    /// Shows the oldest packet to `deliver` and frees its room, if there is one.
    #[inline(always)]
    pub(super) fn pop<R>(&mut self, deliver: impl FnOnce(Header, &[u8]) -> R) -> Option<R> {
        self.pop_if(
            #[inline(always)]
            |header, payload| Some(deliver(header, payload)),
        )
    }

    #[inline(always)]
    pub(super) fn has_packet(&self) -> bool {
        self.ring.cell(self.cell).word.load(Relaxed) & 1 == self.ring.flag(self.cell)
    }

    /// Like [`pop`](Self::pop), but the packet stays unless `deliver` gives something.
    #[inline(always)]
    pub(super) fn pop_if<R>(&mut self, deliver: impl FnOnce(Header, &[u8]) -> Option<R>) -> Option<R> {
        let word = self.ring.cell(self.cell).word.load(Acquire);
        if word & 1 != self.ring.flag(self.cell) {
            return None;
        }
        let ring = self.ring;
        let len = ((word & !REWINDS) >> 8) as usize;
        let outside = (len > INLINE)
            .then(|| ring.place(if word & REWINDS == 0 { self.byte } else { ring.rewound(self.byte) }, len));
        let answer = ring.cell(self.cell).body.with(
            #[inline(always)]
            |body| {
                // SAFETY: the flag published the body, which stays until we store our position.
                let body = unsafe { &*body };
                let start = outside.map_or(body.inline.as_ptr(), |(start, _)| start);
                let header = Header { kind: word as u8 >> 1, narrow: body.narrow, wide: body.wide };
                // SAFETY: the same holds for the payload, which the producer put at the same place.
                deliver(header, unsafe { slice::from_raw_parts(start, len) })
            },
        )?;
        if let Some((_, end)) = outside {
            self.byte = end;
            ring.consumed().bytes.store(end, Release);
        }
        self.cell = self.cell.wrapping_add(1);
        ring.consumed().cells.store(self.cell, Release);
        Some(answer)
    }
}
