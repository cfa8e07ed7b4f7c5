//! Processes of other jobs: starting them, connecting to them and parting from them.
//!
//! Two groups are joined by their roots, over a line that a port or the program's own socket gives. From then on
//! the other job's processes are peers of the engine like any other, so no other chapter knows of them.

mod introductions;
mod names;
mod ports;
mod spawn;
pub(crate) mod wiring;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use canele::raw::collective::Team;
use canele::raw::jobs::{Job, Line, Parent, Port};
pub(crate) use introductions::introduce;
pub use names::{lookup_name, publish_name, unpublish_name};
use parking_lot::Mutex;
pub use ports::{close_port, comm_accept, comm_connect, comm_join, open_port};
pub use spawn::{comm_spawn, comm_spawn_multiple};

use crate::arguments::bad_rank;
use crate::communicators::inter::bridge;
use crate::communicators::{add, comm_free, comm_set_name, require_intra};
use crate::{Class, CommHandle, Error, Handle, Mpi, Result, attributes};

/// What a process keeps for this chapter.
pub(crate) struct Processes {
    /// What this process was told of its parents, if it was spawned.
    descent: Option<Parent>,
    /// The communicator with them, whose handle may have been freed and used again since.
    parent: OnceLock<(CommHandle, Weak<Team>)>,
    /// The open ports, by name.
    ports: Mutex<HashMap<String, Arc<Port>>>,
    published: Mutex<Vec<names::Publication>>,
    /// The predefined attributes, which the program reads in place.
    universe_size: OnceLock<i32>,
    appnum: OnceLock<Option<i32>>,
}

impl Processes {
    pub fn new() -> Self {
        Self {
            descent: Parent::find(),
            parent: OnceLock::new(),
            ports: Mutex::default(),
            published: Mutex::default(),
            universe_size: OnceLock::new(),
            appnum: OnceLock::new(),
        }
    }

    /// Withdraws this process's names, and closes its ports.
    pub fn close(&self) {
        self.published.lock().clear();
        self.ports.lock().clear();
    }
}

impl Mpi {
    /// The attribute `MPI_UNIVERSE_SIZE`.
    pub(crate) fn universe_size(&self) -> &i32 {
        self.processes.universe_size.get_or_init(|| {
            let size = self.runtime.with_job(|job| Ok(job.universe_size())).unwrap_or(self.runtime.size());
            size.try_into().unwrap_or(i32::MAX)
        })
    }

    /// The attribute `MPI_APPNUM`, if it is set.
    pub(crate) fn appnum(&self) -> Option<&i32> {
        let given = || self.processes.descent.as_ref().map(|parent| parent.program);
        let asked = || self.runtime.with_job(|job| Ok(job.program())).ok()?;
        self.processes.appnum.get_or_init(|| given().or_else(asked)).as_ref()
    }

    /// What the jobs that descend from one have in common.
    fn family(&self) -> Result<u64> {
        let inherited = self.processes.descent.as_ref().map(|parent| parent.family);
        Ok(inherited.map_or_else(|| self.runtime.with_job(Job::identity), Ok)?)
    }
}

/// Gives the engine's errors the class of the call that met them.
fn as_class(class: Class) -> impl Fn(canele_base::Error) -> Error {
    move |error| Error::new(class, error.to_string())
}

/// Checks the arguments that every process gives to a call that joins `comm` to another group.
fn check_root(mpi: &Mpi, comm: CommHandle, root: i32) -> Result<u32> {
    require_intra(mpi, comm)?;
    let size = mpi.read_team(comm, |team| Ok(team.size()))?;
    if (root as u32) < size { Ok(root as u32) } else { Err(bad_rank(Class::Root, "root", root, size)) }
}

/// The line to another job would bypass a simulated platform, and stall its ranks.
fn check_real() -> canele_base::Result<()> {
    if canele::raw::simgrid::is_on() {
        let message = "nm_simgrid_run simulates one job, which can neither spawn nor connect; start all its programs \
                       together, with `:` between them";
        return Err(canele_base::Error::new(canele_base::ErrorKind::Launch, message));
    }
    Ok(())
}

/// The inter-communicator of `comm` and the group at the other end of a line, which only `root` opens. If that
/// fails, so does every process of `comm`. A line that breaks is an error of the given `class`.
fn join_groups(
    mpi: &Mpi,
    comm: CommHandle,
    root: u32,
    class: Class,
    open: impl FnOnce() -> Result<Line>,
) -> Result<CommHandle> {
    let runtime = &mpi.runtime;
    let swap =
        |line: &Line, ours: &[u8]| line.swap(ours, &mut runtime.pauser(|| None)).map_err(as_class(class));
    let team = mpi.with_team(comm, |local| {
        let opened = (local.index() == root).then(|| {
            check_real().map_err(as_class(class))?;
            let line = open()?;
            let theirs = swap(&line, &root.to_le_bytes())?;
            Ok::<_, Error>((line, theirs.try_into().map_or(0, u32::from_le_bytes)))
        });
        let line = || opened.as_ref().expect("only the root swaps").as_ref().map_err(Error::clone);
        let team = bridge(mpi, local, root, |ours| swap(&line()?.0, &ours))?;
        if let Some(Ok((_, its_root))) = opened {
            // The roots talk once, so that each has a connection by which to notice the other's death.
            let pair = team.meeting_of(vec![runtime.rank(), team.rank(its_root)], 0, "roots");
            runtime.block_on(pair.highest(runtime, 0))?;
        }
        Ok(team)
    })?;
    add(mpi, comm, team, None)
}

/// Joins the world to its parents, if it was spawned. They wait for this.
pub(crate) fn join_parent(mpi: &Mpi) -> Result<()> {
    let Some(Parent { port, .. }) = &mpi.processes.descent else { return Ok(()) };
    let parent = join_groups(mpi, CommHandle::WORLD, 0, Class::Spawn, || ports::call(mpi, port, None))?;
    let team = mpi.share_team(parent)?;
    mpi.processes.parent.get_or_init(|| (parent, Arc::downgrade(&team)));
    comm_set_name(mpi, parent, b"MPI_COMM_PARENT")
}

/// `MPI_Comm_get_parent`
pub fn comm_get_parent(mpi: &Mpi) -> Result<CommHandle> {
    let is_there = |(handle, team): &&(CommHandle, Weak<Team>)| {
        mpi.read_team(*handle, |found| Ok(std::ptr::eq(found, team.as_ptr()))).unwrap_or(false)
    };
    Ok(mpi.processes.parent.get().filter(is_there).map_or(CommHandle::NULL, |parent| parent.0))
}

/// `MPI_Comm_disconnect`
pub fn comm_disconnect(mpi: &Mpi, comm: &mut CommHandle) -> Result<()> {
    if matches!(*comm, CommHandle::WORLD | CommHandle::SELF) {
        return Err(Error::new(
            Class::Comm,
            format!("comm is {}, which cannot be disconnected", comm.describe()),
        ));
    }
    let peers: Vec<_> =
        mpi.read_team(*comm, |team| Ok(team.ranks().chain(team.local().ranks()).collect()))?;
    // The callbacks may still communicate.
    attributes::delete_all(mpi, (*comm).into())?;
    mpi.with_team(*comm, |team| Ok(mpi.runtime.drain(team)?))?;
    comm_free(mpi, comm)?;
    mpi.objects().sweep_communicators();
    mpi.runtime.release(&mpi.world, &peers);
    Ok(())
}
