//! NewMadeleine's native interface, from C. The programs check their own results.

use std::collections::BTreeSet;
use std::fs;
use std::io::Cursor;
use std::process::Command;

use canele_tests::{Job, has, passes, repository, scratch, tree};
use canele_trace::{Event, Reader};

/// What StarPU sets.
fn as_starpu(job: Job) -> Job {
    job.env("NMAD_STRATEGY", "prio").env("PIOM_DEDICATED", "1").env("PIOM_DEDICATED_WAIT", "1")
}

fn on(driver: &str, job: Job) -> Job {
    job.env("NMAD_DRIVER", driver).env("CANELE_TCP_INTERFACES", "lo")
}

#[test]
fn it_serves_a_task_runtime_in_host_memory() {
    passes(Job::c("native").without_launcher());
    passes(Job::c("native").ranks(4));
    passes(as_starpu(on("shm", Job::c("native").ranks(3))));
    passes(as_starpu(on("tcp", Job::c("native").ranks(3))));
}

#[test]
fn it_serves_a_task_runtime_in_device_memory() {
    passes(as_starpu(on("shm", Job::cuda("native").ranks(3))));
    passes(as_starpu(on("tcp", Job::cuda("native").ranks(3))));
}

#[test]
fn it_and_mpi_start_and_end_in_any_order() {
    for steps in ["Nn", "NMmn", "NMnm", "MNmn", "MNnNnm"] {
        passes(Job::c("native_jobs").arg(steps));
    }
    Job::c("native_jobs").arg("NnM").run().failed().reported("call MPI_Init before that");
}

fn callbacks(case: &str, ranks: usize) -> Job {
    Job::c("native_callbacks").arg(case).ranks(ranks)
}

#[test]
fn callbacks_make_calls_while_the_job_ends() {
    passes(callbacks("leaving", 2));
}

#[test]
fn callbacks_that_wait_neither_overflow_the_stack_nor_stop_a_collective() {
    passes(callbacks("nesting", 1));
    passes(callbacks("beside_a_collective", 2));
}

#[test]
fn a_callback_may_free_its_request_or_its_service() {
    callbacks("freeing", 1).run().succeeded().reported("was cut");
    // glibc then overwrites what is freed.
    passes(
        callbacks("unregistering", 1)
            .env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.perturb=90"),
    );
}

#[test]
fn no_callback_outlasts_its_monitor_service_or_session() {
    passes(callbacks("removing", 1).env("PIOM_DEDICATED", "1"));
    passes(callbacks("reopening", 1));
}

#[test]
fn a_rank_relays_before_its_first_native_call() {
    passes(callbacks("relaying", 3));
}

#[test]
fn two_processes_connect_without_a_launcher() {
    let outcome =
        Job::c("native_jobs").arg("wired").env("CANELE_TCP_INTERFACES", "lo").without_launcher().run();
    assert_eq!(outcome.succeeded().quietly().sorted_lines(), ["the child is done", "the parent is done"]);
}

#[test]
fn an_urgent_message_overtakes_a_backlog_only_under_prio() {
    for (len, backlog) in [(2000, 3000), (300_000, 60)] {
        let place = |strategy| {
            let job = Job::c("native_jobs").args(["overtaking".into(), len.to_string(), backlog.to_string()]);
            // Messages that take different routes may end in any order.
            let job = job.env("NMAD_SHM_CMA", "0");
            job.env("NMAD_STRATEGY", strategy).run().succeeded().stdout.trim().parse::<u32>().unwrap()
        };
        let (prio, aggreg) = (place("prio"), place("aggreg"));
        println!(
            "of {backlog} messages of {len} bytes, {prio} come before the urgent one under prio, {aggreg} under aggreg"
        );
        assert!(prio < backlog / 3 && aggreg > backlog * 2 / 3);
    }
}

#[test]
fn a_trace_has_an_arrow_to_each_recipient_of_a_multicast() {
    let folder = scratch();
    let file = folder.path().join("job.paje");
    let job = Job::c("native").arg("multicasts_meet_plain_receives").ranks(4);
    job.env("NMAD_TRACE", "all").env("CANELE_TRACE_FILE", &file).run().succeeded();
    let reader = Reader::new(Cursor::new(fs::read(file).unwrap()), "it".into()).unwrap();
    let events: Vec<_> = reader.map(|line| line.unwrap().event).collect();
    // Two rounds send 100,000 ints with no header.
    assert_eq!(
        events.iter().filter(|event| matches!(event, Event::Departure { bytes: 400_000, .. })).count(),
        2 * 3
    );
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Mark { .. })).count(), 4);
}

#[test]
fn a_mistake_is_named_and_loses_nothing() {
    let outcome = Job::c("native_jobs").arg("mistakes").without_launcher().run();
    for words in [
        "nm_launcher_get_rank: the job is not open; call nm_launcher_init",
        "rank 0: nm_session_open: session \"mistakes\" would share its tags",
        "nm_session_connect: `a` is not the name of a port",
        "nm_sr_swait: the request has not been initialised",
        "nm_sr_send_isend: 0x0 is not a gate",
        "a receive with tag 1: a message of 8 bytes was cut",
        "nm_mcast_isend: 99 is not an NM_COLL_TREE_ constant",
    ] {
        outcome.succeeded().reported(words);
    }
}

#[test]
fn the_examples_build_by_pkg_config_and_run() {
    if !has("pkg-config") {
        return;
    }
    let folder = scratch();
    let build = |name: &str| {
        let (source, program) = (repository().join(format!("examples/{name}.c")), folder.path().join(name));
        let line = "cc -Wall -Wextra -Werror \"$0\" -o \"$1\" $(pkg-config --cflags --libs nmad)";
        let job = Job::shell(line).args([&source, &program]).without_launcher();
        passes(job.env("PKG_CONFIG_PATH", tree().join("lib/pkgconfig")));
        Job::new(program)
    };
    build("nm_sr_hello").ranks(3).run().succeeded().printed("rank 0 of 3 got \"hello from rank 2\"");
    build("nm_mpi_cpi").ranks(3).run().succeeded().printed("pi is about 3.1415926536");
    let outcome = build("nm_bench_sendrecv").args(["131072", "3"]).run();
    assert_eq!(outcome.succeeded().stdout.lines().count(), 1 + 19, "{outcome}");
}

/// The functions that the native headers declare, and do not define.
pub fn functions() -> BTreeSet<String> {
    let headers = fs::read_dir(repository().join("abi/include")).unwrap();
    let text: String = headers.map(|header| fs::read_to_string(header.unwrap().path()).unwrap()).collect();
    let is_declaration = |line: &&str| line.starts_with(char::is_lowercase) && !line.starts_with("static ");
    let name = |line: &str| line.split_once('(')?.0.rsplit([' ', '*']).next().map(String::from);
    text.lines().filter(is_declaration).filter_map(name).filter(|name| !name.is_empty()).collect()
}

#[test]
fn each_header_stands_alone() {
    let headers = fs::read_dir(repository().join("abi/include")).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "-xc"]);
    let output = compiler
        .args(headers.map(|it| tree().join("include").join(it.unwrap().file_name())))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
