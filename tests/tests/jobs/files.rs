//! Files, from C. Each job runs in an empty directory, and must leave it so.

use std::ffi::OsStr;
use std::fs;

use canele_tests::{Job, compile, scratch, skip};

/// The cases that bring in the other ranks' messages or locks.
const SHARED: [&str; 6] = [
    "every_form_of_access",
    "random_views_match_a_model",
    "sparse_writes_are_few_calls_and_undo_nothing",
    "the_shared_pointer",
    "atomic_accesses_never_mix",
    "the_programs_range_lock_is_not_in_the_way",
];

fn passes(job: Job) {
    let directory = scratch();
    job.options([OsStr::new("-wdir"), directory.path().as_ref()]).run().succeeded().quietly();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn files_work_on_the_host() {
    passes(Job::c("mpi_files").ranks(1));
    passes(Job::c("mpi_files").ranks(3).env("THREADS", "1"));
}

#[test]
fn an_access_that_one_rank_lacks_the_memory_for_fails_everywhere() {
    passes(Job::c("mpi_files_starved"));
}

#[test]
fn files_work_on_device_memory() {
    passes(Job::cuda("mpi_files").env("CANELE_EMULATOR_SCHEDULE", "shuffled"));
}

#[test]
fn files_work_over_a_network() {
    passes(Job::c("mpi_files").ranks(3).args(SHARED).env("NMAD_DRIVER", "tcp"));
}

#[test]
fn files_work_by_the_rules_of_other_file_systems() {
    for prefix in ["nfs:", "lustre:"] {
        passes(Job::c("mpi_files").args(SHARED).env("PREFIX", prefix));
    }
}

/// A job whose ranks each have a `/dev/shm` of their own, as on different nodes, and first run `script`.
fn apart(program: &str, script: &str) -> Option<Job> {
    let unshare = Job::new("unshare").args(["--map-root-user", "--mount", "sh", "-ec"]);
    let mount = "mount -t tmpfs none /dev/shm";
    if unshare.clone().without_launcher().arg(mount).run().status != 0 {
        skip("ranks with a /dev/shm each, since this user may not mount");
        return None;
    }
    let job = unshare.arg(format!("{mount}; {script}; exec \"$0\" \"$@\"")).arg(compile(program));
    Some(job.ranks(3).env("NMAD_DRIVER", "tcp"))
}

#[test]
fn the_shared_pointer_works_between_nodes_that_share_only_the_directory() {
    if let Some(job) = apart("mpi_files", "true") {
        passes(job.args(["the_shared_pointer", "the_shared_pointer_needs_nobody_else"]));
    }
}

#[test]
fn ordered_calls_work_between_nodes_that_share_only_the_file() {
    let directory = scratch();
    if let Some(job) =
        apart("mpi_files_apart", r#"exec 9<>"$FILE"; cd /proc; export HOME=/proc TMPDIR=/proc"#)
    {
        passes(job.env("FILE", directory.path().join("data")));
    }
}
