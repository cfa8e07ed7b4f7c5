//! Notes: messages that a task waits for without a posted receive.
//!
//! A receive that is always posted would take every blocking receive of the process off its shortcut. An
//! open inbox costs other messages one comparison of their tag, and only if they are unexpected.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::task::{Poll, Waker};

use canele_base::{Rank, Result};

use super::operation::{Role, Stage};
use super::owned::memory_of;
use super::receive::{Content, Payload};
use super::{Engine, State};
use crate::message::{Envelope, Request};
use crate::packed::zeroed;
use crate::runtime::Runtime;

/// The notes of one space.
#[derive(Default)]
pub(super) struct Inbox {
    notes: BTreeMap<Rank, Queue<Content>>,
    /// The ranks whose first note has come.
    callers: Queue<Rank>,
}

/// What one task takes, in order.
struct Queue<T> {
    items: VecDeque<T>,
    taker: Option<Waker>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), taker: None }
    }
}

impl<T> Queue<T> {
    fn push(&mut self, item: T) {
        self.items.push_back(item);
        self.taker.take().into_iter().for_each(Waker::wake);
    }

    fn poll(&mut self, waker: &Waker) -> Poll<T> {
        self.items.pop_front().map(Poll::Ready).unwrap_or_else(|| {
            self.taker = Some(waker.clone());
            Poll::Pending
        })
    }
}

enum Note {
    Whole(Payload),
    /// One that was too long to be eager, or had no credit.
    Coming(Request),
}

impl State {
    /// Whether a message that no receive has taken belongs to an inbox.
    #[inline(always)]
    pub(super) fn is_note(&self, envelope: &Envelope) -> bool {
        envelope.tag == Envelope::NOTE_TAG && self.inboxes.contains_key(&envelope.space)
    }

    #[inline(never)]
    pub(super) fn arrive_note(&mut self, from: Envelope, content: Content) {
        let Inbox { notes, callers } = self.inboxes.get_mut(&from.space).expect("it is a note");
        let first = || {
            callers.push(from.peer);
            Queue::default()
        };
        notes.entry(from.peer).or_insert_with(first).push(content);
    }
}

impl Engine {
    /// From now on, keeps the messages of `space` whose tag is [`Envelope::NOTE_TAG`] for [`Runtime::next_note`].
    /// No receive in that space may match the tag.
    pub fn open_inbox(&mut self, space: u32) {
        self.state.inboxes.insert(space, Inbox::default());
    }

    /// Ends every wait on an inbox, to which no note may be on its way.
    pub fn close_inbox(&mut self, space: u32) {
        let Some(Inbox { notes, callers }) = self.state.inboxes.remove(&space) else { return };
        notes.into_values().map(|queue| queue.taker).chain([callers.taker]).flatten().for_each(Waker::wake);
    }

    fn poll_note(&mut self, from: Envelope, waker: &Waker) -> Poll<Option<Result<Note>>> {
        let inbox = self.state.inboxes.get_mut(&from.space);
        match inbox.and_then(|inbox| inbox.notes.get_mut(&from.peer)) {
            Some(queue) => queue.poll(waker).map(|content| Some(self.take_note(from, content))),
            None => Poll::Ready(None),
        }
    }

    fn take_note(&mut self, from: Envelope, content: Content) -> Result<Note> {
        let state = &mut self.state;
        let note = if let Content::Bytes(bytes) = content {
            state.repay(from.peer, bytes.len());
            state.trace_note(from, bytes.len());
            Note::Whole(bytes)
        } else {
            let mut room = zeroed(content.len())?;
            // SAFETY: the operation keeps the room.
            let memory = unsafe { memory_of(&mut room) };
            let receive = state.operations.add(Role::Receive, Stage::Posted, memory, 0);
            state.operations[receive].scratch = Some(room);
            state.deliver_content(receive, from, &content);
            Note::Coming(receive)
        };
        self.hurry(from.peer);
        Ok(note)
    }
}

impl Runtime {
    /// The next rank to have sent its first note to an inbox; `None` once that is closed. One task may wait for it.
    pub async fn next_caller(&self, space: u32) -> Option<Rank> {
        poll_fn(|context| match self.lock().state.inboxes.get_mut(&space) {
            Some(inbox) => inbox.callers.poll(context.waker()).map(Some),
            None => Poll::Ready(None),
        })
        .await
    }

    /// A caller's next note; `None` once the inbox is closed. One task may wait for each caller.
    pub async fn next_note(&self, space: u32, caller: Rank) -> Result<Option<Payload>> {
        let from = Envelope { space, peer: caller, tag: Envelope::NOTE_TAG };
        match poll_fn(|context| self.lock().poll_note(from, context.waker())).await.transpose()? {
            None => Ok(None),
            Some(Note::Whole(bytes)) => Ok(Some(bytes)),
            Some(Note::Coming(receive)) => {
                let (status, bytes) = self.received(receive).await;
                status.into_result().map(|_| Some(Payload::from_vec(bytes)))
            }
        }
    }
}
