//! Letters, as the native interface and the Rust API use them: sends with priorities, multicast, receives that get
//! their buffer late, and callbacks. The protocol is the [engine's](crate::engine).
//!
//! Callbacks run with nothing locked: in a task, and so in any call that waits or on the progress thread; and in the
//! waits of this module, which therefore work within a callback too.

mod circle;
mod data;
mod service;
pub(crate) mod tree;

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

pub use canele_base::settings::Tree;
use canele_base::{Rank, Result};
pub use circle::Circle;
pub use data::Data;
use parking_lot::Mutex;
pub use service::{Call, Reception, Service};

use crate::argument;
use crate::engine::Engine;
pub use crate::engine::mail::{Arrival, Events, Listener, Target, Ticket, Wanted, Watch};
use crate::engine::mail::{Contents, Notice};
use crate::message::{Envelope, Mode, Status};
use crate::runtime::Runtime;
use crate::tasks::among_others;

/// So many callbacks may run one within another. The innermost is then served only what it cannot do without, so a
/// backlog of callbacks that wait does not overflow the stack.
const DEEPEST: u32 = 64;

thread_local! {
    /// How many callbacks this thread is in.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

fn next_notice(engine: &mut Engine, awaited: Option<Ticket>) -> Option<Notice> {
    if DEPTH.get() < DEEPEST { engine.next_notice() } else { engine.next_needed_notice(awaited) }
}

/// What is to be sent.
pub struct Outgoing {
    /// Its first bytes, which are copied at once, and which a receive that has no buffer yet can read.
    pub head: Data,
    /// The rest.
    pub body: Data,
}

impl Outgoing {
    /// All of `data`, of which so many bytes are the head.
    pub fn cut(data: Data, head: usize) -> Result<Self> {
        match head {
            0 => Ok(data.into()),
            _ if head <= data.len() => {
                Ok(Self { head: data.part(0..head), body: data.part(head..data.len()) })
            }
            _ => Err(argument(format!(
                "a header of {head} bytes is longer than its message of {}",
                data.len()
            ))),
        }
    }
}

impl From<Data> for Outgoing {
    fn from(body: Data) -> Self {
        Self { head: Data::EMPTY, body }
    }
}

/// A listener that keeps the latest status.
#[derive(Clone, Default)]
struct Outcome(Arc<Mutex<Status>>);

impl Listener for Outcome {
    fn record(&self, _: Ticket, happened: Events, status: &Status) {
        if happened.contains(Events::FINALIZED) {
            *self.0.lock() = status.clone();
        }
    }
}

impl Runtime {
    /// Starts the task that runs callbacks and relays. It is called once, before any other use of letters. From then
    /// on any thread may call at any time.
    pub fn open_mail(&'static self) {
        self.threads.admit_others();
        self.detach(poll_fn(|context| {
            self.lock().call_for_mail(context.waker());
            among_others(|| self.deliver_mail(None));
            if DEPTH.get() >= DEEPEST {
                // Some may have been left for later.
                context.waker().wake_by_ref();
            }
            Poll::Pending
        }));
    }

    /// Begins to send a letter. `listener` is told of the events that go with it.
    ///
    /// # Errors
    /// If there is no such rank, or the head cannot be read.
    pub fn send_letter(
        &self,
        letter: &Outgoing,
        to: Envelope,
        (priority, mode): (i32, Mode),
        listener: (impl Listener, Events),
    ) -> Result<Ticket> {
        self.with_contents(letter, |contents| {
            self.lock().send_letter(contents, to, (priority, mode), listener)
        })
    }

    /// The same to several ranks, each with a priority, along a tree. It ends when this process's own sends have.
    pub fn multicast(
        &self,
        letter: &Outgoing,
        (space, tag): (u32, u64),
        (recipients, tree): (Vec<(Rank, i32)>, Tree),
        listener: (impl Listener, Events),
    ) -> Result<Ticket> {
        if let Some((rank, _)) = recipients.iter().find(|(rank, _)| *rank >= self.size()) {
            return Err(argument(format!(
                "rank {rank} is not of this job, as a multicast's recipients must be"
            )));
        }
        self.with_contents(letter, |contents| {
            let mut engine = self.lock();
            let route =
                tree::route(recipients, letter.head.len() + letter.body.len(), tree, engine.settings());
            engine.multicast_letter(contents, (space, tag), route, listener)
        })
    }

    fn with_contents<T>(&self, letter: &Outgoing, send: impl FnOnce(Contents<'_>) -> Result<T>) -> Result<T> {
        let head = match letter.head.len() {
            0 => Vec::new(),
            len if len <= u32::MAX as usize => letter.head.with_buffer(|buffer| self.packed(buffer))?,
            len => return Err(argument(format!("a header has {len} bytes; keep it under 4 GiB"))),
        };
        send(Contents { head: &head, body: Some(&letter.body) })
    }

    /// The first `len` bytes of the letter that a receive with no buffer has met. It waits only if they go beyond
    /// the head.
    pub fn peek_letter(&self, ticket: Ticket, len: usize) -> Result<Vec<u8>> {
        self.wait_for_mail(|engine| engine.peek_letter(ticket, len))
    }

    /// Asks for more events of an exchange, and tells its listener of past ones at once. If it is over this
    /// gives `false`, and tells nothing.
    pub fn ask_for_events(&self, ticket: Ticket, events: Events) -> bool {
        let mut engine = self.lock();
        let answer = engine.ask_for_events(ticket, events);
        engine.flush_links();
        drop(engine);
        answer.map(|notice| notice.into_iter().for_each(|notice| self.serve_notice(notice))).is_some()
    }

    /// Ends a watch, and waits for its handler if another thread is running that.
    pub fn unwatch_mail(&self, watch: Watch) {
        let handler = self.lock().unwatch_mail(watch);
        if handler.is_some() {
            self.wait_for_mail(|engine| (!engine.is_told_elsewhere(watch)).then_some(()));
        }
    }

    /// [`wait_until`](Self::wait_until), for what callbacks or letters may bring about.
    pub fn wait_for_mail<T>(&self, look: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_serving(None, look)
    }

    fn wait_serving<T>(&self, awaited: Option<Ticket>, mut look: impl FnMut(&mut Engine) -> Option<T>) -> T {
        loop {
            let found = self.wait_until(|engine| {
                engine.sort_mail();
                look(engine).map(Ok).or_else(|| next_notice(engine, awaited).map(Err))
            });
            match found {
                Ok(found) => return found,
                Err(notice) => self.serve_notice(notice),
            }
        }
    }

    /// Waits until an exchange [is over](Engine::is_over).
    pub fn wait_for_letter(&self, ticket: Ticket) {
        self.wait_serving(Some(ticket), |engine| engine.is_over(ticket).then_some(()));
    }

    /// Makes progress once, and tells whether an exchange [is over](Engine::is_over).
    pub fn test_letter(&self, ticket: Ticket) -> bool {
        let look = |engine: &mut Engine| engine.is_over(ticket).then_some(());
        // A callback that has its answer need not run others.
        if DEPTH.get() > 0 && look(&mut self.lock()).is_some() {
            self.flush();
            return true;
        }
        self.deliver_mail(Some(ticket));
        self.poll(look).is_some()
    }

    /// [`poll`](Self::poll), which runs the callbacks that are due even within another.
    pub fn poll_mail<T>(&self, look: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        self.deliver_mail(None);
        self.poll(look)
    }

    fn deliver_mail(&self, awaited: Option<Ticket>) {
        let next = || {
            let mut engine = self.lock();
            engine.sort_mail();
            // A send that is said to be over must have left.
            next_notice(&mut engine, awaited).inspect(|_| engine.flush_links())
        };
        std::iter::from_fn(next).for_each(|notice| self.serve_notice(notice));
    }

    fn serve_notice(&self, notice: Notice) {
        DEPTH.set(DEPTH.get() + 1);
        notice.tell();
        DEPTH.set(DEPTH.get() - 1);
        self.lock().acknowledge(&notice);
    }
}
