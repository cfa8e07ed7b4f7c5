//! Sockets to processes of other jobs, which come and go while the link stays open.
//!
//! Two part by each saying farewell, after which it takes nothing more from the other. Each closes once it has
//! both said and heard that, so no byte is unread, and they may then meet again.

use std::io;

use canele_base::{Error, ErrorKind, Rank, Result, Settings};

use super::Sockets;
use super::book::{Book, Roll};
use super::endpoint::{Endpoint, Record};
use super::frame::{FAREWELL, Frame};
use super::table::{Party, Role};
use crate::{Host, Link, Taker};

/// Opens the link for the guests on this machine, or the one for those on others.
pub(crate) fn open(is_near: bool, settings: &Settings, shares_polls: bool) -> io::Result<Box<dyn Link>> {
    let (name, endpoint) = if is_near {
        ("local", Endpoint::unix()?)
    } else {
        ("tcp", Endpoint::internet(settings.tcp_interfaces.as_deref().unwrap_or(""), false)?)
    };
    let book = Book::Guests(Roll::default());
    Ok(Box::new(Sockets::with_book(name, endpoint, true, book, settings, shares_polls)?))
}

impl Sockets {
    fn roll(&mut self) -> &mut Roll {
        match &mut self.book {
            Book::Guests(roll) => roll,
            Book::Job { .. } => unreachable!("a job's own link has no guests"),
        }
    }

    /// Closes the connections whose parting is over, and tells whether there were any.
    #[cold]
    pub(super) fn sweep(&mut self, taker: &mut dyn Taker) -> bool {
        let peers = &self.peers;
        let is_over = |&mut (guest, _): &mut (Rank, bool)| {
            let peer = peers[guest as usize].as_ref().expect("a parting guest is connected");
            !peer.is_listed && (peer.heard.has_left || peer.line.is_none())
        };
        let over: Vec<_> = self.parting.extract_if(.., is_over).collect();
        for &(guest, forgets) in &over {
            let its = self.table.sockets.iter().filter(|(_, socket)| match socket.role {
                Role::Stream { peer, .. } | Role::Greeting { with: Party::Callee(peer, _), .. } => {
                    peer == guest
                }
                _ => false,
            });
            let keys: Vec<_> = its.map(|(key, _)| key).collect();
            keys.into_iter().for_each(|key| self.table.remove(key));
            let peer = self.peers[guest as usize].take().expect("a parting guest is connected");
            self.spare_blocks
                .extend([peer.sent_blocks, peer.heard.blocks].into_iter().filter(|b| b.is_mapped()));
            if forgets {
                self.roll().remove(guest);
            }
            taker.parted(guest);
        }
        !over.is_empty()
    }
}

impl Host for Sockets {
    fn address(&self) -> String {
        self.record.encode()
    }

    fn introduce(&mut self, guest: Rank, address: &str, rank_at_home: Rank) -> Result<()> {
        let record = Record::decode(address).ok_or_else(|| {
            let message = "the other job's addresses are malformed; run the same version of Canelé in both";
            Error::new(ErrorKind::Peer, message)
        })?;
        self.roll().add(guest, record, rank_at_home);
        self.peers.resize_with(self.peers.len().max(guest as usize + 1), || None);
        Ok(())
    }

    fn is_connected(&self, guest: Rank) -> bool {
        self.peers.get(guest as usize).is_some_and(Option::is_some)
    }

    fn is_parting(&self, guest: Rank) -> bool {
        let peer = self.peers.get(guest as usize).and_then(Option::as_ref);
        peer.is_some_and(|peer| peer.heard.has_left || peer.heard.is_dismissed)
    }

    fn dismiss(&mut self, guest: Rank, forgets: bool) {
        if let Some(parting) = self.parting.iter_mut().find(|parting| parting.0 == guest) {
            parting.1 |= forgets;
        } else if self.is_connected(guest) {
            self.peer(guest).heard.is_dismissed = true;
            self.write(guest, |outgoing| outgoing.append(&Frame::own(FAREWELL, 0, 0).encode()));
            self.parting.push((guest, forgets));
        } else if forgets {
            self.roll().remove(guest);
        }
    }
}
