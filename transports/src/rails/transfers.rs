//! Long transfers, from their start to their end.
//!
//! A rail cannot take back what it has begun, so only the first stripe can decline a transfer. If a later one is
//! declined, a receiver takes it as packets, and a busy sender tries again. Failing that, the transfer ends short.

use canele_base::{Backing, Rank, Region};

use super::Rails;
use super::gauge::Gauge;
use super::stripes::{self, PART, PLAN, Role, Stripe, Stripes, Transfer, has_device, slice};
use crate::{Declined, Direct, Header, Taker, Target, Token};

/// How many steps each lane takes in a poll. They go in turn, so that no rail waits for another's whole stripe.
const ROUNDS: usize = 4;

impl Direct for Rails {
    fn takes_devices(&self) -> bool {
        self.abilities.takes_devices
    }

    fn takes_host(&self) -> bool {
        self.abilities.takes_host
    }

    fn longest(&self) -> usize {
        self.abilities.longest
    }

    fn span_limit(&self) -> usize {
        self.abilities.span_limit
    }

    unsafe fn expect(&mut self, peer: Rank, regions: &[Region], token: Token) -> Result<Target, Declined> {
        self.judge(regions)?;
        let (key, count) = (self.ledger.transfers.vacant_key(), self.links.len());
        let (began, mut stripes) = (self.now(), Stripes::new());
        for (rail, range) in
            self.gauges.entry(peer).or_insert_with(|| Gauge::new(count)).split(Region::total(regions))
        {
            let room = slice(regions, range.clone());
            // SAFETY: the caller vouches for the regions until every stripe has ended.
            let outcome =
                self.links[rail].direct().map(|rail| unsafe { rail.expect(peer, &room, key as Token) });
            match outcome.transpose() {
                Ok(target) => stripes.push(Stripe::new(rail, range, target)),
                Err(declined) if stripes.is_empty() => return Err(declined),
                Err(_) if !has_device(&room) => stripes.push(Stripe::new(rail, range, None)),
                Err(Declined::Busy) => break,
                Err(Declined::Refused) => {
                    self.refused = Some(room[0].backing);
                    break;
                }
            }
        }
        let role = Role::Intake { began };
        self.ledger.transfers.insert(Transfer { peer, token, role, regions: regions.into(), stripes });
        self.unannounced.push_back(key);
        self.announce();
        Ok(Target { key: key as u64, address: 0 })
    }

    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        token: Token,
    ) -> Result<(), Declined> {
        let (theirs, key) = (to.key as u32, self.ledger.transfers.vacant_key());
        let stripes = self.ledger.plans.get(&(peer, theirs)).ok_or(Declined::Busy)?.clone();
        self.judge(regions)?;
        let first = &stripes[0];
        if let Some(target) = first.target {
            let rail = self.links[first.rail].direct().expect("the peer has the same rails");
            // SAFETY: the caller vouches for the regions until every stripe has ended.
            unsafe { rail.deliver(peer, &slice(regions, first.range.clone()), target, key as Token) }?;
        }
        self.ledger.plans.remove(&(peer, theirs));
        for stripe in stripes.iter().skip(usize::from(first.target.is_some())) {
            self.lanes.entry((peer, stripe.rail)).or_default().push_back(key);
        }
        let role = Role::Delivery { theirs };
        self.ledger.transfers.insert(Transfer { peer, token, role, regions: regions.into(), stripes });
        self.feed(self.is_crowded);
        Ok(())
    }
}

impl Rails {
    fn judge(&mut self, regions: &[Region]) -> Result<(), Declined> {
        let was_refused =
            self.refused.take_if(|backing| regions[0].len > 0 && regions[0].backing == *backing);
        let is_unfit = has_device(regions) && !self.abilities.takes_devices;
        if was_refused.is_some() || is_unfit { Err(Declined::Refused) } else { Ok(()) }
    }

    /// Sends the plans that there is room for.
    #[inline]
    pub(super) fn announce(&mut self) {
        if self.unannounced.is_empty() {
            return;
        }
        self.unannounced.retain(|&key| {
            let Transfer { peer, stripes, .. } = &self.ledger.transfers[key];
            let header = Header { kind: PLAN, narrow: key as u32, wide: 0 };
            !self.links[0].send_bytes(*peer, header, bytemuck::cast_slice(&stripes::encode(stripes)))
        });
    }

    /// Gives the rails some of what waits for them, and tells whether any took it.
    pub(super) fn feed(&mut self, spares_first: bool) -> bool {
        if self.lanes.is_empty() {
            return false;
        }
        let mut lanes = std::mem::take(&mut self.lanes);
        let (mut open, mut any): (Vec<_>, _) = (lanes.iter_mut().collect(), false);
        for _ in 0..ROUNDS {
            open.retain_mut(|((_, rail), lane)| {
                let Some(&key) = lane.front().filter(|_| *rail > 0 || !spares_first) else { return false };
                let Some(is_all) = self.step(key, *rail) else { return false };
                if is_all {
                    lane.pop_front();
                }
                any = true;
                true
            });
        }
        lanes.retain(|_, lane| !lane.is_empty());
        self.lanes = lanes;
        if any {
            self.links.iter_mut().for_each(|link| link.flush());
        }
        any
    }

    /// Gives a rail more of a delivery's stripe, if it has room, and tells whether that was all.
    fn step(&mut self, key: usize, rail: usize) -> Option<bool> {
        let (transfer, link) = (&mut self.ledger.transfers[key], &mut self.links[rail]);
        let (peer, Role::Delivery { theirs }) = (transfer.peer, transfer.role) else {
            unreachable!("only deliveries wait in lanes")
        };
        let stripe = transfer.stripe(rail).expect("the rail has a stripe");
        let (target, rest) = (stripe.target, stripe.rest());
        let rest = slice(&transfer.regions, rest);
        let outcome = match target {
            Some(target) => {
                let direct = link.direct().expect("the peer has the same rails");
                // SAFETY: the regions are the delivery's until every stripe has ended.
                unsafe { direct.deliver(peer, &rest, target, key as Token) }.map(|()| true)
            }
            None if has_device(&rest) => Err(Declined::Refused),
            None => {
                let len = rest[0].len.min(self.packets[rail]);
                let (start, is_last) = (rest[0].address as *const u8, len == Region::total(&rest));
                // SAFETY: likewise, and they are host memory.
                let bytes = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } };
                let header = Header { kind: PART, narrow: theirs, wide: is_last.into() };
                link.send_bytes(peer, header, bytes).then_some(())?;
                self.ledger.advance(key, rail, len, is_last.then(|| (self.clock)()));
                Ok(is_last)
            }
        };
        match outcome {
            Ok(is_all) => Some(is_all),
            Err(Declined::Refused) if rest[0].len > 0 => {
                // Nothing stands in for a pool, and a stripe of packets tells nothing of the memory.
                if target.is_some() && !matches!(rest[0].backing, Backing::Pool { .. }) {
                    self.refused = Some(rest[0].backing);
                }
                self.withhold(key, rail);
                Some(false)
            }
            Err(_) => None,
        }
    }

    /// Empties a stripe whose memory its rail cannot take. It is still delivered, to end what the peer expects.
    #[cold]
    fn withhold(&mut self, key: usize, rail: usize) {
        // The bytes after it would not count, so they are dropped too.
        let transfer = &mut self.ledger.transfers[key];
        let start = transfer.stripe(rail).expect("the rail has a stripe").range.start;
        transfer.regions = slice(&transfer.regions, 0..start);
    }

    /// Tells the caller of the transfers that have ended, and learns from their times.
    pub(super) fn report_ends(&mut self, taker: &mut dyn Taker) -> bool {
        let any = !self.ledger.ended.is_empty();
        for key in self.ledger.ended.drain(..) {
            let transfer = self.ledger.transfers.remove(key);
            if let (Role::Intake { began }, true) = (transfer.role, self.is_balanced) {
                self.gauges.get_mut(&transfer.peer).expect("it was split").sample(began, &transfer.stripes);
            }
            taker.ended(transfer.token, transfer.moved());
        }
        any
    }
}
