//! A hash index over the places of a queue, for patterns of one shape.

use hashbrown::hash_table::{Entry, HashTable};

use crate::message::{Envelope, Pattern};

/// Which parts of an envelope a pattern looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    source_mask: u32,
    tag_mask: u64,
}

/// Those parts of an envelope.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    origin: u64,
    tag: u64,
}

impl Shape {
    #[inline]
    pub fn of(pattern: &Pattern) -> Self {
        Self { source_mask: if pattern.source.is_some() { !0 } else { 0 }, tag_mask: pattern.mask }
    }

    #[inline]
    pub fn key(self, envelope: &Envelope) -> Key {
        let origin = u64::from(envelope.space) << 32 | u64::from(envelope.peer & self.source_mask);
        Key { origin, tag: envelope.tag & self.tag_mask }
    }

    /// The key of the envelopes that a pattern of this shape takes.
    #[inline]
    pub fn key_of_pattern(self, &Pattern { space, source, tag, .. }: &Pattern) -> Key {
        self.key(&Envelope { space, peer: source.unwrap_or(0), tag })
    }
}

impl Key {
    /// Folded products with odd constants: every bit of the key reaches every bit of the hash.
    #[inline]
    fn hash(self) -> u64 {
        let fold = |word: u64, factor: u64| {
            let product = u128::from(word) * u128::from(factor);
            (product >> 64) as u64 ^ product as u64
        };
        fold(self.tag ^ fold(self.origin, 0xd6e8_feb8_6659_fd93), 0x9e37_79b9_7f4a_7c15)
    }
}

/// The places that have one key, oldest first. Some may be holes by now.
struct Chain {
    key: Key,
    head: u32,
    tail: u32,
}

pub(super) struct Index {
    pub shape: Shape,
    chains: HashTable<Chain>,
    /// For each place in a chain but its tail, the next one.
    next: Vec<u32>,
}

impl Index {
    /// The index of this shape among `indexes`, which is added if it is new.
    #[inline]
    pub fn of(shape: Shape, indexes: &mut Vec<Self>) -> &mut Self {
        let place = indexes.iter().position(|index| index.shape == shape).unwrap_or_else(|| {
            indexes.push(Self { shape, chains: HashTable::new(), next: Vec::new() });
            indexes.len() - 1
        });
        &mut indexes[place]
    }

    /// The place after the last that it covers.
    #[inline]
    pub fn end(&self) -> usize {
        self.next.len()
    }

    /// Notes that nothing before `end` remains to be added.
    #[inline]
    pub fn cover(&mut self, end: usize) {
        self.next.resize(end, 0);
    }

    /// Adds a place, which follows all that it has.
    #[inline(always)]
    pub fn add(&mut self, key: Key, place: usize) {
        if self.next.len() < place {
            self.cover(place);
        }
        self.next.push(0);
        let place = u32::try_from(place).expect("a queue has under 2^32 places");
        match self.chains.entry(key.hash(), |chain| chain.key == key, |chain| chain.key.hash()) {
            Entry::Vacant(vacant) => _ = vacant.insert(Chain { key, head: place, tail: place }),
            Entry::Occupied(mut chain) => {
                self.next[chain.get().tail as usize] = place;
                chain.get_mut().tail = place;
            }
        }
    }

    /// The oldest place with this key that is no hole.
    #[inline(always)]
    pub fn oldest<T>(&mut self, key: Key, entries: &[Option<T>]) -> Option<usize> {
        let chain = self.chains.find_mut(key.hash(), |chain| chain.key == key)?;
        while entries[chain.head as usize].is_none() {
            if chain.head == chain.tail {
                return None;
            }
            chain.head = self.next[chain.head as usize];
        }
        Some(chain.head as usize)
    }

    pub fn is_blank(&self) -> bool {
        self.next.is_empty()
    }

    /// Forgets every place. A table far larger than its last use goes, since clearing it costs its size.
    pub fn blank(&mut self) {
        if self.chains.capacity() > 8 * self.chains.len() + 1024 {
            self.chains = HashTable::new();
        }
        self.chains.clear();
        self.next.clear();
    }
}
