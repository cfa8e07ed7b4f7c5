//! The command line of `mpiexec`, in the spellings of MPICH, Open MPI, NewMadeleine and SCore.
//!
//! Long options with one dash, options with two values and programs joined by `:` are beyond the usual
//! parsers.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{env, mem, vec};

use canele_base::{Result, Settings, report};
use canele_launch::launcher::{Binding, Plan, Program, Unit};
use canele_launch::spawning::UNIVERSE_SIZE;

use super::debugging::Debugging;
use super::hosts::{self, Host, count};
use super::reach::{Reach, Way};
use super::spread::{Count, Spread, Wish};
use crate::{emulator, simulation, usage};

const INTERFACES: &str = "CANELE_TCP_INTERFACES";

#[derive(Debug)]
pub(super) enum Request {
    Help,
    Version,
    Job(Box<Job>),
}

/// A job as the command line gives it.
#[derive(Debug, Default)]
pub(super) struct Job {
    /// Its programs have no ranks until the `spread` has been dealt.
    pub(super) plan: Plan,
    pub(super) spread: Spread,
    pub(super) reach: Reach,
    pub(super) debugging: Debugging,
    pub(super) is_swapped: bool,
    pub(super) emulate_gpu: Option<emulator::Face>,
    pub(super) emulate_network: Option<&'static emulator::Network>,
    pub(super) simulation: Option<simulation::Options>,
}

/// Reads the `arguments`, which hold over the `score` options of the environment.
pub(super) fn parse(arguments: Vec<OsString>, score: Option<&str>) -> Result<Request> {
    let mut parser = Parser { arguments: arguments.into_iter(), ..Parser::default() };
    if let Some(options) = score {
        parser.score(options).map_err(|cause| usage(format!("SCORE_OPTIONS: {cause}")))?;
    }
    loop {
        let Some(argument) = parser.arguments.next().filter(|argument| argument != ":") else {
            return Err(usage("no program is named; try mpiexec -n 2 ./program, or mpiexec --help"));
        };
        parser.program.name = match argument.as_bytes() {
            b"-h" | b"-help" | b"--help" => return Ok(Request::Help),
            b"-V" | b"-version" | b"--version" => return Ok(Request::Version),
            b"--" => parser.value("--")?,
            [b'-', ..] => {
                parser.option(&argument)?;
                continue;
            }
            _ => argument,
        };
        let more = parser.arguments.as_slice().iter().any(|word| word == ":");
        parser.program.arguments = parser.arguments.by_ref().take_while(|word| word != ":").collect();
        parser.job.plan.programs.push(mem::take(&mut parser.program));
        if !parser.listed.is_empty() {
            parser.wish.hosts = Some(mem::take(&mut parser.listed));
        }
        parser.job.spread.wishes.push(mem::take(&mut parser.wish));
        if !more {
            return Ok(parser.finish());
        }
    }
}

#[derive(Default)]
struct Parser {
    arguments: vec::IntoIter<OsString>,
    /// What followed `=` in the option that is being read.
    attached: Option<OsString>,
    job: Job,
    /// The program whose options are being read, and what they say of its ranks.
    program: Program,
    wish: Wish,
    /// The hosts that its options name one by one, which hold over a file's.
    listed: Vec<Host>,
    /// The variables for every program.
    environment: Vec<(OsString, OsString)>,
}

impl Parser {
    fn option(&mut self, argument: &OsStr) -> Result<()> {
        if let Some(text) = argument.as_bytes().strip_prefix(b"-D") {
            let text = if text.is_empty() { self.value("-D")? } else { OsStr::from_bytes(text).into() };
            let (name, value) = split(&text);
            let value = value
                .ok_or_else(|| usage(format!("-D{} has no value; write -DNAME=VALUE", name.display())))?;
            self.environment.push(variable(name, value)?);
            return Ok(());
        }
        let (option, attached) = split(argument);
        self.attached = attached;
        let option = &*option.to_string_lossy();
        match option.strip_prefix("--").unwrap_or(&option[1..]) {
            "n" | "np" => self.wish.count = Some(ranks(option, &self.text(option)?)?),
            "nodes" => self.text(option).and_then(|options| self.score(&format!("nodes={options}")))?,
            "score" => self.text(option).and_then(|options| self.score(&options))?,
            "wdir" | "wd" => self.program.directory = Some(self.value(option)?),
            "env" => self.assignment(option).map(|variable| self.program.environment.push(variable))?,
            "genv" => self.assignment(option).map(|variable| self.environment.push(variable))?,
            "x" => {
                let (name, value) = split(&self.value(option)?);
                if let Some(value) = value.or_else(|| env::var_os(&name)) {
                    self.environment.push(variable(name, value)?);
                }
            }
            "N" | "ppn" | "perhost" | "npernode" => {
                self.job.spread.per_node = Some(count(option, &self.text(option)?)?)
            }
            "pernode" => self.job.spread.per_node = Some(1),
            "H" | "host" | "hosts" | "nodelist" => {
                hosts::list(&self.text(option)?).map(|hosts| self.listed.extend(hosts))?
            }
            "f" | "hostfile" | "machinefile" => {
                self.wish.hosts = Some(hosts::file(self.value(option)?.as_ref())?)
            }
            "launcher" | "bootstrap" => self.job.reach.way = Some(Way::named(&self.text(option)?)?),
            "launcher-exec" | "bootstrap-exec" => self.job.reach.shell = Some(self.value(option)?),
            "node-timeout" => self.job.reach.patience = seconds(option, &self.text(option)?)?,
            "usize" => {
                let size = count(option, &self.text(option)?)?;
                self.environment.push((UNIVERSE_SIZE.into(), size.to_string().into()));
            }
            "bind-to" => self.text(option).and_then(|policy| self.bind_to(&policy))?,
            "map-by" => self.text(option).and_then(|policy| self.map_by(&policy))?,
            "l" | "prepend-rank" | "tag-output" => self.job.plan.label = true,
            "log" => self.job.plan.log = Some(self.value(option)?),
            "timeout" => self.job.plan.timeout = seconds(option, &self.text(option)?)?,
            "simulate" => _ = self.job.simulation.get_or_insert_default(),
            name if simulation::Options::NAMES.contains(&name) => {
                let refusal = || usage(format!("{option} is for a simulation; use nm_simgrid_run"));
                let value = self.value(option)?;
                self.job.simulation.as_mut().ok_or_else(refusal)?.set(name, value)?
            }
            "swap" => self.job.is_swapped = true,
            "emulate-gpu" => self.job.emulate_gpu = Some(emulator::Face::named(&self.text(option)?)?),
            "emulate-network" => {
                self.job.emulate_network = Some(emulator::Network::named(&self.text(option)?)?)
            }
            "oversubscribe" | "allow-run-as-root" | "genvall" | "envall" | "mpi" => {}
            "iface" => self.text(option).and_then(|name| self.set(INTERFACES, &name, option))?,
            "memory-alloc-kinds" => {
                self.text(option).and_then(|kinds| self.set("CANELE_MEMORY_ALLOC_KINDS", &kinds, option))?
            }
            "localhost" => drop(self.value(option)?),
            "mca" | "gmca" | "prtemca" | "pmixmca" => {
                let (key, value) = (self.value(option)?, self.value(option)?);
                let names = value.to_string_lossy();
                match key.as_bytes() {
                    b"plm_rsh_agent" | b"plm_ssh_agent" => self.job.reach.shell = Some(value),
                    b"btl_tcp_if_include" => self.set(INTERFACES, &names, option)?,
                    b"btl_tcp_if_exclude" => {
                        self.set(INTERFACES, &format!("^{}", names.replace(',', ",^")), option)?
                    }
                    _ => {}
                }
            }
            name if self.job.debugging.take(name)? => {}
            _ => return Err(usage(format!("{option} is not an option of mpiexec; see mpiexec --help"))),
        }
        self.attached.take().map_or(Ok(()), |_| Err(usage(format!("{option} takes no value"))))
    }

    fn value(&mut self, option: &str) -> Result<OsString> {
        let value = self.attached.take().or_else(|| self.arguments.next());
        value.ok_or_else(|| usage(format!("{option} lacks a value; see mpiexec --help")))
    }

    fn text(&mut self, option: &str) -> Result<String> {
        Ok(self.value(option)?.to_string_lossy().into())
    }

    /// Reads `NAME VALUE` or `NAME=VALUE`.
    fn assignment(&mut self, option: &str) -> Result<(OsString, OsString)> {
        let (name, value) = split(&self.value(option)?);
        variable(name, value.map_or_else(|| self.value(option), Ok)?)
    }

    /// Reads SCore's options, such as `nodes=4x2,mpi_eager=300000`.
    fn score(&mut self, options: &str) -> Result<()> {
        for option in options.split(',').map(str::trim).filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("nodes", shape)) => self.wish.count = Some(ranks("nodes", shape)?),
                Some(("mpi_eager", bytes)) => self.set("CANELE_EAGER_LIMIT", bytes, option)?,
                Some(("mpi_zerocopy", switch)) => self.set("NMAD_SHM_CMA", switch, option)?,
                Some(("scored", _)) => {
                    report(format!("{option} is ignored, since no SCore-D server is needed"))
                }
                _ => {
                    return Err(usage(format!(
                        "`{option}` is not allowed; use nodes=NxM, mpi_eager=BYTES or mpi_zerocopy=on or off"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Gives every rank the setting `name`, which `option` stands for.
    fn set(&mut self, name: &str, value: &str, option: &str) -> Result<()> {
        Settings::parse([(name, value)]).map_err(|cause| usage(format!("{option}: {cause}")))?;
        self.environment.push((name.into(), value.into()));
        Ok(())
    }

    fn bind_to(&mut self, policy: &str) -> Result<()> {
        let refusal =
            || usage(format!("--bind-to {policy} is not allowed; use none, hwthread, core, numa or socket"));
        let lower = policy.to_ascii_lowercase();
        let (name, qualifier) = lower.split_once(':').unwrap_or((&lower, ""));
        let placement = &mut self.job.plan.placement;
        placement.binding =
            if name == "none" { Binding::None } else { Binding::To(unit(name).ok_or_else(refusal)?) };
        if !["", "overload-allowed", "if-supported"].contains(&qualifier) {
            placement.width = Some(count("--bind-to UNIT:N", qualifier)?);
        }
        Ok(())
    }

    fn map_by(&mut self, policy: &str) -> Result<()> {
        let refusal = || {
            usage(format!(
                "--map-by {policy} is not allowed; use core, numa, socket, node or ppr:N:node, with :PE=N if need be"
            ))
        };
        let lower = policy.to_ascii_lowercase();
        let parts: Vec<_> = lower.split(':').collect();
        let modifiers = match &parts[..] {
            ["ppr", ranks, "node", modifiers @ ..] => {
                self.job.spread.per_node = Some(count("--map-by ppr", ranks)?);
                modifiers
            }
            [name @ ("" | "slot" | "node"), modifiers @ ..] => {
                self.job.spread.by_node = *name == "node";
                modifiers
            }
            [name, modifiers @ ..] => {
                self.job.plan.placement.spread = Some(unit(name).ok_or_else(refusal)?);
                modifiers
            }
            [] => return Err(refusal()),
        };
        for modifier in modifiers.iter().filter(|&&modifier| modifier != "oversubscribe") {
            let width = modifier.strip_prefix("pe=").ok_or_else(refusal)?;
            self.job.plan.placement.width = Some(count("--map-by PE", width)?);
        }
        Ok(())
    }

    fn finish(mut self) -> Request {
        for program in &mut self.job.plan.programs {
            program.environment.splice(..0, self.environment.iter().cloned());
        }
        Request::Job(Box::new(self.job))
    }
}

/// `text` before its first `=`, and after it.
fn split(text: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts =
        text.as_bytes().splitn(2, |&byte| byte == b'=').map(|part| OsStr::from_bytes(part).into());
    (parts.next().unwrap_or_default(), parts.next())
}

fn variable(name: OsString, value: OsString) -> Result<(OsString, OsString)> {
    if name.is_empty() {
        return Err(usage(format!("the value {} has no name; write NAME=VALUE", value.display())));
    }
    Ok((name, value))
}

/// Reads a number of ranks, or `4x2` for four nodes with two each.
fn ranks(option: &str, text: &str) -> Result<Count> {
    match text.split_once(['x', 'X']) {
        Some((nodes, each)) => {
            let option = format!("{option} {text}");
            Ok(Count::Grid { nodes: count(&option, nodes)?, each: count(&option, each)? })
        }
        None => count(option, text).map(Count::Ranks),
    }
}

/// A time limit. Zero and -1 mean none, as they do to the other launchers.
pub(super) fn seconds(option: &str, text: &str) -> Result<Option<Duration>> {
    if text == "-1" {
        return Ok(None);
    }
    let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit = limit.ok_or_else(|| usage(format!("{option} needs a number of seconds, not `{text}`")))?;
    Ok((!limit.is_zero()).then_some(limit))
}

fn unit(name: &str) -> Option<Unit> {
    match name {
        "hwthread" => Some(Unit::Thread),
        "core" => Some(Unit::Core),
        "numa" => Some(Unit::Numa),
        "socket" | "package" => Some(Unit::Package),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use canele_launch::launcher::Placement;

    use super::*;

    fn read(line: &str) -> Result<Request> {
        parse(line.split_whitespace().map(OsString::from).collect(), None)
    }

    fn job(line: &str) -> Job {
        let Request::Job(job) = read(line).unwrap() else { panic!("{line} is no job") };
        *job
    }

    fn plan(line: &str) -> Plan {
        job(line).plan
    }

    /// The node of each rank, where the default is a node `z` of four slots.
    fn homes(line: &str) -> String {
        let deal = job(line).spread.deal(&hosts::list("z:4").unwrap()).unwrap();
        deal.homes.iter().map(|&home| &*deal.nodes[home]).collect()
    }

    #[test]
    fn every_way_to_give_a_count_is_understood() {
        for options in [
            "-n 3",
            "--np=3",
            "-np 1x3",
            "-N 3",
            "-ppn 3",
            "--map-by ppr:3:node",
            "-H z:2,z",
            "-n 3 -nodelist z -localhost 127.0.0.1",
            "--oversubscribe --allow-run-as-root --mca btl self --map-by :OVERSUBSCRIBE -x HOME -np 3 --",
        ] {
            assert_eq!(homes(&format!("{options} a")), "zzz", "{options}");
        }
    }

    #[test]
    fn ranks_fill_the_slots_in_order_and_then_start_again() {
        for (line, expected) in [
            ("p", "zzzz"),
            ("-H a:2,b p", "aab"),
            ("-H a:2,b -n 7 p", "aabaaba"),
            ("-H a,b -H a p", "aba"),
            ("-H a:9,b,a -ppn 2 p", "aabb"),
            ("-H a:3,b:2,c --map-by node p", "abcaba"),
            ("-H a,a,b,c -np 2x3 p", "aaabbb"),
            ("-H a,b,c -nodes=2x2,mpi_eager=1 p : -np 1x2 q", "aabbcc"),
            ("-H a:2,b:2 p : -n 2 q", "aab"),
            ("-H a -n 2 p : -H b,c -n 3 q : r", "aabcbc"),
        ] {
            assert_eq!(homes(line), expected, "{line}");
        }
        let refusal = job("-H a,a -np 2x1 p").spread.deal(&[]).unwrap_err().to_string();
        assert!(refusal.contains("needs 2 nodes and has 1"), "{refusal}");
    }

    #[test]
    fn every_way_to_set_a_variable_is_understood() {
        for option in ["-DK=a=b", "-D K=a=b", "-genv K a=b", "-genv K=a=b", "-env K a=b", "-x K=a=b"] {
            assert_eq!(plan(&format!("{option} a")).programs[0].variable("K").unwrap(), "a=b", "{option}");
        }
    }

    #[test]
    fn interfaces_are_named_in_both_peers_spellings() {
        for (option, rules) in [
            ("-iface ib0", "ib0"),
            ("--mca btl_tcp_if_include ib0,eth0", "ib0,eth0"),
            ("--mca btl_tcp_if_exclude lo,eth0", "^lo,^eth0"),
        ] {
            assert_eq!(plan(&format!("{option} a")).programs[0].variable(INTERFACES).unwrap(), rules);
        }
    }

    #[test]
    fn each_program_keeps_its_own_options_and_arguments() {
        let [a, b] = &plan("-env K own -n 2 a -n 5 --help : -genv K all -wdir /w b").programs[..] else {
            panic!()
        };
        assert_eq!((&a.directory, a.variable("K").unwrap()), (&None, "own".into()));
        assert_eq!(a.arguments, ["-n", "5", "--help"]);
        assert_eq!((&b.directory, b.variable("K").unwrap()), (&Some("/w".into()), "all".into()));
    }

    #[test]
    fn placement_is_read_in_both_peers_spellings() {
        let wide =
            Placement { binding: Binding::To(Unit::Core), spread: Some(Unit::Package), width: Some(4) };
        assert_eq!(plan("--bind-to core:overload-allowed --map-by socket:PE=4 a").placement, wide);
        assert_eq!(plan("-bind-to core:4 -map-by package a").placement, wide);
    }

    #[test]
    fn a_mistake_is_named() {
        for (line, named) in [
            ("", "no program"),
            ("-n 2 a :", "no program"),
            ("-n", "-n lacks"),
            ("-n 0 a", "`0`"),
            ("-n two a", "`two`"),
            ("--frobnicate a", "--frobnicate"),
            ("-iload-Other a", "-iload-MemMonitor"),
            ("- a", "- is not"),
            ("-DK a", "-DK has no value"),
            ("-D=1 a", "no name"),
            ("-l=1 a", "takes no value"),
            ("-H , a", "empty"),
            ("-np 2x a", "-np 2x needs"),
            ("-score mpi_eager=lots a", "mpi_eager=lots"),
            ("-nodes=2,mpi_fast=on a", "`mpi_fast=on`"),
            ("-launcher pigeon a", "pigeon"),
            ("-f /no/such/file a", "/no/such/file"),
            ("--bind-to moon a", "moon"),
            ("--map-by ppr:1:moon a", "moon"),
            ("--timeout soon a", "`soon`"),
            ("--emulate-gpu a", "cuda"),
            ("--emulate-network a", "cxi or psm2"),
        ] {
            let message = read(line).unwrap_err().to_string();
            assert!(message.contains(named), "{line}: {message}");
        }
    }
}
