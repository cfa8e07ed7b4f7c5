//! Persistent requests, whose arguments are checked once and used at each start.

use std::sync::Arc;

use canele::raw::collective::Team;
use canele::raw::{self, Mode};

use super::partitioned::Partitioned;
use super::peer::{Destination, Origin};
use super::request::{Request, State};
use super::watch::Watch;
use super::work::Work;
use super::{buffered, start_receive, start_send};
use crate::arguments::Checked;
use crate::{Class, CommHandle, Data, Error, Handle, Mpi, RequestHandle, Result};

pub(super) enum Persistent {
    Message { data: Checked<'static>, action: Action },
    Work(Arc<dyn Fn() -> Work + Send + Sync>),
    Partitioned(Partitioned),
}

#[derive(Clone, Copy)]
pub(super) enum Action {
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
    let persistent = Persistent::Message {
        action: mpi.read_team(comm, action)?,
        data: data.check_on(mpi, comm)?.into_owned(),
    };
    let mut request = Request::new(comm, peer, State::Inactive);
    request.persistent = Some(Arc::new(persistent));
    mpi.objects().requests.insert(request)
}

/// `MPI_Send_init`
pub fn send_init(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    prepare(mpi, data, dest, comm, |team| {
        Ok(Action::Send(Destination::new(team, dest, tag)?, Mode::Overlapped))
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
    if mpi.checks_sends { start_watched(mpi, handle) } else { start_unwatched(mpi, handle) }
}

#[cold]
fn start_watched(mpi: &Mpi, handle: RequestHandle) -> Result<()> {
    let objects = mpi.objects();
    let request = objects.requests.get(handle);
    let persistent = startable(request, handle)?.clone();
    let envelope = match &*persistent {
        Persistent::Message { action: Action::Send(to, _) | Action::BufferedSend(to), .. } => to.0,
        Persistent::Partitioned(Partitioned::Send(sender)) => sender.to,
        _ => None,
    };
    let to = request.zip(envelope).map(|(request, envelope)| request.addressee(envelope.tag));
    drop(objects);
    let watch = match (&*persistent, to) {
        (Persistent::Message { data, .. }, Some(to)) => {
            Watch::whole(mpi, data.clone(), to).map_err(|error| error.on(to.comm))?
        }
        (Persistent::Partitioned(Partitioned::Send(sender)), Some(to)) => sender.watch(mpi, to),
        _ => return start_unwatched(mpi, handle),
    };
    start_unwatched(mpi, handle)?;
    watch.attach(handle).map(drop)
}

fn start_unwatched(mpi: &Mpi, handle: RequestHandle) -> Result<()> {
    let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
    let request = objects.requests.get(handle);
    let (persistent, comm) =
        (startable(request, handle)?, request.map_or(CommHandle::NULL, |request| request.comm));
    let started = match &**persistent {
        Persistent::Message { data, action: Action::Send(to, mode) } => {
            start_send(&mut engine, data.buffer(), *to, *mode).map(State::Sending)
        }
        Persistent::Message { data, action: Action::Receive(from) } => {
            start_receive(&mut engine, data.buffer(), *from).map(State::receiving)
        }
        Persistent::Message { data, action: Action::BufferedSend(to) } => {
            let (data, to) = (data.clone(), *to);
            drop((objects, engine));
            let sent = buffered::send(mpi, data.buffer(), to, comm);
            objects = mpi.objects();
            sent.map(|()| State::Sending(raw::Request::DONE))
        }
        Persistent::Work(make) => {
            let make = make.clone();
            drop((objects, engine));
            mpi.begin(handle, make());
            return Ok(());
        }
        Persistent::Partitioned(partitioned) => {
            let work = partitioned.start(mpi.forever());
            drop((objects, engine));
            mpi.begin(handle, work);
            return Ok(());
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
