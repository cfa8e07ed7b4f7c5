//! Whole jobs over the real libibverbs. Those that need a device run in the guest of `ci/verbs`, which has
//! `rxe0` and `rxe1` at the two ends of a wire.

use std::io::Write;
use std::process::Command;

use canele_tests::{Job, Outcome, compile, compile_for_emulator};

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
fn with_loss<T>(test: impl FnOnce() -> T) -> T {
    let _repair = Repair(CLEAR);
    shell(
        "for rail in rail0 rail1; do tc qdisc add dev $rail root netem loss 2% delay 1ms reorder 10%; done",
    );
    let result = test();
    let counts = shell("tc -s qdisc show dev rail0; tc -s qdisc show dev rail1");
    assert!(counts.contains("(dropped ") && !counts.contains("(dropped 0,"), "{counts}");
    result
}

/// A few messages of each kind.
fn small_job() -> Job {
    Job::c("networks").arg("done_means_gone")
}

const RULES: &str = "CANELE_IBVERBS_RULES";

/// The ways in which packets and long transfers travel, by the ends of their counters' names.
const DATAGRAMS: &str = "datagram.packets";
const SHARED_QUEUE: &str = "connection.packets";
pub const RING: &str = "ring.packets";
const LANES: &str = "datagram.in_place";
pub const WRITES: &str = "connection.writes";
const SENDRECVS: &str = "connection.sendrecvs";

/// Checks that most packets went one way, that long transfers went in those, and that nothing went in another.
/// Any traffic may take a lesser channel while its own is being opened.
#[track_caller]
pub fn assert_ways(outcome: &Outcome, of_packets: &str, of_transfers: &[&str]) {
    let count = |way: &str| outcome.total(&format!("nm_drv.ib.{way}"));
    let (channels, packets) = ([DATAGRAMS, SHARED_QUEUE, RING], count(of_packets));
    assert!(2 * packets > channels.map(count).iter().sum(), "{of_packets}: {outcome}");
    let better = channels.into_iter().skip_while(|&way| way != of_packets).skip(1);
    for way in better.chain([WRITES, SENDRECVS]).chain(of_transfers.iter().copied()) {
        assert_eq!(count(way) > 0, of_transfers.contains(&way), "{way}: {outcome}");
    }
}

/// Runs the suite on a pair. One that takes the program's memory has a `policy` for registering it.
fn conform_over(driver: &str, policy: Option<&str>, variables: &[(&str, &str)]) -> Outcome {
    let carriage = if policy.is_some() { Carriage::HostDirect } else { Carriage::Stream };
    let policy = policy.map(|policy| ("NMAD_RCACHE_POLICY", policy));
    let outcome = conform(carriage, |job| {
        variables.iter().chain(&policy).fold(over(driver, job), |job, (name, value)| job.env(name, value))
    });
    let is_cached = policy.is_some_and(|(_, policy)| policy != "nocache");
    assert_eq!(outcome.total("nm_rcache.hits") > 0, is_cached, "{outcome}");
    outcome
}

macro_rules! conforms {
    ($($driver:ident: $policy:expr, $packets:ident, $transfers:expr;)*) => {
        mod conforms {
            use super::*;
            $(#[test]
            #[ignore = "it needs ci/verbs"]
            fn $driver() {
                assert_ways(&conform_over(stringify!($driver), $policy, &[]), $packets, &$transfers);
            })*
        }
    };
}

conforms! {
    iblr2: None, RING, [WRITES];
    ibsrq: None, SHARED_QUEUE, [WRITES];
    ibcopy: None, RING, [WRITES];
    ibrcache: Some("userfaultfd"), RING, [WRITES];
    ibsrqrcache: Some("pukabi"), SHARED_QUEUE, [WRITES];
    ibcopyrcache: Some("nocache"), RING, [WRITES];
    ibsendrecv: Some("pukabi"), RING, [WRITES, SENDRECVS];
}

#[test]
#[ignore = "it needs ci/verbs"]
fn the_shared_queue_conforms_with_sendrecv() {
    let list = [("PADICO_NETSELECTOR_LIST", "ibsrq,ibsendrecv,defaults")];
    assert_ways(&conform_over("ib", Some("userfaultfd"), &list), SHARED_QUEUE, &[WRITES, SENDRECVS]);
}

#[test]
#[ignore = "it needs ci/verbs"]
fn datagrams_conform() {
    assert_ways(&conform_over("ibsrq", None, &[(RULES, "datagram")]), DATAGRAMS, &[LANES]);
}

/// Dense host data goes with no copy, and the rest through the blocks of lr2.
#[test]
#[ignore = "it needs ci/verbs"]
fn datagrams_conform_with_loss() {
    let outcome = with_loss(|| conform_over("ibsrqrcache", Some("userfaultfd"), &[(RULES, "datagram")]));
    assert_ways(&outcome, DATAGRAMS, &[LANES]);
    let repairs = ["nm_drv.ib.datagram.repeats", "nm_drv.ib.datagram.missed"];
    assert!(repairs.iter().all(|counter| outcome.total(counter) > 0), "{outcome}");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn lr2_conforms_with_loss() {
    // Each loss at the end of a burst costs one timeout.
    let outcome = with_loss(|| conform_over("iblr2", None, &[("CANELE_IBVERBS_TIMEOUT", "12")]));
    assert_ways(&outcome, RING, &[WRITES]);
}

/// Prints the table of `docs/channels.md`.
#[test]
#[ignore = "it needs ci/verbs"]
fn only_connections_and_rings_cost_more_with_more_peers() {
    let bench = std::env::var_os("CHANNELS_BENCH").expect("ci/verbs names the bench");
    let mut table = String::from("\n| Rules | Peers | Queue pairs | Pinned | Heap | Mapped | Total |\n");
    let [datagram, connection, ring] = ["datagram", "connection", "ring"].map(|rules| {
        let [few, _, many] = [1, 4, 8].map(|peers| {
            let job = Job::new(&bench).arg("job").ranks(peers + 1).env("NMAD_GPU_SUPPORT", "0");
            let outcome = over("ibsrq", job).env(RULES, rules).run();
            let row = outcome.succeeded().stdout.lines().last().expect("a row");
            table += &format!("| `{rules}` {row}\n");
            row.split(' ').filter_map(|word| word.parse().ok()).collect::<Vec<f64>>()
        });
        // What seven more peers cost, in queue pairs and in pinned megabytes.
        (many[1] - few[1], many[2] - few[2])
    });
    // Unlike `eprint!`, this is shown for a test that passes.
    std::io::stderr().write_all(table.as_bytes()).unwrap();
    assert!(datagram.0 <= 1.0 && connection.0 == 7.0 && ring.0 == 7.0);
    assert!(datagram.1 < 0.5 && connection.1 < 1.5 && ring.1 > 1.5);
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
    let outcome = pinning(8 << 20, over("iblr2", small_job())).run();
    outcome.failed().reported("cannot pin 5 MiB of Canelé's own buffers; make `ulimit -l` unlimited");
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
fn many_peers_share_the_blocks_that_can_be_pinned() {
    let job = Job::c("transport").arg("all_pairs").ranks(4).profiled();
    let outcome = pinning(14 << 20, over("iblr2", job)).run();
    assert!(outcome.succeeded().total("nm_core.refusals") > 0, "{outcome}");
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
fn a_port_that_goes_down_under_datagrams_is_named_with_its_cure() {
    let _repair = Repair("ip link set rail0 up; sleep 2");
    let job = over("ibsrq", Job::c("networks").arg("cut")).env("CUT", "ip link set rail0 down");
    let outcome = job.env(RULES, "datagram").env("CANELE_TCP_TIMEOUT", "4").run();
    outcome.failed().reported("port 1 of rxe0 is down; check its cable");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn an_exhausted_retry_count_names_the_peer_and_the_cure() {
    let _repair = Repair(CLEAR);
    let job = over("ibsrq", Job::c("networks").arg("cut")).env("TALKS", "1");
    let job =
        job.env("CUT", "tc qdisc add dev rail0 root netem loss 100%").env("CANELE_IBVERBS_RETRIES", "6");
    let outcome = job.env(RULES, "connection").env("CANELE_IBVERBS_TIMEOUT", "14").run();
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
    // Linux's default lets the driver open, but leaves no room for the blocks of lr2.
    for kibibytes in [64, 8 << 10] {
        let outcome = pinning(kibibytes << 10, job.clone()).run();
        outcome.succeeded().reported("InfiniBand is not used").reported("tcp");
        outcome.reported(&format!("`ulimit -l` is {kibibytes} KiB"));
    }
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
