//! Tells from the environment which launcher started this process, and joins its job.

use std::env;

use canele_base::settings::Launcher;
use canele_base::{Rank, Result, Settings};

use crate::session::{Place, Session, single};
use crate::{cmdline, error, pmi, pmix};

/// Joins by the launcher that `settings` name, or else by the one that is found.
pub(crate) fn join(settings: &mut Settings) -> Result<(Place, Box<dyn Session>)> {
    let Some(asked) = settings.launcher else { return join_found(settings) };
    let joined = match asked {
        Launcher::Madico => pmi::join(pmi::Host::Ours, settings),
        Launcher::Pmi2 => pmi::join(pmi::Host::Any, settings),
        Launcher::Pmix => pmix::join(settings),
        Launcher::Single => Ok(single()),
        Launcher::Cmdline => cmdline::join(settings),
    };
    joined.map_err(|cause| error(format!("NMAD_LAUNCHER={asked} cannot work: {cause}")))
}

/// The rank that a launcher has given this process, if one has. It does not join the job.
pub fn given_rank() -> Option<Rank> {
    let step = env::var_os("SLURM_STEP_NUM_TASKS").filter(|tasks| tasks != "1");
    let name = match (pmi::is_connected(), env::var_os(pmix::SIGN)) {
        (true, _) => "PMI_RANK",
        (false, Some(_)) => "PMIX_RANK",
        (false, None) => step.and(Some("SLURM_PROCID"))?,
    };
    env::var(name).ok()?.parse().ok()
}

fn join_found(settings: &Settings) -> Result<(Place, Box<dyn Session>)> {
    let variable = |name: &str| env::var(name).ok();
    let (has_pmi, has_pmix) = (variable(pmi::SIGN).is_some(), variable(pmix::SIGN).is_some());
    // One launcher may run within another, whose variables it passes on, but not its socket.
    if has_pmi && (!has_pmix || pmi::is_connected()) {
        pmi::join(pmi::Host::Any, settings)
    } else if has_pmix {
        let give_way = |cause| if is_alone_under_pmix(variable) { Ok(single()) } else { Err(cause) };
        pmix::join(settings).or_else(give_way)
    } else if let Some(launcher) = mute_launcher(variable) {
        Err(error(format!(
            "this process was started by {launcher}; or set NMAD_LAUNCHER=single to run alone"
        )))
    } else {
        Ok(single())
    }
}

/// Whether the PMIx launcher is known to have started one process, which can do without it.
fn is_alone_under_pmix(variable: impl Fn(&str) -> Option<String>) -> bool {
    let is_slurm = variable(pmix::SIGN).is_some_and(|name| name.starts_with(pmix::SLURM));
    variable(if is_slurm { "SLURM_STEP_NUM_TASKS" } else { "OMPI_COMM_WORLD_SIZE" })
        .is_some_and(|size| size == "1")
}

/// The launcher that started this process among others and gives no way to reach them, with the cure.
fn mute_launcher(variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    // Each sign has the one value, if any, that fits a job of one. A Slurm batch script has no step.
    let signs = [
        ("OMPI_COMM_WORLD_SIZE", Some("1"), "an Open MPI without PMIx", "use Canelé's mpiexec"),
        ("PALS_RANKID", None, "PALS without PMIx", "set PALS_PMI=pmix for its mpiexec"),
        ("PMI_PORT", None, "a launcher that serves PMI on a port", "leave out Hydra's -pmi-port"),
        ("SLURM_STEP_NUM_TASKS", Some("1"), "srun without PMI", "give srun --mpi=pmix or --mpi=pmi2"),
        ("PMI_SIZE", Some("1"), "a launcher that sets no PMI_FD", "have it serve PMIx"),
    ];
    let (name, value, alone, launcher, cure) = signs
        .iter()
        .find_map(|&(name, alone, launcher, cure)| Some((name, variable(name)?, alone, launcher, cure)))?;
    (alone != Some(&value)).then(|| format!("{launcher} ({name}={value}); {cure}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(variables: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        |name| variables.iter().find(|each| each.0 == name).map(|each| each.1.into())
    }

    #[test]
    fn a_mute_launcher_is_refused_unless_it_started_one_process() {
        assert!(mute_launcher(among(&[("OMPI_COMM_WORLD_SIZE", "2")])).unwrap().contains("Open MPI"));
        assert!(mute_launcher(among(&[("SLURM_STEP_NUM_TASKS", "4")])).unwrap().contains("--mpi=pmix"));
        assert_eq!(mute_launcher(among(&[("SLURM_STEP_NUM_TASKS", "1")])), None);
        assert_eq!(mute_launcher(among(&[("SLURM_NTASKS", "4")])), None);
    }

    #[test]
    fn a_step_of_one_task_says_nothing_of_a_job_started_within_it() {
        let step = ("SLURM_STEP_NUM_TASKS", "1");
        assert!(is_alone_under_pmix(among(&[step, (pmix::SIGN, "slurm.pmix.7.0")])));
        assert!(!is_alone_under_pmix(among(&[step, (pmix::SIGN, "prterun-n1-99@1")])));
    }
}
