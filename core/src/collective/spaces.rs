//! The tag spaces in use in this process, and how a team agrees on a fresh one.
//!
//! Spaces come in pairs: the even one for a program's own messages, the odd one for collectives.
//! Each member draws a ticket from a counter that only grows, and the highest names the pair. Then
//! each claims that pair, which may fail if another thread is doing the same on another team; all
//! try again unless all succeeded. Nobody waits while holding a claim that others need, so there is
//! no deadlock. A freed pair comes round again only after 2³¹ tickets.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use canele_base::Result;
use parking_lot::Mutex;

use crate::message::Envelope;

#[derive(Debug, Default)]
struct Ledger {
    next_ticket: u64,
    claimed: HashSet<u32>,
}

/// A pair of spaces that no other team of this process has. Dropping it frees them.
#[derive(Debug)]
pub(super) struct Spaces {
    first: u32,
    ledger: Arc<Mutex<Ledger>>,
}

impl Spaces {
    /// The pair of the team of all processes.
    pub fn of_world() -> Self {
        let ledger = Ledger { next_ticket: 1, claimed: [0, Envelope::RESERVED_SPACE & !1].into() };
        Self { first: 0, ledger: Arc::new(Mutex::new(ledger)) }
    }

    #[inline]
    pub fn point_to_point(&self) -> u32 {
        self.first
    }

    #[inline]
    pub fn collective(&self) -> u32 {
        self.first + 1
    }

    /// A fresh pair for a team of this process alone.
    pub fn private(&self) -> Self {
        loop {
            if let Some(spaces) = self.claim(self.draw()) {
                return spaces;
            }
        }
    }

    /// A fresh pair, the same at every member. `highest` is an allreduce over this pair's team.
    pub fn agree(&self, mut highest: impl FnMut(u64) -> Result<u64>) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        hasher.write_u32(self.first);
        let mut leap = 0;
        loop {
            let claim = self.claim(highest(self.draw() + leap)?);
            if let (0, Some(spaces)) = (highest(claim.is_none().into())?, claim) {
                return Ok(spaces);
            }
            // Teams that collided leap by different amounts, lest they collide for ever.
            hasher.write_u8(0);
            leap = hasher.finish() % 64;
        }
    }

    fn draw(&self) -> u64 {
        let mut ledger = self.ledger.lock();
        ledger.next_ticket += 1;
        ledger.next_ticket - 1
    }

    fn claim(&self, ticket: u64) -> Option<Self> {
        let mut ledger = self.ledger.lock();
        ledger.next_ticket = ledger.next_ticket.max(ticket + 1);
        let first = (ticket as u32).wrapping_mul(2);
        ledger.claimed.insert(first).then(|| Self { first, ledger: self.ledger.clone() })
    }
}

impl Drop for Spaces {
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
        world.ledger.lock().next_ticket = (1 << 31) - 1;
        assert_eq!((kept.first, world.private().first), (2, freed));
    }

    #[test]
    fn a_pair_that_another_member_cannot_claim_is_given_up() {
        let world = Spaces::of_world();
        // The other member's ticket and verdict, twice over.
        let mut theirs = [100, 1, 200, 0].into_iter();
        let agreed = world.agree(|mine| Ok(mine.max(theirs.next().unwrap()))).unwrap();
        assert_eq!(agreed.first, 400);
        assert!(world.claim(100).is_some());
    }

    #[test]
    fn a_pair_that_another_thread_claimed_meanwhile_is_not_shared() {
        let world = Spaces::of_world();
        let taken = world.claim(100).unwrap();
        let mut theirs = [100, 0, 0, 0].into_iter();
        let agreed =
            world.agree(|mine| Ok(theirs.next().filter(|&ticket| ticket > 0).unwrap_or(mine))).unwrap();
        assert_ne!(agreed.first, taken.first);
    }
}
