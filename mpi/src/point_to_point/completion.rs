//! Waiting for requests, testing them and giving them up.
//!
//! Each wait and its test share one step, which looks at the requests under both locks and gives `None`
//! if it must look again. A request that failed is collected like any other.

use canele::raw::Engine;

use super::request::{Phase, without_object};
use crate::constants::{SUCCESS, UNDEFINED};
use crate::errors::code_for;
use crate::process::Objects;
use crate::{Error, Handle, Mpi, RequestHandle, Result, Status};

/// Makes progress once, takes a step, and tells in `flag` whether that was the last.
#[inline(always)]
fn try_once(mpi: &Mpi, flag: &mut i32, step: impl FnOnce(&mut Engine) -> Option<Result<()>>) -> Result<()> {
    let outcome = mpi.runtime.poll(step);
    *flag = outcome.is_some().into();
    outcome.unwrap_or(Ok(()))
}

/// The statuses of several requests, as they are collected in turn.
struct Harvest<'a> {
    /// Empty if the program ignores them.
    statuses: &'a mut [Status],
    count: usize,
    first_failure: Option<Error>,
    last_failure: Option<Error>,
}

impl<'a> Harvest<'a> {
    #[inline(always)]
    fn new(statuses: &'a mut [Status]) -> Self {
        Self { statuses, count: 0, first_failure: None, last_failure: None }
    }

    /// Collects the request at `index`, unless it is pending.
    #[inline(always)]
    fn add(
        &mut self,
        mpi: &Mpi,
        engine: &mut Engine,
        objects: &mut Objects,
        handle: &mut RequestHandle,
        index: usize,
    ) -> Option<()> {
        let outcome = objects.collect(engine, handle, self.statuses.get_mut(self.count))?;
        if let Err(error) = outcome {
            self.fail(mpi, index, error);
        }
        self.count += 1;
        Some(())
    }

    /// The error fields are set only in a call in which some request fails, and then all of them.
    #[cold]
    #[inline(never)]
    fn fail(&mut self, mpi: &Mpi, index: usize, error: Error) {
        if self.first_failure.is_none() {
            self.statuses.iter_mut().for_each(|status| status.error = SUCCESS);
        }
        if let Some(status) = self.statuses.get_mut(self.count) {
            status.error = code_for(mpi.process, &error);
        }
        let place =
            if self.first_failure.is_none() { &mut self.first_failure } else { &mut self.last_failure };
        *place = Some(error.in_status(index));
    }

    /// Collects the requests in order, from where it left off, until one is pending.
    #[inline(always)]
    fn add_all(
        &mut self,
        mpi: &Mpi,
        engine: &mut Engine,
        requests: &mut [RequestHandle],
    ) -> Option<Result<()>> {
        let objects = &mut *mpi.objects();
        while let Some(handle) = requests.get_mut(self.count) {
            self.add(mpi, engine, objects, handle, self.count)?;
        }
        Some(self.outcome())
    }

    #[inline(always)]
    fn outcome(&mut self) -> Result<()> {
        self.first_failure.take().map_or(Ok(()), |first| Err(first.also(self.last_failure.take())))
    }
}

#[inline(always)]
fn check_all(objects: &Objects, requests: &[RequestHandle]) -> Result<()> {
    requests.iter().try_for_each(|&handle| objects.request(handle).map(drop))
}

/// The index of the first request that is done, or else the phase of them all.
fn first_done(
    engine: &Engine,
    objects: &Objects,
    requests: &[RequestHandle],
) -> Result<Result<usize, Phase>> {
    let mut all = Phase::Idle;
    for (index, &handle) in requests.iter().enumerate() {
        match objects.phase(engine, handle)? {
            Phase::Done => return Ok(Ok(index)),
            Phase::Pending => all = Phase::Pending,
            Phase::Idle => {}
        }
    }
    Ok(Err(all))
}

fn collect_any(
    mpi: &Mpi,
    engine: &mut Engine,
    requests: &mut [RequestHandle],
    index: &mut i32,
    status: Option<&mut Status>,
) -> Option<Result<()>> {
    let objects = &mut *mpi.objects();
    *index = UNDEFINED;
    match first_done(engine, objects, requests) {
        Ok(Ok(done)) => {
            *index = done as i32;
            objects.collect(engine, &mut requests[done], status)
        }
        Ok(Err(Phase::Pending)) => None,
        Ok(Err(_)) => Some(without_object(RequestHandle::NULL, status)),
        Err(error) => Some(Err(error)),
    }
}

fn collect_some(
    mpi: &Mpi,
    engine: &mut Engine,
    requests: &mut [RequestHandle],
    outcount: &mut i32,
    indices: &mut [i32],
    statuses: &mut [Status],
) -> Option<Result<()>> {
    let objects = &mut *mpi.objects();
    *outcount = 0;
    if let Err(error) = check_all(objects, requests) {
        return Some(Err(error));
    }
    let (mut harvest, mut any_pending) = (Harvest::new(statuses), false);
    for (index, handle) in requests.iter_mut().enumerate() {
        if objects.phase(engine, *handle).is_ok_and(|phase| phase == Phase::Idle) {
            continue;
        }
        match harvest.add(mpi, engine, objects, handle, index) {
            Some(()) => indices[harvest.count - 1] = index as i32,
            None => any_pending = true,
        }
    }
    match harvest.count {
        0 if any_pending => return None,
        0 => *outcount = UNDEFINED,
        count => *outcount = count as i32,
    }
    Some(harvest.outcome())
}

/// `MPI_Wait`
#[inline(always)]
pub fn wait(mpi: &Mpi, request: &mut RequestHandle, mut status: Option<&mut Status>) -> Result<()> {
    if *request == RequestHandle::SENT {
        mpi.runtime.flush();
        return without_object(std::mem::replace(request, RequestHandle::NULL), status);
    }
    mpi.runtime.wait_until(
        #[inline(always)]
        |engine| mpi.objects().collect(engine, request, status.as_deref_mut()),
    )
}

/// `MPI_Test`
pub fn test(
    mpi: &Mpi,
    request: &mut RequestHandle,
    flag: &mut i32,
    status: Option<&mut Status>,
) -> Result<()> {
    try_once(mpi, flag, |engine| mpi.objects().collect(engine, request, status))
}

/// `MPI_Waitall`
#[inline(always)]
pub fn waitall(mpi: &Mpi, requests: &mut [RequestHandle], statuses: &mut [Status]) -> Result<()> {
    check_all(&mpi.objects(), requests)?;
    let mut harvest = Harvest::new(statuses);
    mpi.runtime.wait_until(
        #[inline(always)]
        |engine| harvest.add_all(mpi, engine, requests),
    )
}

/// `MPI_Testall`
pub fn testall(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    flag: &mut i32,
    statuses: &mut [Status],
) -> Result<()> {
    check_all(&mpi.objects(), requests)?;
    try_once(mpi, flag, |engine| {
        let objects = mpi.objects();
        if requests
            .iter()
            .any(|&handle| objects.phase(engine, handle).is_ok_and(|phase| phase == Phase::Pending))
        {
            return None;
        }
        drop(objects);
        Harvest::new(statuses).add_all(mpi, engine, requests)
    })
}

/// `MPI_Waitany`
pub fn waitany(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    index: &mut i32,
    mut status: Option<&mut Status>,
) -> Result<()> {
    mpi.runtime.wait_until(|engine| collect_any(mpi, engine, requests, index, status.as_deref_mut()))
}

/// `MPI_Testany`
pub fn testany(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    index: &mut i32,
    flag: &mut i32,
    status: Option<&mut Status>,
) -> Result<()> {
    try_once(mpi, flag, |engine| collect_any(mpi, engine, requests, index, status))
}

/// `MPI_Waitsome`. It makes progress even if a request is done already, so that no peer starves.
pub fn waitsome(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    outcount: &mut i32,
    indices: &mut [i32],
    statuses: &mut [Status],
) -> Result<()> {
    let mut step = |engine: &mut Engine| collect_some(mpi, engine, requests, outcount, indices, statuses);
    mpi.runtime.poll(&mut step).unwrap_or_else(|| mpi.runtime.wait_until(step))
}

/// `MPI_Testsome`
pub fn testsome(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    outcount: &mut i32,
    indices: &mut [i32],
    statuses: &mut [Status],
) -> Result<()> {
    mpi.runtime
        .poll(|engine| collect_some(mpi, engine, requests, outcount, indices, statuses))
        .unwrap_or(Ok(()))
}

/// `MPI_Request_get_status`
pub fn request_get_status(
    mpi: &Mpi,
    request: RequestHandle,
    flag: &mut i32,
    status: Option<&mut Status>,
) -> Result<()> {
    try_once(mpi, flag, |engine| mpi.objects().peek(engine, request, status))
}

/// `MPI_Request_free`. An operation that is under way goes on.
pub fn request_free(mpi: &Mpi, handle: &mut RequestHandle) -> Result<()> {
    if *handle != RequestHandle::SENT {
        let request = mpi.objects().requests.remove(*handle).ok_or_else(|| handle.invalid("request"))?;
        if let Some(operation) = request.state.operation() {
            mpi.runtime.lock().forget(operation);
        }
    }
    *handle = RequestHandle::NULL;
    Ok(())
}

/// `MPI_Cancel`
pub fn cancel(mpi: &Mpi, handle: &mut RequestHandle) -> Result<()> {
    if *handle != RequestHandle::SENT {
        let (mut engine, objects) = (mpi.runtime.lock(), mpi.objects());
        let request = objects.requests.get(*handle).ok_or_else(|| handle.invalid("request"))?;
        if let Some(operation) = request.state.operation() {
            engine.cancel(operation);
        }
    }
    Ok(())
}
