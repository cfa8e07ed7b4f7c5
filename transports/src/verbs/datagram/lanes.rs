//! The pool of queue pairs that receive datagrams straight into a program's memory.
//!
//! A lane serves one sender for one round. Receives are used in the order of arrival, so a loss or an
//! overtaking puts datagrams in the wrong places. Each datagram's immediate says which place was meant, and a
//! place counts as filled only if the two agree. A lane with such a round is destroyed before anything else
//! writes to that memory: this takes back its receives, and sends stragglers nowhere.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use canele_base::Rank;

use super::note::Note;
use super::socket::{LANE, Socket};
use crate::verbs::device::*;

/// The most datagrams in a round.
pub(super) const ROUND: u32 = u64::BITS;
const LANES: usize = 8;
/// Those of a destroyed lane may still be in the queue when its successor's come.
pub(super) const COMPLETIONS: usize = 2 * LANES * ROUND as usize;
/// How long a round stays open after its last news, once its sender has finished.
const GRACE: Duration = Duration::from_micros(500);

/// The immediate of the datagram for `place`.
pub(super) fn immediate(serial: u32, place: u32) -> u32 {
    serial * ROUND + place
}

pub(super) struct Round {
    pub peer: Rank,
    /// What its sender was told.
    pub grant: Note,
    mtu: u32,
    /// How many receives have yet to end.
    open: u32,
    /// A bit for each place that holds the wrong bytes, or may.
    doubtful: u64,
    deadline: Option<Duration>,
}

impl Round {
    /// The runs of the transfer that this round has not brought.
    pub fn gaps(&self) -> impl Iterator<Item = Range<u32>> {
        let (mut left, offset) = (self.doubtful, |place| self.grant.start + place * self.mtu);
        std::iter::from_fn(move || {
            let first = (left != 0).then(|| left.trailing_zeros())?;
            let end = first + (left >> first).trailing_ones();
            left &= u64::MAX.unbounded_shl(end);
            Some(offset(first)..offset(end))
        })
    }
}

pub(super) struct Lanes {
    device: Arc<dyn Device>,
    /// They are made when they are first needed.
    idle: Vec<QueuePair>,
    busy: Vec<(QueuePair, Round)>,
    serial: u32,
}

impl Lanes {
    pub fn new(device: Arc<dyn Device>) -> Self {
        Self { device, idle: Vec::new(), busy: Vec::new(), serial: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.busy.len() == LANES
    }

    /// A slow sender must leave lanes for the others.
    pub fn admits(&self, peer: Rank) -> bool {
        self.busy.iter().filter(|(_, round)| round.peer == peer).count() < LANES / 2
    }

    /// Opens the range of `room` that `note` is about, a whole number of datagrams, and gives the grant for its
    /// sender. There is none if the device will not make another queue pair.
    ///
    /// # Safety
    /// That range must be left alone until the round has [ended](Self::take_ended).
    pub unsafe fn open(
        &mut self,
        socket: &Socket,
        peer: Rank,
        room: Part,
        note: Note,
    ) -> io::Result<Option<Note>> {
        let shape = Shape {
            service: Service::Datagrams { key: socket.key },
            completions: &socket.completions,
            sends: 1,
            receives: Receives::Own { depth: ROUND as usize },
            parts: 2,
        };
        let Some(pair) = self.idle.pop().or_else(|| self.device.queue_pair(shape).ok()) else {
            return Ok(None);
        };
        self.serial = (self.serial + 1) % (u32::MAX / ROUND);
        let (grant, mtu) = (Note { lane: pair.number, serial: self.serial, ..note }, socket.mtu(peer) as u32);
        let open = grant.len() / mtu;
        let doubtful = u64::MAX >> (ROUND - open);
        self.busy.push((pair, Round { peer, grant, mtu, open, doubtful, deadline: None }));

        let (pair, _) = self.busy.last().expect("it was just added");
        for place in 0..open {
            let part =
                Part { address: room.address + u64::from(grant.start + place * mtu), len: mtu, ..room };
            let id = LANE | u64::from(immediate(grant.serial, place));
            // SAFETY: the caller vouches for the room, and nobody reads the waste.
            unsafe { self.device.receive(pair, id, &[socket.waste(), part]) }?;
        }
        Ok(Some(grant))
    }

    fn round(&mut self, serial: u32) -> Option<&mut Round> {
        self.busy.iter_mut().map(|(_, round)| round).find(|round| round.grant.serial == serial)
    }

    /// Handles the end of a receive.
    pub fn landed(&mut self, done: &Done, now: Duration) {
        let meant = done.id as u32;
        let Some(round) = self.round(meant / ROUND) else { return };
        let is_whole = done.fault.is_none() && done.len == ROUTING_HEADER + round.mtu as usize;
        if is_whole && done.immediate == Some(meant) {
            round.doubtful &= !(1 << (meant % ROUND));
        }
        round.open -= 1;
        round.deadline = round.deadline.map(|_| now + GRACE);
    }

    /// Notes that the sender of a round has finished. Its word may have overtaken its datagrams.
    pub fn sent(&mut self, serial: u32, now: Duration) {
        if let Some(round) = self.round(serial) {
            round.deadline = Some(now + GRACE);
        }
    }

    /// A round that is over. The device no longer touches its memory.
    pub fn take_ended(&mut self, now: Duration) -> Option<Round> {
        let has_ended =
            |round: &Round| round.open == 0 || round.deadline.is_some_and(|deadline| deadline <= now);
        let (pair, round) = self.busy.swap_remove(self.busy.iter().position(|(_, round)| has_ended(round))?);
        if round.doubtful == 0 {
            self.idle.push(pair)
        } else {
            self.device.destroy(pair)
        }
        Some(round)
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        let pairs = self.idle.drain(..).chain(self.busy.drain(..).map(|(pair, _)| pair));
        pairs.for_each(|pair| self.device.destroy(pair));
    }
}
