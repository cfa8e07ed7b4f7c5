//! Whole jobs over the real libfabric, by its provider `tcp` on loopback. `ci/ofi` names other libraries and
//! providers.

use std::env;
use std::path::Path;

use canele_tests::{Job, confined, skip};

use crate::conformance::{Carriage, conform, gpu_direct};

pub fn with_library(job: Job) -> Job {
    let job = job.env("FI_TCP_IFACE", "lo").env("CANELE_TCP_INTERFACES", "lo");
    job.env("CANELE_OFI_LIBRARY", env::var_os("TEST_OFI_LIBRARY").unwrap_or_default())
}

pub fn over(driver: &str, job: Job) -> Job {
    let attributes = env::var("TEST_OFI_ATTRIBUTES").unwrap_or("provider=tcp:domain=lo".into());
    with_library(job).env("NMAD_DRIVER", format!("{driver}:{attributes}"))
}

pub fn has_library() -> bool {
    let outcome = over("ofi", all_pairs().ranks(1)).run();
    let is_missing = outcome.stderr.contains("install libfabric");
    if is_missing {
        skip("libfabric");
    }
    !is_missing
}

fn all_pairs() -> Job {
    Job::c("transport").arg("all_pairs")
}

/// Rank 0 runs `command` once both have met.
fn cut(command: &str) -> Job {
    Job::c("networks").arg("cut").env("CUT", command)
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn rdm_conforms() {
    if has_library() {
        conform(Carriage::HostDirect, |job| over("ofi", job));
    }
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn msg_conforms() {
    if has_library() {
        conform(Carriage::HostDirect, |job| over("ofi_msg", job));
    }
}

/// With four receives, `ofi_rxm` answers every other message with credit: in some of these jobs, the last.
#[test]
#[ignore = "only verbs has such credit; ci/ofi has it"]
fn a_job_ends_cleanly_though_its_last_message_earns_credit() {
    for count in ["1", "2", "3", "4"] {
        let job = over("ofi", Job::c("transport").args(["allreduces", count]));
        job.env("FI_OFI_RXM_MSG_RX_SIZE", "4").env("FI_OFI_RXM_MSG_TX_SIZE", "16").run().succeeded();
    }
}

/// A packaged libfabric has no CUDA, yet its provider `shm` grants `FI_HMEM`.
#[test]
fn device_memory_is_staged_where_a_provider_offers_to_take_it_and_then_refuses() {
    if has_library() {
        gpu_direct(Carriage::HostDirect, |job| {
            with_library(job).env("NMAD_DRIVER", "ofi:provider=shm").env("TEST_BRIEF", "1")
        });
    }
}

#[test]
fn with_nothing_set_libfabric_is_not_loaded_and_no_other_provider_stands_in_for_cxi() {
    if !has_library() {
        return;
    }
    if Path::new("/sys/class/cxi").exists() {
        return skip("a machine without Slingshot");
    }
    let job = all_pairs().on_nodes("a:1,b:1");
    let job = job.env("NMAD_DISPLAY_DRIVERS", "1").env("LD_DEBUG", "files").env("FI_TCP_IFACE", "lo");
    // The library's usual name is no request for it.
    for (library, is_loaded) in [("libfabric.so.1", false), ("libfabric.so", true)] {
        let outcome = job.clone().env("CANELE_OFI_LIBRARY", library).run();
        assert_eq!(outcome.succeeded().stderr.matches("drivers self, tcp;").count(), 2, "{outcome}");
        assert_eq!(outcome.stderr.contains("file=libfabric"), is_loaded, "{outcome}");
    }
}

#[test]
fn a_driver_that_cannot_work_stops_the_start_and_says_why() {
    if !has_library() {
        return;
    }
    let asking = |driver| with_library(all_pairs()).env("NMAD_DRIVER", driver);
    for (job, reason) in [
        (asking("ofi").env("CANELE_OFI_LIBRARY", "libnothing.so"), "libnothing.so cannot be loaded"),
        (asking("ofi").env("CANELE_OFI_LIBRARY", "libc.so.6"), "it has no function fi_getinfo"),
        (asking("ofi_rdm:provider=none"), "no tagged RDM endpoint of the provider none"),
        (
            asking("ofi_msg").env("FI_PROVIDER", "shm"),
            "no MSG endpoint with shared receives under FI_PROVIDER=shm",
        ),
        (asking("ofi:provider=tcp:domain=none0"), "offers no domain none0; it has lo"),
        (asking("ofi:mr_mode=raw"), "mr_mode=raw is not known"),
        (asking("cxi").env("FI_PROVIDER", "tcp"), "of the provider cxi under FI_PROVIDER=tcp"),
    ] {
        job.run().failed().reported(reason);
    }
}

#[test]
fn loading_leaves_the_program_its_signals() {
    if !has_library() {
        return;
    }
    let job = cut("grep SigCgt /proc/$PPID/status; kill -TERM $PPID").env("LISTENS", "1");
    let [ours, theirs] = [job.clone().env("NMAD_DRIVER", "tcp"), over("ofi", job)].map(|job| {
        let outcome = job.run();
        let caught = outcome.exited(128 + 15).stdout.trim().strip_prefix("SigCgt:\t").map(String::from);
        // Those from 32 on are the C library's, once there is a thread.
        u64::from_str_radix(&caught.expect("a mask"), 16).unwrap() & 0x7fff_ffff
    });
    assert_eq!(ours, theirs);
}

#[test]
fn a_busy_peer_is_waited_for_asleep_and_a_cut_link_ends_the_job() {
    if !has_library() {
        return;
    }
    let impatient = |driver, job| over(driver, job).env("CANELE_TCP_TIMEOUT", "2");
    let Some(cut) = confined(cut("ip link set lo down"), "ip link set lo up") else { return };
    let busy = Job::c("networks").arg("busy");
    let jobs =
        ["ofi", "ofi_msg"].map(|driver| [&busy, &cut].map(|job| impatient(driver, job.clone()).start()));
    for [mut busy, mut cut] in jobs {
        busy.wait().succeeded().quietly();
        cut.wait().failed().reported("cannot be reached by ofi").reported("no answer for 2 s");
    }
}
