//! Begins sends and multicasts, and sends on what a relay has received.

use canele_base::{Counter, Rank, Result};
use canele_datatype::Stores;

use super::Part;
use super::backlog::Letter;
use super::exchange::{Events, Listener, Ticket};
use super::letter::{self, Cover, Marks, Route};
use crate::buffer::{Buffer, HostBuffer};
use crate::engine::operation::{Role, Stage};
use crate::engine::receive::route_of;
use crate::engine::wire::{self, Control};
use crate::engine::{Engine, State, peer};
use crate::mail::Data;
use crate::mail::tree::Stop;
use crate::memory::Memory;
use crate::message::{Envelope, Mode, Status};

/// What a letter says.
#[derive(Clone, Copy)]
pub(crate) struct Contents<'a> {
    pub head: &'a [u8],
    /// Absent if it is lost.
    pub body: Option<&'a Data>,
}

impl Contents<'_> {
    fn status(self, to: Envelope) -> Status {
        let len = self.head.len() + self.body.map_or(0, Data::len);
        Status { source: to.peer, tag: to.tag, len, route: route_of(len), ..Status::default() }
    }
}

impl Engine {
    pub(crate) fn send_letter(
        &mut self,
        contents: Contents<'_>,
        to: Envelope,
        (priority, mode): (i32, Mode),
        (listener, asked): (impl Listener, Events),
    ) -> Result<Ticket> {
        self.state.check(to.peer)?;
        self.connect(to.peer)?;
        let (status, is_synchronous) = (contents.status(to), mode == Mode::Synchronous);
        let cost = peer::cost(status.len);
        if cost > self.state.peers[to.peer as usize].credit && cost < self.state.window / 4 {
            self.find_credit(to.peer, cost)?;
        }
        let cover = Cover::new(&to, self.state.number(to), contents.head.len());
        let has_left = !is_synchronous && self.send_letter_at_once(contents, to.peer, cover);
        if has_left && asked.is_empty() {
            self.state.trace_letter(None, to, status.len);
            listener.record(Ticket::default(), Events::COMPLETED | Events::FINALIZED, &status);
            self.heed_auto_flush();
            return Ok(Ticket::default());
        }
        let (len, ticket) = (status.len, self.state.begin_exchange(listener, asked, status));
        self.state.trace_letter(Some(ticket.key), to, len);
        if !has_left {
            let hop = Hop { peer: to.peer, cover, priority, is_synchronous, route: None };
            self.state.enqueue(hop, contents, Part::Of(ticket.key));
        }
        self.dispatch(ticket)
    }

    /// With no operation, if nothing waits to leave.
    fn send_letter_at_once(
        &mut self,
        Contents { head, body }: Contents<'_>,
        peer: Rank,
        cover: Cover,
    ) -> bool {
        let Some(body) = body.filter(|_| self.state.peers[peer as usize].outbox.is_none()) else {
            return false;
        };
        let (front, len) = (size_of::<Cover>() + head.len(), body.len());
        self.state.may_enclose(peer, front, len)
            && body.with_buffer(|buffer| {
                if self.state.gpu.is_on()
                    && !self.locate(buffer).is_ok_and(|memory| memory.device().is_none())
                {
                    return false;
                }
                let fill = |room: &mut [_]| {
                    HostBuffer::new(buffer).pack(0, wire::put(wire::put(room, &[cover.enclosing(len)]), head))
                };
                let sent = if len < Stores::MATTER_FROM {
                    self.links.send(peer, wire::letters(true), front + len, fill)
                } else {
                    self.links.send_by_shuttle(peer, wire::letters(true), front + len, fill)
                };
                sent.then(|| self.state.enclose(peer, cover, len)).is_some()
            })
    }

    /// Sends a letter to every stop of a route, whose numbers are filled in here.
    pub(crate) fn multicast_letter(
        &mut self,
        contents: Contents<'_>,
        (space, tag): (u32, u64),
        mut stops: Vec<Stop>,
        (listener, asked): (impl Listener, Events),
    ) -> Result<Ticket> {
        let from = Envelope { space, peer: self.rank(), tag };
        self.state.check(from.peer)?;
        stops.iter().try_for_each(|stop| self.state.check(stop.rank))?;
        let status = contents.status(from);
        for stop in &mut stops {
            let to = Envelope { peer: stop.rank, ..from };
            stop.number = self.state.number(to);
            self.state.trace_letter(None, to, status.len);
        }
        let ticket = self.state.begin_exchange(listener, asked, status);
        self.state.branch(from, 0, letter::route_bytes(&stops), contents, Part::Of(ticket.key));
        self.dispatch(ticket)
    }

    /// Lets the letters of a send leave, now that all are queued.
    fn dispatch(&mut self, ticket: Ticket) -> Result<Ticket> {
        self.state.mail.exchanges[ticket.key].is_served = true;
        self.state.review(ticket.key);
        // The next progress meets a failure again, and reports it.
        let _ = self.flush();
        self.heed_auto_flush();
        self.links.wake();
        Ok(ticket)
    }

    fn heed_auto_flush(&mut self) {
        if self.state.settings.auto_flush {
            self.links.flush();
        }
    }

    /// Lets a send end whether or not it is ever received: its recipients take its body into memory of their own.
    pub(crate) fn press_letter(&mut self, ticket: Ticket) {
        let state = &mut self.state;
        if state.exchange(ticket).is_none() {
            return;
        }
        let parts = state.mail.parts.iter().filter(|&(_, &part)| part == Part::Of(ticket.key));
        for send in Vec::from_iter(parts.map(|(&request, _)| request)) {
            let (peer, role) = (state.operations[send].peer(), state.operations[send].role);
            if role == Role::Send && !state.outbox(peer).letters.press(send) {
                state.tell(peer, Control::Press(send));
            }
        }
    }
}

/// One letter's way.
struct Hop<'a> {
    peer: Rank,
    cover: Cover,
    priority: i32,
    is_synchronous: bool,
    route: Option<Route<'a>>,
}

impl State {
    fn number(&mut self, to: Envelope) -> u32 {
        let next = self.mail.numbered.entry(to).or_default();
        std::mem::replace(next, next.wrapping_add(1))
    }

    /// Queues a letter for each branch of a route that begins here, `depth` hops from its root.
    pub(super) fn branch(
        &mut self,
        from: Envelope,
        depth: u32,
        route: &[u8],
        contents: Contents<'_>,
        part: Part,
    ) {
        for (stop, onward) in letter::branches(route) {
            // Only the root may have to wait for a receive, as it would without a tree.
            let pressing = if depth > 0 || !onward.is_empty() { Marks::PRESSING } else { Marks::empty() };
            let cover = Cover::new(&from, stop.number, contents.head.len()).marked(Marks::ROUTED | pressing);
            let route = Some(Route { root: from.peer, depth: depth + 1, onward });
            self.counters[Counter::MulticastSends] += 1;
            let hop = Hop { peer: stop.rank, cover, priority: stop.priority, is_synchronous: false, route };
            self.enqueue(hop, contents, part);
        }
    }

    /// A letter has its number by now, so it leaves even if its body cannot.
    fn enqueue(&mut self, hop: Hop<'_>, Contents { head, body }: Contents<'_>, part: Part) {
        let Hop { peer, mut cover, priority, is_synchronous, route } = hop;
        let (memory, error) = match body.map(|body| self.locate_data(body)) {
            Some(Ok(memory)) => (memory, None),
            lost => {
                cover = cover.marked(Marks::LOST);
                (Memory::on_host(Buffer::EMPTY), lost.and_then(Result::err))
            }
        };
        self.counters[Counter::DeviceSends] += u64::from(memory.device().is_some());
        let send = self.operations.add(Role::Send, Stage::Queued, memory, peer);
        // The answer to an offer brings another route.
        let operation = &mut self.operations[send];
        (operation.status.route, operation.status.error) = (route_of(operation.unsettled), error);
        operation.label(&Envelope { space: cover.space, peer, tag: cover.tag });
        self.begin_part(send, part);
        let priority = if self.mail.admission.heeds_priorities() { priority } else { 0 };
        let (front, stamp) = (letter::front(route, head), self.mail.stamp());
        self.outbox(peer).letters.push(Letter { cover, front, send, priority, is_synchronous }, stamp);
    }

    pub(super) fn locate_data(&mut self, data: &Data) -> Result<Memory> {
        data.with_buffer(|buffer| Memory::locate(buffer, &mut self.gpu, &mut self.operations.spares))
    }
}
