//! What is kept for a rank with which there is a connection.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use canele_base::Rank;
use parking_lot::Mutex;

use super::blocks::{self, Blocks};
use super::frame::{BLOCK, FAREWELL, Frame, PADDING, RELEASE};
use super::incoming::{Handler, Incoming};
use super::outgoing::Outgoing;
use crate::{Packet, Span, Taker};

pub(super) struct Peer {
    /// The key of the socket that we write to. `None` once the peer is gone.
    pub line: Option<usize>,
    pub outgoing: Arc<Mutex<Outgoing>>,
    /// Whether it is among the link's peers to flush.
    pub is_listed: bool,
    /// Whether its machine was silent at the last check.
    pub was_silent: bool,
    pub incoming: Incoming,
    pub sent_blocks: Blocks,
    pub heard: Heard,
}

/// What the link's own frames have brought.
#[derive(Default)]
pub(super) struct Heard {
    pub blocks: Blocks,
    /// Which of our blocks the peer has not released.
    pub is_lent: [bool; blocks::COUNT],
    pub has_left: bool,
    /// Whether we have said farewell to it, and so drop its packets.
    pub is_dismissed: bool,
}

impl Peer {
    pub fn new(line: usize, socket: Arc<OwnedFd>, spare_blocks: &mut Vec<Blocks>) -> Box<Self> {
        let mut blocks = || spare_blocks.pop().unwrap_or_default();
        Box::new(Self {
            line: Some(line),
            outgoing: Arc::new(Mutex::new(Outgoing::new(socket))),
            is_listed: false,
            was_silent: false,
            incoming: Incoming::default(),
            sent_blocks: blocks(),
            heard: Heard { blocks: blocks(), ..Heard::default() },
        })
    }
}

/// Keeps the link's own frames, and passes packets on.
pub(super) struct Sorter<'a> {
    pub source: Rank,
    pub heard: &'a mut Heard,
    pub taker: &'a mut dyn Taker,
    pub has_delivered: &'a mut bool,
}

impl Handler for Sorter<'_> {
    fn take(&mut self, Frame { header, .. }: Frame, payload: &[u8]) {
        match header.kind {
            RELEASE => self.heard.is_lent[header.narrow as usize] = false,
            PADDING => {}
            FAREWELL => {
                self.heard.has_left = true;
                self.taker.left(self.source);
            }
            _ if self.heard.is_dismissed => {}
            _ => {
                self.taker.take(Packet { source: self.source, header, payload });
                *self.has_delivered = true;
            }
        }
    }

    fn place(&mut self, Frame { header, len }: Frame) -> io::Result<Option<Span>> {
        Ok(match header.kind {
            BLOCK => Some(Span { len, ..self.heard.blocks.get(header.narrow as u8)?.memory }),
            _ if self.heard.is_dismissed => None,
            _ => self.taker.place(self.source, header, len),
        })
    }

    fn placed(&mut self, Frame { header, len }: Frame) {
        if header.kind != BLOCK {
            self.taker.placed(self.source, header, len);
            *self.has_delivered = true;
        }
    }
}
