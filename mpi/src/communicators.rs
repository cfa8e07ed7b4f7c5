//! Communicators. Each is a [`Team`], which owns its tag spaces and runs its collectives, with the
//! properties that MPI adds.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use canele::raw::collective::Team;

use crate::arguments::object_name;
use crate::constants::{COMM_TYPE_SHARED, CONGRUENT, IDENT, UNDEFINED};
use crate::errors::Handler;
use crate::groups::{self, Group};
use crate::table::Table;
use crate::topologies::Cartesian;
use crate::{Class, CommHandle, Error, GroupHandle, Handle, InfoHandle, Mpi, Result};

pub(crate) struct Comm {
    pub team: Arc<Team>,
    /// A second reference, which a call that waits borrows. Counting one would be an atomic operation.
    spare: Option<Arc<Team>>,
    /// `None` until the program sets one: errors are fatal.
    pub handler: Option<Handler>,
    pub topology: Option<Arc<Cartesian>>,
    name: Vec<u8>,
}

/// All of a process's communicators.
pub(crate) struct Comms {
    world: Comm,
    own: Comm,
    derived: Table<CommHandle, Comm>,
    /// Those that were freed while requests or messages used them, whose errors they still handle.
    retired: HashMap<CommHandle, Comm>,
}

impl Comms {
    pub fn new(world: Arc<Team>) -> Self {
        let named =
            |team, name: &str| Comm { team, spare: None, handler: None, topology: None, name: name.into() };
        Self {
            own: named(Arc::new(world.alone()), "MPI_COMM_SELF"),
            world: named(world, "MPI_COMM_WORLD"),
            derived: Table::default(),
            retired: HashMap::new(),
        }
    }

    #[inline]
    pub fn get(&self, handle: CommHandle, argument: &str) -> Result<&Comm> {
        self.find(handle).ok_or_else(|| handle.invalid(argument))
    }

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
        let comm = objects.comms.get_mut(comm, "comm")?;
        Ok(comm.spare.take().unwrap_or_else(|| comm.team.clone()))
    }

    /// Keeps what [`share_team`](Self::share_team) gave, for its next call.
    pub(crate) fn return_team(&self, comm: CommHandle, team: Arc<Team>) {
        if let Some(comm) = self.objects().comms.find_mut(comm) {
            comm.spare = Some(team);
        }
    }
}

fn group_of(mpi: &Mpi, comm: CommHandle, argument: &str) -> Result<Group> {
    let objects = mpi.objects();
    let team = &objects.comms.get(comm, argument)?.team;
    Ok((0..team.size()).map(|index| team.rank(index)).collect())
}

/// Gives a new team a handle, and the error handler of its parent.
fn add(mpi: &Mpi, parent: CommHandle, team: Team, topology: Option<Arc<Cartesian>>) -> Result<CommHandle> {
    let comms = &mut mpi.objects().comms;
    let handler = comms.get(parent, "comm")?.handler.clone();
    comms.derived.insert(Comm { team: Arc::new(team), spare: None, handler, topology, name: Vec::new() })
}

/// Makes a communicator of the processes of each color. Those with none get the null handle.
pub(crate) fn split(
    mpi: &Mpi,
    comm: CommHandle,
    color: Option<u32>,
    key: i32,
    topology: Option<Cartesian>,
) -> Result<CommHandle> {
    match mpi.with_team(comm, |team| Ok(team.split(&mpi.runtime, color, key.into())?))? {
        Some(team) => add(mpi, comm, team, topology.map(Arc::new)),
        None => Ok(CommHandle::NULL),
    }
}

/// `MPI_Comm_size`
pub fn comm_size(mpi: &Mpi, comm: CommHandle) -> Result<i32> {
    mpi.read_team(comm, |team| Ok(team.size() as i32))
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
    let groups = group_of(mpi, comm1, "comm1")?.compare(&group_of(mpi, comm2, "comm2")?);
    Ok(if groups == IDENT && comm1 != comm2 { CONGRUENT } else { groups })
}

/// `MPI_Comm_test_inter`. No function makes an inter-communicator.
pub fn comm_test_inter(mpi: &Mpi, comm: CommHandle) -> Result<bool> {
    mpi.read_team(comm, |_| Ok(false))
}

/// `MPI_Comm_dup`
pub fn comm_dup(mpi: &Mpi, comm: CommHandle) -> Result<CommHandle> {
    let topology = mpi.objects().comms.get(comm, "comm")?.topology.clone();
    add(mpi, comm, mpi.with_team(comm, |team| Ok(team.duplicate(&mpi.runtime)?))?, topology)
}

/// `MPI_Comm_create`
pub fn comm_create(mpi: &Mpi, comm: CommHandle, group: GroupHandle) -> Result<CommHandle> {
    let (whole, part) = (group_of(mpi, comm, "comm")?, groups::find(mpi, group, "group")?);
    if let Some(stranger) = part.outside(&whole).next() {
        let message = format!("group holds rank {stranger} of MPI_COMM_WORLD, which is not in comm");
        return Err(Error::new(Class::Group, message));
    }
    // Different groups must be disjoint, so their first members tell them apart.
    let rank = part.rank_of(mpi.world.index());
    split(mpi, comm, rank.map(|_| part.members[0]), rank.unwrap_or(0), None)
}

/// `MPI_Comm_split`
pub fn comm_split(mpi: &Mpi, comm: CommHandle, color: i32, key: i32) -> Result<CommHandle> {
    if color < 0 && color != UNDEFINED {
        return Err(Error::argument(Class::Arg, "color", color, "0 or more, or MPI_UNDEFINED"));
    }
    split(mpi, comm, color.try_into().ok(), key, None)
}

/// `MPI_Comm_split_type`
pub fn comm_split_type(
    mpi: &Mpi,
    comm: CommHandle,
    kind: i32,
    key: i32,
    info: InfoHandle,
) -> Result<CommHandle> {
    info.check()?;
    let color = match kind {
        // The runtime starts only a job whose processes are all on one node.
        COMM_TYPE_SHARED => Some(0),
        UNDEFINED => None,
        _ => {
            return Err(Error::argument(
                Class::Arg,
                "split_type",
                kind,
                "MPI_COMM_TYPE_SHARED or MPI_UNDEFINED",
            ));
        }
    };
    split(mpi, comm, color, key, None)
}

/// `MPI_Comm_free`
pub fn comm_free(mpi: &Mpi, handle: &mut CommHandle) -> Result<()> {
    let objects = &mut *mpi.objects();
    let comm = objects.comms.derived.remove(*handle).ok_or_else(|| handle.invalid("comm"))?;
    // Looking for its users here spares each request the cost of counting itself.
    let requests = objects.requests.objects().map(|request| request.comm);
    let used: HashSet<_> = requests.chain(objects.messages.objects().map(|message| message.comm)).collect();
    objects.comms.retired.insert(*handle, comm);
    objects.comms.retired.retain(|handle, _| used.contains(handle));
    *handle = CommHandle::NULL;
    Ok(())
}

/// `MPI_Comm_set_name`
pub fn comm_set_name(mpi: &Mpi, comm: CommHandle, name: &[u8]) -> Result<()> {
    mpi.objects().comms.get_mut(comm, "comm")?.name = object_name(name);
    Ok(())
}

/// `MPI_Comm_get_name`
pub fn comm_get_name(mpi: &Mpi, comm: CommHandle) -> Result<Vec<u8>> {
    Ok(mpi.objects().comms.get(comm, "comm")?.name.clone())
}
