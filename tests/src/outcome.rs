//! How a job ended, and what it printed.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// How much of each stream a failed test shows.
const SHOWN_LINES: usize = 100;

/// A job that has ended. Its `Display` tells all, for the message of an assertion.
#[derive(Clone, Debug)]
pub struct Outcome {
    command: String,
    /// The exit status, or 128 plus the signal that killed the process that was started.
    pub status: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Outcome {
    pub(crate) fn new(command: String, ended: ExitStatus, stdout: String, stderr: String) -> Self {
        let status = ended.code().unwrap_or_else(|| 128 + ended.signal().expect("no status means a signal"));
        Self { command, status, stdout, stderr }
    }

    /// Asserts that the status is 0.
    #[track_caller]
    pub fn succeeded(&self) -> &Self {
        self.exited(0)
    }

    /// Asserts that the status is not 0.
    #[track_caller]
    pub fn failed(&self) -> &Self {
        assert!(self.status != 0, "the job should have failed: {self}");
        self
    }

    /// Asserts the status.
    #[track_caller]
    pub fn exited(&self, status: i32) -> &Self {
        assert!(self.status == status, "the status should be {status}: {self}");
        self
    }

    /// Asserts that standard output contains `text`.
    #[track_caller]
    pub fn printed(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "standard output should contain {text:?}: {self}");
        self
    }

    /// Asserts that standard error contains `text`.
    #[track_caller]
    pub fn reported(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "standard error should contain {text:?}: {self}");
        self
    }

    /// Asserts that standard error has nothing but counters.
    #[track_caller]
    pub fn quietly(&self) -> &Self {
        assert!(
            self.stderr.lines().all(|line| counter(line).is_some()),
            "nothing should be reported: {self}"
        );
        self
    }

    /// The lines of standard output, sorted, since ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// The value of a counter on `rank`, which must have printed it.
    #[track_caller]
    pub fn counter(&self, rank: u32, name: &str) -> u64 {
        let found = self.stderr.lines().filter_map(counter).find(|each| (each.0, each.1) == (rank, name));
        let Some((.., value)) = found else { panic!("rank {rank} did not print {name}: {self}") };
        value
    }

    /// The sum of a counter over the ranks, one of which must have printed it.
    #[track_caller]
    pub fn total(&self, name: &str) -> u64 {
        let values = self.stderr.lines().filter_map(counter).filter(|each| each.1 == name).map(|each| each.2);
        let Some(total) = values.reduce(|sum, value| sum + value) else {
            panic!("no rank printed {name}: {self}")
        };
        total
    }
}

/// Reads `canele: rank R: NAME = VALUE`.
fn counter(line: &str) -> Option<(u32, &str, u64)> {
    let (rank, rest) = line.strip_prefix("canele: rank ")?.split_once(": ")?;
    let (name, value) = rest.split_once(" = ")?;
    Some((rank.parse().ok()?, name, value.parse().ok()?))
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\n--- status {}", self.command, self.status)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            writeln!(out, "--- {name}")?;
            let hidden = text.lines().count().saturating_sub(SHOWN_LINES);
            text.lines().skip(hidden).try_for_each(|line| writeln!(out, "{line:.500}"))?;
        }
        Ok(())
    }
}
