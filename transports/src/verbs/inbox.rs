//! Where every channel leaves what has arrived or ended, for the link's next poll.
//!
//! The link puts each peer's messages in order, so a channel may hand them over in any, and a peer may change
//! channel at any time. The link's credit bounds what waits here.

use std::collections::VecDeque;
use std::io;

use canele_base::{Rank, Region};

use crate::fabric::adapter::{Completion, Ticket};

#[derive(Default)]
pub(crate) struct Inbox {
    /// The link's receives. The last is the likeliest to be in the cache.
    posted: Vec<(Region, Ticket)>,
    /// Messages that found none.
    waiting: VecDeque<Vec<u8>>,
    pub completions: Vec<Completion>,
    /// The handshakes of connections and rings, in each peer's order.
    pub controls: VecDeque<(Rank, Vec<u8>)>,
    /// The peers that a channel has given up, each with the cause and the cure.
    pub losses: Vec<(Rank, io::Error)>,
}

/// A message that is being put together. It must be [finished](Inbox::finish).
pub(crate) struct Assembly {
    len: usize,
    room: Room,
}

enum Room {
    Posted(Region, Ticket),
    Heap(Vec<u8>),
}

impl Assembly {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn write(&mut self, at: usize, bytes: &[u8]) {
        let room = match &mut self.room {
            // SAFETY: the region is at least that long, and is ours until its completion.
            Room::Posted(region, _) => unsafe {
                std::slice::from_raw_parts_mut(region.address as *mut u8, self.len)
            },
            Room::Heap(room) => room,
        };
        room[at..at + bytes.len()].copy_from_slice(bytes);
    }
}

impl Inbox {
    /// # Safety
    /// As for [`Adapter::receive`](crate::fabric::adapter::Adapter::receive).
    pub unsafe fn post(&mut self, region: Region, ticket: Ticket) {
        self.posted.push((region, ticket));
        if let Some(message) = self.waiting.pop_front() {
            self.deliver(&message);
        }
    }

    /// Hands over a whole message.
    pub fn deliver(&mut self, message: &[u8]) {
        let mut assembly = self.begin(message.len());
        assembly.write(0, message);
        self.finish(assembly);
    }

    /// Makes room for a message of `len` bytes, which comes in fragments.
    pub fn begin(&mut self, len: usize) -> Assembly {
        let posted = self.posted.pop_if(|(region, _)| len <= region.len);
        let room =
            posted.map_or_else(|| Room::Heap(vec![0; len]), |(region, ticket)| Room::Posted(region, ticket));
        Assembly { len, room }
    }

    pub fn finish(&mut self, Assembly { len, room }: Assembly) {
        match room {
            Room::Posted(_, ticket) => self.complete(ticket, len),
            Room::Heap(message) if self.posted.last().is_some_and(|(region, _)| len <= region.len) => {
                self.deliver(&message)
            }
            Room::Heap(message) => self.waiting.push_back(message),
        }
    }

    /// Ends a send or a transfer, which has moved `len` bytes.
    pub fn complete(&mut self, ticket: Ticket, len: usize) {
        self.completions.push(Completion { ticket, outcome: Ok(len) });
    }
}
