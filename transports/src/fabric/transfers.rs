//! Runs of memory that the adapter reads and writes where they lie.
//!
//! Unless the adapter has a way of its own, an expectation is a receive with a tag that no other has. Without
//! tags it is exposed memory, and a frame says when that has been written.

use std::io;

use canele_base::{Rank, Region};

use super::adapter::{Deliveries, Exposed, Rdma, Snag, Ticket};
use super::port::{Operation, Port};
use super::wire::{DELIVERED, encode_target};
use crate::link::copy;
use crate::{Declined, Header, Target, Token};

pub(super) struct Transfer {
    peer: Rank,
    token: Token,
    len: usize,
    role: Role,
}

enum Role {
    /// The adapter tells the length. A tagged one takes one of its receives.
    Receive {
        is_tagged: bool,
    },
    /// An empty region is not exposed.
    Exposure(Option<Exposed>),
    Send,
    /// A notice is to follow it.
    Write(Target),
}

/// The news of a write, while it waits for room. The transfer ends only when it has some.
pub(super) struct Notice {
    peer: Rank,
    token: Token,
    len: usize,
    target: Target,
}

impl Port {
    /// # Safety
    /// As for [`Direct::expect`](crate::Direct::expect).
    pub unsafe fn expect(
        &mut self,
        peer: Rank,
        regions: &[Region],
        token: Token,
    ) -> Result<Target, Declined> {
        let (ticket, key) = (self.next_ticket(), self.operations.vacant_key());
        let region = regions[0];
        let (target, role) = if self.adapter.deliveries().is_some() {
            self.reach(peer).ok_or(Declined::Busy)?;
            // SAFETY: the caller vouches for the regions.
            let outcome = unsafe { self.deliveries().expect(peer, regions, ticket) };
            (self.judge(Some(peer), outcome)?, Role::Receive { is_tagged: false })
        } else if self.abilities.tag_bits > 0 {
            let is_full = self.inbox.slots() + self.expectations >= self.abilities.receives;
            if is_full || u64::from(ticket) > self.last_tag() {
                return Err(Declined::Busy);
            }
            // No other receive has this ticket, and it is not 0.
            let tag = self.tag(self.setup.keys, ticket.into());
            // SAFETY: the caller vouches for the region.
            let outcome = unsafe { self.adapter.receive(tag, region, ticket) };
            self.judge(None, outcome)?;
            self.expectations += 1;
            (Target { key: tag, address: 0 }, Role::Receive { is_tagged: true })
        } else {
            // SAFETY: the caller vouches for the region until the transfer ends, which conceals it.
            let outcome = (region.len > 0).then(|| unsafe { self.rdma().expose(region) }).transpose();
            let exposed = self.judge(None, outcome)?;
            let nowhere = Target { key: u64::MAX, address: key as u64 };
            let target = exposed.as_ref().map_or(nowhere, |exposed| exposed.target);
            self.exposures.insert((peer, encode_target(target)), key);
            (target, Role::Exposure(exposed))
        };
        self.operations.insert(Operation::Transfer(Transfer {
            peer,
            token,
            len: Region::total(regions),
            role,
        }));
        Ok(target)
    }

    /// # Safety
    /// As for [`Direct::deliver`](crate::Direct::deliver).
    pub unsafe fn deliver(
        &mut self,
        peer: Rank,
        from: &[Region],
        to: Target,
        token: Token,
    ) -> Result<(), Declined> {
        let transfer = Transfer { peer, token, len: Region::total(from), role: Role::Send };
        // SAFETY: the caller vouches for the regions, and the peer has made the target ready.
        unsafe {
            if self.adapter.deliveries().is_some() {
                self.start(transfer, |port, ticket| port.deliveries().deliver(peer, from, to, ticket))
            } else if self.abilities.tag_bits > 0 {
                self.start(transfer, |port, ticket| port.adapter.send(peer, to.key, from[0], ticket))
            } else {
                let transfer = Transfer { role: Role::Write(to), ..transfer };
                self.start_write(transfer, |port, ticket| port.rdma().write(peer, from[0], to, ticket))
            }
        }
    }

    fn deliveries(&mut self) -> &mut dyn Deliveries {
        self.adapter.deliveries().expect("the adapter makes deliveries")
    }

    fn rdma(&mut self) -> &mut dyn Rdma {
        self.adapter.rdma().expect("the adapter has remote writes")
    }

    /// Libraries differ over empty writes, so none is asked for one.
    fn start_write(
        &mut self,
        transfer: Transfer,
        begin: impl FnOnce(&mut Self, Ticket) -> Result<(), Snag>,
    ) -> Result<(), Declined> {
        if transfer.len > 0 {
            return self.start(transfer, begin);
        }
        self.end(transfer);
        Ok(())
    }

    fn start(
        &mut self,
        transfer: Transfer,
        begin: impl FnOnce(&mut Self, Ticket) -> Result<(), Snag>,
    ) -> Result<(), Declined> {
        if transfer.len > self.abilities.longest {
            return Err(Declined::Refused);
        }
        self.reach(transfer.peer).ok_or(Declined::Busy)?;
        self.peers[transfer.peer as usize].is_in_touch = true;
        let outcome = begin(self, self.next_ticket());
        self.judge(Some(transfer.peer), outcome)?;
        self.operations.insert(Operation::Transfer(transfer));
        Ok(())
    }

    /// A failure is left to a poll.
    fn judge<T>(&mut self, peer: Option<Rank>, outcome: Result<T, Snag>) -> Result<T, Declined> {
        outcome.map_err(|snag| {
            match (snag, peer) {
                (Snag::Refused, _) => return Declined::Refused,
                (Snag::Busy, _) => {}
                (Snag::Failed(cause), Some(peer)) => self.lose(peer, cause),
                (Snag::Failed(cause), None) => self.break_down(cause),
            }
            Declined::Busy
        })
    }

    pub fn complete_transfer(&mut self, mut transfer: Transfer, outcome: io::Result<usize>) {
        self.expectations -= usize::from(matches!(transfer.role, Role::Receive { is_tagged: true }));
        match outcome {
            Ok(len) if matches!(transfer.role, Role::Receive { .. }) => transfer.len = len,
            Ok(_) => {}
            Err(cause) => return self.lose(transfer.peer, cause),
        }
        // Answers to probes may be queued behind long transfers.
        self.peers[transfer.peer as usize].silence = 0;
        self.end(transfer);
    }

    /// Handles the news that `source` has written `len` bytes to `target`.
    pub fn complete_exposure(&mut self, source: Rank, target: [u8; 16], len: usize) {
        let Some(&key) = self.exposures.get(&(source, target)) else { return };
        if matches!(&self.operations[key], Operation::Transfer(transfer) if len <= transfer.len)
            && let Operation::Transfer(transfer) = self.operations.remove(key)
        {
            self.exposures.remove(&(source, target));
            self.end(Transfer { len, ..transfer });
        }
    }

    fn end(&mut self, Transfer { peer, token, len, role }: Transfer) {
        match role {
            Role::Write(target) => return self.notices.push_back(Notice { peer, token, len, target }),
            Role::Exposure(Some(exposed)) => self.rdma().conceal(exposed),
            _ => {}
        }
        self.ended.push((token, len));
    }

    pub fn give_notices(&mut self) {
        let mut notices = std::mem::take(&mut self.notices);
        notices.retain(|&Notice { peer, token, len, target }| {
            let (header, payload) =
                (Header { kind: DELIVERED, narrow: 0, wide: len as u64 }, encode_target(target));
            let has_room = self.append(peer, header, payload.len(), &mut |room| copy(&payload, room));
            self.ended.extend(has_room.then_some((token, len)));
            !has_room
        });
        self.notices = notices;
    }
}
