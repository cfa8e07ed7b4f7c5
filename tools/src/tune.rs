//! `canele tune`: measures what this machine's links cost, and writes that down for later jobs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};
use std::{fs, io};

use canele::raw::{Costs, Envelope, Mode, Runtime, Stores, Threads, Tuning};
use canele_base::{Rank, Result, Settings, report};

use crate::{failure, print, tree, usage};

/// Each figure is the median of so many batches, each at least so long.
const BATCHES: usize = 15;
const BATCH_TIME: Duration = Duration::from_millis(4);
const BURST: usize = 64;
/// A message whose time is nearly all that of its bytes.
const LONG: usize = 1 << 20;
/// One that is long enough for the kind of store to matter, and too short for a race.
const MIDDLING: usize = 8 << 10;

pub(crate) fn run() -> Result<ExitCode> {
    let path = Tuning::path(&Settings::from_env()?.0)
        .ok_or_else(|| usage("a profile has no place; set CANELE_TUNING to a file's path"))?;
    if canele_launch::given_rank().is_none() {
        return Err(tree::exec_on_two_ranks("tune", &[]));
    }
    let untuned = [("CANELE_TUNING", "none"), ("NMAD_GPU_SUPPORT", "0")].map(|(name, it)| (name, it.into()));
    let runtime = Runtime::start_with(Threads::any(), &untuned)?;
    let (me, size) = (runtime.rank(), runtime.size());
    if size == 1 {
        return Err(usage("canele tune needs two ranks or more; start it with -n 2, or with no launcher"));
    } else if runtime.is_crowded() {
        return Err(usage("canele tune needs a core for each rank; start fewer ranks, or allow more cores"));
    }

    // Rank 0 tries each of its links with the first rank that it leads to.
    let mut found = Tuning::default();
    if me == 0 {
        for peer in 1..size {
            let name = runtime.lock().link_name(peer);
            let mut pair = Pair::new(&runtime, peer, true);
            if pair.agree(!found.links.contains_key(name))? {
                found.stores = pair.fastest_stores()?.or(found.stores);
                found.links.insert(name.into(), pair.costs()?);
            }
        }
    } else {
        let mut pair = Pair::new(&runtime, 0, false);
        if pair.agree(false)? {
            pair.fastest_stores()?;
            pair.costs()?;
        }
    }
    runtime.finalize()?;
    if me > 0 {
        return Ok(ExitCode::SUCCESS);
    }
    let whole = keep(&found, &path).map_err(|cause| {
        let path = path.display();
        failure(format!(
            "cannot write {path}: {cause}; set CANELE_TUNING to another path, or save this:\n{found}"
        ))
    })?;
    print(format!("{whole}This is now in {}.\n", path.display()))
}

/// Adds to the profile, and returns all of it. A job that starts meanwhile reads the old one or the new.
fn keep(found: &Tuning, path: &Path) -> io::Result<Tuning> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let beside = |suffix: &str| PathBuf::from(OsString::from_iter([path.as_os_str(), suffix.as_ref()]));
    let old = if path.exists() { Tuning::text(path)? } else { String::new() };
    if !old.is_empty() && !Tuning::is_meant_by(&old) {
        return Err(io::Error::other("it is not a profile, and may be removed only by you"));
    }
    let mut whole: Tuning = old.parse().unwrap_or_default();
    if !old.is_empty() && old != whole.to_string() {
        let mut names = (1..).map(|number| beside(&format!(".old{number}")));
        let copy = names.find(|name| !name.exists()).expect("there are names without end");
        fs::copy(path, &copy)?;
        report(format_args!("the old profile was edited or damaged, and is kept as {}", copy.display()));
    }
    whole.stores = found.stores.or(whole.stores);
    whole.links.extend(found.links.clone());

    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = beside(&format!(".{}", process::id()));
    let written = fs::write(&draft, whole.to_string()).and_then(|()| fs::rename(&draft, path));
    written.map(|()| whole).inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Two ranks that make the same calls. The one that leads has the true times, and makes the choices.
struct Pair<'a> {
    runtime: &'a Runtime,
    other: Envelope,
    leads: bool,
    bytes: Vec<u8>,
}

impl<'a> Pair<'a> {
    fn new(runtime: &'a Runtime, peer: Rank, leads: bool) -> Self {
        Self { runtime, other: Envelope { space: 0, peer, tag: 0 }, leads, bytes: vec![1; LONG] }
    }

    /// Of those that need no race, between ranks that share memory. The two take turns, as a machine's speed drifts.
    fn fastest_stores(&mut self) -> Result<Option<Stores>> {
        if self.runtime.lock().is_by_network(self.other.peer) {
            return Ok(None);
        }
        let mut blind_over_plain = Vec::new();
        for _ in 0..BATCHES {
            let [blind, plain] = [Stores::Blind, Stores::Plain].map(|stores| {
                self.runtime.lock().set_stores(stores);
                self.batch(|pair| pair.burst(MIDDLING))
            });
            blind_over_plain.push(blind? / plain?);
        }
        // Blind stores change other choices too, so they must win clearly.
        let fastest = if self.agree(median(blind_over_plain) < 0.9)? { Stores::Blind } else { Stores::Plain };
        self.runtime.lock().set_stores(fastest);
        Ok(Some(fastest))
    }

    fn costs(&mut self) -> Result<Costs> {
        let handshake = self.time(|pair| pair.pass(pair.leads, 0, Mode::Synchronous))?;
        let packet = self.time(|pair| pair.burst(0))? / BURST as f64;
        let rate = 1000.0 * LONG as f64 / (self.time(|pair| pair.echo(LONG))? / 2.0);
        let [handshake, packet, rate] = [handshake, packet, rate].map(|figure| (figure as u32).max(1));
        Ok(Costs { handshake, packet, rate })
    }

    fn echo(&mut self, len: usize) -> Result<()> {
        self.pass(self.leads, len, Mode::Standard)?;
        self.pass(!self.leads, len, Mode::Standard)
    }

    /// Sends that block, so each is a packet.
    fn burst(&mut self, len: usize) -> Result<()> {
        (0..BURST).try_for_each(|_| self.pass(self.leads, len, Mode::Standard))?;
        self.pass(!self.leads, 0, Mode::Standard)
    }

    /// The leader's answer.
    fn agree(&mut self, answer: bool) -> Result<bool> {
        self.bytes[0] = answer.into();
        self.pass(self.leads, 1, Mode::Standard).map(|()| self.bytes[0] != 0)
    }

    fn pass(&mut self, sends: bool, len: usize, mode: Mode) -> Result<()> {
        if sends {
            self.runtime.send_bytes(&self.bytes[..len], self.other, mode)
        } else {
            self.runtime.receive_bytes(&mut self.bytes[..len], self.other.into())?.into_result().map(drop)
        }
    }

    /// The nanoseconds of a step.
    fn time(&mut self, step: impl Fn(&mut Self) -> Result<()>) -> Result<f64> {
        (0..BATCHES).map(|_| self.batch(&step)).collect::<Result<_>>().map(median)
    }

    /// The same, from one batch. It is doubled until it is long enough.
    fn batch(&mut self, step: impl Fn(&mut Self) -> Result<()>) -> Result<f64> {
        let mut steps = 1;
        loop {
            let began = Instant::now();
            (0..steps).try_for_each(|_| step(self))?;
            let time = began.elapsed();
            if self.agree(time >= BATCH_TIME)? {
                return Ok(time.as_secs_f64() * 1e9 / f64::from(steps));
            }
            steps *= 2;
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values[values.len() / 2]
}
