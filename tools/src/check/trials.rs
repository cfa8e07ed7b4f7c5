//! Runs a job of workers for each driver, and prints what they find.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use canele_base::Result;
use canele_base::settings::{Driver, DriverChoice};
use canele_launch::launcher::nested::{Casualty, Ending, Scope, Warden};

use super::note::Note;
use super::say;
use super::worker::Orders;
use crate::tree;

/// The drivers that are tried unless some are named. The networks are in the order in which a job prefers them.
pub(super) const DRIVERS: [Driver; 15] = {
    use Driver::*;
    [Shm, Cma, Loopback, Local, Psm2, Psm, Ibverbs, Portals4, Cxi, Tcp, TcpPosix, Control, Ofi, OfiMsg, Ucx]
};

/// The most failed ranks of one trial that are listed.
const MOST_TOLD: usize = 4;

/// One job of workers.
struct Trial {
    name: String,
    variables: Vec<(&'static str, String)>,
    scope: Scope,
    /// The rank of that job with which its rank 0 times messages.
    partner: usize,
    is_named: bool,
    is_full: bool,
}

/// One warden's record of all trials.
pub(super) struct Trials {
    pub warden: Warden,
    patience: Duration,
    is_brief: bool,
    /// Whether any worker has found one, after which all must.
    pub has_gpu: bool,
    said: HashSet<String>,
    pub verdicts: Vec<String>,
    /// What the GPU's driver says of flushes, and how each trial of them came out.
    pub claim: Option<String>,
    pub staleness: Vec<String>,
    pub passed: Vec<String>,
    pub skipped: Vec<String>,
    pub failed: Vec<String>,
    has_crossed_nodes: bool,
}

impl Trials {
    pub fn new(warden: Warden, patience: Duration, is_brief: bool) -> Self {
        let (said, verdicts, claim, staleness, passed, skipped, failed) = Default::default();
        Self {
            warden,
            patience,
            is_brief,
            has_gpu: false,
            said,
            verdicts,
            claim,
            staleness,
            passed,
            skipped,
            failed,
            has_crossed_nodes: false,
        }
    }

    /// Prints a line that every warden has, once.
    fn say(&self, line: &str) {
        if self.warden.rank() == 0 {
            say(line);
        }
    }

    /// Checks a driver. One that `is_named` gets the full check, and must work.
    pub fn check(&mut self, choice: &DriverChoice, is_named: bool) -> Result<()> {
        use Driver::*;
        let (name, homes) = (choice.to_string(), self.warden.homes());
        let stranger = homes.iter().position(|&home| home != 0);
        let (scope, partner, is_default) = match choice.driver {
            Loopback => (Scope::Process, 0, false),
            Shm | Cma | Local if homes[1..].contains(&0) => (Scope::Node, 1, choice.driver == Shm),
            // The first network that works between nodes is the one that programs get.
            _ if homes.len() > 1 && !matches!(choice.driver, Shm | Cma | Local) => {
                (Scope::Job, stranger.unwrap_or(1), stranger.is_some() && !self.has_crossed_nodes)
            }
            _ => {
                self.unusable(&name, is_named, "rank 0 has no other rank that it could reach");
                return Ok(());
            }
        };
        // When named, these load their libraries even where there is no card, and PSM then waits 15 s for one.
        let is_by_list = !is_named && matches!(choice.driver, Psm | Psm2);
        let variables =
            vec![(if is_by_list { "PADICO_NETSELECTOR_LIST" } else { "NMAD_DRIVER" }, name.clone())];
        let is_full = !self.is_brief && (is_named || is_default);
        let mut trial = Trial { name, variables, scope, partner, is_named, is_full };
        self.run(&trial)?;
        self.has_crossed_nodes |= scope == Scope::Job && self.passed.contains(&trial.name);

        if choice.driver == Shm && self.has_gpu {
            trial.name += " without IPC";
            trial.variables.push(("CANELE_GPU_IPC_CACHE", "0".into()));
            self.run(&trial)?;
        }
        Ok(())
    }

    /// Fails the check if there are several nodes, and no driver has joined them.
    pub fn require_a_network(&mut self) {
        if !self.has_crossed_nodes && self.warden.homes().iter().any(|&home| home != 0) {
            self.fail("the network", "no driver works between the nodes");
        }
    }

    fn run(&mut self, trial: &Trial) -> Result<()> {
        let &Trial { ref name, scope, partner, is_named, is_full, .. } = trial;
        let (rank, members) = (self.warden.rank(), self.warden.members(scope));
        let turn = self.warden.members(Scope::Node).partition_point(|&each| each < rank);
        let orders = Orders { turn, partner: (members[0] == 0).then_some(partner), is_full };
        let mut worker = Command::new(tree::executable()?);
        worker.arg0("canele").args(orders.arguments()).envs(trial.variables.iter().cloned());

        let is_fatal = |casualty: &Casualty| Note::read(&casualty.last_line).0 != Note::Unusable;
        let mut own_gpu = None;
        let ending =
            self.warden.run(worker, scope, self.patience, is_fatal, |line| match Note::read(line) {
                (Note::Opened, _) if rank == 0 => {
                    say(&format!("\n{name}, timed from rank 0 to rank {} and back:", members[partner]));
                }
                (Note::Gpu, has_one) => own_gpu = has_one.parse::<bool>().ok(),
                (Note::Line, text) => say(text),
                (Note::Once, text) if rank == 0 && self.said.insert(text.into()) => say(&format!("  {text}")),
                (Note::Lack, text)
                    if (scope != Scope::Process || rank == 0) && self.said.insert(text.into()) =>
                {
                    say(&format!("  Rank {rank} {text}"));
                }
                (Note::Verdict, text) => self.verdicts.push(format!("{name}: {text}")),
                (Note::Claim, text) => self.claim = Some(text.into()),
                (Note::Staleness, text) => self.staleness.push(format!("{name}: {text}")),
                _ => {}
            })?;
        let gpus = self.warden.gather(&own_gpu)?;
        self.has_gpu |= gpus.contains(&Some(true));
        match ending {
            Ending::Succeeded => match gpus.iter().position(|&gpu| self.has_gpu && gpu == Some(false)) {
                Some(rank) => self.fail(
                    name,
                    &format!("rank {rank} has no GPU that works; to check host memory alone, set NMAD_GPU_SUPPORT=0"),
                ),
                None => self.passed.push(name.into()),
            },
            Ending::Hung => {
                let seconds = self.patience.as_secs();
                self.fail(
                    name,
                    &format!("nothing moved for {seconds} s, so it was ended; --patience waits longer"),
                );
            }
            Ending::Failed(casualties) => {
                let told = casualties.iter().take(MOST_TOLD).map(last_words).collect::<Vec<_>>();
                if casualties.iter().any(is_fatal) {
                    self.fail(name, &told.join("; "));
                } else if casualties.len() < gpus.len() {
                    self.fail(name, &format!("it opens on some ranks only: {}", told.join("; ")));
                } else {
                    self.unusable(name, is_named, &told[0]);
                }
            }
        }
        Ok(())
    }

    fn unusable(&mut self, name: &str, is_named: bool, why: &str) {
        if is_named {
            self.fail(name, why);
        } else {
            self.skipped.push(name.into());
            self.say(&format!(
                "\n{name} is skipped: {}",
                why.replace(&format!("{name} cannot be used: "), "")
            ));
        }
    }

    fn fail(&mut self, name: &str, why: &str) {
        self.say(&format!("\n{name} FAILED: {why}"));
        self.failed.push(name.into());
    }
}

fn last_words(Casualty { rank, status, last_line }: &Casualty) -> String {
    match Note::read(last_line) {
        (Note::Unusable | Note::Failed, why) => format!("on rank {rank}, {why}"),
        _ if *status > 128 => format!("rank {rank} was ended by signal {}", status - 128),
        _ => format!("rank {rank} ended with status {status}"),
    }
}
