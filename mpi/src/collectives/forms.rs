//! The three forms of every collective. Its function checks the arguments and describes the call, and its last
//! argument, a [`Form`], does the rest.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use canele::raw::collective::{Collective, Operator, Prepared, Team};
use parking_lot::Mutex;

use super::operations::CheckedOp;
use crate::{CommHandle, InfoHandle, Mpi, RequestHandle, Result, Status};

/// What becomes of a collective whose arguments are good.
pub trait Form: Sized {
    /// What the call returns.
    type Output;

    /// `op` is that of a reduction.
    fn perform(
        self,
        mpi: &Mpi,
        comm: CommHandle,
        collective: Collective<'_>,
        op: Option<&CheckedOp>,
    ) -> Result<Self::Output>;
}

/// It ends before the call returns.
pub struct Blocking;

/// It starts at once, and gives a request.
pub struct Nonblocking;

/// It gives a request that may be started many times. No hint is used.
pub struct Persistent(pub InfoHandle);

impl Form for Blocking {
    type Output = ();

    #[inline(always)]
    fn perform(
        self,
        mpi: &Mpi,
        _: CommHandle,
        collective: Collective<'_>,
        _: Option<&CheckedOp>,
    ) -> Result<()> {
        Ok(collective.run(&mpi.runtime)?)
    }
}

impl Form for Nonblocking {
    type Output = RequestHandle;

    fn perform(
        self,
        mpi: &Mpi,
        comm: CommHandle,
        collective: Collective<'_>,
        op: Option<&CheckedOp>,
    ) -> Result<RequestHandle> {
        let mut pending = Pending::new(mpi, comm, collective, op)?;
        mpi.spawn(comm, poll_fn(move |context| pending.poll(context))).map(|handle| mpi.as_collective(handle))
    }
}

impl Form for Persistent {
    type Output = RequestHandle;

    fn perform(
        self,
        mpi: &Mpi,
        comm: CommHandle,
        collective: Collective<'_>,
        op: Option<&CheckedOp>,
    ) -> Result<RequestHandle> {
        mpi.info(self.0)?;
        let pending = Arc::new(Mutex::new(Pending::new(mpi, comm, collective, op)?));
        mpi.prepare(comm, move || {
            let pending = pending.clone();
            Box::pin(poll_fn(move |context| pending.lock().poll(context)))
        })
        .map(|handle| mpi.as_collective(handle))
    }
}

/// A collective with all that it needs, whatever the program frees meanwhile.
pub(crate) struct Pending {
    mpi: &'static Mpi,
    team: Arc<Team>,
    op: Option<CheckedOp>,
    prepared: Prepared,
}

impl Pending {
    pub fn new(
        mpi: &Mpi,
        comm: CommHandle,
        collective: Collective<'_>,
        op: Option<&CheckedOp>,
    ) -> Result<Self> {
        let team = mpi.share_team(comm)?;
        Ok(Self { mpi: mpi.forever(), team, op: op.cloned(), prepared: collective.prepare(&mpi.runtime)? })
    }

    pub fn poll(&mut self, context: &Context<'_>) -> Poll<Result<Status>> {
        let Self { mpi, team, op, prepared } = self;
        let mut poll =
            |operator: Option<&Operator>| prepared.poll(&mpi.runtime, team, operator, context.waker());
        let outcome = match op {
            Some(op) => op.with_operator(mpi, |operator| poll(Some(operator))),
            None => poll(None),
        };
        outcome.map(|outcome| Ok(outcome.map(|()| Status::EMPTY)?))
    }
}
