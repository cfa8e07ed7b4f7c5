//! Several threads in each runtime, all in blocking calls.

use canele::raw::{Mode, Pattern, Runtime};

use crate::support::{Area, Job, Shape, anything, at, settings};

const RANKS: u32 = 2;
const PAIRS: u32 = 3;
const ROUNDS: u64 = 60;

/// Either end can make the message that has this tag.
fn area(tag: u64, seed: u64) -> Area {
    let len = [0, 30, 3000, 9000, 40_000][tag as usize % 5];
    Area::new(Shape::ALL[(seed % 3) as usize].sample(len, seed), seed)
}

/// Sends this thread's messages to the next rank. A tag's high half names the thread.
fn send_all(runtime: &Runtime, thread: u32) {
    for tag in (0..ROUNDS).map(|round| u64::from(thread) << 32 | round) {
        let mode = if tag % 4 == 0 { Mode::Synchronous } else { Mode::Standard };
        runtime.send(area(tag, tag).buffer(), at((runtime.rank() + 1) % RANKS, tag), mode).unwrap();
    }
}

#[test]
fn each_thread_receives_its_partners_messages_in_order() {
    Job::new(RANKS, 0, &settings()).on_threads(2 * PAIRS, |runtime, thread| {
        let Some(partner) = thread.checked_sub(PAIRS) else { return send_all(runtime, thread) };
        let first = u64::from(partner) << 32;
        for tag in first..first + ROUNDS {
            let target = area(tag, !tag);
            let status =
                runtime.receive(target.buffer(), Pattern { tag: first, mask: !0 << 32, ..anything(0) });
            assert_eq!(status.unwrap().into_result().unwrap().tag, tag);
            assert!(target.holds(&area(tag, tag).message()));
        }
    });
}

#[test]
fn threads_that_race_to_claim_get_each_message_once() {
    let (_, taken) = Job::new(RANKS, 0, &settings()).on_threads(2 * PAIRS, |runtime, thread| {
        if thread < PAIRS {
            send_all(runtime, thread);
            return Vec::new();
        }
        let take = |_| {
            let message = runtime.wait_until(|engine| engine.claim(anything(0)));
            let tag = message.status().tag;
            let target = area(tag, !tag);
            let receive = runtime.lock().receive_claimed(target.buffer(), message).ok().unwrap();
            assert_eq!(runtime.wait(receive).error, None);
            assert!(target.holds(&area(tag, tag).message()));
            (runtime.rank(), tag)
        };
        (0..ROUNDS).map(take).collect()
    });
    let distinct: std::collections::HashSet<_> = taken.into_iter().flatten().collect();
    assert_eq!(distinct.len() as u64, u64::from(RANKS * PAIRS) * ROUNDS);
}
