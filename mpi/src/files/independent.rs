//! An access that a process makes by itself.

use canele::raw::{Exclusion, pause};

use super::Direction;
use super::sieve::{RUNS, Sieve};
use super::transfer::Transfer;
use crate::constants::MODE_RDONLY;
use crate::{Class, Error, Result};

/// The most bytes between two chances for other work to advance.
const STEP: usize = 8 << 20;

/// Moves the bytes, and tells how many there were before the end of the file.
pub(super) async fn run(transfer: &mut Transfer) -> Result<usize> {
    let file = transfer.file.clone();
    if transfer.rules.is_atomic && file.amode & MODE_RDONLY == 0 && transfer.stretch.len > 0 {
        return run_atomically(transfer);
    }
    let mut steps = Steps::new(file.sieve(&transfer.rules, transfer.direction, None));
    while steps.take(transfer)? {
        pause().await;
    }
    Ok(steps.done)
}

fn run_atomically(transfer: &mut Transfer) -> Result<usize> {
    let file = transfer.file.clone();
    let exclusion = if transfer.direction == Direction::Read { Exclusion::Writers } else { Exclusion::All };
    let hold = if file.has_locks {
        file.disk.hold(transfer.stretch.span(), exclusion)?
    } else {
        file.disk.hold_turn()
    };
    if !hold.is_firm() && file.team.size() > 1 {
        let path = file.disk.path.display();
        let message =
            format!("atomic mode must lock {path}, but a lock on the whole file is in the way; release it");
        return Err(Error::new(Class::FileInUse, message));
    }
    let mut steps = Steps::new(file.sieve(&transfer.rules, transfer.direction, Some(hold.is_firm())));
    while steps.take(transfer)? {}
    Ok(steps.done)
}

struct Steps<'a> {
    sieve: Sieve<'a>,
    spare: Vec<u8>,
    done: usize,
}

impl<'a> Steps<'a> {
    fn new(sieve: Sieve<'a>) -> Self {
        Self { sieve, spare: Vec::new(), done: 0 }
    }

    /// Takes one, and tells whether another is due.
    fn take(&mut self, Transfer { mpi, direction, stretch, stream, .. }: &mut Transfer) -> Result<bool> {
        let mut runs = Vec::new();
        let len = stretch.list(self.done..stretch.len.min(self.done + STEP), RUNS, |run| runs.push(run));
        let (range, Self { sieve, spare, .. }) = (self.done..self.done + len, &mut *self);
        let moved = match direction {
            _ if len == 0 => 0,
            Direction::Read => stream.fill(&mpi.runtime, range, spare, |to| sieve.read(&runs, to))?,
            Direction::Write => sieve.write(&runs, stream.lend(&mpi.runtime, range, spare)?).map(|()| len)?,
        };
        self.done += moved;
        Ok(moved == len && self.done < stretch.len)
    }
}
