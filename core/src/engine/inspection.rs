//! What the library's own threads read of the engine's state, and how it is told to people.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use canele_base::{Counter, Counters, Rank};

use super::Engine;
use super::operation::{Operation, Role, Stage};
use crate::message::{Envelope, Pattern, Request};
use crate::monitors::usage;

/// An operation that needs something of a peer. It is shown as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    /// `None` for any.
    pub peer: Option<Rank>,
    role: Role,
    stage: Stage,
    label: Option<Label>,
    len: usize,
    unsettled: usize,
}

/// The space of a message, its tag, and the bits of that which count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Label(u32, u64, u64);

impl Engine {
    /// Whether some operation has its buffer on a device, and its status has not been taken.
    pub(crate) fn has_device_operations(&self) -> bool {
        self.state.operations.on_devices().len() > 0
    }

    /// Every wait, with its request, and whether the call before this one has found the same operation there.
    pub(crate) fn waits(&mut self) -> Vec<(Request, Wait, bool)> {
        let (own, operations) = (self.state.rank, &mut self.state.operations);
        let mut patterns: HashMap<_, _> = self.state.posted.iter().map(|&(from, it)| (it, from)).collect();
        let is_task = |it: &Operation| it.peer() == own && !it.is_labelled && it.memory.len() == 0;
        let matched = operations.under_way().map(|(it, ..)| it).filter(|&it| !is_task(&operations[it]));
        let requests: Vec<_> = self.state.posted.iter().map(|&(_, it)| it).chain(matched).collect();
        let describe = |request| {
            let operation = &mut operations[request];
            let was_seen = std::mem::replace(&mut operation.was_seen, true);
            (request, Wait::of(operation, patterns.remove(&request)), was_seen)
        };
        requests.into_iter().map(describe).collect()
    }

    /// The messages that no receive has taken, the oldest first, in words.
    pub(crate) fn strays(&self) -> impl Iterator<Item = String> {
        self.state.arrived.iter().map(|(Envelope { space, peer, tag }, content)| {
            format!("{} bytes from rank {peer} {}", content.len(), Label(*space, *tag, !0))
        })
    }

    /// The bytes that are kept of those.
    pub(crate) fn stray_bytes(&self) -> usize {
        let kept =
            self.state.arrived.iter().filter(|(_, content)| matches!(content, super::Content::Bytes(_)));
        kept.map(|(_, content)| content.len()).sum()
    }

    /// Where every counter stands, with those that the drivers keep.
    pub(crate) fn all_counters(&self) -> Counters {
        let mut counters = self.state.counters.clone();
        count_process(&mut counters);
        self.links.count(&mut counters);
        counters
    }
}

/// Brings up to date the counters that belong to the whole process.
pub(super) fn count_process(counters: &mut Counters) {
    canele_transports::count_registrations(counters);
    counters[Counter::PeakMemory] = usage().ru_maxrss as u64 * 1024;
}

impl Wait {
    /// That of an operation, which has a `pattern` if it has no message yet.
    fn of(operation: &Operation, pattern: Option<Pattern>) -> Self {
        let Operation { role, stage, unsettled, space, .. } = *operation;
        let (peer, label) = match pattern {
            Some(Pattern { space, source, tag, mask }) => (source, Some(Label(space, tag, mask))),
            None => (
                Some(operation.peer()),
                operation.is_labelled.then_some(Label(space, operation.status.tag, !0)),
            ),
        };
        let is_delivered = role == Role::Receive && stage != Stage::Posted;
        let len = if is_delivered { operation.status.len } else { operation.memory.len() };
        Self { peer, role, stage, label, len, unsettled }
    }
}

impl Display for Wait {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { role, stage, label, len, unsettled, .. } = *self;
        match (role, stage) {
            (Role::Send, _) => write!(out, "a send of {len} bytes")?,
            (Role::Receive, Stage::Posted) => write!(out, "a receive of up to {len} bytes")?,
            (Role::Receive, _) => write!(out, "a receive of {len} bytes")?,
        }
        label.iter().try_for_each(|label| write!(out, " {label}"))?;
        match stage {
            Stage::Posted => write!(out, " is posted, and no message has matched it"),
            Stage::Fetching => write!(out, " is still being read from its GPU"),
            Stage::Queued => write!(out, " is queued until the link has room"),
            Stage::Offered => write!(out, " is offered by rendezvous, and has had no answer"),
            _ => write!(out, " is matched, and has {unsettled} bytes to go"),
        }
    }
}

impl Display for Label {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self(space, tag, mask) = *self;
        match (space, mask) {
            (Envelope::RESERVED_SPACE, _) => write!(out, "for finalizing"),
            _ if space % 2 == 1 => write!(out, "for a collective in space {}", space - 1),
            (_, u64::MAX) => write!(out, "with tag {tag} in space {space}"),
            _ => write!(out, "with any tag in space {space}"),
        }
    }
}
