//! `canele check`: proves each driver on this machine or cluster, and times it.
//!
//! The processes that a launcher starts open no driver and no GPU. For each driver they run a job of
//! [workers](worker), so that one which fails, crashes or hangs costs only its own part.

mod answers;
mod echo;
mod flush;
mod inspector;
mod memory;
mod note;
mod restride;
mod shapes;
mod sweep;
mod table;
mod timing;
mod trials;
pub(crate) mod worker;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use canele_base::settings::DriverChoice;
use canele_base::{Result, Settings, report};
use canele_launch::Job;
use canele_launch::launcher::nested::Warden;

use crate::{VERSION, print, tree, usage};
use trials::{DRIVERS, Trials};

/// What the command line asks for.
struct Request {
    /// None stands for all that work.
    drivers: Vec<DriverChoice>,
    names_answers: bool,
    is_brief: bool,
    patience: Duration,
}

impl Request {
    fn parse(arguments: &[OsString]) -> Result<Self> {
        let mut request = Self {
            drivers: Vec::new(),
            names_answers: false,
            is_brief: false,
            patience: Duration::from_secs(20),
        };
        let mut words = arguments.iter().map(|word| word.to_string_lossy());
        while let Some(word) = words.next() {
            match &*word {
                "answers" => request.names_answers = true,
                "--brief" => request.is_brief = true,
                "--patience" => {
                    let seconds =
                        words.next().and_then(|word| word.parse().ok()).filter(|&seconds| seconds > 0);
                    let seconds =
                        seconds.ok_or_else(|| usage("--patience needs a whole number of seconds"))?;
                    request.patience = Duration::from_secs(seconds);
                }
                _ if word.starts_with('-') || word.is_empty() => {
                    return Err(usage(format!(
                        "canele check takes drivers, `answers`, --brief and --patience SECONDS, not `{word}`; give \
                         other options to the launcher, as in mpiexec -n 4 canele check"
                    )));
                }
                _ => request.drivers.extend(Settings::parse([("NMAD_DRIVER", &*word)])?.0.driver),
            }
        }
        Ok(request)
    }
}

pub(crate) fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let (mut request, began) = (Request::parse(arguments)?, Instant::now());
    let (mut settings, _) = Settings::from_env()?;
    if canele_launch::given_rank().is_none() {
        return Err(tree::exec_on_two_ranks("check", arguments));
    }
    if request.drivers.is_empty() && !request.names_answers {
        request.drivers.extend(settings.driver.clone());
    }
    let is_everything = request.drivers.is_empty() && !request.names_answers;

    let mut trials = Trials::new(Warden::new(Job::join(&mut settings)?)?, request.patience, request.is_brief);
    let is_first = trials.warden.rank() == 0;
    if is_first {
        introduce(trials.warden.homes());
    }
    for choice in &request.drivers {
        trials.check(choice, true)?;
    }
    if is_everything {
        DRIVERS.into_iter().try_for_each(|driver| trials.check(&driver.into(), false))?;
        trials.require_a_network();
    }
    if is_first {
        if !trials.verdicts.is_empty() {
            say("\nTargets:");
            trials.verdicts.iter().for_each(|verdict| say(&format!("  {verdict}")));
        }
        if request.names_answers || trials.has_gpu {
            tell_of_flushes(&trials);
        }
        if request.names_answers || (is_everything && trials.has_gpu) {
            answers::print(&settings, request.names_answers, request.patience).unwrap_or_else(|error| {
                report(error);
                trials.failed.push("answers".into());
            });
        }
        conclude(&trials, began.elapsed());
    }
    // A launcher would end rank 0 in mid-sentence if another failed.
    let has_failed = is_first && !trials.failed.is_empty();
    trials.warden.finalize()?;
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn introduce(homes: &[u32]) {
    let nodes = (0..).zip(homes).filter(|&(rank, &home)| rank == home).count();
    let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    say(&format!("Canelé {VERSION} checks {} on {}.", counted(homes.len(), "rank"), counted(nodes, "node")));
    if cfg!(debug_assertions) {
        say("This is a debug build, which is slower than a release.");
    }
}

fn tell_of_flushes(trials: &Trials) {
    say("\nWhether a kernel that is launched after a receive by GPU Direct reads stale bytes:");
    trials.staleness.iter().for_each(|outcome| say(&format!("  {outcome}")));
    if trials.staleness.is_empty() {
        let why = match trials.has_gpu {
            true => {
                "no driver that was checked wrote to device memory by GPU Direct, as cxi, ofi and psm2 can"
            }
            false => "no driver was checked with a GPU; name one, as in `canele check cxi answers`",
        };
        say(&format!("  It was not tried, since {why}."));
    }
    if let Some(claim) = &trials.claim {
        say(&format!("  The GPU's driver {claim}."));
    }
}

fn conclude(trials: &Trials, time: Duration) {
    say("");
    if !trials.passed.is_empty() {
        let memory = if trials.has_gpu { "" } else { " No GPU was checked, only host memory." };
        say(&format!("Every byte was right over {}.{memory}", trials.passed.join(", ")));
    }
    if !trials.skipped.is_empty() {
        say(&format!("Skipped, since no rank can use them: {}.", trials.skipped.join(", ")));
    }
    match &trials.failed[..] {
        [] => say(&format!("The check passed in {} s.", time.as_secs())),
        failed => say(&format!("The check FAILED: {}.", failed.join(", "))),
    }
}

/// Prints a line. The check goes on if nobody reads it, since its status counts too.
fn say(line: &str) {
    let _ = print(format!("{line}\n"));
}
