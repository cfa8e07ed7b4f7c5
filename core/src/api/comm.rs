//! Joining a job, and messages between two of its processes.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use canele_base::{Error, Rank, Result, Settings};

use super::{View, ViewMut, argument};
use crate::collective::Team;
use crate::lock::Threads;
use crate::message::{self, Envelope, Mode, Pattern};
use crate::route::Route;
use crate::runtime::Runtime;

/// Joins the job, and calls `body` with the communicator of all its processes.
///
/// A program that no launcher started is a job of one. If `body` succeeds, this waits for the other processes
/// and leaves the job with them. If it fails or panics, this waits for nobody, and the launcher ends the job
/// when the process exits.
///
/// # Errors
/// Those of `body`; a bad setting; a job that cannot be joined; a second call in one process.
pub fn run<R, E: From<Error>>(body: impl FnOnce(&Comm<'_>) -> Result<R, E>) -> Result<R, E> {
    run_with(&[], body)
}

/// [`run`], with some settings that hold over the environment's. Each is the name of its variable and a value, spelt
/// as it would be there. Give the same in every process.
///
/// ```
/// canele::run_with(&[("PIOM_ENABLE_PROGRESSION", "1")], |world| world.barrier())?;
/// # Ok::<_, canele::Error>(())
/// ```
///
/// # Errors
/// Those of `run`. A name that is no setting is one too.
pub fn run_with<R, E: From<Error>>(
    settings: &[(&str, &str)],
    body: impl FnOnce(&Comm<'_>) -> Result<R, E>,
) -> Result<R, E> {
    let check = |&(name, value)| Ok((Settings::check(name, value)?, String::from(value)));
    let settings = settings.iter().map(check).collect::<Result<Vec<_>>>()?;
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if HAS_RUN.swap(true, Ordering::Relaxed) {
        return Err(argument(
            "a process joins its job only once; do all the work in one call of canele::run",
        )
        .into());
    }
    // It is never dropped. After a failure the progress thread may still run, and the launcher must not see this
    // process go before it has had time to say why.
    let runtime: &Runtime = Box::leak(Box::new(Runtime::start_with(Threads::any(), &settings)?));
    runtime.start_threads()?;
    let member = std::process::id();
    let result = body(&Comm::world(runtime))?;
    // A child that `body` has forked is not in the job, and must not leave it on its parent's behalf.
    if std::process::id() == member {
        runtime.finalize()?;
    }
    Ok(result)
}

/// A communicator: processes that are numbered from 0, and whose messages no other communicator sees.
///
/// Threads may share one. Messages from one process to another that match the same receive arrive in order.
/// Every process must call its collective methods in the same order, with the same amounts of data.
pub struct Comm<'job> {
    pub(super) runtime: &'static Runtime,
    pub(super) team: Arc<Team>,
    job: PhantomData<&'job ()>,
}

/// What is known of a message that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The tag that it gave.
    pub tag: u32,
    bytes: usize,
    /// Absent until it is received.
    route: Option<Route>,
}

impl Status {
    #[inline]
    pub(super) fn of(status: &message::Status, team: &Team) -> Self {
        let source = team.index_of(status.source).expect("only members know the space") as usize;
        Self { source, tag: status.tag as u32, bytes: status.len, route: Some(status.route) }
    }

    /// How many whole elements of type `T` the message has.
    pub fn count<T: Pod>(&self) -> usize {
        const { assert!(size_of::<T>() > 0, "an element cannot be empty") };
        self.bytes / size_of::<T>()
    }
}

impl Comm<'_> {
    pub(super) fn world(runtime: &'static Runtime) -> Self {
        runtime.open_mail();
        Self::new(runtime, Team::world(runtime, Threads::any()))
    }

    fn new(runtime: &'static Runtime, team: Team) -> Self {
        Self { runtime, team: team.into(), job: PhantomData }
    }

    /// This process's number.
    #[inline]
    pub fn rank(&self) -> usize {
        self.team.index() as usize
    }

    /// How many processes there are.
    #[inline]
    pub fn size(&self) -> usize {
        self.team.size() as usize
    }

    /// Sends a message, and returns once `data` may be changed. That may be only once it is being received,
    /// so two processes that send to each other need a [`scope`](Self::scope).
    ///
    /// # Errors
    /// If there is no such rank, or a GPU fails.
    #[inline]
    pub fn send<'a, T: Pod>(&self, data: impl Into<View<'a, T>>, to: usize, tag: u32) -> Result<()> {
        self.runtime.send(data.into().buffer(), self.envelope(to, tag)?, Mode::Standard)
    }

    /// Receives a message, which may be shorter than `data`. `None` stands for any sender, or any tag.
    ///
    /// # Errors
    /// If there is no such rank, or a GPU fails; [`Truncated`](crate::ErrorKind::Truncated) if the message is
    /// too long, in which case `data` holds its beginning.
    #[inline]
    pub fn receive<'a, T: Pod>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        let status = self.runtime.receive(data.into().buffer(), self.pattern(from.into(), tag.into())?)?;
        Ok(self.received(status.into_result()?))
    }

    /// Waits for a message that [`receive`](Self::receive) would take, and leaves it.
    ///
    /// # Errors
    /// If there is no such rank.
    pub fn probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Status> {
        let pattern = self.pattern(from.into(), tag.into())?;
        Ok(Status { route: None, ..self.received(self.runtime.wait_until(|engine| engine.probe(pattern))) })
    }

    /// In words for people, how a message came into `data`, and why by that route.
    ///
    /// # Errors
    /// If `status` is not that of a receive on this communicator.
    pub fn explain<'a, T: Pod>(&self, data: impl Into<View<'a, T>>, status: Status) -> Result<String> {
        let route = status.route.ok_or_else(|| argument("a message has no route until it is received"))?;
        let (buffer, peer) = (data.into().buffer(), self.peer(status.source)?);
        self.runtime.lock().explain(buffer, peer, route)
    }

    /// A communicator of the same processes, as for a library whose messages must not meet the program's.
    /// It is collective.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self::new(self.runtime, self.team.duplicate(self.runtime)?))
    }

    /// A communicator of the processes that give the same `color`, ranked by `key` and then by their ranks
    /// here. It is collective.
    pub fn split(&self, color: u32, key: i64) -> Result<Self> {
        let team =
            self.team.split(self.runtime, Some(color), key)?.expect("a process with a color has a team");
        Ok(Self::new(self.runtime, team))
    }

    /// Ends every process of the job at once. The launcher exits with `code`.
    pub fn abort(&self, code: i32) -> ! {
        self.runtime.abort(code)
    }

    #[inline]
    pub(super) fn index(&self, rank: usize) -> Result<u32> {
        if rank >= self.size() {
            return Err(argument(format!("there is no rank {rank}; use one from 0 to {}", self.size() - 1)));
        }
        Ok(rank as u32)
    }

    #[inline]
    fn peer(&self, rank: usize) -> Result<Rank> {
        Ok(self.team.rank(self.index(rank)?))
    }

    #[inline]
    pub(super) fn envelope(&self, to: usize, tag: u32) -> Result<Envelope> {
        Ok(Envelope { space: self.team.space(), peer: self.peer(to)?, tag: tag.into() })
    }

    #[inline]
    pub(super) fn pattern(&self, from: Option<usize>, tag: Option<u32>) -> Result<Pattern> {
        let source = from.map(|rank| self.peer(rank)).transpose()?;
        let (tag, mask) = tag.map_or((0, 0), |tag| (tag.into(), !0));
        Ok(Pattern { space: self.team.space(), source, tag, mask })
    }

    #[inline]
    pub(super) fn received(&self, status: message::Status) -> Status {
        Status::of(&status, &self.team)
    }
}

impl fmt::Debug for Comm<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
