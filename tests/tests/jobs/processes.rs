//! Jobs that spawn others, or connect to them. `tests/c/mpi_processes.c` has the cases and the roles.

use std::thread::available_parallelism;

use canele_tests::{Job, Outcome, Running, compile, confined, scratch, tool};
use rustix::process::Signal;

use crate::nodes::Site;
use crate::ofi;

const TALK: &str = "parents_and_children_talk";
const STRANGERS: &str = "processes_that_never_connected_meet_through_a_third";

/// Keeps a job's ports on loopback, and its names out of the home directory.
fn private(job: Job) -> Job {
    job.env("CANELE_TCP_INTERFACES", "lo").env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
}

fn program() -> Job {
    private(Job::c("mpi_processes"))
}

fn role(words: &[&str]) -> Job {
    program().arg("--role").args(words)
}

/// Runs a job, which must leave no process behind.
#[track_caller]
fn ended(job: Job) -> Outcome {
    let mut running = job.start();
    let outcome = running.wait();
    running.wait_until_gone();
    outcome
}

#[test]
fn spawning_ports_and_names_work_with_a_launcher_and_without() {
    ended(program().ranks(3)).succeeded().quietly();
    ended(program().without_launcher().env("THREADS", "1")).succeeded().quietly();
}

#[test]
fn jobs_meet_whichever_driver_each_uses_within() {
    program().args([TALK, STRANGERS]).env("NMAD_DRIVER", "tcp").run().succeeded().quietly();
    program().arg(TALK).env("NMAD_DRIVER", "control").run().succeeded().quietly();
    if ofi::has_library() {
        ofi::over("ofi", program().args([TALK, STRANGERS])).run().succeeded().quietly();
    }
}

#[test]
fn device_memory_passes_between_jobs() {
    let cases = [TALK, STRANGERS, "jobs_that_have_parted_connect_again_by_a_published_name"];
    private(Job::cuda("mpi_processes")).ranks(1).args(cases).run().succeeded().quietly();
}

#[test]
fn a_child_that_fails_ends_its_parents_with_its_status_whatever_they_do() {
    ended(role(&["starter", "aborter", "waits"])).exited(7).reported("rank 1 aborted the job with code 7");
    let outcome = ended(role(&["starter", "crasher", "sleeps"]).without_launcher());
    outcome.exited(128 + 9).reported("rank 0: a job that it spawned has ended");
}

#[test]
fn children_do_not_outlive_a_parent_that_is_killed() {
    let job = role(&["starter", "sleeper", "sleeps"]);
    for mut running in [job.clone().without_launcher(), job].map(Job::start) {
        running.lines(1);
        running.signal(Signal::KILL);
        running.wait_until_gone();
    }
}

#[test]
fn children_that_have_disconnected_finish_and_their_failure_is_the_status() {
    let outcome = role(&["starter", "lingerer", "ends"]).run();
    assert_eq!(outcome.succeeded().quietly().sorted_lines(), ["child 0 is done", "child 1 is done"]);
    role(&["starter", "lingerer", "fails"]).without_launcher().run().exited(5).printed("child 0 is done");
}

#[test]
fn children_of_a_bound_rank_may_use_every_processor() {
    let outcome = role(&["starter", "surveyor", "ends"]).options(["-usize", "9"]).run();
    let line = outcome.succeeded().sorted_lines()[0].strip_prefix("child 0 on this machine: universe 9, ");
    let processors: usize = line.and_then(|line| line.strip_suffix(" processors")).unwrap().parse().unwrap();
    assert!(processors >= available_parallelism().unwrap().get(), "{outcome}");
}

#[test]
fn children_take_the_free_slots_of_the_hosts() {
    let site = Site::new();
    let job = role(&["starter", "surveyor", "ends"]).ranks(1).options(["-H", "a:2,b:3"]);
    let outcome = ended(site.with_shell(job));
    outcome.succeeded().printed("child 0 on a: universe 5,").printed("child 1 on b: universe 5,");
}

/// A server that is waiting, and its port.
fn serving(job: Job) -> (Running, String) {
    let mut server = job.start();
    let port = server.lines(1).remove(0);
    (server, port)
}

#[test]
fn jobs_that_were_started_apart_connect_and_notice_a_death() {
    let (mut server, port) = serving(role(&["server"]));
    let (start, secrets) = port.split_once(',').unwrap();
    let guess = format!("{start},1{}", &secrets[8..]);
    role(&["client", &guess]).run().failed().reported("MPI_ERR_PORT");
    role(&["client"]).run().failed().reported("must share CANELE_NAME_DIRECTORY (MPI_ERR_NAME)");
    role(&["client", &port]).without_launcher().run().succeeded().quietly();
    server.wait().succeeded().quietly();

    let (mut server, port) = serving(role(&["server"]).without_launcher());
    role(&["client", &port, "dies"]).ranks(1).run().exited(128 + 9);
    server.wait().failed().reported("lost rank 0 of a connected job");
}

#[test]
fn a_shared_directory_carries_names_between_jobs_while_the_publisher_lives() {
    let directory = scratch();
    let sharing = |name| role(&[name]).without_launcher().env("CANELE_NAME_DIRECTORY", directory.path());
    drop(serving(sharing("server")));
    sharing("client").run().failed().reported("MPI_ERR_NAME");
    let (mut server, _) = serving(sharing("server"));
    sharing("client").run().succeeded().quietly();
    server.wait().succeeded().quietly();
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

/// The server gets a network namespace of its own, which a virtual cable joins to the client's.
const TWO_MACHINES: &str = r#"set -e
plug='ip address add 10.9.9.$2/24 dev $1; ip link set $1 up
    until ip link show $1 | grep -q "state UP"; do sleep 0.02; done'
unshare --net sh -ec 'ip link add far type veth peer name near netns $1; sh -ec "$2" sh far 2
    exec "$MPIEXEC" -n 2 "$PROGRAM" --role server' sh $$ "$plug" | {
    until ip link show near >/dev/null 2>&1; do sleep 0.02; done
    sh -ec "$plug" sh near 1
    read -r port
    CANELE_EXPLAIN=1 "$MPIEXEC" -n 2 "$PROGRAM" --role client "$port"
}"#;

#[test]
fn jobs_on_different_machines_connect_by_tcp() {
    let job = Job::shell(TWO_MACHINES).without_launcher().env("MPIEXEC", tool("mpiexec"));
    let job = private(job).env("CANELE_TCP_INTERFACES", "near,far").env("PROGRAM", compile("mpi_processes"));
    let Some(job) = confined(job, "ip link set lo up") else { return };
    job.run().succeeded().reported("through tcp");
}

#[test]
fn the_other_chapters_work_on_a_communicator_that_spans_jobs() {
    let spanning = |job| _ = private(job).ranks(1).env("SPAWN", "2").run().succeeded().quietly();
    spanning(Job::c("mpi_point_to_point"));
    spanning(Job::c("mpi_collectives").env("THREADS", "1"));
    spanning(Job::cuda("mpi_one_sided").args(["derived_types_at_both_ends", "an_exclusive_lock_excludes"]));
    let directory = scratch();
    let files = Job::c("mpi_files").args(["every_form_of_access", "the_shared_pointer"]);
    spanning(files.options(["-wdir"]).options([directory.path()]));
}
