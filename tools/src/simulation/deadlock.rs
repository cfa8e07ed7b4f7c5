//! Reports a job in which every rank waits for another.

use std::io;
use std::time::Duration;

use canele_base::report;
use canele_transports::simgrid::{Answer, Channel};

/// How many operations are named for each rank.
const MOST: usize = 3;

/// Whether a rank may yet send something of its own accord.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stance {
    Busy,
    /// It may, but has lately done nothing but poll.
    Polling,
    Waiting,
    Gone,
}

/// Asks the ranks what they wait for, says so, and has the first of them end the job.
pub(super) fn end_job(
    channels: &mut [Channel],
    stances: &[Stance],
    now: Duration,
    polls: u64,
) -> io::Result<()> {
    let mut text =
        format!("deadlock at {:.9} s of simulated time: no message is on its way", now.as_secs_f64());
    if stances.contains(&Stance::Polling) {
        text += &format!(", nor has been for {polls} polls; if the program would go on, raise --patience");
    }
    let stuck = Vec::from_iter((0..stances.len()).filter(|&rank| stances[rank] != Stance::Gone));
    for &rank in &stuck {
        channels[rank].send(&Answer::Inquest)?;
        let verb = if stances[rank] == Stance::Polling { "polls" } else { "waits" };
        for awaited in abridge(channels[rank].receive()?) {
            text += &format!("\n  rank {rank} {verb} for {awaited}");
        }
    }
    report(text);
    channels[stuck[0]].send(&Answer::Abort)
}

fn abridge(mut awaited: Vec<String>) -> Vec<String> {
    match awaited.len() {
        0 => awaited.push("a message, as in a probe".into()),
        1..=MOST => {}
        all => _ = awaited.splice(MOST.., [format!("{} more", all - MOST)]),
    }
    awaited
}
