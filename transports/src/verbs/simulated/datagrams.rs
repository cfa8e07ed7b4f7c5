//! What becomes of a datagram. Its sender is never told.

use std::time::Duration;

use super::memory::TOO_LONG;
use super::world::{Errand, Event, Purpose, World};
use crate::verbs::device::{Fault, ROUTING_HEADER, Service};

/// The most by which a late datagram is late, in microseconds.
const LATENESS: u64 = 20;

#[derive(Clone)]
pub(super) struct Datagram {
    port: usize,
    number: u32,
    key: u32,
    /// With the routing header.
    bytes: Vec<u8>,
    immediate: Option<u32>,
}

impl World {
    pub fn launch(&mut self, from: usize, errand: &mut Errand, at: Duration) -> Result<(), Fault> {
        let Purpose::Datagram { port, number, key } = errand.purpose else {
            unreachable!("it is a datagram")
        };
        let (card, is_up) = (self.ports[from].card, self.ports[from].is_up);
        self.check_source(from, errand)?;
        if errand.len > card.mtu.into() {
            return Err(TOO_LONG);
        }
        let bytes = [&[0xa5; ROUTING_HEADER][..], &errand.bytes].concat();
        let datagram = Datagram { port, number, key, bytes, immediate: errand.immediate };
        let is_lost = !is_up || self.dice.f64() < card.loss;
        let copies = if is_lost { 0 } else { 1 + usize::from(self.dice.f64() < card.duplication) };
        for datagram in std::iter::repeat_n(datagram, copies) {
            let lateness = if self.dice.f64() < card.reordering { self.dice.u64(1..=LATENESS) } else { 0 };
            self.schedule(at + card.latency + Duration::from_micros(lateness), Event::Arrival(datagram));
        }
        Ok(())
    }

    pub fn arrive(&mut self, Datagram { port, number, key, bytes, immediate }: Datagram, at: Duration) {
        let is_open = self.pairs.get(&number).is_some_and(|pair| {
            pair.port == port && pair.service == Service::Datagrams { key } && !pair.has_failed
        });
        let fits = |mtu: u16| bytes.len() <= ROUTING_HEADER + usize::from(mtu);
        if is_open
            && self.ports[port].is_up
            && fits(self.ports[port].card.mtu)
            && let Some((id, parts)) = self.take_receive(number)
        {
            let outcome = self.scatter(port, &parts, &bytes).map(|()| (bytes.len(), immediate));
            self.end_receive(number, id, outcome, at);
        }
    }
}
