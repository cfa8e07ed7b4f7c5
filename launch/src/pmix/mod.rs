//! A rank's end of PMIx, which Slurm, PRRTE and Cray's PALS serve.
//!
//! PMIx has no wire protocol that stays the same, so its library is used.

#[cfg(test)]
mod layouts;
mod library;
#[allow(non_camel_case_types)]
mod sys;

use std::ffi::CStr;
use std::time::Duration;
use std::{env, fs};

use canele_base::{Rank, Result, Settings};
use rustix::process::{Pid, getppid};

use self::library::{Library, Value};
use crate::error;
use crate::session::{Place, Session};

/// The variable by which a PMIx launcher is known.
pub(crate) const SIGN: &str = "PMIX_NAMESPACE";

/// How the name of a job begins when Slurm serves it.
pub(crate) const SLURM: &str = "slurm.";

/// Joins the job through the library that the settings name.
pub(crate) fn join(settings: &Settings) -> Result<(Place, Box<dyn Session>)> {
    let name = &settings.pmix_library;
    let Ok(namespace) = env::var(SIGN) else {
        return Err(error(format!(
            "no PMIx launcher started this process ({SIGN} is unset); start it with srun --mpi=pmix or prterun"
        )));
    };
    let mut library = Library::connect(name)?;
    // With no server, some versions make up a job of one.
    if library.namespace() != namespace {
        return Err(error(format!("{name} joined the job {}, not {SIGN}={namespace}", library.namespace())));
    }
    // Slurm's own limit does not always end the wait for a rank that has died before it joined.
    library.patience =
        namespace.starts_with(SLURM).then_some(Duration::from_secs(settings.srun_timeout.0 as u64));
    let rank = library.rank();
    let size = match of_job(&mut library, sys::PMIX_JOB_SIZE)? {
        Value::Number(size) if rank < size => size,
        other => return Err(error(format!("the launcher gives rank {rank} a job of size {other:?}"))),
    };
    // A library that is newer than the server may not find these.
    let local_ranks = match of_job(&mut library, sys::PMIX_LOCAL_PEERS) {
        Ok(Value::Text(list)) => local_ranks(&list, rank, size),
        _ => None,
    };
    Ok((Place { rank, size, local_ranks, launcher: daemon(&namespace) }, Box::new(library)))
}

fn of_job(library: &mut Library, key: &[u8]) -> Result<Value> {
    of_rank(library, sys::PMIX_RANK_WILDCARD, key)
}

fn of_rank(library: &mut Library, rank: Rank, key: &[u8]) -> Result<Value> {
    library.get(rank, &CStr::from_bytes_with_nul(key).expect("a key of the header").to_string_lossy())
}

/// The ranks of `list` in order, if they make sense as the node of `rank`.
fn local_ranks(list: &str, rank: Rank, size: u32) -> Option<Vec<Rank>> {
    let number = |text: &str| text.parse().ok().filter(|&each| each < size);
    let mut ranks = list.split(',').map(number).collect::<Option<Vec<Rank>>>()?;
    ranks.sort_unstable();
    ranks.dedup();
    ranks.contains(&rank).then_some(ranks)
}

/// The launcher's process on this node: the nearest ancestor that is not a wrapper within the job.
fn daemon(namespace: &str) -> Option<Pid> {
    let sign = format!("{SIGN}={namespace}");
    let read = |process: &Pid, file| fs::read(format!("/proc/{}/{file}", process.as_raw_pid())).ok();
    let parent = |process: &Pid| {
        let status = String::from_utf8_lossy(&read(process, "status")?).into_owned();
        Pid::from_raw(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?)
    };
    std::iter::successors(getppid(), parent).find(|process| {
        !read(process, "environ")
            .unwrap_or_default()
            .split(|&byte| byte == 0)
            .any(|each| each == sign.as_bytes())
    })
}

impl Session for Library {
    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        self.put(&format!("canele.{key}"), value)
    }

    fn fence(&mut self) -> Result<()> {
        Library::fence(self)
    }

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String> {
        match self.get(rank, &format!("canele.{key}"))? {
            Value::Text(text) => Ok(text),
            other => Err(error(format!("the {key} of rank {rank} is {other:?}, not text"))),
        }
    }

    fn outlives_deaths(&self) -> bool {
        self.namespace().starts_with(SLURM)
    }

    fn program(&mut self) -> Option<i32> {
        let Ok(Value::Number(number)) = of_rank(self, self.rank(), sys::PMIX_APPNUM) else { return None };
        number.try_into().ok()
    }

    fn universe_size(&mut self) -> Option<u32> {
        if let Ok(Value::Number(size)) = of_job(self, sys::PMIX_UNIV_SIZE) { Some(size) } else { None }
    }

    fn name(&self) -> String {
        self.namespace()
    }

    fn finalize(self: Box<Self>) -> Result<()> {
        Library::finalize(*self)
    }

    fn abort(self: Box<Self>, code: i32) {
        Library::abort(*self, code);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_peers_come_in_any_order_and_must_make_sense() {
        assert_eq!(local_ranks("10,2,3", 2, 11).unwrap(), [2, 3, 10]);
        for list in ["", "0,1", "2,11", "2-3"] {
            assert_eq!(local_ranks(list, 2, 11), None, "{list}");
        }
    }
}
