//! What the program has yet to be told. An exchange or a watcher has one notice out at a time, so each hears in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;

use super::exchange::{Events, Listener, Ticket};
use crate::engine::{Engine, State};
use crate::message::{Envelope, Pattern, Status};

/// A letter that no receive was posted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// Its session, sender and tag.
    pub from: Envelope,
    /// Its bytes, of which so many are its head.
    pub len: usize,
    /// As its sender declared it.
    pub head: usize,
    /// Tells it from every other.
    pub stamp: u64,
}

/// Names what [`Engine::watch_mail`] has set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Watch(usize, u64);

type Handler = Arc<dyn Fn(Arrival) + Send + Sync>;

pub(super) struct Watcher {
    stamp: u64,
    pattern: Pattern,
    handler: Handler,
    untold: VecDeque<Arrival>,
    is_due: bool,
}

#[derive(PartialEq)]
pub(super) enum Due {
    Exchange(usize),
    Watcher(Watch),
}

/// To be told with nothing locked, and then [acknowledged](Engine::acknowledge).
pub(crate) enum Notice {
    Events(Ticket, Arc<dyn Listener>, Events, Status),
    Arrival(Watch, Handler, Arrival),
}

impl Notice {
    pub fn tell(&self) {
        match self {
            Self::Events(_, listener, events, status) => listener.notify(*events, status),
            Self::Arrival(_, handler, arrival) => handler(*arrival),
        }
    }
}

impl Engine {
    /// Has `handler` told of each letter that `pattern` takes and no receive has, beginning with those that wait.
    pub fn watch_mail(
        &mut self,
        pattern: Pattern,
        handler: impl Fn(Arrival) + Send + Sync + 'static,
    ) -> Watch {
        let (mail, handler) = (&mut self.state.mail, Arc::new(handler));
        let waiting = mail.parcels.iter().filter_map(|(_, parcel)| parcel.arrival());
        let mut untold = Vec::from_iter(waiting.filter(|arrival| pattern.matches(&arrival.from)));
        untold.sort_unstable_by_key(|arrival| arrival.stamp);
        let stamp = mail.stamp();
        let watcher = Watcher { stamp, pattern, handler, untold: untold.into(), is_due: true };
        let watch = Watch(mail.watchers.insert(watcher), stamp);
        self.state.schedule_watcher(watch);
        watch
    }

    /// Ends a watch. Its handler is given back, since to drop it may run the program's code.
    #[must_use]
    pub(crate) fn unwatch_mail(&mut self, watch: Watch) -> Option<impl Sized + use<>> {
        self.state.watcher(watch)?;
        Some(self.state.mail.watchers.remove(watch.0).handler)
    }

    /// Whether another thread is running the handler of a watch.
    pub(crate) fn is_told_elsewhere(&self, watch: Watch) -> bool {
        self.state.mail.tellers.get(&watch).is_some_and(|&teller| teller != thread::current().id())
    }

    /// Asks for events of an exchange, and gives the notice of those that are past. `None` if it is over.
    pub(crate) fn ask_for_events(&mut self, ticket: Ticket, events: Events) -> Option<Option<Notice>> {
        self.state.exchange(ticket)?;
        let exchange = &mut self.state.mail.exchanges[ticket.key];
        exchange.asked |= events;
        let has_news = !exchange.is_due && !exchange.untold().is_empty();
        exchange.is_due |= has_news;
        Some(has_news.then(|| self.state.notice_of(ticket.key)))
    }

    pub(crate) fn next_notice(&mut self) -> Option<Notice> {
        loop {
            match self.state.mail.due.pop_front()? {
                Due::Exchange(key) => return Some(self.state.notice_of(key)),
                Due::Watcher(watch) => {
                    let Some(watcher) = self.state.watcher(watch) else { continue };
                    let arrival = watcher.untold.pop_front().expect("it was due");
                    let notice = Notice::Arrival(watch, watcher.handler.clone(), arrival);
                    self.state.mail.tellers.insert(watch, thread::current().id());
                    return Some(notice);
                }
            }
        }
    }

    /// A notice of `awaited`, or else of a watcher, which may have to post the receive that a peer is waiting for.
    pub(crate) fn next_needed_notice(&mut self, awaited: Option<Ticket>) -> Option<Notice> {
        let state = &mut self.state;
        let is_queued =
            |&ticket: &Ticket| state.exchange(ticket).is_some_and(|it| it.is_due && it.teller.is_none());
        let due_watchers = state.mail.watchers.iter().filter(|(_, watcher)| watcher.is_due);
        let mut watches = due_watchers.map(|(key, watcher)| Watch(key, watcher.stamp));
        let needed = match awaited.filter(is_queued) {
            Some(ticket) => Due::Exchange(ticket.key),
            None => Due::Watcher(watches.find(|watch| !state.mail.tellers.contains_key(watch))?),
        };
        let due = &mut state.mail.due;
        due.remove(due.iter().rposition(|it| *it == needed)?);
        due.push_front(needed);
        self.next_notice()
    }

    /// Lets the next notice of the same exchange or watcher go out.
    pub(crate) fn acknowledge(&mut self, notice: &Notice) {
        match *notice {
            Notice::Events(ticket, ..) if self.state.exchange(ticket).is_some() => {
                let exchange = &mut self.state.mail.exchanges[ticket.key];
                (exchange.is_due, exchange.teller) = (false, None);
                let parcel = exchange.parcel;
                self.state.schedule(ticket.key);
                parcel.into_iter().for_each(|parcel| self.state.tend(parcel));
            }
            Notice::Events(..) => {}
            Notice::Arrival(watch, ..) => {
                self.state.mail.tellers.remove(&watch);
                self.state.schedule_watcher(watch);
            }
        }
        self.links.wake();
    }
}

impl State {
    fn notice_of(&mut self, key: usize) -> Notice {
        let exchange = &mut self.mail.exchanges[key];
        let (ticket, events) = (Ticket { key, stamp: exchange.stamp }, exchange.untold().first());
        (exchange.told, exchange.teller) = (exchange.told | events, Some(thread::current().id()));
        Notice::Events(ticket, exchange.listener.clone(), events, exchange.status.clone())
    }

    fn watcher(&mut self, Watch(key, stamp): Watch) -> Option<&mut Watcher> {
        self.mail.watchers.get_mut(key).filter(|watcher| watcher.stamp == stamp)
    }

    /// For a watcher that has no notice out.
    fn schedule_watcher(&mut self, watch: Watch) {
        let Some(watcher) = self.watcher(watch) else { return };
        watcher.is_due = !watcher.untold.is_empty();
        if watcher.is_due {
            self.fall_due(Due::Watcher(watch));
        }
    }

    pub(super) fn announce(&mut self, arrival: Arrival) {
        for (key, watcher) in &mut self.mail.watchers {
            if watcher.pattern.matches(&arrival.from) {
                watcher.untold.push_back(arrival);
                if !std::mem::replace(&mut watcher.is_due, true) {
                    self.mail.due.push_back(Due::Watcher(Watch(key, watcher.stamp)));
                    self.operations.call_postman();
                }
            }
        }
    }

    pub(super) fn fall_due(&mut self, due: Due) {
        self.mail.due.push_back(due);
        self.operations.call_postman();
    }
}
