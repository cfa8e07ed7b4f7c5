//! What sockets do beyond the conformance suite: bursts, strangers and failures.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use canele_base::{Rank, Result};

use super::connections::STRANGERS;
use super::endpoint::Record;
use super::frame::{BLOCK, Frame, Greeting, LIMITS, LINE};
use crate::testing::{Store, alone, job_with, limit_memory, until};
use crate::{Appetite, Header, Links};

/// Two ranks on two machines, and what they have published.
fn pair(variables: &[(&str, &str)]) -> (Links, Links, Store) {
    let store = Store::default();
    let mut ranks = job_with(&store, &[1, 1], variables).unwrap();
    (ranks.remove(0), ranks.remove(0), store)
}

fn record(store: &Store, rank: Rank) -> Record {
    Record::decode(store.lock()[&(rank, "net".into())].strip_prefix("tcp~").unwrap()).unwrap()
}

fn redirect(store: &Store, rank: Rank, places: Vec<String>) {
    let text = format!("tcp~{}", Record { places, ..record(store, rank) }.encode());
    store.lock().insert((rank, "net".into()), text);
}

fn frame(number: u64, len: usize) -> Frame {
    Frame { header: Header { kind: 0, narrow: 0, wide: number }, len }
}

fn send(links: &mut Links, peer: Rank, number: u64, len: usize) -> bool {
    links.link(peer).connect(peer).unwrap();
    links.link(peer).send_bytes(peer, frame(number, len).header, &vec![number as u8; len])
}

/// The numbers of the packets that one poll brings.
fn poll(links: &mut Links) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();
    links.poll(|packet| {
        assert!(packet.payload.iter().all(|&byte| byte == packet.header.wide as u8));
        numbers.push(packet.header.wide);
        Appetite::More
    })?;
    Ok(numbers)
}

#[track_caller]
fn expect(links: &mut Links, numbers: std::ops::Range<u64>) {
    let mut seen = Vec::new();
    until(|| {
        seen.extend(poll(links).unwrap());
        seen.len() >= numbers.clone().count()
    });
    assert_eq!(seen, Vec::from_iter(numbers));
}

fn expect_nothing(links: &mut Links, milliseconds: u32) {
    for _ in 0..milliseconds {
        assert_eq!(poll(links), Ok(vec![]));
        thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn expect_failure(links: &mut Links, text: &str) {
    until(|| poll(links).is_err());
    let error = poll(links).unwrap_err().to_string();
    assert!(error.contains(text), "{error}");
}

fn until_closed(links: &mut Links, stranger: &mut TcpStream) {
    stranger.set_nonblocking(true).unwrap();
    until(|| {
        expect_nothing(links, 1);
        let outcome = stranger.read(&mut [0]).map_err(|cause| cause.kind());
        assert_ne!(outcome, Ok(1), "a stranger was answered");
        outcome != Err(std::io::ErrorKind::WouldBlock)
    });
}

#[test]
fn a_burst_waits_for_a_flush_unless_each_send_is_to_flush() {
    let (mut near, mut far, _) = pair(&[]);
    assert!((0..50).all(|number| send(&mut near, 1, number, 8)));
    expect_nothing(&mut far, 20);
    near.flush();
    expect(&mut far, 0..50);

    let (mut near, mut far, _) = pair(&[("NMAD_AUTO_FLUSH", "1")]);
    assert!(send(&mut near, 1, 0, 8));
    expect(&mut far, 0..1);
}

#[test]
fn what_a_full_socket_leaves_over_arrives_with_no_further_call_of_the_sender() {
    for driver in ["tcp", "local"] {
        let mut ranks = job_with(&Store::default(), &[2], &[("NMAD_DRIVER", driver)]).unwrap();
        let sent = (0..).take_while(|&number| send(&mut ranks[0], 1, number, LIMITS.packet)).count();
        ranks[0].flush();
        expect(&mut ranks[1], 0..sent as u64);
    }
}

#[test]
fn order_holds_when_both_ends_call_at_once() {
    let (mut low, mut high, _) = pair(&[]);
    assert!(send(&mut low, 1, 0, 8));
    let sent = (0..).take_while(|&number| send(&mut high, 0, number, 100_000)).count() as u64;
    low.flush();
    expect(&mut high, 0..1);
    expect(&mut low, 0..sent);
    assert!(send(&mut high, 0, sent, 8));
    high.flush();
    expect(&mut low, sent..sent + 1);
    // The connection that was left closes, which is no failure.
    thread::scope(|scope| [&mut low, &mut high].map(|links| _ = scope.spawn(|| expect_nothing(links, 600))));
}

#[test]
fn strangers_are_dropped_and_harm_nothing() {
    let (mut near, mut far, store) = pair(&[("CANELE_TCP_TIMEOUT", "1")]);
    let Record { knock, answer, places } = record(&store, 0);
    let greet =
        |secret, rank| [&Greeting { secret, rank, offset: 0 }.encode()[..], &frame(9, 0).encode()].concat();
    let noise = b"GET / HTTP/1.1\r\nHost: localhost\r\nAccept: *\r\n\r\n".to_vec();
    let whispers =
        [greet(knock ^ 1, 1), greet(answer, 1), greet(knock, 0), greet(knock, 2), noise, vec![1; 31]];
    for bytes in whispers {
        let mut stranger = TcpStream::connect(&places[0]).unwrap();
        stranger.write_all(&bytes).unwrap();
        until_closed(&mut near, &mut stranger);
    }
    assert!(send(&mut far, 0, 0, 8));
    far.flush();
    expect(&mut near, 0..1);
}

#[test]
fn silent_callers_cannot_use_up_the_descriptors() {
    let (mut near, mut far, store) = pair(&[("CANELE_TCP_TIMEOUT", "1000")]);
    let place = record(&store, 0).places.remove(0);
    let mut crowd: Vec<_> = (0..STRANGERS + 3).map(|_| TcpStream::connect(&place).unwrap()).collect();
    assert!(send(&mut far, 0, 0, 8));
    far.flush();
    expect(&mut near, 0..1);
    until_closed(&mut near, &mut crowd[0]);
}

#[test]
fn a_malformed_frame_from_a_member_is_an_error_that_names_it() {
    let frames = [
        frame(0, LIMITS.packet + 1),
        Frame::own(BLOCK, super::blocks::COUNT as u8, 1),
        Frame::own(200, 0, 0),
    ];
    assert_eq!(frames.map(|frame| Frame::decode(frame.encode())), [None; 3]);
    let (mut near, _far, store) = pair(&[]);
    let Record { knock, places, .. } = record(&store, 0);
    let mut member = TcpStream::connect(&places[0]).unwrap();
    member.write_all(&Greeting { secret: knock, rank: 1, offset: 0 }.encode()).unwrap();
    member.write_all(&frames[0].encode()).unwrap();
    expect_failure(&mut near, "lost rank 1 at 127.0.0.1: it sent something malformed");
}

#[test]
fn blocks_that_cannot_be_mapped_are_an_error_at_either_end() {
    alone(|| {
        let ((mut near, mut far, _), (mut lender, _peer, _)) = (pair(&[]), pair(&[]));
        lender.link(1).connect(1).unwrap();
        assert!(send(&mut near, 1, 0, 8));
        near.flush();
        expect(&mut far, 0..1);
        let block = near.link(1).borrow_block(1).unwrap();
        limit_memory();

        assert!(lender.link(1).borrow_block(1).is_none());
        expect_failure(&mut lender, "cannot map buffers for rank 1");

        near.link(1).ship_block(1, block.number, 8);
        expect_failure(&mut far, "cannot map buffers for rank 0");
        expect_failure(&mut far, "raise `ulimit -v`");
    });
}

#[test]
fn a_listener_that_does_not_know_the_secret_is_not_believed() {
    let (mut near, _far, store) = pair(&[]);
    let impostor = TcpListener::bind("127.0.0.1:0").unwrap();
    redirect(&store, 1, vec![impostor.local_addr().unwrap().to_string()]);
    assert!(send(&mut near, 1, 0, 8));
    let (mut call, _) = impostor.accept().unwrap();
    let mut greeting = [0; Greeting::SIZE];
    call.read_exact(&mut greeting).unwrap();
    call.write_all(&[&greeting[..], &frame(9, 0).encode()].concat()).unwrap();
    expect_failure(&mut near, "lost rank 1");
}

#[test]
fn a_peer_that_dies_is_named_and_one_that_leaves_is_not() {
    for dies in [true, false] {
        let (mut near, mut far, _) = pair(&[]);
        assert!(send(&mut far, 0, 0, 8));
        far.flush();
        expect(&mut near, 0..1);
        if dies {
            drop(far);
            expect_failure(&mut near, "lost rank 1");
        } else {
            let leaving = thread::spawn(move || far.close());
            expect_nothing(&mut near, 600);
            leaving.join().unwrap();
        }
    }
}

#[test]
fn an_address_that_refuses_gives_way_to_the_next_and_the_last_names_the_peer() {
    let (mut near, mut far, store) = pair(&[]);
    // A connected socket keeps its port from others, and accepts nothing on it.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = holder.local_addr().unwrap().to_string();
    redirect(&store, 1, [vec![closed.clone()], record(&store, 1).places].concat());
    redirect(&store, 0, vec![closed.clone()]);
    let error = far.link(0).connect(0).unwrap_err().to_string();
    assert!(error.contains(&format!("cannot reach rank 0 at {closed}: Connection refused")), "{error}");
    assert!(send(&mut near, 1, 0, 8));
    near.flush();
    expect(&mut far, 0..1);
}

#[test]
fn a_peer_that_no_address_answers_for_is_named_after_the_timeout() {
    let (mut near, _far, store) = pair(&[("CANELE_TCP_TIMEOUT", "1")]);
    // A listener whose queue is full ignores calls, as a firewall does.
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&deaf, 0).unwrap();
    let address = deaf.local_addr().unwrap();
    let call = || TcpStream::connect_timeout(&address, Duration::from_millis(100)).ok();
    let _queue: Vec<_> = std::iter::from_fn(call).take(16).collect();
    redirect(&store, 1, vec![address.to_string()]);
    let error = near.link(1).connect(1).unwrap_err().to_string();
    assert!(error.contains(&format!("cannot reach rank 1 at {address}: no answer for 1 s")), "{error}");
}

#[test]
fn long_payloads_keep_their_place_within_a_line() {
    let (mut near, mut far, _) = pair(&[]);
    let bytes: Vec<_> = (0..21_000u32).map(|index| (index % 251) as u8).collect();
    near.link(1).connect(1).unwrap();
    for shift in 0..2 * LINE {
        let (sent, mut has_come) = (&bytes[shift..][..20_000 + 3 * shift], false);
        assert!(near.link(1).send_bytes(1, frame(0, 0).header, sent));
        until(|| {
            let check = far.poll(|packet| {
                assert!(packet.payload == sent);
                assert_eq!(packet.payload.as_ptr().addr() % LINE, sent.as_ptr().addr() % LINE);
                has_come = true;
                Appetite::More
            });
            check.unwrap() && has_come
        });
    }
}
