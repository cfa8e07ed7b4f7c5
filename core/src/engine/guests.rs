//! Peers of other jobs, which get the ranks that follow the job's own. A rank is never given to another.
//!
//! A guest is dismissed once no operation with it is left, or answered in kind once it has said farewell and those
//! that it knew of have ended. When the connection has closed, both ends are as if they had never spoken.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use canele_base::{Error, ErrorKind, Rank, Result};
use serde::{Deserialize, Serialize};

use super::chores::Chore;
use super::operation::Stage;
use super::peer::Peer;
use super::receive::Content;
use super::{Engine, State};

/// A guest's credit. It repays by the quarter of its own job's window, which is never more than half of this.
const CREDIT: usize = 4 << 20;

/// What every job calls a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    /// Its job's identity.
    pub job: u64,
    /// Its rank there.
    pub rank: Rank,
}

#[derive(Default)]
pub(super) struct Guests {
    /// In the order of their ranks.
    all: Vec<Guest>,
    ranks: HashMap<Name, Rank>,
}

struct Guest {
    name: Name,
    is_near: bool,
    /// Present from its introduction until either says farewell.
    tie: Option<Arc<()>>,
}

impl Engine {
    /// The address at which guests on this machine, or on others, reach this process. It listens from now on.
    pub fn address_for_guests(&mut self, are_near: bool) -> Result<String> {
        self.links.address_for_guests(are_near, &self.state.settings)
    }

    /// The name of `peer`, if that is a guest.
    pub(crate) fn guest_name(&self, peer: Rank) -> Option<Name> {
        Some(self.state.guests.all.get(peer.checked_sub(self.size())? as usize)?.name)
    }

    /// The rank of a guest, who has been given this process's address.
    pub(crate) fn guest_rank(&mut self, name: Name, is_near: bool) -> Rank {
        let Self { links, state, .. } = self;
        *state.guests.ranks.entry(name).or_insert_with(|| {
            let rank = links.add_guest(is_near);
            state.guests.all.push(Guest { name, is_near, tie: None });
            state.peers.push(Peer::new(rank, CREDIT, links, &state.tuning));
            state.explainer.iter_mut().for_each(|explainer| explainer.add_peer(links));
            rank
        })
    }

    /// Lets a guest be reached at `address`, or gives `None` while an earlier connection has yet to close.
    pub(crate) fn introduce(&mut self, guest: Rank, address: &str) -> Option<Result<()>> {
        let (host, known) = (self.links.host(guest), self.state.guest(guest));
        (!host.is_parting(guest)).then(|| {
            known.tie.get_or_insert_default();
            host.introduce(guest, address, known.name.rank)
        })
    }

    /// What lives until this process and `guest` begin to part.
    pub fn tie(&mut self, guest: Rank) -> Weak<()> {
        self.state.guest(guest).tie.as_ref().map_or_else(Weak::new, Arc::downgrade)
    }

    /// How many guests share this machine.
    pub(crate) fn near_guests(&self) -> usize {
        self.state.guests.all.iter().filter(|guest| guest.is_near && guest.tie.is_some()).count()
    }

    /// The guests that have ever been introduced.
    pub(crate) fn guests(&self) -> std::ops::Range<Rank> {
        self.size()..self.state.peers.len() as Rank
    }

    /// Whether an operation with one of `peers`, which are sorted, has met its match and has not ended.
    pub(crate) fn is_moving_with(&self, peers: &[Rank]) -> bool {
        let is_meant = |peer| peer != self.rank() && peers.binary_search(&peer).is_ok();
        self.state.busy.iter().any(|&peer| is_meant(peer))
            || self
                .state
                .operations
                .under_way()
                .any(|(_, peer, stage)| stage != Stage::Offered && is_meant(peer))
    }

    /// Takes a step toward parting with `guest` for good, and tells whether that is over.
    pub(crate) fn dismiss(&mut self, guest: Rank) -> bool {
        let awaits_match = !self.links.host(guest).is_parting(guest)
            && self.state.operations.under_way().any(|(_, peer, _)| peer == guest);
        !awaits_match && self.say_farewell(guest, true) && !self.links.host(guest).is_connected(guest)
    }

    /// Does so unless bytes are moving between the two, and tells whether it has.
    pub(super) fn say_farewell(&mut self, guest: Rank, forgets: bool) -> bool {
        if self.is_moving_with(&[guest]) {
            return false;
        }
        self.state.guest(guest).tie = None;
        self.state.peers[guest as usize].hang_up();
        self.links.host(guest).dismiss(guest, forgets);
        true
    }

    /// Answers a guest's farewell if it can, and tells whether nothing more is to be done about that.
    pub(super) fn answer_farewell(&mut self, guest: Rank) -> bool {
        !self.links.host(guest).is_parting(guest) || self.say_farewell(guest, false)
    }
}

impl State {
    fn guest(&mut self, rank: Rank) -> &mut Guest {
        &mut self.guests.all[(rank - self.size) as usize]
    }

    pub(super) fn hear_farewell(&mut self, peer: Rank) {
        if peer >= self.size {
            self.chores.push_back(Chore::Farewell(peer));
        }
    }

    /// Ends the offers between this process and a guest that has gone. Whole messages from it can still be received.
    pub(super) fn forget_offers(&mut self, guest: Rank) {
        let offers = self.operations.under_way().filter(|&(_, peer, _)| peer == guest);
        for send in offers.map(|(send, ..)| send).collect::<Vec<_>>() {
            let message =
                "a process of another job has disconnected or finalized without receiving this message";
            self.operations[send].fail(Error::new(ErrorKind::Peer, message));
            self.operations.finish(send);
        }
        let is_its = |from: Rank, content: &Content| from == guest && matches!(content, Content::Offer(_));
        self.arrived.purge(|envelope, content| is_its(envelope.peer, content));
        self.peers[guest as usize].start_afresh(CREDIT);
    }
}
