//! The command line of `mpiexec`, in the spellings of MPICH, Open MPI and NewMadeleine.
//!
//! Long options with one dash, options with two values and programs joined by `:` are beyond the usual
//! parsers.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{fs, mem, vec};

use canele_base::Result;
use canele_launch::local::{Binding, Plan, Program, Unit, core_count};

use super::hosts;
use crate::{emulator, usage};

/// More processes than Linux can have.
const MOST_RANKS: usize = 1 << 22;

#[derive(Debug)]
pub(super) enum Request {
    Help,
    Version,
    Job { plan: Plan, emulate_gpu: bool },
}

pub(super) fn parse(arguments: Vec<OsString>) -> Result<Request> {
    let mut parser = Parser { arguments: arguments.into_iter(), ..Parser::default() };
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
        parser.plan.programs.push(mem::take(&mut parser.program));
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
    plan: Plan,
    /// The program whose options are being read. It has no ranks until a count is given.
    program: Program,
    /// The variables for every program.
    environment: Vec<(OsString, OsString)>,
    per_node: Option<usize>,
    slots: Option<usize>,
    emulate_gpu: bool,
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
            "n" | "np" => self.program.ranks = count(option, &self.text(option)?)?,
            "wdir" | "wd" => self.program.directory = Some(self.value(option)?.into()),
            "env" => self.assignment(option).map(|variable| self.program.environment.push(variable))?,
            "genv" => self.assignment(option).map(|variable| self.environment.push(variable))?,
            // Without a value it asks for a variable to be passed on, as all are.
            "x" => {
                if let (name, Some(value)) = split(&self.value(option)?) {
                    self.environment.push(variable(name, value)?);
                }
            }
            "N" | "ppn" | "npernode" => self.per_node = Some(count(option, &self.text(option)?)?),
            "H" | "host" | "hosts" | "nodelist" => {
                self.slots = Some(hosts::slots(self.text(option)?.split(','))?)
            }
            "f" | "hostfile" | "machinefile" => {
                let file = self.value(option)?;
                let text = fs::read_to_string(&file).map_err(|cause| {
                    usage(format!("cannot read the host file {}: {cause}", file.display()))
                })?;
                self.slots = Some(hosts::slots(text.lines())?);
            }
            "bind-to" => self.text(option).and_then(|policy| self.bind_to(&policy))?,
            "map-by" => self.text(option).and_then(|policy| self.map_by(&policy))?,
            "l" | "prepend-rank" | "tag-output" => self.plan.label = true,
            "log" => self.plan.log = Some(self.value(option)?.into()),
            "timeout" => self.plan.timeout = seconds(option, &self.text(option)?)?,
            "emulate-gpu" => self.emulate_gpu = emulator::check_kind(&self.text(option)?).map(|()| true)?,
            "v" | "verbose" => self.environment.push(("NMAD_DISPLAY_DRIVERS".into(), "1".into())),
            "oversubscribe" | "allow-run-as-root" | "genvall" | "envall" | "q" | "quiet" => {}
            "localhost" => drop(self.value(option)?),
            "mca" | "gmca" | "prtemca" | "pmixmca" => drop((self.value(option)?, self.value(option)?)),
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

    fn bind_to(&mut self, policy: &str) -> Result<()> {
        let refusal =
            || usage(format!("--bind-to {policy} is not allowed; use none, hwthread, core, numa or socket"));
        let lower = policy.to_ascii_lowercase();
        let (name, qualifier) = lower.split_once(':').unwrap_or((&lower, ""));
        let placement = &mut self.plan.placement;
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
                "--map-by {policy} is not allowed; use core, numa, socket or ppr:N:node, with :PE=N if need be"
            ))
        };
        let lower = policy.to_ascii_lowercase();
        let parts: Vec<_> = lower.split(':').collect();
        let modifiers = match &parts[..] {
            ["ppr", ranks, "node", modifiers @ ..] => {
                self.per_node = Some(count("--map-by ppr", ranks)?);
                modifiers
            }
            ["" | "slot" | "node", modifiers @ ..] => modifiers,
            [name, modifiers @ ..] => {
                self.plan.placement.spread = Some(unit(name).ok_or_else(refusal)?);
                modifiers
            }
            [] => return Err(refusal()),
        };
        for modifier in modifiers.iter().filter(|&&modifier| modifier != "oversubscribe") {
            let width = modifier.strip_prefix("pe=").ok_or_else(refusal)?;
            self.plan.placement.width = Some(count("--map-by PE", width)?);
        }
        Ok(())
    }

    fn finish(mut self) -> Request {
        let alone = self.plan.programs.len() == 1;
        for program in &mut self.plan.programs {
            if program.ranks == 0 {
                let fill = || (core_count() / self.plan.placement.width.unwrap_or(1)).max(1);
                program.ranks = if alone { self.per_node.or(self.slots).unwrap_or_else(fill) } else { 1 };
            }
            program.environment.splice(..0, self.environment.iter().cloned());
        }
        Request::Job { plan: self.plan, emulate_gpu: self.emulate_gpu }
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

pub(super) fn count(option: &str, text: &str) -> Result<usize> {
    let number = text.parse().ok().filter(|number| (1..=MOST_RANKS).contains(number));
    number.ok_or_else(|| usage(format!("{option} needs a whole number from 1 to {MOST_RANKS}, not `{text}`")))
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
    use canele_launch::local::Placement;

    use super::*;

    fn read(line: &str) -> Result<Request> {
        parse(line.split_whitespace().map(OsString::from).collect())
    }

    fn plan(line: &str) -> Plan {
        let Request::Job { plan, .. } = read(line).unwrap() else { panic!("{line} is no job") };
        plan
    }

    #[test]
    fn every_way_to_give_a_count_is_understood() {
        for options in [
            "-n 3",
            "--np=3",
            "-N 3",
            "-ppn 3",
            "--map-by ppr:3:node",
            "-H localhost:2,localhost",
            "-n 3 -nodelist localhost -localhost 127.0.0.1",
            "--oversubscribe --allow-run-as-root --mca btl self --map-by :OVERSUBSCRIBE -x HOME -np 3",
        ] {
            assert_eq!(plan(&format!("{options} a")), plan("-n 3 -- a"), "{options}");
        }
    }

    #[test]
    fn every_way_to_set_a_variable_is_understood() {
        for option in ["-DK=a=b", "-D K=a=b", "-genv K a=b", "-genv K=a=b", "-env K a=b", "-x K=a=b"] {
            assert_eq!(plan(&format!("{option} a")).programs[0].variable("K").unwrap(), "a=b", "{option}");
        }
    }

    #[test]
    fn each_program_keeps_its_own_options_and_arguments() {
        let [a, b] = &plan("-env K own -n 2 a -n 5 --help : -genv K all -wdir /w b").programs[..] else {
            panic!()
        };
        assert_eq!((a.ranks, &a.directory, a.variable("K").unwrap()), (2, &None, "own".into()));
        assert_eq!(a.arguments, ["-n", "5", "--help"]);
        assert_eq!((b.ranks, &b.directory, b.variable("K").unwrap()), (1, &Some("/w".into()), "all".into()));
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
            ("- a", "- is not"),
            ("-DK a", "-DK has no value"),
            ("-D=1 a", "no name"),
            ("-l=1 a", "takes no value"),
            ("-H elsewhere.invalid a", "elsewhere.invalid is not this machine"),
            ("-f /no/such/file a", "/no/such/file"),
            ("--bind-to moon a", "moon"),
            ("--map-by ppr:1:moon a", "moon"),
            ("--timeout soon a", "`soon`"),
            ("--emulate-gpu a", "cuda"),
        ] {
            let message = read(line).unwrap_err().to_string();
            assert!(message.contains(named), "{line}: {message}");
        }
    }
}
