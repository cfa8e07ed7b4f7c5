//! Describes a job, starts it and waits for it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::signals::pass_on_no_ignored_signal;
use crate::{Gpu, Outcome, compile, compile_for, scratch, tool};

/// How the variables begin that a job must not inherit from whoever runs the tests.
const SCRUBBED: &[&str] = &[
    "CANELE_",
    "CUDA_",
    "DISPLAY",
    "HIP_",
    "HYDRA_",
    "LD_LIBRARY_PATH",
    "MPICH_",
    "MPIEXEC_",
    "NMAD_",
    "OMPI_",
    "OMP_",
    "PADICO_",
    "PALS_",
    "PIOM_",
    "PMI",
    "PUK_",
    "SCORE_",
    "SLURM",
    "TMUX",
];

/// The variable by which a job's processes are known. It holds the job's own directory.
const MARK: &str = "TEST_JOB_DIRECTORY";

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A job to run: by default two ranks under `mpiexec`, with no input and a minute to finish.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    /// The command that `mpiexec` runs under.
    prefix: Vec<OsString>,
    /// `None` for no launcher.
    ranks: Option<usize>,
    options: Vec<OsString>,
    command: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    emulated: Option<Gpu>,
    input: Option<Vec<u8>>,
    limit: Duration,
}

impl Job {
    /// A job of any program. For one in `src/bin/`, pass `env!("CARGO_BIN_EXE_name")`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            prefix: Vec::new(),
            ranks: Some(2),
            options: Vec::new(),
            command: vec![program.as_ref().into()],
            environment: Vec::new(),
            emulated: None,
            input: None,
            limit: Duration::from_secs(60),
        }
    }

    /// A job of a C program. See [`compile`].
    pub fn c(name: &str) -> Self {
        Self::new(compile(name))
    }

    /// A job of a C program that calls CUDA, on a face of the emulator. For HIP, `gpu_check.h` respells its calls.
    pub fn gpu(gpu: Gpu, name: &str) -> Self {
        Self::new(compile_for(gpu, name)).emulating(gpu)
    }

    /// The same on CUDA.
    pub fn cuda(name: &str) -> Self {
        Self::gpu(Gpu::Cuda, name)
    }

    /// A job whose ranks each run a shell script.
    pub fn shell(script: &str) -> Self {
        Self::new("sh").args(["-c", script])
    }

    /// One run of a command of the installed tree.
    pub fn tool(name: &str) -> Self {
        Self::new(tool(name)).without_launcher()
    }

    /// Sets the number of ranks.
    pub fn ranks(mut self, ranks: usize) -> Self {
        self.ranks = Some(ranks);
        self
    }

    /// Starts the program directly.
    pub fn without_launcher(mut self) -> Self {
        self.ranks = None;
        self
    }

    /// Adds an argument for the program.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments for the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.extend(owned(arguments));
        self
    }

    /// Adds options for `mpiexec`.
    pub fn options(mut self, options: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.options.extend(owned(options));
        self
    }

    /// Deals the ranks out to `hosts`, such as `a:2,b:1`. Each is a node on this machine, and loopback joins them.
    pub fn on_nodes(self, hosts: &str) -> Self {
        self.options(["-launcher", "fork", "-H", hosts]).env("CANELE_TCP_INTERFACES", "lo")
    }

    /// Runs the whole job, launcher included, under a command such as `taskset -c 0`.
    pub fn under(mut self, command: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.prefix.extend(owned(command));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Has each rank print every counter, for [`Outcome::counter`].
    pub fn profiled(self) -> Self {
        self.env("PUK_PROFILE", "*")
    }

    /// Runs on a face of the emulated GPU.
    pub fn emulating(mut self, gpu: Gpu) -> Self {
        self.emulated = Some(gpu);
        self
    }

    /// The same on CUDA.
    pub fn emulated(self) -> Self {
        self.emulating(Gpu::Cuda)
    }

    /// Sets `CANELE_EMULATOR_FAIL` from CUDA's names, for the face that the job runs on.
    #[track_caller]
    pub fn failing(self, calls: &str) -> Self {
        let calls = self.emulated.expect("the job is emulated").call(calls);
        self.env("CANELE_EMULATOR_FAIL", calls)
    }

    /// Pipes `bytes` to standard input.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Sets the time after which the job is killed and the test fails.
    pub fn timeout(mut self, seconds: u64) -> Self {
        self.limit = Duration::from_secs(seconds);
        self
    }

    /// Runs the job to its end.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.start().wait()
    }

    /// Starts the job.
    pub fn start(self) -> Running {
        pass_on_no_ignored_signal();
        let directory = scratch();
        let mut command = self.command();
        let capture = |name| File::create(directory.path().join(name)).expect("a file for output");
        command.stdout(capture("stdout")).stderr(capture("stderr")).env(MARK, directory.path());
        command.stdin(if self.input.is_some() { Stdio::piped() } else { Stdio::null() });
        let variables = self.environment.iter().map(|(name, value)| format!("{}={value:?}", name.display()));
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line = variables.chain(words.map(|word| format!("{word:?}"))).collect::<Vec<_>>().join(" ");
        let mut child = command.spawn().unwrap_or_else(|cause| panic!("cannot run {line}: {cause}"));
        if let (Some(mut pipe), Some(bytes)) = (child.stdin.take(), self.input) {
            thread::spawn(move || pipe.write_all(&bytes));
        }
        Running { child, directory, line, deadline: Instant::now() + self.limit }
    }

    fn command(&self) -> Command {
        let mut words = self.prefix.clone();
        if let Some(ranks) = self.ranks {
            words.extend([tool("mpiexec").into(), "-n".into(), ranks.to_string().into()]);
            words.extend(owned(self.emulated.iter().flat_map(|gpu| ["--emulate-gpu".into(), gpu.name()])));
            words.extend_from_slice(&self.options);
        }
        words.extend_from_slice(&self.command);
        let mut command = Command::new(&words[0]);
        for (name, _) in env::vars_os() {
            if SCRUBBED.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.env("CANELE_TUNING", "none");
        if let (Some(gpu), None) = (self.emulated, self.ranks) {
            command.envs(gpu.variables());
        }
        command.args(&words[1..]).envs(self.environment.iter().cloned());
        command
    }
}

/// Runs a job that checks its own results. It must succeed, and report nothing.
#[track_caller]
pub fn passes(job: Job) {
    job.run().succeeded().quietly();
}

fn owned(words: impl IntoIterator<Item: AsRef<OsStr>>) -> impl Iterator<Item = OsString> {
    words.into_iter().map(|word| word.as_ref().into())
}

/// A job that has started. Dropping it kills what is left of it.
#[derive(Debug)]
pub struct Running {
    child: Child,
    directory: TempDir,
    line: String,
    deadline: Instant,
}

impl Running {
    /// Sends `signal` to the process that was started, which must not have been waited for.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the job's process exists");
    }

    /// Waits until standard output has `count` whole lines, and returns them all.
    #[track_caller]
    pub fn lines(&mut self, count: usize) -> Vec<String> {
        self.lines_of("stdout", count)
    }

    /// The same for standard error.
    #[track_caller]
    pub fn reports(&mut self, count: usize) -> Vec<String> {
        self.lines_of("stderr", count)
    }

    #[track_caller]
    fn lines_of(&mut self, stream: &str, count: usize) -> Vec<String> {
        self.until(&format!("print {count} lines"), |job| {
            let output = job.read(stream);
            (output.matches('\n').count() >= count).then(|| output.lines().map(String::from).collect())
        })
    }

    /// Waits for the process that was started to end.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let status = self.until("end", |job| job.child.try_wait().expect("the job is our child"));
        Outcome::new(self.line.clone(), status, self.read("stdout"), self.read("stderr"))
    }

    /// Waits until no process of the job is left.
    #[track_caller]
    pub fn wait_until_gone(&mut self) {
        self.until("leave no process", |job| job.processes().is_empty().then_some(()));
    }

    /// The living processes that descend from this job, wherever they are now.
    pub fn processes(&self) -> Vec<Pid> {
        let mark = format!("{MARK}={}", self.directory.path().display());
        let entries = fs::read_dir("/proc").expect("/proc").flatten();
        let ours = entries.filter(|entry| {
            let variables = fs::read(entry.path().join("environ")).unwrap_or_default();
            variables.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
        });
        ours.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect()
    }

    /// Sends SIGKILL to every process of the job.
    pub fn kill_all(&self) {
        for process in self.processes() {
            let _ = kill_process(process, Signal::KILL);
        }
    }

    #[track_caller]
    fn until<T>(&mut self, act: &str, mut check: impl FnMut(&mut Self) -> Option<T>) -> T {
        loop {
            if let Some(found) = check(self) {
                return found;
            }
            if Instant::now() > self.deadline {
                let (output, errors) = (self.read("stdout"), self.read("stderr"));
                panic!(
                    "the job did not {act} in time: {}\n--- stdout\n{output}--- stderr\n{errors}",
                    self.line
                );
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.path().join(name)).expect("the job's output")).into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            self.kill_all();
        }
    }
}
