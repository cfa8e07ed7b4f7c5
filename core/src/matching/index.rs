//! A hash index over the places of a queue, for patterns of one shape.
//!
//! It holds no keys: a bucket is a chain of places, oldest first, and the entries themselves are compared.
//! There are at least as many buckets as places, so a search expects to pass one other entry at most.

use crate::message::{Envelope, Pattern};

/// Which parts of an envelope a pattern looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    source_mask: u32,
    tag_mask: u64,
}

impl Shape {
    #[inline(always)]
    pub fn of(pattern: &Pattern) -> Self {
        Self { source_mask: if pattern.source.is_some() { !0 } else { 0 }, tag_mask: pattern.mask }
    }

    /// Folded products with odd constants, so that each bit of those parts reaches every bit of the hash.
    #[inline(always)]
    pub fn hash(self, &Envelope { space, peer, tag }: &Envelope) -> usize {
        let fold = |word: u64, factor: u64| {
            let product = u128::from(word) * u128::from(factor);
            (product >> 64) as u64 ^ product as u64
        };
        let origin = u64::from(space) << 32 | u64::from(peer & self.source_mask);
        fold(fold(tag & self.tag_mask, 0xd6e8_feb8_6659_fd93) ^ origin, 0x9e37_79b9_7f4a_7c15) as usize
    }

    /// The hash of every envelope that a pattern of this shape takes.
    #[inline(always)]
    pub fn hash_pattern(self, &Pattern { space, source, tag, .. }: &Pattern) -> usize {
        self.hash(&Envelope { space, peer: source.unwrap_or(0), tag })
    }
}

const NONE: u32 = u32::MAX;

pub(super) struct Index {
    pub shape: Shape,
    /// Links: first one for each bucket, to its oldest place; then one for each place, to the next in its chain.
    links: Vec<u32>,
    /// For each bucket, the link that ends its chain. Their number is a power of two.
    tails: Vec<u32>,
}

impl Index {
    /// The index of this shape among `indexes`, which is added if it is new.
    #[inline(always)]
    pub fn of(shape: Shape, indexes: &mut Vec<Self>) -> &mut Self {
        let place = indexes.iter().position(|index| index.shape == shape).unwrap_or_else(|| {
            indexes.push(Self { shape, links: Vec::new(), tails: Vec::new() });
            indexes.len() - 1
        });
        &mut indexes[place]
    }

    /// Covers every entry to which `hash` gives a hash.
    #[inline(always)]
    pub fn update<T>(&mut self, entries: &[Option<T>], hash: impl Fn(Shape, &T) -> Option<usize>) {
        if self.links.len() - self.tails.len() < entries.len() {
            self.extend(entries, hash);
        }
    }

    #[inline(never)]
    fn extend<T>(&mut self, entries: &[Option<T>], hash: impl Fn(Shape, &T) -> Option<usize>) {
        if entries.len() > self.tails.len() {
            let buckets = (entries.len() + entries.len() / 2).next_power_of_two();
            assert!(buckets < 1 << 31, "too many messages or receives are waiting");
            self.blank();
            self.tails.extend(0..buckets as u32);
            self.links.resize(buckets, NONE);
        }
        let (buckets, covered) = (self.tails.len(), self.links.len() - self.tails.len());
        self.links.resize(buckets + entries.len(), NONE);
        for (place, entry) in (covered..).zip(&entries[covered..]) {
            if let Some(hash) = entry.as_ref().and_then(|entry| hash(self.shape, entry)) {
                let tail = std::mem::replace(&mut self.tails[hash & (buckets - 1)], (buckets + place) as u32);
                self.links[tail as usize] = place as u32;
            }
        }
    }

    /// The oldest place with this hash whose entry `fits`. Holes on the way leave the chain.
    #[inline(always)]
    pub fn oldest<T>(
        &mut self,
        hash: usize,
        entries: &[Option<T>],
        fits: impl Fn(&T) -> bool,
    ) -> Option<usize> {
        let buckets = self.tails.len();
        let bucket = hash & (buckets - 1);
        let mut link = bucket;
        while self.links[link] != NONE {
            let place = self.links[link] as usize;
            match &entries[place] {
                Some(entry) if fits(entry) => return Some(place),
                Some(_) => link = buckets + place,
                None => {
                    self.links[link] = self.links[buckets + place];
                    if self.links[link] == NONE {
                        self.tails[bucket] = link as u32;
                    }
                }
            }
        }
        None
    }

    pub fn is_blank(&self) -> bool {
        self.tails.is_empty()
    }

    /// Forgets every place.
    pub fn blank(&mut self) {
        self.links.clear();
        self.tails.clear();
    }
}
