//! Starts a further job from a rank, whatever started the rank's own.
//!
//! The rank runs Canelé's launcher as its child, and gives it an [`Order`] on standard input. The new job's output
//! thus joins the rank's own. A thread waits for the launcher, which the kernel kills if that thread goes; so no
//! process outlives the rank, and a rank that has finalized waits for its jobs as it exits.

use std::ffi::{OsString, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::{env, fs, thread};

use canele_base::{Error, Result};
use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};

use crate::launcher::{self, Program};
use crate::{c_streams, error};

/// The option that makes the command `canele` carry out an [`Order`]. People have no use for it.
pub const OPTION: &str = "--spawned-job";

/// The variable in which a spawned process finds its [`Parent`].
pub(crate) const PARENT: &str = "PMI_PARENT";

/// The variable in which Canelé's launcher gives the number of slots of a job.
pub const UNIVERSE_SIZE: &str = "MPIEXEC_UNIVERSE_SIZE";
/// The one in which it lists the hosts that have them.
pub const UNIVERSE_HOSTS: &str = "MPIEXEC_UNIVERSE_HOSTS";

/// How the variables begin that describe the rank's own place, and so would be false in the new job.
const NOT_INHERITED: [&str; 5] = ["NMAD_LAUNCHER", "OMPI_COMM_WORLD_", "PALS_", "PMIX_", "PMI_"];

unsafe extern "C" {
    fn on_exit(handler: unsafe extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// One program of a job to spawn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Part {
    /// What to run, and how many of it.
    pub program: Program,
    /// Where, as for `mpiexec -host`.
    pub hosts: Option<String>,
    /// Or else as for `mpiexec -hostfile`.
    pub host_file: Option<OsString>,
}

impl Part {
    /// Whether it is sure to run on this machine.
    pub fn is_local(&self) -> bool {
        let has_others =
            [UNIVERSE_HOSTS, "SLURM_JOB_NODELIST"].iter().any(|name| env::var_os(name).is_some());
        !has_others && self.hosts.is_none() && self.host_file.is_none()
    }
}

/// What a rank asks of the launcher.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// The programs, in the order of their ranks.
    pub parts: Vec<Part>,
    /// How many slots of the universe are known to be taken.
    pub taken: usize,
    /// The process that asks.
    from: i32,
}

impl Order {
    /// Takes the order from standard input, which is then at its end, and ties this process to the one that gave it.
    pub fn receive() -> Result<Self> {
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        let mut bytes = Vec::new();
        let read = io::stdin().read_to_end(&mut bytes).ok().and_then(|_| postcard::from_bytes(&bytes).ok());
        read.filter(|order: &Self| getppid() == Pid::from_raw(order.from))
            .ok_or_else(|| error(format!("{OPTION} is for MPI_Comm_spawn of the same version of Canelé")))
    }
}

/// What a spawned process is told of those who started it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent {
    /// The identity of the first job in its line of descent.
    pub family: u64,
    /// The number of this process's program.
    pub program: i32,
    /// The port at which they wait.
    pub port: String,
}

impl Parent {
    /// This process's, if it was spawned.
    pub fn find() -> Option<Self> {
        let text = env::var(PARENT).ok()?;
        let [family, program, port] = text.splitn(3, '/').collect::<Vec<_>>()[..] else { return None };
        Some(Self { family: family.parse().ok()?, program: program.parse().ok()?, port: port.into() })
    }

    /// The variable from which [`find`](Self::find) gets this.
    pub fn variable(&self) -> (OsString, OsString) {
        (PARENT.into(), format!("{}/{}/{}", self.family, self.program, self.port).into())
    }
}

/// A job that this process has started.
#[derive(Clone, Debug)]
pub struct Spawned(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    size: usize,
    /// Set once the job has joined. It is alive for as long as the two are connected.
    tie: OnceLock<Weak<()>>,
    /// The launcher's exit status.
    status: OnceLock<u8>,
}

impl Spawned {
    /// The status with which it has ended, if it has.
    pub fn status(&self) -> Option<u8> {
        self.0.status.get().copied()
    }

    /// Notes that it has joined. While `tie` lives, its end is this job's too.
    pub fn tie(&self, tie: Weak<()>) {
        let _ = self.0.tie.set(tie);
    }

    /// The status that this process should exit with on its account, once it has ended. A failure to start has
    /// been the program's to handle.
    fn verdict(&self) -> u8 {
        let status = *self.0.status.wait();
        if self.0.tie.get().is_some() { status } else { 0 }
    }
}

/// The jobs that this process has started, but for those that have ended well.
#[derive(Debug, Default)]
pub(crate) struct Brood(Vec<Spawned>);

impl Brood {
    /// Starts a job, which may use the processors of this job's `launcher`. Of the `universe`, this job has `own`
    /// slots. If the new one ends while it is tied, `on_loss` is given its status.
    pub(crate) fn spawn(
        &mut self,
        mut parts: Vec<Part>,
        (own, universe): (usize, usize),
        launcher: Option<Pid>,
        on_loss: impl FnOnce(u8) + Send + 'static,
    ) -> Result<Spawned> {
        let mut here = parts.iter().filter(|part| part.is_local() && part.program.ranks > 0);
        here.try_for_each(|part| launcher::check(&part.program)).map_err(error)?;
        self.0.retain(|job| job.status().is_none() || job.verdict() != 0);
        let running = self.0.iter().filter(|job| job.status().is_none()).map(|job| job.0.size);
        let size = parts.iter().map(|part| part.program.ranks).sum();
        let taken = own + running.sum::<usize>();
        // Programs take a universe that is no larger than their job to mean that there are no others.
        let universe = (UNIVERSE_SIZE.into(), universe.max(taken + size).to_string().into());
        parts.iter_mut().for_each(|part| part.program.environment.push(universe.clone()));
        let order = Order { parts, taken, from: getpid().as_raw_pid() };

        let job = Spawned(Arc::new(Shared { size, tie: OnceLock::new(), status: OnceLock::new() }));
        let ((answer, started), shared) = (mpsc::channel(), job.0.clone());
        let watch = move || {
            // The rank may be bound to one core.
            let _ = sched_getaffinity(launcher).and_then(|processors| sched_setaffinity(None, &processors));
            let mut child = match start(&order) {
                Ok(child) => child,
                Err(cause) => return drop(answer.send(Err(cause))),
            };
            // Until now, the new job was to inherit the program's mask.
            launcher::block_all_signals();
            let _ = answer.send(Ok(()));
            // A program that waits for any child, or ignores SIGCHLD, leaves no status to be had.
            let status = child.wait().ok().map(launcher::status_of);
            let _ = shared.status.set(status.unwrap_or(0));
            if shared.tie.get().is_some_and(|tie| tie.strong_count() > 0) {
                on_loss(status.unwrap_or(1));
            }
        };
        let refusal = |cause| error(format!("cannot start a thread: {cause}; raise `ulimit -u`"));
        thread::Builder::new().name("canele-spawned".into()).spawn(watch).map_err(refusal)?;
        started.recv().expect("the thread answers")?;
        self.0.push(job.clone());
        Ok(job)
    }

    /// Has this process wait for the jobs as it exits. If one has failed, a status of 0 gives way to that one's.
    pub(crate) fn outlive(self) {
        if !self.0.is_empty() {
            // SAFETY: the handler takes the box back, and the library is never unloaded.
            unsafe { on_exit(await_jobs, Box::into_raw(Box::new((getpid(), self))).cast()) };
        }
    }
}

/// # Safety
/// `argument` must be the box that [`Brood::outlive`] has made.
unsafe extern "C" fn await_jobs(own_status: c_int, argument: *mut c_void) {
    // SAFETY: the caller vouches for it, and a handler runs once.
    let (owner, Brood(jobs)) = *unsafe { Box::from_raw(argument.cast::<(Pid, Brood)>()) };
    // A fork of the program has none of the threads.
    if owner != getpid() {
        return;
    }
    c_streams::flush();
    let verdicts: Vec<_> = jobs.iter().map(Spawned::verdict).collect();
    if let (0, Some(status)) = (own_status, verdicts.into_iter().find(|&status| status != 0)) {
        // SAFETY: glibc lets a handler call `exit`, which then runs the remaining ones.
        unsafe { libc::exit(status.into()) }
    }
}

/// Runs the launcher. The standard library does so without a fork, which registered memory would not survive.
fn start(order: &Order) -> Result<Child> {
    let executable = executable();
    let refusal = |cause: io::Error| -> Error {
        let cure = match cause.kind() {
            io::ErrorKind::NotFound => "; keep Canelé's bin beside its lib, or put it on PATH",
            _ => "",
        };
        error(format!("cannot run the launcher {}: {cause}{cure}", executable.display()))
    };
    let (mut ours, theirs) = UnixStream::pair().map_err(refusal)?;
    let mut command = Command::new(&executable);
    for (name, _) in env::vars_os() {
        if NOT_INHERITED.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            command.env_remove(name);
        }
    }
    let child = command.arg(OPTION).stdin(OwnedFd::from(theirs)).spawn().map_err(refusal)?;
    drop(command);
    // A launcher that cannot be told ends, which its watcher sees.
    let _ = ours.write_all(&postcard::to_allocvec(order).expect("plain values have an encoding"));
    let _ = ours.shutdown(std::net::Shutdown::Both);
    Ok(child)
}

/// The command `canele` of the tree that this code was loaded from, or else the one on `PATH`.
fn executable() -> PathBuf {
    let (maps, here) = (fs::read_to_string("/proc/self/maps").unwrap_or_default(), OPTION.as_ptr().addr());
    let library = maps.lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&here).then_some(Path::new(&line[line.find('/')?..]))
    });
    let beside = library.and_then(|library| Some(library.parent()?.parent()?.join("bin/canele")));
    beside.filter(|file| file.is_file()).unwrap_or_else(|| "canele".into())
}
