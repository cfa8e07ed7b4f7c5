//! Turns what a rank has recorded into its lines of the trace, in the order of their times.
//!
//! A receiver writes both ends of an arrow, once it has heard when the send began. So no arrow lacks an end,
//! whatever either rank has dropped.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, VecDeque};

use canele_base::Rank;
use canele_base::settings::TraceFilters;
use canele_trace::{Activity, Event, Lane, Line, Name, Place, Row, Time};

use super::Recorder;
use super::clocks::Conversion;
use super::names::{Communicator, Datatype, Total};
use super::recorder::{Message, Span};

/// The space, tag and starting time of each send to one rank, in their order.
pub(super) type Departures = Vec<(u32, u64, u64)>;

/// A line that has yet to be spelt out. Numbers are places among the recorder's spans or messages.
#[derive(Clone, Copy)]
enum Edge {
    Span(u32, Lane),
    Request(u32, Lane),
    End(Lane),
    Departure(u32),
    Arrival(u32),
    Mark,
}

pub(super) struct Lines {
    recorder: Box<Recorder>,
    rank: Rank,
    conversion: Conversion,
    /// When the recording stopped, by the rank's clock.
    stop: u64,
    /// The receives that may get an arrow, by sender.
    arrivals: HashMap<Rank, Vec<u32>>,
    edges: Vec<(Time, Edge)>,
}

impl Lines {
    pub fn new(recorder: Box<Recorder>, rank: Rank, conversion: Conversion, stop: u64) -> Self {
        let mut arrivals = HashMap::<_, Vec<_>>::new();
        for (number, message) in linked(&recorder, Activity::Receive) {
            arrivals.entry(message.span.peer).or_default().push(number);
        }
        Self { recorder, rank, conversion, stop, arrivals, edges: Vec::new() }
    }

    /// What the ranks of a job of this `size` need to know for their arrows.
    pub fn departures(&self, size: u32) -> BTreeMap<Rank, Departures> {
        let mut all = BTreeMap::<_, Departures>::new();
        for (_, send) in linked(&self.recorder, Activity::Send).filter(|(_, send)| send.span.peer < size) {
            all.entry(send.span.peer).or_default().push((send.space, send.tag, self.time(send.span.start).0));
        }
        all
    }

    /// Makes the arrows from one sender.
    pub fn pair(&mut self, sender: Rank, departures: Departures) {
        let mut starts = HashMap::<_, VecDeque<_>>::new();
        for (space, tag, time) in departures {
            starts.entry((space, tag)).or_default().push_back(Time(time));
        }
        for number in self.arrivals.remove(&sender).unwrap_or_default() {
            let Message { span, space, tag, .. } = self.recorder.messages[number as usize];
            if let Some(start) = starts.get_mut(&(space, tag)).and_then(VecDeque::pop_front) {
                // Clocks may be wrong by more than a message takes.
                let end = self.time(span.end).max(start);
                self.edges.extend([(start, Edge::Departure(number)), (end, Edge::Arrival(number))]);
            }
        }
    }

    pub fn dropped(&self) -> u64 {
        self.recorder.dropped
    }

    pub fn into_lines(mut self, host: Name, program: Name) -> impl Iterator<Item = Line> {
        let Recorder { ref messages, ref spans, ref marks, dropped, .. } = *self.recorder;
        let (kept, clock_error) =
            ((messages.len() + spans.len() + marks.len()) as u64, self.conversion.error);
        let (alias, title) = (Place::Rank(self.rank), format!("rank {}", self.rank));
        let rank =
            Event::Rank { alias, title: Name::from(&title), host, program, kept, dropped, clock_error };
        let lanes = self.lay_out().into_iter().map(|lane| Event::Lane {
            alias: Place::Lane(lane),
            title: Name::from(&format!("{title} {}", lane.title())),
        });
        let mut head = vec![Line { time: Time(0), place: Place::Job, event: rank }];
        head.extend(lanes.chain(self.totals()).map(|event| Line { time: Time(0), place: alias, event }));

        let mut edges = std::mem::take(&mut self.edges);
        edges.extend(self.recorder.marks.iter().map(|&mark| (self.time(mark), Edge::Mark)));
        // It is stable, so that at one instant a lane's edges, and an arrow's, stay in their order.
        edges.sort_by_key(|&(time, _)| time);
        head.into_iter().chain(edges.into_iter().map(move |(time, edge)| self.line(time, edge)))
    }

    fn time(&self, local: u64) -> Time {
        self.conversion.of(local.min(self.stop))
    }

    /// Gives each span and request the first lane of its row that is free, and returns the lanes.
    fn lay_out(&mut self) -> Vec<Lane> {
        let Recorder { messages, spans, filters, .. } = &*self.recorder;
        let requests = (0..).zip(messages).filter(|_| filters.has(TraceFilters::PACK));
        let mut all: Vec<_> = requests.map(|(number, message)| (&message.span, number, true)).collect();
        all.extend((0..).zip(spans).map(|(number, span)| (span, number, false)));
        all.sort_by_key(|(span, ..)| (span.start, span.end));

        let (rank, mut rows) = (self.rank, BTreeMap::<Row, Lanes>::new());
        for (span, number, is_request) in all {
            let (start, end, row) = (self.time(span.start), self.time(span.end), span.activity.row());
            let lane = Lane { rank, row, number: rows.entry(row).or_default().take(start, end) };
            let begin = if is_request { Edge::Request(number, lane) } else { Edge::Span(number, lane) };
            self.edges.extend([(start, begin), (end, Edge::End(lane))]);
        }
        let lanes =
            |(row, lanes): (Row, Lanes)| (0..lanes.count()).map(move |number| Lane { rank, row, number });
        rows.into_iter().flat_map(lanes).collect()
    }

    fn totals(&self) -> impl Iterator<Item = Event> {
        let Recorder { traffic, names, .. } = &*self.recorder;
        let traffic = traffic.iter().map(|(&(peer, route), &Total { messages, bytes, .. })| Event::Traffic {
            route: route_name(route),
            peer,
            messages,
            bytes,
        });
        let datatypes = names.datatypes.entries.iter().filter(|(_, total)| total.messages > 0).cloned();
        let datatypes = datatypes.map(|(key, Total { messages, bytes, nanoseconds })| {
            let Datatype { name, size, blocks, is_on_device, is_sent } = key;
            let activity = if is_sent { Activity::Send } else { Activity::Receive };
            let memory = if is_on_device { "device" } else { "host" }.into();
            Event::Datatype { activity, name, size, blocks, memory, messages, bytes, nanoseconds }
        });
        let communicators =
            names.communicators.entries.iter().filter(|(_, total)| total.messages > 0).cloned();
        let communicators = communicators.map(|(Communicator { name, is_collective }, total)| {
            let purpose = if is_collective { "collectives" } else { "point to point" }.into();
            Event::Communicator { purpose, name, messages: total.messages, bytes: total.bytes }
        });
        traffic.chain(datatypes).chain(communicators)
    }

    fn line(&self, time: Time, edge: Edge) -> Line {
        let Recorder { messages, spans, names, .. } = &*self.recorder;
        let message = |number: u32| {
            let message @ Message { span, route, .. } = messages[number as usize];
            let fate = if span.end == u64::MAX { "unfinished" } else { "cancelled" };
            let route =
                route.map_or_else(|| fate.into(), |route| route_name(self.recorder.route(route, span.peer)));
            (message, route, span.peer, span.len as u64)
        };
        let key = |number: u32| u64::from(self.rank) << 32 | u64::from(number);
        let (place, event) = match edge {
            Edge::Span(number, lane) => {
                let Span { activity, peer, len, .. } = spans[number as usize];
                let step = Event::Step { activity, peer, bytes: len as u64 };
                (Place::Lane(lane), if lane.row == Row::Core { Event::State { activity } } else { step })
            }
            Edge::Request(number, lane) => {
                let (
                    Message { span: Span { activity, .. }, tag, datatype, communicator, .. },
                    route,
                    peer,
                    bytes,
                ) = message(number);
                let datatype = names.datatypes[datatype].0.name.clone();
                let communicator = names.communicators[communicator].0.name.clone();
                (
                    Place::Lane(lane),
                    Event::Request { activity, peer, bytes, tag, route, datatype, communicator },
                )
            }
            Edge::End(lane) => (Place::Lane(lane), Event::End {}),
            Edge::Departure(number) => {
                let (_, route, sender, bytes) = message(number);
                let (from, receiver) = (Place::Rank(sender), self.rank);
                (Place::Job, Event::Departure { route, from, key: key(number), receiver, bytes })
            }
            Edge::Arrival(number) => {
                let (_, route, sender, _) = message(number);
                (Place::Job, Event::Arrival { route, to: Place::Rank(self.rank), key: key(number), sender })
            }
            Edge::Mark => (Place::Rank(self.rank), Event::Mark { title: "mark".into() }),
        };
        Line { time, place, event }
    }
}

/// The sends, or the receives, that may be an end of an arrow, each with its number.
fn linked(recorder: &Recorder, activity: Activity) -> impl Iterator<Item = (u32, &Message)> {
    let is_wanted = recorder.filters.has(TraceFilters::LINK);
    let is_linked =
        move |message: &Message| is_wanted && message.span.activity == activity && message.route.is_some();
    (0..).zip(&recorder.messages).filter(move |(_, message)| is_linked(message))
}

fn route_name((way, driver): (&str, &str)) -> Name {
    Name::from(&format!("{way} through {driver}"))
}

/// The lanes of one row, for spans that come in the order of their starts.
#[derive(Default)]
struct Lanes {
    /// Each with the time at which it will be free.
    busy: BinaryHeap<Reverse<(Time, u32)>>,
    free: BTreeSet<u32>,
}

impl Lanes {
    fn count(&self) -> u32 {
        (self.busy.len() + self.free.len()) as u32
    }

    fn take(&mut self, start: Time, end: Time) -> u32 {
        while let Some(&Reverse((until, number))) = self.busy.peek()
            && until <= start
        {
            self.busy.pop();
            self.free.insert(number);
        }
        let number = self.free.pop_first().unwrap_or(self.count());
        self.busy.push(Reverse((end, number)));
        number
    }
}
