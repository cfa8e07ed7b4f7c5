//! The verbs of a simulated device. What a real one refuses at once is an error here too.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use super::memory::{Pinned, REMOTE, contents, total};
use super::world::{Completions, Errand, Event, LONGEST, Pair, Purpose, ReceiveQueue, World};
use super::{Landing, Switch};
use crate::verbs::device::*;

const INLINE: usize = 128;
const BATCH: usize = 32;

pub(super) struct Simulated {
    pub switch: Switch,
    pub port: usize,
    pub traits: Traits,
}

fn ensure(is_so: bool, complaint: &str) -> io::Result<()> {
    is_so.then_some(()).ok_or_else(|| io::Error::other(complaint))
}

fn port_of(route: Route) -> usize {
    u128::from_be_bytes(route.gid) as usize
}

impl Simulated {
    fn world(&self) -> parking_lot::MutexGuard<'_, World> {
        self.switch.world.lock()
    }

    fn receive_queue(&self, world: &mut World, name: usize, depth: usize) -> io::Result<()> {
        ensure(depth <= self.traits.queue_depth, "a receive queue is too deep")?;
        world.receives.insert(name, ReceiveQueue { port: self.port, depth, posted: VecDeque::new() });
        Ok(())
    }

    fn post_receive(&self, world: &mut World, name: usize, id: u64, parts: &[Part]) -> io::Result<()> {
        let queue = world.receives.get_mut(&name).filter(|queue| queue.port == self.port);
        let queue = queue.ok_or_else(|| io::Error::other("there is no such receive queue"))?;
        ensure(queue.posted.len() < queue.depth, "a receive queue is full")?;
        ensure(parts.iter().all(|part| part.len > 0), "a part is empty")?;
        queue.posted.push_back((id, parts.into()));
        Ok(())
    }
}

impl Device for Simulated {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn check_port(&self) -> io::Result<()> {
        ensure(self.world().ports[self.port].is_up, &format!("the port {} is down", self.traits.name))
    }

    fn now(&self) -> Instant {
        self.switch.epoch + self.switch.elapsed()
    }

    unsafe fn register(
        &self,
        start: usize,
        len: usize,
        access: Access,
        on_demand: bool,
    ) -> io::Result<Registration> {
        ensure(len > 0 && !on_demand, "a registration is empty, or on demand")?;
        let world = &mut *self.world();
        let port = &mut world.ports[self.port];
        if port.usage.pinned.saturating_add(len) > port.card.pin_limit {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        port.usage.pinned += len;
        port.usage.registrations += 1;
        let local = world.name();
        world.pinned.insert(local, Pinned { port: self.port, start: start as u64, len: len as u64, access });
        Ok(Registration { handle: local as usize, local, remote: local ^ REMOTE })
    }

    fn deregister(&self, registration: &Registration) {
        let world = &mut *self.world();
        let pinned = world.pinned.remove(&registration.local).expect("it was deregistered twice");
        world.ports[pinned.port].usage.pinned -= pinned.len as usize;
    }

    fn completion_queue(&self, depth: usize) -> io::Result<CompletionQueue> {
        ensure((1..=self.traits.completion_depth).contains(&depth), "a completion queue is too deep")?;
        let world = &mut *self.world();
        let name = world.name() as usize;
        world.completions.insert(name, Completions { port: self.port, depth, entries: VecDeque::new() });
        Ok(CompletionQueue(name))
    }

    fn shared_queue(&self, depth: usize) -> io::Result<SharedQueue> {
        let world = &mut *self.world();
        let name = world.name() as usize;
        self.receive_queue(world, name, depth).map(|()| SharedQueue(name))
    }

    fn queue_pair(
        &self,
        Shape { service, completions, sends, receives, parts }: Shape<'_>,
    ) -> io::Result<QueuePair> {
        ensure(sends <= self.traits.queue_depth && parts <= self.traits.parts, "a queue pair is too large")?;
        ensure(!matches!(service, Service::Datagrams { key } if key >> 31 == 1), "that key is privileged")?;
        let world = &mut *self.world();
        let number = world.name();
        let receives = match receives {
            Receives::Own { depth } => {
                self.receive_queue(world, number as usize, depth).map(|()| number as usize)?
            }
            Receives::Shared(queue) => queue.0,
        };
        let pair = Pair {
            port: self.port,
            service,
            completions: completions.0,
            receives,
            depth: sends,
            parts,
            peer: None,
            has_failed: false,
            errands: VecDeque::new(),
            posted: 0,
            freed: 0,
        };
        world.pairs.insert(number, pair);
        let port = &mut world.ports[self.port];
        *port.usage.pairs(service) += 1;
        Ok(QueuePair { handle: number as usize, number, inline: INLINE })
    }

    fn lands_in_order(&self, _: &QueuePair) -> bool {
        self.world().ports[self.port].card.landing != Landing::Shuffled
    }

    fn connect(&self, pair: &QueuePair, route: Route, number: u32, sequence: u32) -> io::Result<()> {
        let world = &mut *self.world();
        ensure(port_of(route) < world.ports.len() && sequence >> 24 == 0, "a route or a sequence is bad")?;
        let pair = world.pair(pair.number);
        ensure(pair.service == Service::Connection && pair.peer.is_none(), "it cannot be connected")?;
        pair.peer = Some((port_of(route), number, sequence));
        Ok(())
    }

    fn destroy(&self, pair: QueuePair) {
        let world = &mut *self.world();
        let service = world.pairs.remove(&pair.number).expect("it was destroyed twice").service;
        world.receives.remove(&(pair.number as usize));
        *world.ports[self.port].usage.pairs(service) -= 1;
    }

    fn address_handle(&self, route: Route) -> io::Result<AddressHandle> {
        let world = &mut *self.world();
        ensure(port_of(route) < world.ports.len(), "there is no route to that port")?;
        world.ports[self.port].usage.address_handles += 1;
        Ok(AddressHandle(port_of(route)))
    }

    unsafe fn post(&self, pair: &QueuePair, work: Work<'_>) -> io::Result<()> {
        let (world, number, len) = (&mut *self.world(), pair.number, total(work.parts));
        let pair = world.pair(number);
        ensure(pair.posted - pair.freed < pair.depth, "a send queue is full")?;
        ensure(work.parts.len() <= pair.parts, "there are too many parts")?;
        ensure(work.parts.iter().all(|part| part.len > 0) && len <= LONGEST, "a length is bad")?;
        ensure(!work.is_inline || len <= INLINE, "that cannot be inline")?;
        let (purpose, there) = match (work.verb, pair.service, pair.peer) {
            (Verb::Datagram { to, number, key }, Service::Datagrams { .. }, _) => {
                (Purpose::Datagram { port: to.0, number, key }, to.0)
            }
            (Verb::Send, _, Some((there, ..))) => (Purpose::Send, there),
            (Verb::Write(to), _, Some((there, ..))) => (Purpose::Write(to), there),
            _ => return Err(io::Error::other("the queue pair is not connected, or is of the other service")),
        };
        pair.posted += 1;
        let (ordinal, is_first) = (pair.posted, pair.errands.is_empty());

        let mut bytes = Vec::new();
        if work.is_inline || world.check(self.port, work.parts, Access::Read).is_ok() {
            // SAFETY: the caller vouches for the parts.
            work.parts.iter().for_each(|&part| bytes.extend_from_slice(unsafe { contents(part) }));
        }
        let is_spoilt = world.ports[self.port].spoils.take_if(|least| bytes.len() >= *least).is_some();
        if is_spoilt {
            bytes[len / 2] ^= 1;
        }
        let due = world.occupy(self.port, there, purpose, len);
        world.ports[self.port].usage.count(purpose, work.immediate);
        let Work { id, immediate, is_signalled, .. } = work;
        let (parts, pieces) = (if work.is_inline { Vec::new() } else { work.parts.into() }, Vec::new());
        let errand = Errand {
            id,
            purpose,
            parts,
            len,
            bytes,
            is_spoilt,
            immediate,
            is_signalled,
            ordinal,
            due,
            retries: 0,
            pieces,
        };
        world.pair(number).errands.push_back(errand);
        if is_first {
            world.schedule(due, Event::Step(number));
        }
        Ok(())
    }

    unsafe fn receive(&self, pair: &QueuePair, id: u64, parts: &[Part]) -> io::Result<()> {
        let world = &mut *self.world();
        ensure(parts.len() <= world.pair(pair.number).parts, "there are too many parts")?;
        self.post_receive(world, pair.number as usize, id, parts)?;
        if world.pair(pair.number).has_failed {
            world.fail(pair.number, world.now());
        }
        Ok(())
    }

    unsafe fn receive_shared(&self, queue: &SharedQueue, id: u64, part: Part) -> io::Result<()> {
        self.post_receive(&mut self.world(), queue.0, id, &[part])
    }

    fn poll(&self, queue: &CompletionQueue, done: &mut Vec<Done>) -> io::Result<()> {
        let world = &mut *self.world();
        world.advance();
        let queue = world.completions.get_mut(&queue.0).expect("there is no such completion queue");
        ensure(queue.entries.len() <= queue.depth, "a completion queue has overrun")?;
        for (entry, freed) in queue.entries.drain(..BATCH.min(queue.entries.len())) {
            if let Some((freed, pair)) = freed.zip(world.pairs.get_mut(&entry.queue_pair)) {
                pair.freed = freed;
            }
            done.push(entry);
        }
        Ok(())
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        self.world().close(self.port);
    }
}

impl World {
    /// Books the wire for `len` bytes. Gives when a datagram has left, or when other work has arrived.
    fn occupy(&mut self, here: usize, there: usize, purpose: Purpose, len: usize) -> Duration {
        let (now, ours, theirs) = (self.now(), self.ports[here].card, self.ports[there].card);
        let source = &mut self.ports[here];
        let time = Duration::from_secs_f64(len as f64 / ours.bandwidth.min(theirs.bandwidth));
        source.free_at = source.free_at.max(now) + time;
        source.free_at
            + if matches!(purpose, Purpose::Datagram { .. }) { Duration::ZERO } else { ours.latency }
    }
}

impl super::Usage {
    fn pairs(&mut self, service: Service) -> &mut usize {
        if service == Service::Connection { &mut self.connections } else { &mut self.datagram_pairs }
    }

    fn count(&mut self, purpose: Purpose, immediate: Option<u32>) {
        *match purpose {
            Purpose::Send => &mut self.sends,
            Purpose::Write(_) => &mut self.writes,
            Purpose::Datagram { .. } => {
                self.immediates += usize::from(immediate.is_some());
                &mut self.datagrams
            }
        } += 1;
    }
}
