//! The registration cache in whole jobs. Only verbs pins pages, so only there can a stale entry send old bytes.

use canele_tests::{Job, scratch, skip, tool, tree};

const POLICY: &str = "NMAD_RCACHE_POLICY";
/// How many transfers each case of the program makes.
const ROUNDS: u64 = 4;

/// Runs the program under `policy`, and checks the counters of each of `ranks`, which register their buffers.
fn check(policy: &str, ranks: &[u32], dress: impl Fn(Job) -> Job) {
    let job = dress(Job::c("rcache").env(POLICY, policy).env("NMAD_DISPLAY_DRIVERS", "1").profiled());
    let is_cached = policy != "nocache";
    let outcome = job.clone().arg("reused").run();
    if outcome.stderr.contains("not userfaultfd: the system denies it") {
        return skip("userfaultfd");
    }
    outcome.succeeded().reported(&format!("registration policy {policy}\n"));
    for &rank in ranks {
        let counts = ["nm_rcache.registrations", "nm_rcache.hits"].map(|name| outcome.counter(rank, name));
        assert_eq!(counts, if is_cached { [1, ROUNDS - 1] } else { [ROUNDS, 0] }, "{outcome}");
    }
    let outcome = job.args(["unmapped", "discarded", "freed"]).run();
    outcome.succeeded();
    for &rank in ranks {
        let [hits, losses] =
            ["nm_rcache.hits", "nm_rcache.invalidations"].map(|name| outcome.counter(rank, name));
        assert_eq!(
            (hits > 0, losses > 0),
            (policy == "mallopt", is_cached && policy != "mallopt"),
            "{outcome}"
        );
    }
}

/// With no tags, a long message is written into the receiver's registered buffer.
#[test]
fn ofi_registers_by_each_policy() {
    if crate::ofi::has_library() {
        for policy in ["userfaultfd", "pukabi", "mallopt", "nocache"] {
            check(policy, &[1], |job| crate::ofi::over("ofi_msg", job));
        }
    }
}

#[test]
#[ignore = "it needs ci/verbs"]
fn verbs_sends_the_new_bytes_under_each_policy() {
    for policy in ["userfaultfd", "pukabi", "mallopt", "nocache"] {
        check(policy, &[0, 1], |job| crate::verbs::over("ibrcache", job));
    }
}

#[test]
fn mpiexec_preloads_the_library_on_every_node_if_the_list_names_it() {
    let library = tree().canonicalize().unwrap().join("lib/canele/libcanele-pukabi.so").display().to_string();
    let job = Job::shell("echo \"[$LD_PRELOAD]\"").on_nodes("a,b").env("LD_PRELOAD", "");
    for (policies, before, after) in [
        ("iodp,pukabi", "", &*library),
        ("pukabi", "libm.so.6", &format!("libm.so.6:{library}")),
        ("pukabi", &library, &library),
        ("userfaultfd", "", ""),
        ("", "", ""),
    ] {
        let outcome = job.clone().env(POLICY, policies).env("LD_PRELOAD", before).run();
        assert_eq!(outcome.succeeded().quietly().sorted_lines(), [&format!("[{after}]"); 2]);
    }
}

#[test]
fn with_no_tree_the_library_is_unpacked_in_the_users_cache() {
    let home = scratch();
    let canele = home.path().join("canele-alone");
    std::fs::hard_link(tool("canele"), &canele)
        .or_else(|_| std::fs::copy(tool("canele"), &canele).map(drop))
        .unwrap();
    let job = Job::new(canele).without_launcher().args(["run", "-n", "1", "cat", "/proc/self/maps"]);
    let job = job.env(POLICY, "pukabi").env("XDG_CACHE_HOME", home.path());
    job.run().succeeded().quietly().printed("/canele/library-");
}

#[test]
fn an_unknown_policy_stops_the_start() {
    let outcome = Job::c("rcache").env(POLICY, "hooks,uffd").run();
    outcome.exited(2).reported("NMAD_RCACHE_POLICY=hooks,uffd is not allowed").reported("userfaultfd");
}
