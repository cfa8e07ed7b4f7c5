//! Pairs arriving messages with posted receives, in constant time.
//!
//! Both wait in arrival order. A search looks at the oldest few, where a program that receives in the
//! order of sending always finds its match. Only if that fails are hash indexes brought up to date: one
//! for each [`Shape`] of pattern in use, which for MPI is four at most.
//!
//! Nothing here does I/O or takes a lock. Functions that are not inlined take a key field by field: a
//! struct would be stored in pieces and loaded whole, which stalls the processor.

mod index;
mod queue;
#[cfg(test)]
mod tests;

use index::{Index, Shape};
use queue::{Glance, Queue};

use crate::message::{Envelope, Pattern};

/// Receives that wait for a message. Each is in the index of its own shape.
pub struct Posted<T> {
    queue: Queue<(Pattern, T)>,
    /// The shapes of the receives before this place have an index.
    seen: usize,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self { queue: Queue::default(), seen: 0 }
    }
}

impl<T> Posted<T> {
    /// Adds the newest receive.
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receive: T) {
        self.queue.push((pattern, receive));
    }

    /// Whether no receive waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Removes the oldest receive that takes this message.
    #[inline(always)]
    pub fn take(&mut self, envelope: &Envelope) -> Option<T> {
        let place = match self.queue.glance(|(pattern, _)| pattern.matches(envelope)) {
            Glance::Found(place) => place,
            Glance::Absent => return None,
            Glance::Unsure => self.look_up(envelope.space, envelope.peer, envelope.tag)?,
        };
        Some(self.queue.remove(place).1)
    }

    /// All, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &(Pattern, T)> {
        self.queue.iter()
    }

    /// Removes the receive that `name_of` gives this name, which no other may have.
    pub fn cancel(&mut self, name: u64, name_of: impl Fn(&T) -> u64) -> Option<T> {
        let place = self.queue.named(name, |(_, receive)| Some(name_of(receive)))?;
        Some(self.queue.remove(place).1)
    }

    #[inline(never)]
    fn look_up(&mut self, space: u32, peer: u32, tag: u64) -> Option<usize> {
        let (entries, indexes) = self.queue.indexes();
        let seen = if indexes.iter().all(Index::is_blank) { 0 } else { self.seen };
        for (pattern, _) in entries[seen..].iter().flatten() {
            Index::of(Shape::of(pattern), indexes);
        }
        self.seen = entries.len();

        let envelope = &Envelope { space, peer, tag };
        let mut oldest = usize::MAX;
        for index in indexes {
            index.update(entries, |shape, (pattern, _)| {
                (Shape::of(pattern) == shape).then(|| shape.hash_pattern(pattern))
            });
            let found =
                index.oldest(index.shape.hash(envelope), entries, |(pattern, _)| pattern.matches(envelope));
            oldest = oldest.min(found.unwrap_or(usize::MAX));
        }
        (oldest < usize::MAX).then_some(oldest)
    }
}

/// Messages that wait for a receive. Each is in the index of every shape that has been asked for.
pub struct Arrived<T> {
    queue: Queue<(Envelope, T)>,
}

impl<T> Default for Arrived<T> {
    fn default() -> Self {
        Self { queue: Queue::default() }
    }
}

impl<T> Arrived<T> {
    /// Adds the newest message, which may then be filled in where it lies.
    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, message: T) -> &mut T {
        &mut self.queue.push((envelope, message)).1
    }

    /// Removes the oldest message that `pattern` takes.
    #[inline(always)]
    pub fn take(&mut self, pattern: &Pattern) -> Option<(Envelope, T)> {
        self.find(pattern).map(|place| self.queue.remove(place))
    }

    /// Lets `use_up` see the message that [`take`](Self::take) would remove, and removes it if that gives something.
    /// The outer `None` means that there is no such message.
    #[inline(always)]
    pub fn take_if<R>(
        &mut self,
        pattern: &Pattern,
        use_up: impl FnOnce(&Envelope, &T) -> Option<R>,
    ) -> Option<Option<R>> {
        let place = self.find(pattern)?;
        let (envelope, message) = self.queue.get(place);
        let used = use_up(envelope, message);
        if used.is_some() {
            self.queue.discard(place);
        }
        Some(used)
    }

    /// The message that [`take`](Self::take) would remove.
    pub fn peek(&mut self, pattern: &Pattern) -> Option<&(Envelope, T)> {
        self.find(pattern).map(|place| self.queue.get(place))
    }

    /// All, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &(Envelope, T)> {
        self.queue.iter()
    }

    /// Removes the oldest message that `is_meant`. It costs a scan.
    pub fn withdraw(&mut self, is_meant: impl Fn(&Envelope, &T) -> bool) -> Option<T> {
        let place = self.queue.scan(|(envelope, message)| is_meant(envelope, message))?;
        Some(self.queue.remove(place).1)
    }

    /// Removes the message that `name_of` gives this name, which no other may have.
    pub fn cancel(&mut self, name: u64, name_of: impl Fn(&Envelope, &T) -> Option<u64>) -> Option<T> {
        let place = self.queue.named(name, |(envelope, message)| name_of(envelope, message))?;
        Some(self.queue.remove(place).1)
    }

    /// Removes every message that `is_meant`.
    pub fn purge(&mut self, is_meant: impl Fn(&Envelope, &T) -> bool) {
        self.queue.purge(|(envelope, message)| is_meant(envelope, message));
    }

    #[inline(always)]
    fn find(&mut self, pattern: &Pattern) -> Option<usize> {
        match self.queue.glance(|(envelope, _)| pattern.matches(envelope)) {
            Glance::Found(place) => Some(place),
            Glance::Absent => None,
            Glance::Unsure => self.look_up(pattern.space, pattern.source, pattern.tag, pattern.mask),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, space: u32, source: Option<u32>, tag: u64, mask: u64) -> Option<usize> {
        let pattern = &Pattern { space, source, tag, mask };
        let (entries, indexes) = self.queue.indexes();
        let index = Index::of(Shape::of(pattern), indexes);
        index.update(entries, |shape, (envelope, _)| Some(shape.hash(envelope)));
        index.oldest(index.shape.hash_pattern(pattern), entries, |(envelope, _)| pattern.matches(envelope))
    }
}
