//! Requests: what a handle stands for from the start of an operation until the program collects it.

use std::sync::Arc;

use canele::raw::{self, Engine};

use super::buffered::Mark;
use super::enqueued::Enqueued;
use super::generalized::Generalized;
use super::peer;
use super::persistent::Persistent;
use super::watch::{Addressee, Watch};
use super::work::TaskResult;
use crate::communicators::Comms;
use crate::process::Objects;
use crate::{Class, CommHandle, Error, Handle, RequestHandle, Result, Status};

pub(crate) struct Request {
    /// Its communicator, which may have been freed since.
    pub comm: CommHandle,
    /// The rank that the program named.
    peer: i32,
    pub(super) state: State,
    pub(super) is_collective: bool,
    pub(super) persistent: Option<Arc<Persistent>>,
    pub(super) extra: Option<Box<Extra>>,
}

/// What there is to a request besides one operation of the engine.
pub(super) enum Extra {
    Task(TaskResult),
    /// The send that goes with its receive.
    Send(raw::Request),
    /// Buffered messages that must leave.
    Flush(Mark),
    Generalized(Arc<Generalized>),
    Enqueued(Arc<Enqueued>),
    /// A send whose buffer must not change, and what else there is to it.
    Watched(Arc<Watch>, Option<Box<Extra>>),
}

#[derive(Clone, Copy)]
pub(super) enum State {
    /// Only a persistent request is ever so.
    Inactive,
    Sending(raw::Request),
    Receiving(raw::Request),
    /// A task, or a generalized request.
    Working(raw::Request),
    /// A receive from `MPI_PROC_NULL`.
    NoProcess,
}

/// How far a request is, to the calls that choose among several.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// Null or inactive.
    Idle,
    Pending,
    Done,
}

/// What a call does with a request that is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// Frees it, or makes it inactive.
    Collect,
    /// Leaves it as it is.
    Peek,
}

/// How a request ended, as far as can be told under the locks.
#[must_use]
pub(super) enum Outcome {
    Success,
    Failure(Error),
    /// Only functions of the program can tell.
    Unknown(Arc<Generalized>, Use),
    /// A success, unless the buffer has changed.
    Watched(Arc<Watch>),
}

impl RequestHandle {
    /// Every send that ended as it started. It has the form of a predefined handle, and no object.
    pub(crate) const SENT: Self = Self(0x6c00_0001);
}

impl State {
    #[inline(always)]
    pub fn receiving(receive: Option<raw::Request>) -> Self {
        receive.map_or(Self::NoProcess, Self::Receiving)
    }

    /// What the engine is doing for it.
    #[inline(always)]
    pub fn operation(self) -> Option<raw::Request> {
        match self {
            Self::Sending(operation) | Self::Receiving(operation) | Self::Working(operation) => {
                Some(operation)
            }
            Self::Inactive | Self::NoProcess => None,
        }
    }
}

impl Use {
    /// The status of an operation that has ended.
    #[inline(always)]
    fn on(self, engine: &mut Engine, operation: raw::Request) -> Option<raw::Status> {
        if self == Self::Collect { engine.take(operation) } else { engine.peek(operation) }
    }
}

impl Outcome {
    /// Makes it known, and completes the status. Nothing may be locked.
    #[inline(always)]
    pub fn settle(self, status: Option<&mut Status>) -> Result<()> {
        match self {
            Self::Success => Ok(()),
            Self::Failure(error) => Err(error),
            Self::Unknown(request, purpose) => request.ask(purpose, status),
            Self::Watched(watch) => watch.end(),
        }
    }
}

impl From<Result<()>> for Outcome {
    #[inline(always)]
    fn from(result: Result<()>) -> Self {
        result.map_or_else(Self::Failure, |()| Self::Success)
    }
}

impl Request {
    #[inline(always)]
    pub(super) fn new(comm: CommHandle, peer: i32, state: State) -> Self {
        Self { comm, peer, state, is_collective: false, persistent: None, extra: None }
    }

    pub(super) fn with(self, extra: Extra) -> Self {
        Self { extra: Some(Box::new(extra)), ..self }
    }

    /// What the engine is doing for it.
    pub(super) fn operations(&self) -> impl Iterator<Item = raw::Request> {
        self.state.operation().into_iter().chain(self.extra.as_deref().and_then(Extra::send))
    }

    pub(super) fn watch(&self) -> Option<&Arc<Watch>> {
        if let Some(Extra::Watched(watch, _)) = self.extra.as_deref() { Some(watch) } else { None }
    }

    /// The addressee of a send with that tag.
    pub(super) fn addressee(&self, tag: u64) -> Addressee {
        Addressee { dest: self.peer, tag: tag as i32, comm: self.comm }
    }

    /// Refuses an active collective, which one rank alone cannot give up.
    pub(super) fn check_may_be(&self, given_up: &str) -> Result<()> {
        if self.is_collective && !matches!(self.state, State::Inactive) {
            let message =
                format!("the request of a collective cannot be {given_up} while it is active; wait for it");
            return Err(Error::new(Class::Request, message).on(self.comm));
        }
        Ok(())
    }

    pub(super) fn generalized(&self) -> Option<&Arc<Generalized>> {
        if let Some(Extra::Generalized(generalized)) = self.extra.as_deref() {
            Some(generalized)
        } else {
            None
        }
    }

    #[inline(always)]
    pub(super) fn is_pending(&self, engine: &Engine) -> bool {
        self.state.operation().is_some_and(|operation| !engine.is_done(operation))
            || self.extra.as_ref().is_some_and(|extra| extra.is_pending(engine))
    }

    /// Its status and outcome, unless it is pending.
    #[inline(always)]
    fn examine(
        &self,
        comms: &Comms,
        engine: &mut Engine,
        purpose: Use,
        status: Option<&mut Status>,
    ) -> Option<Outcome> {
        match &self.extra {
            None => self.examine_operation(comms, engine, purpose, status).map(Outcome::from),
            Some(extra) => self.examine_with(extra, comms, engine, purpose, status),
        }
    }

    #[inline(always)]
    fn examine_operation(
        &self,
        comms: &Comms,
        engine: &mut Engine,
        purpose: Use,
        status: Option<&mut Status>,
    ) -> Option<Result<()>> {
        let Some(operation) = self.state.operation() else {
            match self.state {
                State::NoProcess => Status::NO_PROCESS.report(status),
                _ => Status::report_idle(status),
            }
            return Some(Ok(()));
        };
        let ended = purpose.on(engine, operation)?;
        if status.is_some() {
            let sender = || peer::sender(&ended, self.peer, || comms.team_in_use(self.comm));
            let found = match self.state {
                _ if ended.cancelled => Status::CANCELLED,
                State::Receiving(_) => Status::of(&ended, sender()),
                _ => Status::EMPTY,
            };
            found.report(status);
        }
        Some(outcome(ended).map_err(|error| error.on(self.comm)))
    }

    #[inline(never)]
    fn examine_with(
        &self,
        extra: &Extra,
        comms: &Comms,
        engine: &mut Engine,
        purpose: Use,
        mut status: Option<&mut Status>,
    ) -> Option<Outcome> {
        if extra.is_pending(engine) {
            return None;
        }
        let first = self.examine_operation(comms, engine, purpose, status.as_deref_mut())?;
        let (extra, watch) = match extra {
            Extra::Watched(watch, rest) => (rest.as_deref(), Some(watch)),
            _ => (Some(extra), None),
        };
        let second = match extra {
            None | Some(Extra::Watched(..)) => Ok(()),
            Some(Extra::Task(result)) => {
                result.lock().clone().map_or(Ok(()), |result| result.map(|found| found.report(status)))
            }
            Some(Extra::Enqueued(enqueued)) => enqueued.report(status),
            Some(Extra::Send(send)) => purpose.on(engine, *send).map_or(Ok(()), outcome),
            Some(Extra::Flush(mark)) => mark.reclaim(engine),
            Some(Extra::Generalized(generalized)) => {
                return Some(Outcome::Unknown(generalized.clone(), purpose));
            }
        };
        Some(match (first.and(second.map_err(|error| error.on(self.comm))), watch) {
            (Ok(()), Some(watch)) => Outcome::Watched(watch.clone()),
            (result, _) => result.into(),
        })
    }
}

impl Extra {
    fn send(&self) -> Option<raw::Request> {
        match self {
            Self::Send(send) => Some(*send),
            Self::Watched(_, rest) => rest.as_ref()?.send(),
            _ => None,
        }
    }

    #[inline(never)]
    fn is_pending(&self, engine: &Engine) -> bool {
        match self {
            Self::Send(send) => !engine.is_done(*send),
            Self::Flush(mark) => !mark.is_passed(engine),
            Self::Watched(_, rest) => rest.as_ref().is_some_and(|rest| rest.is_pending(engine)),
            Self::Task(_) | Self::Generalized(_) | Self::Enqueued(_) => false,
        }
    }
}

/// Whether an operation that has ended succeeded.
#[inline(always)]
pub(super) fn outcome(ended: raw::Status) -> Result<()> {
    ended.error.map_or(Ok(()), |error| Err(error.into()))
}

impl Objects {
    /// The object of a request; `None` for the two handles that have none.
    #[inline(always)]
    pub(super) fn request(&self, handle: RequestHandle) -> Result<Option<&Request>> {
        match self.requests.get(handle) {
            None => without_object(handle, None).map(|()| None),
            found => Ok(found),
        }
    }

    #[inline(always)]
    pub(super) fn phase(&self, engine: &Engine, handle: RequestHandle) -> Result<Phase> {
        Ok(match self.request(handle)? {
            None if handle == RequestHandle::SENT => Phase::Done,
            None | Some(Request { state: State::Inactive, .. }) => Phase::Idle,
            Some(request) if request.is_pending(engine) => Phase::Pending,
            Some(_) => Phase::Done,
        })
    }

    /// Unless a request is pending, gives its status and outcome.
    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        engine: &mut Engine,
        handle: &mut RequestHandle,
        purpose: Use,
        status: Option<&mut Status>,
    ) -> Option<Outcome> {
        let Some(mut entry) = self.requests.entry(*handle) else {
            return Some(without_object(*handle, status).map(|()| *handle = RequestHandle::NULL).into());
        };
        let request = entry.get_mut();
        let outcome = request.examine(&self.comms, engine, purpose, status)?;
        match purpose {
            Use::Peek => {}
            Use::Collect if request.persistent.is_some() => {
                (request.state, request.extra) = (State::Inactive, None);
            }
            Use::Collect => {
                entry.remove();
                *handle = RequestHandle::NULL;
            }
        }
        Some(outcome)
    }
}

/// The status of a handle that has no object, if it should have none.
#[inline(always)]
pub(super) fn without_object(handle: RequestHandle, status: Option<&mut Status>) -> Result<()> {
    match handle {
        RequestHandle::SENT => Status::EMPTY.report(status),
        RequestHandle::NULL => Status::report_idle(status),
        _ => return Err(handle.invalid("a request")),
    }
    Ok(())
}
