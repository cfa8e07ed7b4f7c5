//! The simulated device must be as strict as it says, or tests over it show nothing.

use std::sync::Arc;
use std::time::Duration;

use super::{Card, Landing, Switch};
use crate::verbs::area::Area;
use crate::verbs::device::*;

const LEN: usize = 1 << 20;

struct End {
    device: Arc<dyn Device>,
    queue: CompletionQueue,
    pair: QueuePair,
    area: Area,
}

/// Two devices with a queue pair each, four deep.
fn ends(switch: &Switch, card: Card, service: Service) -> [End; 2] {
    let ends = [(); 2].map(|()| {
        let device = switch.device(card);
        let (queue, receives) = (device.completion_queue(8).unwrap(), Receives::Own { depth: 4 });
        let pair = device.queue_pair(Shape { service, completions: &queue, sends: 4, receives, parts: 1 });
        End { area: Area::new(&device, LEN, 64).unwrap(), pair: pair.unwrap(), device, queue }
    });
    for (ours, theirs) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
        let joined = ours.device.connect(&ours.pair, theirs.device.traits().route, theirs.pair.number, 5);
        assert_eq!(joined.is_ok(), service == Service::Connection);
    }
    ends
}

fn connection(card: Card) -> (Switch, [End; 2]) {
    let switch = Switch::new(1);
    (switch.clone(), ends(&switch, card, Service::Connection))
}

impl End {
    fn post(&self, verb: Verb<'_>, part: Part) -> std::io::Result<()> {
        let work =
            Work { id: 0, verb, parts: &[part], immediate: None, is_inline: false, is_signalled: true };
        // SAFETY: the area outlives the test's polls.
        unsafe { self.device.post(&self.pair, work) }
    }

    fn receive(&self, len: usize) {
        // SAFETY: as above.
        unsafe { self.device.receive(&self.pair, 0, &[self.area.part(0, len)]) }.unwrap();
    }

    fn poll(&self, times: usize) -> Vec<Done> {
        let mut done = Vec::new();
        (0..times).for_each(|_| self.device.poll(&self.queue, &mut done).unwrap());
        done
    }

    fn faults(&self) -> Vec<Option<Fault>> {
        self.poll(10_000).iter().map(|done| done.fault).collect()
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the device works only within this thread's polls.
        unsafe { self.area.bytes_mut(0, LEN) }
    }
}

#[test]
fn a_wrong_key_or_bound_fails_the_work_and_flushes_the_rest() {
    for case in 0..4 {
        let (_, [ours, theirs]) = connection(Card::default());
        let (mut part, mut remote) = (ours.area.part(0, 8), theirs.area.remote());
        match case {
            0 => part.key = ours.area.remote().key,
            1 => part.address += LEN as u64 - 7,
            2 => remote.key = theirs.area.part(0, 1).key,
            _ => remote.address += LEN as u64 - 7,
        }
        ours.post(Verb::Write(remote), part).unwrap();
        ours.post(Verb::Write(theirs.area.remote()), ours.area.part(0, 8)).unwrap();
        assert!(matches!(ours.faults()[..], [Some(Fault::Other(_)), Some(Fault::Flushed)]), "case {case}");
    }
}

#[test]
fn a_send_waits_for_a_receive_and_holds_its_place_meanwhile() {
    let (_, [ours, theirs]) = connection(Card::default());
    let send = || ours.post(Verb::Send, ours.area.part(0, 8));
    (0..4).for_each(|_| send().unwrap());
    assert!(ours.faults().is_empty() && send().is_err());
    theirs.receive(8);
    assert_eq!(theirs.faults(), [None]);
    assert!(send().is_err());
    assert_eq!(ours.faults(), [None]);
    send().unwrap();
}

#[test]
#[should_panic = "changed before its completion"]
fn a_send_buffer_is_busy_until_its_completion() {
    let (_, [mut ours, theirs]) = connection(Card::default());
    ours.post(Verb::Write(theirs.area.remote()), ours.area.part(0, 8)).unwrap();
    ours.bytes()[7] = 1;
    ours.faults();
}

#[test]
fn a_pulled_cable_exhausts_the_retries() {
    let (switch, [ours, theirs]) = connection(Card::default());
    switch.set_plugged(1, false);
    ours.post(Verb::Write(theirs.area.remote()), ours.area.part(0, 8)).unwrap();
    assert_eq!(ours.faults(), [Some(Fault::RetriesExhausted)]);
}

#[test]
fn only_a_shuffled_write_shows_its_end_too_soon() {
    for landing in [Landing::InOrder, Landing::Shuffled] {
        let (_, [mut ours, mut theirs]) = connection(Card { landing, ..Card::default() });
        let mut is_misleading = false;
        for value in 1..20 {
            ours.bytes()[..100].fill(value);
            ours.post(Verb::Write(theirs.area.remote()), ours.area.part(0, 100)).unwrap();
            while ours.poll(1).is_empty() {
                is_misleading |= theirs.bytes()[99] == value && theirs.bytes()[0] != value;
            }
            assert_eq!(theirs.bytes()[..100], [value; 100]);
        }
        assert_eq!(is_misleading, !theirs.device.lands_in_order(&theirs.pair));
    }
}

#[test]
fn a_write_takes_its_time_on_the_wire_and_a_round_trip() {
    let latency = Duration::from_micros(50);
    let (switch, [ours, theirs]) = connection(Card { latency, bandwidth: 1e9, ..Card::default() });
    (0..2).for_each(|_| ours.post(Verb::Write(theirs.area.remote()), ours.area.part(0, 500_000)).unwrap());
    (0..2).for_each(|_| while ours.poll(1).is_empty() {});
    assert_eq!(switch.elapsed(), Duration::from_micros(1100));
}

#[test]
fn a_datagram_needs_the_key_a_receive_and_room_for_its_header() {
    let [ours, theirs] = ends(&Switch::new(1), Card::default(), Service::Datagrams { key: 7 });
    let to = ours.device.address_handle(theirs.device.traits().route).unwrap();
    let send = |key, len| {
        ours.post(Verb::Datagram { to: &to, number: theirs.pair.number, key }, ours.area.part(0, len))
            .unwrap();
        (
            ours.faults()[0].is_none(),
            theirs.poll(9).pop().map(|done| done.fault.is_none().then_some(done.len)),
        )
    };
    assert_eq!(send(7, 8), (true, None));
    (0..2).for_each(|_| theirs.receive(48));
    assert_eq!(send(6, 8), (true, None));
    assert_eq!(send(7, 8), (true, Some(Some(48))));
    assert_eq!(send(7, 9), (true, Some(None)));
    assert_eq!(send(7, 4097), (false, None));
}

#[test]
fn a_seed_decides_which_datagrams_come() {
    let arrivals = |seed| {
        let [ours, theirs] = ends(&Switch::new(seed), Card::troubled(), Service::Datagrams { key: 7 });
        let to = ours.device.address_handle(theirs.device.traits().route).unwrap();
        (0..4).for_each(|_| theirs.receive(4096));
        let mut lens = Vec::new();
        for len in 1..1000 {
            let verb = Verb::Datagram { to: &to, number: theirs.pair.number, key: 7 };
            ours.post(verb, ours.area.part(0, len)).unwrap();
            ours.poll(3);
            lens.extend(theirs.poll(1).iter().map(|done| done.len).inspect(|_| theirs.receive(4096)));
        }
        lens
    };
    let mut lens = arrivals(1);
    assert!(lens == arrivals(1) && lens != arrivals(2) && !lens.is_sorted());
    lens.sort_unstable();
    assert!(
        lens.windows(2).any(|pair| pair[0] == pair[1]) && lens.windows(2).any(|pair| pair[0] + 1 < pair[1])
    );
}
