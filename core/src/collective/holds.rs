//! Counts the teams that each guest is in, so that it is known when one is no longer needed.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use canele_base::Rank;
use parking_lot::Mutex;

/// A process's counts. They cost nothing until it has a guest.
#[derive(Debug, Default)]
pub(crate) struct Holds {
    first_guest: OnceLock<Rank>,
    counts: Mutex<HashMap<Rank, usize>>,
}

/// Keeps some guests from being dismissed, until it is dropped.
#[derive(Debug, Default)]
pub struct Hold(Option<(Arc<Holds>, Box<[Rank]>)>);

impl Holds {
    /// Begins to count the ranks from `first_guest` on.
    pub fn begin(&self, first_guest: Rank) {
        self.first_guest.get_or_init(|| first_guest);
    }

    /// Holds the guests among `ranks`.
    pub fn hold(self: &Arc<Self>, ranks: impl Iterator<Item = Rank>) -> Hold {
        Hold(self.first_guest.get().map(|first| {
            let (guests, mut counts) =
                (ranks.filter(|rank| rank >= first).collect::<Box<_>>(), self.counts.lock());
            guests.iter().for_each(|&guest| *counts.entry(guest).or_default() += 1);
            (self.clone(), guests)
        }))
    }

    pub fn is_held(&self, guest: Rank) -> bool {
        self.counts.lock().contains_key(&guest)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let Some((holds, guests)) = &self.0 else { return };
        let mut counts = holds.counts.lock();
        for guest in guests {
            match counts.get_mut(guest) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = counts.remove(guest),
            }
        }
    }
}
