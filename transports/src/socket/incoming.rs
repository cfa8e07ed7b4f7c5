//! Cuts the bytes that come from one peer into frames.
//!
//! Frames are handled where they lie in one buffer. The rest of a long one is read straight into its final
//! place, if it has one.

use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;

use rustix::io::{Errno, readv};
use rustix::net::{RecvFlags, recv};

use super::frame::{BLOCK, Frame, LIMITS, LINE};
use crate::Span;

/// The most that is read without knowing what it is.
const GULP: usize = 96 << 10;
/// From this length on, a frame is worth a read of its own.
const LONG: usize = 16 << 10;

/// How far a read goes past a long frame: enough for padding, and the prefix of the next frame.
const BEYOND: usize = 4 * LINE;

/// What is done with frames.
pub(super) trait Handler {
    /// A whole frame.
    fn take(&mut self, frame: Frame, payload: &[u8]);
    /// Where the payload belongs, as for [`Taker::place`](crate::Taker::place). A block has a place, or fails.
    fn place(&mut self, frame: Frame) -> io::Result<Option<Span>>;
    /// The payload is in its place.
    fn placed(&mut self, frame: Frame);
}

#[derive(Default)]
pub(super) struct Incoming {
    /// Its pages are touched only as far as the peer's traffic needs.
    buffer: Box<[u8]>,
    /// Where its first whole line begins.
    base: usize,
    /// Part of one frame lies from `start` to `filled`.
    start: usize,
    filled: usize,
    /// How far the next read may fill it.
    wanted: usize,
    /// A frame, and the part of its place that is still empty.
    landing: Option<(Frame, Span)>,
    /// How many bytes have come in all.
    pub received: u64,
}

impl Incoming {
    /// Reads once, and handles the frames that this completes. The end of the connection is an error, and so is
    /// a want of memory.
    pub fn read(&mut self, socket: &OwnedFd, handler: &mut impl Handler) -> io::Result<()> {
        if self.buffer.is_empty() {
            let buffer = bytemuck::try_zeroed_slice_box(2 * LINE + LIMITS.packet + BEYOND);
            self.buffer = buffer.map_err(|()| io::ErrorKind::OutOfMemory)?;
            self.base = self.buffer.as_ptr().addr().wrapping_neg() % LINE;
            (self.start, self.filled, self.wanted) = (self.base, self.base, GULP);
        }
        let outcome = match self.landing {
            None => {
                recv(socket, &mut self.buffer[self.filled..self.wanted], RecvFlags::empty()).map(|got| got.0)
            }
            Some((_, rest)) => {
                // SAFETY: the handler has lent this place until it hears that it is full.
                let rest = unsafe { std::slice::from_raw_parts_mut(rest.start(), rest.len) };
                readv(socket, &mut [rest, &mut self.buffer[self.filled..][..BEYOND]].map(IoSliceMut::new))
            }
        };
        let mut count = match outcome {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            outcome => outcome?,
        };
        self.received += count as u64;
        if let Some((frame, rest)) = self.landing.take() {
            count -= self.land(frame, rest, count, handler);
        }
        self.filled += count;
        self.cut(handler)
    }

    /// Notes that up to `count` more bytes are in `place`, and returns how many that is.
    fn land(&mut self, frame: Frame, place: Span, count: usize, handler: &mut impl Handler) -> usize {
        if count < place.len {
            self.landing = Some((frame, Span { address: place.address + count, len: place.len - count }));
        } else {
            handler.placed(frame);
        }
        count.min(place.len)
    }

    fn cut(&mut self, handler: &mut impl Handler) -> io::Result<()> {
        let (mut start, mut long) = (self.start, None);
        while let Some((&prefix, rest)) = self.buffer[start..self.filled].split_first_chunk() {
            let frame = Frame::decode(prefix).ok_or(io::ErrorKind::InvalidData)?;
            let payload = &rest[..frame.len.min(rest.len())];
            let (count, is_whole) = (payload.len(), payload.len() == frame.len);
            let asks = frame.header.kind == BLOCK || (!is_whole && frame.len >= LONG);
            let place = if asks { handler.place(frame) } else { Ok(None) };
            // The peer's other connection may yet be read, and must not repeat the frames before this one.
            if let Some(place) = place.inspect_err(|_| self.start = start)? {
                assert_eq!(place.len, frame.len);
                // SAFETY: the handler has lent this place, which is as long as the whole payload.
                unsafe { place.start().copy_from_nonoverlapping(payload.as_ptr(), count) };
                self.land(frame, place, count, handler);
            } else if is_whole {
                handler.take(frame, payload);
            } else {
                long = (frame.len >= LONG).then_some(frame.len);
                break;
            }
            start += Frame::SIZE + count;
        }
        let left = self.filled - start;
        self.start = if left == 0 { self.base } else { self.base + (start - self.base) % LINE };
        if self.start < start {
            self.buffer.copy_within(start..self.filled, self.start);
        }
        (self.filled, self.wanted) = (self.start + left, long.map_or(GULP, |len| self.start + len + BEYOND));
        Ok(())
    }
}
