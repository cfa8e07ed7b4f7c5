//! MPICH's operations that take their turn in the GPU stream of a communicator.
//!
//! Each call checks its arguments, takes a turn and leaves a task. One whose stream waits writes its statuses and
//! calls its error handler before the stream goes on, so a fatal error ends the job before any kernel sees bad data.

use std::collections::HashSet;
use std::future::poll_fn;
use std::sync::Arc;

use canele::raw::collective::{Collective, Team};
use canele::raw::{self, Deferred, Meanwhile, Turn, Turns};
use parking_lot::Mutex;

use super::peer::{self, Destination, Origin};
use super::request::{self, Extra, Request, State};
use crate::collectives::forms::{Form, Pending};
use crate::collectives::operations::CheckedOp;
use crate::collectives::reductions::allreduce;
use crate::constants::{PROC_NULL, SUCCESS};
use crate::errors::{Handler, code_for};
use crate::process::Objects;
use crate::streams::Stream;
use crate::{Class, CommHandle, Data, Error, Handle, Mpi, OpHandle, RequestHandle, Result, Status};

/// Stores the statuses of a call that has returned. It is absent if the program ignores them.
pub type LateStatuses = Option<Box<dyn FnOnce(&[Status]) + Send>>;

type Ending = (Status, Result<()>);

/// What a request of `MPIX_Isend_enqueue` or `MPIX_Irecv_enqueue` has besides its task.
pub(super) struct Enqueued {
    queue: Queue,
    ending: Mutex<Option<Ending>>,
}

/// What an operation needs of its communicator, which the program may free meanwhile.
#[derive(Clone)]
struct Queue {
    mpi: &'static Mpi,
    comm: CommHandle,
    team: Arc<Team>,
    handler: Handler,
    stream: Arc<Stream>,
}

/// A send or a receive whose arguments are good.
struct Message {
    /// Absent for `MPI_PROC_NULL`.
    deferred: Option<Deferred>,
    /// The rank that a receive names.
    source: Option<i32>,
}

impl Queue {
    fn of(mpi: &Mpi, comm: CommHandle) -> Result<Self> {
        let comms = &mpi.objects().comms;
        let found = comms.get(comm, "comm")?;
        let Some((_, stream)) = found.stream.clone().filter(|(_, stream)| stream.turns.is_some()) else {
            let message = format!(
                "comm is {}, which has no GPU stream; make one that has with MPIX_Stream_comm_create",
                comm.describe()
            );
            return Err(Error::new(Class::Comm, message));
        };
        let (team, (_, handler)) = (found.team.clone(), comms.handler(comm, false));
        Ok(Self { mpi: mpi.forever(), comm, team, handler, stream })
    }

    fn turns(&self) -> &Arc<Turns> {
        self.stream.turns.as_ref().expect("it is a GPU's")
    }

    fn turn(&self, meanwhile: Meanwhile) -> Result<Turn> {
        Ok(self.turns().take(meanwhile)?)
    }

    fn send(&self, data: Data, dest: i32, tag: i32) -> Result<Message> {
        let (Destination(to), data) =
            (Destination::new(&self.team, dest, tag)?, data.check(self.mpi)?.on(&self.team));
        let deferred = to.map(|to| Deferred::send(&self.mpi.runtime, data.buffer(), to));
        Ok(Message { deferred: deferred.transpose().map_err(Error::of_buffer)?, source: None })
    }

    fn receive(&self, data: Data, source: i32, tag: i32) -> Result<Message> {
        let (Origin(from), data) =
            (Origin::new(&self.team, source, tag)?, data.check(self.mpi)?.on(&self.team));
        let deferred = from.map(|from| Deferred::receive(&self.mpi.runtime, data.buffer(), from));
        Ok(Message { deferred: deferred.transpose().map_err(Error::of_buffer)?, source: Some(source) })
    }

    /// Starts a message in its turn, and gives the wait for its end.
    async fn start(&self, message: Message, turn: &Turn) -> impl Future<Output = Ending> + use<> {
        let (runtime, team, Message { deferred, source }) = (&self.mpi.runtime, self.team.clone(), message);
        let started = turn.comes().await.and_then(|()| deferred.map(|it| it.start(runtime)).transpose());
        async move {
            let ended = match started {
                Ok(Some(request)) => runtime.ended(request).await,
                Ok(None) => return (source.map_or(Status::EMPTY, |_| Status::NO_PROCESS), Ok(())),
                Err(error) => return (Status::EMPTY, Err(error.into())),
            };
            let received = |source| Status::of(&ended, peer::sender(&ended, source, || Some(&team)));
            (source.map_or(Status::EMPTY, received), request::outcome(ended))
        }
    }

    /// Has the stream wait for a message.
    fn blocking(self, call: &'static str, message: Message, status: LateStatuses) -> Result<()> {
        let turn = self.turn(Meanwhile::Waits)?;
        self.mpi.runtime.detach(async move {
            let ending = self.start(message, &turn).await.await;
            self.conclude(call, ending, status);
        });
        Ok(())
    }

    /// Has the stream start a message, and go on.
    fn nonblocking(self, message: Message) -> Result<RequestHandle> {
        let (mpi, comm) = (self.mpi, self.comm);
        mpi.objects().requests.reserve()?;
        let turn = self.turn(Meanwhile::Runs)?;
        let enqueued = Arc::new(Enqueued { queue: self, ending: Mutex::new(None) });
        let extra = Extra::Enqueued(enqueued.clone());
        let task = mpi.runtime.spawn(async move {
            let end = enqueued.queue.start(message, &turn).await;
            let _demand = turn.end();
            let ending = end.await;
            *enqueued.ending.lock() = Some(ending);
        });
        mpi.objects().requests.insert(Request::new(comm, PROC_NULL, State::Working(task)).with(extra))
    }

    /// Makes known how one operation has ended.
    fn conclude(&self, call: &str, (mut status, outcome): Ending, place: LateStatuses) {
        status.error = outcome.map_or_else(|error| self.raise(call, error, &place), |()| SUCCESS);
        place.into_iter().for_each(|store| store(&[status]));
    }

    /// Gives an error to the handler, and keeps it for `MPIX_Stream_free` if no status will tell of it.
    fn raise(&self, call: &str, error: Error, statuses: &LateStatuses) -> i32 {
        if statuses.is_none() {
            let message = format!("an earlier {call} failed: {}", error.message());
            self.stream.unreported.lock().get_or_insert(Error::new(error.class(), message));
        }
        self.handler.raise(self.mpi.process, call, self.comm, error)
    }
}

impl Enqueued {
    /// How it has ended.
    fn ending(&self) -> Ending {
        self.ending.lock().clone().unwrap_or((Status::EMPTY, Ok(())))
    }

    /// The same, for `MPI_Wait` and its kin.
    pub fn report(&self, status: Option<&mut Status>) -> Result<()> {
        let (found, outcome) = self.ending();
        found.report(status);
        outcome
    }
}

/// `MPIX_Send_enqueue`
pub fn send_enqueue(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<()> {
    let queue = Queue::of(mpi, comm)?;
    let message = queue.send(data, dest, tag)?;
    queue.blocking("MPIX_Send_enqueue", message, None)
}

/// `MPIX_Recv_enqueue`
pub fn recv_enqueue(
    mpi: &Mpi,
    data: Data,
    source: i32,
    tag: i32,
    comm: CommHandle,
    status: LateStatuses,
) -> Result<()> {
    let queue = Queue::of(mpi, comm)?;
    let message = queue.receive(data, source, tag)?;
    queue.blocking("MPIX_Recv_enqueue", message, status)
}

/// `MPIX_Isend_enqueue`
pub fn isend_enqueue(mpi: &Mpi, data: Data, dest: i32, tag: i32, comm: CommHandle) -> Result<RequestHandle> {
    let queue = Queue::of(mpi, comm)?;
    let message = queue.send(data, dest, tag)?;
    queue.nonblocking(message)
}

/// `MPIX_Irecv_enqueue`
pub fn irecv_enqueue(
    mpi: &Mpi,
    data: Data,
    source: i32,
    tag: i32,
    comm: CommHandle,
) -> Result<RequestHandle> {
    let queue = Queue::of(mpi, comm)?;
    let message = queue.receive(data, source, tag)?;
    queue.nonblocking(message)
}

/// An enqueued message and its task.
type Awaited = (Arc<Enqueued>, raw::Request);

/// What a handle stands for, unless it is the null one.
fn look_up(objects: &Objects, handle: RequestHandle) -> Result<Option<Awaited>> {
    match objects.request(handle)?.map(|request| (request.extra.as_deref(), request.state)) {
        Some((Some(Extra::Enqueued(enqueued)), State::Working(task))) => Ok(Some((enqueued.clone(), task))),
        _ if handle == RequestHandle::NULL => Ok(None),
        _ => {
            let message = format!(
                "{} is not a request of MPIX_Isend_enqueue or MPIX_Irecv_enqueue; use MPI_Wait on it",
                handle.describe()
            );
            Err(Error::new(Class::Request, message))
        }
    }
}

/// Collects requests of one stream, and has that wait for them. Then `conclude` is given their endings, and the queue
/// of the first that failed, if any did.
fn enqueue_wait(
    mpi: &Mpi,
    handles: &mut [RequestHandle],
    statuses: LateStatuses,
    conclude: impl FnOnce(&Queue, Vec<Ending>, LateStatuses) + Send + 'static,
) -> Result<()> {
    let all = handles.iter().map(|&handle| look_up(&mpi.objects(), handle)).collect::<Result<Vec<_>>>()?;
    let Some(mut queue) = all.iter().flatten().next().map(|(first, _)| first.queue.clone()) else {
        statuses.into_iter().for_each(|store| store(&vec![Status::EMPTY; all.len()]));
        return Ok(());
    };
    let comm = queue.comm;
    let refuse = |message| Err(Error::new(Class::Request, message).on(comm));
    if all.iter().flatten().any(|(other, _)| !Arc::ptr_eq(&other.queue.stream, &queue.stream)) {
        return refuse("the requests are of several streams; wait for each stream's in a call of its own");
    }
    let mut distinct = HashSet::new();
    if !handles.iter().all(|&handle| handle == RequestHandle::NULL || distinct.insert(handle)) {
        return refuse("a request is in the array twice");
    }
    let turn = queue.turn(Meanwhile::Waits).map_err(|error| error.on(comm))?;
    for handle in handles {
        let _request = mpi.objects().requests.remove(std::mem::replace(handle, RequestHandle::NULL));
    }
    mpi.runtime.detach(async move {
        let (mut endings, came) = (vec![(Status::EMPTY, Ok(())); all.len()], turn.comes().await);
        for (ending, awaited) in endings.iter_mut().zip(all).rev() {
            let Some((enqueued, task)) = awaited else { continue };
            queue.mpi.runtime.ended(task).await;
            let (status, outcome) = enqueued.ending();
            *ending = (status, outcome.and(came.clone().map_err(Error::from)));
            if ending.1.is_err() {
                queue = enqueued.queue.clone();
            }
        }
        conclude(&queue, endings, statuses);
    });
    Ok(())
}

/// `MPIX_Wait_enqueue`
pub fn wait_enqueue(mpi: &Mpi, request: &mut RequestHandle, status: LateStatuses) -> Result<()> {
    enqueue_wait(mpi, std::slice::from_mut(request), status, |queue, mut endings, status| {
        queue.conclude("MPIX_Wait_enqueue", endings.remove(0), status);
    })
}

/// `MPIX_Waitall_enqueue`
pub fn waitall_enqueue(mpi: &Mpi, requests: &mut [RequestHandle], statuses: LateStatuses) -> Result<()> {
    enqueue_wait(mpi, requests, statuses, |queue, endings, statuses| {
        let (mut found, mut first) = (Vec::new(), None);
        for (index, (mut status, outcome)) in endings.into_iter().enumerate() {
            if let Err(error) = outcome {
                status.error = code_for(queue.mpi.process, &error);
                first.get_or_insert(error.in_status(index));
            }
            found.push(status);
        }
        first.into_iter().for_each(|error| _ = queue.raise("MPIX_Waitall_enqueue", error, &statuses));
        statuses.into_iter().for_each(|store| store(&found));
    })
}

/// `MPIX_Allreduce_enqueue`
pub fn allreduce_enqueue(mpi: &Mpi, send: Data, receive: Data, op: OpHandle, comm: CommHandle) -> Result<()> {
    allreduce(mpi, send, receive, op, comm, InTurn("MPIX_Allreduce_enqueue", Queue::of(mpi, comm)?))
}

/// The form of a collective for which the stream waits, with the name of its call.
struct InTurn(&'static str, Queue);

impl Form for InTurn {
    type Output = ();

    fn perform(
        self,
        mpi: &Mpi,
        comm: CommHandle,
        collective: Collective<'_>,
        op: Option<&CheckedOp>,
    ) -> Result<()> {
        let Self(call, queue) = self;
        let (turn, mut pending) = queue.turns().take_for(|| Pending::new(mpi, comm, collective, op))?;
        mpi.runtime.detach(async move {
            let outcome = match turn.comes().await {
                Ok(()) => poll_fn(|context| pending.poll(context)).await.map(drop),
                Err(error) => Err(error.into()),
            };
            queue.conclude(call, (Status::EMPTY, outcome), None);
        });
        Ok(())
    }
}
