//! Work that packets ask for. It needs a driver, so it follows the poll; it never waits for room.

use std::ops::Range;

use canele_base::{Error, ErrorKind, Rank, Result};

use super::Engine;
use super::iovec::Loan;
use super::wire::Offer;
use crate::message::Request;

pub(super) enum Chore {
    /// The first offer of a peer that would go by iovec, if that works.
    TryBulk {
        receive: Request,
        offer: Offer,
    },
    Copy(Loan),
    /// A guest has said farewell, which is answered once nothing moves between the two.
    Farewell(Rank),
    /// A peer has sent a malformed packet. What it meant is lost, so every later step fails too.
    Refuse(Rank),
    Unstage {
        receive: Request,
        range: Range<usize>,
        block: u8,
        failed: bool,
    },
}

impl Engine {
    /// Does chores until the CPU has copied bytes in one, and sends what they have to say.
    pub(super) fn do_chores(&mut self) -> Result<bool> {
        if self.state.chores.is_empty() {
            return Ok(false);
        }
        while let Some(chore) = self.state.chores.pop_front() {
            match chore {
                Chore::TryBulk { receive, offer } => self.try_bulk(receive, offer),
                Chore::Copy(loan) => {
                    self.copy_loan(loan);
                    break;
                }
                Chore::Farewell(guest) => {
                    if !self.answer_farewell(guest) {
                        self.state.chores.push_back(chore);
                        break;
                    }
                }
                Chore::Refuse(peer) => {
                    self.state.chores.push_front(chore);
                    return Err(malformed(peer));
                }
                Chore::Unstage { receive, range, block, failed } => {
                    let is_on_host = self.state.operations[receive].memory.device().is_none();
                    self.unstage(receive, range, block, failed);
                    if is_on_host {
                        break;
                    }
                }
            }
        }
        self.flush().map(|_| true)
    }
}

#[cold]
fn malformed(peer: Rank) -> Error {
    let cure = "run the same version of Canelé on every machine";
    Error::new(ErrorKind::Peer, format!("rank {peer} sent a malformed packet; {cure}"))
}
