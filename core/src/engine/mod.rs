//! The protocols: everything between a caller's buffers and the links.
//!
//! A small message leaves at once, in one packet, while its sender has credit. Any other is offered;
//! its receiver picks the route, and both ends count bytes until all are settled.
//!
//! The engine has one owner, has no timers and never waits. A packet is handled while its link is
//! borrowed, so [`State`] only notes what must follow, and [`Engine::progress`] then does it in bounded steps.

mod arrival;
mod audit;
mod blocks;
mod chores;
mod copies;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod guests;
mod inbox;
mod inspection;
mod iovec;
mod ipc;
pub(crate) mod mail;
mod operation;
mod outbox;
mod owned;
mod peer;
mod pieces;
mod pipeline;
mod receive;
mod rendezvous;
mod send;
mod shortcut;
mod staging;
mod tracing;
mod wire;

use std::collections::{BTreeMap, VecDeque};
use std::task::{Poll, Waker};

use blocks::Blocks;
use canele_base::settings::Strategy;
use canele_base::{Counter, Counters, Error, ErrorKind, MemoryKind, Rank, Result, Settings, report};
use canele_datatype::{Packer, Stores, Thresholds};
use canele_gpu::{Gpu, Residence};
use canele_trace::Activity;
use canele_transports::{Alarm, Awaited, Links, Span};
use chores::Chore;
use copies::Copies;
use guests::Guests;
pub use guests::Name;
use inbox::Inbox;
pub(crate) use inspection::{Wait, Waiter};
use mail::Mail;
use operation::{Heir, Operations, Role, Stage};
use outbox::Outbox;
use peer::Peer;
use pieces::Piece;
use pipeline::Influx;
pub use receive::Claimed;
use receive::Content;
pub(crate) use receive::truncated;
pub use shortcut::Receipt;
use slab::Slab;

use crate::buffer::Buffer;
use crate::explain::{Drivers, Explainer, describe};
use crate::matching::{Arrived, Posted};
use crate::memory::Memory;
use crate::message::{Request, Status};
use crate::race::{Clock, Races};
use crate::route::{self, Route};
use crate::tuning::Tuning;

/// Sends and receives messages for one process.
pub struct Engine {
    links: Links,
    state: State,
    /// Room for the spans of one copy.
    spans: Vec<Span>,
    packer: Packer,
}

/// All but the links.
struct State {
    rank: Rank,
    size: u32,
    /// Whether an operation need not be classified, explained, traced or refused.
    is_plain: bool,
    /// Whether it need only be classified, at most.
    is_quiet: bool,
    is_closed: bool,
    /// The receives that have taken the shortcut since one did not.
    shortcuts: u8,
    /// How often such a receive looks at its link.
    looks: u32,
    operations: Operations,
    posted: Posted<Request>,
    arrived: Arrived<Content>,
    /// By space.
    inboxes: BTreeMap<u32, Inbox>,
    mail: Box<Mail>,
    /// The job's ranks, and then the guests.
    peers: Vec<Peer>,
    guests: Guests,
    /// The peers whose outboxes hold something.
    busy: Vec<Rank>,
    #[allow(clippy::vec_box, reason = "they move to and from peers")]
    spare_outboxes: Vec<Box<Outbox>>,
    /// Work that needs a link, but never has to wait for one.
    chores: VecDeque<Chore>,
    copies: Copies,
    /// What fabrics are moving, by token.
    pieces: Slab<Piece>,
    blocks: Blocks,
    /// The rendezvous that have been answered, and have not ended.
    receiving: usize,
    influx: Influx,
    races: Races,
    /// How to write to shared memory where no race has told.
    stores: Stores,
    /// The credit that each peer starts with.
    window: usize,
    is_crowded: bool,
    /// What the settings come to, which takes long to work out.
    insists_on_cma: bool,
    strategy: Strategy,
    gpu: Gpu,
    counters: Counters,
    explainer: Option<Explainer>,
    thresholds: Thresholds,
    settings: Settings,
    tuning: Tuning,
}

impl Engine {
    pub(crate) fn new(
        rank: Rank,
        size: u32,
        mut links: Links,
        gpu: Gpu,
        settings: &Settings,
        tuning: Tuning,
        clock: Clock,
    ) -> Self {
        let thresholds = Thresholds {
            large: settings.large_threshold as usize,
            iov: settings.iov_threshold as usize,
            copy_block: settings.copy_blocksize as usize,
        };
        let (window, stores) = (peer::window(size), tuning.stores());
        links.set_lap(route::lap(stores));
        let state = State {
            rank,
            size,
            is_plain: !gpu.is_on() && !settings.explain,
            is_quiet: !settings.explain,
            is_closed: false,
            shortcuts: 0,
            looks: 1,
            operations: Operations::default(),
            posted: Posted::default(),
            arrived: Arrived::default(),
            inboxes: BTreeMap::new(),
            mail: Box::new(Mail::new(settings, size)),
            peers: (0..size).map(|peer| Peer::new(peer, window, &mut links, &tuning)).collect(),
            guests: Guests::default(),
            busy: Vec::new(),
            spare_outboxes: Vec::new(),
            chores: VecDeque::new(),
            copies: Copies::default(),
            pieces: Slab::new(),
            blocks: Blocks::default(),
            receiving: 0,
            influx: Influx::new(clock),
            races: Races::new(clock),
            stores,
            is_crowded: false,
            insists_on_cma: settings.cma() == Some(true),
            strategy: settings.strategy(),
            window,
            gpu,
            counters: Counters::default(),
            explainer: settings.explain.then(|| Explainer::new(rank, size, &mut links, thresholds)),
            thresholds,
            settings: settings.clone(),
            tuning,
        };
        Self { links, state, spans: Vec::new(), packer: Packer::default() }
    }

    /// This process's rank in the job.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.state.rank
    }

    /// How many processes the job has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.state.size
    }

    /// What this process has done so far.
    pub fn counters(&self) -> &Counters {
        &self.state.counters
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// Whether buffers may be on a device in this run.
    #[inline]
    pub fn has_gpu_support(&self) -> bool {
        self.state.gpu.is_on()
    }

    /// Whose devices those may be.
    pub fn gpu_vendors(&self) -> Vec<canele_base::Vendor> {
        canele_base::Vendor::ALL.into_iter().filter(|&vendor| self.state.gpu.supports(vendor)).collect()
    }

    /// Whether messages to `peer` take a network, and not shared memory.
    pub fn is_by_network(&self, peer: Rank) -> bool {
        self.state.peers[peer as usize].is_by_network
    }

    /// The name of the link to `peer`.
    pub fn link_name(&mut self, peer: Rank) -> &'static str {
        self.links.link(peer).name(peer)
    }

    pub(crate) fn stores(&self) -> Stores {
        self.state.stores
    }

    /// Says how to write to shared memory where no race has told. No message may be under way.
    pub fn set_stores(&mut self, stores: Stores) {
        self.state.stores = stores;
        self.links.set_lap(route::lap(stores));
    }

    /// Where a buffer lives. It costs a driver call while GPU support is on.
    #[inline]
    pub fn memory_kind(&mut self, buffer: Buffer<'_>) -> Result<MemoryKind> {
        let (base, residence) = (buffer.address().pointer(), buffer.residence());
        Ok(self.state.gpu.locate_within(residence, base, buffer.count(), buffer.layout())?.kind())
    }

    /// Where a buffer of these parts lives, by one query if they lie together, and by none if they all say so
    /// themselves. It is for [`Buffer::within`], while an operation keeps the memory from being freed.
    pub fn residence(&mut self, parts: &[Buffer<'_>]) -> Result<Residence> {
        if parts.iter().all(|part| part.residence().is_host()) {
            return Ok(Residence::HOST);
        }
        if let [only] = parts
            && only.residence().is_device()
        {
            return Ok(only.residence().clone());
        }
        self.state
            .gpu
            .residence(parts.iter().map(|part| (part.address().pointer(), part.count(), part.layout())))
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

    /// Whether an operation is under way between this process and itself.
    pub(crate) fn is_pending_within(&self, request: Request) -> bool {
        !self.is_done(request) && self.state.operations[request].peer() == self.state.rank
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

    /// [`take`](Self::take), for a future.
    pub fn poll_ended(&mut self, request: Request, waker: &Waker) -> Poll<Status> {
        self.take(request).map(Poll::Ready).unwrap_or_else(|| {
            self.state.operations.subscribe(request, waker);
            Poll::Pending
        })
    }

    /// [`is_done`](Self::is_done), for a future.
    pub(crate) fn poll_done(&mut self, request: Request, waker: &Waker) -> Poll<()> {
        if self.is_done(request) {
            return Poll::Ready(());
        }
        self.state.operations.subscribe(request, waker);
        Poll::Pending
    }

    /// A request that moves nothing, and is done only by [`end_task`](Self::end_task).
    pub fn begin_task(&mut self) -> Request {
        self.state.operations.add(Role::Send, Stage::Moving, Memory::on_host(Buffer::EMPTY), self.state.rank)
    }

    /// Ends what [`begin_task`](Self::begin_task) gave, and wakes the threads that may wait for it.
    pub fn end_task(&mut self, request: Request) {
        if !self.state.is_closed {
            self.state.operations.finish(request);
            self.links.wake();
        }
    }

    /// The same, with the status that the request is to have.
    pub(crate) fn end_task_as(&mut self, request: Request, status: Status) {
        if !self.state.is_closed {
            self.state.operations[request].status = status;
            self.end_task(request);
        }
    }

    /// Wakes this process's sleeping threads, when a task has done what one may wait for.
    pub fn wake(&mut self) {
        self.links.wake();
    }

    /// Spends a request, and lets its operation go on.
    pub fn forget(&mut self, request: Request) {
        if self.take(request).is_none() {
            self.state.operations[request].heir = Heir::Nobody;
        }
    }

    /// Tries to end an operation that has no match yet. Its status will tell whether that worked.
    pub fn cancel(&mut self, request: Request) {
        if request == Request::DONE {
            return;
        }
        match self.state.operations[request].stage {
            Stage::Posted => {
                self.state.posted.cancel(request.0.into(), |posted| posted.0.into());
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
        let since = self.trace_time();
        let worked = self.poll_devices() | self.flush()? | self.do_chores()?;
        let worked = self.state.launch_copies(worked) | worked;
        self.links.flush();
        self.trace_state(Activity::Progress, since.filter(|_| worked));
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
        let State { chores, copies, busy, gpu, .. } = &self.state;
        let awaited = if busy.is_empty() { Awaited::Packet } else { Awaited::PacketOrRoom };
        let awaits_device = !copies.is_empty() || (!busy.is_empty() && gpu.is_uploading());
        (chores.is_empty() && !awaits_device).then(|| self.links.arm(awaited))?
    }

    /// Whether nothing waits to leave, and no matched receive is unfinished.
    pub(crate) fn is_settled(&self) -> bool {
        !self.state.has_work() && self.state.receiving == 0
    }

    /// Whether it is settled, and besides every send that was forgotten and every turn in a stream has ended.
    pub fn is_at_rest(&self) -> bool {
        self.is_settled()
            && !self.state.gpu.is_awaited()
            && !self.state.operations.has_forgotten_sends(self.state.rank)
    }

    /// Lets go of every buffer and of the devices.
    pub(crate) fn close(&mut self) {
        // Some drivers forget their counts as they close.
        self.state.counters = self.all_counters();
        self.links.close();
        let state = &mut self.state;
        state.gpu.finalize();
        (state.is_plain, state.is_quiet, state.is_closed) = (false, false, true);
        (state.posted, state.arrived, state.inboxes, state.mail) = Default::default();
        state.chores.clear();
        state.copies.clear();
        state.busy.clear();
        state.operations.fail_all(&closed());
    }

    /// Prints the counters that were asked for, and explains no more: what follows is not the program's.
    pub(crate) fn end_reports(&mut self) {
        let (counters, state) = (self.all_counters(), &mut self.state);
        state.explainer = None;
        for (counter, value) in counters.matching(&state.settings.profile.take().unwrap_or_default()) {
            report(format_args!("rank {}: {} = {value}", state.rank, counter.name()));
        }
    }

    #[inline(always)]
    pub(crate) fn locate(&mut self, buffer: Buffer<'_>) -> Result<Memory> {
        Memory::locate(buffer, &mut self.state.gpu, &mut self.state.operations.spares)
    }

    /// `None` for a buffer that may take a shortcut, as one query at most shows it to be on the host. For any other,
    /// all that is now known of where it lives.
    #[inline(always)]
    fn unless_on_host(&mut self, buffer: Buffer<'_>) -> Result<Option<Residence>> {
        if self.state.is_plain {
            return Ok(None);
        }
        let known = buffer.residence();
        if self.state.is_quiet {
            if known.is_host() || buffer.is_empty() {
                return Ok(None);
            } else if let Some(first) = buffer.contiguous().filter(|_| known.is_unknown()) {
                return self.state.gpu.device_residence_at(first.pointer());
            }
        }
        Ok(Some(known.clone()))
    }

    /// Wakes those of these ranks that sleep on this machine.
    #[inline]
    pub(crate) fn rouse(&self, peers: impl Iterator<Item = Rank>) {
        self.links.rouse(peers);
    }

    pub(crate) fn gpu(&mut self) -> &mut Gpu {
        &mut self.state.gpu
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
        format!("strategy {}; drivers {}; GPU support {gpu}", self.state.strategy, names.join(", "))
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
        let message = format!("rank {peer} is not in the job; use a rank from 0 to {}", self.size - 1);
        Error::new(ErrorKind::Argument, message)
    }
}

fn closed() -> Error {
    Error::new(
        ErrorKind::Argument,
        "this process has left its job; finish all communication before finalizing",
    )
}
