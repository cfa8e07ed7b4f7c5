//! Letters: the messages of the native interface, which are in order only for one sender and one tag.
//!
//! Each has a number among those of its sender and tag, so priorities and relays may reorder them on the way. A letter
//! carries its head, and then either its body or an offer of that, which goes by the engine's usual rendezvous. A
//! *parcel* is what a receiver keeps of one.
//!
//! An *exchange* is a send or a receive. The engine's operations are its *parts*. Nothing here calls the program: what
//! that must hear of waits as a [`Notice`], until a thread that holds no lock tells it.

mod admission;
mod backlog;
mod exchange;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzzing;
mod inspection;
mod letter;
mod notices;
mod parcel;
mod receive;
mod send;
mod tracing;

use std::collections::VecDeque;
use std::task::Waker;
use std::thread::ThreadId;

use admission::Admission;
pub(super) use backlog::Backlog;
use canele_base::{Rank, Settings};
use exchange::Exchange;
pub use exchange::{Events, Listener, Ticket};
use foldhash::HashMap;
pub(crate) use notices::Notice;
pub use notices::{Arrival, Watch};
use notices::{Due, Watcher};
use parcel::Parcel;
pub use receive::{Target, Wanted};
pub(crate) use send::Contents;
use slab::Slab;

use super::operation::Heir;
use super::wire::Offer;
use super::{Engine, State};
use crate::matching::{Arrived, Posted};
use crate::message::{Envelope, Request, Status};

/// Exchanges and parcels are known by their keys in its slabs.
#[derive(Default)]
pub(super) struct Mail {
    exchanges: Slab<Exchange>,
    parcels: Slab<Parcel>,
    parts: HashMap<Request, Part>,
    /// Exchanges with no letter, and parcels with no exchange.
    posted: Posted<usize>,
    shelved: Arrived<usize>,
    /// The number of the next letter to, and from, each peer and tag.
    numbered: HashMap<Envelope, u32>,
    expected: HashMap<Envelope, u32>,
    /// Parcels that have overtaken another of their tag.
    early: HashMap<(Envelope, u32), usize>,
    /// The beginnings of letters that are longer than a packet.
    fragments: HashMap<Rank, Vec<u8>>,
    /// Receives whose senders have yet to let them begin, each with its sender.
    deferred: HashMap<Request, (Rank, Offer)>,
    admission: Admission,
    watchers: Slab<Watcher>,
    /// Who is running the handler of each watch, which may have ended meanwhile.
    tellers: HashMap<Watch, ThreadId>,
    due: VecDeque<Due>,
    last_stamp: u64,
}

/// What an operation does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// It sends for this exchange, or stores for it.
    Of(usize),
    /// It receives the body of this parcel.
    Body(usize),
    /// It sends this parcel on.
    Forward(usize),
}

impl Mail {
    pub fn new(settings: &Settings, size: u32) -> Self {
        Self { admission: Admission::new(settings, size), ..Self::default() }
    }

    /// A number that is higher than all before it.
    fn stamp(&mut self) -> u64 {
        self.last_stamp += 1;
        self.last_stamp
    }
}

impl Engine {
    /// Has `waker` woken whenever there may be [notices](Self::next_notice).
    pub(crate) fn call_for_mail(&mut self, waker: &Waker) {
        self.state.operations.postman.get_or_insert_with(|| waker.clone());
    }

    /// Follows up the parts that have ended.
    pub(crate) fn sort_mail(&mut self) {
        if self.state.operations.ended_parts.is_empty() {
            return;
        }
        while let Some(request) = self.state.operations.ended_parts.pop_front() {
            let status = self.state.operations.take(request).expect("it has ended");
            self.state.end_part(request, status);
        }
        self.links.wake();
    }
}

impl State {
    fn begin_part(&mut self, request: Request, part: Part) {
        self.operations[request].heir = Heir::Mail;
        self.mail.parts.insert(request, part);
        match part {
            Part::Of(exchange) => self.mail.exchanges[exchange].parts += 1,
            Part::Body(_) => {}
            Part::Forward(parcel) => self.mail.parcels[parcel].forwards += 1,
        }
    }

    fn end_part(&mut self, request: Request, status: Status) {
        self.vacate(request);
        match self.mail.parts.remove(&request).expect("it is a part") {
            Part::Of(key) => {
                let exchange = &mut self.mail.exchanges[key];
                exchange.parts -= 1;
                if !exchange.happened.contains(Events::MATCHED) {
                    exchange.status.route = status.route;
                }
                exchange.fail(status.error);
                self.review(key);
            }
            Part::Body(parcel) => self.end_body(parcel, status),
            // Its recipient hears of a failure.
            Part::Forward(parcel) => {
                self.mail.parcels[parcel].forwards -= 1;
                self.tend(parcel);
            }
        }
    }
}
