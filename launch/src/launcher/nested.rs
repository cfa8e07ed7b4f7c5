//! Jobs within a job, which may fail or hang without ending it.
//!
//! Each rank of the outer job, whatever launched that, is a *warden*: it starts one child and serves it PMI.
//! The wardens meet in rounds, through the outer launcher alone. A round tells them all how each child stands and
//! what it has published, so they all open a barrier, or end the children, in the same round.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use canele_base::{Directory, Rank, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::{poll_until, status_of};
use crate::pmi::{Effect, Entries, Roster, Server, mapping};
use crate::{Job, error};

/// The longest time between two rounds, and so the longest that a failure goes unseen.
const TICK: Duration = Duration::from_millis(500);
/// How often a child is looked at once it has closed its output, or been killed.
const GLANCE: Duration = Duration::from_millis(2);

/// Whose children make one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Each is alone.
    Process,
    /// Those of a node.
    Node,
    /// All of them.
    Job,
}

/// How the children ended.
#[derive(Debug)]
pub enum Ending {
    /// Each exited with 0.
    Succeeded,
    /// These did not, and the others were killed.
    Failed(Vec<Casualty>),
    /// None printed anything for too long, so they were killed.
    Hung,
}

/// A child that has failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Casualty {
    /// Its warden.
    pub rank: Rank,
    /// Its exit status, as a shell gives it.
    pub status: u8,
    /// The last line that it printed.
    pub last_line: String,
}

#[derive(Clone, Serialize, Deserialize)]
enum State {
    Running,
    /// In a barrier, having published these.
    Waiting(Entries),
    Done,
    Failed(Casualty),
}

/// One rank of the outer job. All of them call each method that can fail, in the same order.
#[derive(Debug)]
pub struct Warden {
    job: Job,
    /// For each rank, the first rank of its node.
    homes: Vec<Rank>,
    round: u32,
    /// The processors that this rank was given, which its children get.
    processors: Option<CpuSet>,
}

impl Warden {
    /// Takes over a `job` that has just been joined.
    pub fn new(job: Job) -> Result<Self> {
        // A child counts its launcher's processors to tell whether its node is crowded.
        let processors = sched_getaffinity(None).ok();
        if let Ok(launchers) = sched_getaffinity(job.launcher()) {
            let _ = sched_setaffinity(None, &launchers);
        }
        let (home, homes) = (job.local_ranks()[0], Vec::new());
        let mut warden = Self { job, homes, round: 0, processors };
        warden.homes = warden.gather(&home)?;
        Ok(warden)
    }

    /// This rank.
    pub fn rank(&self) -> Rank {
        self.job.rank()
    }

    /// For each rank, the first rank of its node.
    pub fn homes(&self) -> &[Rank] {
        &self.homes
    }

    /// The wardens whose children are in one job with this one's, in increasing order.
    pub fn members(&self, scope: Scope) -> Vec<Rank> {
        match scope {
            Scope::Process => vec![self.rank()],
            Scope::Node => self.job.local_ranks().to_vec(),
            Scope::Job => (0..self.job.size()).collect(),
        }
    }

    /// A round: what each rank gives.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, own: &T) -> Result<Vec<T>> {
        self.round += 1;
        let key = format!("round{}", self.round);
        let bytes = postcard::to_allocvec(own).expect("a report can be encoded");
        self.job.publish(&key, &hex::encode(bytes))?;
        self.job.fence()?;
        let decode = |text: String| postcard::from_bytes(&hex::decode(text).ok()?).ok();
        let stranger = |rank| error(format!("rank {rank} runs another version; give every rank the same"));
        (0..self.job.size())
            .map(|rank| decode(self.job.lookup(rank, &key)?).ok_or_else(|| stranger(rank)))
            .collect()
    }

    /// Runs `command` as this rank's child, and gives `hear` each line that it prints. The children have hung when
    /// none has printed for `patience`. A failure that `is_fatal` ends them all at once; after any other, each goes
    /// as far as it can.
    pub fn run(
        &mut self,
        command: Command,
        scope: Scope,
        patience: Duration,
        is_fatal: impl Fn(&Casualty) -> bool,
        mut hear: impl FnMut(&str),
    ) -> Result<Ending> {
        let members = self.members(scope);
        let mut ward = Ward::start(command, self.roster(&members)?, self.processors)
            .map_err(|cause| error(format!("rank {} cannot start a process: {cause}", self.rank())))?;
        // Whether the child waits in a barrier for one that has gone.
        let mut is_stranded = false;
        loop {
            ward.serve(&mut self.job, &members, &mut hear);
            let is_over = is_stranded || matches!(ward.state, State::Done | State::Failed(_));
            let own = (ward.state.clone(), is_over || ward.heard.elapsed() > patience);
            let (states, silences): (Vec<State>, Vec<bool>) = self.gather(&own)?.into_iter().unzip();

            let failed =
                |state: &State| if let State::Failed(each) = state { Some(each.clone()) } else { None };
            let casualties: Vec<_> = states.iter().filter_map(failed).collect();
            if states.iter().all(|state| matches!(state, State::Done)) {
                return Ok(Ending::Succeeded);
            } else if casualties.iter().any(&is_fatal) || silences.iter().all(|&is_silent| is_silent) {
                return Ok(if casualties.is_empty() { Ending::Hung } else { Ending::Failed(casualties) });
            }
            is_stranded = matches!(ward.state, State::Waiting(_))
                && casualties.iter().any(|each| members.contains(&each.rank));
            let published = members.iter().map(|&rank| match &states[rank as usize] {
                State::Waiting(entries) => Some(entries.clone()),
                _ => None,
            });
            if let Some(entries) = published.collect::<Option<Vec<_>>>() {
                ward.connection.send(ward.server.release(entries.concat()));
                ward.state = State::Running;
            }
        }
    }

    /// Leaves the outer job.
    pub fn finalize(mut self) -> Result<()> {
        self.job.fence()?;
        self.job.finalize()
    }

    fn roster(&mut self, members: &[Rank]) -> Result<Roster> {
        let homes: Vec<_> = members.iter().map(|&rank| self.homes[rank as usize] as usize).collect();
        let rank = members.iter().position(|&rank| rank == self.rank()).expect("it is a member");
        // PSM takes processes whose jobs have one number to be of one job.
        let job = (self.job.identity()? as u32).wrapping_add(self.round * self.job.size() + members[0]);
        Ok(Roster { job, size: members.len(), mapping: mapping::describe(&homes), ranks: vec![(rank, 0)] })
    }
}

/// A warden's child. Dropping it kills it.
struct Ward {
    process: Child,
    state: State,
    server: Server,
    connection: Connection,
    /// Its standard output, until that is closed.
    output: Option<PipeReader>,
    unfinished: Vec<u8>,
    last_line: String,
    heard: Instant,
}

impl Ward {
    fn start(mut command: Command, roster: Roster, processors: Option<CpuSet>) -> io::Result<Self> {
        let ((pmi, childs_pmi), (output, childs_output)) = (UnixStream::pair()?, io::pipe()?);
        pmi.set_nonblocking(true)?;
        ioctl_fionbio(&output, true)?;
        command.env("PMI_RANK", roster.ranks[0].0.to_string()).env("PMI_SIZE", roster.size.to_string());
        command.env("PMI_FD", childs_pmi.as_raw_fd().to_string()).env_remove("NMAD_LAUNCHER");
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if let Some(processors) = &processors {
                let _ = sched_setaffinity(None, processors);
            }
            Ok(fcntl_setfd(&childs_pmi, FdFlags::empty())?)
        };
        // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
        let process =
            unsafe { command.pre_exec(prepare) }.stdin(Stdio::null()).stdout(childs_output).spawn()?;
        Ok(Self {
            process,
            state: State::Running,
            server: Server::new(roster),
            connection: Connection::new(pmi),
            output: Some(output),
            unfinished: Vec::new(),
            last_line: String::new(),
            heard: Instant::now(),
        })
    }

    /// Serves the child until it needs a round, or for one tick.
    fn serve(&mut self, job: &mut Job, members: &[Rank], hear: &mut impl FnMut(&str)) {
        let deadline = Instant::now() + TICK;
        while matches!(self.state, State::Running) && Instant::now() < deadline {
            let socket = self.connection.socket.iter().map(|socket| PollFd::new(socket, PollFlags::IN));
            let output = self.output.iter().map(|output| PollFd::new(output, PollFlags::IN));
            let until = if self.output.is_some() { deadline } else { Instant::now() + GLANCE };
            poll_until(&mut socket.chain(output).collect::<Vec<_>>(), Some(until));

            let mut status = self.process.try_wait().ok().flatten().map(status_of);
            self.listen(hear);
            for request in self.connection.requests().lines() {
                match self.server.serve(0, request) {
                    Effect::Reply(reply) => self.connection.send(&reply),
                    Effect::Gathered(entries) => self.state = State::Waiting(entries),
                    Effect::Relay(peer) => self.relay(job, peer.map(|peer| members[peer])),
                    Effect::Abort(_) | Effect::Unknown => status = Some(1),
                    Effect::Nothing | Effect::Tether => {}
                }
            }
            match status {
                None => {}
                Some(0) => self.state = State::Done,
                Some(status) => {
                    let last_line = self.last_line.clone();
                    self.state = State::Failed(Casualty { rank: job.rank(), status, last_line });
                }
            }
        }
    }

    fn listen(&mut self, hear: &mut impl FnMut(&str)) {
        // The pipe never blocks, so only its end is no error.
        if self.output.as_mut().is_some_and(|output| output.read_to_end(&mut self.unfinished).is_ok()) {
            self.output = None;
        }
        let whole = self.unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        for line in String::from_utf8_lossy(self.unfinished.drain(..whole).as_slice()).lines() {
            hear(line);
            (self.last_line, self.heard) = (line.into(), Instant::now());
        }
    }

    fn relay(&mut self, job: &mut Job, peer: Option<Rank>) {
        let socket = self.connection.attached.take().ok_or_else(|| error("too many files are open"));
        let outcome = socket.and_then(|socket| job.relay(peer, socket));
        let code = outcome.map_or_else(|why| format!("-1 ({why})"), |()| "0".into());
        self.connection.send(&format!("cmd=relay_result rc={code}\n"));
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        let _ = self.process.kill();
        // One that is stuck in a device's driver may never go.
        let deadline = Instant::now() + 10 * TICK;
        while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(GLANCE);
        }
    }
}
