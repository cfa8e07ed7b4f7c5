//! Requests: what a handle stands for from the start of an operation until the program collects it.

use std::sync::Arc;

use canele::raw::{self, Engine};

use super::peer;
use super::persistent::Persistent;
use crate::communicators::Comms;
use crate::process::Objects;
use crate::{CommHandle, Handle, RequestHandle, Result, Status};

pub(crate) struct Request {
    /// Its communicator, which may have been freed since.
    pub comm: CommHandle,
    /// The rank that the program named.
    peer: i32,
    pub(super) state: State,
    pub(super) persistent: Option<Arc<Persistent>>,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    /// Only a persistent request is ever so.
    Inactive,
    Sending(raw::Request),
    Receiving(raw::Request),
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

impl RequestHandle {
    /// Every send that ended as it started. It has the form of a predefined handle, and no object.
    pub(super) const SENT: Self = Self(0x6c00_0001);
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
            Self::Sending(operation) | Self::Receiving(operation) => Some(operation),
            Self::Inactive | Self::NoProcess => None,
        }
    }
}

impl Request {
    #[inline(always)]
    pub(super) fn new(comm: CommHandle, peer: i32, state: State) -> Self {
        Self { comm, peer, state, persistent: None }
    }

    /// Its status and outcome, unless it is pending. `ended` asks the engine about its operation.
    #[inline(always)]
    fn examine(
        &self,
        comms: &Comms,
        status: Option<&mut Status>,
        ended: impl FnOnce(raw::Request) -> Option<raw::Status>,
    ) -> Option<Result<()>> {
        let Some(operation) = self.state.operation() else {
            if matches!(self.state, State::NoProcess) { Status::NO_PROCESS } else { Status::EMPTY }
                .report(status);
            return Some(Ok(()));
        };
        let ended = ended(operation)?;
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
        Ok(match self.request(handle)?.map(|request| request.state) {
            None if handle == RequestHandle::SENT => Phase::Done,
            None | Some(State::Inactive) => Phase::Idle,
            Some(state) if state.operation().is_none_or(|operation| engine.is_done(operation)) => Phase::Done,
            Some(_) => Phase::Pending,
        })
    }

    /// Unless a request is pending, gives its status and outcome, and leaves it as it is.
    pub(super) fn peek(
        &self,
        engine: &Engine,
        handle: RequestHandle,
        status: Option<&mut Status>,
    ) -> Option<Result<()>> {
        match self.requests.get(handle) {
            Some(request) => request.examine(&self.comms, status, |operation| engine.peek(operation)),
            None => Some(without_object(handle, status)),
        }
    }

    /// Unless a request is pending, gives its status and outcome, and frees it or makes it inactive.
    #[inline(always)]
    pub(super) fn collect(
        &mut self,
        engine: &mut Engine,
        handle: &mut RequestHandle,
        status: Option<&mut Status>,
    ) -> Option<Result<()>> {
        let Some(mut entry) = self.requests.entry(*handle) else {
            return Some(without_object(*handle, status).map(|()| *handle = RequestHandle::NULL));
        };
        let request = entry.get_mut();
        let outcome = request.examine(
            &self.comms,
            status,
            #[inline(always)]
            |operation| engine.take(operation),
        )?;
        if request.persistent.is_some() {
            request.state = State::Inactive;
        } else {
            entry.remove();
            *handle = RequestHandle::NULL;
        }
        Some(outcome)
    }
}

/// The status of a handle that has no object, if it should have none.
#[inline(always)]
pub(super) fn without_object(handle: RequestHandle, status: Option<&mut Status>) -> Result<()> {
    if !matches!(handle, RequestHandle::NULL | RequestHandle::SENT) {
        return Err(handle.invalid("a request"));
    }
    Status::EMPTY.report(status);
    Ok(())
}
