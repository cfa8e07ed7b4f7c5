//! When a team gets a board, and how its members make one.

use std::io;
use std::sync::Arc;

use canele_base::Result;
use canele_datatype::Packer;
use canele_transports::shm::SharedFile;

use super::{Board, Sitting};
use crate::collective::Team;
use crate::collective::scratch::Scratch;
use crate::mapping::Mapping;
use crate::runtime::Runtime;

/// To open one takes about as long as many small calls, so only a team that has made this many does.
const OPENING_CALL: u32 = 16;
/// Every member reads every notice, so more members are better off with a tree.
const MOST_MEMBERS: u32 = 32;
/// For each process. It bounds their memory, and their share of its mappings.
const MOST_BOARDS: usize = 32;

/// The same at all members.
pub(in crate::collective) enum Boarding {
    /// So many calls could have used a board.
    Counting(u32),
    Open(Board),
    Never,
}

impl Default for Boarding {
    fn default() -> Self {
        Self::Counting(0)
    }
}

impl Boarding {
    /// For a call that waits for all members, each of which asks.
    #[inline(always)]
    pub fn sit<'a>(&'a mut self, runtime: &'a Runtime, team: &'a Team) -> Result<Option<Sitting<'a>>> {
        if let Self::Counting(calls) = *self {
            self.count(calls + 1, runtime, team)?;
        }
        Ok(if let Self::Open(board) = self { Some(Sitting { board, runtime, team }) } else { None })
    }

    #[inline(never)]
    fn count(&mut self, calls: u32, runtime: &Runtime, team: &Team) -> Result<()> {
        if calls < OPENING_CALL {
            *self = Self::Counting(calls);
            return Ok(());
        }
        *self = Self::Never;
        if let Some(counted) = runtime.boards.clone()
            && (2..=MOST_MEMBERS).contains(&team.size())
            && !team.places(runtime).has_network
            && let Some(board) = runtime.block_on(open(runtime, team, counted))?
        {
            *self = Self::Open(board);
        }
        Ok(())
    }
}

/// Member 0 makes a file, and hands it over once all have called for it. If any member cannot, none gets a board.
async fn open(runtime: &Runtime, team: &Team, counted: Arc<()>) -> Result<Option<Board>> {
    let (meeting, size) = (team.meeting_of(team.ranks().collect(), team.index(), "board"), team.size());
    let at_any = async |holds: bool| meeting.highest(runtime, holds.into()).await.map(|highest| highest > 0);

    let made = (team.index() == 0).then(|| SharedFile::create(Board::len(size) as u64));
    let key = made.as_ref().and_then(|made| made.as_ref().ok()).map(SharedFile::key);
    let key = meeting.broadcast(runtime, 0, key).await?;
    let end = made.unwrap_or_else(|| key.map_or(Err(io::ErrorKind::NotFound.into()), SharedFile::call));
    // The runtime has a copy too.
    let has_too_many = Arc::strong_count(&counted) > MOST_BOARDS + 1;
    // Only shared memory's doorbells wake a member that sleeps at a board.
    let is_deaf = team.ranks().any(|rank| runtime.lock().is_by_network(rank));
    // A wait at a board is no operation, so its stall could not be told.
    let is_watched = runtime.lock().settings().reports_stalls;
    if at_any(end.is_err() || has_too_many || is_deaf || is_watched).await? {
        return Ok(None);
    }
    runtime.flush();
    let mapping =
        end.and_then(|end| end.hand_over(size as usize - 1)).and_then(|file| Mapping::shared(&file, 0));
    let (has_failed, has_trays) = (at_any(mapping.is_err()).await?, !at_any(runtime.has_gpu_support).await?);
    let board = |mapping| Board {
        mapping,
        size,
        round: 0,
        is_swapped: Default::default(),
        has_trays,
        stores: runtime.lock().stores(),
        packer: Packer::default(),
        aside: Scratch::default(),
        _counted: counted,
    };
    Ok(mapping.ok().filter(|_| !has_failed).map(board))
}
