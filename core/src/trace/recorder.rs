//! What one rank notes while the job runs.
//!
//! It keeps the first so many events, and counts the rest. Its totals go on to the end. Times are nanoseconds by
//! its own clock.
//!
//! Sends are kept in the order of their starts, and receives in that of their matches. Messages of one envelope do
//! not overtake each other, so the nth such send and the nth such receive are the two ends of one message.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use canele_base::settings::TraceFilters;
use canele_base::{Rank, Settings};
use canele_datatype::Layout;
use canele_trace::{Activity, Row};
use canele_transports::Token;

use super::Destination;
use super::clocks::Fix;
use super::names::{Names, Total};
use crate::explain::Drivers;
use crate::memory::Memory;
use crate::message::{Envelope, Request, Status};
use crate::race::Clock;
use crate::route::Route;

/// A time for which something was under way.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: u64,
    pub end: u64,
    pub activity: Activity,
    pub peer: Rank,
    pub len: usize,
}

/// A send or a receive.
#[derive(Clone, Copy)]
pub(super) struct Message {
    /// It ends at `u64::MAX` until it has ended.
    pub span: Span,
    pub space: u32,
    pub tag: u64,
    /// Absent if it was cancelled, or has not ended.
    pub route: Option<Route>,
    pub datatype: u16,
    pub communicator: u16,
}

/// What is known of an operation as it starts.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    time: u64,
    len: usize,
    datatype: u16,
}

/// An operation that has not ended.
struct Open {
    start: Start,
    /// Absent until a receive has its match.
    message: Option<Message>,
    /// Where that is among those that are kept.
    place: Option<usize>,
    /// Whether it is a receive whose bytes the processor stores as it is matched.
    is_immediate: bool,
}

/// Bytes that a link moves by itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Flight {
    Piece(Token),
    /// A packet from this rank, which is written straight to its place.
    Packet(Rank),
}

pub(crate) struct Recorder {
    pub(super) clock: Clock,
    pub(super) filters: TraceFilters,
    /// Rank 0 has it.
    pub(super) destination: Option<Destination>,
    /// How the clock stood at the start.
    pub(super) first_fix: Fix,
    /// By rank of the job.
    drivers: Vec<Drivers>,
    /// How many more events may be kept, and how many have not been.
    room: usize,
    pub(super) dropped: u64,
    pub(super) messages: Vec<Message>,
    pub(super) spans: Vec<Span>,
    pub(super) marks: Vec<u64>,
    /// What has been sent, by peer, way and driver.
    pub(super) traffic: BTreeMap<(Rank, (&'static str, &'static str)), Total>,
    pub(super) names: Names,
    open: HashMap<Request, Open>,
    flights: HashMap<Flight, Span>,
    /// When each copy that a device owes was started, and its length. They are seen to end in this order.
    copies: VecDeque<(u64, usize)>,
    /// When the last ended, for receives and for sends.
    copies_ended: [u64; 2],
    /// When the processor began the step that it is at.
    stopwatch: u64,
    /// That of the operation which is starting. The engine keeps no layout for contiguous bytes.
    pub layout: Option<Arc<Layout>>,
}

impl Recorder {
    pub(super) fn new(
        settings: &Settings,
        clock: Clock,
        drivers: Vec<Drivers>,
        destination: Option<Destination>,
        first_fix: Fix,
    ) -> Self {
        Self {
            clock,
            filters: settings.trace,
            destination,
            first_fix,
            drivers,
            room: settings.trace_events.0,
            dropped: 0,
            messages: Vec::new(),
            spans: Vec::new(),
            marks: Vec::new(),
            traffic: BTreeMap::new(),
            names: Names::default(),
            open: HashMap::new(),
            flights: HashMap::new(),
            copies: VecDeque::new(),
            copies_ended: [0; 2],
            stopwatch: 0,
            layout: None,
        }
    }

    pub fn now(&self) -> u64 {
        (self.clock)().as_nanos() as u64
    }

    /// Tells whether one more event is kept.
    fn admits(&mut self) -> bool {
        let is_kept = self.room > 0;
        self.room -= usize::from(is_kept);
        self.dropped += u64::from(!is_kept);
        is_kept
    }

    pub(super) fn mark(&mut self) {
        if self.admits() {
            self.marks.push(self.now());
        }
    }

    fn keep(&mut self, span: Span) {
        let filter = if span.activity.row() == Row::Core { TraceFilters::CORE } else { TraceFilters::DRIVER };
        if self.filters.has(filter) && self.admits() {
            self.spans.push(span);
        }
    }

    /// Notes a state that the engine has been in until now.
    pub fn state(&mut self, activity: Activity, start: u64) {
        self.keep(Span { start, end: self.now(), activity, peer: 0, len: 0 });
    }

    /// The way and the driver of a route to or from `peer`.
    pub(super) fn route(&self, route: Route, peer: Rank) -> (&'static str, &'static str) {
        self.drivers.get(peer as usize).unwrap_or(&Drivers::TO_A_GUEST).of(route)
    }

    pub fn start(&mut self, memory: &Memory, is_sent: bool) -> Start {
        let (announced, buffer) = (self.layout.take(), memory.buffer());
        let layout = announced.as_ref().or(buffer.layout()).map(|layout| &**layout);
        let datatype = self.names.datatype(layout, memory.device().is_some(), is_sent);
        Start { time: self.start_step(), len: memory.len(), datatype }
    }

    /// Notes a send that has started, and has packed `head` bytes behind its offer. It has not ended unless it is
    /// [`Request::DONE`], which went by `route`.
    pub fn send(&mut self, send: Request, start: Start, to: Envelope, route: Route, head: usize) {
        self.state(Activity::Submit, start.time);
        self.begin(send, start, Activity::Send, to, start.len);
        if send == Request::DONE {
            self.step(send, Activity::Pack, start.len);
            self.end(send, &Status { route, ..Status::default() });
        } else if head > 0 {
            self.step(send, Activity::Pack, head);
        }
    }

    /// Notes a receive that must wait for its match.
    pub fn post(&mut self, receive: Request, memory: &Memory) {
        let start = self.start(memory, false);
        self.open.insert(receive, Open { start, message: None, place: None, is_immediate: false });
    }

    /// Notes that a receive takes a message of `len` bytes, which `is_whole` or else only offered.
    pub fn receive(&mut self, receive: Request, memory: &Memory, from: Envelope, len: usize, is_whole: bool) {
        let start = self.open.remove(&receive).map_or_else(|| self.start(memory, false), |open| open.start);
        if let Some(open) = self.begin(receive, start, Activity::Receive, from, len.min(start.len)) {
            open.is_immediate = is_whole && memory.device().is_none();
        }
        self.start_step();
    }

    fn begin(
        &mut self,
        request: Request,
        start: Start,
        activity: Activity,
        Envelope { space, peer, tag }: Envelope,
        len: usize,
    ) -> Option<&mut Open> {
        // These are local copies, and the runtime's own words.
        if space == Envelope::RESERVED_SPACE {
            return None;
        }
        let span = Span { start: start.time, end: u64::MAX, activity, peer, len };
        let communicator = self.names.communicator(space);
        let message = Message { span, space, tag, route: None, datatype: start.datatype, communicator };
        let is_shown = self.filters.has(TraceFilters::PACK) || self.filters.has(TraceFilters::LINK);
        let place = (is_shown && self.admits()).then_some(self.messages.len());
        self.messages.extend(place.map(|_| message));
        let open = Open { start, message: Some(message), place, is_immediate: false };
        Some(self.open.entry(request).insert_entry(open).into_mut())
    }

    /// Notes the end of any operation.
    pub fn end(&mut self, request: Request, status: &Status) {
        if self.open.get(&request).is_some_and(|open| open.is_immediate) {
            self.step(request, Activity::Unpack, status.len);
        }
        let Some(Open { message: Some(mut message), place, .. }) = self.open.remove(&request) else { return };
        (message.span.end, message.route) = (self.now(), (!status.cancelled).then_some(status.route));
        if let Some(place) = place {
            self.messages[place] = message;
        }
        let (Some(route), Span { activity, peer, len, .. }) = (message.route, message.span) else { return };
        self.names.datatypes[message.datatype].1.add(len);
        if activity == Activity::Send {
            self.names.communicators[message.communicator].1.add(len);
            self.traffic.entry((peer, self.route(route, peer))).or_default().add(len);
        }
    }

    /// The processor begins a step.
    pub fn start_step(&mut self) -> u64 {
        self.stopwatch = self.now();
        self.stopwatch
    }

    /// It has moved `len` bytes of an operation since then, and may go on to another step.
    pub fn step(&mut self, request: Request, activity: Activity, len: usize) {
        let (start, end) = (self.stopwatch, self.start_step());
        if let Some(peer) = self.charge(request, end - start) {
            self.keep(Span { start, end, activity, peer, len });
        }
    }

    /// Adds to the time of an operation's datatype, and gives its peer; unless it is not a message.
    fn charge(&mut self, request: Request, nanoseconds: u64) -> Option<Rank> {
        let message = self.open.get(&request)?.message?;
        self.names.datatypes[message.datatype].1.nanoseconds += nanoseconds;
        Some(message.span.peer)
    }

    pub fn take_off(&mut self, flight: Flight, activity: Activity, peer: Rank) {
        self.flights.insert(flight, Span { start: self.now(), end: 0, activity, peer, len: 0 });
    }

    pub fn land(&mut self, flight: Flight, len: usize) {
        if let Some(span) = self.flights.remove(&flight) {
            self.keep(Span { end: self.now(), len, ..span });
        }
    }

    pub fn start_copy(&mut self, len: usize) {
        self.copies.push_back((self.now(), len));
    }

    /// The oldest copy has been seen to end. It is taken to have waited for the one before it in its direction.
    /// What the processor then does with its bytes is a step.
    pub fn end_copy(&mut self, request: Request, peer: Rank, is_sent: bool) {
        let (Some((launch, len)), end) = (self.copies.pop_front(), self.start_step()) else { return };
        let start = launch.max(std::mem::replace(&mut self.copies_ended[usize::from(is_sent)], end));
        self.charge(request, end - start);
        let activity = if is_sent { Activity::CopyOut } else { Activity::CopyIn };
        self.keep(Span { start, end, activity, peer, len });
    }
}
