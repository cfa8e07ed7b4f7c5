//! Copies that packets ask for. They need a link, so they follow the poll; they never wait for room.

use std::ops::Range;

use canele_base::Result;

use super::Engine;
use super::iovec::Loan;
use crate::message::Request;

pub(super) enum Chore {
    Copy(Loan),
    Unstage { receive: Request, range: Range<usize>, block: u8, failed: bool },
}

impl Engine {
    /// Does chores until the CPU has copied bytes in one, and sends what they have to say.
    pub(super) fn do_chores(&mut self) -> Result<bool> {
        if self.state.chores.is_empty() {
            return Ok(false);
        }
        while let Some(chore) = self.state.chores.pop_front() {
            let (Chore::Copy(Loan { ours: request, .. }) | Chore::Unstage { receive: request, .. }) = chore;
            let is_on_host = self.state.operations[request].memory.device().is_none();
            match chore {
                Chore::Copy(loan) => self.copy_loan(loan),
                Chore::Unstage { receive, range, block, failed } => {
                    self.unstage(receive, range, block, failed)
                }
            }
            if is_on_host {
                break;
            }
        }
        self.flush().map(|_| true)
    }
}
