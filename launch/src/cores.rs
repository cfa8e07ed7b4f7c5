//! The processors that a job may use.

use std::fs;
use std::path::Path;

use rustix::process::Pid;
use rustix::thread::sched_getaffinity;

/// Whether `ranks` processes of this machine must take turns on its processors.
pub(crate) fn is_crowded(ranks: usize, launcher: Option<Pid>) -> bool {
    ranks > 1 && (processors(launcher).is_some_and(|count| ranks > count) || exceeds_quota(ranks))
}

/// How many processors the job may use here.
///
/// A bound rank's own mask says nothing of the others', so the mask of its `launcher` counts too.
pub(crate) fn processors(launcher: Option<Pid>) -> Option<usize> {
    let allowed = |process| sched_getaffinity(process).ok().map(|mask| mask.count() as usize);
    allowed(None).max(allowed(launcher))
}

/// Whether this process's control groups grant less than `ranks` processors' worth of time.
fn exceeds_quota(ranks: usize) -> bool {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    quota(Path::new("/sys/fs/cgroup"), &groups).is_some_and(|processors| ranks as f64 > processors)
}

/// The tightest quota, in processors, of the `groups` and their ancestors under `mount`.
fn quota(mount: &Path, groups: &str) -> Option<f64> {
    let quotas = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, files): (_, &[&str]) = match controllers {
            "" => (mount.to_owned(), &["cpu.max"]),
            _ if controllers.split(',').any(|name| name == "cpu") => {
                (mount.join("cpu"), &["cpu.cfs_quota_us", "cpu.cfs_period_us"])
            }
            _ => return None,
        };
        Some(Path::new(group).ancestors().filter_map(move |group| share(&root.join(group), files)))
    });
    quotas.flatten().reduce(f64::min)
}

/// The quota over the period, which `files` hold in that order. No limit reads `max` or `-1`.
fn share(group: &Path, files: &[&str]) -> Option<f64> {
    let text =
        files.iter().map(|file| fs::read_to_string(group.join(file)).ok()).collect::<Option<String>>()?;
    let mut numbers = text.split_ascii_whitespace().map(|number| number.parse::<u64>().ok());
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}
