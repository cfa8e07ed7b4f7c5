//! What the rails' polls bring: the caller's packets, which pass through, and news of stripes.

use std::collections::HashMap;
use std::time::Duration;

use canele_base::{Error, ErrorKind, Rank};
use slab::Slab;

use super::stripes::{self, PART, PLAN, Regions, Role, Stripes, Transfer};
use crate::simulated::Clock;
use crate::{Appetite, Header, Packet, Span, Taker, Token};

#[derive(Default)]
pub(super) struct Ledger {
    /// A key is also the token of the transfer's stripe on each rail.
    pub transfers: Slab<Transfer>,
    /// What peers expect of us and we have not begun, by their keys.
    pub plans: HashMap<(Rank, u32), Stripes>,
    /// The transfers whose stripes have all ended.
    pub ended: Vec<usize>,
    pub failure: Option<Error>,
}

impl Ledger {
    /// Notes that `len` more bytes of a stripe have moved, and when it ended if they were its last.
    pub fn advance(&mut self, key: usize, rail: usize, len: usize, end: Option<Duration>) {
        let transfer = &mut self.transfers[key];
        let stripe = transfer.stripe(rail).expect("the rail has a stripe");
        (stripe.moved, stripe.end) = (stripe.moved + len, end);
        if transfer.stripes.iter().all(|stripe| stripe.end.is_some()) {
            self.ended.push(key);
        }
    }
}

/// Stands between one rail and the caller's taker.
pub(super) struct Arrivals<'a> {
    pub rail: usize,
    /// How many there are.
    pub rails: usize,
    pub ledger: &'a mut Ledger,
    pub clock: &'a Clock,
    pub taker: &'a mut dyn Taker,
}

impl Arrivals<'_> {
    /// Where a part of `len` bytes belongs, if it is one that we wait for.
    fn room(&mut self, source: Rank, header: Header, len: usize) -> Option<Regions> {
        let transfer = self.ledger.transfers.get_mut(header.narrow as usize)?;
        let is_theirs = transfer.peer == source && matches!(transfer.role, Role::Intake { .. });
        let stripe = transfer.stripe(self.rail)?;
        let rest = stripe.rest();
        let is_awaited = is_theirs && stripe.target.is_none() && stripe.end.is_none() && len <= rest.len();
        is_awaited.then(|| stripes::slice(&transfer.regions, rest.start..rest.start + len))
    }

    #[cold]
    fn refuse(&mut self, source: Rank, what: &str) {
        let message = format!("rank {source} sent {what}; run the same version of Canelé on every machine");
        self.ledger.failure.get_or_insert(Error::new(ErrorKind::Peer, message));
    }

    fn take_part(&mut self, Packet { source, header, payload }: Packet<'_>) {
        let Some(room) = self.room(source, header, payload.len()) else {
            return self.refuse(source, "bytes that nothing expects");
        };
        let mut rest = payload;
        for region in room.iter().filter(|region| region.len > 0) {
            let bytes = rest.split_off(..region.len).expect("the room is as long as the payload");
            // SAFETY: the region is host memory that was opened to this transfer, which has not ended.
            unsafe { (region.address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        self.placed(source, header, payload.len());
    }
}

// SAFETY: a place is the taker's own, or part of a transfer that cannot end before it is filled.
unsafe impl Taker for Arrivals<'_> {
    fn take(&mut self, packet: Packet<'_>) -> Appetite {
        let Packet { source, header, payload } = packet;
        match header.kind {
            PLAN => match stripes::decode(payload, self.rails) {
                Some(plan) => _ = self.ledger.plans.insert((source, header.narrow), plan),
                None => self.refuse(source, "a plan that does not fit our rails"),
            },
            PART => self.take_part(packet),
            _ => return self.taker.take(packet),
        }
        Appetite::More
    }

    fn place(&mut self, source: Rank, header: Header, len: usize) -> Option<Span> {
        match header.kind {
            PLAN => None,
            PART => match self.room(source, header, len)?[..] {
                [only] => Some(Span { address: only.address, len }),
                _ => None,
            },
            _ => self.taker.place(source, header, len),
        }
    }

    fn placed(&mut self, source: Rank, header: Header, len: usize) {
        if header.kind == PART {
            let end = (header.wide == 1).then(|| (self.clock)());
            self.ledger.advance(header.narrow as usize, self.rail, len, end);
        } else {
            self.taker.placed(source, header, len);
        }
    }

    fn ended(&mut self, token: Token, len: usize) {
        self.ledger.advance(token as usize, self.rail, len, Some((self.clock)()));
    }
}
