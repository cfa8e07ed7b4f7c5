//! Buffered sends. A message is packed into an attached buffer, which may be on a device, and sent from there.
//!
//! The buffer is that of the message's communicator, or else of that one's session, or else of the process.

mod pool;

use std::collections::HashMap;
use std::sync::Arc;

use canele::raw::{self, Buffer, Engine, Envelope, Mode};
use parking_lot::Mutex;

use super::peer::Destination;
use super::request::{Extra, Request, State};
use super::watch::{self, Addressee};
use super::{packed, start_send};
use crate::constants::PROC_NULL;
use crate::{Class, CommHandle, Data, Error, Mpi, Object, RequestHandle, Result, SessionHandle};
use pool::{Pool, is_automatic};

/// What a buffer is attached to; `None` for the process.
type Holder = Option<Object>;

/// The attached buffers. Each one's lock comes after the engine's and the objects'.
pub(crate) type Attached = HashMap<Holder, Arc<Mutex<Pool>>>;

/// The messages that were in a buffer at some moment.
pub(super) struct Mark {
    pool: Arc<Mutex<Pool>>,
    count: u64,
}

impl Mark {
    /// `None` if there is no buffer.
    fn now(mpi: &Mpi, holder: Holder) -> Option<Self> {
        let pool = mpi.objects().attached.get(&holder)?.clone();
        let count = pool.lock().count;
        Some(Self { pool, count })
    }

    /// Whether they have all left.
    pub fn is_passed(&self, engine: &Engine) -> bool {
        self.pool.lock().has_sent(engine, self.count)
    }

    /// Frees their room, and tells whether one failed.
    pub fn reclaim(&self, engine: &mut Engine) -> Result<()> {
        self.pool.lock().reclaim(engine)
    }
}

fn pool_for(mpi: &Mpi, comm: CommHandle) -> Result<Arc<Mutex<Pool>>> {
    let objects = mpi.objects();
    let session = objects.comms.get(comm, "comm").ok().map(|comm| comm.session);
    let holders = [Some(comm.into()), session.map(Object::from), None];
    let missing = || Error::new(Class::Buffer, "no buffer is attached; call MPI_Buffer_attach first");
    holders.iter().find_map(|holder| objects.attached.get(holder)).cloned().ok_or_else(missing)
}

pub(super) fn send(mpi: &Mpi, buffer: Buffer, to: Destination, comm: CommHandle) -> Result<()> {
    match to.0.filter(|_| !buffer.is_empty()) {
        Some(envelope) => {
            let pool = pool_for(mpi, comm)?;
            let send = if is_automatic(pool.lock().address) { send_copy } else { send_from_pool };
            send(mpi, buffer, envelope, &pool)?;
        }
        None => {
            let mut engine = mpi.runtime.lock();
            start_send(&mut engine, Buffer::EMPTY, to, Mode::Standard).map(|send| engine.forget(send))?;
        }
    }
    mpi.runtime.flush();
    Ok(())
}

fn send_from_pool(mpi: &Mpi, buffer: Buffer, to: Envelope, pool: &Mutex<Pool>) -> Result<()> {
    // Progress comes first, since it may free room.
    let look = |engine: &mut Engine| pool.lock().reserve(engine, buffer.len()).transpose();
    let (number, address) = mpi.runtime.poll(look).unwrap_or_else(|| mpi.runtime.wait_until(look))?;
    let residence = pool.lock().residence.clone();
    let packed = Buffer::bytes(address, buffer.len()).within(&residence);
    let copied = mpi.runtime.copy(buffer, packed);
    let mut engine = mpi.runtime.lock();
    let started = copied.and_then(|_| engine.start_send(packed, to, Mode::Standard));
    pool.lock().fill(number, *started.as_ref().unwrap_or(&raw::Request::DONE));
    started.map(drop).map_err(Error::of_buffer)
}

fn send_copy(mpi: &Mpi, buffer: Buffer, to: Envelope, pool: &Mutex<Pool>) -> Result<()> {
    mpi.runtime.poll(|engine| Some(pool.lock().reclaim(engine))).transpose()?;
    let copy = packed(mpi, buffer)?;
    let mut engine = mpi.runtime.lock();
    let send = engine.start_owned_send(copy, to, Mode::Standard)?;
    pool.lock().add_copy(&mut engine, send);
    Ok(())
}

/// `MPI_Bsend`
pub fn bsend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<()> {
    let to = mpi.read_team(comm, |team| Destination::new(team, dest, tag))?;
    send(mpi, data.check_on(mpi, comm)?.buffer(), to, comm)
}

/// `MPI_Ibsend`, which is complete as it returns.
pub fn ibsend(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    let start = || bsend(mpi, data, dest, tag, comm).map(|()| RequestHandle::SENT);
    watch::around(mpi, data, Addressee { dest, tag, comm }, start)
}

fn attach(mpi: &Mpi, holder: Holder, buffer: Data) -> Result<()> {
    buffer.require_contiguous(Class::Buffer)?;
    let size = if is_automatic(buffer.address) { 0 } else { buffer.check(mpi)?.count };
    let residence = mpi.residence(Buffer::bytes(buffer.address, size))?;
    let attached = &mut mpi.objects().attached;
    if attached.contains_key(&holder) {
        return Err(Error::new(Class::Buffer, "a buffer is attached already; detach it first"));
    }
    attached.insert(holder, Arc::new(Mutex::new(Pool::new(buffer.address, size, residence))));
    Ok(())
}

fn flush(mpi: &Mpi, holder: Holder) -> Result<()> {
    let Some(mark) = Mark::now(mpi, holder) else { return Ok(()) };
    mpi.runtime.wait_until(|engine| mark.is_passed(engine).then(|| mark.reclaim(engine)))
}

fn start_flush(mpi: &Mpi, holder: Holder) -> Result<RequestHandle> {
    let Some(mark) = Mark::now(mpi, holder) else { return Ok(RequestHandle::SENT) };
    let comm = if let Some(Object::Comm(comm)) = holder { comm } else { CommHandle::NULL };
    let request = Request::new(comm, PROC_NULL, State::Sending(raw::Request::DONE));
    mpi.objects().requests.insert(request.with(Extra::Flush(mark)))
}

/// Waits until every message of a buffer has left, and gives it up. With no buffer attached it gives a null
/// pointer, so a library can save and restore one.
pub(crate) fn detach(mpi: &Mpi, holder: Holder) -> Result<(usize, i64)> {
    flush(mpi, holder)?;
    let Some(pool) = mpi.objects().attached.remove(&holder) else { return Ok((0, 0)) };
    let pool = pool.lock();
    Ok((pool.address.pointer().expose_provenance(), pool.size as i64))
}

/// Detaches every buffer as the world ends, but for those that belong to a session that stays open.
pub(crate) fn detach_all(mpi: &Mpi) -> Result<()> {
    let objects = mpi.objects();
    let stays = |holder: &Holder| match *holder {
        Some(Object::Comm(comm)) => {
            objects.comms.get(comm, "comm").is_ok_and(|comm| objects.sessions.get(comm.session).is_some())
        }
        other => other.is_some(),
    };
    let holders: Vec<_> = objects.attached.keys().copied().filter(|holder| !stays(holder)).collect();
    drop(objects);
    holders.into_iter().try_for_each(|holder| detach(mpi, holder).map(drop))
}

fn of_comm(mpi: &Mpi, comm: CommHandle) -> Result<Holder> {
    mpi.read_team(comm, |_| Ok(Some(comm.into())))
}

fn of_session(mpi: &Mpi, session: SessionHandle) -> Result<Holder> {
    mpi.check_object(session.into()).map(|()| Some(session.into()))
}

/// `MPI_Buffer_attach`
pub fn buffer_attach(mpi: &Mpi, buffer: Data) -> Result<()> {
    attach(mpi, None, buffer)
}

/// `MPI_Buffer_detach`
pub fn buffer_detach(mpi: &Mpi) -> Result<(usize, i64)> {
    detach(mpi, None)
}

/// `MPI_Buffer_flush`
pub fn buffer_flush(mpi: &Mpi) -> Result<()> {
    flush(mpi, None)
}

/// `MPI_Buffer_iflush`
pub fn buffer_iflush(mpi: &Mpi) -> Result<RequestHandle> {
    start_flush(mpi, None)
}

/// `MPI_Comm_attach_buffer`
pub fn comm_attach_buffer(mpi: &Mpi, comm: CommHandle, buffer: Data) -> Result<()> {
    attach(mpi, of_comm(mpi, comm)?, buffer)
}

/// `MPI_Comm_detach_buffer`
pub fn comm_detach_buffer(mpi: &Mpi, comm: CommHandle) -> Result<(usize, i64)> {
    detach(mpi, of_comm(mpi, comm)?)
}

/// `MPI_Comm_flush_buffer`
pub fn comm_flush_buffer(mpi: &Mpi, comm: CommHandle) -> Result<()> {
    flush(mpi, of_comm(mpi, comm)?)
}

/// `MPI_Comm_iflush_buffer`
pub fn comm_iflush_buffer(mpi: &Mpi, comm: CommHandle) -> Result<RequestHandle> {
    start_flush(mpi, of_comm(mpi, comm)?)
}

/// `MPI_Session_attach_buffer`
pub fn session_attach_buffer(mpi: &Mpi, session: SessionHandle, buffer: Data) -> Result<()> {
    attach(mpi, of_session(mpi, session)?, buffer)
}

/// `MPI_Session_detach_buffer`
pub fn session_detach_buffer(mpi: &Mpi, session: SessionHandle) -> Result<(usize, i64)> {
    detach(mpi, of_session(mpi, session)?)
}

/// `MPI_Session_flush_buffer`
pub fn session_flush_buffer(mpi: &Mpi, session: SessionHandle) -> Result<()> {
    flush(mpi, of_session(mpi, session)?)
}

/// `MPI_Session_iflush_buffer`
pub fn session_iflush_buffer(mpi: &Mpi, session: SessionHandle) -> Result<RequestHandle> {
    start_flush(mpi, of_session(mpi, session)?)
}
