//! What the ranks do together for a trace. They need share no files: all goes to rank 0 in messages, and it holds
//! one chunk of each rank's lines at a time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use canele_base::settings::TraceFilters;
use canele_base::{Error, ErrorKind, Rank, Result, Settings, report};
use canele_trace::{Line, Time, create_new, epilogue, prologue};
use canele_transports::simgrid;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Recorder;
use super::clocks::{Conversion, Fix, Sounding, Survey, monotonic};
use super::lines::Lines;
use crate::message::{Envelope, Mode, Pattern};
use crate::race::Clock;
use crate::runtime::Runtime;

/// The tags, in the runtime's own space, of all that is to or from rank 0, and of what senders tell receivers.
const WITH_ROOT: u64 = u64::MAX - 0x100;
const DEPARTURES: u64 = WITH_ROOT - 1;
/// The first few may find the peer asleep, or not connected.
const SOUNDINGS: usize = 12;
const LINES_IN_A_CHUNK: usize = 256;

/// Lines, each with its time. An empty one is a rank's last.
type Chunk = VecDeque<(u64, String)>;

/// The file that rank 0 is to write, or else its first free namesake.
pub(crate) struct Destination(PathBuf);

impl Destination {
    /// Rank 0 finds out at the job's start whether it will be able to write, and not once the job's time has been
    /// spent.
    pub fn prepare(settings: &Settings, rank: Rank) -> Result<Option<Self>> {
        (rank == 0 && settings.trace != TraceFilters::NONE).then(|| Self::check(settings)).transpose()
    }

    fn check(settings: &Settings) -> Result<Self> {
        let wanted = settings.trace_file.as_ref().map(PathBuf::from).unwrap_or_else(|| {
            let mut name = program().file_name().unwrap_or("canele".as_ref()).to_owned();
            name.push(".paje");
            name.into()
        });
        // The program may change its folder.
        let wanted = std::path::absolute(&wanted).unwrap_or(wanted);
        create_new(&wanted).and_then(|(_, made)| std::fs::remove_file(made)).map_err(|cause| {
            let cure = "set CANELE_TRACE_FILE to a file in a folder that rank 0 may write in";
            Error::new(
                ErrorKind::Setting,
                format!("cannot write the trace {}: {cause}; {cure}", wanted.display()),
            )
        })?;
        Ok(Self(wanted))
    }

    /// If the folder has since gone or been closed, the temporary one is better than no trace.
    fn create(&self) -> io::Result<(File, PathBuf)> {
        create_new(&self.0).or_else(|cause| {
            report(format_args!("cannot write the trace {}: {cause}", self.0.display()));
            create_new(&std::env::temp_dir().join(self.0.file_name().unwrap_or_default()))
        })
    }
}

fn program() -> PathBuf {
    std::env::args_os().next().map(PathBuf::from).or_else(|| std::env::current_exe().ok()).unwrap_or_default()
}

impl Runtime {
    /// Starts to record, if the settings ask for that. Every rank calls it.
    pub(crate) fn begin_trace(&mut self, destination: Option<Destination>) -> Result<()> {
        let settings = self.lock().settings().clone();
        if settings.trace == TraceFilters::NONE {
            return Ok(());
        }
        // A board's collectives send no messages, and so would not be seen.
        self.boards = None;
        let explainer = self.lock().hush();
        let fix = self.fix_clock(monotonic)?;
        let recorder = |drivers| Recorder::new(&settings, monotonic, drivers, destination, fix);
        self.lock().record(recorder, explainer);
        Ok(())
    }

    /// Writes the trace, and tells whether there was one. Every rank calls it, once all messages have arrived.
    pub(crate) fn end_trace(&self) -> Result<bool> {
        let Some(mut recorder) = self.lock().stop_recording() else { return Ok(false) };
        let (stop, destination, filters) = (recorder.now(), recorder.destination.take(), recorder.filters);
        let conversion = Conversion::new(recorder.first_fix, self.fix_clock(recorder.clock)?);
        let mut lines = Lines::new(recorder, self.rank(), conversion, stop);
        let dropped = self.pair(&mut lines)?;

        let (system, program) = (rustix::system::uname(), program());
        let host = simgrid::host().map_or_else(|| system.nodename().to_bytes().into(), String::into_bytes);
        let mut lines = lines.into_lines(host[..].into(), program.as_os_str().as_bytes().into());
        let spell = |line: Line| (line.time.0, format!("{line}\n"));
        let mut chunks = || lines.by_ref().take(LINES_IN_A_CHUNK).map(spell).collect::<Chunk>();
        let Some(destination) = destination else {
            loop {
                let chunk = chunks();
                self.tell(0, &chunk, Mode::Synchronous)?;
                if chunk.is_empty() {
                    return Ok(true);
                }
            }
        };

        // Whatever the disk says, the other ranks must be heard out.
        let mut output = Output::new(&destination);
        output.write(&prologue(self.size(), &filters.to_string()));
        let last =
            merge(self.size(), |rank| if rank == 0 { Ok(chunks()) } else { self.hear(rank) }, &mut output)?;
        output.write(&epilogue(last.max(conversion.of(stop))));
        output.finish(&destination.0, dropped);
        Ok(true)
    }

    fn fix_clock(&self, clock: Clock) -> Result<Fix> {
        // Simulated ranks have one clock, whose time soundings would only take.
        if simgrid::is_on() {
            return Ok(Survey::new(0).own());
        }
        let now = || clock().as_nanos() as u64;
        if self.rank() > 0 {
            for _ in 0..SOUNDINGS {
                self.hear::<()>(0)?;
                self.tell(0, &now(), Mode::Standard)?;
            }
            return self.hear(0);
        }
        let mut survey = Survey::new(now());
        for rank in 1..self.size() {
            let sound = |_| {
                let asked = now();
                self.tell(rank, &(), Mode::Standard)?;
                Ok(Sounding { asked, answer: self.hear(rank)?, heard: now() })
            };
            let soundings = (0..SOUNDINGS).map(sound).collect::<Result<Vec<_>>>()?;
            self.tell(rank, &survey.fix(&soundings), Mode::Standard)?;
        }
        Ok(survey.own())
    }

    /// Has each sender tell its receivers of its sends. Rank 0, which tells each how many to expect, learns on the way
    /// how many events all have dropped, and returns that.
    fn pair(&self, lines: &mut Lines) -> Result<u64> {
        let (departures, mut dropped) = (lines.departures(self.size()), lines.dropped());
        let receivers: Vec<_> = departures.keys().copied().collect();
        let senders = if self.rank() > 0 {
            self.tell(0, &(receivers, dropped), Mode::Standard)?;
            self.hear(0)?
        } else {
            let mut senders = vec![0_u32; self.size() as usize];
            let mut count =
                |receivers: Vec<Rank>| receivers.into_iter().for_each(|rank| senders[rank as usize] += 1);
            count(receivers);
            for rank in 1..self.size() {
                let (receivers, theirs): (_, u64) = self.hear(rank)?;
                count(receivers);
                dropped += theirs;
            }
            (0..)
                .zip(&senders)
                .skip(1)
                .try_for_each(|(rank, count)| self.tell(rank, count, Mode::Standard))?;
            senders[0]
        };
        for (peer, departures) in departures {
            let (to, mut engine) = (envelope(peer, DEPARTURES), self.lock());
            let send = engine.start_owned_send(encode(&departures), to, Mode::Synchronous)?;
            engine.forget(send);
        }
        for _ in 0..senders {
            let (sender, departures) =
                self.take(Pattern { source: None, ..envelope(0, DEPARTURES).into() })?;
            lines.pair(sender, departures);
        }
        Ok(dropped)
    }

    fn tell(&self, peer: Rank, value: &impl Serialize, mode: Mode) -> Result<()> {
        self.send_bytes(&encode(value), envelope(peer, WITH_ROOT), mode)
    }

    fn hear<T: DeserializeOwned>(&self, peer: Rank) -> Result<T> {
        Ok(self.take(envelope(peer, WITH_ROOT).into())?.1)
    }

    /// A value of any length, and its sender.
    fn take<T: DeserializeOwned>(&self, from: Pattern) -> Result<(Rank, T)> {
        let found = self.wait_until(|engine| engine.probe(from));
        let mut bytes = vec![0; found.len];
        self.receive_bytes(&mut bytes, Pattern { source: Some(found.source), ..from })?.into_result()?;
        let value = postcard::from_bytes(&bytes).map_err(|_| {
            let message = format!("rank {} traces in another way; give all ranks one Canelé", found.source);
            Error::new(ErrorKind::Peer, message)
        })?;
        Ok((found.source, value))
    }
}

fn envelope(peer: Rank, tag: u64) -> Envelope {
    Envelope { space: Envelope::RESERVED_SPACE, peer, tag }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain values have an encoding")
}

/// Writes the lines of so many ranks in the order of their times, and returns the last time.
fn merge(size: u32, mut next_chunk: impl FnMut(Rank) -> Result<Chunk>, output: &mut Output) -> Result<Time> {
    let (mut chunks, mut last) = (vec![Chunk::new(); size as usize], 0);
    // No rank's first line is later than this.
    let mut turns: BinaryHeap<_> = (0..size).map(|rank| Reverse((0, rank))).collect();
    while let Some(Reverse((_, rank))) = turns.pop() {
        let chunk = &mut chunks[rank as usize];
        if let Some((time, line)) = chunk.pop_front() {
            output.write(&line);
            last = time;
        }
        if chunk.is_empty() {
            *chunk = next_chunk(rank)?;
        }
        turns.extend(chunk.front().map(|&(time, _)| Reverse((time, rank))));
    }
    Ok(Time(last))
}

/// The file, or the first failure to write it.
struct Output {
    file: io::Result<BufWriter<File>>,
    path: Option<PathBuf>,
    /// What `ulimit -f` still allows. Going past it would raise a fatal signal.
    room: u64,
}

impl Output {
    fn new(destination: &Destination) -> Self {
        let room = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        match destination.create() {
            Ok((file, path)) => {
                Self { file: Ok(BufWriter::with_capacity(256 << 10, file)), path: Some(path), room }
            }
            Err(cause) => Self { file: Err(cause), path: None, room },
        }
    }

    fn write(&mut self, text: &str) {
        let Ok(file) = &mut self.file else { return };
        let written = match self.room.checked_sub(text.len() as u64) {
            Some(room) => file.write_all(text.as_bytes()).map(|()| self.room = room),
            None => Err(io::Error::other("it is longer than `ulimit -f` allows")),
        };
        if let Err(cause) = written {
            self.file = Err(cause);
        }
    }

    /// Says where the trace is. The job's own work has succeeded even if this has not.
    fn finish(self, wanted: &Path, dropped: u64) {
        let path = self.path.as_deref().unwrap_or(wanted).display();
        match self.file.and_then(|file| file.into_inner()?.sync_all()) {
            Err(cause) => report(format_args!(
                "cannot write the trace {path}: {cause}; set CANELE_TRACE_FILE to a file on a disk with room"
            )),
            Ok(()) if dropped == 0 => report(format_args!("the trace is in {path}")),
            Ok(()) => report(format_args!(
                "the trace is in {path}; its totals are whole, but {dropped} later events were dropped: \
                 raise CANELE_TRACE_EVENTS, or choose less in NMAD_TRACE"
            )),
        }
    }
}
