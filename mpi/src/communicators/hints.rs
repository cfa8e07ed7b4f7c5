//! A communicator's hints. The standard's assertions about matching are remembered; it is as fast without them.

use super::Comm;
use crate::info::{Assertion, Info, MEMORY_KINDS, memory_kinds};
use crate::{CommHandle, InfoHandle, Mpi, Result};

const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// The hints that mean something for a communicator.
#[derive(Default)]
pub(super) struct Hints {
    flags: Info,
    kinds: Option<Assertion>,
}

impl Hints {
    /// Nothing may be locked.
    pub fn of(mpi: &Mpi, given: &Info) -> Self {
        let flags = ASSERTIONS.iter().filter_map(|key| Some((key, given.flag(key)?.to_string()))).collect();
        Self { flags, kinds: Assertion::of(mpi, given) }
    }
}

impl Comm {
    /// Adds hints to those that it has, and tells its team of them all, unless that is a stand-in.
    pub(super) fn adopt(&mut self, given: Hints) {
        given.flags.iter().for_each(|(key, value)| self.hints.flags.set(key, value));
        self.hints.kinds = given.kinds.or(self.hints.kinds.take());
        if let Some(kinds) = self.hints.kinds.as_ref().filter(|_| !self.is_pending) {
            self.team.promise_host_memory(kinds.is_host_only);
        }
    }
}

/// Gives a communicator those of the hints that mean something for it.
pub(crate) fn give(mpi: &Mpi, comm: CommHandle, given: &Info) -> Result<()> {
    let given = Hints::of(mpi, given);
    mpi.objects().comms.get_mut(comm, "comm")?.adopt(given);
    Ok(())
}

impl Mpi {
    /// The value of [`MEMORY_KINDS`] for a communicator, and for the windows and files that are made from it.
    pub(crate) fn memory_kinds(&self, comm: CommHandle) -> Result<String> {
        let mut objects = self.objects();
        let session = objects.comms.get_mut(comm, "comm")?.session;
        let requested = objects.sessions.get(session).and_then(|session| session.requested_kinds.clone());
        drop(objects);
        Ok(memory_kinds(self, requested.as_deref()))
    }
}

/// `MPI_Comm_set_info`
pub fn comm_set_info(mpi: &Mpi, comm: CommHandle, info: InfoHandle) -> Result<()> {
    give(mpi, comm, &mpi.info(info)?)
}

/// `MPI_Comm_get_info`
pub fn comm_get_info(mpi: &Mpi, comm: CommHandle) -> Result<InfoHandle> {
    let mut info = Info::from_iter(ASSERTIONS.map(|key| (key, "false")));
    info.set(MEMORY_KINDS, mpi.memory_kinds(comm)?);
    let mut objects = mpi.objects();
    let Hints { flags, kinds } = &objects.comms.get_mut(comm, "comm")?.hints;
    flags.iter().for_each(|(key, value)| info.set(key, value));
    match kinds {
        // Theirs is the value for the whole world, which never changes.
        Some(kinds) if [CommHandle::WORLD, CommHandle::SELF].contains(&comm) => kinds.report(&mut info),
        Some(kinds) => kinds.narrow(&mut info),
        None => {}
    }
    drop(objects);
    mpi.add_info(info)
}
