//! Whole jobs over UCX, on loopback and in shared memory.

use std::sync::LazyLock;

use canele_tests::{Job, confined, skip};

use crate::conformance::{Carriage, conform};

/// `TEST_UCX_LIBRARY` names another build than the system's.
pub fn over(transport: &str, job: Job) -> Job {
    let library = std::env::var("TEST_UCX_LIBRARY").unwrap_or("libucp.so.0".into());
    let job = job.env("NMAD_DRIVER", "ucx").env("CANELE_UCX_LIBRARY", library);
    job.env("UCX_TLS", transport).env("UCX_NET_DEVICES", "lo")
}

pub fn has_ucx() -> bool {
    static IS_MISSING: LazyLock<bool> =
        LazyLock::new(|| over("tcp", Job::tool("canele").arg("info")).run().stdout.contains("install UCX"));
    if *IS_MISSING {
        skip("UCX");
    }
    !*IS_MISSING
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn ucx_conforms_over_tcp() {
    if has_ucx() {
        conform(Carriage::HostDirect, |job| over("tcp", job));
    }
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn ucx_conforms_over_shared_memory() {
    if has_ucx() {
        conform(Carriage::HostDirect, |job| over("posix", job));
    }
}

#[test]
fn a_peer_that_is_busy_is_not_given_up_and_its_sender_sleeps() {
    if has_ucx() {
        over("tcp", Job::c("networks").arg("busy"))
            .env("CANELE_TCP_TIMEOUT", "2")
            .run()
            .succeeded()
            .quietly();
    }
}

#[test]
fn a_cut_link_ends_the_job_and_names_the_peer() {
    let job = over("tcp", Job::c("networks").arg("cut")).env("CANELE_TCP_TIMEOUT", "1");
    if has_ucx()
        && let Some(job) = confined(job.env("CUT", "ip link set lo down"), "ip link set lo up")
    {
        job.run().failed().reported("rank 0: rank 1 cannot be reached by ucx: no answer for 1 s");
    }
}

/// With UCX's handlers, `SIGHUP` would be ignored and a fault would print a backtrace.
#[test]
fn the_program_keeps_its_signals() {
    for (name, number) in [("HUP", 1), ("FPE", 8)] {
        let job = Job::c("networks").arg("cut").env("CUT", format!("kill -{name} $PPID"));
        if has_ucx() {
            let outcome = over("tcp", job).run();
            assert!(!outcome.exited(128 + number).stderr.contains("Caught signal"), "{outcome}");
        }
    }
}

#[test]
fn it_is_used_only_on_request_and_says_why_it_cannot_be() {
    let job = || Job::c("transport").arg("all_pairs");
    let nodes = job().on_nodes("a,b").env("PADICO_NETSELECTOR_LIST", "^tcp_epoll,^tcp,^control,defaults");
    let outcome = nodes.env("LD_DEBUG", "files").run();
    assert!(!outcome.failed().stderr.contains("libucp"), "{outcome}");
    let missing = over("tcp", job()).env("CANELE_UCX_LIBRARY", "libnothing.so");
    missing.run().failed().reported("ucx cannot be used: libnothing.so");
    if has_ucx() {
        over("tcp", job()).env("NMAD_DRIVER", "ucx:tls=none").run().failed().reported("UCX cannot start");
    }
}
