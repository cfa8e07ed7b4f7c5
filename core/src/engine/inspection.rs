//! What the library's own threads read of the engine's state, and how it is told to people.

use std::fmt::{self, Display, Formatter};

use canele_base::{Counter, Counters, Rank};

use super::Engine;
use super::operation::{Heir, Operation, Role, Stage};
use super::receive::Content;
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
    /// Absent for a receive that has no buffer yet.
    len: Option<usize>,
    unsettled: usize,
}

/// Tells a wait from the others of its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Waiter {
    Operation(Request),
    /// The receive of a letter, by its stamp.
    Exchange(u64),
}

/// Which messages are meant, from or to one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Label {
    pattern: Pattern,
    is_of_letters: bool,
}

impl Engine {
    /// Whether some operation has its buffer on a device, and its status has not been taken.
    pub(crate) fn has_device_operations(&self) -> bool {
        self.state.operations.on_devices().len() > 0
    }

    /// Every wait, each with whether it may be the one that the call before found under that name. Requests are used
    /// again, so this leaves a mark in their operations.
    pub(crate) fn waits(&mut self) -> Vec<(Waiter, Wait, bool)> {
        let (own, operations) = (self.state.rank, &mut self.state.operations);
        let is_task = |it: &Operation| it.peer() == own && !it.is_labelled && it.memory.len() == 0;
        let posted = self.state.posted.iter().map(|&(pattern, request)| (request, Some(pattern)));
        let others = operations.under_way().filter(|&(request, ..)| !is_task(&operations[request]));
        let all: Vec<_> = posted.chain(others.map(|(request, ..)| (request, None))).collect();
        let describe = |(request, pattern): (Request, Option<Pattern>)| {
            let operation = &mut operations[request];
            let wait = match pattern {
                Some(pattern) => Wait::posted(pattern, false, Some(operation.memory.len())),
                None => Wait::under_way(operation),
            };
            (Waiter::Operation(request), wait, std::mem::replace(&mut operation.was_seen, true))
        };
        let letter =
            |(stamp, pattern, room)| (Waiter::Exchange(stamp), Wait::posted(pattern, true, room), true);
        all.into_iter().map(describe).chain(self.state.mail.unmatched().map(letter)).collect()
    }

    /// The messages that no receive has taken, the oldest first, in words.
    pub(crate) fn strays(&self) -> impl Iterator<Item = String> {
        let messages = self.state.arrived.iter().map(|(from, content)| (*from, content.len(), false));
        let letters = self.state.mail.unclaimed().map(|letter| (letter.from, letter.len, true));
        messages.chain(letters).map(|(from, len, is_of_letters)| {
            format!("{len} bytes from rank {} {}", from.peer, Label { pattern: from.into(), is_of_letters })
        })
    }

    /// The bytes that are kept of those.
    pub(crate) fn stray_bytes(&self) -> usize {
        let kept = self.state.arrived.iter().filter(|(_, content)| matches!(content, Content::Bytes(_)));
        kept.map(|(_, content)| content.len()).sum::<usize>() + self.state.mail.unclaimed_bytes()
    }

    /// Where every counter stands, with those that the drivers keep.
    pub fn all_counters(&self) -> Counters {
        let mut counters = self.state.counters.clone();
        canele_transports::count_registrations(&mut counters);
        counters[Counter::PeakMemory] = usage().ru_maxrss as u64 * 1024;
        // Closing has added in the drivers' counts.
        if !self.state.is_closed {
            self.links.count(&mut counters);
        }
        counters
    }
}

impl Wait {
    fn posted(pattern: Pattern, is_of_letters: bool, len: Option<usize>) -> Self {
        let label = Some(Label { pattern, is_of_letters });
        Self { peer: pattern.source, role: Role::Receive, stage: Stage::Posted, label, len, unsettled: 0 }
    }

    fn under_way(operation: &Operation) -> Self {
        let Operation { role, stage, unsettled, space, heir, .. } = *operation;
        let (peer, tag) = (operation.peer(), operation.status.tag);
        let label =
            Label { pattern: Envelope { space, peer, tag }.into(), is_of_letters: heir == Heir::Mail };
        let len = if role == Role::Send { operation.memory.len() } else { operation.status.len };
        Self {
            peer: Some(peer),
            role,
            stage,
            label: operation.is_labelled.then_some(label),
            len: Some(len),
            unsettled,
        }
    }
}

impl Display for Wait {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { role, stage, label, len, unsettled, .. } = *self;
        write!(out, "a {}", if role == Role::Send { "send" } else { "receive" })?;
        let bound = if stage == Stage::Posted { "up to " } else { "" };
        len.iter().try_for_each(|len| write!(out, " of {bound}{len} bytes"))?;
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
        let Pattern { space, tag, mask, .. } = self.pattern;
        match (space, mask) {
            (_, u64::MAX) if self.is_of_letters => write!(out, "with tag {tag} in session {space:#x}"),
            _ if self.is_of_letters => {
                write!(out, "with tag {tag} under the mask {mask:#x} in session {space:#x}")
            }
            (Envelope::RESERVED_SPACE, _) => write!(out, "for finalizing"),
            _ if space % 2 == 1 => write!(out, "for a collective in space {}", space - 1),
            (_, u64::MAX) => write!(out, "with tag {tag} in space {space}"),
            _ => write!(out, "with any tag in space {space}"),
        }
    }
}
