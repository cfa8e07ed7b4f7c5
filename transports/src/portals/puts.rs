//! Puts, from their start until the peer has taken them.
//!
//! Each asks for an answer. One that finds the peer's portal disabled has left no byte there, so it is made again
//! after a pause. The link restores the order, and gives up a peer that refuses for ever as one that is silent.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::shim::{Event, Kind, Lane, Parcel, Port};
use crate::fabric::adapter::{Completion, Snag, Ticket};

/// How many the library may have at once. It bounds their events.
pub(super) const MOST: usize = 256;
/// It doubles with each refusal.
const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
struct Put {
    parcel: Parcel,
    ticket: Ticket,
    pause: Duration,
}

#[derive(Default)]
pub(super) struct Puts {
    /// Each attempt has a new id, since one that has ended may have another event to come.
    flying: HashMap<u64, Put>,
    last_id: u64,
    /// Each with the time of its next attempt. They take no room from puts to other peers.
    refused: Vec<(Instant, Put)>,
    pub refusals: u64,
}

impl Puts {
    /// # Safety
    /// The parcel's region must be valid and unchanged until the completion.
    pub unsafe fn begin(&mut self, port: &mut Port, parcel: Parcel, ticket: Ticket) -> Result<(), Snag> {
        self.attempt(port, Put { parcel, ticket, pause: FIRST_PAUSE })
    }

    fn attempt(&mut self, port: &mut Port, put: Put) -> Result<(), Snag> {
        if self.flying.len() >= MOST {
            return Err(Snag::Busy);
        }
        self.last_id += 1;
        // SAFETY: the caller of `begin` vouches for the region, and the completion has not been given.
        unsafe { port.put(&put.parcel, self.last_id) }.map_err(|failure| failure.snag("PtlPut"))?;
        self.flying.insert(self.last_id, put);
        Ok(())
    }

    /// Takes note of an event of a put, which may end it.
    pub fn note(&mut self, event: Event) -> Option<Completion> {
        let outcome = event.status.result();
        if event.kind == Kind::Sent && outcome.is_ok() {
            return None;
        }
        let Put { parcel, ticket, pause } = self.flying.remove(&event.id)?;
        if outcome.is_err_and(|failure| failure.name == c"PTL_NI_PT_DISABLED") && parcel.lane == Lane::Packets
        {
            self.refusals += 1;
            self.refused
                .push((Instant::now() + pause, Put { parcel, ticket, pause: LONGEST_PAUSE.min(2 * pause) }));
            return None;
        }
        Some(Completion {
            ticket,
            outcome: outcome.map(|()| parcel.region.len).map_err(|failure| failure.of("a put")),
        })
    }

    /// Makes again those whose pause is over.
    #[inline]
    pub fn repeat(&mut self, port: &mut Port, completions: &mut Vec<Completion>) {
        if self.refused.is_empty() {
            return;
        }
        let now = Instant::now();
        let due: Vec<_> = self.refused.extract_if(.., |(time, _)| *time <= now).collect();
        for (time, put) in due {
            match self.attempt(port, put) {
                Ok(()) => {}
                Err(Snag::Failed(cause)) => {
                    completions.push(Completion { ticket: put.ticket, outcome: Err(cause) })
                }
                Err(_) => self.refused.push((time, put)),
            }
        }
    }

    /// Whether the library has none.
    pub fn is_idle(&self) -> bool {
        self.flying.is_empty()
    }
}
