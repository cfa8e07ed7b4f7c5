//! A trace's totals, added up over its ranks.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;

use canele_base::{Rank, Result};
use canele_trace::{Activity, Event, Line, Name, Place};

use super::Trace;

/// Wide enough for any sum of what a file can say.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub messages: u128,
    pub bytes: u128,
}

impl Total {
    fn new(messages: u64, bytes: u64) -> Self {
        Self { messages: messages.into(), bytes: bytes.into() }
    }

    /// What is sorted by.
    pub fn weight(&self) -> (u128, u128) {
        (self.bytes, self.messages)
    }
}

impl AddAssign for Total {
    fn add_assign(&mut self, other: Self) {
        (self.messages, self.bytes) = (self.messages + other.messages, self.bytes + other.bytes);
    }
}

/// What has gone by each route. The numbers are places in [`Summary::routes`].
#[derive(Clone, Default)]
pub struct Flow(pub Vec<(usize, Total)>);

impl Flow {
    pub fn add(&mut self, route: usize, total: Total) {
        match self.0.binary_search_by_key(&route, |&(route, _)| route) {
            Ok(place) => self.0[place].1 += total,
            Err(place) => self.0.insert(place, (route, total)),
        }
    }

    pub fn total(&self) -> Total {
        self.0.iter().map(|&(_, total)| total).sum()
    }
}

impl AddAssign<&Self> for Flow {
    fn add_assign(&mut self, other: &Self) {
        other.0.iter().for_each(|&(route, total)| self.add(route, total));
    }
}

impl Sum for Total {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

pub struct Process {
    pub host: Name,
    pub program: Name,
    pub dropped: u64,
    pub clock_error: u64,
    /// By receiver. All processes of other jobs have the rank after the job's last.
    pub sent: BTreeMap<Rank, Flow>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Datatype {
    pub name: Name,
    pub size: u64,
    pub blocks: u64,
    pub memory: Name,
}

/// Of sends and of receives together, but for the times.
#[derive(Default)]
pub struct Cost {
    pub total: Total,
    pub sending: u128,
    pub receiving: u128,
}

#[derive(Default)]
pub struct Summary {
    pub filters: Name,
    pub nanoseconds: u64,
    /// By rank. There is one at least.
    pub processes: Vec<Process>,
    /// The heaviest first.
    pub routes: Vec<(Name, Total)>,
    pub datatypes: BTreeMap<Datatype, Cost>,
    /// By name and purpose.
    pub communicators: BTreeMap<(Name, Name), Total>,
}

impl Summary {
    pub fn read(mut trace: Trace) -> Result<Self> {
        let (mut summary, mut size) = (Self::default(), 0);
        while let Some(line) = trace.next() {
            summary.add(line?, &mut size).ok_or_else(|| trace.damage())?;
        }
        summary.sort_routes();
        Ok(summary)
    }

    /// `None` for a line that cannot be where it is.
    fn add(&mut self, Line { time, place, event }: Line, size: &mut Rank) -> Option<()> {
        match (place, event) {
            (_, Event::Job { ranks, filters, .. }) => (*size, self.filters) = (ranks, filters),
            (_, Event::Rank { alias, host, program, dropped, clock_error, .. }) => {
                (alias == Place::Rank(self.processes.len() as Rank)).then_some(())?;
                self.processes.push(Process { host, program, dropped, clock_error, sent: BTreeMap::new() });
            }
            (Place::Rank(rank), Event::Traffic { route, peer, messages, bytes }) => {
                let known = self.routes.iter().position(|(name, _)| *name == route);
                let number = known.unwrap_or(self.routes.len());
                self.routes.extend(known.is_none().then_some((route, Total::default())));
                self.routes[number].1 += Total::new(messages, bytes);
                let flow = self.processes.get_mut(rank as usize)?.sent.entry(peer.min(*size)).or_default();
                flow.add(number, Total::new(messages, bytes));
            }
            (_, Event::Datatype { activity, name, size, blocks, memory, messages, bytes, nanoseconds }) => {
                let cost = self.datatypes.entry(Datatype { name, size, blocks, memory }).or_default();
                cost.total += Total::new(messages, bytes);
                let time = if activity == Activity::Send { &mut cost.sending } else { &mut cost.receiving };
                *time += u128::from(nanoseconds);
            }
            (_, Event::Communicator { purpose, name, messages, bytes }) => {
                *self.communicators.entry((name, purpose)).or_default() += Total::new(messages, bytes);
            }
            (_, Event::Over { .. }) => {
                (*size > 0 && self.processes.len() == *size as usize).then_some(())?;
                self.nanoseconds = time.0;
            }
            _ => {}
        }
        Some(())
    }

    fn sort_routes(&mut self) {
        let mut routes: Vec<_> = self.routes.drain(..).enumerate().collect();
        routes.sort_by_key(|(_, (_, total))| std::cmp::Reverse(total.weight()));
        let mut numbers = vec![0; routes.len()];
        routes.iter().enumerate().for_each(|(new, &(old, _))| numbers[old] = new);
        self.routes = routes.into_iter().map(|(_, route)| route).collect();
        for Flow(parts) in self.processes.iter_mut().flat_map(|process| process.sent.values_mut()) {
            parts.iter_mut().for_each(|(route, _)| *route = numbers[*route]);
            parts.sort_by_key(|&(route, _)| route);
        }
    }

    /// Each sender and receiver, with what has gone between them.
    pub fn pairs(&self) -> impl Iterator<Item = (Rank, Rank, &Flow)> {
        let processes = (0..).zip(&self.processes);
        processes.flat_map(|(sender, process)| process.sent.iter().map(move |(&to, flow)| (sender, to, flow)))
    }

    pub fn size(&self) -> Rank {
        self.processes.len() as Rank
    }
}
