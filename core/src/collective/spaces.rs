//! The tag spaces in use in this process, and how a team agrees on a fresh one.
//!
//! Spaces come in pairs: the even one for a program's own messages, the odd one for collectives.
//! Each member draws a ticket from a counter that only grows, claims the pair that it names, and bids
//! it. If all bid the same, as they do unless their histories differ, that is the pair. If not, each
//! claims the highest bid's instead, or a still higher one if another thread or task has that, and all
//! bid again. Nobody waits for a claim, so there is no deadlock. A freed pair comes round again only
//! after 2³¹ tickets.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;

use super::holds::Holds;
use crate::message::Envelope;

#[derive(Debug, Default)]
struct Ledger {
    next_ticket: u64,
    claimed: HashSet<u32>,
    holds: Arc<Holds>,
}

/// A pair of spaces that no other team of this process has. Dropping the last copy frees them.
#[derive(Clone, Debug)]
pub struct Spaces {
    first: u32,
    claim: Arc<Claim>,
}

#[derive(Debug)]
struct Claim {
    first: u32,
    ledger: Arc<Mutex<Ledger>>,
}

/// One process's part in agreeing on a fresh pair. In each round all bid their ticket.
pub(super) struct Bargain {
    pub ticket: u64,
    /// The ticket's pair.
    spaces: Spaces,
    hasher: DefaultHasher,
}

impl Bargain {
    /// `any` is a pair of this process. `salt` tells apart the bargains that start from it at once.
    pub fn new(any: &Spaces, salt: u64) -> Self {
        let mut hasher = DefaultHasher::new();
        (any.first, salt).hash(&mut hasher);
        let (ticket, spaces) = any.draw(0);
        Self { ticket, spaces, hasher }
    }

    /// Ends a round, and gives the pair if all have it.
    pub fn hear(&mut self, lowest: u64, highest: u64) -> Option<Spaces> {
        if self.ticket != highest {
            (self.ticket, self.spaces) = match self.spaces.claim(highest) {
                Some(spaces) => (highest, spaces),
                None => {
                    // Bargains that collided leap by different amounts, lest they collide for ever.
                    self.hasher.write_u8(0);
                    self.spaces.draw(self.hasher.finish() % 64)
                }
            };
        }
        (lowest == highest).then(|| self.spaces.clone())
    }
}

impl Spaces {
    /// The pair of the team of all processes.
    pub(super) fn of_world() -> Self {
        let ledger = Ledger {
            next_ticket: 1,
            claimed: [0, Envelope::RESERVED_SPACE & !1].into(),
            holds: Arc::default(),
        };
        Self { first: 0, claim: Arc::new(Claim { first: 0, ledger: Arc::new(Mutex::new(ledger)) }) }
    }

    #[inline]
    pub(super) fn point_to_point(&self) -> u32 {
        self.first
    }

    #[inline]
    pub(super) fn collective(&self) -> u32 {
        self.first + 1
    }

    /// What this process's teams hold.
    pub(super) fn holds(&self) -> Arc<Holds> {
        self.claim.ledger.lock().holds.clone()
    }

    /// A fresh pair for a team of this process alone.
    pub(super) fn private(&self) -> Self {
        self.draw(0).1
    }

    /// Skips so many tickets, and gives the next whose pair is free, with that pair.
    fn draw(&self, leap: u64) -> (u64, Self) {
        loop {
            let ticket = self.claim.ledger.lock().next_ticket + leap;
            if let Some(spaces) = self.claim(ticket) {
                return (ticket, spaces);
            }
        }
    }

    fn claim(&self, ticket: u64) -> Option<Self> {
        let mut ledger = self.claim.ledger.lock();
        ledger.next_ticket = ledger.next_ticket.max(ticket + 1);
        let first = (ticket as u32).wrapping_mul(2);
        let claim = || Arc::new(Claim { first, ledger: self.claim.ledger.clone() });
        ledger.claimed.insert(first).then(|| Self { first, claim: claim() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.ledger.lock().claimed.remove(&self.first);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tickets_that_wrap_round_skip_the_spaces_in_use() {
        let world = Spaces::of_world();
        let (kept, freed) = (world.private(), world.private().first);
        world.claim.ledger.lock().next_ticket = (1 << 31) - 1;
        assert_eq!((kept.first, world.private().first), (2, freed));
    }

    #[test]
    fn a_lower_bid_is_given_up_for_the_highest() {
        let world = Spaces::of_world();
        let mut bargain = Bargain::new(&world, 0);
        assert!(bargain.hear(1, 100).is_none() && world.claim(1).is_some());
        assert_eq!((bargain.ticket, bargain.hear(100, 100).unwrap().first), (100, 200));
    }

    #[test]
    fn bargains_that_want_each_other_s_pairs_end_with_different_ones() {
        let processes = [(); 2].map(|()| Spaces::of_world());
        // The two processes start them in opposite orders.
        let mut here: Vec<_> = (0..200).map(|salt| Bargain::new(&processes[0], salt)).collect();
        let mut there: Vec<_> = (0..200).rev().map(|salt| Bargain::new(&processes[1], salt)).collect();
        there.reverse();
        let mut agreed = HashSet::new();
        for _round in 0..20 {
            for (a, b) in here.iter_mut().zip(&mut there) {
                let (lowest, highest) = (a.ticket.min(b.ticket), a.ticket.max(b.ticket));
                let [a, b] = [a, b].map(|bargain| bargain.hear(lowest, highest).map(|spaces| spaces.first));
                assert_eq!(a, b);
                agreed.extend(a);
            }
        }
        assert_eq!(agreed.len(), 200);
    }
}
