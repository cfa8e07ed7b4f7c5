//! `NMAD_PWSEND_TIMEOUT`: says once of each operation that has not moved for long whom it waits for.

use std::collections::HashMap;
use std::time::Duration;

use crate::engine::{Engine, Wait, Waiter};
use crate::lock::Guard;

/// A stall is told at most this part of the limit late.
const LOOKS_IN_A_LIMIT: u32 = 8;
/// The most operations, and the most messages, that one look names.
const MOST: usize = 16;

pub(super) struct Watchdog {
    limit: Duration,
    waits: HashMap<Waiter, Standstill<Wait>>,
    /// The lines on messages that have no receive. They are told beside a stall, or once they have not changed for long.
    strays: Standstill<Vec<String>>,
    told_strays: Vec<String>,
    /// Of the engine's uses by other threads.
    calls: Standstill<u32>,
    looks: u32,
}

/// Something as it was last seen.
struct Standstill<T> {
    state: T,
    /// When it was first seen so, until that has been told.
    since: Option<Duration>,
}

impl<T: PartialEq> Standstill<T> {
    fn new(state: T, now: Duration) -> Self {
        Self { state, since: Some(now) }
    }

    /// Takes a new look. The first that finds it unchanged for `limit` gives the seconds that this has lasted.
    fn see(&mut self, state: T, now: Duration, limit: Duration) -> Option<f64> {
        if state != self.state {
            *self = Self::new(state, now);
        }
        self.since.take_if(|since| now - *since >= limit).map(|since| (now - since).as_secs_f64())
    }
}

impl Watchdog {
    pub fn new(limit: Duration) -> Self {
        let (strays, calls) =
            (Standstill::new(Vec::new(), Duration::ZERO), Standstill::new(0, Duration::ZERO));
        Self { limit, waits: HashMap::new(), strays, told_strays: Vec::new(), calls, looks: 0 }
    }

    pub fn period(&self) -> Duration {
        self.limit / LOOKS_IN_A_LIMIT
    }

    /// What there is to tell `now`.
    pub fn look(&mut self, engine: &mut Guard<'_, Engine>, now: Duration) -> Vec<String> {
        let (rank, mut earlier, mut stalls) = (engine.rank(), std::mem::take(&mut self.waits), Vec::new());
        for (waiter, wait, was_seen) in engine.waits() {
            let mut standstill =
                earlier.remove(&waiter).filter(|_| was_seen).unwrap_or(Standstill::new(wait, now));
            stalls.extend(standstill.see(wait, now, self.limit).map(|seconds| (wait, seconds)));
            self.waits.insert(waiter, standstill);
        }
        let tell = |&(wait, seconds): &(Wait, f64)| {
            let peer = wait.peer.map_or("any rank".into(), |peer| format!("rank {peer}"));
            format!("has waited {seconds:.1} s for {peer}: {wait}")
        };
        let mut lines = abridge(stalls.iter().map(tell), "operations that wait");
        let strays = engine.strays().map(|stray| format!("has a message that no receive has taken: {stray}"));
        let strays = abridge(strays, "such messages");
        let have_stayed = self.strays.see(strays.clone(), now, self.limit).is_some();
        if (have_stayed || !stalls.is_empty()) && strays != self.told_strays {
            lines.extend_from_slice(&strays);
            self.told_strays = strays;
        }
        self.looks = self.looks.wrapping_add(1);
        let absence = self.calls.see(Guard::uses(engine).wrapping_sub(self.looks), now, self.limit);
        lines.extend(absence.map(|seconds| format!("has made no call that communicates for {seconds:.1} s")));
        lines.into_iter().map(|line| format!("rank {rank} {line}")).collect()
    }
}

fn abridge(mut lines: impl Iterator<Item = String>, what: &str) -> Vec<String> {
    let mut first: Vec<_> = lines.by_ref().take(MOST).collect();
    first.extend(Some(lines.count()).filter(|&more| more > 0).map(|more| format!("has {more} more {what}")));
    first
}

#[cfg(test)]
mod tests {
    use canele_base::Settings;

    use super::*;
    use crate::buffer::Buffer;
    use crate::message::{Envelope, Pattern};
    use crate::runtime::Runtime;
    use crate::simulation::runtimes;

    const FROM: Envelope = Envelope { space: 2, peer: 1, tag: 7 };

    /// A rank whose lock is real, and what a watchdog of 30 s says of it at some second.
    fn watched() -> (&'static Runtime, impl FnMut(u64) -> Vec<String>) {
        let runtime = &Vec::leak(runtimes(2, 0, &Settings::default()))[0];
        std::thread::spawn(|| drop(runtime.lock())).join().unwrap();
        let mut watchdog = Watchdog::new(Duration::from_secs(30));
        (runtime, move |second| watchdog.look(&mut runtime.lock(), Duration::from_secs(second)))
    }

    #[test]
    fn a_stall_and_an_absence_are_each_told_once_at_the_limit() {
        let (runtime, mut look) = watched();
        runtime.lock().start_receive(Buffer::EMPTY, Pattern { source: None, ..FROM.into() }).unwrap();
        runtime.lock().begin_task();
        assert!(look(10).is_empty() && look(39).is_empty());
        assert_eq!(
            look(41),
            [
                "rank 0 has waited 31.0 s for any rank: a receive of up to 0 bytes with tag 7 in space 2 is posted, \
                 and no message has matched it",
                "rank 0 has made no call that communicates for 31.0 s",
            ]
        );
        assert!(look(100).is_empty());
    }

    #[test]
    fn operations_that_follow_each_other_and_look_alike_are_no_stall() {
        let (runtime, mut look) = watched();
        for second in [0, 40, 80] {
            let receive = runtime.lock().start_receive(Buffer::EMPTY, FROM.into()).unwrap();
            assert_eq!(look(second), [""; 0]);
            runtime.lock().cancel(receive);
            runtime.wait(receive);
        }
    }

    #[test]
    fn a_crowd_of_stalls_is_counted() {
        let (runtime, mut look) = watched();
        (0..100).for_each(|_| _ = runtime.lock().start_receive(Buffer::EMPTY, FROM.into()).unwrap());
        look(0);
        assert_eq!(look(30)[MOST], "rank 0 has 84 more operations that wait");
    }
}
