//! Models of the ring and the doorbell, which loom runs in every order that the memory model allows.
//!
//! `ci/loom` runs them, and then weakens each ordering and fence in turn to see one of them fail.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use loom::thread::{spawn, yield_now};

use super::doorbell::{Awaited, Doorbell, Event};
use super::ring::{Cell, Consumed, Consumer, INLINE, Odometer, Producer, Ring};
use crate::Header;
use crate::sync::{AtomicU32, UnsafeCell};

const LINE: usize = 64;
const LINES: usize = 4;

#[repr(align(64))]
struct Bytes(std::cell::UnsafeCell<[u8; LINES * LINE]>);

/// What two processes would map.
struct Shared {
    cells: Vec<Cell>,
    bytes: Bytes,
    /// Loom cannot see accesses to the bytes, so each is repeated on the cell for its line.
    lines: [UnsafeCell<()>; LINES],
    consumed: Consumed,
    senders_bell: Doorbell,
    receivers_bell: Doorbell,
}

// SAFETY: loom runs one thread at a time, and reports the accesses that would race.
unsafe impl Sync for Shared {}

impl Shared {
    fn new(cells: usize) -> (Arc<Self>, Producer, Consumer) {
        // SAFETY: all zeros is an empty cell.
        let cell = |_| Cell { word: AtomicU32::new(0), body: UnsafeCell::new(unsafe { std::mem::zeroed() }) };
        let shared = Arc::new(Self {
            cells: (0..cells).map(cell).collect(),
            bytes: Bytes([0; LINES * LINE].into()),
            lines: std::array::from_fn(|_| UnsafeCell::new(())),
            consumed: Consumed { cells: AtomicU32::new(0), bytes: AtomicU32::new(0) },
            senders_bell: Doorbell(AtomicU32::new(0)),
            receivers_bell: Doorbell(AtomicU32::new(0)),
        });
        let bytes = NonNull::new(shared.bytes.0.get()).unwrap();
        // SAFETY: the parts are zeros, and each model keeps them for as long as the two ends.
        let ring = unsafe { Ring::new(shared.cells[..].into(), bytes, (&shared.consumed).into()) };
        (shared, Producer::new(ring), Consumer::new(ring))
    }

    fn lines_of(&self, start: *const u8, len: usize) -> &[UnsafeCell<()>] {
        if len <= INLINE {
            return &[];
        }
        let offset = start.addr() - self.bytes.0.get().addr();
        &self.lines[offset / LINE..(offset + len).div_ceil(LINE)]
    }

    fn push(&self, producer: &mut Producer, number: u8, len: usize) -> bool {
        self.push_with(producer, &mut Odometer::new(usize::MAX / 2), number, len)
    }

    fn push_with(&self, producer: &mut Producer, odometer: &mut Odometer, number: u8, len: usize) -> bool {
        producer.push(odometer, header(number), len, |room| {
            self.lines_of(room.as_ptr().cast(), len).iter().for_each(|line| line.with_mut(|_| ()));
            room.fill(MaybeUninit::new(number));
        })
    }

    fn pop(&self, consumer: &mut Consumer, number: u8, len: usize) -> bool {
        let check = |seen, payload: &[u8]| {
            self.lines_of(payload.as_ptr(), payload.len()).iter().for_each(|line| line.with(|_| ()));
            assert_eq!((seen, payload), (header(number), &vec![number; len][..]));
        };
        consumer.pop(check).is_some()
    }
}

fn header(number: u8) -> Header {
    Header { kind: number, narrow: number.into(), wide: number.into() }
}

fn spin_until(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        yield_now();
    }
}

/// Waits as the runtime does. The model's sleep has no limit, so a lost wake-up is a hang.
fn sleep_until(bell: &Doorbell, awaited: Awaited, mut is_done: impl FnMut() -> bool) {
    loop {
        let armed = bell.arm(awaited);
        if is_done() {
            return;
        }
        bell.sleep(armed, Duration::MAX);
    }
}

/// Passes packets of these lengths through a ring of so many cells.
fn stream(cells: usize, lens: &'static [usize]) {
    stream_in_laps(cells, usize::MAX / 2, lens);
}

fn stream_in_laps(cells: usize, lap: usize, lens: &'static [usize]) {
    loom::model(move || {
        let (shared, mut producer, mut consumer) = Shared::new(cells);
        let theirs = shared.clone();
        let sender = spawn(move || {
            let mut odometer = Odometer::new(lap);
            for (number, &len) in (1..).zip(lens) {
                spin_until(|| theirs.push_with(&mut producer, &mut odometer, number, len));
            }
        });
        (1..).zip(lens).for_each(|(number, &len)| spin_until(|| shared.pop(&mut consumer, number, len)));
        sender.join().unwrap();
        assert!(consumer.pop(|_, _| ()).is_none());
    });
}

#[test]
fn a_cell_is_read_once_written_and_written_again_once_read() {
    stream(1, &[1, INLINE, 0]);
    stream(2, &[8, 8, 8]);
}

#[test]
fn so_are_the_bytes_of_long_payloads() {
    stream(4, &[2 * LINE, 2 * LINE, INLINE + 1]);
}

#[test]
fn a_payload_that_would_wrap_waits_for_the_start_of_the_ring() {
    stream(4, &[LINE, 2 * LINE, 2 * LINE]);
}

#[test]
fn a_rewind_overwrites_only_what_has_been_read() {
    stream_in_laps(4, LINE, &[LINE, LINE, 2 * LINE]);
}

#[test]
fn a_ring_after_a_packet_wakes_the_receiver() {
    loom::model(|| {
        let (shared, mut producer, mut consumer) = Shared::new(1);
        let theirs = shared.clone();
        // The tap may miss. A sender makes up for that before it sleeps itself.
        let sender = spawn(move || {
            assert!(theirs.push(&mut producer, 1, 8));
            theirs.receivers_bell.tap(Event::Packet);
            if !producer.is_drained() {
                theirs.receivers_bell.ring(Event::Packet);
            }
        });
        sleep_until(&shared.receivers_bell, Awaited::Packet, || shared.pop(&mut consumer, 1, 8));
        sender.join().unwrap();
    });
}

#[test]
fn a_ring_after_making_room_wakes_the_sender() {
    loom::model(|| {
        let (shared, mut producer, mut consumer) = Shared::new(1);
        assert!(shared.push(&mut producer, 1, 8));
        let theirs = shared.clone();
        let receiver = spawn(move || {
            assert!(theirs.pop(&mut consumer, 1, 8));
            theirs.senders_bell.ring(Event::Room);
        });
        sleep_until(&shared.senders_bell, Awaited::PacketOrRoom, || shared.push(&mut producer, 2, 8));
        receiver.join().unwrap();
    });
}

#[test]
fn a_tap_is_enough_once_a_first_sleep_has_run_out() {
    loom::model(|| {
        let (shared, mut producer, mut consumer) = Shared::new(1);
        shared.receivers_bell.arm(Awaited::Packet);
        let theirs = shared.clone();
        let sender = spawn(move || {
            assert!(theirs.push(&mut producer, 1, 8));
            theirs.receivers_bell.tap(Event::Packet);
        });
        sleep_until(&shared.receivers_bell, Awaited::Packet, || shared.pop(&mut consumer, 1, 8));
        sender.join().unwrap();
    });
}
