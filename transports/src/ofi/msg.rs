//! A MSG endpoint for each busy pair, connected on first use. All share one queue of receives.
//!
//! A caller presents its rank and a secret from the address that it calls. When two ranks call each other at
//! once, the lower one's call stands, and the other is rejected with a reply that tells it to wait.

use std::collections::HashMap;
use std::io;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use canele_base::Rank;

use super::domain::Domain;
use super::endpoint::{ANYONE, Wiring};
use super::events::{Event, Events};
use super::library::Info;
use super::object::{Object, call, name};
use super::queue::Queue;
use super::sys::*;
use crate::fabric::adapter::Snag;
use crate::selector::Opening;
use crate::{Watch, secret};

const SECRET: usize = 16;
const CROSSED: &[u8] = b"crossed";

/// How often events are read while no connection of ours awaits one. Each read costs system calls.
const EVENT_INTERVAL: Duration = Duration::from_micros(500);

/// Its objects are dropped in this order.
pub(super) struct Msg {
    /// By the address of their `fid`. A peer whose call crossed ours has two for a moment.
    connections: HashMap<usize, (Object<fid_ep>, Rank)>,
    listener: Object<fid_pep>,
    receives: Object<fid_ep>,
    events: Events,
    completions: *mut fid,
    /// The secret, and then the listener's name.
    address: Vec<u8>,
    rank: Rank,
    peers: Vec<Peer>,
    /// When events were last read, unless they must be at the next poll.
    last_look: Option<Instant>,
}

// SAFETY: as for `Object`.
unsafe impl Send for Msg {}

#[derive(Default)]
struct Peer {
    address: Box<[u8]>,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    Unconnected,
    Calling(*mut fid_ep),
    /// Our call crossed the peer's, which is on its way.
    Awaiting,
    Answering(*mut fid_ep),
    Connected(*mut fid_ep),
    Lost(String),
}

impl Wiring for Msg {
    const KIND: fi_ep_type = FI_EP_MSG;

    unsafe fn open(domain: &Domain, queue: &Queue, opening: &Opening<'_>) -> io::Result<Self> {
        let (library, info, fabric, raw) =
            (domain.library, &domain.info, domain.fabric.raw(), domain.domain.raw());
        let mut address = secret::draw::<[u8; SECRET]>()?.to_vec();
        // SAFETY: the events outlive the listener, both here and as a field, and the caller vouches for the rest.
        let (events, receives, listener) = unsafe {
            let events = Events::open(domain)?;
            let open = |out| call!(raw, ops => srx_ctx(raw, info.rx_attr, out, null_mut()));
            let receives = Object::open(library, "fi_srx_context", open)?;
            let open = |out| call!(fabric, ops => passive_ep(fabric, info.raw(), out, null_mut()));
            let listener = Object::open(library, "fi_passive_ep", open)?;
            listener.bind(library, events.queue.fid(), 0)?;
            library.check("fi_listen", call!(listener.raw(), cm => listen(listener.raw())))?;
            address.extend(name(
                library,
                |room, len| call!(listener.raw(), cm => getname(listener.fid(), room, len)),
            )?);
            (events, receives, listener)
        };
        let directory = opening.directory.lock();
        Ok(Self {
            connections: HashMap::new(),
            listener,
            receives,
            events,
            completions: queue.completions.fid(),
            address,
            rank: directory.rank(),
            peers: (0..directory.size()).map(|_| Peer::default()).collect(),
            last_look: None,
        })
    }

    fn address(&self) -> &[u8] {
        &self.address
    }

    fn learn(&mut self, _: &Domain, peer: Rank, address: &[u8]) -> io::Result<()> {
        if address.len() != self.address.len() {
            return Err(io::Error::other("its address is malformed"));
        }
        self.peers[peer as usize].address = address.into();
        Ok(())
    }

    fn receiver(&self) -> *mut fid_ep {
        self.receives.raw()
    }

    #[inline(always)]
    fn reach(&mut self, domain: &Domain, peer: Rank) -> Result<(*mut fid_ep, fi_addr_t), Snag> {
        match self.peers[peer as usize].state {
            State::Connected(endpoint) => Ok((endpoint, ANYONE)),
            _ => Err(self.approach(domain, peer).map_or_else(Snag::Failed, |()| Snag::Busy)),
        }
    }

    fn poll(&mut self, domain: &Domain) -> io::Result<()> {
        if self.last_look.is_some_and(|then| then.elapsed() < EVENT_INTERVAL) {
            return Ok(());
        }
        self.last_look = Some(Instant::now());
        while let Some(event) = self.events.next()? {
            match event {
                Event::Request(info, greeting) => self.answer(domain, &info, &greeting)?,
                Event::Connected(endpoint) => {
                    if let Some(state) = self.state_of(endpoint) {
                        *state = State::Connected(endpoint as *mut fid_ep);
                    }
                }
                Event::Ended { endpoint, cause, reply } => {
                    if let Some(state) = self.state_of(endpoint) {
                        *state =
                            if reply.starts_with(CROSSED) { State::Awaiting } else { State::Lost(cause) };
                    }
                    // One that has been in use stays open, for its operations to end in.
                    if reply.starts_with(CROSSED) {
                        self.connections.remove(&endpoint);
                    }
                }
            }
        }
        Ok(())
    }

    fn watch(&mut self, domain: &Domain, watches: &mut Vec<Watch>) -> bool {
        self.last_look = None;
        let Some(file) = &self.events.file else { return false };
        watches.push(Watch { file: file.clone(), is_for_room: false });
        domain.may_sleep_on(&self.events.queue)
    }
}

impl Msg {
    /// Calls a peer with which there is no connection yet, or goes on waiting for one.
    #[cold]
    fn approach(&mut self, domain: &Domain, peer: Rank) -> io::Result<()> {
        self.last_look = None;
        match &self.peers[peer as usize].state {
            State::Unconnected => {
                let address = self.peers[peer as usize].address.clone();
                let (secret, name) = address.split_at(SECRET);
                let (info, greeting) =
                    (domain.info.towards(name), [secret, &self.rank.to_le_bytes()].concat());
                let endpoint = self.endpoint(domain, &info, peer)?;
                // SAFETY: the endpoint is open, and the lengths are right.
                let status = unsafe {
                    call!(endpoint, cm => connect(endpoint, info.dest_addr, greeting.as_ptr().cast(), greeting.len()))
                };
                domain.library.check("fi_connect", status)?;
                self.peers[peer as usize].state = State::Calling(endpoint);
                Ok(())
            }
            State::Lost(cause) => Err(io::Error::other(cause.clone())),
            _ => Ok(()),
        }
    }

    fn answer(&mut self, domain: &Domain, request: &Info, greeting: &[u8]) -> io::Result<()> {
        let Some(peer) = self.caller(greeting) else {
            self.reject(request, &[]);
            return Ok(());
        };
        match self.peers[peer as usize].state {
            State::Unconnected | State::Awaiting => {}
            State::Calling(_) if peer < self.rank => {}
            _ => {
                self.reject(request, CROSSED);
                return Ok(());
            }
        }
        let endpoint = self.endpoint(domain, request, peer)?;
        // SAFETY: the endpoint is open, and was made from a request.
        let accepted =
            domain.library.check("fi_accept", unsafe { call!(endpoint, cm => accept(endpoint, null(), 0)) });
        self.peers[peer as usize].state =
            accepted.map_or_else(|cause| State::Lost(cause.to_string()), |()| State::Answering(endpoint));
        Ok(())
    }

    /// The rank that a greeting is from, if it holds our secret.
    fn caller(&self, greeting: &[u8]) -> Option<Rank> {
        let (secret, rest) = greeting.split_first_chunk::<SECRET>()?;
        let rank = Rank::from_le_bytes(*rest.first_chunk()?);
        // The time taken does not tell how much of it was right.
        let difference =
            secret.iter().zip(&self.address).fold(0, |sum, (theirs, ours)| sum | (theirs ^ ours));
        (difference == 0 && (rank as usize) < self.peers.len()).then_some(rank)
    }

    fn reject(&self, request: &Info, reply: &[u8]) {
        let listener = self.listener.raw();
        // SAFETY: the request came to this listener. A caller that has gone needs no answer.
        unsafe {
            call!(listener, cm => reject(listener, request.handle, reply.as_ptr().cast(), reply.len()))
        };
    }

    fn endpoint(&mut self, domain: &Domain, info: &Info, peer: Rank) -> io::Result<*mut fid_ep> {
        let bindings =
            [(self.events.queue.fid(), 0), (self.receives.fid(), 0), (self.completions, FI_SEND | FI_RECV)];
        // SAFETY: connections are dropped first.
        let endpoint = unsafe { domain.endpoint(info, &bindings) }?;
        let raw = endpoint.raw();
        self.connections.insert(raw as usize, (endpoint, peer));
        Ok(raw)
    }

    /// The state of the peer that `endpoint` leads to, unless another has taken its place.
    fn state_of(&mut self, endpoint: usize) -> Option<&mut State> {
        let state = &mut self.peers[self.connections.get(&endpoint)?.1 as usize].state;
        let (State::Calling(current) | State::Answering(current) | State::Connected(current)) = *state else {
            return None;
        };
        (current as usize == endpoint).then_some(state)
    }
}
