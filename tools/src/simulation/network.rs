//! The parcels that are on their way. It calls nothing of SimGrid's.
//!
//! The packets from one rank to another are a pipeline. Each in turn is a flow of SimGrid's, which shares the route's
//! bandwidth with the other flows, and arrives the route's latency after that has ended. If the flows had the latency,
//! a stream would pay it once for each packet; if they ran side by side, a short packet would wait for the long ones
//! behind it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

use canele_base::Rank;
use canele_transports::simgrid::Parcel;

/// Flows that share the links' stated bandwidth fairly, and know nothing of latency or of TCP.
pub(super) const CONFIGURATION: [&str; 4] =
    ["network/model:CM02", "network/latency-factor:0", "network/TCP-gamma:1e30", "network/crosstraffic:0"];

/// A rank sends to this many peers at once. More take turns, a packet at a time.
const MOST_FLOWS: usize = 8;

pub(super) struct Network {
    cards: Vec<Card>,
    /// The parcels that have been posted, and neither handed over nor dropped.
    under_way: usize,
    landed: u64,
}

/// A rank's end of the network.
#[derive(Default)]
struct Card {
    /// What has not begun to leave, for each peer that has that or a flow.
    queues: BTreeMap<Rank, VecDeque<Parcel>>,
    /// Those of them that have no flow.
    turns: VecDeque<Rank>,
    couriers: usize,
    departures: Vec<(Rank, usize)>,
    /// By the time of arrival, and then in the order of departure.
    coming: BTreeMap<(Duration, u64), Parcel>,
    /// When the latest parcel from each peer arrives. No later one overtakes it, should the latency fall.
    latest: BTreeMap<Rank, Duration>,
    is_closed: bool,
}

impl Network {
    pub fn new(size: usize) -> Self {
        Self { cards: (0..size).map(|_| Card::default()).collect(), under_way: 0, landed: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.under_way == 0
    }

    /// Queues a parcel, and tells whether its sender needs one more courier.
    pub fn post(&mut self, parcel: Parcel) -> bool {
        self.under_way += 1;
        let card = &mut self.cards[parcel.source as usize];
        let is_first = !card.queues.contains_key(&parcel.target);
        card.turns.extend(is_first.then_some(parcel.target));
        card.queues.entry(parcel.target).or_default().push_back(parcel);
        let needs_courier = is_first && card.couriers < MOST_FLOWS;
        card.couriers += usize::from(needs_courier);
        needs_courier
    }

    /// The next parcel for a courier of `rank` to carry. If there is none, the courier must end.
    pub fn fetch(&mut self, rank: Rank) -> Option<Parcel> {
        let card = &mut self.cards[rank as usize];
        let parcel = card.turns.pop_front().and_then(|peer| card.queues.get_mut(&peer)?.pop_front());
        card.couriers -= usize::from(parcel.is_none());
        parcel
    }

    /// Notes that the flow of a parcel has ended, and when it arrives.
    pub fn land(&mut self, parcel: Parcel, due: Duration) {
        let card = &mut self.cards[parcel.source as usize];
        card.departures.push((parcel.target, parcel.size()));
        match card.queues.entry(parcel.target) {
            Entry::Occupied(queue) if queue.get().is_empty() => drop(queue.remove()),
            _ => card.turns.push_back(parcel.target),
        }
        let card = &mut self.cards[parcel.target as usize];
        if card.is_closed {
            self.under_way -= 1;
            return;
        }
        let latest = card.latest.entry(parcel.source).or_default();
        (*latest, self.landed) = (due.max(*latest), self.landed + 1);
        card.coming.insert((*latest, self.landed), parcel);
    }

    pub fn next_arrival(&self, rank: Rank) -> Option<Duration> {
        self.cards[rank as usize].coming.first_key_value().map(|(&(due, _), _)| due)
    }

    pub fn has_departures(&self, rank: Rank) -> bool {
        !self.cards[rank as usize].departures.is_empty()
    }

    /// Hands over what has come for `rank` by `now`, and tells which of its own parcels have left.
    pub fn collect(&mut self, rank: Rank, now: Duration) -> (Vec<Parcel>, Vec<(Rank, usize)>) {
        let card = &mut self.cards[rank as usize];
        let later = card.coming.split_off(&(now, u64::MAX));
        let arrivals = mem::replace(&mut card.coming, later);
        self.under_way -= arrivals.len();
        (arrivals.into_values().collect(), mem::take(&mut card.departures))
    }

    /// Drops what comes for `rank` from now on.
    pub fn close(&mut self, rank: Rank) {
        self.collect(rank, Duration::MAX);
        self.cards[rank as usize].is_closed = true;
    }
}

#[cfg(test)]
mod tests {
    use canele_transports::Header;

    use super::*;

    fn parcel(target: Rank, len: usize) -> Parcel {
        Parcel::new(0, target, Header { kind: 0, narrow: 0, wide: 0 }, vec![0; len])
    }

    #[test]
    fn a_pair_has_one_flow_at_a_time_and_keeps_its_order_when_the_latency_falls() {
        let (mut network, at) = (Network::new(2), Duration::from_secs);
        assert_eq!([10, 20].map(|len| network.post(parcel(1, len))), [true, false]);
        for due in [5, 3] {
            let carried = network.fetch(0).unwrap();
            network.land(carried, at(due));
        }
        assert!(network.fetch(0).is_none() && network.collect(1, at(4)).0.is_empty());
        assert_eq!(Vec::from_iter(network.collect(1, at(5)).0.iter().map(Parcel::size)), [26, 36]);
        assert_eq!(network.collect(0, at(5)).1, [(1, 26), (1, 36)]);
        assert!(network.is_empty());
    }

    #[test]
    fn peers_beyond_the_flows_take_turns() {
        let (mut network, peers) = (Network::new(12), 1..12);
        let couriers =
            peers.clone().chain(peers.clone()).filter(|&peer| network.post(parcel(peer, 0))).count();
        assert_eq!(couriers, MOST_FLOWS);
        let mut order = Vec::new();
        while let Some(carried) = network.fetch(0) {
            order.push(carried.target);
            network.land(carried, Duration::ZERO);
        }
        assert_eq!(order, Vec::from_iter(peers.clone().chain(peers)));
    }
}
