//! Whole jobs over an installed Portals, where there is one, and the detection of BXI cards.

use std::io::Write;
use std::sync::LazyLock;

use canele_tests::{Job, confined};

use crate::conformance::{Carriage, conform};

/// The variable is that of Sandia's implementation.
fn over_portals(job: Job) -> Job {
    let interface = std::env::var("PTL_IFACE_NAME").unwrap_or("lo".into());
    job.env("NMAD_DRIVER", "portals4").env("PTL_IFACE_NAME", interface)
}

/// No registry has the library, so even CI goes without.
fn has_portals() -> bool {
    static IS_MISSING: LazyLock<bool> = LazyLock::new(|| {
        over_portals(Job::tool("canele").arg("info")).run().stdout.contains("install Portals4")
    });
    if *IS_MISSING {
        let test = std::thread::current();
        let name = test.name().unwrap_or("a test");
        let _ = writeln!(std::io::stderr(), "{name} is skipped: it needs Portals4; see PORTALS4_DIR");
    }
    !*IS_MISSING
}

#[test]
fn portals4_conforms() {
    if has_portals() {
        conform(Carriage::HostDirect, over_portals);
    }
}

#[test]
fn a_cut_link_ends_the_job_and_names_the_peer() {
    let job = over_portals(Job::c("networks").arg("cut")).env("CANELE_TCP_TIMEOUT", "1");
    if has_portals()
        && let Some(job) = confined(job.env("CUT", "ip link set lo down"), "ip link set lo up")
    {
        job.run().failed().reported("rank 0: rank 1 cannot be reached by portals4");
    }
}

#[test]
fn it_is_tried_only_where_there_is_a_card_or_on_request() {
    const REFUSAL: &str = "PORTALS4_DIR=/nowhere has no libportals.so";
    let with_cards = |job: Job, cards: &str| {
        let script =
            format!("ip link set lo up; mount -t tmpfs tmpfs /sys/class; mkdir -p /sys/class/bxi/{cards}");
        confined(job.env("PORTALS4_DIR", "/nowhere").env("CANELE_TCP_INTERFACES", "lo"), &script)
            .map(Job::run)
    };
    let info = || Job::tool("canele").arg("info");
    let nodes = || Job::c("transport").arg("all_pairs").on_nodes("a,b");
    let Some(outcome) = with_cards(info(), "") else { return };
    outcome.printed("by BXI: unusable: this machine has no BXI card");
    with_cards(nodes(), "").unwrap().succeeded().quietly();
    with_cards(nodes().env("NMAD_DRIVER", "bxi"), "").unwrap().failed().reported(REFUSAL);

    with_cards(info(), "bxi1").unwrap().printed(REFUSAL);
    let outcome = with_cards(nodes(), "bxi1").unwrap();
    outcome.succeeded().reported(&format!("has a BXI card, but portals4 cannot be used: {REFUSAL}"));
    let outcome = with_cards(Job::tool("padico-topo-print"), "bxi1").unwrap();
    let is_listed = |line: &str| line.split_whitespace().eq(["BXI", "yes", "portals4:iface=1"]);
    assert!(outcome.stdout.lines().any(is_listed), "{outcome}");
}
