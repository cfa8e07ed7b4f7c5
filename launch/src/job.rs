//! A rank's view of its job.

use std::env;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::os::fd::OwnedFd;

use canele_base::{Directory, Rank, Result, Settings};
use rustix::process::Pid;

use crate::session::{Place, Session, single};
use crate::spawning::{Brood, Part, Spawned, UNIVERSE_SIZE};
use crate::terms::{self, Terms};
use crate::{c_streams, cores, detect, error, node};

/// The most ranks in a job. Every rank keeps a little for each.
pub const MOST_RANKS: usize = 1 << 22;

const IDENTITY_KEY: &str = "job";

/// This process's place in a job.
#[derive(Debug)]
pub struct Job {
    rank: Rank,
    size: u32,
    local_ranks: Vec<Rank>,
    crowded: bool,
    /// The launcher's process on this machine.
    launcher: Option<Pid>,
    /// Rank 0 draws it, and the others look it up on first need.
    identity: Option<u64>,
    brood: Brood,
    /// This rank's, until they have been compared with rank 0's.
    terms: Option<Terms>,
    /// Absent once this process has left.
    session: Option<Box<dyn Session>>,
}

impl Job {
    /// Joins the job that a launcher started this process in, or else makes a job of one. The launcher
    /// `cmdline` may add to `settings`.
    ///
    /// It fails if several processes were started with no way to meet, since each would run alone. The first
    /// fence fails in a rank whose version differs from rank 0's, or one of the settings that must agree.
    pub fn join(settings: &mut Settings) -> Result<Self> {
        let (mut place, mut session) = detect::join(settings)?;
        if place.size as usize > MOST_RANKS {
            return Err(error(format!(
                "the job has {} ranks, and the limit is {MOST_RANKS}; run fewer",
                place.size
            )));
        }
        let local_ranks = match place.local_ranks.take() {
            Some(ranks) => ranks,
            None => node::local_ranks(&mut *session, &place)?,
        };
        if place.size > 1 || place.launcher.is_some() {
            c_streams::flush_each_line();
        }
        let crowded = cores::is_crowded(local_ranks.len(), place.launcher);
        let Place { rank, size, launcher, .. } = place;
        let identity = (rank == 0).then(|| RandomState::new().hash_one(std::process::id()));
        let terms = Terms::of(settings);
        if let Some(identity) = identity.filter(|_| size > 1) {
            session.publish(terms::KEY, &terms.encode())?;
            session.publish(IDENTITY_KEY, &identity.to_string())?;
        }
        let (brood, terms, session) = (Brood::default(), (rank > 0).then_some(terms), Some(session));
        Ok(Self { rank, size, local_ranks, crowded, launcher, identity, brood, terms, session })
    }

    /// A job of this process only, whatever started it.
    pub fn alone() -> Self {
        Self {
            rank: 0,
            size: 1,
            local_ranks: vec![0],
            crowded: false,
            launcher: None,
            identity: Some(0),
            brood: Brood::default(),
            terms: None,
            session: Some(single().1),
        }
    }

    /// The launcher's process on this machine, if it is known.
    pub(crate) fn launcher(&self) -> Option<Pid> {
        self.launcher
    }

    /// Whether this machine has more ranks than the processors that they may use, by affinity or by quota.
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// The same, with so many processes of other jobs beside them.
    pub fn is_crowded_with(&self, guests: usize) -> bool {
        self.crowded || (guests > 0 && cores::is_crowded(self.local_ranks.len() + guests, self.launcher))
    }

    /// A number that no other job has. A fence must have been passed.
    pub fn identity(&mut self) -> Result<u64> {
        if self.identity.is_none() {
            self.identity = self.lookup(0, IDENTITY_KEY)?.parse().ok();
        }
        self.identity.ok_or_else(|| error("the job's identity is malformed"))
    }

    /// A number that processes of any jobs have in common if Unix sockets can join them.
    pub fn machine() -> u64 {
        let mut hasher = DefaultHasher::new();
        node::namespace("net").hash(&mut hasher);
        hasher.finish()
    }

    /// The number of this process's program among those that the launcher has started, if there is one that says.
    pub fn program(&mut self) -> Option<i32> {
        self.session.as_mut()?.program()
    }

    /// How many processes can usefully run, this job's included.
    pub fn universe_size(&mut self) -> u32 {
        let given = env::var(UNIVERSE_SIZE).ok().and_then(|size| size.parse().ok());
        let is_one_machine = self.local_ranks.len() == self.size as usize;
        let room = given.or_else(|| self.session.as_mut()?.universe_size());
        let room =
            room.or_else(|| cores::processors(self.launcher).filter(|_| is_one_machine)?.try_into().ok());
        room.unwrap_or(0).max(self.size)
    }

    /// Starts another job. If that ends while it is [tied](Spawned::tie), a thread gives `on_loss` its status.
    pub fn spawn(&mut self, parts: Vec<Part>, on_loss: impl FnOnce(u8) + Send + 'static) -> Result<Spawned> {
        let universe = self.universe_size() as usize;
        self.brood.spawn(parts, (self.size as usize, universe), self.launcher, on_loss)
    }

    /// Leaves the job. Every rank calls it, and to exit before this is to fail the job.
    pub fn finalize(&mut self) -> Result<()> {
        std::mem::take(&mut self.brood).outlive();
        self.session.take().map_or(Ok(()), Session::finalize)
    }

    /// Ends every process of the job, whose status becomes `code`.
    ///
    /// C's streams are flushed. Exit handlers do not run, since they may call back into the library.
    pub fn abort(&mut self, code: i32) -> ! {
        c_streams::flush();
        if let Some(session) = self.session.take() {
            session.abort(code);
        }
        exit(code)
    }

    fn session(&mut self) -> Result<&mut Box<dyn Session>> {
        self.session.as_mut().ok_or_else(|| error("this process has left its job"))
    }
}

impl Directory for Job {
    fn name(&self) -> String {
        self.session.as_ref().map(|session| session.name()).unwrap_or_default()
    }

    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn local_ranks(&self) -> &[Rank] {
        &self.local_ranks
    }

    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        self.session()?.publish(key, value)
    }

    fn fence(&mut self) -> Result<()> {
        self.session()?.fence()?;
        self.terms.take().map_or(Ok(()), |ours| ours.compare(self.rank, &self.lookup(0, terms::KEY)?))
    }

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String> {
        self.session()?.lookup(rank, key)
    }

    fn relay(&mut self, peer: Option<Rank>, socket: OwnedFd) -> Result<()> {
        self.session()?.relay(peer, socket)
    }

    fn outlives_deaths(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.outlives_deaths())
    }
}

/// Ends this process at once, as part of a job that aborts with `code`.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(abort_status(code).into()) }
}

/// The exit status for an abort with `code`. A status has 8 bits, and 256 must not read as success.
pub(crate) fn abort_status(code: i32) -> u8 {
    if code == 0 { 0 } else { (code as u8).max(1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_of_one_reads_what_it_published() {
        let mut job = Job::alone();
        job.publish("address", "here").unwrap();
        job.fence().unwrap();
        assert_eq!(job.lookup(0, "address").unwrap(), "here");
        assert!(job.lookup(0, "other").is_err());
    }

    #[test]
    fn only_an_abort_with_zero_reads_as_success() {
        assert_eq!([0, 7, 256, -1].map(abort_status), [0, 7, 1, 255]);
    }
}
