//! Generalized requests: operations of the program's own, which it waits for among MPI's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::request::{Extra, Request, State, Use};
use crate::constants::{PROC_NULL, SUCCESS};
use crate::{Class, CommHandle, Error, Handle, Mpi, RequestHandle, Result, Status};

/// Fills in the status of the operation that has this state, and gives an error code.
pub type Query = Box<dyn Fn(usize, &mut Status) -> i32 + Send + Sync>;
/// Frees the state, and gives an error code.
pub type Free = Box<dyn Fn(usize) -> i32 + Send + Sync>;
/// Cancels the operation, which may be complete already, and gives an error code.
pub type Cancel = Box<dyn Fn(usize, bool) -> i32 + Send + Sync>;

/// Its functions run with nothing locked.
pub(super) struct Generalized {
    query: Query,
    free: Free,
    cancel: Cancel,
    state: usize,
    /// Whether the program has freed the request, whose handle then serves only to complete it.
    is_orphan: AtomicBool,
}

impl Generalized {
    /// The status and outcome of a request that is complete.
    #[cold]
    pub fn ask(self: Arc<Self>, purpose: Use, status: Option<&mut Status>) -> Result<()> {
        let mut found = Status::EMPTY;
        let queried = outcome("query_fn", (self.query)(self.state, &mut found));
        found.report(status);
        if purpose == Use::Collect { self.free().and(queried) } else { queried }
    }

    pub fn free(&self) -> Result<()> {
        outcome("free_fn", (self.free)(self.state))
    }

    pub fn free_on_completion(&self) {
        self.is_orphan.store(true, Ordering::Relaxed);
    }

    pub fn cancel(&self, is_complete: bool) -> Result<()> {
        outcome("cancel_fn", (self.cancel)(self.state, is_complete))
    }
}

fn outcome(callback: &str, code: i32) -> Result<()> {
    if code == SUCCESS { Ok(()) } else { Err(Error::of_callback(callback, code)) }
}

/// `MPI_Grequest_start`
pub fn grequest_start(
    mpi: &Mpi,
    query: Query,
    free: Free,
    cancel: Cancel,
    state: usize,
) -> Result<RequestHandle> {
    let generalized = Arc::new(Generalized { query, free, cancel, state, is_orphan: AtomicBool::new(false) });
    let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
    objects.requests.reserve()?;
    let request = Request::new(CommHandle::NULL, PROC_NULL, State::Working(engine.begin_task()));
    objects.requests.insert(request.with(Extra::Generalized(generalized)))
}

/// `MPI_Grequest_complete`
pub fn grequest_complete(mpi: &Mpi, handle: RequestHandle) -> Result<()> {
    let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
    let refused =
        |problem| Error::new(Class::Request, format!("the request {} {problem}", handle.describe()));
    let found = objects
        .request(handle)?
        .and_then(|request| request.generalized().cloned().zip(request.state.operation()));
    let (generalized, operation) = found.ok_or_else(|| refused("is not from MPI_Grequest_start"))?;
    if engine.is_done(operation) {
        return Err(refused("is complete already"));
    }
    engine.end_task(operation);
    if !generalized.is_orphan.load(Ordering::Relaxed) {
        return Ok(());
    }
    engine.forget(operation);
    objects.requests.remove(handle);
    drop((objects, engine));
    generalized.free()
}
