//! Whole jobs over sockets, on loopback.

use canele_tests::{Job, compile, confined};

use crate::conformance::{Carriage, conform};

fn over(driver: &str, job: Job) -> Job {
    job.env("NMAD_DRIVER", driver)
}

/// Two ranks on each of two nodes, which are both this machine.
fn on_two_nodes(job: Job) -> Job {
    job.ranks(4).on_nodes("a:2,b:2")
}

#[test]
fn mpi_works_over_each_kind_of_socket() {
    for job in [
        over("tcp", Job::c("mpi_point_to_point").ranks(3)),
        over("tcp:interface=::1", Job::c("mpi_datatypes")),
        over("tcp", Job::c("mpi_threads").env("THREADS", "1")),
        over("tcp_posix", Job::c("mpi_collectives").ranks(5).env("NMAD_AUTO_FLUSH", "1")),
        over("local", Job::c("mpi_errors").ranks(3)),
        over("tcp", Job::c("transport").arg("storm").ranks(3)),
    ] {
        job.run().succeeded().quietly();
    }
}

#[test]
fn one_job_uses_shared_memory_within_nodes_and_tcp_between() {
    on_two_nodes(Job::c("mpi_point_to_point")).run().succeeded().quietly();
    on_two_nodes(Job::cuda("mpi_collectives")).run().succeeded().quietly();
    let outcome = on_two_nodes(Job::c("transport").arg("all_pairs")).env("NMAD_DISPLAY_DRIVERS", "1").run();
    assert_eq!(outcome.succeeded().stderr.matches("drivers self, tcp, shm, cma;").count(), 4, "{outcome}");
}

#[test]
fn a_node_has_a_board_unless_the_network_joins_its_ranks_too() {
    let job = || on_two_nodes(Job::c("mpi_boards").arg("only_few_ranks_that_share_memory_have_one"));
    job().run().succeeded().quietly();
    over("tcp", job()).env("BY_NETWORK", "1").run().succeeded().quietly();
}

#[test]
fn a_small_reduction_crosses_the_network_from_one_rank_of_each_node() {
    let outcome = on_two_nodes(Job::c("mpi_collectives").arg("locations")).env("CANELE_EXPLAIN", "1").run();
    let uses_tcp = |rank| {
        let mut lines = outcome.stderr.lines();
        lines.any(|line| line.contains(&format!("rank {rank} sends")) && line.contains("through tcp"))
    };
    assert_eq!([0, 1, 2, 3].map(uses_tcp), [true, false, true, false], "{outcome}");
    outcome.succeeded();
}

#[test]
fn a_tool_reads_the_counters_that_a_driver_keeps() {
    over("local", Job::c("mpi_driver_counters").ranks(2)).run().succeeded().quietly();
}

#[test]
fn a_send_that_is_done_needs_no_later_call() {
    for driver in ["tcp", "local"] {
        over(driver, Job::c("networks").arg("done_means_gone")).run().succeeded().quietly();
    }
}

#[test]
fn a_peer_that_is_busy_is_not_given_up_and_its_sender_sleeps() {
    over("tcp", Job::c("networks").arg("busy")).env("CANELE_TCP_TIMEOUT", "1").run().succeeded().quietly();
}

#[test]
fn a_cut_link_ends_the_job_and_names_the_peer() {
    let job = over("tcp", Job::c("networks").arg("cut")).env("CANELE_TCP_TIMEOUT", "1");
    let Some(job) = confined(job.env("CUT", "ip link set lo down"), "ip link set lo up") else { return };
    for mut running in [job.clone(), job.env("TALKS", "1")].map(Job::start) {
        running.wait().failed().reported("rank 0: lost rank 1 at 127.0.0.1: no answer for 1 s");
    }
}

#[test]
fn a_rank_that_is_killed_is_blamed_and_not_the_peer_that_lost_it() {
    let job = Job::c("networks").arg("cut").env("CUT", "kill -KILL $PPID");
    let job = over("tcp", job).env("LISTENS", "1");
    job.run().exited(128 + 9);
}

#[test]
fn a_driver_that_was_asked_for_and_cannot_work_stops_the_start() {
    let job = || Job::c("transport").arg("all_pairs");
    over("tcp:interface=none0", job()).run().failed().reported("no interface that is up matches none0");
    over("shm", on_two_nodes(job())).run().failed().reported("NMAD_DRIVER=shm cannot join several machines");
}

#[test]
fn control_works_on_one_node_and_across_nodes() {
    let job = over("control", Job::c("mpi_point_to_point").ranks(3));
    job.clone().run().succeeded().quietly();
    on_two_nodes(job).run().succeeded().quietly();
}

/// With three ranks, two share a node.
#[test]
#[ignore = "it is slow, so .ci/run has a step for it"]
fn control_conforms() {
    conform(Carriage::Stream, |job| over("control", job).on_nodes("a,b"));
}

#[test]
fn control_puts_through_more_calls_than_an_inbox_holds() {
    over("control", Job::c("transport").arg("all_pairs")).ranks(16).run().succeeded().quietly();
}

#[test]
fn control_needs_our_launcher() {
    let job = over("control", Job::c("joining").without_launcher());
    job.run().failed().reported("control cannot be used: only Canelé's mpiexec relays messages");
}

/// A job on two nodes, the second of which runs `prelude` before its ranks.
fn with_odd_node(prelude: &str) -> Job {
    let script = format!("if [ $PMI_RANK -ge 2 ]; then {prelude}; fi; exec \"$0\"");
    on_two_nodes(Job::shell(&script).arg(compile("joining"))).env("NMAD_DISPLAY_DRIVERS", "1")
}

#[test]
fn a_driver_that_was_not_asked_for_gives_way_on_every_node_if_one_cannot_open_it() {
    let lacking = "export CANELE_TCP_INTERFACES=none0";
    for (job, speaker) in
        [(with_odd_node(":").env("CANELE_TCP_INTERFACES", "none0"), 0), (with_odd_node(lacking), 2)]
    {
        let outcome = job.run();
        outcome.succeeded().printed("3 of 4").reported(&format!("rank {speaker}: the job uses control"));
        let count = |text| outcome.stderr.matches(text).count();
        assert_eq!([count("matches none0"), count(", control, ")], [1, 4], "{outcome}");
    }
}

#[test]
fn a_node_that_lacks_the_card_brings_the_job_down_to_tcp() {
    if !crate::ofi::has_library() {
        return;
    }
    let job = with_odd_node("export CANELE_OFI_LIBRARY=libnothing.so").options(["--emulate-network", "cxi"]);
    let outcome = job.run();
    outcome
        .succeeded()
        .printed("3 of 4")
        .reported("rank 2: the whole job uses tcp, since here cxi cannot be used");
    assert_eq!(outcome.stderr.matches(", tcp, ").count(), 4, "{outcome}");
}

#[test]
fn nodes_that_have_no_network_in_common_stop_the_start() {
    let lacking = with_odd_node("export CANELE_TCP_INTERFACES=none0").env("NMAD_DRIVER", "tcp");
    lacking.run().failed().reported("matches none0");
    let unlike = with_odd_node("export NMAD_DRIVER=control").env("NMAD_DRIVER", "tcp");
    let outcome = unlike.run();
    outcome.failed().reported("is control here, but tcp at rank 0; give every rank the same");
    assert!(outcome.stdout.is_empty(), "{outcome}");
}
