//! Sending and receiving.
//!
//! This is the small-message path: it allocates nothing, and errors leave it by cold functions. A
//! predefined type on `MPI_COMM_WORLD` needs no look-up, and a send that ends at once needs no request.

pub mod buffered;
pub mod completion;
pub mod enqueued;
pub mod exchange;
pub mod generalized;
pub mod partitioned;
mod peer;
pub mod persistent;
pub mod probe;
pub(crate) mod request;
pub mod status;
mod watch;
pub(crate) mod work;

use canele::raw::collective::Team;
use canele::raw::{self, Buffer, Engine, Mode, Receipt};

use crate::constants::ANY_SOURCE;
use crate::{CommHandle, Data, Error, Mpi, RequestHandle, Result, Status};
use peer::{Destination, Origin};
use request::{Request, State};
use watch::Addressee;

/// Checks a buffer and a communicator, and lets `start` use them under the engine's lock.
#[inline(always)]
fn begin<T>(
    mpi: &Mpi,
    data: Data,
    comm: CommHandle,
    start: impl FnOnce(&mut Engine, Buffer, &Team) -> Result<T>,
) -> Result<T> {
    match data.plain() {
        Some(buffer) if comm == CommHandle::WORLD => {
            start(&mut mpi.runtime.lock(), mpi.world.mark(buffer), &mpi.world)
        }
        _ => look_up_and_begin(mpi, data, comm, start),
    }
}

#[inline(never)]
fn look_up_and_begin<T>(
    mpi: &Mpi,
    data: Data,
    comm: CommHandle,
    start: impl FnOnce(&mut Engine, Buffer, &Team) -> Result<T>,
) -> Result<T> {
    let (mut engine, objects) = (mpi.runtime.lock(), mpi.objects());
    let team = &objects.comms.get(comm, "comm")?.team;
    start(&mut engine, team.mark(data.buffer(&objects.types)?), team)
}

#[inline(always)]
fn start_send(engine: &mut Engine, buffer: Buffer, to: Destination, mode: Mode) -> Result<raw::Request> {
    match to.0 {
        Some(envelope) => engine.start_send(buffer, envelope, mode).map_err(Error::of_buffer),
        None => Ok(raw::Request::DONE),
    }
}

/// Starts a receive, unless it is from `MPI_PROC_NULL`.
#[inline(always)]
fn start_receive(engine: &mut Engine, buffer: Buffer, from: Origin) -> Result<Option<raw::Request>> {
    match from.0 {
        Some(pattern) => engine.start_receive(buffer, pattern).map(Some).map_err(Error::of_buffer),
        None => Ok(None),
    }
}

/// Starts a blocking receive from `source` of `team`. If that ends at once, this fills in the status and gives nothing.
#[inline(always)]
fn try_to_receive(
    engine: &mut Engine,
    buffer: Buffer,
    from: Origin,
    source: i32,
    team: &Team,
    status: &mut Option<&mut Status>,
) -> Result<Option<raw::Request>> {
    let Some(pattern) = from.0 else {
        Status::NO_PROCESS.report(status.take());
        return Ok(None);
    };
    match engine.receive(buffer, pattern).map_err(Error::of_buffer)? {
        Receipt::Started(receive) => return Ok(Some(receive)),
        Receipt::Ended(ended) if status.is_some() => {
            Status::of(&ended, peer::sender(&ended, source, || Some(team))).report(status.take());
        }
        Receipt::Ended(_) => {}
    }
    Ok(None)
}

#[inline(always)]
fn finish_send(mpi: &Mpi, send: raw::Request) -> Result<()> {
    #[inline(never)]
    fn wait(mpi: &Mpi, send: raw::Request) -> Result<()> {
        request::outcome(mpi.runtime.wait(send))
    }
    if send != raw::Request::DONE {
        return wait(mpi, send);
    }
    mpi.runtime.flush();
    Ok(())
}

/// Waits for a receive from `source` of `comm`.
#[inline(always)]
fn finish_receive(
    mpi: &Mpi,
    receive: Option<raw::Request>,
    source: i32,
    comm: CommHandle,
    status: Option<&mut Status>,
) -> Result<()> {
    let Some(receive) = receive else {
        Status::NO_PROCESS.report(status);
        return Ok(());
    };
    if source == ANY_SOURCE && comm != CommHandle::WORLD && status.is_some() {
        return finish_wildcard(mpi, receive, comm, status);
    }
    let ended = mpi.runtime.wait(receive);
    Status::of(&ended, peer::sender(&ended, source, || None)).report(status);
    request::outcome(ended)
}

/// The team names the sender. It is held throughout, since another thread may free the communicator.
#[inline(never)]
fn finish_wildcard(
    mpi: &Mpi,
    receive: raw::Request,
    comm: CommHandle,
    status: Option<&mut Status>,
) -> Result<()> {
    let team = mpi.share_team(comm).map_err(|error| withdraw(mpi, Some(receive), error))?;
    let ended = mpi.runtime.wait(receive);
    Status::of(&ended, peer::sender(&ended, ANY_SOURCE, || Some(&team))).report(status);
    mpi.return_team(comm, team);
    request::outcome(ended)
}

/// Takes back an operation of a call that cannot go on.
#[cold]
fn withdraw(mpi: &Mpi, started: Option<raw::Request>, error: impl Into<Error>) -> Error {
    if let Some(request) = started {
        mpi.runtime.lock().cancel(request);
        mpi.runtime.wait(request);
    }
    error.into()
}

/// A buffer's bytes, in host memory.
fn packed(mpi: &Mpi, buffer: Buffer) -> Result<Vec<u8>> {
    mpi.runtime.packed(buffer).map_err(Error::of_buffer)
}

#[inline(always)]
fn send_in(mode: Mode, mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<()> {
    let send = begin(
        mpi,
        data,
        comm,
        #[inline(always)]
        move |engine, buffer, team| start_send(engine, buffer, Destination::new(team, dest, tag)?, mode),
    )?;
    finish_send(mpi, send)
}

#[inline(always)]
fn isend_in(
    mode: Mode,
    mpi: &Mpi,
    data: Data,
    dest: i32,
    tag: i32,
    comm: CommHandle,
) -> Result<RequestHandle> {
    watch::around(
        mpi,
        data,
        Addressee { dest, tag, comm },
        #[inline(always)]
        move || {
            let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
            objects.requests.reserve()?;
            let team = &objects.comms.get(comm, "comm")?.team;
            let to = Destination::new(team, dest, tag)?;
            match start_send(&mut engine, team.mark(data.buffer(&objects.types)?), to, mode)? {
                raw::Request::DONE => Ok(RequestHandle::SENT),
                send => objects.requests.insert(Request::new(comm, dest, State::Sending(send))),
            }
        },
    )
}

/// `MPI_Send`
#[inline(always)]
pub fn send(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<()> {
    send_in(Mode::Standard, mpi, data, dest, tag, comm)
}

/// `MPI_Ssend`
pub fn ssend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<()> {
    send_in(Mode::Synchronous, mpi, data, dest, tag, comm)
}

/// `MPI_Rsend`, which is a standard send.
pub fn rsend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<()> {
    send(mpi, data, dest, tag, comm)
}

/// `MPI_Isend`
#[inline(always)]
pub fn isend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    isend_in(Mode::Overlapped, mpi, data, dest, tag, comm)
}

/// `MPI_Issend`
pub fn issend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    isend_in(Mode::Synchronous, mpi, data, dest, tag, comm)
}

/// `MPI_Irsend`, which is a standard send.
pub fn irsend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    isend(mpi, data, dest, tag, comm)
}

/// `MPI_Recv`
#[inline(always)]
pub fn recv(
    mpi: &Mpi,
    data: Data,
    source: i32,
    tag: i32,
    comm: CommHandle,
    mut status: Option<&mut Status>,
) -> Result<()> {
    let unfinished = begin(
        mpi,
        data,
        comm,
        #[inline(always)]
        |engine, buffer, team| {
            try_to_receive(engine, buffer, Origin::new(team, source, tag)?, source, team, &mut status)
        },
    )?;
    match unfinished {
        Some(receive) => finish_receive(mpi, Some(receive), source, comm, status),
        None => Ok(()),
    }
}

/// `MPI_Irecv`
#[inline(always)]
pub fn irecv(mpi: &Mpi, data: Data, source: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
    objects.requests.reserve()?;
    let team = &objects.comms.get(comm, "comm")?.team;
    let from = Origin::new(team, source, tag)?;
    let receive = start_receive(&mut engine, team.mark(data.buffer(&objects.types)?), from)?;
    objects.requests.insert(Request::new(comm, source, State::receiving(receive)))
}
