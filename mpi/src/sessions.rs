//! Sessions. They all share the one engine, which the first of them starts unless `MPI_Init` has.

use crate::constants::THREAD_MULTIPLE;
use crate::errors::handlers::set_errhandler;
use crate::groups::{self, Group};
use crate::info::{Info, MEMORY_KINDS, THREAD_LEVELS, memory_kinds};
use crate::point_to_point::buffered;
use crate::{
    Class, Error, GroupHandle, Handle, HandlerHandle, InfoHandle, Mpi, OutArray, Process, Result,
    SessionHandle,
};

pub(crate) const WORLD_SET: &str = "mpi://WORLD";
pub(crate) const SELF_SET: &str = "mpi://SELF";
const SETS: [&str; 2] = [WORLD_SET, SELF_SET];

pub(crate) struct Session {
    thread_level: i32,
    /// The kinds of memory that the program asked for.
    pub requested_kinds: Option<String>,
}

/// The members of a process set.
fn members(mpi: &Mpi, session: SessionHandle, pset_name: &[u8]) -> Result<Group> {
    mpi.check_object(session.into())?;
    // The standard's names for sets are URIs, so their case does not matter.
    if pset_name.eq_ignore_ascii_case(WORLD_SET.as_bytes()) {
        Ok(Group::new(session, mpi.world.ranks()))
    } else if pset_name.eq_ignore_ascii_case(SELF_SET.as_bytes()) {
        Ok(Group::new(session, [mpi.runtime.rank()]))
    } else {
        let name = pset_name.escape_ascii();
        Err(Error::new(Class::Arg, format!("pset_name is \"{name}\", but must be {WORLD_SET} or {SELF_SET}")))
    }
}

fn requested_level(info: &Info) -> Result<i32> {
    let Some(name) = info.get("thread_level") else { return Ok(THREAD_MULTIPLE) };
    let level = THREAD_LEVELS.iter().position(|known| known.eq_ignore_ascii_case(name));
    level.map(|level| level as i32).ok_or_else(|| {
        let message = format!("info has thread_level \"{name}\", which must name an MPI_THREAD_ constant");
        Error::new(Class::InfoValue, message)
    })
}

/// `MPI_Session_init`
pub fn session_init(
    process: &'static Process,
    info: InfoHandle,
    errhandler: HandlerHandle,
) -> Result<SessionHandle> {
    process.handlers.lock().find(errhandler, SessionHandle::NULL.into())?;
    let attempt = || {
        let info = process.info(info)?;
        let level = requested_level(&info)?;
        let mpi = process.open_session(level)?;
        let thread_level = mpi.provided(level);
        let requested_kinds = info.get(MEMORY_KINDS).map(String::from);
        let session = mpi.objects().sessions.insert(Session { thread_level, requested_kinds })?;
        mpi.register(session);
        set_errhandler(mpi, session, errhandler).map(|()| session)
    };
    attempt().map_err(|error| error.to(errhandler, SessionHandle::NULL))
}

/// `MPI_Session_finalize`
pub fn session_finalize(mpi: &Mpi, session: &mut SessionHandle) -> Result<()> {
    if mpi.process.is_fork() {
        *session = SessionHandle::NULL;
        return Ok(());
    }
    buffered::session_detach_buffer(mpi, *session)?;
    mpi.objects().sessions.remove(*session).ok_or_else(|| session.invalid("session"))?;
    mpi.unregister(*session);
    *session = SessionHandle::NULL;
    mpi.process.close_session(mpi)
}

/// `MPI_Session_get_info`
pub fn session_get_info(mpi: &Mpi, session: SessionHandle) -> Result<InfoHandle> {
    let objects = mpi.objects();
    let found = objects.sessions.get(session).ok_or_else(|| session.invalid("session"))?;
    let level = THREAD_LEVELS[found.thread_level as usize];
    let requested = found.requested_kinds.clone();
    drop(objects);
    let kinds = memory_kinds(mpi, requested.as_deref());
    mpi.add_info(Info::from_iter([("thread_level", level), (MEMORY_KINDS, &kinds)]))
}

/// `MPI_Session_get_num_psets`
pub fn session_get_num_psets(mpi: &Mpi, session: SessionHandle, info: InfoHandle) -> Result<i32> {
    mpi.check_object(session.into())?;
    mpi.info(info).map(|_| SETS.len() as i32)
}

/// `MPI_Session_get_nth_pset`
pub fn session_get_nth_pset(
    mpi: &Mpi,
    session: SessionHandle,
    info: InfoHandle,
    n: i32,
    pset_len: &mut i32,
    mut pset_name: impl OutArray<Item = u8>,
) -> Result<()> {
    let last = session_get_num_psets(mpi, session, info)? - 1;
    let name = SETS
        .get(n as usize)
        .ok_or_else(|| Error::argument(Class::Arg, "n", n, format_args!("from 0 to {last}")))?;
    let negative = |_| Error::argument(Class::Arg, "pset_len", *pset_len, "0 or more");
    pset_name.store(name, (*pset_len).try_into().map_err(negative)?)?;
    *pset_len = name.len() as i32 + 1;
    Ok(())
}

/// `MPI_Session_get_pset_info`
pub fn session_get_pset_info(mpi: &Mpi, session: SessionHandle, pset_name: &[u8]) -> Result<InfoHandle> {
    mpi.add_info(Info::from_iter([("mpi_size", members(mpi, session, pset_name)?.size().to_string())]))
}

/// `MPI_Group_from_session_pset`
pub fn group_from_session_pset(mpi: &Mpi, session: SessionHandle, pset_name: &[u8]) -> Result<GroupHandle> {
    groups::add(mpi, members(mpi, session, pset_name)?)
}
