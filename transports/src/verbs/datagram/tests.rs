//! The streams over a wire of the test's own, and the channel over the simulated device.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use canele_base::{Rank, Settings};
use fastrand::Rng;

use super::Channel;
use super::streams::Streams;
use crate::verbs::area::Area;
use crate::verbs::device::Device;
use crate::verbs::inbox::Inbox;
use crate::verbs::simulated::{Card, Switch};

const MTU: usize = 256;

/// Its kind and its bytes.
type Message = (u8, Vec<u8>);

fn noise(dice: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    dice.fill(&mut bytes);
    bytes
}

/// The datagrams that are due at `now`, with their peers.
fn due(streams: &mut Streams, now: Duration) -> Vec<(Rank, Vec<u8>)> {
    let mut datagrams = Vec::new();
    streams.transmit(now, |peer, head, body| {
        datagrams.push((peer, [bytemuck::bytes_of(&head), body].concat()));
        true
    });
    datagrams
}

/// Gives how many messages the datagrams complete.
fn feed(streams: &mut Streams, datagrams: &[(Rank, Vec<u8>)], now: Duration) -> usize {
    let mut count = 0;
    datagrams.iter().for_each(|(_, datagram)| streams.receive(datagram, now, |_, _, _| count += 1));
    count
}

#[test]
fn messages_arrive_once_and_in_order_over_any_wire() {
    const SIZE: usize = 3;
    for seed in 0..40 {
        let mut dice = Rng::with_seed(seed);
        let loss = [0.0, 0.02, 0.2, 0.5][seed as usize % 4];
        let mut ranks: Vec<_> = (0..SIZE as Rank).map(|rank| Streams::new(rank, SIZE as u32)).collect();
        let mut expected: [[VecDeque<Message>; SIZE]; SIZE] = Default::default();
        let (mut wire, mut now, mut unsent) = (Vec::new(), Duration::ZERO, 300);
        while unsent > 0 || !ranks.iter().all(Streams::is_idle) {
            now += Duration::from_micros(if wire.is_empty() { 2000 } else { dice.u64(..50) });
            assert!(now < Duration::from_secs(3600), "seed {seed} is stuck");
            let (rank, peer) = (dice.usize(..SIZE), dice.usize(..SIZE));
            if unsent > 0 && ranks[rank].has_room(peer as Rank) {
                let len = [0, MTU - 16, MTU - 15, dice.usize(..100), dice.usize(..20_000)][dice.usize(..5)];
                let (kind, message) = (dice.u8(..), noise(&mut dice, len));
                ranks[rank].send(peer as Rank, kind, &message, MTU);
                expected[rank][peer].push_back((kind, message));
                unsent -= 1;
            }
            ranks[rank].transmit(now, |peer, head, body| {
                let (datagram, has_room) = ([bytemuck::bytes_of(&head), body].concat(), dice.u8(..20) > 0);
                assert!(datagram.len() <= MTU);
                for _ in 0..if has_room && dice.f64() >= loss { 1 + dice.u8(..20) / 19 } else { 0 } {
                    let delay = [10, 10, dice.u64(..100), dice.u64(..5000)][dice.usize(..4)];
                    wire.push((now + Duration::from_micros(delay), peer as usize, datagram.clone()));
                }
                has_room
            });
            for (_, to, datagram) in wire.extract_if(.., |(due, ..)| *due <= now) {
                ranks[to].receive(&datagram, now, |from, kind, message| {
                    assert!(
                        expected[from as usize][to].pop_front() == Some((kind, message.into())),
                        "seed {seed}"
                    );
                });
            }
        }
        assert!(expected.iter().flatten().all(VecDeque::is_empty), "seed {seed}");
    }
}

#[test]
fn a_reply_carries_the_acknowledgement() {
    let mut ranks = [0, 1].map(|rank| Streams::new(rank, 2));
    for turn in 0..1000 {
        let (now, from) = (Duration::from_micros(turn as u64 * 10), turn % 2);
        ranks[from].send(1 - from as Rank, 0, b"ping", MTU);
        let datagrams = due(&mut ranks[from], now);
        assert_eq!((datagrams.len(), feed(&mut ranks[1 - from], &datagrams, now)), (1, 1));
    }
}

#[test]
fn only_what_was_lost_is_repeated_and_with_no_wait() {
    let ([mut from, mut to], now) = ([0, 1].map(|rank| Streams::new(rank, 2)), Duration::ZERO);
    from.send(1, 0, &[7; 20 * (MTU - 16)], MTU);
    let mut datagrams = due(&mut from, now);
    datagrams.remove(9);
    datagrams.remove(3);
    assert_eq!(feed(&mut to, &datagrams, now), 0);
    feed(&mut from, &due(&mut to, now), now);
    let repeats = due(&mut from, now);
    assert_eq!((repeats.len(), feed(&mut to, &repeats, now)), (2, 1));
}

#[test]
fn a_peer_that_computes_for_an_hour_is_asked_rarely_and_then_gets_all() {
    let ([mut from, mut to], mut now) = ([0, 1].map(|rank| Streams::new(rank, 2)), Duration::ZERO);
    (0..50).for_each(|_| from.send(1, 0, b"wait", MTU));
    let mut datagrams = 0;
    while now < Duration::from_secs(3600) {
        datagrams += due(&mut from, now).len();
        now += Duration::from_millis(10);
    }
    assert!((3600..5 * 3600).contains(&datagrams), "{datagrams}");
    now += Duration::from_secs(1);
    let mut count = feed(&mut to, &due(&mut from, now), now);
    feed(&mut from, &due(&mut to, now), now);
    count += feed(&mut to, &due(&mut from, now), now);
    assert_eq!(count, 50);
}

#[test]
fn stray_datagrams_do_no_harm() {
    let (mut streams, mut dice) = (Streams::new(0, 2), Rng::with_seed(1));
    streams.send(1, 0, &[7; 10_000], MTU);
    for len in (0..40).cycle().take(10_000) {
        let mut datagram = noise(&mut dice, len);
        datagram.iter_mut().take(4).enumerate().for_each(|(at, byte)| *byte &= if at == 0 { 3 } else { 0 });
        assert_eq!(feed(&mut streams, &[(0, datagram)], Duration::ZERO), 0);
        due(&mut streams, Duration::ZERO);
    }
}

struct End {
    channel: Channel,
    inbox: Inbox,
    device: Arc<dyn Device>,
}

/// Only the first knows the other's address.
fn ends(switch: &Switch, cards: [Card; 2], ibverbs_checksum: bool) -> [End; 2] {
    let settings = Settings { ibverbs_checksum, ..Settings::default() };
    let mut ends = [0, 1].map(|rank| {
        let device = switch.device(cards[rank as usize]);
        End { channel: Channel::new(&device, rank, 2, &settings).unwrap(), inbox: Inbox::default(), device }
    });
    let address = ends[1].channel.address();
    ends[0].channel.connect(1, &address).unwrap();
    ends
}

/// Moves several runs at once from the first end to the second, and checks every byte in and around each.
fn transfer(ends: &mut [End; 2], dice: &mut Rng, lens: &[usize]) {
    let mut runs = Vec::new();
    for (ticket, &len) in (0..).zip(lens) {
        let (room, [from, to]) = (len + dice.usize(1..9000), &mut *ends);
        let [mut source, mut target] = [&from, &to].map(|end| Area::new(&end.device, room + 16, 1).unwrap());
        // SAFETY: the areas are left alone until their transfers have ended.
        unsafe {
            dice.fill(source.bytes_mut(0, len));
            dice.fill(target.bytes_mut(0, room + 16));
            let mut expected = target.bytes(0, room + 16).to_vec();
            expected[8..8 + len].copy_from_slice(source.bytes(0, len));
            let place = to.channel.expect(0, Some(target.part(8, room)), ticket).unwrap();
            from.channel.deliver(1, (len > 0).then(|| source.part(0, len)), place, ticket).unwrap();
            runs.push(([Some(source), Some(target)], expected));
        }
    }
    for _ in 0..1_000_000 {
        let side = dice.usize(..2);
        let End { channel, inbox, .. } = &mut ends[side];
        channel.poll(inbox).unwrap();
        assert!(inbox.losses.is_empty());
        for completion in inbox.completions.drain(..) {
            let (areas, expected) = &mut runs[completion.ticket as usize];
            assert_eq!(completion.outcome.unwrap(), lens[completion.ticket as usize]);
            // Dropping it makes any later use by the device a fault.
            let area = areas[side].take().expect("a transfer ended twice");
            // SAFETY: the transfer has ended.
            assert!(side == 0 || unsafe { area.bytes(0, expected.len()) } == *expected, "bytes are wrong");
        }
        if runs.iter().all(|(areas, _)| areas.iter().all(Option::is_none)) {
            return;
        }
    }
    panic!("the transfers are stuck");
}

#[test]
fn a_long_transfer_is_not_copied_on_a_sound_network() {
    let switch = Switch::new(1);
    let mut ends = ends(&switch, [Card::default(); 2], false);
    transfer(&mut ends, &mut Rng::with_seed(1), &[4 << 20, 1 << 20]);
    let sent = switch.usage(0);
    assert_eq!(sent.immediates, (5 << 20) / 4096);
    // The greeting, the offers, a note for each round, and receipts.
    assert!(sent.datagrams - sent.immediates < 50, "{sent:?}");
    assert_eq!(switch.usage(1).datagram_pairs, 1 + 4);
}

#[test]
fn loss_repeats_and_overtaking_never_become_data() {
    for seed in 0..24 {
        let (switch, mut dice) = (Switch::new(seed), Rng::with_seed(seed));
        let cards = [
            Card::troubled(),
            Card { loss: 0.2, ..Card::troubled() },
            Card { duplication: 0.5, ..Card::default() },
            Card { reordering: 0.02, ..Card::default() },
        ];
        let card = cards[seed as usize % 4];
        let mut ends = ends(&switch, [card, Card { mtu: [1024, 4096][dice.usize(..2)], ..card }], seed >= 20);
        for _ in 0..3 {
            let lens = [0, 1, 4 << 12, 64 << 12, dice.usize(..20_000), dice.usize(..600_000)];
            transfer(&mut ends, &mut dice, &lens);
        }
        assert!(switch.usage(0).immediates > 0 && switch.usage(1).datagram_pairs <= 1 + 4);
    }
}

#[test]
#[should_panic = "fails its checksum"]
fn a_flipped_bit_in_a_lane_fails_the_transfer() {
    let switch = Switch::new(1);
    let mut ends = ends(&switch, [Card::default(); 2], true);
    switch.spoil(0, 4096);
    transfer(&mut ends, &mut Rng::with_seed(1), &[1 << 20]);
}
