//! Which nodes a job runs on, and the commands that start their daemons.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::Duration;

use canele_base::Result;
use canele_launch::launcher::cluster::{Cluster, Node, PATIENCE};
use canele_launch::launcher::{Binding, Plan};
use canele_launch::spawning::{UNIVERSE_HOSTS, UNIVERSE_SIZE};
use canele_launch::topology::core_count;

use super::hosts::{self, Host};
use super::spread::Spread;
use super::{DAEMON, variable};
use crate::{lists, tree, usage};

/// How the variables begin that describe a machine or a login, and so would be false on another node.
const NOT_FORWARDED: [&str; 11] = [
    "DBUS_SESSION_BUS_ADDRESS=",
    "DISPLAY=",
    "HOST=",
    "HOSTNAME=",
    "KRB5CCNAME=",
    "PMI_PARENT=",
    "SLURMD_NODENAME=",
    "SSH_",
    "XAUTHORITY=",
    "XDG_RUNTIME_DIR=",
    "XDG_SESSION_",
];

/// One task that has the job's whole share of its node, with streams that pass bytes at once and as they are.
const SRUN_OPTIONS: [&str; 12] = [
    "--nodes=1",
    "--ntasks=1",
    "--ntasks-per-node=1",
    "--overlap",
    "--whole",
    "--mpi=none",
    "--export=ALL",
    "--unbuffered",
    "--input=all",
    "--output=all",
    "--error=all",
    "--quiet",
];

/// The variables that tell the launcher of a spawned job how nodes are reached.
pub(super) const WAY: &str = "MPIEXEC_UNIVERSE_LAUNCHER";
const SHELL: &str = "HYDRA_LAUNCHER_EXEC";

/// Half of what the kernel allows one variable.
const LONGEST_LIST: usize = 64 << 10;

/// How a daemon gets to its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Ssh,
    Slurm,
    /// It runs on this machine, whatever its node is called.
    Fork,
}

impl Way {
    pub(super) fn named(name: &str) -> Result<Self> {
        match name {
            "ssh" => Ok(Self::Ssh),
            "slurm" => Ok(Self::Slurm),
            "fork" => Ok(Self::Fork),
            _ => Err(usage(format!("-launcher {name} is not allowed; use ssh, slurm or fork"))),
        }
    }
}

/// What the command line says of how nodes are reached.
#[derive(Debug)]
pub(super) struct Reach {
    pub(super) way: Option<Way>,
    /// The command to use in place of `ssh` or `srun`.
    pub(super) shell: Option<OsString>,
    pub(super) patience: Option<Duration>,
}

impl Default for Reach {
    fn default() -> Self {
        Self { way: None, shell: None, patience: Some(PATIENCE) }
    }
}

impl Reach {
    /// Does as [`deal`](Self::deal), and tells the ranks where the jobs that they spawn may run.
    pub(super) fn place(&self, mut spread: Spread, plan: &mut Plan) -> Result<Option<Cluster>> {
        let cluster = self.deal(&mut spread, plan)?;
        let (named, mut variables) = (spread.universe(), Vec::new());
        let list = named.iter().map(hosts::entry).collect::<Vec<_>>().join(",");
        if (named.len() > 1 || cluster.is_some()) && (1..LONGEST_LIST).contains(&list.len()) {
            variables.push((UNIVERSE_HOSTS, list.into()));
        }
        let hosts = if named.is_empty() { allocation()?.unwrap_or_default() } else { named };
        if !hosts.is_empty() && variable(UNIVERSE_SIZE).is_none() {
            variables
                .push((UNIVERSE_SIZE, hosts.iter().map(|host| host.slots).sum::<usize>().to_string().into()));
        }
        variables.extend(self.way.map(|way| (WAY, format!("{way:?}").to_lowercase().into())));
        variables.extend(self.shell.clone().map(|shell| (SHELL, shell)));
        for program in &mut plan.programs {
            program
                .environment
                .splice(..0, variables.iter().map(|(name, value)| (name.into(), value.clone())));
        }
        Ok(cluster)
    }

    /// Gives the programs of `plan` their ranks, and returns where those run unless all run here.
    pub(super) fn deal(&self, spread: &mut Spread, plan: &mut Plan) -> Result<Option<Cluster>> {
        let mut allocation = allocation()?;
        let shell = self.shell.clone().or_else(|| variable(SHELL).map(OsString::from));
        let by_default = if allocation.is_some() && shell.is_none() { Way::Slurm } else { Way::Ssh };
        let way = self.way.unwrap_or(by_default);

        let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let slurm_name = variable("SLURMD_NODENAME");
        let is_here =
            |name: &str| hosts::is_this_machine(name, &own_name) || slurm_name.as_deref() == Some(name);
        // A login node is no part of the allocation, so only Slurm's own list tells its name for this one.
        let known =
            allocation.iter().flatten().find(|host| is_here(&host.name)).map(|host| host.name.clone());
        let here = known.clone().unwrap_or_else(|| own_name.clone());
        let lists = spread.wishes.iter_mut().filter_map(|wish| wish.hosts.as_mut()).chain(&mut allocation);
        lists.flatten().filter(|host| is_here(&host.name)).for_each(|host| host.name.clone_from(&here));

        let needs_cores = spread.per_node.is_none() && spread.wishes.iter().any(|wish| wish.count.is_none());
        let slots = if needs_cores { (core_count() / plan.placement.width.unwrap_or(1)).max(1) } else { 1 };
        let deal = spread.deal(&allocation.unwrap_or_else(|| vec![Host { name: here.clone(), slots }]))?;
        plan.programs.iter_mut().zip(deal.counts).for_each(|(program, ranks)| program.ranks = ranks);
        if deal.nodes == [&*here] {
            return Ok(None);
        }

        if way == Way::Fork && plan.placement.binding == Binding::Auto {
            // Each node would bind its ranks to the same cores.
            plan.placement.binding = Binding::None;
        }
        let executable = tree::executable()?;
        let nodes = deal.nodes.into_iter().map(|name| {
            let is_direct = name == here && (way != Way::Slurm || known.is_none());
            let command =
                command(if is_direct { Way::Fork } else { way }, shell.as_deref(), &name, &executable);
            Node { name, command }
        });
        // Slurm passes the environment on by itself, and corrects it for each node.
        let environment = env::vars_os().filter(|(name, _)| way == Way::Ssh && is_forwarded(name)).collect();
        Ok(Some(Cluster { nodes: nodes.collect(), homes: deal.homes, environment, patience: self.patience }))
    }
}

/// The hosts of the Slurm allocation that this process is in, if any.
pub(super) fn allocation() -> Result<Option<Vec<Host>>> {
    let Some(nodes) = variable("SLURM_JOB_ID").and(variable("SLURM_JOB_NODELIST")) else { return Ok(None) };
    let counts = variable("SLURM_TASKS_PER_NODE").or_else(|| variable("SLURM_JOB_CPUS_PER_NODE"));
    let hosts = hosts::allocation(&nodes, &counts.unwrap_or_default());
    hosts.map(Some).map_err(|cause| usage(format!("SLURM_JOB_NODELIST and SLURM_TASKS_PER_NODE: {cause}")))
}

fn is_forwarded(name: &OsStr) -> bool {
    let assigned = format!("{}=", name.display());
    !NOT_FORWARDED.iter().any(|start| assigned.starts_with(start))
}

/// The command that runs the daemon, which is in `executable`, on `node`.
fn command(way: Way, shell: Option<&OsStr>, node: &str, executable: &Path) -> Vec<OsString> {
    let start = |default: &[&str]| match shell.map(words).filter(|words| !words.is_empty()) {
        Some(words) => words,
        None => default.iter().map(OsString::from).collect(),
    };
    let mut command = match way {
        Way::Ssh => [start(&["ssh", "-x", "-T"]), vec![node.into(), quote(executable.as_ref())]].concat(),
        Way::Slurm => {
            // An enclosing step's binding would be inherited. Where there is none, the option draws a warning.
            let unbound = variable("SLURM_CPU_BIND").map(|_| "--cpu-bind=none".into()).into_iter().collect();
            let place = vec![format!("--nodelist={node}").into(), executable.into()];
            [start(&["srun"]), SRUN_OPTIONS.map(OsString::from).into(), unbound, place].concat()
        }
        Way::Fork => vec![executable.into()],
    };
    command.push(DAEMON.into());
    command
}

/// A command's words: one if it is a file, whose path may hold spaces.
fn words(command: &OsStr) -> Vec<OsString> {
    if Path::new(command).is_file() { vec![command.into()] } else { lists::words(command) }
}

/// `word`, for the login shell at the other end, be it of the Bourne or the C family.
fn quote(word: &OsStr) -> OsString {
    let mut quoted = Vec::new();
    for &byte in word.as_bytes() {
        match byte {
            b'\n' => quoted.extend(b"'\n'"),
            _ if byte.is_ascii_punctuation() && !b"/._-".contains(&byte) || byte.is_ascii_whitespace() => {
                quoted.extend([b'\\', byte]);
            }
            _ => quoted.push(byte),
        }
    }
    OsString::from_vec(quoted)
}
