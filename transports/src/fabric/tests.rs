//! What the fabric link promises beyond the suite that every driver passes.

use std::io;
use std::thread::{scope, sleep};
use std::time::Duration;

use super::Fabric;
use super::mock::{Stations, keys, network};
use super::wire::{DELIVERED, Frame, Keys, LIMITS, Label, Signal, WINDOW};
use crate::testing::{NEVER, until};
use crate::{Appetite, Header, Link, Packet};

const TIMEOUT: Duration = Duration::from_secs(1);

fn numbered(number: u64) -> Header {
    Header { kind: 1, narrow: 2, wide: number }
}

/// Two ranks that have each polled.
fn pair(seed: u64) -> ([Fabric; 2], Stations) {
    let (mut links, stations) = network(2, seed, NEVER);
    links.iter_mut().for_each(|link| _ = numbers(link));
    (links.try_into().ok().unwrap(), stations)
}

fn with_couriers<const SIZE: usize>(seed: u64) -> io::Result<[Fabric; SIZE]> {
    let links = network(SIZE as u32, seed, TIMEOUT).0.into_iter().map(|link| link.with_courier(TIMEOUT));
    Ok(links.collect::<io::Result<Vec<_>>>()?.try_into().ok().unwrap())
}

/// The numbers of the packets that one poll gives.
fn numbers(link: &mut Fabric) -> Vec<u64> {
    let mut numbers = Vec::new();
    let polled = link.poll(&mut |packet: Packet<'_>| {
        numbers.push(packet.header.wide);
        Appetite::More
    });
    polled.map(|_| numbers).unwrap()
}

/// Polls until the packets numbered up to `count` have come, in order.
fn receive(link: &mut Fabric, count: u64, mut meanwhile: impl FnMut()) {
    let mut received = Vec::new();
    until(|| {
        meanwhile();
        received.extend(numbers(link));
        received.len() as u64 >= count
    });
    assert!(received.into_iter().eq(0..count));
}

fn failure(link: &mut Fabric) -> String {
    let mut outcome = Ok(false);
    until(|| {
        sleep(Duration::from_millis(1));
        outcome = link.poll(&mut |_: Packet<'_>| Appetite::More);
        outcome.is_err()
    });
    outcome.unwrap_err().to_string()
}

#[test]
fn a_burst_leaves_as_one_message_unless_each_send_is_flushed() {
    for (flushes_each, messages) in [(false, 1..=1), (true, 20..=50)] {
        let ([mut sender, mut receiver], stations) = pair(0);
        sender.with(|port| port.setup.flushes_each = flushes_each);
        (0..50).for_each(|number| assert!(sender.send_bytes(1, numbered(number), &[7; 8])));
        assert_eq!(stations.lock()[0].sent > 0, flushes_each);
        receive(&mut receiver, 50, || sender.with(|port| port.drive()).unwrap());
        assert!(messages.contains(&stations.lock()[0].sent));
    }
}

#[test]
fn credit_bounds_what_waits_in_the_library_and_its_counts_wrap() {
    let ([mut sender, mut receiver], stations) = pair(0);
    let (mut sent, mut received) = (0, 0);
    while stations.lock()[0].sent < 70_000 {
        for _ in 0..300 {
            assert!(sender.send_bytes(1, numbered(sent), &[]));
            sent += 1;
            sender.flush();
        }
        assert!(stations.lock()[1].unexpected.len() <= WINDOW.into());
        until(|| {
            numbers(&mut sender);
            for number in numbers(&mut receiver) {
                assert_eq!(number, received);
                received += 1;
            }
            received == sent
        });
    }
}

#[test]
fn a_receive_that_ends_in_error_is_reported() {
    let ([_first, mut second], stations) = pair(0);
    (0..100).for_each(|_| assert_eq!(numbers(&mut second), []));
    stations.lock()[1].spoil_a_receive();
    let mut outcome = Ok(false);
    crate::testing::until(|| {
        outcome = second.poll(&mut |_: crate::Packet<'_>| crate::Appetite::More);
        outcome.is_err()
    });
    assert!(outcome.unwrap_err().to_string().contains("a message was lost: a bad checksum"));
}

#[test]
fn strays_and_malformed_messages_are_dropped_and_harm_nothing() {
    let Keys { secret, salt } = keys(1);
    let label = Label { secret, source: 0, number: 0, returned: 0 };
    let frame = |kind, len| bytemuck::bytes_of(&Frame::new(Header { kind, ..numbered(99) }, len)).to_vec();
    for (label, frames) in [
        (Label { secret: secret ^ 1, ..label }, frame(1, 0)),
        (Label { secret: secret ^ 1, number: Signal::Farewell as u16, ..label }, vec![]),
        (Label { source: 2, ..label }, frame(1, 0)),
        (Label { number: WINDOW, ..label }, frame(1, 0)),
        (Label { number: u16::MAX, ..label }, frame(1, 0)),
        (Label { number: 9, ..label }, vec![]),
        (Label { returned: 5, ..label }, vec![]),
        (label, frame(1, 1)),
        (label, frame(DELIVERED + 1, 0)),
        (label, [frame(1, 0), vec![0]].concat()),
    ] {
        let ([mut first, mut second], stations) = pair(0);
        let message = [bytemuck::bytes_of(&label), &frames].concat();
        stations.lock()[1].unexpected.extend(vec![(salt & 0xf_ffff, message); 20]);
        (0..200).for_each(|_| assert_eq!(numbers(&mut second), []));
        assert!(stations.lock()[1].unexpected.is_empty());
        for _ in 0..2 {
            for number in 0..2 * u64::from(WINDOW) {
                let peer = 1 - first.with(|port| port.setup.rank).unwrap();
                assert!(first.send_bytes(peer, numbered(number), &[]));
                first.flush();
            }
            receive(&mut second, 2 * u64::from(WINDOW), || _ = numbers(&mut first));
            std::mem::swap(&mut first, &mut second);
        }
    }
}

#[test]
fn a_record_gives_back_its_keys_and_address_or_else_nothing() {
    let address: Vec<_> = (0..=255).collect();
    let record = keys(3).record(&address);
    assert_eq!(Keys::parse(&record), Some((keys(3), address)));
    for wrong in [&record[1..], &record[..30], &record.replace('0', "é"), &record.replace('0', "g")] {
        assert_eq!(Keys::parse(wrong), None);
    }
}

#[test]
fn buffers_follow_what_is_in_flight_and_not_the_size_of_the_job() {
    let mut links = network(100, 0, NEVER).0;
    links.iter_mut().for_each(|link| _ = numbers(link));
    (1..100).for_each(|peer| assert!(links[0].send_bytes(peer, numbered(0), &[])));
    assert!(links[0].with(|port| port.pool.size()).unwrap() <= 32);
}

#[test]
fn what_was_flushed_arrives_with_no_further_call() -> io::Result<()> {
    for seed in 0..4 {
        let [mut sender, mut receiver] = with_couriers(seed)?;
        numbers(&mut receiver);
        let sends = (0..).take_while(|&number| sender.send_bytes(1, numbered(number), &[7; LIMITS.packet]));
        let count = sends.count() as u64;
        sender.flush();
        receive(&mut receiver, count, || {});
    }
    Ok(())
}

#[test]
fn a_peer_that_only_computes_is_not_given_up() -> io::Result<()> {
    let [mut sender, mut receiver] = with_couriers(0)?;
    let sends = (0..).take_while(|&number| sender.send_bytes(1, numbered(number), &[7; 1000]));
    let count = sends.count() as u64;
    for _ in 0..50 {
        numbers(&mut sender);
        sleep(TIMEOUT / 20);
    }
    receive(&mut receiver, count, || {});
    Ok(())
}

#[test]
fn a_peer_that_never_answers_is_named() -> io::Result<()> {
    let mut links = network(2, 0, TIMEOUT).0;
    let mut sender = links.remove(0).with_courier(TIMEOUT)?;
    assert!(sender.send_bytes(1, numbered(0), &[]));
    let expected = "rank 1 cannot be reached by simulation: no answer for 1 s (CANELE_TCP_TIMEOUT)";
    assert_eq!(failure(&mut sender), expected);
    Ok(())
}

#[test]
fn a_peer_that_dies_is_named_by_a_rank_that_sends_and_by_one_that_only_waits() -> io::Result<()> {
    let [mut talker, mut waiter, mut victim] = with_couriers(0)?;
    assert!(victim.send_bytes(1, numbered(0), &[]));
    receive(&mut waiter, 1, || victim.flush());
    drop(victim);
    assert!(talker.send_bytes(2, numbered(0), &[7; 1000]));
    assert_eq!(failure(&mut talker), "rank 2 cannot be reached by simulation: connection reset");
    assert!(failure(&mut waiter).starts_with("rank 2 cannot be reached by simulation: no answer"));
    Ok(())
}

#[test]
fn closing_waits_until_the_peer_has_what_it_needs() {
    for seed in 0..20 {
        let ([mut sender, mut receiver], _) = pair(seed);
        let sends = (0..).take_while(|&number| sender.send_bytes(1, numbered(number), &[7; 5000]));
        let count = sends.count() as u64;
        scope(|scope| {
            scope.spawn(|| sender.close());
            receive(&mut receiver, count, || {});
            receiver.close();
        });
        assert!(numbers(&mut receiver).is_empty() && !sender.send_bytes(1, numbered(0), &[]));
    }
}
