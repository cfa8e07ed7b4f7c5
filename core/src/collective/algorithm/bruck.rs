//! Allgather of small parts among many members (Bruck, Ho, Kipnis, Upfal and Weathersby).
//!
//! Cost: ⌈log₂ p⌉ rounds of one message each way, or two where a run of parts wraps round the end.
//! Parts land in their final places, so nothing is rotated afterwards.

use std::ops::Range;

use crate::collective::schedule::{Schedule, Span};

/// `parts` tells where those of a run of members lie. This member's is in its place.
pub fn allgather(schedule: &mut Schedule, parts: impl Fn(Range<u32>) -> Span) {
    let (me, size) = (schedule.me, schedule.size);
    // This member holds the parts of the `held` members from itself on.
    let mut held = 1;
    while held < size {
        let (to, from, len) =
            (schedule.before(held.into()), schedule.after(held.into()), held.min(size - held));
        wrapped(me, len, size).for_each(|run| schedule.send(to, parts(run)));
        wrapped(from, len, size).for_each(|run| schedule.receive(from, parts(run)));
        schedule.wait();
        held += len;
    }
}

fn wrapped(first: u32, len: u32, size: u32) -> impl Iterator<Item = Range<u32>> {
    let before_end = len.min(size - first);
    [first..first + before_end, 0..len - before_end].into_iter().filter(|run| !run.is_empty())
}
