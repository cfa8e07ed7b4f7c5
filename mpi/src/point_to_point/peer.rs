//! Translates between a communicator's ranks and tags, and the engine's envelopes.

use canele::raw::collective::Team;
use canele::raw::{self, Envelope, Pattern};

use crate::arguments::bad_rank;
use crate::constants::{ANY_SOURCE, ANY_TAG, PROC_NULL};
use crate::{Class, Error, Result};

/// A tag with any of these bits is the library's own, and `MPI_ANY_TAG` does not match it.
const HIDDEN_TAGS: u64 = !0 << 32;

/// Where a send goes; nowhere for `MPI_PROC_NULL`.
#[derive(Clone, Copy)]
pub(super) struct Destination(pub Option<Envelope>);

/// What a receive takes; nothing for `MPI_PROC_NULL`.
#[derive(Clone, Copy)]
pub(super) struct Origin(pub Option<Pattern>);

impl Destination {
    #[inline(always)]
    pub fn new(team: &Team, dest: i32, tag: i32) -> Result<Self> {
        if tag < 0 {
            Err(Error::argument(Class::Tag, "the tag to send", tag, "0 or more"))
        } else if (dest as u32) < team.size() {
            Ok(Self(Some(Envelope { space: team.space(), peer: team.rank(dest as u32), tag: tag as u64 })))
        } else if dest == PROC_NULL {
            Ok(Self(None))
        } else {
            Err(bad_rank(Class::Rank, "dest", dest, team.size()))
        }
    }
}

impl Origin {
    #[inline(always)]
    pub fn new(team: &Team, source: i32, tag: i32) -> Result<Self> {
        let (tag, mask) = match tag {
            0.. => (tag as u64, !0),
            ANY_TAG => (0, HIDDEN_TAGS),
            _ => {
                return Err(Error::argument(
                    Class::Tag,
                    "the tag to receive",
                    tag,
                    "0 or more, or MPI_ANY_TAG",
                ));
            }
        };
        let source = match source {
            _ if (source as u32) < team.size() => Some(team.rank(source as u32)),
            ANY_SOURCE => None,
            PROC_NULL => return Ok(Self(None)),
            _ => return Err(bad_rank(Class::Rank, "source", source, team.size())),
        };
        Ok(Self(Some(Pattern { space: team.space(), source, tag, mask })))
    }
}

/// The rank that sent a message, which a receive from `source` matched. `team` is asked only for a
/// wildcard, and gives `None` for the world.
#[inline(always)]
pub(super) fn sender<'a>(matched: &raw::Status, source: i32, team: impl FnOnce() -> Option<&'a Team>) -> i32 {
    if source != ANY_SOURCE {
        return source;
    }
    team()
        .map_or(Some(matched.source), |team| team.index_of(matched.source))
        .map_or(source, |index| index as i32)
}
