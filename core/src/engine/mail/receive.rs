//! Puts letters back in order, and pairs them with receives.

use canele_base::{Counter, Error, ErrorKind, Rank, Result};

use super::exchange::{Events, Listener, Ticket};
use super::letter::{Marks, Opened};
use super::notices::Arrival;
use super::parcel::{LONGEST_STORE, Parcel};
use crate::engine::receive::{route_of, truncated};
use crate::engine::{Engine, State};
use crate::mail::Data;
use crate::message::{Envelope, Pattern, Status};

/// Which letter a receive takes.
#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    /// The first that fits.
    Any(Pattern),
    /// One that a watcher was told of.
    This(Arrival),
}

/// Where a letter's bytes go.
#[derive(Clone, Debug)]
pub struct Target {
    /// The place of the bytes from `start` on.
    pub data: Data,
    /// Those before it are dropped.
    pub start: usize,
}

impl Target {
    /// The longest letter that it has room for.
    pub(super) fn end(&self) -> usize {
        self.start.saturating_add(self.data.len())
    }
}

impl Engine {
    /// Begins a receive, which may be [given](Self::give_target) its target later.
    ///
    /// # Errors
    /// If there is no such rank, or another receive has taken the one letter that is wanted.
    pub fn receive_letter(
        &mut self,
        wanted: Wanted,
        target: Option<Target>,
        (listener, asked): (impl Listener, Events),
    ) -> Result<Ticket> {
        let state = &mut self.state;
        let (pattern, parcel) = match wanted {
            Wanted::Any(pattern) => {
                state.check(pattern.source.unwrap_or(0))?;
                (pattern, state.mail.shelved.take(&pattern).map(|(_, parcel)| parcel))
            }
            Wanted::This(arrival) => (arrival.from.into(), Some(state.unshelve(arrival)?)),
        };
        let ticket = state.begin_exchange(listener, asked, Status::default());
        state.mail.exchanges[ticket.key].target = target;
        match parcel {
            None => state.mail.posted.push(pattern, ticket.key),
            Some(parcel) => {
                state.pair(ticket.key, parcel);
                self.serve(parcel);
            }
        }
        Ok(ticket)
    }

    /// Says where the bytes go of a receive that began without that.
    pub fn give_target(&mut self, ticket: Ticket, target: Target) -> Result<()> {
        let state = &mut self.state;
        if state.exchange(ticket).is_none_or(|exchange| exchange.target.is_some() || exchange.is_served) {
            return Err(Error::new(ErrorKind::Argument, "this receive has had its buffer; give it only one"));
        }
        let exchange = &mut state.mail.exchanges[ticket.key];
        exchange.target = Some(target);
        if let Some(parcel) = exchange.parcel {
            self.serve(parcel);
        }
        Ok(())
    }

    fn serve(&mut self, parcel: usize) {
        let carrier = self.state.mail.parcels[parcel].carrier;
        self.state.tend(parcel);
        self.hurry(carrier);
        self.links.wake();
    }

    /// The first `len` bytes of a receive's letter, or all if it has fewer. `None` if they go beyond its head, and
    /// are now on their way.
    ///
    /// # Errors
    /// If the receive has no letter or has a buffer already, or if the letter is lost.
    pub(crate) fn peek_letter(&mut self, ticket: Ticket, len: usize) -> Option<Result<Vec<u8>>> {
        let unserved = self.state.exchange(ticket).filter(|exchange| !exchange.is_served);
        let Some(key) = unserved.and_then(|exchange| exchange.parcel) else {
            let message = "only a receive that has met its message and has no buffer yet can be peeked at";
            return Some(Err(Error::new(ErrorKind::Argument, message)));
        };
        let first = self.state.mail.parcels[key].first(len);
        if first.is_none() {
            self.state.unload(key);
        }
        first
    }

    /// Takes back a receive that has no letter, and tells whether it was one.
    pub fn cancel_letter(&mut self, ticket: Ticket) -> bool {
        let state = &mut self.state;
        let is_posted = state.exchange(ticket).is_some()
            && state.mail.posted.cancel(ticket.key as u64, |&key| key as u64).is_some();
        if is_posted {
            let exchange = &mut state.mail.exchanges[ticket.key];
            (exchange.is_served, exchange.status.cancelled) = (true, true);
            state.happen(ticket.key, Events::CANCELLED | Events::FINALIZED);
            self.links.wake();
        }
        is_posted
    }

    /// The letter that a receive of this pattern would take now.
    pub fn probe_letter(&mut self, pattern: Pattern) -> Option<Arrival> {
        let &(_, parcel) = self.state.mail.shelved.peek(&pattern)?;
        self.state.mail.parcels[parcel].arrival()
    }
}

impl State {
    /// A packet of letters. Unless it `is_last`, it is a piece of one that goes on in the next.
    pub(in crate::engine) fn arrive_letters(&mut self, carrier: Rank, packet: &[u8], is_last: bool) {
        if !is_last {
            return self.mail.fragments.entry(carrier).or_default().extend_from_slice(packet);
        }
        let joined = self.mail.fragments.remove(&carrier).map(|start| [&start, packet].concat());
        let mut rest = joined.as_deref().unwrap_or(packet);
        while !rest.is_empty() {
            let Some(letter) = Opened::read(&mut rest, self.peers.len()) else {
                return self.refuse_packet(carrier);
            };
            self.arrive_letter(carrier, letter);
        }
    }

    fn arrive_letter(&mut self, carrier: Rank, letter: Opened<'_>) {
        let Opened { cover, ref route, .. } = letter;
        let peer = route.as_ref().map_or(carrier, |route| route.root);
        let from = Envelope { space: cover.space, peer, tag: cover.tag };
        self.counters[Counter::MulticastDepth] += route.as_ref().map_or(0, |route| route.depth.into());

        let expected = self.mail.expected.entry(from).or_default();
        if cover.number != *expected {
            let parcel = self.mail.parcels.insert(Parcel::new(from, carrier, &letter));
            self.mail.early.insert((from, cover.number), parcel);
            return self.tend(parcel);
        }
        *expected = expected.wrapping_add(1);
        let (mut next, receive) = (*expected, self.mail.posted.take(&from));
        let is_plain = cover.marks() == Marks::empty() && letter.len() <= LONGEST_STORE;
        match receive.filter(|&key| is_plain && self.mail.exchanges[key].target.is_some()) {
            Some(key) => {
                self.meet(key, from, letter.len());
                self.take_whole(key, letter.bytes);
                self.repay(carrier, cover.body());
                self.review(key);
            }
            None => {
                let parcel = self.mail.parcels.insert(Parcel::new(from, carrier, &letter));
                self.sort(parcel, receive);
            }
        }
        while let Some(parcel) = self.mail.early.remove(&(from, next)) {
            next = next.wrapping_add(1);
            self.mail.expected.insert(from, next);
            let receive = self.mail.posted.take(&from);
            self.sort(parcel, receive);
        }
    }

    /// Gives a parcel whose turn has come to its receive, or shelves it.
    fn sort(&mut self, key: usize, receive: Option<usize>) {
        if let Some(receive) = receive {
            self.pair(receive, key);
        } else {
            let stamp = self.mail.stamp();
            let arrival = self.mail.parcels[key].shelve(stamp);
            self.counters[Counter::Unexpected] += 1;
            self.mail.shelved.push(arrival.from, key);
            self.announce(arrival);
        }
        self.tend(key);
    }

    fn unshelve(&mut self, arrival: Arrival) -> Result<usize> {
        let (parcels, shelved) = (&self.mail.parcels, &mut self.mail.shelved);
        let is_meant = |key: usize| parcels[key].arrival().is_some_and(|each| each.stamp == arrival.stamp);
        // It is nearly always the oldest of its tag, which spares a scan.
        let oldest = shelved.take_if(&arrival.from.into(), |_, &key| is_meant(key).then_some(key)).flatten();
        oldest
            .or_else(|| shelved.withdraw(|_, &key| is_meant(key)))
            .ok_or_else(|| Error::new(ErrorKind::Argument, "another receive has taken this message"))
    }

    fn pair(&mut self, receive: usize, key: usize) {
        let (from, len) = self.mail.parcels[key].give_to(receive);
        self.mail.exchanges[receive].parcel = Some(key);
        self.meet(receive, from, len);
    }

    fn meet(&mut self, receive: usize, from: Envelope, len: usize) {
        self.mail.exchanges[receive].status =
            Status { source: from.peer, tag: from.tag, len, route: route_of(len), ..Status::default() };
        self.trace_meeting(receive, from, len);
        self.happen(receive, Events::MATCHED);
    }

    /// Settles what a receive that has a target gets of its letter, and gives the target.
    pub(super) fn fit(&mut self, receive: usize) -> Target {
        let exchange = &mut self.mail.exchanges[receive];
        let target = exchange.target.take().expect("it has a target");
        let len = exchange.status.len;
        exchange.fail((len > target.end()).then(|| truncated(len, target.end())));
        (exchange.is_served, exchange.status.len) = (true, len.min(target.end()));
        target
    }

    /// Serves a receive from bytes that need not outlive the call.
    pub(super) fn take_whole(&mut self, receive: usize, bytes: &[u8]) {
        let target = self.fit(receive);
        self.store_letter(receive, bytes, &target);
    }
}
