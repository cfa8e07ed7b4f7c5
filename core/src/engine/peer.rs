//! What is kept for each other rank, and the credits that bound its unexpected messages.
//!
//! An eager message costs its sender credit, which the receiver owes back once a receive has taken the
//! message. Without credit a message is offered instead, and its bytes stay with the sender.

use canele_base::{Rank, Result};
use canele_transports::{Costs, Direct, Limits, Links};

use super::outbox::Outbox;
use super::wire::Control;
use super::{Engine, State};
use crate::message::Request;
use crate::route::{self, Form, Route, Way};
use crate::tuning::Tuning;

/// Unless `CANELE_EAGER_LIMIT` is set. Careless programs count on such sends not waiting, whatever their memory.
const EAGER_LIMIT: usize = 16 << 10;

pub(super) struct Peer {
    /// Shorter messages may be eager. It is 0 until the link is connected.
    pub eager_below: usize,
    /// The longest that may be, by its [`Form`] in host memory.
    pub eager_on_host: [u32; 3],
    pub credit: usize,
    pub owed: usize,
    /// Whether messages wait in the outbox, which no later one may overtake.
    pub is_held: bool,
    /// Our rendezvous to it that have not ended, and the way in which it last asked for one.
    pub offers: usize,
    pub last_asked: Way,
    /// The receive that keeps the head of its latest offer.
    pub head_for: Option<Request>,
    /// The most spans in a copy between the two memories, while a driver may make one.
    pub span_limit: Option<usize>,
    pub is_by_network: bool,
    /// Present if that network takes memory where it lies.
    pub fabric: Option<Fabric>,
    /// The pieces that are expected of it, and the blocks that its pieces hold in each role.
    pub expected: u8,
    pub blocks: [u8; 2],
    pub is_bulk_tried: bool,
    /// Whether it is a guest that has gone, and so is not to be called only to be repaid.
    has_left: bool,
    pub limits: Limits,
    pub costs: Costs,
    pub outbox: Option<Box<Outbox>>,
}

/// What a fabric may be given.
#[derive(Clone, Copy)]
pub(super) struct Fabric {
    pub takes_host: bool,
    pub takes_devices: bool,
    pub span_limit: u16,
    pub packets_up_to: u32,
}

impl Fabric {
    fn of(direct: &dyn Direct) -> Self {
        let span_limit = direct.span_limit().try_into().unwrap_or(u16::MAX);
        let packets_up_to = direct.packets_up_to().try_into().unwrap_or(u32::MAX);
        Self {
            takes_host: direct.takes_host(),
            takes_devices: direct.takes_devices(),
            span_limit,
            packets_up_to,
        }
    }
}

impl Peer {
    /// Whether a rendezvous goes in a fabric's pieces, and not in packets.
    pub fn takes_pieces(&self, len: usize, route: Route) -> bool {
        self.fabric
            .is_some_and(|fabric| len > fabric.packets_up_to as usize || !matches!(route, Route::Copy(_)))
    }

    pub fn new(rank: Rank, credit: usize, links: &mut Links, tuning: &Tuning) -> Self {
        Self {
            eager_below: 0,
            eager_on_host: [0; 3],
            credit,
            owed: 0,
            is_held: false,
            offers: 0,
            is_bulk_tried: false,
            has_left: false,
            head_for: None,
            span_limit: links.bulk(rank).map(|bulk| bulk.span_limit()),
            is_by_network: links.is_by_network(rank),
            fabric: links.link(rank).direct().map(|direct| Fabric::of(direct)),
            expected: 0,
            blocks: [0; 2],
            last_asked: Route::Short.into(),
            limits: Limits::default(),
            costs: tuning.costs(links.link(rank), rank),
            outbox: None,
        }
    }

    /// Makes whatever is sent to it next ask the link first.
    pub fn hang_up(&mut self) {
        (self.eager_below, self.has_left) = (0, true);
    }

    /// Forgets the accounts of a connection that has closed.
    pub fn start_afresh(&mut self, credit: usize) {
        (self.credit, self.owed, self.offers, self.head_for) = (credit, 0, 0, None);
    }
}

/// The credit for each peer in a job of `size` ranks: together 32 MiB, while that leaves each enough.
pub(super) fn window(size: u32) -> usize {
    ((32 << 20) / size as usize).clamp(256 << 10, 8 << 20)
}

/// The credit that an eager message takes: about what it occupies while it is unexpected.
#[inline(always)]
pub(super) fn cost(len: usize) -> usize {
    len + 96
}

/// Each poll takes a packet at least, and no link holds more than this many.
const POLLS_FOR_CREDIT: usize = 256;

impl Engine {
    /// For a rank that has no core of its own, which each step of a rendezvous would have to wait for.
    pub(crate) fn prefer_eager(&mut self) {
        self.state.is_crowded = true;
    }

    /// Reads what has arrived until `rank` has returned enough credit for `cost`, and tells whether it has.
    /// A process that only sends small messages never polls otherwise.
    #[cold]
    pub(super) fn find_credit(&mut self, rank: Rank, cost: usize) -> Result<bool> {
        let Self { links, state, .. } = self;
        for _ in 0..POLLS_FOR_CREDIT {
            if !links.poll_into(state)? {
                break;
            }
            if cost <= state.peers[rank as usize].credit {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Opens the link to `rank`, if that has not been done.
    #[inline]
    pub(super) fn connect(&mut self, rank: Rank) -> Result<()> {
        let peer = &mut self.state.peers[rank as usize];
        if peer.eager_below == 0 {
            peer.limits = self.links.link(rank).connect(rank)?;
            peer.has_left = false;
            let limit = self.state.settings.eager_limit.map(|limit| limit as usize);
            peer.eager_below = peer.limits.packet.min(limit.unwrap_or(EAGER_LIMIT)) + 1;
            // A profile only raises the limit, and not so far that one message would take the credit of short ones.
            let of_link =
                peer.costs.eager().min(self.state.window / 4).max(self.links.link(rank).costs().eager());
            peer.eager_on_host = Form::ALL.map(|form| {
                let best = || route::eager_limit(form, self.state.is_crowded, &peer.limits, of_link);
                peer.limits.packet.min(limit.unwrap_or_else(best)) as u32
            });
        }
        Ok(())
    }

    /// The ranks to which a link is open.
    pub(crate) fn connected_peers(&self) -> Vec<Rank> {
        (0..).zip(&self.state.peers).filter(|(_, peer)| peer.eager_below > 0).map(|(rank, _)| rank).collect()
    }
}

impl State {
    /// Notes that an eager message of `len` bytes from `rank` has met its receive.
    #[inline(always)]
    pub(super) fn repay(&mut self, rank: Rank, len: usize) {
        let peer = &mut self.peers[rank as usize];
        peer.owed += cost(len);
        if peer.owed >= self.window / 4 && !peer.has_left {
            let credit = std::mem::take(&mut peer.owed);
            self.tell(rank, Control::Credit(credit));
        }
    }
}
