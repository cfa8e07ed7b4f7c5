//! Connections and rings, and the handshakes that open them, which go as datagrams.
//!
//! Either end, or both at once, sends an offer that names its queue pairs. An end that gets one answers with its
//! own unless it has sent that already, joins the pairs, and says that it is ready. Only then may the other send.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io;

use bytemuck::{Pod, Zeroable};
use canele_base::Rank;

use super::channel::{Channel, LONGEST_CONTROL};
use super::device::{QueuePair, Receives, Remote, Route, Service, Shape};
use super::endpoint::Endpoint;
use super::fault;
use super::fragment::Joiner;
use super::pair::Large;
use super::ring::{Ring, Window};
use super::transfers::Turns;
use super::work::DEPTH;
use crate::fabric::adapter::Snag;

pub(super) struct Connection {
    pub pair: QueuePair,
    /// The second pair of `sendrecv`, if both ends have one.
    pub turns: Option<Turns>,
    /// Our half of the number from which packets are counted.
    sequence: u32,
    pub state: State,
    /// How much work its pairs have posted.
    pub posted: usize,
    /// For fragments that come to the shared queue.
    pub joiner: Joiner,
    /// The checksum of the write that comes next.
    pub announced: Option<u32>,
    pub ring: Option<Ring>,
    pub window: Option<Window>,
    /// It is asked for once, when the connection is ready.
    wants_ring: bool,
}

#[derive(PartialEq, Eq)]
pub(super) enum State {
    Opening,
    Ready,
    /// With the first cause.
    Failed(String),
}

pub(super) struct Connections {
    by_rank: Vec<Option<Box<Connection>>>,
    /// The peer of each, by the number of its first queue pair.
    pub by_number: BTreeMap<u32, Rank>,
    /// How many rings are kept here, and whose flags are polled.
    pub rings: usize,
    pub polled: Vec<Rank>,
    /// Those that have no room for a connection that no transfer needs.
    declined: HashSet<Rank>,
    /// What the datagram channel has had no room for.
    pub unsent: VecDeque<(Rank, Control)>,
}

impl Connection {
    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(_))
    }
}

impl Connections {
    pub fn new(size: u32) -> Self {
        Self {
            by_rank: (0..size).map(|_| None).collect(),
            by_number: BTreeMap::new(),
            rings: 0,
            polled: Vec::new(),
            declined: HashSet::new(),
            unsent: VecDeque::new(),
        }
    }

    #[inline]
    pub fn get(&mut self, peer: Rank) -> Option<&mut Connection> {
        self.by_rank[peer as usize].as_deref_mut()
    }

    pub fn peers(&self) -> Vec<Rank> {
        self.by_number.values().copied().collect()
    }

    /// One that is known to exist.
    #[inline]
    pub fn of(&mut self, peer: Rank) -> &mut Connection {
        self.get(peer).expect("the peer has a connection")
    }

    /// The best channel that is open to `peer`.
    #[inline]
    pub fn best(&self, peer: Rank) -> Channel {
        match self.by_rank[peer as usize].as_deref() {
            Some(Connection { state: State::Ready, window: Some(_), .. }) => Channel::Ring,
            Some(Connection { state: State::Ready, .. }) => Channel::Connection,
            _ => Channel::Datagram,
        }
    }
}

/// A step of a handshake. Each kind uses a few of the fields.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Control {
    kind: u16,
    /// Whether an offer may not be declined, or whether a ring is polled.
    flag: u16,
    route: Route,
    /// Those of the two pairs. No pair of ours has 0.
    numbers: [u32; 2],
    sequence: u32,
    key: u32,
    address: u64,
}

const _: () = assert!(size_of::<Control>() <= LONGEST_CONTROL);

const OFFER: u16 = 0;
const DECLINE: u16 = 1;
const READY: u16 = 2;
/// It gets no answer if there is no room.
const WANT_RING: u16 = 3;
const GRANT_RING: u16 = 4;

impl Endpoint {
    /// Takes a step towards a channel that `peer` has earned.
    #[cold]
    pub(super) fn aspire(&mut self, peer: Rank, channel: Channel) {
        if self.connections.get(peer).is_none()
            && self.rules.admits(Channel::Connection, self.connections.by_number.len())
            && !self.connections.declined.contains(&peer)
            && self.offer(peer, false).is_err()
        {
            self.connections.declined.insert(peer);
        }
        if let Some(connection) = self.connections.get(peer).filter(|_| channel == Channel::Ring)
            && !std::mem::replace(&mut connection.wants_ring, true)
            && connection.state == State::Ready
        {
            self.tell(peer, Control { kind: WANT_RING, ..Control::default() });
        }
    }

    /// Succeeds if the connection to `peer` has room for `count` pieces of work. It is made if need be.
    #[inline]
    pub(super) fn need(&mut self, peer: Rank, count: usize) -> Result<(), Snag> {
        match self.connections.get(peer) {
            Some(Connection { state: State::Ready, posted, .. })
                if *posted + count <= DEPTH && count <= self.works.room() =>
            {
                Ok(())
            }
            // The link hears of a failure from a poll.
            Some(_) => Err(Snag::Busy),
            None => Err(self.offer(peer, true).map_or_else(Snag::Failed, |()| Snag::Busy)),
        }
    }

    #[cold]
    fn offer(&mut self, peer: Rank, is_needed: bool) -> io::Result<()> {
        let (completions, parts) = (&self.works.completions, self.span_limit.max(2));
        let make = |receives| {
            self.device.queue_pair(Shape {
                service: Service::Connection,
                completions,
                sends: DEPTH,
                receives,
                parts,
            })
        };
        let pair = make(Receives::Shared(&self.shared.queue))?;
        let second = (self.pair.1 == Large::SendRecv).then(|| make(Receives::Own { depth: DEPTH }));
        // Without it, the engine falls back to pools.
        let turns = second.and_then(Result::ok).map(Turns::new);
        let numbers = [pair.number, turns.as_ref().map_or(0, |turns| turns.pair.number)];
        let (route, sequence) = (self.device.traits().route, fastrand::u32(..1 << 24));
        self.connections.by_number.insert(pair.number, peer);
        self.connections.by_rank[peer as usize] = Some(Box::new(Connection {
            pair,
            turns,
            sequence,
            state: State::Opening,
            posted: 0,
            joiner: Joiner::default(),
            announced: None,
            ring: None,
            window: None,
            wants_ring: false,
        }));
        let flag = is_needed.into();
        self.tell(peer, Control { kind: OFFER, flag, route, numbers, sequence, ..Control::default() });
        Ok(())
    }

    /// Destroys a connection, whose work must have ended or be of no more interest.
    pub(super) fn disconnect(&mut self, peer: Rank) {
        let Some(connection) = self.connections.by_rank[peer as usize].take() else { return };
        self.connections.by_number.remove(&connection.pair.number);
        self.device.destroy(connection.pair);
        connection.turns.into_iter().for_each(|turns| self.device.destroy(turns.pair));
    }

    #[cold]
    pub(super) fn heed(&mut self, peer: Rank, message: &[u8]) -> io::Result<()> {
        let control: Control = bytemuck::try_pod_read_unaligned(message).map_err(|_| fault::malformed())?;
        match (control.kind, self.connections.get(peer)) {
            (_, Some(Connection { state: State::Failed(_), .. })) => {}
            (OFFER, None) => {
                let is_needed = control.flag != 0;
                let is_welcome =
                    is_needed || self.rules.admits(Channel::Connection, self.connections.by_number.len());
                match is_welcome.then(|| self.offer(peer, true)) {
                    Some(Ok(())) => self.join(peer, control)?,
                    Some(Err(cause)) if is_needed => return Err(cause),
                    _ => self.tell(peer, Control { kind: DECLINE, ..Control::default() }),
                }
            }
            (OFFER, Some(Connection { state: State::Opening, .. })) => self.join(peer, control)?,
            (DECLINE, Some(Connection { state: State::Opening, .. })) => {
                self.disconnect(peer);
                self.connections.declined.insert(peer);
            }
            (READY, Some(connection)) => {
                connection.state = State::Ready;
                if connection.wants_ring {
                    self.tell(peer, Control { kind: WANT_RING, ..Control::default() });
                }
            }
            (WANT_RING, Some(Connection { ring: None, .. })) => self.grant_ring(peer),
            (GRANT_RING, Some(connection @ Connection { window: None, .. })) => {
                let start = Remote { address: control.address, key: control.key };
                connection.window = Some(Window::new(start, control.flag != 0));
            }
            _ => return Err(fault::malformed()),
        }
        Ok(())
    }

    fn join(&mut self, peer: Rank, offer: Control) -> io::Result<()> {
        let connection = self.connections.of(peer);
        let ([first, second], sequence) = (offer.numbers, offer.sequence ^ connection.sequence);
        self.device.connect(&connection.pair, offer.route, first, sequence)?;
        if let Some(unmatched) = connection.turns.take_if(|_| second == 0) {
            self.device.destroy(unmatched.pair);
        }
        if let Some(turns) = &connection.turns {
            self.device.connect(&turns.pair, offer.route, second, sequence)?;
        }
        self.tell(peer, Control { kind: READY, ..Control::default() });
        Ok(())
    }

    fn grant_ring(&mut self, peer: Rank) {
        let is_allowed = self.rules.admits(Channel::Ring, self.connections.rings);
        let Some(Ok(ring)) = is_allowed.then(|| Ring::new(&self.device, self.memory_alignment)) else {
            return;
        };
        let (connection, Remote { address, key }) = (self.connections.of(peer), ring.remote());
        // A flag wakes no sleeper.
        let is_polled = self.device.lands_in_order(&connection.pair) && !self.may_sleep;
        connection.ring = Some(ring);
        self.connections.rings += 1;
        self.connections.polled.extend(is_polled.then_some(peer));
        self.tell(
            peer,
            Control { kind: GRANT_RING, flag: is_polled.into(), address, key, ..Control::default() },
        );
    }

    fn tell(&mut self, peer: Rank, control: Control) {
        self.connections.unsent.push_back((peer, control));
        self.send_controls();
    }

    #[cold]
    pub(super) fn send_controls(&mut self) {
        let mut busy = HashSet::new();
        self.connections.unsent.retain(|(peer, control)| {
            if !busy.contains(peer) {
                match self.datagrams.send_control(*peer, bytemuck::bytes_of(control)) {
                    Ok(()) => {}
                    Err(Snag::Failed(cause)) => self.inbox.losses.push((*peer, cause)),
                    Err(_) => _ = busy.insert(*peer),
                }
            }
            busy.contains(peer)
        });
    }
}
