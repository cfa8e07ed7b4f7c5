//! Whole jobs over several rails, and the choice of a card.

use canele_tests::{Job, Outcome, tree};

use crate::conformance::{Carriage, conform, gpu_direct, layouts};
use crate::cxi::{assert_drivers, drivers_of, on_cxi};
use crate::ofi;
use crate::verbs::{RING, WRITES, assert_ways};

const LIST: &str = "PADICO_NETSELECTOR_LIST";
const NETWORKS: &str = "PADICO_NETSELECTOR_MULTIRAIL_NETWORKS";

#[test]
#[ignore = "it is long; .ci/run has it"]
fn two_sockets_conform() {
    conform(Carriage::HostDirect, |job| job.env("NMAD_DRIVER", "tcp:interface=127.0.0.1+tcp:interface=lo"));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn a_library_and_a_socket_conform() {
    if ofi::has_library() {
        conform(Carriage::HostDirect, |job| {
            ofi::over("ofi", job).env("NMAD_DRIVER", "ofi:provider=tcp:domain=lo+tcp")
        });
    }
}

#[test]
fn device_memory_goes_by_gpu_direct_only_if_every_rail_takes_it() {
    if ofi::has_library() {
        let over = |driver| move |job| on_cxi(job).env("NMAD_DRIVER", driver);
        layouts(Carriage::GpuDirect, true, over("cxi+cxi"));
        gpu_direct(Carriage::HostDirect, over("cxi+tcp"));
    }
}

#[test]
fn the_selector_joins_the_networks_that_match() {
    if ofi::has_library() {
        let run = |list: &str, patterns: &str| {
            drivers_of(|job| on_cxi(job).env(LIST, list).env(NETWORKS, patterns), "a:1,b:1")
        };
        let outcome = run("multirail,defaults", "");
        outcome.reported("strategy split_balance");
        assert_drivers(outcome, "self, cxi+cxi");
        assert_drivers(run("multirail,defaults", "TCP-l?,CXI-*"), "self, cxi+cxi+tcp");

        let outcome = run("multirail,^cxi,defaults", "TCP-*,CXI-*");
        outcome.reported("no more match TCP-*,CXI-* on every machine; see padico-topo-print");
        assert_drivers(outcome, "self, tcp");
    }
}

#[test]
fn machines_that_differ_use_the_rails_that_all_have() {
    if ofi::has_library() {
        let script = format!(r#"[ $PMI_RANK = 0 ] || export {NETWORKS}=CXI-cxi1,TCP-lo; exec "$@""#);
        let dress = |job| {
            let job = on_cxi(job).env(LIST, "multirail,defaults").env(NETWORKS, "CXI-*,TCP-lo");
            job.options(["sh", "-c", &script, "sh"])
        };
        assert_drivers(drivers_of(dress, "a:1,b:1"), "self, cxi+tcp");
    }
}

/// The words of each line.
fn rows(outcome: &Outcome) -> Vec<Vec<&str>> {
    outcome.succeeded().stdout.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn padico_topo_print_gives_the_names_that_the_patterns_match() {
    let job = Job::tool("padico-topo-print").env("CANELE_TCP_INTERFACES", "lo");
    assert!(rows(&job.clone().run()).contains(&vec!["TCP-lo", "no", "tcp:interface=lo"]));
    assert!(rows(&job.clone().env(NETWORKS, "TCP-*").run()).contains(&vec![
        "TCP-lo",
        "yes",
        "tcp:interface=lo"
    ]));
    if ofi::has_library() {
        let layer = tree().join("lib/canele/emulator/cxi/libfabric.so.1");
        let outcome = job.env("CANELE_OFI_LIBRARY", layer).env("FI_TCP_IFACE", "lo").run();
        assert!(rows(&outcome).contains(&vec!["CXI-cxi1", "yes", "cxi:domain=cxi1"]), "{outcome}");
    }
}

/// How many bytes `rail0` and `rail1` send while `test` runs. A device's traffic to itself is not counted.
fn on_the_wire(test: impl FnOnce()) -> [u64; 2] {
    let sent = |rail| {
        let count = std::fs::read_to_string(format!("/sys/class/net/rail{rail}/statistics/tx_bytes"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let before = [0, 1].map(sent);
    test();
    [0, 1].map(|rail| sent(rail) - before[rail])
}

/// Gives odd ranks the devices in the other order, so that both rails cross the wire, in opposite ways.
fn crossed(job: Job) -> Job {
    let script = r#"NMAD_DRIVER=iblr2:ibv_device=rxe$((PMI_RANK % 2))+iblr2:ibv_device=rxe$((1 - PMI_RANK % 2)) exec "$@""#;
    job.options(["sh", "-c", script, "sh"]).timeout(600)
}

/// 16 MiB from rank 0 to rank 1.
fn long_message() -> Job {
    Job::c("networks").arg("one_long_message").timeout(600)
}

#[test]
#[ignore = "it needs ci/verbs"]
fn both_verbs_devices_conform_at_once() {
    assert_ways(&conform(Carriage::Stream, crossed), RING, &[WRITES]);
}

#[test]
#[ignore = "it needs ci/verbs"]
fn each_of_two_verbs_devices_carries_its_half() {
    let sent = on_the_wire(|| _ = crossed(long_message()).env("NMAD_STRATEGY", "aggreg").run().succeeded());
    assert!(sent.iter().all(|bytes| (7 << 20..12 << 20).contains(bytes)), "{sent:?}");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn the_selector_finds_both_verbs_devices() {
    let outcome = Job::tool("padico-topo-print").run();
    let row = vec!["Infiniband-rxe1-1", "yes", "ibverbs:ibv_device=rxe1:ibv_port=1"];
    assert!(rows(&outcome).contains(&row), "{outcome}");
    let job = long_message().env(LIST, "multirail,^shm,defaults").env("NMAD_DISPLAY_DRIVERS", "1");
    job.run().succeeded().reported("iblr2+iblr2");
}

#[test]
#[ignore = "it needs ci/verbs"]
fn ranks_take_verbs_devices_in_turn_unless_the_policy_names_one() {
    for (policy, crosses) in [("", true), ("last", false)] {
        let job = long_message().env("NMAD_DRIVER", "iblr2").env("PADICO_MULTINIC_POLICY", policy);
        let [from_first, _] = on_the_wire(|| _ = job.run().succeeded());
        assert_eq!(from_first > 16 << 20, crosses, "{policy}: {from_first}");
    }
}
