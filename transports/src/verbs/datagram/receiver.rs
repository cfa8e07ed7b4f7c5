//! The receiving half of a stream: it puts segments in order, joins them, and knows when a receipt is due.

use std::time::Duration;

use super::segment::{Head, Receipt, WINDOW};

/// How long an acknowledgement waits for a message to ride on.
pub(super) const ACK_DELAY: Duration = Duration::from_micros(100);
/// So many segments are acknowledged at once, which keeps a full window moving.
const ACK_EVERY: usize = WINDOW / 4;

#[derive(Default)]
pub(super) struct Receiver {
    /// The segments that overtook the awaited one.
    early: Vec<(Head, Box<[u8]>)>,
    /// The start of the next message.
    partial: Vec<u8>,
    unacknowledged: usize,
    /// The latest stamp that has come.
    seen: Option<u16>,
    /// When a receipt is to leave. Zero means that only a receipt will do, and at once.
    pub deadline: Option<Duration>,
}

impl Receiver {
    pub fn is_empty(&self) -> bool {
        self.early.is_empty() && self.partial.is_empty() && self.deadline.is_none()
    }

    /// Takes a segment, and gives `deliver` the kind and the bytes of each message that it completes.
    pub fn take(
        &mut self,
        awaited: &mut u32,
        (head, body): (Head, &[u8]),
        now: Duration,
        mut deliver: impl FnMut(u8, &[u8]),
    ) {
        if self.seen.is_none_or(|seen| head.stamp.wrapping_sub(seen) as i16 > 0 || head.has(Head::REPEAT)) {
            self.seen = Some(head.stamp);
        }
        self.unacknowledged += 1;
        let lead = head.number.wrapping_sub(*awaited) as usize;
        let is_urgent = lead > 0 || head.has(Head::REPEAT) || self.unacknowledged >= ACK_EVERY;
        self.deadline =
            if is_urgent { Some(Duration::ZERO) } else { self.deadline.or(Some(now + ACK_DELAY)) };

        if lead == 0 {
            self.join(awaited, head, body, &mut deliver);
            while let Some(place) = self.place_of(*awaited) {
                let (head, body) = self.early.swap_remove(place);
                self.join(awaited, head, &body, &mut deliver);
            }
        } else if lead < WINDOW && self.place_of(head.number).is_none() {
            self.early.push((head, body.into()));
        }
    }

    fn place_of(&self, number: u32) -> Option<usize> {
        self.early.iter().position(|(head, _)| head.number == number)
    }

    fn join(&mut self, awaited: &mut u32, head: Head, body: &[u8], deliver: &mut impl FnMut(u8, &[u8])) {
        *awaited = awaited.wrapping_add(1);
        if head.has(Head::LAST) && self.partial.is_empty() {
            return deliver(head.kind, body);
        }
        self.partial.extend_from_slice(body);
        if head.has(Head::LAST) {
            deliver(head.kind, &self.partial);
            self.partial.clear();
        }
    }

    /// The receipt to send, and the stamp for its head.
    pub fn receipt(&self, awaited: u32) -> (Receipt, u16) {
        let bits = self.early.iter().map(|(head, _)| 1 << head.number.wrapping_sub(awaited));
        (bits.sum(), self.seen.unwrap_or(0))
    }

    /// Notes that an acknowledgement has left, in a receipt or in the head of a segment.
    pub fn acknowledged(&mut self, is_by_receipt: bool) {
        if is_by_receipt || self.deadline != Some(Duration::ZERO) {
            (self.unacknowledged, self.deadline) = (0, None);
        }
    }
}
