//! The drivers `tcp`, `tcp_posix`, `local` and `control`: packets over stream sockets, one connection for each
//! busy pair.

mod blocks;
mod book;
mod connections;
mod courier;
mod endpoint;
mod frame;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod guests;
mod health;
mod incoming;
mod interfaces;
mod lifeline;
mod line;
mod outgoing;
mod pace;
mod peer;
mod port;
mod relay;
mod table;
#[cfg(all(test, not(loom)))]
mod tests;

use std::collections::HashSet;
use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use blocks::Blocks;
use book::Book;
use canele_base::settings::{Driver, DriverChoice};
use canele_base::{Counter, Counters, Error, ErrorKind, PciAddress, Rank, Result, Settings};
use courier::Courier;
use endpoint::{Endpoint, Family, Record};
use frame::{BLOCK, Frame, LIMITS, RELEASE};
pub(crate) use guests::open as open_for_guests;
pub(crate) use lifeline::Lifeline;
pub use line::{Line, Pause};
use outgoing::Outgoing;
use pace::Pace;
use peer::{Peer, Sorter};
pub use port::Port;
use table::{Role, Table};

use crate::selector::{Opened, Opening};
use crate::{Block, Costs, Header, Host, Limits, Link, Taker, Watch};

/// Up to this many connections are simply read, which saves asking the kernel first.
const FEW: usize = 2;
/// How often the kernel is then asked about the other sockets.
const LOOK_EVERY: Duration = Duration::from_micros(100);
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A shorter payload costs less to copy than to write by itself.
const DIRECT_FROM: usize = 16 << 10;
/// Longer packets are faster, but each peer may hold one in each direction, and a Unix socket has no room for them.
/// So only TCP has them, in a job of up to so many ranks.
const MODEST_PACKET: usize = 256 << 10;
const SMALL_JOB: u32 = 32;

struct Sockets {
    name: &'static str,
    book: Book,
    family: Family,
    record: Record,
    timeout: Duration,
    flushes_each: bool,
    longest_packet: usize,

    table: Table,
    /// By rank.
    peers: Vec<Option<Box<Peer>>>,
    /// The peers for which bytes may be held.
    unflushed: Vec<Rank>,
    /// The guests that have been dismissed, and whether each is to be forgotten.
    parting: Vec<(Rank, bool)>,
    /// Those of guests that have gone. They stay mapped, since a GPU driver may have pinned them.
    spare_blocks: Vec<Blocks>,
    courier: Option<Courier>,
    /// Room for the keys that one poll reads.
    ready: Vec<usize>,
    listeners: usize,
    pace: Pace,
    next_look: Instant,
    next_check: Instant,
    /// The first failure, and when it is to be reported.
    failure: Option<(Instant, Error)>,
}

pub(crate) fn tcp_epoll(opening: &Opening<'_>) -> io::Result<Opened> {
    Ok(Sockets::new("tcp", internet(opening)?, true, opening)?.opened())
}

pub(crate) fn tcp_posix(opening: &Opening<'_>) -> io::Result<Opened> {
    Ok(Sockets::new("tcp_posix", internet(opening)?, false, opening)?.opened())
}

pub(crate) fn local(opening: &Opening<'_>) -> io::Result<Opened> {
    Ok(Sockets::new("local", Endpoint::unix()?, true, opening)?.opened())
}

pub(crate) fn control(opening: &Opening<'_>) -> io::Result<Opened> {
    Ok(Sockets::new("control", Endpoint::relayed(opening.directory)?, true, opening)?.opened())
}

/// The names of the interfaces that TCP may use, and how each is asked for.
pub(crate) fn networks(opening: &Opening<'_>) -> Vec<(String, DriverChoice)> {
    let Opening { settings, is_one_machine, .. } = *opening;
    let driver =
        if settings.netselector.verdict(Driver::Tcp) == Some(true) { Driver::Tcp } else { Driver::TcpPosix };
    let (all, mut seen) = (interfaces::list().unwrap_or_default(), HashSet::new());
    let chosen = interfaces::choose(&all, settings.tcp_interfaces.as_deref().unwrap_or(""), is_one_machine);
    let names = chosen.into_iter().map(|each| each.name).filter(|name| seen.insert(name.clone()));
    names.map(|name| (format!("TCP-{name}"), DriverChoice::from(driver).with("interface", name))).collect()
}

fn internet(opening: &Opening<'_>) -> io::Result<Endpoint> {
    let rules = opening.attribute("interface").or(opening.settings.tcp_interfaces.as_deref());
    opening.locate_card(|| {
        let all = interfaces::list().ok()?;
        let chosen = interfaces::choose(&all, rules.unwrap_or(""), opening.is_one_machine);
        PciAddress::of_device("net", &chosen.first()?.name)
    });
    Endpoint::internet(rules.unwrap_or(""), opening.is_one_machine)
}

impl Sockets {
    fn new(
        name: &'static str,
        endpoint: Endpoint,
        uses_epoll: bool,
        opening: &Opening<'_>,
    ) -> io::Result<Self> {
        let Opening { directory, settings, .. } = *opening;
        let (rank, size, neighbours) = {
            let directory = directory.lock();
            (directory.rank(), directory.size(), directory.local_ranks().len())
        };
        let book = Book::Job { rank, size, directory: directory.clone() };
        let shares_polls = settings.shares_memory() && neighbours > 1;
        let mut sockets = Self::with_book(name, endpoint, uses_epoll, book, settings, shares_polls)?;
        if matches!(sockets.family, Family::Internet(_)) && size <= SMALL_JOB {
            sockets.longest_packet = LIMITS.packet;
        }
        Ok(Self { peers: (0..size).map(|_| None).collect(), ..sockets })
    }

    fn with_book(
        name: &'static str,
        endpoint: Endpoint,
        uses_epoll: bool,
        book: Book,
        settings: &Settings,
        shares_polls: bool,
    ) -> io::Result<Self> {
        let Endpoint { family, listeners, record } = endpoint;
        let (mut table, now) = (Table::new(uses_epoll)?, Instant::now());
        listeners.into_iter().try_for_each(|listener| table.add(listener, Role::Listener).map(drop))?;
        Ok(Self {
            name,
            book,
            family,
            record,
            timeout: Duration::from_secs(settings.tcp_timeout.0 as u64),
            flushes_each: settings.auto_flush,
            longest_packet: MODEST_PACKET,
            listeners: table.sockets.len(),
            table,
            peers: Vec::new(),
            unflushed: Vec::new(),
            parting: Vec::new(),
            spare_blocks: Vec::new(),
            courier: None,
            ready: Vec::new(),
            pace: Pace::new(shares_polls, now),
            next_look: now,
            next_check: now,
            failure: None,
        })
    }

    fn opened(self) -> Opened {
        Opened { key: self.family.key(), record: self.record.encode(), link: Box::new(self) }
    }

    fn peer(&mut self, rank: Rank) -> &mut Peer {
        self.peers[rank as usize].as_mut().expect("the peer is connected")
    }

    /// Lets `write` add to what goes to `rank`, and sees to it that this will leave.
    fn write<R>(&mut self, rank: Rank, write: impl FnOnce(&mut Outgoing) -> R) -> R {
        self.pace.stir();
        let peer = self.peer(rank);
        let outcome = write(&mut peer.outgoing.lock());
        if !std::mem::replace(&mut peer.is_listed, true) {
            self.unflushed.push(rank);
        }
        if self.flushes_each {
            self.flush();
        }
        outcome
    }

    /// Has the next poll fail, since there is no memory for the traffic with `peer`.
    #[cold]
    fn lack_memory(&mut self, peer: Rank, cause: &io::Error) {
        let whom = self.book.describe(peer);
        let message = format!("cannot map buffers for {whom} ({cause}); raise `ulimit -v`");
        self.failure.get_or_insert((Instant::now(), Error::new(ErrorKind::Resource, message)));
    }

    /// Does what a socket's role asks for, if it has something to read.
    fn serve(&mut self, key: usize, taker: &mut dyn Taker, has_delivered: &mut bool) -> Result<()> {
        match self.table.sockets.get(key).map(|socket| &socket.role) {
            Some(Role::Listener) => self.accept(key)?,
            Some(Role::Greeting { .. }) => self.hear_greeting(key),
            Some(&Role::Stream { peer: source, offset }) => {
                let peer = self.peers[source as usize].as_mut().expect("a stream has its peer");
                let before = peer.incoming.received;
                let mut sorter = Sorter { source, heard: &mut peer.heard, taker, has_delivered };
                if offset <= before {
                    match peer.incoming.read(&self.table.sockets[key].file, &mut sorter) {
                        Ok(()) if peer.incoming.received > before => self.pace.stir(),
                        Ok(()) => {}
                        Err(cause) => {
                            if cause.kind() == io::ErrorKind::OutOfMemory {
                                self.lack_memory(source, &cause);
                            }
                            self.hang_up(key, source, cause);
                        }
                    }
                }
            }
            None => {}
        }
        Ok(())
    }
}

impl Link for Sockets {
    fn name(&self, _: Rank) -> &'static str {
        self.name
    }

    fn costs(&self) -> Costs {
        Costs::SOCKET
    }

    fn connect(&mut self, peer: Rank) -> Result<Limits> {
        match &self.peers[peer as usize] {
            None => self.dial(peer)?,
            Some(known) if known.heard.is_dismissed => return Err(book::parted()),
            Some(_) => {}
        }
        Ok(Limits { packet: self.longest_packet, ..LIMITS })
    }

    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        assert!(len <= LIMITS.packet, "a packet of {len} bytes is too long for its link");
        self.write(peer, |outgoing| outgoing.push(Frame { header, len }, fill))
    }

    fn send_bytes(&mut self, peer: Rank, header: Header, bytes: &[u8]) -> bool {
        if !(DIRECT_FROM..=LIMITS.packet).contains(&bytes.len()) {
            return self.send(peer, header, bytes.len(), &mut |room| crate::link::copy(bytes, room));
        }
        self.write(peer, |outgoing| {
            let has_room = !outgoing.is_backed_up || outgoing.flush();
            if has_room {
                outgoing.write_through(Frame { header, len: bytes.len() }, bytes);
            }
            has_room
        })
    }

    fn flush(&mut self) {
        let Self { unflushed, peers, courier, failure, .. } = self;
        unflushed.retain(|&rank| {
            let peer = peers[rank as usize].as_mut().expect("the peer is connected");
            let mut outgoing = peer.outgoing.lock();
            peer.is_listed = !outgoing.flush();
            if peer.is_listed && !std::mem::replace(&mut outgoing.has_courier, true) {
                match courier.take().map_or_else(Courier::start, Ok) {
                    Ok(started) => courier.insert(started).entrust(&peer.outgoing),
                    Err(cause) => {
                        let message = format!("cannot start a thread: {cause}; raise `ulimit -u`");
                        failure.get_or_insert((Instant::now(), Error::new(ErrorKind::Resource, message)));
                    }
                }
            }
            peer.is_listed
        });
    }

    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        self.flush();
        let now = Instant::now();
        if !self.pace.is_due(now) {
            return Ok(false);
        }
        let mut ready = std::mem::take(&mut self.ready);
        if now < self.next_look && self.table.sockets.len() <= self.listeners + FEW {
            let connections =
                self.table.sockets.iter().filter(|(_, each)| !matches!(each.role, Role::Listener));
            ready.extend(connections.map(|(key, _)| key));
        } else {
            self.table.look(&mut ready);
            self.next_look = now + LOOK_EVERY;
        }
        // A guest that calls again must find its old connection gone.
        let mut has_delivered = !self.parting.is_empty() && self.sweep(taker);
        ready.drain(..).try_for_each(|key| self.serve(key, taker, &mut has_delivered))?;
        has_delivered |= !self.parting.is_empty() && self.sweep(taker);
        self.ready = ready;
        if now >= self.next_check {
            self.check_health(now);
            self.next_check = now + CHECK_EVERY;
        }
        match &self.failure {
            Some((due, error)) if now >= *due => Err(error.clone()),
            _ => Ok(has_delivered),
        }
    }

    fn watch(&mut self, watches: &mut Vec<Watch>) -> bool {
        self.flush();
        self.next_look = Instant::now();
        self.pace.stir();
        self.table.watch(watches);
        let full = self.unflushed.iter().filter_map(|&rank| self.peers[rank as usize].as_ref());
        watches
            .extend(full.map(|peer| Watch { file: peer.outgoing.lock().socket.clone(), is_for_room: true }));
        true
    }

    fn count(&self, counters: &mut Counters) {
        counters[Counter::SocketBytes] +=
            self.peers.iter().flatten().map(|peer| peer.incoming.received).sum::<u64>();
    }

    fn close(&mut self) {
        self.part();
    }

    fn host(&mut self) -> Option<&mut dyn Host> {
        matches!(self.book, Book::Guests(_)).then_some(self)
    }

    fn borrow_block(&mut self, rank: Rank) -> Option<Block> {
        let peer = self.peer(rank);
        let number = peer.heard.is_lent.iter().position(|is_lent| !is_lent)?;
        let block = peer.sent_blocks.get(number as u8);
        peer.heard.is_lent[number] = block.is_ok();
        block.inspect_err(|cause| self.lack_memory(rank, cause)).ok()
    }

    fn ship_block(&mut self, peer: Rank, number: u8, len: usize) {
        let memory = self.peer(peer).sent_blocks.find(number).memory;
        // SAFETY: the block is mapped for as long as the peer is kept, and its borrower has done with it.
        let bytes = &unsafe { std::slice::from_raw_parts(memory.start(), memory.len) }[..len];
        self.write(peer, |outgoing| outgoing.write_through(Frame::own(BLOCK, number, len), bytes));
    }

    fn find_block(&self, source: Rank, number: u8) -> Block {
        self.peers[source as usize]
            .as_ref()
            .expect("a packet has come from this rank")
            .heard
            .blocks
            .find(number)
    }

    fn release_block(&mut self, source: Rank, number: u8) {
        self.write(source, |outgoing| outgoing.append(&Frame::own(RELEASE, number, 0).encode()));
    }
}
