//! A rank's view of its job.

use std::collections::HashMap;
use std::env;
use std::str::FromStr;

use canele_base::{Directory, Rank, Result};

use crate::pmi::{Client, mapping};
use crate::{c_streams, cores, error};

/// This process's place in a job.
#[derive(Debug)]
pub struct Job {
    rank: Rank,
    size: u32,
    local_ranks: Vec<Rank>,
    crowded: bool,
    store: Store,
}

/// Where published values are kept.
#[derive(Debug)]
enum Store {
    Own(HashMap<String, String>),
    Launcher(Client),
    Closed,
}

impl Job {
    /// Joins the job that a PMI-1 launcher started this process in, or else makes a job of one.
    ///
    /// It fails if another kind of launcher started several processes, since each would run alone.
    pub fn join() -> Result<Self> {
        if env::var_os("PMI_FD").is_none() {
            return match foreign_launcher(|name| env::var(name).ok()) {
                None => Ok(Self::alone()),
                Some(launcher) => Err(error(format!(
                    "this process was started by {launcher}, whose protocol Canelé does not speak; start \
                     it with Canelé's mpiexec, MPICH's mpiexec or srun --mpi=pmi2"
                ))),
            };
        }
        let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(error(format!("PMI_RANK={rank} is not allowed; it must be below PMI_SIZE={size}")));
        }
        let mut client = Client::connect(number("PMI_FD")?)?;
        let local_ranks = local_ranks(&mut client, rank, size)?;
        let crowded = cores::is_crowded(local_ranks.len(), client.launcher());
        c_streams::flush_each_line();
        Ok(Self { rank, size, local_ranks, crowded, store: Store::Launcher(client) })
    }

    /// A job of this process only, whatever started it.
    pub fn alone() -> Self {
        Self { rank: 0, size: 1, local_ranks: vec![0], crowded: false, store: Store::Own(HashMap::new()) }
    }

    /// Whether this machine has more ranks than the processors that they may use, by affinity or by quota.
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// The id of the launcher's process that serves this machine's ranks, and is an ancestor of each.
    pub fn launcher(&self) -> Option<u32> {
        let Store::Launcher(client) = &self.store else { return None };
        client.launcher().map(|process| process.as_raw_pid().unsigned_abs())
    }

    /// Leaves the job, without waiting for other ranks. To exit before this is to fail the job.
    pub fn finalize(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.store, Store::Closed) {
            Store::Launcher(client) => client.finalize(),
            Store::Own(_) | Store::Closed => Ok(()),
        }
    }

    /// Ends every process of the job, whose status becomes `code`.
    ///
    /// C's streams are flushed. Exit handlers do not run, since they may call back into the library.
    pub fn abort(&mut self, code: i32) -> ! {
        c_streams::flush();
        if let Store::Launcher(client) = std::mem::replace(&mut self.store, Store::Closed) {
            client.abort(code);
        }
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(abort_status(code).into()) }
    }
}

impl Directory for Job {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn local_ranks(&self) -> &[Rank] {
        &self.local_ranks
    }

    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        let key = format!("{key}-{}", self.rank);
        match &mut self.store {
            Store::Own(values) => {
                values.insert(key, value.into());
                Ok(())
            }
            Store::Launcher(client) => client.put(&key, value),
            Store::Closed => Err(has_left()),
        }
    }

    fn fence(&mut self) -> Result<()> {
        match &mut self.store {
            Store::Own(_) => Ok(()),
            Store::Launcher(client) => client.barrier(),
            Store::Closed => Err(has_left()),
        }
    }

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String> {
        let key = format!("{key}-{rank}");
        match &mut self.store {
            Store::Own(values) => {
                values.get(&key).cloned().ok_or_else(|| error(format!("{key} is unpublished")))
            }
            Store::Launcher(client) => client.get(&key),
            Store::Closed => Err(has_left()),
        }
    }
}

/// The exit status for an abort with `code`. A status has 8 bits, and 256 must not read as success.
pub(crate) fn abort_status(code: i32) -> u8 {
    if code == 0 { 0 } else { (code as u8).max(1) }
}

fn has_left() -> canele_base::Error {
    error("this process has left its job")
}

fn number<T: FromStr>(name: &str) -> Result<T> {
    let text = env::var(name).unwrap_or_default();
    text.parse().map_err(|_| error(format!("{name}={text} is not allowed; the launcher must set a number")))
}

fn local_ranks(client: &mut Client, rank: Rank, size: u32) -> Result<Vec<Rank>> {
    if size == 1 {
        return Ok(vec![0]);
    }
    let text = client.get(mapping::KEY)?;
    mapping::neighbours(&text, rank, size)
        .ok_or_else(|| error(format!("the launcher's {} is malformed: {text}", mapping::KEY)))
}

/// The launcher other than a PMI-1 one that started this process among others, if any.
fn foreign_launcher(variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    // Each sign has the one value, if any, that fits a job of one. A Slurm batch script has no step.
    let signs = [
        ("OMPI_COMM_WORLD_SIZE", Some("1"), "Open MPI's mpiexec"),
        ("SLURM_STEP_NUM_TASKS", Some("1"), "srun without PMI-1"),
        ("PMI_SIZE", Some("1"), "a launcher that sets no PMI_FD"),
        ("PMI_PORT", None, "a launcher that serves PMI on a port"),
        ("PMIX_RANK", None, "a PMIx launcher"),
    ];
    let (name, value, alone, launcher) =
        signs.iter().find_map(|&(name, alone, launcher)| Some((name, variable(name)?, alone, launcher)))?;
    (alone != Some(&value)).then(|| format!("{launcher} ({name}={value})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launcher(variables: &[(&str, &str)]) -> Option<String> {
        foreign_launcher(|name| variables.iter().find(|each| each.0 == name).map(|each| each.1.into()))
    }

    #[test]
    fn a_foreign_launcher_is_refused_unless_it_started_one_process() {
        assert!(launcher(&[("OMPI_COMM_WORLD_SIZE", "2")]).unwrap().contains("Open MPI"));
        assert!(launcher(&[("SLURM_STEP_NUM_TASKS", "4")]).unwrap().contains("srun"));
        assert!(launcher(&[("PMIX_RANK", "0")]).unwrap().contains("PMIx"));
        assert_eq!(launcher(&[("OMPI_COMM_WORLD_SIZE", "1"), ("PMIX_RANK", "0")]), None);
        assert_eq!(launcher(&[("SLURM_NTASKS", "4")]), None);
    }

    #[test]
    fn a_job_of_one_reads_what_it_published() {
        let mut job = Job::alone();
        job.publish("address", "here").unwrap();
        job.fence().unwrap();
        assert_eq!(job.lookup(0, "address").unwrap(), "here");
        assert!(job.lookup(0, "other").is_err());
    }

    #[test]
    fn only_an_abort_with_zero_reads_as_success() {
        assert_eq!([0, 7, 256, -1].map(abort_status), [0, 7, 1, 255]);
    }
}
