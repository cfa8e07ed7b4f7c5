//! Whole jobs on platforms that SimGrid simulates.

use std::fs;
use std::sync::LazyLock;

use canele_tests::{Job, Outcome, compile, scratch, skip};
use rustix::process::Signal;

fn has_simgrid() -> bool {
    static IS_MISSING: LazyLock<bool> =
        LazyLock::new(|| Job::tool("nm_simgrid_run").arg("true").run().stderr.contains("cannot use SimGrid"));
    if *IS_MISSING {
        skip("SimGrid");
    }
    !*IS_MISSING
}

fn simulate(options: &str, program: &str, arguments: &str) -> Job {
    let job = Job::tool("nm_simgrid_run").args(options.split_whitespace());
    job.arg(compile(program)).args(arguments.split_whitespace())
}

fn run(options: &str, arguments: &str) -> Outcome {
    simulate(options, "simulation", arguments).run()
}

/// The same, on a platform file with these contents.
fn run_on(platform: &str, options: &str, arguments: &str) -> Outcome {
    let directory = scratch();
    let file = directory.path().join("platform.xml");
    let prologue = r#"<?xml version="1.0"?><!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">"#;
    let zone = format!(r#"<zone id="zone" routing="Full">{platform}</zone>"#);
    fs::write(&file, format!(r#"{prologue}<platform version="4.1">{zone}</platform>"#)).unwrap();
    run(&format!("--platform {} {options}", file.display()), arguments)
}

const HOSTS: &str = r#"<host id="near" speed="1Gf"/><host id="far" speed="4Gf"/>"#;

/// Two hosts with two links between them: 3 ms in all, and 20 MB/s at the narrowest.
fn two_hops() -> String {
    format!(
        r#"{HOSTS}<link id="wide" bandwidth="1GBps" latency="1ms"/><link id="narrow" bandwidth="20MBps" latency="2ms"/>
           <route src="near" dst="far"><link_ctn id="wide"/><link_ctn id="narrow"/></route>"#
    )
}

/// Asserts that the job printed these times, to within a `share` of each.
#[track_caller]
fn took(outcome: &Outcome, expected: &[f64], share: f64) {
    let times: Vec<f64> =
        outcome.succeeded().quietly().stdout.lines().map(|line| line.parse().unwrap()).collect();
    let are_near = times.iter().zip(expected).all(|(time, expected)| (time / expected - 1.0).abs() <= share);
    assert!(times.len() == expected.len() && are_near, "the times should be {expected:?}: {outcome}");
}

#[test]
fn a_ping_pong_follows_the_latency_and_the_bandwidth() {
    const PROGRAM: &str = "ping_pong 8 10000 4000000";
    // A long message is offered and asked for first. So it crosses three times.
    let model = |latency: f64, rate: f64| {
        [latency + 24.0 / rate, latency + 10_016.0 / rate, 3.0 * latency + 4e6 / rate]
    };
    if has_simgrid() {
        took(&run("--latency 2us --bandwidth 100Gbps", PROGRAM), &model(2e-6, 12.5e9), 0.01);
        took(&run("--latency 50us --bandwidth 1Gbps", PROGRAM), &model(50e-6, 125e6), 0.01);
        took(&run("--latency 40ms --bandwidth 10GBps", "ping_pong 8 10000"), &model(40e-3, 10e9)[..2], 0.01);
        took(&run_on(&two_hops(), "", PROGRAM), &model(3e-3, 20e6), 0.01);
    }
}

#[test]
fn a_native_program_runs_and_measures_simulated_time() {
    if has_simgrid() {
        let hello = simulate("-n 3", "examples/nm_sr_hello", "").run();
        hello.succeeded().printed(r#"rank 0 of 3 got "hello from rank 2""#);
        let bench = simulate("--latency 25us", "examples/nm_bench_sendrecv", "1 3").run();
        let medians =
            bench.succeeded().stdout.lines().skip(1).filter_map(|line| line.split_whitespace().nth(2));
        let medians: Vec<f64> = medians.map(|median| median.parse().unwrap()).collect();
        assert!(medians.len() == 2 && medians.iter().all(|median| (25.0..25.2).contains(median)), "{bench}");
    }
}

#[test]
fn messages_share_the_link_that_they_have_in_common() {
    if has_simgrid() {
        took(&run("-n 5 --bandwidth 1GBps", "funnel 1000000"), &[4e-3], 0.01);
    }
}

#[test]
fn a_loop_that_polls_or_reads_the_clock_ends_on_time() {
    if has_simgrid() {
        took(&run("--latency 100us", "polls"), &[1.1e-3, 2.1e-3, 4e-3], 0.002);
    }
}

#[test]
fn computation_counts_only_on_request() {
    if has_simgrid() {
        took(&run("-n 1", "compute"), &[10e-9], 0.2);
        took(&run("-n 1 --compute on --speed 7Gf", "compute"), &[20e-3], 0.25);
        took(&run_on(&two_hops(), "-H far --compute 2Gf", "compute"), &[10e-3], 0.25);
        took(&run_on(&two_hops(), "-H far:2 --compute on", "compute"), &[40e-3], 0.25);
        run("-n 1 --compute on --patience 500", "work_and_poll").succeeded().quietly();
    }
}

#[test]
fn the_clocks_and_sleeps_of_the_program_and_its_libraries_are_simulated() {
    if has_simgrid() {
        took(&run("--latency 1s", "clocks"), &[61.0; 3], 1e-6);
        let directory = scratch();
        let library = directory.path().join("libnap.so.1");
        let compiler =
            Job::new("cc").without_launcher().args(["-shared", "-fPIC", "-xc", "-", "-o"]).arg(&library);
        compiler.stdin("#include <unistd.h>\nvoid nap(void) { usleep(2000); }").run().succeeded();
        for (options, time) in
            [("", 1e-3), ("-lib nap", 3e-3), ("-lib /a/libnap.so", 3e-3), ("--clock real", 1e-8)]
        {
            took(&simulate(options, "simulation", "nap_in").arg(&library).run(), &[time], 0.01);
        }
    }
}

#[test]
fn no_barrier_or_window_bypasses_the_network() {
    if has_simgrid() {
        took(&run("--latency 1ms", "shortcuts"), &[1e-3, 2e-3], 0.01);
        // Within a host, the generated cluster has 200 ns.
        took(&run("-n 2 -ppn 2", "shortcuts"), &[200e-9, 400e-9], 0.1);
    }
}

#[test]
fn a_trace_has_the_simulated_hosts_and_times() {
    if has_simgrid() {
        let directory = scratch();
        let file = directory.path().join("job.paje");
        let job = simulate("--latency 7s", "simulation", "ping_pong 8").env("NMAD_TRACE", "all");
        job.env("CANELE_TRACE_FILE", &file).run().succeeded().printed("7.0000000");
        let trace = fs::read_to_string(file).unwrap();
        assert!(trace.contains("node-1") && trace.contains(" 14.0000000"), "{trace}");
    }
}

#[test]
fn every_run_gives_the_same_order_and_times() {
    if has_simgrid() {
        let [first, second] = [(); 2].map(|()| run("-n 7 -ppn 2", "race").succeeded().stdout.clone());
        assert_eq!((first.lines().count(), &first), (18, &second));
    }
}

#[test]
fn each_rank_has_its_host_and_its_own_globals() {
    if has_simgrid() {
        let outcome = run("-np 2x2 -lib libm.so.6", "hosts");
        let expected = ["0 on node-0 has 1", "1 on node-0 has 1", "2 on node-1 has 1", "3 on node-1 has 1"];
        assert_eq!(outcome.succeeded().sorted_lines(), expected);
        let outcome = run_on(&two_hops(), "-n 3 -H near,far", "hosts");
        assert_eq!(
            outcome.succeeded().sorted_lines(),
            ["0 on near has 1", "1 on far has 1", "2 on near has 1"]
        );
    }
}

#[test]
fn a_deadlock_is_reported_with_who_waits_for_whom() {
    if has_simgrid() {
        run("-n 4", "deadlock")
            .exited(1)
            .reported("rank 0 waits for rank 1: a send of 4 bytes with tag 5")
            .reported("rank 1 waits for rank 0: a receive of up to 4 bytes with tag 6")
            .reported(" for a collective")
            .reported("rank 3 waits for rank 2: a receive of up to 0 bytes for finalizing");
        run("--patience 500", "deadlock polled")
            .exited(1)
            .reported("for 500 polls")
            .reported("rank 1 polls for");
    }
}

#[test]
fn a_thread_that_has_yet_to_send_is_no_deadlock() {
    if has_simgrid() {
        run("", "threads").succeeded().quietly();
    }
}

#[test]
fn a_job_ends_as_under_mpiexec() {
    if has_simgrid() {
        for (how, status) in [("abort", 7), ("crash", 137), ("exit", 3), ("return", 5)] {
            let mut job = simulate("-n 3", "simulation", &format!("end {how}")).start();
            let real = Job::c("simulation").ranks(3).args(["end", how]).run();
            assert_eq!(job.wait().exited(status).stderr, real.exited(status).stderr);
            job.wait_until_gone();
        }
        run("", "end spawn").failed().reported("can neither spawn nor connect");
    }
}

#[test]
fn nothing_outlives_a_launcher_that_is_killed() {
    if has_simgrid() {
        let mut job = simulate("-v --patience 9999999999", "simulation", "deadlock polled").start();
        job.reports(2);
        job.signal(Signal::KILL);
        job.wait_until_gone();
    }
}

#[test]
fn what_cannot_be_simulated_is_refused_with_the_cause() {
    let hosts = |options| simulate(options, "simulation", "hosts");
    hosts("").env("CANELE_SIMGRID_LIBRARY", "libnone.so").run().exited(1).reported("install it");
    hosts("--platform none.xml").run().exited(2).reported("cannot read the platform none.xml");
    hosts("-DNMAD_GPU_SUPPORT=1").run().exited(2).reported("are not simulated");
    Job::tool("nm_simgrid_run").arg("-h").run().succeeded().printed("-lib LIBRARY");
    if has_simgrid() {
        let bad = run_on(r#"<host id="a" speed="1Gz"/>"#, "", "hosts");
        bad.exited(2).reported("platform.xml:1: unknown unit: Gz").reported("SimGrid refuses the platform");
        run_on("", "", "hosts").exited(1).reported("the platform has no host");
        run_on(HOSTS, "-H away", "hosts").exited(2).reported("no host away; its hosts go from far to near");
        run_on(HOSTS, "", "hosts").exited(1).reported("every two hosts need a route");
    }
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn a_broadcast_reaches_512_simulated_ranks() {
    if has_simgrid() {
        let outcome = run("-n 512 --latency 1ms", "broadcast 8");
        let hops = outcome.succeeded().stdout.trim().parse::<f64>().unwrap() / 1e-3;
        assert!((2.0..9.1).contains(&hops), "a tree should be 2 to 9 deep: {outcome}");
    }
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn the_chapters_of_mpi_pass_on_simulated_ranks() {
    if has_simgrid() {
        let directory = scratch();
        simulate(&format!("-n 3 -wdir {}", directory.path().display()), "mpi_files", "").run().succeeded();
        for chapter in ["point_to_point", "requests", "collectives", "partitioned", "datatypes"] {
            simulate("-n 4 -ppn 2", &format!("mpi_{chapter}"), "").run().succeeded();
        }
    }
}
