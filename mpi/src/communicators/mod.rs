//! Communicators. Each is a [`Team`], which owns its tag spaces and runs its collectives, with the
//! properties that MPI adds.

pub mod constructors;
pub mod hints;
pub mod inter;
pub mod resources;

use std::collections::HashMap;
use std::sync::Arc;

use canele::raw::Runtime;
use canele::raw::collective::Team;

use self::hints::Hints;
use crate::arguments::object_name;
use crate::constants::{CONGRUENT, IDENT, UNEQUAL};
use crate::errors::Handler;
use crate::groups::{self, Group};
use crate::point_to_point::buffered;
use crate::process::Objects;
use crate::streams::Stream;
use crate::table::Table;
use crate::topologies::Topology;
use crate::{
    Class, CommHandle, Error, GroupHandle, Handle, Mpi, Result, SessionHandle, StreamHandle, attributes,
};

/// How many slots of requests one `MPI_Comm_free` pays for looking through. With more, several share a sweep.
const SLOTS_FOR_EACH_FREE: usize = 256;

pub(crate) struct Comm {
    pub team: Arc<Team>,
    /// A second reference, which a call that waits borrows. Counting one would be an atomic operation.
    spare: Option<Arc<Team>>,
    /// Whether `MPI_Comm_idup` has yet to complete, and so the team is only a stand-in.
    is_pending: bool,
    /// `None` until the program sets one: errors are fatal.
    pub handler: Option<Handler>,
    pub topology: Option<Arc<Topology>>,
    /// The session that it derives from, or the null handle.
    pub session: SessionHandle,
    /// That of `MPIX_Stream_comm_create`, which its duplicates have too.
    pub stream: Option<(StreamHandle, Arc<Stream>)>,
    hints: Hints,
    name: Vec<u8>,
}

impl Comm {
    fn new(team: Arc<Team>, name: &str) -> Self {
        Self {
            team,
            spare: None,
            is_pending: false,
            handler: None,
            topology: None,
            session: SessionHandle::NULL,
            stream: None,
            hints: Hints::default(),
            name: name.into(),
        }
    }

    /// A communicator that is made from this one.
    fn child(&self, team: Arc<Team>, topology: Option<Arc<Topology>>) -> Self {
        Self { handler: self.handler.clone(), session: self.session, topology, ..Self::new(team, "") }
    }
}

/// All of a process's communicators.
pub(crate) struct Comms {
    world: Comm,
    own: Comm,
    derived: Table<CommHandle, Comm>,
    /// Those that were freed while requests or messages used them, whose errors they still handle.
    retired: HashMap<CommHandle, Comm>,
    /// How many have been freed since the last [sweep](Objects::sweep_communicators), and so may have no users.
    unswept: usize,
}

impl Comms {
    pub fn new(runtime: &Runtime, world: Arc<Team>) -> Self {
        let named = |team: Arc<Team>, name: &str| {
            runtime.name_space(team.space(), name.as_bytes());
            Comm::new(team, name)
        };
        Self {
            own: named(Arc::new(world.alone()), "MPI_COMM_SELF"),
            world: named(world, "MPI_COMM_WORLD"),
            derived: Table::default(),
            retired: HashMap::new(),
            unswept: 0,
        }
    }

    /// A communicator that is ready to communicate.
    #[inline]
    pub fn get(&self, handle: CommHandle, argument: &str) -> Result<&Comm> {
        self.find(handle).filter(|comm| !comm.is_pending).ok_or_else(|| self.unready(handle, argument))
    }

    #[cold]
    #[inline(never)]
    fn unready(&self, handle: CommHandle, argument: &str) -> Error {
        if self.find(handle).is_none() {
            return handle.invalid(argument);
        }
        let message = format!("{argument} is {}, whose MPI_Comm_idup has not completed", handle.describe());
        Error::new(Class::Comm, message)
    }

    /// A communicator, whose team may be only a stand-in.
    pub fn get_mut(&mut self, handle: CommHandle, argument: &str) -> Result<&mut Comm> {
        self.find_mut(handle).ok_or_else(|| handle.invalid(argument))
    }

    #[inline]
    fn find_mut(&mut self, handle: CommHandle) -> Option<&mut Comm> {
        match handle {
            CommHandle::WORLD => Some(&mut self.world),
            CommHandle::SELF => Some(&mut self.own),
            _ => self.derived.get_mut(handle),
        }
    }

    #[inline]
    fn find(&self, handle: CommHandle) -> Option<&Comm> {
        match handle {
            CommHandle::WORLD => Some(&self.world),
            CommHandle::SELF => Some(&self.own),
            _ => self.derived.get(handle),
        }
    }

    /// The team of a request's communicator, which may have been freed since.
    pub fn team_in_use(&self, handle: CommHandle) -> Option<&Team> {
        self.find(handle).or_else(|| self.retired.get(&handle)).map(|comm| &*comm.team)
    }

    /// The handler of an error raised on `handle`, and the communicator that it belongs to.
    /// `of_request` says that the handle came from a request, and so may have been freed since.
    pub fn handler(&self, handle: CommHandle, of_request: bool) -> (CommHandle, Handler) {
        let retired = || self.retired.get(&handle).filter(|_| of_request);
        let (handle, comm) = match self.find(handle).or_else(retired) {
            Some(comm) => (handle, comm),
            None if self.own.handler.is_some() => (CommHandle::SELF, &self.own),
            None => (CommHandle::WORLD, &self.world),
        };
        (handle, comm.handler.clone().unwrap_or(Handler::FATAL))
    }
}

impl Objects {
    /// Drops the freed communicators that nothing uses. Looking for their users here spares each request the cost of
    /// counting itself.
    pub(crate) fn sweep_communicators(&mut self) {
        let requests = self.requests.objects().map(|request| request.comm);
        let users = requests.chain(self.messages.objects().map(|message| message.comm));
        let mut freed = std::mem::take(&mut self.comms.retired);
        self.comms.retired = users.filter_map(|handle| freed.remove_entry(&handle)).collect();
        self.comms.unswept = 0;
    }
}

impl Mpi {
    /// Reads from a communicator's team. `read` must not wait: the objects may be locked.
    #[inline(always)]
    pub(crate) fn read_team<T>(&self, comm: CommHandle, read: impl FnOnce(&Team) -> Result<T>) -> Result<T> {
        let objects;
        let team = if comm == CommHandle::WORLD {
            &self.world
        } else {
            objects = self.objects();
            &objects.comms.get(comm, "comm")?.team
        };
        read(team)
    }

    /// Lets `run` use a communicator's team, with nothing locked.
    #[inline(always)]
    pub(crate) fn with_team<T>(&self, comm: CommHandle, run: impl FnOnce(&Team) -> Result<T>) -> Result<T> {
        let shared = if comm == CommHandle::WORLD { None } else { Some(self.share_team(comm)?) };
        let result = run(shared.as_ref().unwrap_or(&self.world));
        if let Some(team) = shared {
            self.return_team(comm, team);
        }
        result
    }

    /// A communicator's team, which lasts even if another thread frees that.
    pub(crate) fn share_team(&self, comm: CommHandle) -> Result<Arc<Team>> {
        let mut objects = self.objects();
        match objects.comms.find_mut(comm) {
            Some(comm) if !comm.is_pending => Ok(comm.spare.take().unwrap_or_else(|| comm.team.clone())),
            _ => Err(objects.comms.unready(comm, "comm")),
        }
    }

    /// Keeps what [`share_team`](Self::share_team) gave, for its next call.
    pub(crate) fn return_team(&self, comm: CommHandle, team: Arc<Team>) {
        if let Some(comm) = self.objects().comms.find_mut(comm) {
            comm.spare = Some(team);
        }
    }
}

/// The local group of a communicator.
pub(crate) fn group_of(mpi: &Mpi, comm: CommHandle, argument: &str) -> Result<Group> {
    let objects = mpi.objects();
    let comm = objects.comms.get(comm, argument)?;
    Ok(Group::new(comm.session, comm.team.local().ranks()))
}

/// Refuses an inter-communicator.
pub(crate) fn require_intra(mpi: &Mpi, comm: CommHandle) -> Result<()> {
    if inter::comm_test_inter(mpi, comm)? {
        let message =
            format!("comm is {}, an inter-communicator, which is not allowed here", comm.describe());
        return Err(Error::new(Class::Comm, message));
    }
    Ok(())
}

/// Gives a new team a handle, and the error handler of its parent.
pub(crate) fn add(
    mpi: &Mpi,
    parent: CommHandle,
    team: Team,
    topology: Option<Topology>,
) -> Result<CommHandle> {
    let comms = &mut mpi.objects().comms;
    let child = comms.get(parent, "comm")?.child(Arc::new(team), topology.map(Arc::new));
    comms.derived.insert(child)
}

/// A communicator of the same processes that has a topology, and no attributes. It is collective.
pub(crate) fn duplicate_as(mpi: &Mpi, comm: CommHandle, topology: Topology) -> Result<CommHandle> {
    add(mpi, comm, mpi.with_team(comm, |team| Ok(team.duplicate(&mpi.runtime)?))?, Some(topology))
}

/// Makes a communicator of the processes of each color. Those with none get the null handle.
pub(crate) fn split(
    mpi: &Mpi,
    comm: CommHandle,
    color: Option<u32>,
    key: i32,
    topology: Option<Topology>,
) -> Result<CommHandle> {
    match mpi.with_team(comm, |team| Ok(team.split(&mpi.runtime, color, key.into())?))? {
        Some(team) => add(mpi, comm, team, topology),
        None => Ok(CommHandle::NULL),
    }
}

/// `MPI_Comm_size`
pub fn comm_size(mpi: &Mpi, comm: CommHandle) -> Result<i32> {
    mpi.read_team(comm, |team| Ok(team.local().size() as i32))
}

/// `MPI_Comm_rank`
pub fn comm_rank(mpi: &Mpi, comm: CommHandle) -> Result<i32> {
    mpi.read_team(comm, |team| Ok(team.index() as i32))
}

/// `MPI_Comm_group`
pub fn comm_group(mpi: &Mpi, comm: CommHandle) -> Result<GroupHandle> {
    groups::add(mpi, group_of(mpi, comm, "comm")?)
}

/// `MPI_Comm_compare`
pub fn comm_compare(mpi: &Mpi, comm1: CommHandle, comm2: CommHandle) -> Result<i32> {
    let local = group_of(mpi, comm1, "comm1")?.compare(&group_of(mpi, comm2, "comm2")?);
    // The results are numbered from the most alike to the least.
    let groups = match [comm1, comm2].map(|comm| inter::remote_group_of(mpi, comm, "comm").ok()) {
        [None, None] => local,
        [Some(first), Some(second)] => local.max(first.compare(&second)),
        _ => UNEQUAL,
    };
    Ok(if groups == IDENT && comm1 != comm2 { CONGRUENT } else { groups })
}

/// `MPI_Comm_free`
pub fn comm_free(mpi: &Mpi, handle: &mut CommHandle) -> Result<()> {
    mpi.objects().comms.derived.get(*handle).ok_or_else(|| handle.invalid("comm"))?;
    attributes::delete_all(mpi, (*handle).into())?;
    buffered::detach(mpi, Some((*handle).into()))?;
    let objects = &mut *mpi.objects();
    let comm = objects.comms.derived.remove(*handle).ok_or_else(|| handle.invalid("comm"))?;
    objects.comms.retired.insert(*handle, comm);
    objects.comms.unswept += 1;
    if objects.comms.unswept * SLOTS_FOR_EACH_FREE >= objects.requests.room() + objects.messages.room() {
        objects.sweep_communicators();
    }
    *handle = CommHandle::NULL;
    Ok(())
}

/// `MPI_Comm_set_name`
pub fn comm_set_name(mpi: &Mpi, comm: CommHandle, name: &[u8]) -> Result<()> {
    let name = object_name(name);
    mpi.objects().comms.get_mut(comm, "comm")?.name = name.clone();
    // One whose `MPI_Comm_idup` has not completed has no space yet.
    if let Ok(space) = mpi.read_team(comm, |team| Ok(team.space())) {
        mpi.runtime.name_space(space, &name);
    }
    Ok(())
}

/// `MPI_Comm_get_name`
pub fn comm_get_name(mpi: &Mpi, comm: CommHandle) -> Result<Vec<u8>> {
    if comm == CommHandle::NULL {
        return Ok(comm.describe().into());
    }
    Ok(mpi.objects().comms.get_mut(comm, "comm")?.name.clone())
}
