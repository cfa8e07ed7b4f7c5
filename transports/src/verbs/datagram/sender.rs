//! The sending half of a stream: what is unacknowledged, and when it goes again.
//!
//! A segment is lost once a receipt shows that a much later transmission has arrived without it. When no
//! receipt comes, only the oldest segment is repeated, ever more rarely: the peer may just be computing.

use std::collections::VecDeque;
use std::time::Duration;

use super::segment::{Head, Receipt, WINDOW};

/// By how many transmissions a datagram may be overtaken before it counts as lost.
const OVERTAKING: i16 = 4;
/// A needless repeat costs one datagram, so the first may come long before a slow network's round trip.
pub(super) const FIRST_TIMEOUT: Duration = Duration::from_millis(1);
const MOST_DOUBLINGS: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    /// It is to be sent.
    Due,
    /// It was last sent with this stamp.
    Sent(u16),
    /// The peer has it, but lacks an earlier one.
    Arrived,
}

struct Segment {
    body: Box<[u8]>,
    kind: u8,
    flags: u8,
    fate: Fate,
}

#[derive(Default)]
pub(super) struct Sender {
    segments: VecDeque<Segment>,
    /// No segment before this place is due.
    cursor: usize,
    /// The bytes of all its segments.
    pub held: usize,
    /// When the oldest segment is to be repeated.
    pub deadline: Option<Duration>,
    doublings: u8,
}

/// What outlasts a [`Sender`].
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    /// The number of the oldest segment.
    pub first: u32,
    pub stamp: u16,
}

impl Sender {
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Adds a message, in segments of at most `room` bytes.
    pub fn push(&mut self, kind: u8, message: &[u8], room: usize) {
        let count = message.len().div_ceil(room).max(1);
        if self.segments.capacity() == 0 {
            self.segments.reserve_exact(count);
        }
        self.segments.extend((1..=count).map(|ordinal| Segment {
            body: message[(ordinal - 1) * room..message.len().min(ordinal * room)].into(),
            kind,
            flags: if ordinal == count { Head::LAST } else { 0 },
            fate: Fate::Due,
        }));
        self.held += message.len();
    }

    /// Offers `emit` each segment that is due, and tells whether it took them all.
    pub fn transmit(
        &mut self,
        counts: &mut Counts,
        now: Duration,
        mut emit: impl FnMut(Head, &[u8]) -> bool,
    ) -> bool {
        while self.cursor < WINDOW
            && let Some(segment) = self.segments.get_mut(self.cursor)
        {
            if segment.fate == Fate::Due {
                let (number, stamp) = (counts.first.wrapping_add(self.cursor as u32), counts.stamp);
                let head =
                    Head { number, stamp, kind: segment.kind, flags: segment.flags, ..Head::default() };
                if !emit(head, &segment.body) {
                    return false;
                }
                (segment.fate, counts.stamp) = (Fate::Sent(stamp), stamp.wrapping_add(1));
                segment.flags |= Head::REPEAT;
                self.deadline.get_or_insert(now + FIRST_TIMEOUT * (1 << self.doublings));
            }
            self.cursor += 1;
        }
        true
    }

    /// Forgets the segments before `awaited`.
    pub fn acknowledge(&mut self, counts: &mut Counts, awaited: u32, now: Duration) {
        let count = awaited.wrapping_sub(counts.first) as usize;
        if count == 0 || count > self.segments.len().min(WINDOW) {
            return;
        }
        self.held -= self.segments.drain(..count).map(|segment| segment.body.len()).sum::<usize>();
        (counts.first, self.cursor, self.doublings) = (awaited, self.cursor.saturating_sub(count), 0);
        self.deadline = (!self.is_empty()).then_some(now + FIRST_TIMEOUT);
    }

    /// Learns which segments have come out of turn, and so which are lost.
    pub fn review(&mut self, receipt: Receipt, seen: u16) {
        for (place, segment) in self.segments.iter_mut().enumerate().take(WINDOW) {
            // The oldest is the one that the peer lacks, whatever a receipt may say.
            if place > 0 && receipt >> place & 1 == 1 {
                segment.fate = Fate::Arrived;
            } else if matches!(segment.fate, Fate::Sent(stamp) if seen.wrapping_sub(stamp) as i16 >= OVERTAKING)
            {
                segment.fate = Fate::Due;
                self.cursor = self.cursor.min(place);
            }
        }
    }

    /// Makes the oldest segment due. Its stamp will be so late that its receipt settles the fate of all.
    pub fn time_out(&mut self, counts: &mut Counts) {
        counts.stamp = counts.stamp.wrapping_add(OVERTAKING as u16);
        (self.segments[0].fate, self.cursor, self.deadline) = (Fate::Due, 0, None);
        self.doublings = MOST_DOUBLINGS.min(self.doublings + 1);
    }
}
