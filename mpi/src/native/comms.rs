//! Sessions, which are tag spaces, and communicators, which are each a session and a group.
//!
//! A session is known by its number. That of a label is a hash, and odd, so opening one needs no traffic. That of a team
//! is the team's own space, and even; letters there never meet MPI's messages.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, Weak};

use canele::raw::collective::Team;
use canele_base::Rank;

use super::{Group, Native};
use crate::arguments::bad_rank;
use crate::constants::ANY_SOURCE;
use crate::{Class, CommHandle, Error, Result};

/// A native communicator.
pub struct Comm {
    /// Its session's number.
    pub session: u32,
    /// Those whom its messages address.
    pub group: Group,
    /// This process's.
    pub rank: usize,
}

pub(super) type Sessions = BTreeMap<u32, Session>;

pub(super) struct Session {
    origin: Origin,
    comm: Option<Arc<Comm>>,
}

enum Origin {
    Label(Vec<u8>),
    Agreed {
        _team: Box<Team>,
    },
    /// It lasts as long as MPI's communicator.
    Mpi(Weak<Team>),
}

impl Session {
    fn is_live(&self) -> bool {
        !matches!(&self.origin, Origin::Mpi(team) if team.strong_count() == 0)
    }
}

fn gone() -> Error {
    Error::new(Class::Comm, "the session or communicator has been destroyed")
}

impl Native {
    /// `nm_session_open`
    pub fn open_session(&self, label: &[u8]) -> Result<u32> {
        self.open(label, |_| None)
    }

    fn open(&self, label: &[u8], comm: impl FnOnce(u32) -> Option<Comm>) -> Result<u32> {
        let mut hasher = DefaultHasher::new();
        hasher.write(label);
        let (number, mut sessions) = (hasher.finish() as u32 | 1, self.sessions.lock());
        if let Some(Session { origin: Origin::Label(open), .. }) = sessions.get(&number) {
            let (label, open) = (label.escape_ascii(), open.escape_ascii());
            let message = format!(
                "session \"{label}\" would share its tags with \"{open}\", which is open; use another label"
            );
            return Err(Error::new(Class::Arg, message));
        }
        sessions.insert(
            number,
            Session { origin: Origin::Label(label.into()), comm: comm(number).map(Arc::new) },
        );
        Ok(number)
    }

    /// Closes a session, and its communicator if it has one.
    pub fn close_session(&self, session: u32) -> Result<()> {
        let mut sessions = self.sessions.lock();
        if let Origin::Mpi(_) = sessions.get(&session).ok_or_else(gone)?.origin {
            return Err(Error::new(Class::Comm, "this belongs to a communicator of MPI; call MPI_Comm_free"));
        }
        sessions.remove(&session);
        Ok(())
    }

    /// `nm_comm_world`, or `nm_comm_self`.
    pub fn open_comm(&self, label: &[u8], is_alone: bool) -> Result<u32> {
        let runtime = self.runtime()?;
        let (members, rank) = if is_alone {
            (vec![runtime.rank()], 0)
        } else {
            ((0..runtime.size()).collect(), runtime.rank() as usize)
        };
        self.open(label, |session| Some(Comm { session, group: Group(members), rank }))
    }

    /// The communicator of a session.
    pub fn comm(&self, session: u32) -> Result<Arc<Comm>> {
        self.sessions
            .lock()
            .get(&session)
            .filter(|session| session.is_live())
            .and_then(|it| it.comm.clone())
            .ok_or_else(gone)
    }

    /// `nm_comm_create`: a communicator of `group`, unless this process is not in that.
    pub fn create_comm(&self, parent: &Comm, group: Group) -> Result<Option<u32>> {
        let mpi = self.mpi()?;
        if !group.difference(&parent.group).members().is_empty() {
            return Err(Error::new(Class::Group, "the group has a process that the communicator lacks"));
        }
        let Some(rank) = group.rank_of(mpi.runtime.rank()) else { return Ok(None) };
        let meeting = mpi.world.meeting_of(group.members().into(), rank as u32, ("native", parent.session));
        let team = Box::new(mpi.world.found(&mpi.runtime, meeting)?);
        let session = team.space();
        let comm = Some(Arc::new(Comm { session, group, rank }));
        self.sessions.lock().insert(session, Session { origin: Origin::Agreed { _team: team }, comm });
        Ok(Some(session))
    }

    /// The native communicator behind one of MPI's.
    pub fn comm_of(&self, comm: CommHandle) -> Result<Arc<Comm>> {
        let (team, mut sessions) = (self.mpi()?.share_team(comm)?, self.sessions.lock());
        let session = team.space();
        if let Some(comm) = sessions.get(&session).filter(|it| it.is_live()).and_then(|it| it.comm.clone()) {
            return Ok(comm);
        }
        sessions.retain(|_, session| session.is_live());
        let comm =
            Arc::new(Comm { session, group: Group(team.ranks().collect()), rank: team.index() as usize });
        sessions.insert(
            session,
            Session { origin: Origin::Mpi(Arc::downgrade(&team)), comm: Some(comm.clone()) },
        );
        Ok(comm)
    }

    /// `nm_mpi_nmad_dest`: a session, and a process unless `rank` is `MPI_ANY_SOURCE`.
    pub fn destination(&self, comm: CommHandle, rank: i32) -> Result<(u32, Option<Rank>)> {
        let comm = self.comm_of(comm)?;
        let members = comm.group.members();
        let member = || {
            members
                .get(rank as usize)
                .copied()
                .ok_or_else(|| bad_rank(Class::Rank, "rank", rank, members.len() as u32))
        };
        Ok((comm.session, (rank != ANY_SOURCE).then(member).transpose()?))
    }
}
