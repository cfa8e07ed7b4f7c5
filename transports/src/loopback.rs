//! The large half of the driver `self`: copies within one process.

use canele_base::Rank;

use crate::{Bulk, Direction, Refused, Span};

/// Copies span by span.
pub(crate) struct Loopback;

impl Bulk for Loopback {
    fn name(&self) -> &'static str {
        "self"
    }

    fn span_limit(&self) -> usize {
        1024
    }

    fn reaches(&self, _: Rank) -> bool {
        true
    }

    unsafe fn copy(
        &mut self,
        _: Rank,
        direction: Direction,
        local: &[Span],
        remote: &[Span],
    ) -> Result<usize, Refused> {
        let (from, to) = match direction {
            Direction::Pull => (remote, local),
            Direction::Push => (local, remote),
        };
        let (mut sources, mut targets) = (from.iter().copied(), to.iter().copied());
        let (mut source, mut target) = (sources.next(), targets.next());
        let mut copied = 0;
        while let (Some(from), Some(to)) = (source, target) {
            let len = from.len.min(to.len);
            // SAFETY: both spans are in this process, and the caller vouches for them.
            unsafe { std::ptr::copy(from.start(), to.start(), len) };
            copied += len;
            source = rest(from, len).or_else(|| sources.next());
            target = rest(to, len).or_else(|| targets.next());
        }
        Ok(copied)
    }
}

fn rest(span: Span, used: usize) -> Option<Span> {
    (used < span.len).then(|| Span { address: span.address + used, len: span.len - used })
}
