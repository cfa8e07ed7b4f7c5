use fastrand::Rng;

use super::*;

fn envelope(dice: &mut Rng) -> Envelope {
    Envelope {
        space: dice.u32(..2),
        peer: dice.u32(..3),
        tag: dice.u64(..8) << dice.choice([0, 60]).unwrap(),
    }
}

fn pattern(dice: &mut Rng) -> Pattern {
    let exact = Pattern::from(envelope(dice));
    let mask = dice.choice([!0, !0, !0, !0, 3, 0]).unwrap();
    Pattern { source: exact.source.filter(|_| dice.u8(..5) > 0), mask, ..exact }
}

/// Whether to add, at this step: queues grow long and drain in turn.
fn adds(step: usize, dice: &mut Rng) -> bool {
    dice.u8(..10) < [8, 1, 4, 1][step / 500 % 4]
}

#[test]
fn posted_receives_match_as_a_list_would() {
    for seed in 0..20 {
        let (mut dice, mut posted, mut list) = (Rng::with_seed(seed), Posted::default(), Vec::new());
        for step in 0..6000 {
            if adds(step, &mut dice) {
                let pattern = pattern(&mut dice);
                posted.push(pattern, step);
                list.push((pattern, step));
            } else if dice.u8(..20) == 0 && !list.is_empty() {
                let (_, victim) = list.remove(dice.usize(..list.len()));
                assert_eq!(posted.cancel(victim as u64, |&each| each as u64), Some(victim));
                assert_eq!(posted.cancel(victim as u64, |&each| each as u64), None);
            } else {
                let envelope = envelope(&mut dice);
                let oldest = list.iter().position(|(pattern, _)| pattern.matches(&envelope));
                assert_eq!(posted.take(&envelope), oldest.map(|place| list.remove(place).1), "seed {seed}");
            }
        }
    }
}

#[test]
fn arrived_messages_match_as_a_list_would() {
    for seed in 0..20 {
        let (mut dice, mut arrived, mut list) = (Rng::with_seed(seed), Arrived::default(), Vec::new());
        for step in 0..6000 {
            if adds(step, &mut dice) {
                let envelope = envelope(&mut dice);
                arrived.push(envelope, step);
                list.push((envelope, step));
            } else if dice.u8(..20) == 0 {
                // It may have been received, or never have come.
                let victim = step.saturating_sub(dice.usize(..200));
                let expected = list.extract_if(.., |(_, each)| *each == victim).next().map(|(_, each)| each);
                assert_eq!(arrived.cancel(victim as u64, |_, &each| Some(each as u64)), expected);
            } else if dice.u16(..500) == 0 {
                arrived.purge(|envelope, _| envelope.peer == 1);
                list.retain(|(envelope, _)| envelope.peer != 1);
            } else {
                let pattern = pattern(&mut dice);
                let oldest = list.iter().position(|(envelope, _)| pattern.matches(envelope));
                assert_eq!(arrived.peek(&pattern), oldest.map(|place| &list[place]), "seed {seed}");
                assert_eq!(arrived.take(&pattern), oldest.map(|place| list.remove(place)), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_receive_that_never_matches_does_not_make_the_queue_grow() {
    let at = |tag| Envelope { space: 0, peer: 0, tag };
    let mut posted = Posted::default();
    posted.push(at(0).into(), 0);
    for tag in 1..10_000 {
        posted.push(at(tag).into(), tag);
        assert_eq!(posted.take(&at(tag)), Some(tag));
    }
    assert!(posted.queue.indexes().0.len() < 100);
}

#[test]
fn cancelling_the_newest_first_looks_at_each_receive_a_few_times() {
    const COUNT: u64 = 10_000;
    let (mut posted, looks) = (Posted::default(), std::cell::Cell::new(0));
    (0..COUNT).for_each(|tag| posted.push(Envelope { space: 0, peer: 0, tag }.into(), tag));
    let name_of = |&each: &u64| {
        looks.set(looks.get() + 1);
        each
    };
    (0..COUNT).rev().for_each(|tag| assert_eq!(posted.cancel(tag, name_of), Some(tag)));
    assert!(looks.get() < 3 * COUNT, "{looks:?}");
}
