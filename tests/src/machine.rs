//! What this machine has to offer a test, and what becomes of one that needs more.

use std::fs;
use std::io::Write;
use std::process::Command;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::Job;

/// Says that a test is skipped for want of `what`. In CI, which must have everything, it fails instead.
#[track_caller]
pub fn skip(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
    // Unlike `eprintln!`, this is shown for a test that passes.
    let test = std::thread::current();
    let _ = writeln!(std::io::stderr(), "{} is skipped: it needs {what}", test.name().unwrap_or("a test"));
}

/// Whether `program` is on `PATH`. If not, the test is [skipped](skip).
#[track_caller]
pub fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_found = std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if !is_found {
        skip(program);
    }
    is_found
}

/// The numbers of the processors that this thread may use, in order.
pub fn processors() -> Vec<usize> {
    let mask = sched_getaffinity(None).expect("a thread may read its own affinity");
    (0..CpuSet::MAX_CPU).filter(|&each| mask.is_set(each)).collect()
}

/// The memory that a job could have now.
pub fn available_gib() -> u64 {
    let text = fs::read_to_string("/proc/meminfo").unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 20
}

/// The job with its own mounts, host name and network, after a script has changed them. Where that cannot be
/// had, the test is [skipped](skip).
#[track_caller]
pub fn confined(job: Job, script: &str) -> Option<Job> {
    let unshare = ["unshare", "--map-root-user", "--mount", "--uts", "--net"];
    if !Command::new(unshare[0])
        .args(&unshare[1..])
        .arg("true")
        .output()
        .is_ok_and(|run| run.status.success())
    {
        skip("user namespaces");
        return None;
    }
    if script.contains("ip link") && !has("ip") {
        return None;
    }
    Some(job.under(unshare).under(["sh", "-ec", &format!("{script}; exec \"$@\""), "sh"]))
}
