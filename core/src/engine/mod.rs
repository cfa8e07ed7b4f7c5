//! The protocols: everything between a caller's buffers and the links.
//!
//! A small message leaves at once, in one packet, while its sender has credit. Any other is offered;
//! its receiver picks the route, and both ends count bytes until all are settled.
//!
//! The engine has one owner, has no timers and never waits. A packet is handled while its link is
//! borrowed, so [`State`] only notes what must follow, and [`Engine::progress`] then does it in bounded steps.

mod arrival;
mod blocks;
mod chores;
mod iovec;
mod operation;
mod outbox;
mod peer;
mod pieces;
mod pipeline;
mod receive;
mod rendezvous;
mod send;
mod shortcut;
mod staging;
mod wire;

use std::collections::VecDeque;

use blocks::Blocks;
use canele_base::{Counter, Counters, Error, ErrorKind, MemoryKind, Rank, Result, Settings, report};
use canele_datatype::{Streamer, Thresholds};
use canele_gpu::Gpu;
use canele_transports::{Alarm, Awaited, Links, Span};
use chores::Chore;
use operation::{Operations, Stage};
use outbox::Outbox;
use peer::Peer;
use pieces::Piece;
pub use receive::Claimed;
use receive::Content;
pub(crate) use receive::truncated;
use slab::Slab;
use staging::DeviceCopy;

use crate::buffer::Buffer;
use crate::explain::{Drivers, Explainer, describe};
use crate::matching::{Arrived, Posted};
use crate::memory::Memory;
use crate::message::{Request, Status};
use crate::race::{Clock, Races};
use crate::route::Route;

/// Sends and receives messages for one process.
pub struct Engine {
    links: Links,
    state: State,
    /// Room for the spans of one copy.
    spans: Vec<Span>,
    streamer: Streamer,
}

/// All but the links.
struct State {
    rank: Rank,
    /// Whether an operation need not be classified, explained or refused.
    is_plain: bool,
    is_closed: bool,
    /// The receives that have taken the shortcut since one did not.
    shortcuts: u8,
    /// How often such a receive looks at its link.
    looks: u32,
    operations: Operations,
    posted: Posted<Request>,
    arrived: Arrived<Content>,
    peers: Vec<Peer>,
    /// The peers whose outboxes hold something.
    busy: Vec<Rank>,
    #[allow(clippy::vec_box, reason = "they move to and from peers")]
    spare_outboxes: Vec<Box<Outbox>>,
    /// Work that needs a link, but never has to wait for one.
    chores: VecDeque<Chore>,
    /// What the devices are doing, oldest first.
    copies: VecDeque<DeviceCopy>,
    /// What fabrics are moving, by token.
    pieces: Slab<Piece>,
    blocks: Blocks,
    /// The rendezvous that have been answered, and have not ended.
    receiving: usize,
    races: Races,
    /// The credit that each peer starts with.
    window: usize,
    is_crowded: bool,
    gpu: Gpu,
    counters: Counters,
    explainer: Option<Explainer>,
    thresholds: Thresholds,
    settings: Settings,
}

impl Engine {
    pub(crate) fn new(
        rank: Rank,
        size: u32,
        mut links: Links,
        gpu: Gpu,
        settings: &Settings,
        clock: Clock,
    ) -> Self {
        let thresholds = Thresholds {
            large: settings.large_threshold as usize,
            iov: settings.iov_threshold as usize,
            copy_block: settings.copy_blocksize as usize,
        };
        let window = peer::window(size);
        let state = State {
            rank,
            is_plain: !gpu.is_on() && !settings.explain,
            is_closed: false,
            shortcuts: 0,
            looks: 1,
            operations: Operations::default(),
            posted: Posted::default(),
            arrived: Arrived::default(),
            peers: (0..size).map(|peer| Peer::new(peer, window, &mut links)).collect(),
            busy: Vec::new(),
            spare_outboxes: Vec::new(),
            chores: VecDeque::new(),
            copies: VecDeque::new(),
            pieces: Slab::new(),
            blocks: Blocks::default(),
            receiving: 0,
            races: Races::new(clock),
            is_crowded: false,
            window,
            gpu,
            counters: Counters::default(),
            explainer: settings.explain.then(|| Explainer::new(rank, size, &mut links, thresholds)),
            thresholds,
            settings: settings.clone(),
        };
        Self { links, state, spans: Vec::new(), streamer: Streamer::default() }
    }

    /// This process's rank in the job.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.state.rank
    }

    /// How many processes the job has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.state.peers.len() as u32
    }

    /// What this process has done so far.
    pub fn counters(&self) -> &Counters {
        &self.state.counters
    }

    /// Whether buffers may be on a device in this run.
    #[inline]
    pub fn has_gpu_support(&self) -> bool {
        self.state.gpu.is_on()
    }

    /// Where a buffer lives. It costs a driver call while GPU support is on.
    #[inline]
    pub fn memory_kind(&mut self, buffer: Buffer<'_>) -> Result<MemoryKind> {
        Ok(self.state.gpu.locate(buffer.address().pointer(), buffer.count(), buffer.layout())?.kind())
    }

    /// In words, why and how `buffer` took `route` from or to `peer`.
    pub fn explain(&mut self, buffer: Buffer<'_>, peer: Rank, route: Route) -> Result<String> {
        self.state.check(peer)?;
        Ok(describe(&self.locate(buffer)?, route, Drivers::to(peer, &mut self.links), &self.state.thresholds))
    }

    /// Whether an operation has ended.
    #[inline(always)]
    pub fn is_done(&self, request: Request) -> bool {
        request == Request::DONE || self.state.operations[request].stage == Stage::Done
    }

    /// Whether an operation has met its match, and so will end with no further call but progress at both ends.
    pub fn is_matched(&self, request: Request) -> bool {
        self.is_done(request) || self.state.operations[request].stage == Stage::Moving
    }

    /// The status of an operation that has ended.
    pub fn peek(&self, request: Request) -> Option<Status> {
        if request == Request::DONE {
            return Some(Status::default());
        }
        self.is_done(request).then(|| self.state.operations[request].status.clone())
    }

    /// The status of an operation that has ended, whose request is then spent.
    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Status> {
        if request == Request::DONE { Some(Status::default()) } else { self.state.operations.take(request) }
    }

    /// Spends a request, and lets its operation go on.
    pub fn forget(&mut self, request: Request) {
        if self.take(request).is_none() {
            self.state.operations[request].is_forgotten = true;
        }
    }

    /// Tries to end an operation that has no match yet. Its status will tell whether that worked.
    pub fn cancel(&mut self, request: Request) {
        if request == Request::DONE {
            return;
        }
        match self.state.operations[request].stage {
            Stage::Posted => {
                self.state.posted.withdraw(|&posted| posted == request);
                self.state.operations.cancel(request);
                self.links.wake();
            }
            Stage::Offered => self.cancel_send(request),
            _ => {}
        }
    }

    /// Does a bounded amount of whatever can be done, and tells whether anything was.
    #[inline(always)]
    pub(crate) fn progress(&mut self) -> Result<bool> {
        let Self { links, state, .. } = self;
        let heard = links.poll_into(state)?;
        if !state.has_work() {
            return Ok(heard);
        }
        Ok(self.work()? || heard)
    }

    #[inline(never)]
    fn work(&mut self) -> Result<bool> {
        let worked = self.poll_devices() | self.flush()? | self.do_chores()?;
        self.links.flush();
        Ok(worked)
    }

    pub(crate) fn has_network(&self) -> bool {
        self.state.peers.iter().any(|peer| peer.is_by_network)
    }

    #[inline(always)]
    pub(crate) fn flush_links(&mut self) {
        self.links.flush();
    }

    /// Asks to be woken, unless something can advance that would ring no bell.
    pub(crate) fn arm(&mut self) -> Option<Alarm> {
        let State { chores, copies, busy, .. } = &self.state;
        let awaited = if busy.is_empty() { Awaited::Packet } else { Awaited::PacketOrRoom };
        (chores.is_empty() && copies.is_empty()).then(|| self.links.arm(awaited))?
    }

    /// Whether nothing waits to leave, and no matched receive is unfinished.
    pub(crate) fn is_settled(&self) -> bool {
        !self.state.has_work() && self.state.receiving == 0
    }

    /// Lets go of every buffer and of the devices.
    pub(crate) fn close(&mut self) {
        self.links.close();
        let state = &mut self.state;
        state.gpu.finalize();
        (state.is_plain, state.is_closed) = (false, true);
        (state.posted, state.arrived) = Default::default();
        state.chores.clear();
        state.copies.clear();
        state.busy.clear();
        state.operations.fail_all(&closed());
    }

    /// Prints the counters that were asked for, and explains no more: what follows is not the program's.
    pub(crate) fn end_reports(&mut self) {
        let state = &mut self.state;
        state.explainer = None;
        canele_transports::count_registrations(&mut state.counters);
        for (counter, value) in state.counters.matching(&state.settings.profile.take().unwrap_or_default()) {
            report(format_args!("rank {}: {} = {value}", state.rank, counter.name()));
        }
    }

    #[inline(always)]
    pub(crate) fn locate(&mut self, buffer: Buffer<'_>) -> Result<Memory> {
        Memory::locate(buffer, &mut self.state.gpu)
    }

    pub(crate) fn count(&mut self, counter: Counter) {
        self.state.counters[counter] += 1;
    }

    /// The strategy, and the drivers in use, for `NMAD_DISPLAY_DRIVERS`.
    pub(crate) fn describe_drivers(&mut self) -> String {
        let mut names = Vec::new();
        for peer in 0..self.size() {
            let Drivers { link, bulk, .. } = Drivers::to(peer, &mut self.links);
            names.extend([Some(link), bulk].into_iter().flatten());
        }
        names.sort_unstable_by(|one, other| (*one != "self", other).cmp(&(*other != "self", one)));
        names.dedup();
        let gpu = if self.has_gpu_support() { "on" } else { "off" };
        format!(
            "strategy {}; drivers {}; GPU support {gpu}",
            self.state.settings.strategy(),
            names.join(", ")
        )
    }
}

impl State {
    #[inline(always)]
    fn has_work(&self) -> bool {
        !(self.chores.is_empty() && self.copies.is_empty() && self.busy.is_empty())
    }

    /// Whether an operation with `peer` may start.
    #[inline(always)]
    fn check(&self, peer: Rank) -> Result<()> {
        if self.is_closed || peer as usize >= self.peers.len() { Err(self.refusal(peer)) } else { Ok(()) }
    }

    #[cold]
    fn refusal(&self, peer: Rank) -> Error {
        if self.is_closed {
            return closed();
        }
        let message = format!("rank {peer} is not in the job; use a rank from 0 to {}", self.peers.len() - 1);
        Error::new(ErrorKind::Argument, message)
    }
}

fn closed() -> Error {
    Error::new(
        ErrorKind::Argument,
        "this process has left its job; finish all communication before finalizing",
    )
}
