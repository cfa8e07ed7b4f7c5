//! The work that connections have posted, and the one queue in which it ends.

use std::io;
use std::sync::Arc;

use canele_base::{Rank, Settings};
use slab::Slab;

use super::area::Area;
use super::device::{CompletionQueue, Device, Part, QueuePair, Verb, Work};
use super::fragment::Trailer;
use super::keys::Leases;
use super::slots::{Shared, Slots};
use crate::fabric::adapter::Ticket;

/// The most work that one queue pair has posted, and that all have.
pub(super) const DEPTH: usize = 64;
const MOST: usize = 2048;
/// The most receives that `sendrecv` has posted, on all connections.
pub(super) const MOST_TURNS: usize = 512;
const MOST_COPIES: usize = 256;

/// What a completion is of.
#[derive(Clone, Copy)]
pub(super) enum Id {
    /// A [`Duty`].
    Sent(usize),
    /// A slot of the shared queue.
    Shared(usize),
    /// An expectation of `sendrecv`.
    Turn(usize),
}

impl From<Id> for u64 {
    fn from(id: Id) -> Self {
        (match id {
            Id::Sent(key) => key << 2,
            Id::Shared(key) => key << 2 | 1,
            Id::Turn(key) => key << 2 | 2,
        }) as u64
    }
}

impl From<u64> for Id {
    fn from(id: u64) -> Self {
        [Self::Sent, Self::Shared, Self::Turn][id as usize & 3]((id >> 2) as usize)
    }
}

/// What is to be done when a piece of work ends.
#[derive(Default)]
pub(super) struct Duty {
    pub peer: Rank,
    pub ticket: Option<Ticket>,
    pub leases: Leases,
    /// The slot to which its bytes were copied.
    pub copy: Option<usize>,
}

pub(super) struct Works {
    device: Arc<dyn Device>,
    pub completions: CompletionQueue,
    duties: Slab<Duty>,
    /// For each duty, zeroes to pad with and then a trailer.
    trailers: Area,
    stride: usize,
    pub copies: Slots,
}

impl Works {
    pub fn new(device: &Arc<dyn Device>, settings: &Settings) -> io::Result<Self> {
        let (stride, alignment) = (settings.ibverbs_align.0 + Trailer::SIZE, settings.ibverbs_memalign.0);
        Ok(Self {
            device: device.clone(),
            completions: device.completion_queue(MOST + MOST_TURNS + Shared::MOST)?,
            duties: Slab::new(),
            trailers: Area::new(device, MOST * stride, 1)?,
            stride,
            copies: Slots::new(device, MOST_COPIES, alignment),
        })
    }

    pub fn room(&self) -> usize {
        MOST - self.duties.len()
    }

    pub fn is_empty(&self) -> bool {
        self.duties.is_empty()
    }

    /// The last `len` bytes of the next work to be posted.
    pub fn tail(&mut self, trailer: Trailer, len: usize) -> Part {
        let end = (self.duties.vacant_key() + 1) * self.stride;
        // SAFETY: no work has this key.
        let place = unsafe { self.trailers.bytes_mut(end - Trailer::SIZE, Trailer::SIZE) };
        place.copy_from_slice(bytemuck::bytes_of(&trailer));
        self.trailers.part(end - len, len)
    }

    /// # Safety
    /// As for [`Device::post`]. There must be room, here and in the pair.
    pub unsafe fn post(
        &mut self,
        pair: &QueuePair,
        verb: Verb<'_>,
        parts: &[Part],
        immediate: Option<u32>,
        duty: Duty,
    ) -> io::Result<()> {
        let len: usize = parts.iter().map(|part| part.len as usize).sum();
        let is_inline = (1..=pair.inline).contains(&len);
        let id = Id::Sent(self.duties.insert(duty)).into();
        // SAFETY: the caller vouches for the parts.
        unsafe { self.device.post(pair, Work { id, verb, parts, immediate, is_inline, is_signalled: true }) }
    }

    pub fn end(&mut self, key: usize) -> Duty {
        let duty = self.duties.remove(key);
        self.copies.free.extend(duty.copy);
        duty
    }
}
