//! Allgather of small equal parts among many members (Bruck, Ho, Kipnis, Upfal and Weathersby).
//!
//! Cost: ⌈log₂ p⌉ rounds of one message each way, or two where a run of parts wraps round the end.
//! Parts land in their final places, so nothing is rotated afterwards.

use crate::collective::schedule::{Area, Schedule, Span};

pub fn allgather(schedule: &mut Schedule, own: Span) {
    let (me, size) = (schedule.me, u64::from(schedule.size));
    schedule.copy(own, Area::Output.unit(me));
    // This member holds the parts of the `held` members from itself on.
    let mut held = 1;
    while held < size {
        let (to, from, len) = (schedule.before(held), schedule.after(held), held.min(size - held));
        wrapped(me.into(), len, size).for_each(|parts| schedule.send(to, parts));
        wrapped(from.into(), len, size).for_each(|parts| schedule.receive(from, parts));
        schedule.wait();
        held += len;
    }
}

fn wrapped(first: u64, len: u64, size: u64) -> impl Iterator<Item = Span> {
    let end = first + len;
    let runs = [first..end.min(size), 0..end.saturating_sub(size)];
    runs.into_iter().filter(|run| !run.is_empty()).map(|run| Area::Output.span(run))
}
