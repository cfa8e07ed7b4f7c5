//! Starts the process of a rank.

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Access, access};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, getpid, getppid, getrlimit, set_parent_process_death_signal, setrlimit,
};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::signals::Blocked;
use super::{Failure, Program, terminal};
use crate::pmi::Roster;
use crate::spawning::PARENT;

/// The variables that hold a rank's number on its node, by which scripts choose a GPU.
const LOCAL_RANK: [&str; 3] = ["PMI_LOCAL_RANK", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"];
const LOCAL_SIZE: [&str; 3] = ["PMI_LOCAL_SIZE", "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"];

/// More than any machine has processors. A slip in `-n` must not take all its processes and memory.
const MOST_ON_A_MACHINE: usize = 1 << 14;
/// Those of [`Started`].
const FILES_OF_A_RANK: u64 = 3;

// The statuses that shells give.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// A rank that has started, with the launcher's ends of its channels.
pub(super) struct Started {
    pub(super) process: Pid,
    pub(super) pmi: UnixStream,
    /// Its standard output and standard error.
    pub(super) output: [PipeReader; 2],
}

/// Raises this process's limit on open files, since each rank or node costs it several. Returns the old one.
pub(super) fn allow_many_files() -> Rlimit {
    let open_files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
    open_files
}

/// Refuses more ranks than this machine may have, before any has started.
pub(super) fn check_room(ranks: usize) -> Result<(), Failure> {
    let act = format!("start {ranks} ranks on one machine");
    if ranks > MOST_ON_A_MACHINE {
        let cure = "name more hosts with -H, or run fewer ranks";
        return Err(Failure::new(1, format!("cannot {act}: the limit is {MOST_ON_A_MACHINE}; {cure}")));
    }
    let has_files =
        getrlimit(Resource::Nofile).maximum.is_none_or(|most| ranks as u64 * FILES_OF_A_RANK < most);
    if has_files { Ok(()) } else { Err(Failure::cannot(act, Errno::MFILE)) }
}

/// What all the ranks of a node start with.
pub(super) struct Spawner<'a> {
    roster: &'a Roster,
    wrapper: &'a [OsString],
    /// By place, if the ranks have any.
    consoles: &'a [OsString],
    blocked: Blocked,
    open_files: Rlimit,
}

impl<'a> Spawner<'a> {
    pub(super) fn new(
        roster: &'a Roster,
        wrapper: &'a [OsString],
        consoles: &'a [OsString],
        blocked: Blocked,
    ) -> Self {
        Self { roster, wrapper, consoles, blocked, open_files: allow_many_files() }
    }

    /// Starts the rank at `place` in the roster, which runs `program` from the file `executable`, on
    /// `processors` if it is bound.
    pub(super) fn spawn(
        &self,
        place: usize,
        (program, executable): (&Program, &Path),
        processors: Option<CpuSet>,
    ) -> Result<Started, Failure> {
        let (rank, _) = self.roster.ranks[place];
        let mut command = Command::new(self.wrapper.first().map_or(executable, Path::new));
        match self.wrapper {
            [] => command.arg0(&program.name),
            [_, options @ ..] => command.args(options).arg(executable),
        };
        // A job that a spawned process starts by itself has no parent.
        command.env_remove(PARENT);
        command.args(&program.arguments).envs(program.environment.iter().cloned());
        command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", self.roster.size.to_string());
        command.envs(LOCAL_RANK.map(|name| (name, place.to_string())));
        command.envs(LOCAL_SIZE.map(|name| (name, self.roster.ranks.len().to_string())));
        if let Some(directory) = &program.directory {
            command.current_dir(directory).env_remove("PWD");
        }
        command.stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
        let console = self.consoles.get(place).map(|device| terminal::open(device)).transpose();
        let console =
            console.map_err(|cause| Failure::cannot(format_args!("open rank {rank}'s console"), cause))?;
        self.start(command, processors, console).map_err(|cause| {
            let name = self.wrapper.first().unwrap_or(&program.name).display();
            match cause.raw_os_error() {
                Some(libc::ENOENT) if !self.wrapper.is_empty() => {
                    Failure::new(NOT_FOUND, format!("cannot run {name}: it is not on PATH; install it"))
                }
                Some(libc::ENOENT) => {
                    Failure::new(NOT_FOUND, format!("cannot run {name}: its interpreter is missing"))
                }
                Some(libc::EACCES | libc::ENOEXEC) => {
                    Failure::new(NOT_EXECUTABLE, format!("cannot run {name}: {cause}"))
                }
                _ => Failure::cannot(format_args!("start rank {rank}"), cause),
            }
        })
    }

    fn start(
        &self,
        mut command: Command,
        processors: Option<CpuSet>,
        console: Option<File>,
    ) -> io::Result<Started> {
        let (pmi, rank_pmi) = UnixStream::pair()?;
        pmi.set_nonblocking(true)?;
        let ((output, rank_output), (errors, rank_errors)) = (io::pipe()?, io::pipe()?);
        command.stdout(rank_output).stderr(rank_errors).env("PMI_FD", rank_pmi.as_raw_fd().to_string());
        let has_console = console.is_some();
        if let Some(console) = console {
            command.stdin(console.try_clone()?).stdout(console.try_clone()?).stderr(console);
        }
        let (blocked, open_files, keeper) = (self.blocked, self.open_files, getpid());
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() != Some(keeper) {
                return Err(io::Error::from_raw_os_error(libc::ESRCH));
            }
            if let Some(processors) = &processors {
                // Where binding is forbidden, the rank runs unbound.
                let _ = sched_setaffinity(None, processors);
            }
            if has_console {
                terminal::take();
            }
            let _ = setrlimit(Resource::Nofile, open_files);
            blocked.restore();
            Ok(fcntl_setfd(&rank_pmi, FdFlags::empty())?)
        };
        // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Started { process: Pid::from_child(&child), pmi, output: [output, errors] })
    }
}

/// The file of each program that the `roster` has a rank of, by the program's number.
pub(super) fn locate_all(programs: &[Program], roster: &Roster) -> Result<HashMap<usize, PathBuf>, Failure> {
    let numbers = roster.ranks.chunk_by(|a, b| a.1 == b.1).map(|ranks| ranks[0].1);
    numbers.map(|number| Ok((number, locate(&programs[number])?))).collect()
}

/// The file that `program` runs. A relative path starts at the program's working directory, or else
/// at the launcher's.
pub(super) fn locate(program: &Program) -> Result<PathBuf, Failure> {
    let directory = program.directory.as_ref().map(PathBuf::from);
    if let Some(directory) = directory.as_ref().filter(|directory| !directory.is_dir()) {
        return Err(Failure::new(1, format!("the working directory {} does not exist", directory.display())));
    }
    let is_path = program.name.as_bytes().contains(&b'/');
    let search = program.variable("PATH").filter(|_| !is_path);
    let directories = search.iter().flat_map(env::split_paths).chain(directory);
    let files = directories.chain([".".into()]).map(|directory| directory.join(&program.name));
    let mut failure =
        (NOT_FOUND, if is_path { "no such file" } else { "it is not on PATH or in this directory" });
    for file in files.filter(|file| file.is_file()) {
        match access(&file, Access::EXEC_OK) {
            Ok(()) => {
                return path::absolute(file).map_err(|cause| Failure::cannot("find the program", cause));
            }
            Err(_) => failure = (NOT_EXECUTABLE, "it is not executable"),
        }
    }
    Err(Failure::new(failure.0, format!("cannot run {}: {}", program.name.display(), failure.1)))
}
