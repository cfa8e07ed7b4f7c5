//! Room for buffered messages, and the messages that are in it.
//!
//! A program's buffer is a circular queue, as in the standard's model, so a program that fits the model fits
//! here. It holds only the messages' bytes: `MPI_BSEND_OVERHEAD` is never used. With an automatic buffer, the
//! engine keeps a copy of each message.

use std::collections::VecDeque;
use std::ops::Range;

use canele::raw::{self, Engine, Residence};

use crate::point_to_point::request::outcome;
use crate::{Address, Class, Error, Result};

/// The address that `MPI_BUFFER_AUTOMATIC` stands for.
const AUTOMATIC: usize = usize::MAX - 1;

pub(crate) struct Pool {
    pub address: Address,
    pub size: usize,
    pub residence: Residence,
    /// Oldest first.
    entries: VecDeque<Entry>,
    /// How many messages it has ever held.
    pub count: u64,
    /// How many were left when the whole of an automatic buffer was last looked through.
    swept: usize,
}

struct Entry {
    /// How many came before it.
    number: u64,
    /// Empty only in an automatic buffer.
    bytes: Range<usize>,
    /// `None` while a thread packs the message.
    send: Option<raw::Request>,
}

pub(super) fn is_automatic(address: Address) -> bool {
    address.pointer().addr() == AUTOMATIC
}

impl Pool {
    pub fn new(address: Address, size: usize, residence: Residence) -> Self {
        Self { address, size, residence, entries: VecDeque::new(), count: 0, swept: 0 }
    }

    /// Whether the first `count` messages have all left.
    pub fn has_sent(&self, engine: &Engine, count: u64) -> bool {
        let end = self.entries.partition_point(|entry| entry.number < count);
        self.entries.range(..end).rev().all(|entry| entry.send.is_some_and(|send| engine.is_done(send)))
    }

    /// Frees the room of the oldest messages, as far as they have been sent.
    pub fn reclaim(&mut self, engine: &mut Engine) -> Result<()> {
        let mut result = Ok(());
        while let Some(ended) = self.entries.front().and_then(|entry| engine.take(entry.send?)) {
            self.entries.pop_front();
            result = result.and(outcome(ended));
        }
        result
    }

    /// Notes a message of an automatic buffer. One that nobody receives must not keep the later copies alive,
    /// so all are looked at whenever their number has doubled.
    pub fn add_copy(&mut self, engine: &mut Engine, send: raw::Request) {
        self.push(0..0, Some(send));
        self.swept = self.swept.min(self.entries.len());
        if self.entries.len() >= 2 * self.swept {
            self.entries.retain(|entry| {
                let has_succeeded = |&send: &_| engine.peek(send).is_some_and(|ended| ended.error.is_none());
                entry.send.filter(has_succeeded).and_then(|send| engine.take(send)).is_none()
            });
            self.swept = self.entries.len();
        }
    }

    /// Takes `len` bytes after the newest message, or else before the oldest, and gives the message's number.
    /// `None` means that room is about to be freed: the program may know that a message has been received
    /// before the network says that it has been sent.
    pub fn reserve(&mut self, engine: &mut Engine, len: usize) -> Result<Option<(u64, Address)>> {
        self.reclaim(engine)?;
        let oldest = self.entries.front().map_or(0, |entry| entry.bytes.start);
        let end = self.entries.back().map_or(0, |entry| entry.bytes.end);
        let has_wrapped = end <= oldest && !self.entries.is_empty();
        let gaps = if has_wrapped { [end..oldest, 0..0] } else { [end..self.size, 0..oldest] };
        if let Some(&Range { start, .. }) = gaps.iter().find(|gap| gap.len() >= len) {
            return Ok(Some((self.push(start..start + len, None), self.address.offset(start as isize))));
        }
        if self.entries.front().and_then(|entry| entry.send).is_some_and(|send| engine.is_matched(send)) {
            return Ok(None);
        }
        let (size, held) = (self.size, self.entries.iter().map(|entry| entry.bytes.len()).sum::<usize>());
        let message = format!(
            "no room for {len} bytes in the attached buffer of {size}, of which unsent messages hold {held}; \
             attach a larger one, or MPI_BUFFER_AUTOMATIC"
        );
        Err(Error::new(Class::Buffer, message))
    }

    /// Notes the send of a message that has been packed in its reserved room.
    pub fn fill(&mut self, number: u64, send: raw::Request) {
        let place = self.entries.partition_point(|entry| entry.number < number);
        self.entries[place].send = Some(send);
    }

    fn push(&mut self, bytes: Range<usize>, send: Option<raw::Request>) -> u64 {
        self.entries.push_back(Entry { number: self.count, bytes, send });
        self.count += 1;
        self.count - 1
    }
}
