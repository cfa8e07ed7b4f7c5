//! `NMAD_LAUNCHER`, as far as it needs no other launcher. `ci/launchers` has the rest.

use std::io::Write;
use std::net::TcpStream;

use canele_tests::{Job, Running};

fn by(launcher: &str) -> Job {
    Job::c("joining").env("NMAD_LAUNCHER", launcher)
}

#[test]
fn our_launcher_serves_madico_and_pmi2_and_single_ignores_it() {
    for launcher in ["madico", "pmi2"] {
        assert_eq!(by(launcher).run().succeeded().quietly().sorted_lines(), ["0 of 2", "1 of 2"]);
    }
    let outcome = by("single").args(["-R", "x"]).run();
    assert_eq!(outcome.succeeded().quietly().stdout, "0 of 1 [-R] [x]\n".repeat(2));
}

#[test]
fn a_launcher_that_is_asked_for_and_absent_stops_the_start() {
    for (launcher, why) in
        [("madico", "PMI_FD"), ("pmi2", "--mpi=pmi2"), ("pmix", "--mpi=pmix"), ("ssh", "cmdline")]
    {
        let outcome = by(launcher).without_launcher().run();
        outcome.failed().reported(&format!("NMAD_LAUNCHER={launcher}")).reported(why);
    }
}

#[test]
fn a_missing_pmix_is_passed_over_only_where_no_rank_is_lost() {
    let job =
        Job::c("joining").env("PMIX_NAMESPACE", "slurm.pmix.1.0").env("CANELE_PMIX_LIBRARY", "/no/pmix");
    job.clone().run().succeeded().printed("1 of 2");

    let tasks = |count| job.clone().without_launcher().env("SLURM_STEP_NUM_TASKS", count);
    tasks("1").run().succeeded().printed("0 of 1");
    tasks("1").env("NMAD_LAUNCHER", "pmix").run().failed().reported("/no/pmix");
    tasks("2").run().failed().reported("/no/pmix").reported("CANELE_PMIX_LIBRARY");
    tasks("2").env("CANELE_PMIX_LIBRARY", "libm.so.6").run().failed().reported("no function PMIx_Init");
}

fn cmdline() -> Job {
    by("cmdline").without_launcher()
}

/// Rank 0 of a `cmdline` job, the command that it asks for, and the address in that. Both name loopback.
fn first(job: Job) -> (Running, String, String) {
    let mut first = job.env("CANELE_TCP_INTERFACES", "lo").start();
    let line = first.reports(2).remove(1);
    let (command, address) = line.split_once("canele://").unwrap();
    let address = format!("127.0.0.1:{}", address.rsplit_once(':').unwrap().1);
    (first, format!("{command}canele://{address}"), address)
}

fn second(command: &str) -> Job {
    Job::shell(command).without_launcher()
}

#[test]
fn cmdline_prints_the_command_that_joins_it_and_admits_nobody_else() {
    let (mut first, command, address) = first(cmdline().args(["it's $x", "-R", "shm", ""]));
    TcpStream::connect(&address).unwrap().write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let (_, bare) = command.split_once(' ').unwrap();
    second(bare).run().failed().reported("CANELE_JOB_SECRET must be set");
    second(bare).env("CANELE_JOB_SECRET", "0".repeat(32)).run().failed().reported("did not admit");

    let _silent = TcpStream::connect(&address).unwrap();
    assert_eq!(second(&command).run().succeeded().quietly().stdout, "1 of 2 [it's $x] []\n");
    assert_eq!(first.wait().succeeded().stdout, "0 of 2 [it's $x] []\n");
    second(&command).run().failed().reported(&format!("rank 0 cannot be reached at {address}"));
}

#[test]
fn cmdline_takes_its_driver_from_the_command_line() {
    for (option, variable, driver) in [
        ("tcp_posix", "", "tcp_posix"),
        ("tcp_posix", "local", "local"),
        ("tcp:interface=lo+local", "", "tcp+local"),
    ] {
        let job = cmdline().args(["-R", option]).env("NMAD_DRIVER", variable);
        let (mut first, command, _) = first(job.env("NMAD_DISPLAY_DRIVERS", "1"));
        second(&command).run().succeeded().reported(driver);
        first.wait().succeeded().printed("0 of 2\n");
    }

    let job = cmdline().arg("-R");
    job.clone().run().failed().reported("-R needs a driver");
    job.arg("pigeon").run().failed().reported("-R is read as NMAD_DRIVER").reported("pigeon");
}

#[test]
fn a_cmdline_rank_ends_with_the_other() {
    for (how, status, why) in [("abort", 7, "rank 1 aborted"), ("die", 1, "rank 1 ended without finalizing")]
    {
        let (mut first, command, _) = first(cmdline().arg(how));
        second(&command).run().failed();
        first.wait().exited(status).reported(why);
    }
}
