//! Forwards the ranks' output in whole lines, on a thread of its own, since writing may block.
//!
//! A line without an end, such as a prompt, goes out after a pause. Bytes are never changed: a line
//! break is added only where one rank's output would otherwise run on from another's.
//!
//! Across nodes it happens twice. A node writes each piece as a record, behind its rank and length, and
//! the head writes the records' text.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::{Failure, Plan, poll_until, terminal};

/// How long the start of a line waits for its end: briefly if a person is watching.
const PAUSE_AT_TERMINAL: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_secs(2);

/// How long output may still take once the launcher has been interrupted.
const LAST_CHANCE: Duration = Duration::from_millis(500);

/// The most that is held back of one line.
const LONGEST_LINE: usize = 1 << 20;

/// What a pipe holds.
const READ_SIZE: usize = 1 << 16;

/// Where output goes.
struct Sink {
    file: File,
    pause: Duration,
    /// Whether it leads to the head, and so takes records.
    relays: bool,
    /// The rank whose unfinished line was written last.
    open_line: Option<usize>,
    /// The first failure to write, after which the sink takes nothing.
    failure: Option<io::Error>,
}

impl Sink {
    fn new(file: File) -> Self {
        let pause = if file.is_terminal() { PAUSE_AT_TERMINAL } else { PAUSE };
        Self { file, pause, relays: false, open_line: None, failure: None }
    }

    fn write(&mut self, rank: usize, labelled: bool, text: &[u8]) {
        if text.is_empty() || self.failure.is_some() {
            return;
        }
        if self.relays {
            let header = [rank, text.len()].map(|number| (number as u32).to_le_bytes());
            self.failure = write_patiently(&self.file, &[header.as_flattened(), text].concat()).err();
            return;
        }
        let label = if labelled { format!("[{rank}] ") } else { String::new() };
        let mut bytes = Vec::with_capacity(text.len() + 1);
        if self.open_line.take_if(|&mut other| other != rank).is_some() {
            bytes.push(b'\n');
        }
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if self.open_line.is_none() {
                bytes.extend(label.as_bytes());
            }
            bytes.extend(line);
            self.open_line = (!line.ends_with(b"\n")).then_some(rank);
        }
        self.failure = write_patiently(&self.file, &bytes).err();
    }
}

/// Writes all of `bytes`, even if another program has made the file non-blocking.
fn write_patiently(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                poll_until(&mut [PollFd::new(file, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The launcher's two streams, or else a log or a console for each rank.
struct Sinks {
    all: Vec<Sink>,
    logged: bool,
    labelled: bool,
}

impl Sinks {
    fn of(&mut self, rank: usize, which: usize) -> &mut Sink {
        &mut self.all[if self.logged { rank } else { which }]
    }

    /// Returns whether the sink takes more.
    fn write(&mut self, rank: usize, which: usize, text: &[u8]) -> bool {
        let labelled = self.labelled;
        let sink = self.of(rank, which);
        sink.write(rank, labelled, text);
        sink.failure.is_none()
    }
}

/// Who writes to a pipe.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Rank(usize),
    /// A node, whose records come from several ranks.
    Node,
}

/// One of a source's two pipes.
struct Stream {
    pipe: PipeReader,
    source: Source,
    /// 0 for standard output, and 1 for standard error.
    which: usize,
    /// The start of a line or a record, and when it must go out.
    held: Vec<u8>,
    due: Option<Instant>,
}

impl Stream {
    /// Reads from a pipe that is ready and writes what is whole. Returns whether to go on.
    fn pump(&mut self, buffer: &mut [u8], sinks: &mut Sinks) -> bool {
        let length = self.pipe.read(buffer).unwrap_or(0);
        let taken = match self.source {
            Source::Rank(rank) => self.pass_lines(rank, &buffer[..length], sinks),
            Source::Node => self.pass_records(&buffer[..length], sinks),
        };
        taken && length > 0
    }

    fn pass_lines(&mut self, rank: usize, fresh: &[u8], sinks: &mut Sinks) -> bool {
        let whole = fresh.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        self.held.extend(&fresh[..whole]);
        let is_due = whole > 0 || fresh.is_empty() || self.held.len() >= LONGEST_LINE;
        let taken = !is_due || self.flush(sinks);
        if whole < fresh.len() {
            self.held.extend(&fresh[whole..]);
            self.due.get_or_insert_with(|| Instant::now() + sinks.of(rank, self.which).pause);
        }
        taken
    }

    fn pass_records(&mut self, fresh: &[u8], sinks: &mut Sinks) -> bool {
        self.held.extend(fresh);
        let (mut rest, mut taken) = (&self.held[..], true);
        while let Some((rank, text, after)) = split_record(rest) {
            taken &= sinks.write(rank, self.which, text);
            rest = after;
        }
        self.held.drain(..self.held.len() - rest.len());
        taken
    }

    /// Writes the start of a line. Returns whether the sink takes more.
    fn flush(&mut self, sinks: &mut Sinks) -> bool {
        let Source::Rank(rank) = self.source else { return true };
        let taken = sinks.write(rank, self.which, &self.held);
        self.held.clear();
        self.due = None;
        taken
    }
}

/// The rank and the text of the first record in `bytes`, and what follows it.
fn split_record(bytes: &[u8]) -> Option<(usize, &[u8], &[u8])> {
    let (rank, bytes) = bytes.split_first_chunk()?;
    let (length, bytes) = bytes.split_first_chunk()?;
    let (text, rest) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((u32::from_le_bytes(*rank) as usize, text, rest))
}

/// The ranks' pipes, and where each leads.
pub(super) struct Output {
    streams: Vec<Stream>,
    sinks: Sinks,
}

impl Output {
    /// `host` names the node of a rank.
    pub(super) fn new<'a>(plan: &Plan, host: impl Fn(usize) -> &'a str) -> Result<Self, Failure> {
        let files = match &plan.log {
            Some(directory) => {
                create_logs(directory.as_ref(), (0..plan.size()).map(host)).map_err(|cause| {
                    Failure::cannot(format_args!("create logs in {}", directory.display()), cause)
                })?
            }
            None if !plan.consoles.is_empty() => plan
                .consoles
                .iter()
                .map(|device| terminal::open(device))
                .collect::<io::Result<_>>()
                .map_err(cannot_forward)?,
            None => [io::stdout().as_fd(), io::stderr().as_fd()]
                .into_iter()
                .map(|stream| stream.try_clone_to_owned().map(File::from))
                .collect::<io::Result<_>>()
                .map_err(cannot_forward)?,
        };
        let all = files.into_iter().map(Sink::new).collect();
        Ok(Self {
            streams: Vec::new(),
            sinks: Sinks {
                all,
                logged: plan.log.is_some() || !plan.consoles.is_empty(),
                labelled: plan.label,
            },
        })
    }

    /// Output that goes to the head as records, through `pipes`. The head's sinks ask for `pause`.
    pub(super) fn relayed(pipes: [PipeWriter; 2], pause: Duration) -> Self {
        let sink = |pipe| Sink { pause, relays: true, ..Sink::new(OwnedFd::from(pipe).into()) };
        Self {
            streams: Vec::new(),
            sinks: Sinks { all: pipes.map(sink).into(), logged: false, labelled: false },
        }
    }

    /// How long the start of a line may wait for its end, wherever it goes.
    pub(super) fn pause(&self) -> Duration {
        self.sinks.all.iter().map(|sink| sink.pause).min().unwrap_or(PAUSE)
    }

    /// Adds the standard output and standard error of `source`.
    pub(super) fn add(&mut self, source: Source, pipes: [PipeReader; 2]) {
        for (which, pipe) in pipes.into_iter().enumerate() {
            self.streams.push(Stream { pipe, source, which, held: Vec::new(), due: None });
        }
    }

    /// Starts the thread.
    pub(super) fn forward(self) -> Result<Forwarding, Failure> {
        let (control, its_control) = UnixStream::pair().map_err(cannot_forward)?;
        let thread = thread::Builder::new().spawn(move || self.run(&its_control)).map_err(cannot_forward)?;
        Ok(Forwarding { thread, control })
    }

    /// Forwards until every pipe has ended, or is empty after `control` has.
    fn run(mut self, control: &UnixStream) -> io::Result<()> {
        let mut buffer = vec![0; READ_SIZE];
        while !self.streams.is_empty() {
            let (ready, finishing) = self.wait(control);
            let (mut ready, now) = (ready.into_iter(), Instant::now());
            // Closing a pipe tells the rank that its output has nowhere to go.
            self.streams.retain_mut(|stream| {
                if ready.next() == Some(true) {
                    return stream.pump(&mut buffer, &mut self.sinks);
                }
                let is_due = finishing || stream.due.is_some_and(|due| due <= now);
                (!is_due || stream.flush(&mut self.sinks)) && !finishing
            });
        }
        let mut failures = self.sinks.all.into_iter().filter_map(|sink| sink.failure);
        failures.find(|failure| failure.kind() != ErrorKind::BrokenPipe).map_or(Ok(()), Err)
    }

    /// Returns which streams are ready, and whether `control` had ended before they were looked at.
    fn wait(&self, control: &UnixStream) -> (Vec<bool>, bool) {
        let pipes = self.streams.iter().map(|stream| PollFd::new(&stream.pipe, PollFlags::IN));
        let mut polled: Vec<_> = [PollFd::new(control, PollFlags::IN)].into_iter().chain(pipes).collect();
        poll_until(&mut polled, self.streams.iter().filter_map(|stream| stream.due).min());
        let mut ready = polled.iter().map(|each| !each.revents().is_empty());
        let finishing = ready.next() == Some(true);
        (ready.collect(), finishing)
    }
}

/// The thread that forwards output.
pub(super) struct Forwarding {
    thread: JoinHandle<io::Result<()>>,
    /// Our end is shut to make the thread finish; its end closes when it has.
    control: UnixStream,
}

impl Forwarding {
    /// Has the thread stop once the pipes are empty, even if some stay open.
    pub(super) fn wind_up(&self) {
        // It fails only if the thread has stopped already.
        let _ = self.control.shutdown(Shutdown::Write);
    }

    /// Waits until what the ranks wrote has gone out, unless the reader is slow and `interruption`
    /// becomes readable.
    pub(super) fn finish(self, interruption: BorrowedFd<'_>) -> Result<(), Failure> {
        self.wind_up();
        let mut polled =
            [PollFd::new(&self.control, PollFlags::IN), PollFd::new(&interruption, PollFlags::IN)];
        poll_until(&mut polled, None);
        poll_until(&mut polled[..1], Some(Instant::now() + LAST_CHANCE));
        if polled[0].revents().is_empty() {
            return Err(cannot_forward(ErrorKind::Interrupted.into()));
        }
        self.thread.join().unwrap_or_else(|_| Err(ErrorKind::Other.into())).map_err(cannot_forward)
    }
}

fn cannot_forward(cause: io::Error) -> Failure {
    Failure::cannot("write the ranks' output", cause)
}

/// Creates a file for each rank, given its host. The names hold the launcher's process id, so jobs may share a directory.
fn create_logs<'a>(directory: &Path, hosts: impl Iterator<Item = &'a str>) -> io::Result<Vec<File>> {
    fs::create_dir_all(directory)?;
    let job = std::os::unix::process::parent_id();
    let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    let create = |(rank, host)| {
        let name = format!("job-{job}-{user}-{host}-rank-{rank}.log").replace('/', "_");
        File::options().append(true).create(true).open(directory.join(name))
    };
    hosts.enumerate().map(create).collect()
}
