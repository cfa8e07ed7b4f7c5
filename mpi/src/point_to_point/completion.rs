//! Waiting for requests, testing them and giving them up.
//!
//! Each wait and its test share one step, which looks at the requests under both locks and gives `None`
//! if it must look again. What it finds is settled once the locks are free, since that may run functions of
//! the program. A request that failed is collected like any other.

use canele::raw::Engine;

use super::persistent::Persistent;
use super::request::{Outcome, Phase, Use, without_object};
use crate::constants::{SUCCESS, UNDEFINED};
use crate::errors::code_for;
use crate::process::Objects;
use crate::{Error, Handle, Mpi, RequestHandle, Result, Status};

/// Several requests, as they are finished in turn.
struct Harvest<'a> {
    purpose: Use,
    /// Empty if the program ignores them.
    statuses: &'a mut [Status],
    count: usize,
    unsettled: Vec<Unsettled>,
}

/// A request that has not plainly succeeded.
struct Unsettled {
    /// Its place among the requests.
    index: usize,
    /// Its place among the statuses.
    place: usize,
    outcome: Outcome,
}

impl<'a> Harvest<'a> {
    #[inline(always)]
    fn new(purpose: Use, statuses: &'a mut [Status]) -> Self {
        Self { purpose, statuses, count: 0, unsettled: Vec::new() }
    }

    /// Finishes the request at `index`, unless it is pending.
    #[inline(always)]
    fn add(
        &mut self,
        engine: &mut Engine,
        objects: &mut Objects,
        handle: &mut RequestHandle,
        index: usize,
    ) -> Option<()> {
        match objects.finish(engine, handle, self.purpose, self.statuses.get_mut(self.count))? {
            Outcome::Success => {}
            outcome => self.set_aside(index, outcome),
        }
        self.count += 1;
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn set_aside(&mut self, index: usize, outcome: Outcome) {
        self.unsettled.push(Unsettled { index, place: self.count, outcome });
    }

    /// Finishes the requests in order, from where it left off, until one is pending.
    #[inline(always)]
    fn add_all(
        &mut self,
        engine: &mut Engine,
        objects: &mut Objects,
        requests: &mut [RequestHandle],
    ) -> Option<()> {
        while let Some(handle) = requests.get_mut(self.count) {
            self.add(engine, objects, handle, self.count)?;
        }
        Some(())
    }

    /// Finishes those that are done, and gives their number. It gives `None` if all that are active are pending.
    fn add_some(
        &mut self,
        engine: &mut Engine,
        objects: &mut Objects,
        requests: &mut [RequestHandle],
        indices: &mut [i32],
    ) -> Option<i32> {
        let mut any_pending = false;
        for (index, handle) in requests.iter_mut().enumerate() {
            if objects.phase(engine, *handle).is_ok_and(|phase| phase == Phase::Idle) {
                continue;
            }
            match self.add(engine, objects, handle, index) {
                Some(()) => indices[self.count - 1] = index as i32,
                None => any_pending = true,
            }
        }
        match self.count {
            0 => (!any_pending).then_some(UNDEFINED),
            count => Some(count as i32),
        }
    }

    /// The outcome of them all. Nothing may be locked.
    #[inline(always)]
    fn settle(self, mpi: &Mpi) -> Result<()> {
        if self.unsettled.is_empty() { Ok(()) } else { self.settle_each(mpi) }
    }

    /// The error fields are set only in a call in which some request fails, and then all of them.
    #[cold]
    #[inline(never)]
    fn settle_each(self, mpi: &Mpi) -> Result<()> {
        let (mut first, mut last) = (None::<Error>, None);
        for Unsettled { index, place, outcome } in self.unsettled {
            let Err(error) = outcome.settle(self.statuses.get_mut(place)) else { continue };
            if first.is_none() {
                self.statuses.iter_mut().take(self.count).for_each(|status| status.error = SUCCESS);
            }
            if let Some(status) = self.statuses.get_mut(place) {
                status.error = code_for(mpi.process, &error);
            }
            *(if first.is_none() { &mut first } else { &mut last }) = Some(error.in_status(index));
        }
        first.map_or(Ok(()), |first| Err(first.also(last)))
    }
}

#[inline(always)]
fn check_all(mpi: &Mpi, requests: &[RequestHandle]) -> Result<()> {
    let objects = mpi.objects();
    requests.iter().try_for_each(|&handle| objects.request(handle).map(drop))
}

/// Finishes the first request that is done, if one is or none is active.
fn finish_any(
    engine: &mut Engine,
    objects: &mut Objects,
    requests: &mut [RequestHandle],
    purpose: Use,
    index: &mut i32,
    status: Option<&mut Status>,
) -> Option<Outcome> {
    let mut any_pending = false;
    *index = UNDEFINED;
    for (place, handle) in requests.iter_mut().enumerate() {
        match objects.phase(engine, *handle) {
            Ok(Phase::Done) => {
                *index = place as i32;
                return objects.finish(engine, handle, purpose, status);
            }
            Ok(phase) => any_pending |= phase == Phase::Pending,
            Err(error) => return Some(Outcome::Failure(error)),
        }
    }
    (!any_pending).then(|| without_object(RequestHandle::NULL, status).into())
}

#[inline(always)]
fn try_one(
    mpi: &Mpi,
    request: &mut RequestHandle,
    purpose: Use,
    flag: &mut i32,
    mut status: Option<&mut Status>,
) -> Result<()> {
    let outcome =
        mpi.runtime.poll(|engine| mpi.objects().finish(engine, request, purpose, status.as_deref_mut()));
    *flag = outcome.is_some().into();
    outcome.map_or(Ok(()), |outcome| outcome.settle(status))
}

fn try_all(mpi: &Mpi, requests: &mut [RequestHandle], flag: &mut i32, mut harvest: Harvest) -> Result<()> {
    check_all(mpi, requests)?;
    let are_done = mpi.runtime.poll(|engine| {
        let objects = &mut *mpi.objects();
        let is_pending = |&handle| objects.phase(engine, handle).is_ok_and(|phase| phase == Phase::Pending);
        if requests.iter().any(is_pending) { None } else { harvest.add_all(engine, objects, requests) }
    });
    *flag = are_done.is_some().into();
    harvest.settle(mpi)
}

fn try_any(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    purpose: Use,
    index: &mut i32,
    flag: &mut i32,
    mut status: Option<&mut Status>,
) -> Result<()> {
    let outcome = mpi.runtime.poll(|engine| {
        finish_any(engine, &mut mpi.objects(), requests, purpose, index, status.as_deref_mut())
    });
    *flag = outcome.is_some().into();
    outcome.map_or(Ok(()), |outcome| outcome.settle(status))
}

fn try_some(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    outcount: &mut i32,
    indices: &mut [i32],
    mut harvest: Harvest,
) -> Result<()> {
    *outcount = 0;
    check_all(mpi, requests)?;
    let step = |engine: &mut Engine| harvest.add_some(engine, &mut mpi.objects(), requests, indices);
    *outcount = mpi.runtime.poll(step).unwrap_or(0);
    harvest.settle(mpi)
}

/// `MPI_Wait`
#[inline(always)]
pub fn wait(mpi: &Mpi, request: &mut RequestHandle, mut status: Option<&mut Status>) -> Result<()> {
    if *request == RequestHandle::SENT {
        mpi.runtime.flush();
        return without_object(std::mem::replace(request, RequestHandle::NULL), status);
    }
    let outcome = mpi.runtime.wait_until(
        #[inline(always)]
        |engine| mpi.objects().finish(engine, request, Use::Collect, status.as_deref_mut()),
    );
    outcome.settle(status)
}

/// `MPI_Test`
pub fn test(
    mpi: &Mpi,
    request: &mut RequestHandle,
    flag: &mut i32,
    status: Option<&mut Status>,
) -> Result<()> {
    try_one(mpi, request, Use::Collect, flag, status)
}

/// `MPI_Waitall`
#[inline(always)]
pub fn waitall(mpi: &Mpi, requests: &mut [RequestHandle], statuses: &mut [Status]) -> Result<()> {
    check_all(mpi, requests)?;
    let mut harvest = Harvest::new(Use::Collect, statuses);
    mpi.runtime.wait_until(
        #[inline(always)]
        |engine| harvest.add_all(engine, &mut mpi.objects(), requests).or_else(|| engine.linger()),
    );
    harvest.settle(mpi)
}

/// `MPI_Testall`
pub fn testall(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    flag: &mut i32,
    statuses: &mut [Status],
) -> Result<()> {
    try_all(mpi, requests, flag, Harvest::new(Use::Collect, statuses))
}

/// `MPI_Waitany`
pub fn waitany(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    index: &mut i32,
    mut status: Option<&mut Status>,
) -> Result<()> {
    let outcome = mpi.runtime.wait_until(|engine| {
        finish_any(engine, &mut mpi.objects(), requests, Use::Collect, index, status.as_deref_mut())
    });
    outcome.settle(status)
}

/// `MPI_Testany`
pub fn testany(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    index: &mut i32,
    flag: &mut i32,
    status: Option<&mut Status>,
) -> Result<()> {
    try_any(mpi, requests, Use::Collect, index, flag, status)
}

/// `MPI_Waitsome`. It makes progress even if a request is done already, so that no peer starves.
pub fn waitsome(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    outcount: &mut i32,
    indices: &mut [i32],
    statuses: &mut [Status],
) -> Result<()> {
    *outcount = 0;
    check_all(mpi, requests)?;
    let mut harvest = Harvest::new(Use::Collect, statuses);
    let mut step = |engine: &mut Engine| harvest.add_some(engine, &mut mpi.objects(), requests, indices);
    *outcount = mpi.runtime.poll(&mut step).unwrap_or_else(|| mpi.runtime.wait_until(step));
    harvest.settle(mpi)
}

/// `MPI_Testsome`
pub fn testsome(
    mpi: &Mpi,
    requests: &mut [RequestHandle],
    outcount: &mut i32,
    indices: &mut [i32],
    statuses: &mut [Status],
) -> Result<()> {
    try_some(mpi, requests, outcount, indices, Harvest::new(Use::Collect, statuses))
}

/// `MPI_Request_get_status`
pub fn request_get_status(
    mpi: &Mpi,
    mut request: RequestHandle,
    flag: &mut i32,
    status: Option<&mut Status>,
) -> Result<()> {
    try_one(mpi, &mut request, Use::Peek, flag, status)
}

/// `MPI_Request_get_status_all`
pub fn request_get_status_all(
    mpi: &Mpi,
    requests: &[RequestHandle],
    flag: &mut i32,
    statuses: &mut [Status],
) -> Result<()> {
    try_all(mpi, &mut requests.to_vec(), flag, Harvest::new(Use::Peek, statuses))
}

/// `MPI_Request_get_status_any`
pub fn request_get_status_any(
    mpi: &Mpi,
    requests: &[RequestHandle],
    index: &mut i32,
    flag: &mut i32,
    status: Option<&mut Status>,
) -> Result<()> {
    try_any(mpi, &mut requests.to_vec(), Use::Peek, index, flag, status)
}

/// `MPI_Request_get_status_some`
pub fn request_get_status_some(
    mpi: &Mpi,
    requests: &[RequestHandle],
    outcount: &mut i32,
    indices: &mut [i32],
    statuses: &mut [Status],
) -> Result<()> {
    try_some(mpi, &mut requests.to_vec(), outcount, indices, Harvest::new(Use::Peek, statuses))
}

/// `MPI_Request_free`. An operation that is under way goes on.
pub fn request_free(mpi: &Mpi, handle: &mut RequestHandle) -> Result<()> {
    if *handle == RequestHandle::SENT {
        *handle = RequestHandle::NULL;
        return Ok(());
    }
    let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
    let request = objects.requests.get(*handle).ok_or_else(|| handle.invalid("request"))?;
    request.check_may_be("freed")?;
    if let Some(Persistent::Partitioned(partitioned)) = request.persistent.as_deref() {
        partitioned.release(&mut engine, request)?;
    }
    let generalized = request.generalized().cloned();
    let handle = std::mem::replace(handle, RequestHandle::NULL);
    if let Some(generalized) = generalized.as_ref().filter(|_| request.is_pending(&engine)) {
        generalized.free_on_completion();
        return Ok(());
    }
    request.operations().for_each(|operation| engine.forget(operation));
    let request = objects.requests.remove(handle);
    drop((objects, engine, request));
    generalized.map_or(Ok(()), |generalized| generalized.free())
}

/// `MPI_Cancel`
pub fn cancel(mpi: &Mpi, handle: &mut RequestHandle) -> Result<()> {
    if *handle == RequestHandle::SENT {
        return Ok(());
    }
    let (mut engine, objects) = (mpi.runtime.lock(), mpi.objects());
    let request = objects.requests.get(*handle).ok_or_else(|| handle.invalid("request"))?;
    request.check_may_be("cancelled")?;
    if let Some(generalized) = request.generalized().cloned() {
        let is_complete = !request.is_pending(&engine);
        drop((objects, engine));
        return generalized.cancel(is_complete);
    }
    for operation in request.operations() {
        engine.cancel(operation);
        mpi.runtime.hasten(&mut engine, operation);
    }
    Ok(())
}
