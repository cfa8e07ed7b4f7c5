//! The state of a link, which the program and the courier take turns to drive.

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use canele_base::{Error, ErrorKind, Rank, Result};
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

use super::Setup;
use super::adapter::{Abilities, Adapter, Completion, Snag, Ticket};
use super::incoming::Inbox;
use super::pool::{Buffer, Pool};
use super::transfers::{Notice, Transfer};
use super::wire::{Keys, LONGEST_MESSAGE, Signal};
use crate::{Taker, Token, Watch};

/// All that is kept for each rank of the job. The counts wrap.
#[derive(Default)]
pub(super) struct Peer {
    /// Known once it is connected.
    pub keys: Option<Keys>,
    /// The message that gathers packets until it can leave.
    pub draft: Option<Buffer>,
    pub signal: Option<Signal>,
    /// Whether it is in [`Port::waiting`].
    pub is_listed: bool,
    /// How many messages the adapter has yet to complete.
    pub in_flight: u8,

    /// The numbers of the next message to it, and from it.
    pub next_out: u16,
    pub next_in: u16,
    /// The credit that our messages have taken, and how much of that has come back.
    pub spent: u16,
    pub regained: u16,
    /// The credit of its messages that have been handled, and how much of that it has been told.
    pub freed: u16,
    pub returned: u16,

    /// Whether either end has had anything for the other.
    pub is_in_touch: bool,
    /// How many patrols ago it last gave a sign of life.
    pub silence: u8,
    /// Whether it has said farewell, or failed.
    pub is_gone: bool,
    pub has_our_farewell: bool,
}

/// What an adapter is doing for us, other than waiting for messages.
pub(super) enum Operation {
    Message(Rank, Buffer),
    Transfer(Transfer),
}

pub(super) struct Port {
    /// First, so that it is dropped before the memory that it uses.
    pub adapter: Box<dyn Adapter>,
    pub abilities: Abilities,
    pub setup: Setup,
    pub pool: Pool,
    pub peers: Vec<Peer>,
    /// The peers that may have a draft or a signal.
    pub waiting: Vec<Rank>,
    /// How many drafts were begun since the last flush.
    pub begun: usize,
    /// Whether a message has left since the courier was last called. The library may have queued it.
    pub has_sent: bool,
    pub inbox: Inbox,

    /// Their tickets come after those of the inbox.
    pub operations: Slab<Operation>,
    /// How many receives are posted for transfers.
    pub expectations: usize,
    /// The keys of the operations that wait for a write, by its source and target.
    pub exposures: HashMap<(Rank, [u8; 16]), usize>,
    pub notices: VecDeque<Notice>,
    pub ended: Vec<(Token, usize)>,

    completions: Vec<Completion>,
    /// Tells a sleeper of what was taken from the adapter before it could see it there.
    bell: Arc<OwnedFd>,
    is_watched: bool,
    /// The first, and when it is to be reported.
    failure: Option<(Instant, Error)>,
}

impl Port {
    pub fn new(mut adapter: Box<dyn Adapter>, setup: Setup) -> io::Result<Self> {
        let (abilities, mut pool) = (adapter.abilities(), Pool::default());
        if abilities.longest < LONGEST_MESSAGE || abilities.receives < 2 {
            return Err(io::Error::other("its messages are too short, or its queues are"));
        }
        if abilities.tag_bits == 0 && adapter.deliveries().is_none() && adapter.rdma().is_none() {
            return Err(io::Error::other("it has neither tags nor remote writes"));
        }
        let mut port = Self {
            bell: Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?),
            inbox: Inbox::new(&mut pool, abilities)?,
            peers: (0..setup.size).map(|_| Peer::default()).collect(),
            adapter,
            abilities,
            setup,
            pool,
            waiting: Vec::new(),
            begun: 0,
            has_sent: false,
            operations: Slab::new(),
            expectations: 0,
            exposures: HashMap::new(),
            notices: VecDeque::new(),
            ended: Vec::new(),
            completions: Vec::new(),
            is_watched: false,
            failure: None,
        };
        port.post_receives();
        port.failure.take().map_or(Ok(port), |(_, error)| Err(io::Error::other(error)))
    }

    #[inline]
    pub fn connect(&mut self, peer: Rank) -> Result<Keys> {
        self.peers[peer as usize].keys.map_or_else(|| self.look_up(peer), Ok)
    }

    #[cold]
    fn look_up(&mut self, peer: Rank) -> Result<Keys> {
        let record = (self.setup.look_up)(peer)?;
        let (keys, address) =
            Keys::parse(&record).ok_or_else(|| self.unreachable(peer, "its record is malformed"))?;
        self.adapter.connect(peer, &address).map_err(|cause| self.unreachable(peer, cause))?;
        Ok(*self.peers[peer as usize].keys.insert(keys))
    }

    /// [`connect`](Self::connect), for callers that leave errors to the next poll.
    #[inline]
    pub fn reach(&mut self, peer: Rank) -> Option<Keys> {
        if self.peers[peer as usize].is_gone {
            return None;
        }
        self.connect(peer).map_err(|error| self.give_up(peer, error)).ok()
    }

    /// The tag at `offset` among those of a rank. Its messages have the first.
    pub fn tag(&self, keys: Keys, offset: u64) -> u64 {
        keys.salt.wrapping_add(offset) & self.last_tag()
    }

    pub fn last_tag(&self) -> u64 {
        u64::MAX.unbounded_shr(64u32.saturating_sub(self.abilities.tag_bits))
    }

    /// The ticket of the next operation to be inserted.
    pub fn next_ticket(&self) -> Ticket {
        (self.inbox.slots() + self.operations.vacant_key()) as Ticket
    }

    pub fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        self.dispatch_all();
        if self.inbox.is_empty() {
            self.drive();
        }
        let any = self.hand_over(taker) | !self.ended.is_empty();
        self.ended.drain(..).for_each(|(token, len)| taker.ended(token, len));
        match &self.failure {
            Some((due, error)) if Instant::now() >= *due => Err(error.clone()),
            _ => Ok(any),
        }
    }

    /// Lets the adapter work, takes note of what it has done, and sends what that allows.
    pub fn drive(&mut self) {
        self.post_receives();
        if let Err(cause) = self.adapter.poll(&mut self.completions) {
            self.break_down(cause);
        }
        if !self.completions.is_empty() {
            let mut completions = std::mem::take(&mut self.completions);
            completions.drain(..).for_each(|completion| self.complete(completion));
            self.completions = completions;
            self.ring();
        }
        while let Some((peer, cause)) = self.adapter.lost() {
            self.lose(peer, cause);
        }
        self.dispatch_all();
    }

    fn complete(&mut self, Completion { ticket, outcome }: Completion) {
        let Some(key) = (ticket as usize).checked_sub(self.inbox.slots()) else {
            // A message that is too long is a stray. Any other that is lost would be waited for in vain.
            if let Some(cause) =
                outcome.as_ref().err().filter(|cause| cause.kind() != io::ErrorKind::InvalidData)
            {
                self.break_down(format_args!("a message was lost: {cause}"));
            }
            return self.arrive(ticket as usize, outcome.ok());
        };
        match self.operations.remove(key) {
            Operation::Message(peer, buffer) => {
                self.pool.give(buffer);
                self.peers[peer as usize].in_flight -= 1;
                if let Err(cause) = outcome {
                    self.lose(peer, cause);
                }
            }
            Operation::Transfer(transfer) => self.complete_transfer(transfer, outcome),
        }
    }

    /// Whether a peer may be waiting for this process to drive its adapter.
    pub fn has_errands(&self) -> bool {
        !(self.waiting.is_empty() && self.operations.is_empty() && self.notices.is_empty())
    }

    pub fn watch(&mut self, watches: &mut Vec<Watch>) -> bool {
        self.dispatch_all();
        self.post_receives();
        let is_idle = self.inbox.is_empty() && self.ended.is_empty();
        self.is_watched = is_idle && self.adapter.watch(watches);
        if self.is_watched {
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
            watches.push(Watch { file: self.bell.clone(), is_for_room: false });
        }
        self.is_watched
    }

    pub fn ring(&mut self) {
        if std::mem::take(&mut self.is_watched) {
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    /// Tells whether an operation on memory of the link's own has begun.
    #[inline]
    pub fn has_begun(&mut self, peer: Rank, outcome: Result<(), Snag>) -> bool {
        match outcome {
            Ok(()) => return true,
            Err(Snag::Busy) => {}
            Err(Snag::Refused) => self.break_down(UNREGISTERED),
            Err(Snag::Failed(cause)) => self.lose(peer, cause),
        }
        false
    }

    #[cold]
    pub fn lose(&mut self, peer: Rank, cause: impl Display) {
        self.give_up(peer, self.unreachable(peer, cause));
    }

    #[cold]
    pub fn break_down(&mut self, cause: impl Display) {
        self.fail(Error::new(ErrorKind::Resource, format!("the driver {} failed: {cause}", self.setup.name)));
    }

    fn unreachable(&self, peer: Rank, cause: impl Display) -> Error {
        Error::new(ErrorKind::Peer, format!("rank {peer} cannot be reached by {}: {cause}", self.setup.name))
    }

    #[cold]
    fn give_up(&mut self, peer: Rank, error: Error) {
        self.peers[peer as usize].has_our_farewell = true;
        if !std::mem::replace(&mut self.peers[peer as usize].is_gone, true) {
            self.fail(error);
        }
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert_with(|| (Instant::now() + self.setup.grace, error));
    }
}

pub(super) const UNREGISTERED: &str = "its buffers cannot be registered; raise `ulimit -l`";
