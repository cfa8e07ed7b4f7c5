//! Endpoints on simulated devices, with no link above them.

use std::collections::HashMap;

use canele_base::{Backing, Counter, Counters, Rank, Region, Settings};
use fastrand::Rng;

use super::fragment::FRAGMENT;
use super::simulated::{Card, Landing, Switch};
use super::slots::Shared;
use super::{Endpoint, Pair};
use crate::Target;
use crate::fabric::adapter::{Adapter, Deliveries, Snag, Ticket};

const LONGEST: usize = (64 << 10) + 32;
/// The first buffers of a pool are posted, with their places as tickets. The last is for sending.
const RECEIVES: usize = 4;
const SEND: Ticket = RECEIVES as Ticket;
const TRANSFER: Ticket = 100;

fn open(switch: &Switch, rank: Rank, size: u32, card: Card, variables: &str) -> std::io::Result<Endpoint> {
    let variables = format!("NMAD_RCACHE_POLICY=nocache NMAD_DRIVER={variables}");
    let (settings, _) =
        Settings::parse(variables.split(' ').filter_map(|each| each.split_once('='))).unwrap();
    Endpoint::new(switch.device(card), rank, size, Pair::choose(&settings, 2, 100)?, &settings)
}

struct End {
    endpoint: Endpoint,
    pool: Vec<u8>,
    messages: Vec<Vec<u8>>,
    ended: HashMap<Ticket, usize>,
    failures: Vec<String>,
}

impl End {
    fn buffer(&mut self, place: usize, len: usize) -> Region {
        let start = self.pool.as_mut_ptr() as usize;
        Region {
            address: start + place * LONGEST,
            len,
            backing: Backing::Pool { start, len: self.pool.len() },
        }
    }

    fn post(&mut self, place: usize) {
        let region = self.buffer(place, LONGEST);
        // SAFETY: the pool outlives the endpoint, and the buffer is read only once it is completed.
        unsafe { self.endpoint.receive(0, region, place as Ticket) }.unwrap();
    }

    fn poll(&mut self) {
        let mut completions = Vec::new();
        self.endpoint.poll(&mut completions).unwrap();
        for completion in completions {
            match (completion.ticket as usize, completion.outcome) {
                (place @ ..RECEIVES, Ok(len)) => {
                    self.messages.push(self.pool[place * LONGEST..][..len].into());
                    self.post(place);
                }
                (_, Ok(len)) => _ = self.ended.insert(completion.ticket, len),
                (_, Err(cause)) => self.failures.push(cause.to_string()),
            }
        }
        let losses = std::iter::from_fn(|| self.endpoint.lost());
        self.failures.extend(losses.map(|(peer, cause)| format!("rank {peer}: {cause}")));
    }
}

/// Every rank but the first knows the first, and the other way round.
struct Job {
    switch: Switch,
    ends: Vec<End>,
}

impl Job {
    /// Each rank is given the value of its `NMAD_DRIVER`, and then any other variables.
    fn new(card: Card, ranks: &[&str]) -> Self {
        let switch = Switch::new(1);
        let join = |(rank, variables): (Rank, &&str)| {
            let endpoint = open(&switch, rank, ranks.len() as u32, card, variables).unwrap();
            let (pool, ended) = (vec![0; (RECEIVES + 1) * LONGEST], HashMap::new());
            let mut end = End { endpoint, pool, messages: Vec::new(), ended, failures: Vec::new() };
            (0..RECEIVES).for_each(|place| end.post(place));
            end
        };
        let mut ends: Vec<_> = (0..).zip(ranks).map(join).collect();
        for (from, to) in (1..ends.len()).flat_map(|rank| [(0, rank), (rank, 0)]) {
            let address = ends[to].endpoint.address();
            ends[from].endpoint.connect(to as Rank, &address).unwrap();
        }
        Self { switch, ends }
    }

    /// The same, once every channel that traffic earns is open.
    fn warm(card: Card, ranks: &[&str]) -> Self {
        let mut job = Self::new(card, ranks);
        for rank in 1..ranks.len() {
            job.ends[0].endpoint.inject(rank as Rank, 0, &[0; 100]).unwrap();
            job.send(rank, &[0; 100]);
        }
        job.settle();
        job.ends[0].messages.clear();
        job
    }

    #[track_caller]
    fn until<T>(&mut self, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let step = |_| {
            let found = look(self);
            self.ends.iter_mut().for_each(End::poll);
            found
        };
        (0..1_000_000).find_map(step).expect("the job is stuck")
    }

    #[track_caller]
    fn insist<T>(
        &mut self,
        rank: usize,
        mut begin: impl FnMut(&mut Endpoint) -> Result<T, Snag>,
    ) -> Result<T, Snag> {
        self.until(|job| {
            Some(begin(&mut job.ends[rank].endpoint)).filter(|tried| !matches!(tried, Err(Snag::Busy)))
        })
    }

    fn settle(&mut self) {
        (0..2000).for_each(|_| self.ends.iter_mut().for_each(End::poll));
    }

    /// Sends to rank 0 from the pool, and waits until the buffer is free or something has failed.
    fn send(&mut self, from: usize, message: &[u8]) {
        self.ends[from].pool[RECEIVES * LONGEST..][..message.len()].copy_from_slice(message);
        let region = self.ends[from].buffer(RECEIVES, message.len());
        // SAFETY: the buffer is left alone until its completion.
        self.insist(from, |endpoint| unsafe { endpoint.send(0, 0, region, SEND) }).unwrap();
        self.until(|job| job.ends[from].ended.remove(&SEND).or(job.ends[from].failures.first().map(|_| 0)));
    }

    /// The room must outlive the job, and be read only once rank 0 has been told of the end.
    fn expect(&mut self, room: &[Region], ticket: Ticket) -> Result<Target, Snag> {
        // SAFETY: see above.
        self.insist(0, |endpoint| unsafe { endpoint.expect(1, room, ticket) })
    }

    /// The bytes must outlive the job.
    fn deliver(&mut self, bytes: &[Region], to: Target, ticket: Ticket) -> Result<(), Snag> {
        // SAFETY: see above.
        self.insist(1, |endpoint| unsafe { endpoint.deliver(0, bytes, to, ticket) })
    }

    #[track_caller]
    fn failure(&mut self, rank: usize) -> String {
        self.until(|job| job.ends[rank].failures.last().cloned())
    }
}

fn noise(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

fn host(bytes: &mut [u8]) -> Region {
    Region { address: bytes.as_mut_ptr() as usize, len: bytes.len(), backing: Backing::Host }
}

#[test]
fn packets_arrive_whole_however_writes_land_and_flags_are_polled_only_where_that_is_in_order() {
    let edges = [1, 48, 112, 176, FRAGMENT, 2 * FRAGMENT, LONGEST - 1];
    let lens = edges.into_iter().flat_map(|len| [len, len + 1]).cycle().take(70);
    let messages: Vec<_> = lens.enumerate().map(|(seed, len)| noise(seed, len)).collect();
    for (driver, has_ring) in [("iblr2", true), ("ibcopy", true), ("ibsrq", false)] {
        for (landing, alignment) in [(Landing::InOrder, 1), (Landing::Shuffled, 64), (Landing::InOrder, 4096)]
        {
            let variables = format!("{driver} NMAD_IBVERBS_ALIGN={alignment}");
            let mut job = Job::warm(Card { landing, ..Card::default() }, &[&*variables; 2]);
            let before = job.switch.usage(1);
            messages.iter().for_each(|message| job.send(1, message));
            job.settle();
            assert!(job.ends[0].messages == messages, "{variables}, {landing:?}");

            let (usage, is_polled) =
                (job.switch.usage(1), !job.ends[0].endpoint.connections.polled.is_empty());
            assert_eq!(
                (usage.writes > 0, usage.sends > 0, usage.datagrams),
                (has_ring, !has_ring, before.datagrams)
            );
            assert_eq!(is_polled, has_ring && landing == Landing::InOrder);
            assert_eq!(job.ends[1].endpoint.works.copies.count() > 0, driver == "ibcopy");
            assert_eq!(usage.registrations, before.registrations + 1, "the pool, or else the copies, once");
        }
    }
}

#[test]
fn bursts_lengthen_the_shared_queue_up_to_its_bound_and_a_trickle_does_not() {
    let mut job = Job::warm(Card::default(), &["ibsrq"; 10]);
    let first = job.ends[0].endpoint.shared.depth();
    (0..300).for_each(|_| job.send(1, &[1; 500]));
    assert_eq!(job.ends[0].endpoint.shared.depth(), first);

    let mut sent = 300;
    for _ in 0..20 {
        for end in &mut job.ends[1..] {
            sent += (0..).take_while(|_| end.endpoint.inject(0, 0, &[2; 32]).is_ok()).count();
        }
        (0..20).for_each(|_| job.ends[1..].iter_mut().for_each(End::poll));
        job.until(|job| (job.ends[0].messages.len() == sent).then_some(()));
    }
    assert!((2 * first..=Shared::MOST).contains(&job.ends[0].endpoint.shared.depth()));
}

#[test]
fn a_long_transfer_is_one_write_and_nothing_else() {
    let (mut message, mut room) = (noise(1, 1 << 20), vec![0; 2 << 20]);
    let mut job = Job::warm(Card { landing: Landing::Shuffled, ..Card::default() }, &["ibrcache"; 2]);
    let before = job.switch.usage(1);
    let target = job.expect(&[host(&mut room)], TRANSFER).unwrap();
    job.deliver(&[host(&mut message)], target, TRANSFER).unwrap();
    assert_eq!(job.until(|job| job.ends[0].ended.remove(&TRANSFER)), message.len());
    assert!(room[..message.len()] == message);
    job.settle();
    let usage = job.switch.usage(1);
    assert_eq!((usage.writes - before.writes, usage.sends, usage.datagrams), (1, 0, before.datagrams));
}

#[test]
fn sendrecv_moves_sixteen_runs_to_their_own_expectation_in_any_order() {
    let mut messages: Vec<_> = (0..5).map(|seed| noise(seed, 16_000)).collect();
    let mut rooms = vec![vec![0; 16_000]; 5];
    let runs = |bytes: &mut [u8], len| bytes.chunks_mut(len).map(host).collect::<Vec<_>>();
    let mut job = Job::warm(Card::default(), &["ibsendrecv"; 2]);
    let expect = |(ticket, room): (Ticket, &mut Vec<u8>)| job.expect(&runs(room, 1000), ticket).unwrap();
    let targets: Vec<_> = (TRANSFER..).zip(&mut rooms).map(expect).collect();
    for turn in [3, 1, 0, 4, 2] {
        job.deliver(&runs(&mut messages[turn], 1100), targets[turn], TRANSFER + turn as Ticket).unwrap();
    }
    job.until(|job| job.ends.iter().all(|end| end.ended.len() == 5).then_some(()));
    assert!(rooms == messages);
    assert_eq!((job.switch.usage(1).sends, job.switch.usage(1).writes), (5, 0));
    assert!(matches!(job.expect(&runs(&mut rooms[0], 999), TRANSFER), Err(Snag::Refused)));
}

#[test]
fn ranks_with_unlike_pairs_meet_in_their_pools() {
    for drivers in [["ibsendrecv", "ibsrq"], ["ibcopy", "ibsendrecv"]] {
        let (mut job, mut own) = (Job::warm(Card::default(), &drivers), [0; 100]);
        assert!(matches!(job.expect(&[host(&mut own)], TRANSFER), Err(Snag::Refused)), "{drivers:?}");
        let [room, bytes] = [0, 1].map(|rank| job.ends[rank].buffer(RECEIVES, 1000));
        job.ends[1].pool[RECEIVES * LONGEST..].fill(7);
        let target = job.expect(&[room], TRANSFER).unwrap();
        job.deliver(&[bytes], target, TRANSFER).unwrap();
        job.until(|job| job.ends[0].ended.remove(&TRANSFER));
        assert_eq!(job.ends[0].pool[RECEIVES * LONGEST..][..1000], [7; 1000]);
    }
}

#[test]
fn a_flipped_bit_in_a_packet_is_an_error_and_never_data() {
    for driver in ["iblr2", "ibcopy", "ibsrq"] {
        let mut job = Job::warm(Card::default(), &[&*format!("{driver} NMAD_IBVERBS_CHECKSUM=1"); 2]);
        job.send(1, &noise(1, 40_000));
        job.settle();
        job.switch.spoil(1, 1000);
        job.send(1, &noise(2, 40_000));
        assert!(job.failure(0).starts_with("rank 1: what it sent fails its checksum"), "{driver}");
        job.settle();
        assert!(job.ends[0].messages == [noise(1, 40_000)], "{driver}");
    }
}

#[test]
fn a_flipped_bit_in_a_transfer_is_an_error_and_never_data() {
    for variables in [
        "ibrcache NMAD_RCACHE_CHECKSUM=1",
        "ibsendrecv NMAD_RCACHE_CHECKSUM=1",
        "ibrcache NMAD_IBVERBS_CHECKSUM=1",
    ] {
        let (mut message, mut room) = (noise(1, 100_000), vec![0; 200_000]);
        let mut job = Job::warm(Card::default(), &[variables; 2]);
        for is_spoilt in [false, true] {
            if is_spoilt {
                job.switch.spoil(1, 1000);
            }
            let target = job.expect(&[host(&mut room)], TRANSFER).unwrap();
            job.deliver(&[host(&mut message)], target, TRANSFER).unwrap();
            job.settle();
            assert_eq!(job.ends[0].ended.remove(&TRANSFER).is_none(), is_spoilt, "{variables}");
        }
        assert!(job.failure(0).starts_with("rank 1: what it sent fails its checksum"), "{variables}");
    }
}

#[test]
fn what_cannot_be_pinned_is_refused_unless_the_driver_needs_it_to_start() {
    let error =
        open(&Switch::new(1), 0, 2, Card { pin_limit: 64 << 10, ..Card::default() }, "ib").err().unwrap();
    assert!(error.to_string().contains("`ulimit -l` is "), "{error}");

    let (mut job, mut own) = (Job::warm(Card::default(), &["ibrcache"; 2]), [0; 100]);
    let on_device = Backing::Device {
        start: own.as_ptr() as usize,
        len: own.len(),
        id: 1,
        device: 0,
        vendor: canele_base::Vendor::Cuda,
    };
    assert!(matches!(
        job.expect(&[Region { backing: on_device, ..host(&mut own) }], TRANSFER),
        Err(Snag::Refused)
    ));
    job.switch.alter(0, |card| card.pin_limit = 0);
    assert!(matches!(job.expect(&[host(&mut own)], TRANSFER), Err(Snag::Refused)));
    let pool = job.ends[0].buffer(RECEIVES, 100);
    assert!(matches!(job.expect(&[pool], TRANSFER), Err(Snag::Refused)));
}

#[test]
fn a_packet_that_cannot_be_pinned_goes_as_datagrams() {
    for driver in ["iblr2", "ibcopy", "ibsrq"] {
        let mut job = Job::warm(Card::default(), &[driver; 2]);
        job.switch.alter(1, |card| card.pin_limit = 0);
        job.send(1, &noise(1, 40_000));
        job.settle();
        assert!(job.ends[0].messages == [noise(1, 40_000)] && job.ends[1].failures.is_empty(), "{driver}");
        let mut counters = Counters::default();
        job.ends[1].endpoint.count(&mut counters);
        assert_eq!(counters[Counter::IbDatagramPackets], 2, "{driver}: the one that warmed it, and this");
    }
}

#[test]
fn a_pool_can_be_pinned_when_the_programs_buffers_have_reached_the_limit() {
    let mut rooms = vec![vec![0; 100_000]; 200];
    let mut job = Job::warm(Card { pin_limit: 20 << 20, ..Card::default() }, &["ibrcache"; 2]);
    let expect = |(ticket, room): (Ticket, &mut Vec<u8>)| job.expect(&[host(room)], ticket).ok();
    assert!((1..200).contains(&(TRANSFER..).zip(&mut rooms).map_while(expect).count()));
    let pool = job.ends[0].buffer(RECEIVES, 100);
    job.expect(&[pool], SEND).unwrap();
}

#[test]
fn retries_that_run_out_name_the_peer_and_the_port_if_that_is_down() {
    for (unplugged, reason) in [(0, "raise CANELE_IBVERBS_TIMEOUT"), (1, "down")] {
        let mut job = Job::warm(Card::default(), &["iblr2"; 2]);
        job.switch.set_plugged(unplugged, false);
        job.ends[1].endpoint.inject(0, 0, &[0; 32]).unwrap();
        let failure = job.failure(1);
        assert!(failure.starts_with("rank 0: ") && failure.contains(reason), "{failure}");
    }
}

#[test]
fn connections_wait_for_traffic_unless_they_are_not_to_be_lazy() {
    for (variables, open) in [("iblr2", 0), ("iblr2 NMAD_IBVERBS_LAZY_CONNECT=0", 3)] {
        let mut job = Job::new(Card::troubled(), &[variables; 4]);
        job.settle();
        job.until(|job| (job.ends[0].endpoint.connections.rings == open).then_some(()));
        assert_eq!(job.switch.usage(0).connections, open);
    }
}
