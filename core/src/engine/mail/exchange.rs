//! A send or a receive of a letter, and the events of its life.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use canele_base::Error;

use super::notices::Due;
use super::receive::Target;
use crate::engine::{Engine, State};
use crate::message::Status;

bitflags::bitflags! {
    /// What may happen to an exchange, in order.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Events: u8 {
        /// A receive has met its letter, whose head can be read. It is never told with another event.
        const MATCHED = 1;
        /// A receive's buffer may be read; a send's is free.
        const COMPLETED = 2;
        /// A receive was taken back, in place of the two above.
        const CANCELLED = 4;
        /// Nothing of the exchange is used any more.
        const FINALIZED = 8;
    }
}

impl Events {
    /// Those of them that are told first.
    pub fn first(self) -> Self {
        if self.contains(Self::MATCHED) { Self::MATCHED } else { self }
    }
}

/// Names an exchange. Unlike a request it is never spent, and need not be: all zeros name one that is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    pub(super) key: usize,
    pub(super) stamp: u64,
}

/// Whoever has begun an exchange.
pub trait Listener: Send + Sync + 'static {
    /// Learns all that has happened so far: as the exchange begins, and at each event. The engine is locked.
    fn record(&self, _ticket: Ticket, _happened: Events, _status: &Status) {}

    /// Is told of events that it has asked for. Nothing is locked, and no two calls overlap.
    fn notify(&self, _events: Events, _status: &Status) {}
}

pub(super) struct Exchange {
    pub stamp: u64,
    pub listener: Arc<dyn Listener>,
    pub status: Status,
    pub happened: Events,
    pub asked: Events,
    pub told: Events,
    /// Whether a notice of it waits or is being told, and by whom.
    pub is_due: bool,
    pub teller: Option<ThreadId>,
    /// A receive's, until it is served.
    pub target: Option<Target>,
    pub parcel: Option<usize>,
    /// Whether all its parts have begun, and how many have not ended.
    pub is_served: bool,
    pub parts: u32,
}

impl Exchange {
    pub fn fail(&mut self, error: Option<Error>) {
        error.into_iter().for_each(|error| self.status.fail(error));
    }

    pub fn untold(&self) -> Events {
        (self.happened & self.asked) - self.told
    }
}

impl Engine {
    /// Whether an exchange has been finalized, and its listener told. To the listener itself, it is over at once.
    pub fn is_over(&self, ticket: Ticket) -> bool {
        self.state.exchange(ticket).is_none_or(|exchange| {
            exchange.happened.contains(Events::FINALIZED)
                && exchange.teller.is_some_and(|teller| teller == thread::current().id())
        })
    }
}

impl State {
    pub(super) fn exchange(&self, ticket: Ticket) -> Option<&Exchange> {
        self.mail.exchanges.get(ticket.key).filter(|exchange| exchange.stamp == ticket.stamp)
    }

    pub(super) fn begin_exchange(
        &mut self,
        listener: impl Listener,
        asked: Events,
        status: Status,
    ) -> Ticket {
        let ticket = Ticket { key: self.mail.exchanges.vacant_key(), stamp: self.mail.stamp() };
        listener.record(ticket, Events::empty(), &status);
        self.mail.exchanges.insert(Exchange {
            stamp: ticket.stamp,
            listener: Arc::new(listener),
            status,
            happened: Events::empty(),
            asked,
            told: Events::empty(),
            is_due: false,
            teller: None,
            target: None,
            parcel: None,
            is_served: false,
            parts: 0,
        });
        ticket
    }

    /// Completes an exchange whose parts have ended, and finalizes it once its parcel has been sent on.
    pub(super) fn review(&mut self, key: usize) {
        let Exchange { is_served: true, parts: 0, parcel, .. } = self.mail.exchanges[key] else { return };
        if parcel.is_some_and(|parcel| !self.discard(parcel)) {
            return self.happen(key, Events::COMPLETED);
        }
        self.mail.exchanges[key].parcel = None;
        self.happen(key, Events::COMPLETED | Events::FINALIZED);
    }

    pub(super) fn happen(&mut self, key: usize, events: Events) {
        self.trace_events(key, events);
        let exchange = &mut self.mail.exchanges[key];
        exchange.happened |= events;
        exchange.listener.record(Ticket { key, stamp: exchange.stamp }, exchange.happened, &exchange.status);
        self.schedule(key);
    }

    /// Queues a notice of an exchange if it has news, and otherwise drops it if it is finalized.
    pub(super) fn schedule(&mut self, key: usize) {
        let exchange = &mut self.mail.exchanges[key];
        if exchange.is_due {
            return;
        }
        if !exchange.untold().is_empty() {
            exchange.is_due = true;
            self.fall_due(Due::Exchange(key));
        } else if exchange.happened.contains(Events::FINALIZED) {
            self.mail.exchanges.remove(key);
        }
    }
}
