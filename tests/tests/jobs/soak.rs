//! Mixed traffic from eight ranks on two nodes, for long enough to see whether anything that a rank holds grows.

use canele_tests::{Job, Outcome};

/// What a rank holds, and how far that may rise once the job is warm. Memory is in KiB. Pools and hash tables keep
/// the size of their busiest moment. Shared memory counts as it is mapped, which bounds how much of it is `touched`.
const HOLDINGS: [(&str, u64); 7] = [
    ("heap", 512),
    ("private", 8 << 10),
    ("shared", 0),
    ("mappings", 8),
    ("descriptors", 0),
    // Sockets start their writer when one is first full.
    ("threads", 1),
    // The device's scratch grows when more threads than before are in a collective at once.
    ("allocations", 2),
];

const ROUTES: [&str; 6] = ["short", "eager", "copy", "iovec", "staged", "ipc"];

fn soak(seconds: u64, laps: u64) -> Job {
    let job = Job::cuda("soak").args([seconds.to_string(), laps.to_string()]).timeout(seconds + 120);
    job.ranks(8).on_nodes("a:4,b:4").profiled()
}

/// A figure after each lap, for each rank.
fn laps(outcome: &Outcome, name: &str) -> Vec<Vec<u64>> {
    let rows = outcome.stdout.lines().filter_map(|line| line.strip_prefix(name));
    rows.map(|row| row.split_whitespace().map(|figure| figure.parse().unwrap()).collect()).collect()
}

/// The holdings of which some rank had more through the whole last quarter than ever in the second.
fn growths(outcome: &Outcome) -> Vec<&'static str> {
    let has_grown = |&(name, slack): &(&str, u64)| {
        let laps = laps(outcome.succeeded(), name);
        let (early, late) = (&laps[laps.len() / 4..laps.len() / 2], &laps[laps.len() * 3 / 4..]);
        (0..laps[0].len()).any(|rank| {
            let most = early.iter().map(|lap| lap[rank]).max().unwrap();
            late.iter().all(|lap| lap[rank] > most + slack)
        })
    };
    HOLDINGS.into_iter().filter(has_grown).map(|(name, _)| name).collect()
}

#[test]
#[ignore = "it takes 20 minutes; make conformance has it"]
fn nothing_grows_in_twenty_minutes() {
    let outcome = soak(20 * 60, 40).run();
    for name in ["messages", "bytes", "collectives"] {
        println!("{name}: {}", laps(outcome.succeeded(), name).last().unwrap().iter().sum::<u64>());
    }
    for name in HOLDINGS.map(|(name, _)| name).into_iter().chain(["touched"]) {
        let most: Vec<_> = laps(&outcome, name).into_iter().filter_map(|lap| lap.into_iter().max()).collect();
        println!("{name}, the most on any rank after each lap: {most:?}");
    }
    for route in ROUTES {
        let messages = outcome.total(&format!("nm_route.{route}"));
        println!("{route}: {messages}");
        assert!(messages > 0, "no message went by {route}");
    }
    assert!(outcome.total("nm_drv.socket.bytes") > 0);
    assert_eq!(growths(&outcome), [""; 0]);
}

/// It is too short for memory to have settled.
#[test]
#[ignore = "it is long; .ci/run has it"]
fn a_brief_soak_delivers_everything_and_notices_a_leak() {
    let grown = growths(&soak(8, 8).env("LEAK", "heap").run());
    assert!(grown.contains(&"heap") && !grown.contains(&"descriptors"), "{grown:?}");
    assert!(growths(&soak(4, 8).env("LEAK", "descriptors").run()).contains(&"descriptors"));
}
