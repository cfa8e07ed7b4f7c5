//! Whole jobs over the real libibverbs. Those that need a device run in the guest of `ci/verbs`, which has
//! `rxe0` and `rxe1` at the two ends of a wire.

use std::process::Command;

use canele_tests::{Job, compile, compile_for_emulator};

use crate::conformance::{Carriage, conform, layouts};
use crate::nodes::Site;

/// Gives even ranks `rxe0` and odd ones `rxe1`, so that their traffic crosses the wire.
pub fn over(driver: &str, job: Job) -> Job {
    let script = r#"NMAD_DRIVER=$NMAD_DRIVER:ibv_device=rxe$((PMI_RANK % 2)) exec "$@""#;
    job.env("NMAD_DRIVER", driver).options(["sh", "-c", script, "sh"]).timeout(600)
}

fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().expect("a shell");
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Runs a script when it is dropped, to leave the wire as it was.
struct Repair(&'static str);

impl Drop for Repair {
    fn drop(&mut self) {
        let _ = Command::new("sh").args(["-c", self.0]).output();
    }
}

const CLEAR: &str = "for rail in rail0 rail1; do tc qdisc del dev $rail root; done";

/// Runs `test` while the wire loses 2% of its packets each way, and reorders others.
fn with_loss(test: impl FnOnce()) {
    let _repair = Repair(CLEAR);
    shell(
        "for rail in rail0 rail1; do tc qdisc add dev $rail root netem loss 2% delay 1ms reorder 10%; done",
    );
    test();
    let counts = shell("tc -s qdisc show dev rail0; tc -s qdisc show dev rail1");
    assert!(counts.contains("(dropped ") && !counts.contains("(dropped 0,"), "{counts}");
}

fn by_datagrams(driver: &str, job: Job) -> Job {
    over(driver, job).env("CANELE_IBVERBS_RULES", "datagram")
}

/// A few messages of each kind.
fn small_job() -> Job {
    Job::c("networks").arg("done_means_gone")
}

macro_rules! conforms {
    ($($driver:ident: $carriage:ident,)*) => {
        mod conforms {
            use super::*;
            $(#[test]
            #[ignore = "it needs ci/verbs"]
            fn $driver() {
                conform(Carriage::$carriage, |job| over(stringify!($driver), job));
            })*
        }
    };
}

conforms! {
    iblr2: Stream,
    ibsrq: Stream,
    ibcopy: Stream,
    ibrcache: HostDirect,
    ibsrqrcache: HostDirect,
    ibcopyrcache: HostDirect,
    ibsendrecv: HostDirect,
}

#[test]
#[ignore = "it needs ci/verbs"]
fn datagrams_conform() {
    conform(Carriage::HostDirect, |job| by_datagrams("ibsrqrcache", job));
}

#[test]
#[ignore = "it needs ci/verbs"]
fn datagrams_conform_with_loss() {
    with_loss(|| conform(Carriage::Stream, |job| by_datagrams("ibsrq", job)));
}

#[test]
#[ignore = "it needs ci/verbs"]
fn lr2_conforms_with_loss() {
    // Each loss at the end of a burst costs one timeout.
    with_loss(|| conform(Carriage::Stream, |job| over("iblr2", job).env("CANELE_IBVERBS_TIMEOUT", "12")));
}

#[test]
#[ignore = "it needs ci/verbs"]
fn the_demo_runs_on_lr2() {
    let job = Job::tool("canele").args(["demo", "-n", "2"]).env("CANELE_CUDA_LIBRARY", "libnothing.so");
    let outcome = job.env("NMAD_DRIVER", "iblr2").env("NMAD_DISPLAY_DRIVERS", "1").timeout(600).run();
    outcome.succeeded().printed("cells equal one process's answer").reported("iblr2");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn checksums_padding_sleep_and_early_connections_change_no_byte() {
    layouts(Carriage::HostDirect, false, |job| {
        let job = over("ibsendrecv", job).env("NMAD_IBVERBS_CHECKSUM", "1").env("NMAD_IBVERBS_ALIGN", "256");
        job.env("NMAD_IBVERBS_MEMALIGN", "2M").env("NMAD_IBVERBS_LAZY_CONNECT", "0")
    });
    let job = over("ibsrq", Job::c("networks").arg("busy")).env("NMAD_IBVERBS_COMP_CHANNEL", "1");
    assert!(job.profiled().run().succeeded().counter(0, "nm_core.sleeps") > 0);
}

/// With no right to pin more than `bytes`.
fn pinning(bytes: usize, job: Job) -> Job {
    let limit = format!("--memlock={bytes}");
    job.under(["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock", "prlimit", &limit])
}

#[test]
#[ignore = "it needs ci/verbs"]
fn a_low_limit_on_pinned_memory_is_named_with_its_cure() {
    let outcome = pinning(64 << 10, over("ibverbs", small_job())).run();
    outcome.failed().reported("`ulimit -l` is 64 KiB; it should be unlimited");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn memory_that_cannot_be_pinned_goes_by_lr2() {
    let job = Job::c("networks").arg("one_long_message").profiled();
    let outcome = pinning(20 << 20, over("ibrcache", job)).run();
    assert!(
        outcome.succeeded().total("nm_core.refusals") > 0 && outcome.total("nm_core.copy_blocks") > 0,
        "{outcome}"
    );
}

#[test]
#[ignore = "it needs ci/verbs"]
fn a_wrong_device_port_or_gid_is_named_with_its_cure() {
    for (attributes, reason) in [
        ("ibv_device=mlx5_9", "there is no device mlx5_9; set ibv_device to one of rxe0, rxe1"),
        ("ibv_device=rxe1:ibv_port=2", "rxe1 has no port 2; set ibv_port from 1 to 1"),
        ("ibv_device=rxe0:ibv_gid_index=9", "port 1 of rxe0 has no GID 9; unset ibv_gid_index"),
    ] {
        small_job().env("NMAD_DRIVER", format!("ib:{attributes}")).run().failed().reported(reason);
    }
}

#[test]
#[ignore = "it needs ci/verbs"]
fn a_port_that_is_down_is_named_with_its_cure() {
    let _repair = Repair("ip link set rail0 up; sleep 2");
    shell("ip link set rail0 down; sleep 1");
    let outcome = small_job().env("NMAD_DRIVER", "ib:ibv_device=rxe0").run();
    outcome.failed().reported("port 1 of rxe0 is down; check its cable, and bring its network interface up");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn an_exhausted_retry_count_names_the_peer_and_the_cure() {
    let _repair = Repair(CLEAR);
    let job = over("ibsrq", Job::c("networks").arg("cut")).env("TALKS", "1");
    let job =
        job.env("CUT", "tc qdisc add dev rail0 root netem loss 100%").env("CANELE_IBVERBS_RETRIES", "6");
    let outcome = job.env("CANELE_IBVERBS_RULES", "connection").env("CANELE_IBVERBS_TIMEOUT", "14").run();
    outcome.failed().reported("rank 1 cannot be reached by ibsrq: the retry count of rxe0:1 is exhausted");
    outcome.reported("raise CANELE_IBVERBS_TIMEOUT");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn two_nodes_choose_it_unasked_and_say_why_if_they_cannot() {
    let site = Site::new();
    let job =
        site.with_shell(small_job().options(["-H", "a,b"])).env("NMAD_DISPLAY_DRIVERS", "1").timeout(600);
    job.clone().run().succeeded().reported("iblr2");
    job.clone()
        .env("PADICO_NETSELECTOR_LIST", "ibsrq,ibrcache,defaults")
        .run()
        .succeeded()
        .reported("ibsrqrcache");
    let outcome = pinning(64 << 10, job).run();
    outcome.succeeded().reported("InfiniBand is not used").reported("`ulimit -l` is 64 KiB").reported("tcp");
}

#[test]
fn a_missing_library_or_a_port_that_is_no_number_is_named_with_its_cure() {
    let outcome = small_job().env("NMAD_DRIVER", "iblr2").env("CANELE_VERBS_LIBRARY", "libnothing.so").run();
    outcome.failed().reported("libnothing.so").reported("install rdma-core, or set CANELE_VERBS_LIBRARY");
    let outcome = small_job().env("NMAD_DRIVER", "ib:ibv_port=first").run();
    outcome.failed().reported("ibv_port=first is not allowed; set it to a number under 256");
}

/// A compiler is slow in the guest, so `ci/verbs` runs this before it boots one.
#[test]
#[ignore = "it needs ci/verbs"]
fn programs_are_built() {
    let programs = ["transport", "mpi_point_to_point", "mpi_errors", "networks", "rcache"].map(compile);
    assert!(programs.into_iter().chain([compile_for_emulator("gpu_direct")]).all(|program| program.exists()));
}
