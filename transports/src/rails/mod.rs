//! Multirail: several links to the same peers, as one.
//!
//! Packets take the first rail, which keeps them in order. A long transfer is cut into [stripes](stripes), one for
//! each rail, which go by the rail's own [`Direct`](crate::Direct) or else as packets.

mod arrivals;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod gauge;
mod stripes;
mod transfers;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrivals::{Arrivals, Ledger};
use canele_base::settings::Strategy;
use canele_base::{Backing, Counters, Rank, Result, Settings};
use gauge::Gauge;

use crate::simulated::Clock;
use crate::{Costs, Direct, Header, Limits, Link, Taker, Watch};

/// With no transfer under way, the later rails have only their own upkeep to do. They get one poll in this many.
const IDLE_POLLS: u32 = 16;

pub(crate) struct Rails {
    name: &'static str,
    links: Vec<Box<dyn Link>>,
    /// The longest packet of each, once it has been connected.
    packets: Vec<usize>,
    abilities: Abilities,
    clock: Clock,
    /// If not, the split stays even.
    is_balanced: bool,
    /// For the peers of which something has been expected.
    gauges: HashMap<Rank, Gauge>,
    ledger: Ledger,

    /// The intakes whose plans have yet to leave.
    unannounced: VecDeque<usize>,
    /// The deliveries whose stripes wait for a rail to a peer, in order.
    lanes: BTreeMap<(Rank, usize), VecDeque<usize>>,
    /// Memory that a rail has refused after another had taken it. The next transfer of it is refused whole.
    refused: Option<Backing>,
    /// Whether the first rail has had no room for a packet of the caller's since the last poll.
    is_crowded: bool,
    polls: u32,
}

/// What every rail can be given.
struct Abilities {
    takes_devices: bool,
    takes_host: bool,
    longest: usize,
    span_limit: usize,
}

impl Abilities {
    fn common_to(links: &mut [Box<dyn Link>]) -> Self {
        let count = links.len();
        let directs: Vec<_> = links.iter_mut().filter_map(|link| link.direct()).collect();
        Self {
            takes_devices: directs.iter().filter(|each| each.takes_devices()).count() == count,
            takes_host: directs.iter().all(|each| each.takes_host()),
            longest: directs.iter().map(|each| each.longest()).min().unwrap_or(64 << 20),
            span_limit: directs.iter().map(|each| each.span_limit()).min().unwrap_or(1),
        }
    }
}

impl Rails {
    /// Every rank must have the same networks, in the same order.
    pub fn new(links: Vec<Box<dyn Link>>, settings: &Settings) -> Self {
        let epoch = Instant::now();
        Self::with_clock(links, settings, Arc::new(move || epoch.elapsed()))
    }

    pub fn with_clock(mut links: Vec<Box<dyn Link>>, settings: &Settings, clock: Clock) -> Self {
        let names: Vec<_> = links.iter().map(|link| link.name(0)).collect();
        Self {
            name: names.join("+").leak(),
            packets: vec![0; links.len()],
            abilities: Abilities::common_to(&mut links),
            links,
            clock,
            is_balanced: settings.strategy.is_none_or(|strategy| strategy == Strategy::SplitBalance),
            gauges: HashMap::new(),
            ledger: Ledger::default(),
            unannounced: VecDeque::new(),
            lanes: BTreeMap::new(),
            refused: None,
            is_crowded: false,
            polls: 0,
        }
    }

    fn now(&self) -> Duration {
        (self.clock)()
    }
}

impl Link for Rails {
    fn name(&self, _: Rank) -> &'static str {
        self.name
    }

    fn costs(&self) -> Costs {
        self.links[0].costs()
    }

    fn connect(&mut self, peer: Rank) -> Result<Limits> {
        for (link, packet) in self.links.iter_mut().zip(&mut self.packets) {
            *packet = link.connect(peer)?.packet;
        }
        self.links[0].connect(peer)
    }

    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        let is_sent = self.links[0].send(peer, header, len, fill);
        self.is_crowded |= !is_sent;
        is_sent
    }

    fn send_bytes(&mut self, peer: Rank, header: Header, bytes: &[u8]) -> bool {
        let is_sent = self.links[0].send_bytes(peer, header, bytes);
        self.is_crowded |= !is_sent;
        is_sent
    }

    fn flush(&mut self) {
        self.announce();
        self.links.iter_mut().for_each(|link| link.flush());
    }

    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        self.polls = self.polls.wrapping_add(1);
        self.announce();
        // Stripes and the caller's packets take turns at what room there is.
        let spares_first = std::mem::take(&mut self.is_crowded) && self.polls.is_multiple_of(2);
        let mut any = self.feed(spares_first);

        let wants_all = !self.ledger.transfers.is_empty() || self.polls.is_multiple_of(IDLE_POLLS);
        let (rails, Self { links, ledger, clock, .. }) = (self.links.len(), &mut *self);
        for (rail, link) in links.iter_mut().enumerate().take(if wants_all { usize::MAX } else { 1 }) {
            any |= link.poll(&mut Arrivals { rail, rails, ledger, clock, taker })?;
        }
        any |= self.report_ends(taker);
        self.ledger.failure.clone().map_or(Ok(any), Err)
    }

    fn watch(&mut self, watches: &mut Vec<Watch>) -> bool {
        // The next poll is for every rail.
        self.polls = IDLE_POLLS - 1;
        self.announce();
        !self.feed(false)
            && self.ledger.ended.is_empty()
            && self.links.iter_mut().all(|link| link.watch(watches))
    }

    fn count(&self, counters: &mut Counters) {
        self.links.iter().for_each(|link| link.count(counters));
    }

    fn close(&mut self) {
        self.links.iter_mut().for_each(|link| link.close());
        self.unannounced.clear();
        self.lanes.clear();
        self.ledger = Ledger::default();
    }

    fn direct(&mut self) -> Option<&mut dyn Direct> {
        Some(self)
    }
}
