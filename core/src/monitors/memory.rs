//! The memory monitor's line, which `padico-mem-monitor-extract` reads.

use std::fs;
use std::time::Duration;

use canele_base::Rank;

/// What each of the kernel's figures in `/proc/self/status` is called here.
const RESIDENT: [(&str, &str); 4] =
    [("VmRSS:", "rssKB"), ("RssAnon:", "privateKB"), ("RssShmem:", "sharedKB"), ("RssFile:", "fileKB")];

/// What `getrusage` says of this process.
pub(crate) fn usage() -> libc::rusage {
    // SAFETY: it is all integers, and the call only fills it in.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    }
}

/// It has the rest of what Linux counts for `getrusage` too if it `is_full`.
pub(super) fn line(rank: Rank, now: Duration, stray_bytes: usize, is_full: bool) -> String {
    let (usage, status) = (usage(), fs::read_to_string("/proc/self/status").unwrap_or_default());
    let figure = |key| status.split_once(key)?.1.split_whitespace().next()?.parse().ok();
    // The kernel brings the peak up to date only now and then.
    let mut fields = vec![("maxrssKB", usage.ru_maxrss.max(figure("VmRSS:").unwrap_or(0)))];
    fields.extend(RESIDENT.into_iter().filter_map(|(key, name)| Some((name, figure(key)?))));
    fields.push(("unexpectedKB", stray_bytes.div_ceil(1024) as _));
    if is_full {
        let milliseconds = |time: libc::timeval| time.tv_sec * 1000 + time.tv_usec / 1000;
        fields.extend([
            ("utimeMS", milliseconds(usage.ru_utime)),
            ("stimeMS", milliseconds(usage.ru_stime)),
            ("minflt", usage.ru_minflt),
            ("majflt", usage.ru_majflt),
            ("inblock", usage.ru_inblock),
            ("oublock", usage.ru_oublock),
            ("nvcsw", usage.ru_nvcsw),
            ("nivcsw", usage.ru_nivcsw),
        ]);
    }
    let fields: String = fields.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    format!("rank {rank} at {:.3} s: memory{fields}", now.as_secs_f64())
}
