//! `NMAD_LAUNCHER`, as far as it needs no other launcher, and ranks that differ. `ci/launchers` has the rest.

use std::io::Write;
use std::net::TcpStream;

use canele_tests::{Gpu, Job, Running, compile, compile_for, scratch};

use crate::ofi;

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

/// Three ranks of `program`, of which the `odd` one has these variables too.
fn with_odd_rank(odd: u32, variables: &str, program: impl AsRef<std::ffi::OsStr>) -> Job {
    let script = format!("if [ $PMI_RANK = {odd} ]; then export {variables}; fi; exec \"$0\" \"$@\"");
    Job::shell(&script).arg(program).ranks(3).env("CANELE_TCP_INTERFACES", "lo")
}

#[test]
fn ranks_whose_settings_must_agree_and_do_not_are_refused_by_name() {
    let folder = scratch();
    for (variable, values) in [
        ("NMAD_DRIVER=tcp", ["tcp", "shm"]),
        ("PADICO_NETSELECTOR_LIST=^shm,defaults", ["^shm,defaults", "shm"]),
        ("NMAD_TRACE=all", ["on", "off"]),
        ("NMAD_IBVERBS_CHECKSUM=1", ["on", "off"]),
        ("CANELE_TCP_TIMEOUT=2", ["2", "30"]),
    ] {
        let name = variable.split_once('=').unwrap().0;
        for (odd, [here, there]) in [(2, values), (0, [values[1], values[0]])] {
            let job = with_odd_rank(odd, variable, compile("joining"));
            let outcome = job.env("CANELE_TRACE_FILE", folder.path().join("trace")).run();
            outcome.failed().reported(name).reported(&format!(" is {here} here, but {there} at rank 0"));
        }
    }
}

/// These ranks would otherwise pass different numbers of fences.
#[test]
fn ranks_on_two_nodes_that_differ_in_their_rails_are_refused() {
    for variable in ["NMAD_DRIVER=tcp+tcp", "PADICO_NETSELECTOR_LIST=multirail,defaults"] {
        let job = with_odd_rank(2, variable, compile("joining")).on_nodes("a:2,b:1");
        job.run().failed().reported("rank 2 cannot join its job: the choice of drivers");
    }
}

#[test]
fn a_rank_of_another_version_is_refused_with_both_versions() {
    let job = Job::c("pretend_launcher").without_launcher().env("CANELE_TCP_INTERFACES", "lo");
    let versions = format!("version of Canelé is {} here, but 99.0.0 at rank 0", env!("CARGO_PKG_VERSION"));
    job.args(["2", "99.0.0"]).run().failed().reported(&versions);
}

/// Between them, they have an unusual value for each other setting that bears on what is sent.
const ODDITIES: [&str; 2] = [
    "CANELE_EAGER_LIMIT=0 NMAD_SHM_CMA=1 NMAD_STRATEGY=default NMAD_AUTO_FLUSH=1 NMAD_DATA_LARGE_THRESHOLD=64 \
     NMAD_DATA_IOV_THRESHOLD=4 NMAD_DATA_COPY_BLOCKSIZE=8K CANELE_GPU_IPC_CACHE=0 CANELE_GPU_POOL_CHUNKS=1 \
     CANELE_GPU_SCRATCH=0 NMAD_MCAST_TREE=chain NMAD_MCAST_DELEGATE=1 PIOM_ENABLE_PROGRESSION=1",
    "CANELE_EAGER_LIMIT=1M NMAD_SHM_CMA=0 NMAD_STRATEGY=prio NMAD_PRIO_MAX_PW=1 NMAD_DATA_LARGE_THRESHOLD=1M \
     NMAD_DATA_IOV_THRESHOLD=1M NMAD_DATA_COPY_BLOCKSIZE=0 NMAD_PWSEND_TIMEOUT=1 NMAD_ISEND_CHECK=1 \
     NMAD_RCACHE_POLICY=nocache NMAD_MCAST_REORDER_TREE=reverse",
];

#[test]
#[ignore = "it is long; .ci/run has it"]
fn every_other_setting_may_differ_between_ranks() {
    let has_libfabric = ofi::has_library();
    for (odd, variables) in (0..).zip(ODDITIES) {
        let mut jobs = vec![with_odd_rank(odd, variables, compile("native"))];
        for program in ["mpi_point_to_point", "mpi_collectives", "mpi_one_sided"] {
            let on_host = with_odd_rank(odd, &format!("{variables} NMAD_GPU_SUPPORT=0"), compile(program));
            jobs.extend(
                [on_host, with_odd_rank(odd, variables, compile_for(Gpu::Cuda, program))].map(Job::emulated),
            );
        }
        for job in jobs {
            job.clone().run().succeeded().quietly();
            job.clone().env("NMAD_DRIVER", "tcp+tcp").run().succeeded().quietly();
            if has_libfabric {
                ofi::over("ofi", job).run().succeeded().quietly();
            }
        }
    }
}

/// Jobs are joined by sockets of their own, whatever each uses within.
#[test]
fn a_spawned_job_may_differ_in_every_setting() {
    let folder = scratch();
    let terms = "NMAD_DRIVER=tcp NMAD_TRACE=all NMAD_IBVERBS_CHECKSUM=1 CANELE_TCP_TIMEOUT=9";
    for variables in [format!("{} {terms}", ODDITIES[0]), ODDITIES[1].into()] {
        let job = Job::c("mpi_collectives").env("SPAWN", "2").env("SPAWN_WITH", variables.replace(' ', "\n"));
        job.env("CANELE_TRACE_FILE", folder.path().join("trace")).run().succeeded();
    }
    assert!(folder.path().join("trace").exists());
}
