//! Probes, and receives of the messages that a probe has matched.

use canele::raw::collective::Team;
use canele::raw::{self, Claimed, Engine, Pattern};

use super::completion::wait;
use super::peer::{Origin, sender};
use super::request::{Request, State};
use crate::constants::{ANY_SOURCE, PROC_NULL};
use crate::{CommHandle, Data, Error, Handle, MessageHandle, Mpi, RequestHandle, Result, Status};

/// A message that no other receive can take.
pub(crate) struct Message {
    pub comm: CommHandle,
    source: i32,
    /// `None` only while a receive of it starts.
    claimed: Option<Claimed>,
}

/// What a probe gives for `MPI_PROC_NULL`, or else lets `search` look for a message and describes it.
#[inline(always)]
fn find<T>(
    mpi: &Mpi,
    (source, tag, comm): (i32, i32, CommHandle),
    status: Option<&mut Status>,
    nothing: T,
    search: impl FnOnce(&Team, Pattern) -> Option<Result<(raw::Status, T)>>,
) -> Result<Option<T>> {
    mpi.with_team(comm, |team| {
        let Origin(Some(pattern)) = Origin::new(team, source, tag)? else {
            Status::NO_PROCESS.report(status);
            return Ok(Some(nothing));
        };
        let Some((found, result)) = search(team, pattern).transpose()? else { return Ok(None) };
        Status::of(&found, sender(&found, source, || Some(team))).report(status);
        Ok(Some(result))
    })
}

/// Takes the next message of a pattern out of matching, and gives it a handle.
fn claim(
    mpi: &Mpi,
    engine: &mut Engine,
    comm: CommHandle,
    team: &Team,
    pattern: Pattern,
) -> Option<Result<(raw::Status, MessageHandle)>> {
    let found = engine.probe(pattern)?;
    let source = sender(&found, ANY_SOURCE, || Some(team));
    let messages = &mut mpi.objects().messages;
    let handle = messages
        .reserve()
        .and_then(|()| messages.insert(Message { comm, source, claimed: engine.claim(pattern) }));
    Some(handle.map(|handle| (found, handle)))
}

/// `MPI_Probe`
pub fn probe(mpi: &Mpi, source: i32, tag: i32, comm: CommHandle, status: Option<&mut Status>) -> Result<()> {
    let search = |_: &Team, pattern| Some(Ok((mpi.runtime.wait_until(|engine| engine.probe(pattern)), ())));
    find(mpi, (source, tag, comm), status, (), search).map(drop)
}

/// `MPI_Iprobe`
pub fn iprobe(
    mpi: &Mpi,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: Option<&mut Status>,
) -> Result<bool> {
    let search = |_: &Team, pattern| Some(Ok((mpi.runtime.poll(|engine| engine.probe(pattern))?, ())));
    Ok(find(mpi, (source, tag, comm), status, (), search)?.is_some())
}

/// `MPI_Mprobe`
pub fn mprobe(
    mpi: &Mpi,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: Option<&mut Status>,
) -> Result<MessageHandle> {
    let search =
        |team: &Team, pattern| Some(mpi.runtime.wait_until(|engine| claim(mpi, engine, comm, team, pattern)));
    Ok(find(mpi, (source, tag, comm), status, MessageHandle::NO_PROC, search)?.unwrap_or(MessageHandle::NULL))
}

/// `MPI_Improbe`
pub fn improbe(
    mpi: &Mpi,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: Option<&mut Status>,
) -> Result<(bool, MessageHandle)> {
    let search = |team: &Team, pattern| mpi.runtime.poll(|engine| claim(mpi, engine, comm, team, pattern));
    let found = find(mpi, (source, tag, comm), status, MessageHandle::NO_PROC, search)?;
    Ok((found.is_some(), found.unwrap_or(MessageHandle::NULL)))
}

/// `MPI_Mrecv`
pub fn mrecv(mpi: &Mpi, data: Data, message: &mut MessageHandle, status: Option<&mut Status>) -> Result<()> {
    wait(mpi, &mut imrecv(mpi, data, message)?, status)
}

/// `MPI_Imrecv`. If the buffer is refused, the message stays for another try.
pub fn imrecv(mpi: &Mpi, data: Data, handle: &mut MessageHandle) -> Result<RequestHandle> {
    let (mut engine, objects) = (mpi.runtime.lock(), &mut *mpi.objects());
    objects.requests.reserve()?;
    let request = if *handle == MessageHandle::NO_PROC {
        data.buffer(&objects.types)?;
        Request::new(CommHandle::SELF, PROC_NULL, State::NoProcess)
    } else {
        let message = objects.messages.get_mut(*handle).ok_or_else(|| handle.invalid("message"))?;
        let (comm, source) = (message.comm, message.source);
        let buffer = data.buffer(&objects.types).map_err(|error| error.on(comm))?;
        let buffer = objects.comms.team_in_use(comm).map_or(buffer, |team| team.mark(buffer));
        let claimed = message.claimed.take().expect("a message keeps its claim until it is received");
        let receive = engine.receive_claimed(buffer, claimed).map_err(|(error, claimed)| {
            message.claimed = Some(claimed);
            Error::of_buffer(error).on(comm)
        })?;
        objects.messages.remove(*handle);
        mpi.runtime.hasten(&mut engine, receive);
        Request::new(comm, source, State::Receiving(receive))
    };
    *handle = MessageHandle::NULL;
    objects.requests.insert(request)
}
