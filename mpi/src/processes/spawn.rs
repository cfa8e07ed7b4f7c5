//! The calls that start a job. The root opens a port and runs the launcher, and the new job calls that port in
//! `MPI_Init`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};

use canele::raw::jobs::{Line, Parent, Part, Program, Spawned};

use super::{as_class, check_root, join_groups, ports};
use crate::constants::SUCCESS;
use crate::info::{Info, MEMORY_KINDS};
use crate::{Array, Class, CommHandle, Error, InfoHandle, Mpi, OutArray, Result};

/// More processes than Linux can have.
const MOST: usize = 1 << 22;

/// One program, as the root has asked for it.
struct Wish {
    part: Part,
    /// How many error codes it has, though the key `soft` may have fewer processes started.
    maxprocs: usize,
    appnum: Option<i32>,
}

/// `MPI_Comm_spawn`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn comm_spawn<'a>(
    mpi: &Mpi,
    command: impl FnOnce() -> Result<&'a [u8]>,
    argv: impl FnOnce() -> Vec<&'a [u8]>,
    maxprocs: i32,
    info: InfoHandle,
    root: i32,
    comm: CommHandle,
    errcodes: Option<impl OutArray<Item = i32>>,
) -> Result<CommHandle> {
    spawn(mpi, root, comm, errcodes, || Ok(vec![Wish::new(command()?, &argv(), maxprocs, &mpi.info(info)?)?]))
}

/// `MPI_Comm_spawn_multiple`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn comm_spawn_multiple<'a>(
    mpi: &Mpi,
    count: i32,
    commands: impl FnOnce(usize) -> Result<Vec<&'a [u8]>>,
    argvs: impl FnOnce(usize) -> Vec<Vec<&'a [u8]>>,
    maxprocs: impl Array<Item = i32>,
    infos: impl Array<Item = InfoHandle>,
    root: i32,
    comm: CommHandle,
    errcodes: Option<impl OutArray<Item = i32>>,
) -> Result<CommHandle> {
    spawn(mpi, root, comm, errcodes, || {
        if count < 1 {
            return Err(Error::argument(Class::Arg, "count", count, "1 or more"));
        }
        let count = count as usize;
        let (commands, argvs, maxprocs, infos) =
            (commands(count)?, argvs(count), maxprocs.first(count)?, infos.first(count)?);
        (0..count)
            .map(|at| Wish::new(commands[at], &argvs[at], maxprocs[at], &mpi.info(infos[at])?))
            .collect()
    })
}

/// Only the root asks what the `wishes` are.
fn spawn(
    mpi: &Mpi,
    root: i32,
    comm: CommHandle,
    errcodes: Option<impl OutArray<Item = i32>>,
    wishes: impl FnOnce() -> Result<Vec<Wish>>,
) -> Result<CommHandle> {
    let (root, runtime) = (check_root(mpi, comm, root)?, &mpi.runtime);
    // For each program, how many processes are to start, and of how many.
    let (mut counts, mut job) = (Vec::new(), None);
    let joined = join_groups(mpi, comm, root, Class::Spawn, || {
        let wishes = wishes()?;
        let total: usize = wishes.iter().map(|wish| wish.part.program.ranks).sum();
        if !(1..=MOST).contains(&total) {
            let allowed = format_args!("from 1 to {MOST}");
            return Err(Error::argument(Class::Arg, "the number of processes", total as i64, allowed));
        }
        counts.extend(wishes.iter().map(|wish| (wish.part.program.ranks, wish.maxprocs)));
        let (started, line) = start(mpi, wishes)?;
        job = Some(started);
        Ok(line)
    });
    if let (Some(job), Ok(children)) = (job, &joined) {
        let first = mpi.read_team(*children, |team| Ok(team.rank(0)))?;
        job.tie(runtime.lock().tie(first));
    }
    let counts =
        mpi.with_team(comm, |team| Ok(runtime.block_on(team.meeting().broadcast(runtime, root, counts))?))?;
    if let Some(mut errcodes) = errcodes {
        let code = |has_started| if has_started && joined.is_ok() { SUCCESS } else { Class::Spawn as i32 };
        let codes = counts.iter().flat_map(|&(started, all)| (0..all).map(move |at| code(at < started)));
        let room = errcodes.first(counts.iter().map(|&(_, all)| all).sum())?;
        room.iter_mut().zip(codes).for_each(|(place, code)| *place = code);
    }
    joined
}

/// Starts the job, and waits for its call.
fn start(mpi: &Mpi, wishes: Vec<Wish>) -> Result<(Spawned, Line)> {
    let is_local = wishes.iter().all(|wish| wish.part.is_local());
    let (port, family) = (ports::open(mpi, is_local).map_err(as_class(Class::Spawn))?, mpi.family()?);
    let parts = wishes.into_iter().zip(0..).map(|(Wish { mut part, appnum, .. }, number)| {
        let parent = Parent { family, program: appnum.unwrap_or(number), port: port.name().into() };
        part.program.environment.push(parent.variable());
        part
    });
    let job = mpi.runtime.spawn_job(parts.collect()).map_err(as_class(Class::Spawn))?;
    let has_ended = || {
        let cure = "see its messages for why, and have each of its processes call MPI_Init of Canelé";
        Some(format!("the new job ended with status {} before it had joined; {cure}", job.status()?))
    };
    let line = port.accept(&mut mpi.runtime.pauser(has_ended)).map_err(as_class(Class::Spawn))?;
    Ok((job, line))
}

impl Wish {
    fn new(command: &[u8], arguments: &[&[u8]], maxprocs: i32, info: &Info) -> Result<Self> {
        let negative = |_| Error::argument(Class::Arg, "maxprocs", maxprocs, "0 or more");
        let maxprocs = usize::try_from(maxprocs).map_err(negative)?;
        let ranks = read(info, "soft", "a list such as 2:10:2,7 that allows maxprocs or fewer", |list| {
            most_allowed(list, maxprocs as i64)
        })?;
        let environment = read(info, "env", "lines of NAME=VALUE", |lines| {
            let pairs = lines.lines().filter(|line| !line.is_empty()).map(|line| line.split_once('='));
            pairs
                .map(|pair| {
                    pair.filter(|pair| !pair.0.is_empty()).map(|(name, value)| (name.into(), value.into()))
                })
                .collect()
        })?;
        let mut environment: Vec<_> = environment.unwrap_or_default();
        environment
            .extend(info.get(MEMORY_KINDS).map(|kinds| ("CANELE_MEMORY_ALLOC_KINDS".into(), kinds.into())));
        let program = Program {
            ranks: ranks.unwrap_or(maxprocs),
            name: find(command, info.bytes("path")),
            arguments: arguments.iter().map(|argument| word(argument)).collect(),
            environment,
            directory: info.bytes("wdir").map(word),
        };
        let (hosts, host_file) = (info.get("host").map(String::from), info.bytes("hostfile").map(word));
        let appnum = read(info, "appnum", "an integer", |text| text.trim().parse().ok())?;
        Ok(Self { part: Part { program, hosts, host_file }, maxprocs, appnum })
    }
}

fn word(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).into()
}

/// What `parse` makes of a key's value, if `info` has the key.
fn read<T>(
    info: &Info,
    key: &str,
    allowed: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(text) = info.bytes(key).map(String::from_utf8_lossy) else { return Ok(None) };
    let refusal =
        || Error::new(Class::InfoValue, format!("info has {key} \"{text}\", which must be {allowed}"));
    parse(&text).map(Some).ok_or_else(refusal)
}

/// `command` in the first of the `directories` that has it; or else as it is, for the launcher to look for.
fn find(command: &[u8], directories: Option<&[u8]>) -> OsString {
    let (command, directories) = (word(command), directories.map(word));
    let files = directories.iter().flat_map(env::split_paths).map(|directory| directory.join(&command));
    files
        .filter(|file| file.is_file())
        .find_map(|file| path::absolute(file).ok())
        .map_or(command, PathBuf::into)
}

/// The largest number from 1 to `most` that a list of triplets such as `2:10:2,7` holds.
fn most_allowed(list: &str, most: i64) -> Option<usize> {
    let mut best = None;
    for triplet in list.split(',') {
        let numbers = triplet.split(':').map(|number| number.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, step) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let top = high.min(most);
        best = best.max(Some(top - (top - first).rem_euclid(step)).filter(|&count| count >= low.max(1)));
    }
    best.map(|count| count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_soft_gives_the_largest_count_that_it_allows() {
        for (list, most, expected) in [
            ("2:10:2,7", 9, Some(8)),
            ("2:10:2,7", 7, Some(7)),
            ("2:10:2,7", 99, Some(10)),
            ("2:10:2,7", 1, None),
            ("10:1:-4", 9, Some(6)),
            ("0:3", 5, Some(3)),
            ("-5:0", 5, None),
            ("1:4:0", 5, None),
            ("1,many", 5, None),
        ] {
            assert_eq!(most_allowed(list, most), expected, "{list} up to {most}");
        }
    }
}
