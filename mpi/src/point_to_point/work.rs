//! Requests that stand for a task: work of many steps, which advances in any call that waits or tests.

use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;

use super::persistent::Persistent;
use super::request::{Extra, Request, State};
use crate::constants::PROC_NULL;
use crate::{CommHandle, Mpi, RequestHandle, Result, Status};

/// The work of one start of a persistent request.
pub(crate) type Work = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

/// Where a task leaves its result.
pub(super) type TaskResult = Arc<Mutex<Option<Result<Status>>>>;

impl Mpi {
    /// This, for a task to keep.
    pub(crate) fn forever(&self) -> &'static Self {
        self.process.started().expect("it is in use")
    }

    /// Refuses a call that would have no handle for its request, before it has done anything. Nothing may be locked.
    pub(crate) fn reserve_request(&self) -> Result<()> {
        self.objects().requests.reserve()
    }

    /// Starts `work`, whose error goes to the handler of `comm`. Nothing may be locked.
    pub(crate) fn spawn(
        &self,
        comm: CommHandle,
        work: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Result<RequestHandle> {
        let handle = self.objects().requests.insert(Request::new(comm, PROC_NULL, State::Inactive))?;
        self.begin(handle, work);
        Ok(handle)
    }

    /// A persistent request, each start of which runs what `make` gives. Nothing is locked during `make`.
    pub(crate) fn prepare(
        &self,
        comm: CommHandle,
        make: impl Fn() -> Work + Send + Sync + 'static,
    ) -> Result<RequestHandle> {
        let mut request = Request::new(comm, PROC_NULL, State::Inactive);
        request.persistent = Some(Arc::new(Persistent::Work(Arc::new(make))));
        self.objects().requests.insert(request)
    }

    /// Marks a new request as a collective's.
    pub(crate) fn as_collective(&self, handle: RequestHandle) -> RequestHandle {
        if let Some(request) = self.objects().requests.get_mut(handle) {
            request.is_collective = true;
        }
        handle
    }

    /// Makes an inactive request stand for `work`.
    pub(super) fn begin(
        &self,
        handle: RequestHandle,
        work: impl Future<Output = Result<Status>> + Send + 'static,
    ) {
        let outcome = TaskResult::default();
        let place = outcome.clone();
        let task = self.runtime.spawn(async move {
            let result = work.await;
            *place.lock() = Some(result);
        });
        if let Some(request) = self.objects().requests.get_mut(handle) {
            (request.state, request.extra) = (State::Working(task), Some(Box::new(Extra::Task(outcome))));
        }
    }
}
