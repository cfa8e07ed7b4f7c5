//! Entries in order of arrival, any of which can be removed in constant time.
//!
//! A removal leaves a hole, so places stay valid and indexes need no care. Holes are closed once they
//! are most of the queue, which blanks the indexes. Both costs are spread over the removals before.

use std::collections::HashMap;

use super::index::Index;

/// How many places are looked at before an index is built. Once there is one, only the oldest is.
const GLANCE: usize = 8;

pub(super) struct Queue<T> {
    entries: Vec<Option<T>>,
    /// The place of the oldest entry.
    first: usize,
    live: usize,
    indexes: Vec<Index>,
    is_indexed: bool,
    /// Present from the first search by name that a glance did not end. It is blanked with the indexes.
    names: Option<Box<Names>>,
}

/// The place of the newest entry of each name, among the first so many.
#[derive(Default)]
struct Names {
    places: HashMap<u64, usize>,
    covered: usize,
}

/// What the oldest few entries tell.
pub(super) enum Glance {
    Found(usize),
    Absent,
    Unsure,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), first: 0, live: 0, indexes: Vec::new(), is_indexed: false, names: None }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline(always)]
    pub fn push(&mut self, entry: T) -> &mut T {
        if self.entries.len() > 2 * self.live + 64 {
            self.close_holes();
        }
        self.live += 1;
        // Growing apart from writing lets the entry go from registers to its place.
        self.entries.push(None);
        self.entries.last_mut().expect("it has just grown").get_or_insert(entry)
    }

    #[inline(always)]
    pub fn glance(&self, fits: impl Fn(&T) -> bool) -> Glance {
        if self.live == 0 {
            return Glance::Absent;
        }
        let (waiting, glance) = (&self.entries[self.first..], if self.is_indexed { 1 } else { GLANCE });
        match waiting.iter().take(glance).position(|entry| entry.as_ref().is_some_and(&fits)) {
            Some(place) => Glance::Found(self.first + place),
            None if waiting.len() <= glance => Glance::Absent,
            None => Glance::Unsure,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().flatten()
    }

    pub fn scan(&self, fits: impl Fn(&T) -> bool) -> Option<usize> {
        (self.first..self.entries.len()).find(|&place| self.entries[place].as_ref().is_some_and(&fits))
    }

    /// The place of the entry that `name_of` gives this name. No two that wait may have the same, and every call
    /// must name them alike.
    pub fn named(&mut self, name: u64, name_of: impl Fn(&T) -> Option<u64>) -> Option<usize> {
        match self.glance(|entry| name_of(entry) == Some(name)) {
            Glance::Found(place) => return Some(place),
            Glance::Absent => return None,
            Glance::Unsure => self.is_indexed = true,
        }
        let Names { places, covered } = &mut **self.names.get_or_insert_default();
        let uncovered = (*covered..).zip(&self.entries[*covered..]);
        places.extend(uncovered.filter_map(|(place, entry)| Some((name_of(entry.as_ref()?)?, place))));
        *covered = self.entries.len();
        places.remove(&name).filter(|&place| self.entries[place].is_some())
    }

    /// Removes every entry that `fits`.
    pub fn purge(&mut self, fits: impl Fn(&T) -> bool) {
        self.entries.retain(|entry| entry.as_ref().is_some_and(|entry| !fits(entry)));
        self.live = self.entries.len();
        self.restart();
    }

    #[inline(always)]
    pub fn get(&self, place: usize) -> &T {
        self.entries[place].as_ref().expect("an entry was found here")
    }

    #[inline(always)]
    pub fn remove(&mut self, place: usize) -> T {
        let entry = self.entries[place].take().expect("an entry was found here");
        self.note_hole();
        entry
    }

    /// [`remove`](Self::remove), without moving the entry out.
    #[inline(always)]
    pub fn discard(&mut self, place: usize) {
        self.entries[place] = None;
        self.note_hole();
    }

    #[inline(always)]
    fn note_hole(&mut self) {
        self.live -= 1;
        if self.live == 0 {
            self.entries.clear();
            self.restart();
        } else {
            while self.entries[self.first].is_none() {
                self.first += 1;
            }
        }
    }

    /// The entries by place, and their indexes, to be brought up to date.
    pub fn indexes(&mut self) -> (&[Option<T>], &mut Vec<Index>) {
        self.is_indexed = true;
        (&self.entries, &mut self.indexes)
    }

    #[cold]
    fn close_holes(&mut self) {
        self.entries.retain(Option::is_some);
        self.restart();
    }

    #[inline(always)]
    fn restart(&mut self) {
        self.first = 0;
        if self.is_indexed {
            self.blank_indexes();
        }
    }

    /// Those that were used keep their memory for next time.
    #[cold]
    fn blank_indexes(&mut self) {
        self.indexes.retain(|index| !index.is_blank());
        self.indexes.iter_mut().for_each(Index::blank);
        (self.is_indexed, self.names) = (false, None);
    }
}
