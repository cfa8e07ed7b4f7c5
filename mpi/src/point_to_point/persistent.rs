//! Persistent requests, whose arguments are checked once and used at each start.

use std::sync::Arc;

use canele::raw::collective::Team;
use canele::raw::{self, Mode};

use super::peer::{Destination, Origin};
use super::request::{Request, State};
use super::{buffered, start_receive, start_send};
use crate::arguments::Checked;
use crate::{Class, CommHandle, Data, Error, Handle, Mpi, RequestHandle, Result};

pub(super) struct Persistent {
    data: Checked<'static>,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Send(Destination, Mode),
    BufferedSend(Destination),
    Receive(Origin),
}

fn prepare(
    mpi: &Mpi,
    data: Data,
    peer: i32,
    comm: CommHandle,
    action: impl FnOnce(&Team) -> Result<Action>,
) -> Result<RequestHandle> {
    let persistent = Persistent { action: mpi.read_team(comm, action)?, data: data.check(mpi)?.into_owned() };
    let mut request = Request::new(comm, peer, State::Inactive);
    request.persistent = Some(Arc::new(persistent));
    mpi.objects().requests.insert(request)
}

/// `MPI_Send_init`
pub fn send_init(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    prepare(mpi, data, dest, comm, |team| {
        Ok(Action::Send(Destination::new(team, dest, tag)?, Mode::Standard))
    })
}

pub use send_init as rsend_init;

/// `MPI_Ssend_init`
pub fn ssend_init(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    prepare(mpi, data, dest, comm, |team| {
        Ok(Action::Send(Destination::new(team, dest, tag)?, Mode::Synchronous))
    })
}

/// `MPI_Bsend_init`
pub fn bsend_init(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    prepare(mpi, data, dest, comm, |team| Destination::new(team, dest, tag).map(Action::BufferedSend))
}

/// `MPI_Recv_init`
pub fn recv_init(mpi: &Mpi, data: Data, source: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    prepare(mpi, data, source, comm, |team| Origin::new(team, source, tag).map(Action::Receive))
}

/// What a request does, if it may be started.
fn startable(request: Option<&Request>, handle: RequestHandle) -> Result<&Arc<Persistent>> {
    let problem = match request {
        Some(Request { state: State::Inactive, persistent: Some(persistent), .. }) => return Ok(persistent),
        Some(Request { persistent: Some(_), .. }) => "is active; wait for it before starting it again",
        None if handle != RequestHandle::SENT => return Err(handle.invalid("a request")),
        _ => "is not persistent; see MPI_Send_init and MPI_Recv_init",
    };
    let error = Error::new(Class::Request, format!("the request {} {problem}", handle.describe()));
    Err(error.on(request.map_or(CommHandle::NULL, |request| request.comm)))
}

/// `MPI_Start`
pub fn start(mpi: &Mpi, &mut handle: &mut RequestHandle) -> Result<()> {
    let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
    let request = objects.requests.get(handle);
    let (persistent, comm) =
        (startable(request, handle)?, request.map_or(CommHandle::NULL, |request| request.comm));
    let buffer = persistent.data.buffer();
    let started = match persistent.action {
        Action::Send(to, mode) => start_send(&mut engine, buffer, to, mode).map(State::Sending),
        Action::Receive(from) => start_receive(&mut engine, buffer, from).map(State::receiving),
        Action::BufferedSend(to) => {
            let persistent = persistent.clone();
            drop((objects, engine));
            let sent = buffered::send(mpi, persistent.data.buffer(), to);
            objects = mpi.objects();
            sent.map(|()| State::Sending(raw::Request::DONE))
        }
    };
    let state = started.map_err(|error| error.on(comm))?;
    objects.requests.get_mut(handle).ok_or_else(|| handle.invalid("a request"))?.state = state;
    Ok(())
}

/// `MPI_Startall`
pub fn startall(mpi: &Mpi, requests: &mut [RequestHandle]) -> Result<()> {
    let objects = mpi.objects();
    requests.iter().try_for_each(|&handle| startable(objects.requests.get(handle), handle).map(drop))?;
    drop(objects);
    requests.iter_mut().try_for_each(|handle| start(mpi, handle))
}
