//! The library leaves the program's process as it found it. `tests/c/guest.c` has the checks, and `ci/launchers` runs
//! it under PMIx and Slurm.

use std::collections::BTreeSet;
use std::process::Command;

use canele_tests::{Gpu, Job, compile, compile_standard, passes, tree};

use crate::{ofi, psm, ucx};

/// With three ranks, each has a peer to which it sends first, and one that sends first.
fn guest() -> Job {
    Job::c("guest").ranks(3).env("CANELE_TCP_INTERFACES", "lo")
}

/// MPI.jl#409
#[test]
fn signals_descriptors_and_forks_are_the_programs_own() {
    passes(guest());
    passes(guest().env("NMAD_DRIVER", "tcp").env("PIOM_ENABLE_PROGRESSION", "1"));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn so_they_are_in_each_library_and_however_a_job_is_made() {
    passes(Job::new(compile_standard("guest")));
    passes(guest().env("LD_PRELOAD", tree().join("lib/libmpifort.so.12")));
    passes(guest().without_launcher());
    passes(guest().env("SESSIONS", "1"));
    passes(guest().ranks(1).env("SPAWN", "2"));
    passes(guest().on_nodes("a:2,b:1"));
    passes(Job::shell("\"$0\"; exit").arg(compile("guest")));
    passes(guest().env("NMAD_PWSEND_TIMEOUT", "1").env("NMAD_SHM_CMA", "1"));
    Gpu::BOTH.into_iter().for_each(|gpu| passes(Job::gpu(gpu, "guest").env("PIOM_ENABLE_PROGRESSION", "1")));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn so_they_are_on_each_network() {
    for driver in ["local", "tcp_posix", "control", "tcp+tcp"] {
        passes(guest().env("NMAD_DRIVER", driver));
    }
    if ofi::has_library() {
        passes(ofi::over("ofi", guest()));
        passes(ofi::over("ofi_msg", guest()));
        passes(ofi::with_library(guest()).env("NMAD_DRIVER", "ofi:provider=shm"));
    }
    if ucx::has_ucx() {
        passes(ucx::over("tcp", guest()));
        passes(ucx::over("posix", guest()));
    }
    if psm::has_psm2_with_a_card() {
        passes(psm::on_psm2(guest()));
    }
}

fn exports(library: &str) -> BTreeSet<String> {
    let mut nm = Command::new("nm");
    let listing =
        nm.args(["--dynamic", "--defined-only", "--portability"]).arg(tree().join("lib").join(library));
    let listing = String::from_utf8(listing.output().expect("nm").stdout).expect("text");
    listing.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
}

/// `mpi.rs` holds the functions of C to the table, and `ci/fortran` has MPICH's names for Fortran.
#[test]
fn no_library_exports_a_name_that_a_program_could_have_for_itself() {
    for (library, reserved) in [
        ("libmpi.so.12", "MPI_ PMPI_ MPIX_ PMPIX_ MPIR_ nm_ piom_ canele_standard_MPI canele_fortran_"),
        ("libmpi_abi.so.1", "MPI_ PMPI_ MPIX_ PMPIX_"),
        (
            "libmpifort.so.12",
            "mpi_ pmpi_ mpix_ pmpix_ pmpir_ pmpixr_ MPI_ PMPI_ MPIX_ PMPIX_ MPIR_ __mpi_ mpifcmb MPIFCMB mpipriv MPIPRIV",
        ),
    ] {
        let mut names = exports(library);
        assert!(names.len() > 1000, "{library}");
        names.retain(|name| !reserved.split(' ').any(|start| name.starts_with(start)));
        assert_eq!(names, BTreeSet::new(), "{library}");
    }
}
