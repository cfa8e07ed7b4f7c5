//! One suite that every driver must pass. The ranks of a job are threads of the test.

mod transfers;

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use canele_base::Rank;
use canele_base::settings::Driver;
use fastrand::Rng;
use transfers::*;

use crate::ofi::tests::job as ofi_job;
use crate::portals::tests::{self as portals, Fault};
use crate::simulated::{Card, Cluster, Landing, Switch};
use crate::testing::{NEVER, job, until};
use crate::{Appetite, Awaited, Block, Direction, Header, Limits, Links, Refused, Span, simulated};

/// Runs each of `$test` on a job of each driver.
macro_rules! suite {
    ($($driver:ident: $job:expr => [$($test:ident),*];)*) => {
        $(mod $driver {
            use super::*;
            suite!(@on $job, packets_arrive_whole_and_in_order, a_full_link_refuses_until_the_peer_polls,
                ranks_that_all_send_at_once_lose_nothing, a_peer_that_does_not_poll_holds_up_no_other,
                long_runs_move_by_blocks_or_directly $(, $test)*);
        })*
    };
    (@on $job:expr, $($test:ident),*) => { $(#[test] fn $test() { super::$test(Job($job)) })* };
}

suite! {
    loopback: open(1, Driver::Loopback) => [copies_move_a_prefix_and_nothing_else, a_sleeper_is_woken];
    shm: open(4, Driver::Shm) => [a_sleeper_is_woken];
    cma: open(4, Driver::Cma) => [copies_move_a_prefix_and_nothing_else, a_bad_range_is_refused_alone];
    tcp: open(4, Driver::Tcp) => [a_sleeper_is_woken];
    tcp_posix: open(4, Driver::TcpPosix) => [a_sleeper_is_woken];
    local: open(4, Driver::Local) => [a_sleeper_is_woken];
    tcp_over_ipv6: job(&[1, 1], &[("CANELE_TCP_INTERFACES", "::1")]).unwrap() => [];
    shm_and_tcp: job(&[2, 2], &[]).unwrap() => [a_sleeper_is_woken];
    ofi: { let Some(job) = ofi_job("ofi") else { return }; job }
        => [a_sleeper_is_woken];
    ofi_msg: { let Some(job) = ofi_job("ofi_msg") else { return }; job }
        => [a_sleeper_is_woken];
    mock_tagged: simulated::fabric(4, 0) => [];
    mock_untagged: simulated::fabric(4, 1) => [];
    mock_without_inject: simulated::fabric(4, 2) => [];
    mock_with_deliveries: simulated::fabric(4, 5) => [];
    mock_with_neither: simulated::fabric(4, 3) => [];
    ucx_tcp: { let Some(job) = ucx("tcp") else { return }; job } => [a_sleeper_is_woken];
    ucx_posix: { let Some(job) = ucx("posix") else { return }; job } => [a_sleeper_is_woken];
    portals4: { let Some(job) = portals::installed(4) else { return }; job } => [];
    portals4_stand_in: portals::stand_in(4, Fault::None) => [];
    portals4_stand_in_with_short_queues: portals::stand_in(4, Fault::ShortQueues) => [];
    verbs_datagram: verbs("datagram", Card::default()) => [];
    verbs_troubled_datagram: verbs("datagram", Card::troubled()) => [];
    verbs_connection: verbs("connection", Card::default()) => [];
    verbs_ring: verbs("ring", Card { landing: Landing::InOrder, ..Card::default() }) => [];
    verbs_sendrecv: verbs_by("ibsendrecv", "ring", Card::troubled()) => [];
    verbs_every_channel: verbs("200:ring,20K:datagram,1M:connection,datagram", Card::troubled()) => [];
    tcp_rails: job(&[4], &[("NMAD_DRIVER", "tcp+tcp")]).unwrap() => [a_sleeper_is_woken];
    ofi_and_tcp_rails: { let Some(job) = ofi_job("ofi+tcp") else { return }; job }=> [];
    simulation: simulated::network(4, 1) => [copies_move_a_prefix_and_nothing_else];
}

/// Each rank's drivers. Most tests send from the last rank to rank 0.
struct Job(Vec<Links>);

/// Some of libfabric's providers crash unless the ranks close together, as those of a real job do.
impl Drop for Job {
    fn drop(&mut self) {
        if !thread::panicking() && self.sender().link(0).name(0) == "ofi" {
            thread::scope(|scope| self.0.iter_mut().for_each(|links| _ = scope.spawn(|| links.close())));
        }
    }
}

impl Job {
    fn last(&self) -> Rank {
        self.0.len() as Rank - 1
    }

    fn sender(&mut self) -> &mut Links {
        self.0.last_mut().unwrap()
    }

    fn connect(&mut self) -> Limits {
        self.sender().link(0).connect(0).unwrap()
    }

    /// Whether the way to rank 0 is a library's, which moves long runs itself and works only when it is called.
    fn is_fabric(&mut self) -> bool {
        self.sender().link(0).direct().is_some()
    }

    /// Polls rank 0 once, and checks that what comes is the start of `expected`.
    fn receive(&mut self, expected: &mut VecDeque<Letter>) {
        let (source, before) = (self.last(), expected.len());
        self.sender().flush();
        if self.is_fabric() {
            assert_eq!(self.sender().poll(|_| panic!("a packet was made up")), Ok(false));
        }
        let any = self.0[0].poll(|packet| {
            let Letter { header, payload } = expected.pop_front().expect("a packet was made up");
            assert_eq!((packet.source, packet.header), (source, header));
            assert!(packet.payload == payload, "{} bytes are wrong", payload.len());
            if payload.len() % 3 == 0 { Appetite::Enough } else { Appetite::More }
        });
        assert_eq!(any, Ok(expected.len() < before));
    }

    /// Looks at the next packet, where the driver can, and takes it or leaves it.
    fn watch(&mut self, expected: &mut VecDeque<Letter>, takes: bool) {
        let source = self.last();
        self.0[0].watch(source, 2, |packet| {
            let Letter { header, payload } = expected.front().expect("a packet was made up");
            assert!((packet.source, packet.header) == (source, *header) && packet.payload == payload);
            takes.then(|| expected.pop_front())
        });
    }

    fn receive_all(&mut self, expected: &mut VecDeque<Letter>) {
        // A yield after each packet would outlast the test's patience on a loaded machine.
        until(|| {
            loop {
                let before = expected.len();
                self.receive(expected);
                if expected.is_empty() || expected.len() == before {
                    break expected.is_empty();
                }
            }
        });
    }

    /// Sends packets of `len` bytes until one is refused.
    fn fill(&mut self, len: usize) -> VecDeque<Letter> {
        let letters = (0..1 << 23).map(|seed| Letter::new(&mut Rng::with_seed(seed), len));
        let sent: VecDeque<_> = letters.take_while(|letter| letter.send(self.sender(), 0)).collect();
        assert!((1..1 << 23).contains(&sent.len()), "a link takes some packets, but not without end");
        sent
    }

    /// Ranks learn what they must know of each other from a first packet.
    fn greet(&mut self) {
        self.connect();
        let letter = Letter::new(&mut Rng::with_seed(0), 0);
        until(|| {
            self.receive(&mut VecDeque::new());
            letter.send(self.sender(), 0)
        });
        self.receive_all(&mut [letter].into());
    }
}

/// A packet that is yet to arrive.
struct Letter {
    header: Header,
    payload: Vec<u8>,
}

impl Letter {
    fn new(dice: &mut Rng, len: usize) -> Self {
        let header = Header { kind: dice.u8(..Header::KINDS), narrow: dice.u32(..), wide: dice.u64(..) };
        Self { header, payload: noise(dice, len) }
    }

    /// Of any length, and often of one at a limit.
    fn any(dice: &mut Rng, Limits { short, packet, .. }: Limits) -> Self {
        let lens = [0, short, short + 1, packet, dice.usize(..=packet)];
        let len = lens.get(dice.usize(..40)).copied().unwrap_or_else(|| dice.usize(..300));
        Self::new(dice, len)
    }

    fn send(&self, links: &mut Links, peer: Rank) -> bool {
        let (len, mut filled) = (self.payload.len(), false);
        let fill = |room: &mut [MaybeUninit<u8>]| {
            assert_eq!(room.len(), len);
            room.iter_mut().zip(&self.payload).for_each(|(place, &byte)| *place = MaybeUninit::new(byte));
            filled = true;
        };
        let sent = match self.header.narrow % 2 {
            0 => links.send(peer, self.header, len, fill),
            _ => links.send_by_shuttle(peer, self.header, len, fill),
        };
        assert_eq!(filled, sent);
        sent
    }
}

fn packets_arrive_whole_and_in_order(mut job: Job) {
    let (limits, mut dice, mut expected) = (job.connect(), Rng::with_seed(1), VecDeque::new());
    assert!(limits.short < limits.packet);
    for step in 0..20_000 {
        let letter = Letter::any(&mut dice, limits);
        until(|| {
            letter.send(job.sender(), 0) || {
                assert!(!expected.is_empty(), "an empty link refused {} bytes", letter.payload.len());
                job.receive(&mut expected);
                false
            }
        });
        expected.push_back(letter);
        // The receiver keeps up and lags by turns.
        if step / 1000 % 2 == 0 {
            job.watch(&mut expected, dice.bool());
            job.receive(&mut expected);
            assert_eq!(job.connect(), limits);
        }
    }
    job.receive_all(&mut expected);
    (0..100).for_each(|_| job.receive(&mut expected));
}

fn a_full_link_refuses_until_the_peer_polls(mut job: Job) {
    let Limits { short, packet, .. } = job.connect();
    for len in [0, packet, short, short + 1, packet, packet / 3, packet] {
        let mut expected = job.fill(len);
        job.receive_all(&mut expected);
    }
}

fn ranks_that_all_send_at_once_lose_nothing(mut job: Job) {
    const EACH: usize = 2000;
    let (size, finished) = (job.0.len() as Rank, AtomicU32::new(0));
    let needs_polls = job.is_fabric();
    let stream = |from: Rank, to: Rank, limits: Limits| {
        let mut dice = Rng::with_seed(u64::from(from * size + to));
        (0..EACH).map(move |_| Letter::any(&mut dice, limits)).peekable()
    };
    let run = |rank: Rank, links: &mut Links| {
        let limits: Vec<_> = (0..size).map(|peer| links.link(peer).connect(peer).unwrap()).collect();
        let mut outgoing: Vec<_> = (0..size).map(|to| stream(rank, to, limits[to as usize])).collect();
        let mut incoming: Vec<_> = (0..size).map(|from| stream(from, rank, limits[from as usize])).collect();
        until(|| {
            for (peer, letters) in (0..).zip(&mut outgoing) {
                while letters.next_if(|letter| letter.send(links, peer)).is_some() {}
            }
            let polled = links.poll(|packet| {
                let letter = incoming[packet.source as usize].next().expect("a packet was made up");
                assert!(packet.header == letter.header && packet.payload == letter.payload);
                Appetite::More
            });
            polled.unwrap();
            outgoing.iter().chain(&incoming).all(|letters| letters.len() == 0)
        });
        // The mock has no courier.
        finished.fetch_add(1, Ordering::Relaxed);
        until(|| {
            !needs_polls || links.poll(|_| panic!()).is_ok() && finished.load(Ordering::Relaxed) == size
        });
    };
    thread::scope(|scope| {
        (0..).zip(&mut job.0).for_each(|(rank, links)| _ = scope.spawn(move || run(rank, links)))
    });
}

fn a_peer_that_does_not_poll_holds_up_no_other(mut job: Job) {
    let (Limits { packet, .. }, mut dice) = (job.connect(), Rng::with_seed(1));
    for idler in 1..job.last() {
        job.sender().link(idler).connect(idler).unwrap();
        job.0[idler as usize].poll(|_| Appetite::More).unwrap();
        let letter = Letter::new(&mut dice, packet.min(20_000));
        assert!((0..1 << 16).any(|_| !letter.send(job.sender(), idler)), "a link is never full");
    }
    for len in [0, packet, 1000].repeat(3) {
        let mut expected = job.fill(len);
        job.receive_all(&mut expected);
    }
}

fn long_runs_move_by_blocks_or_directly(mut job: Job) {
    if job.is_fabric() { deliveries_fill_what_is_expected(job) } else { blocks_are_lent_until_released(job) }
}

fn blocks_are_lent_until_released(mut job: Job) {
    job.greet();
    let (limits, source, mut dice) = (job.connect(), job.last(), Rng::with_seed(1));
    let fill = |job: &mut Job, block: Block, dice: &mut Rng| {
        let Block { memory, area, .. } = block;
        assert_eq!(memory.len, limits.block);
        assert!(area.address <= memory.address && memory.address + memory.len <= area.address + area.len);
        let bytes = noise(dice, memory.len);
        // SAFETY: the block is borrowed, and is that long.
        unsafe { memory.start().copy_from(bytes.as_ptr(), bytes.len()) };
        job.sender().link(0).ship_block(0, block.number, bytes.len());
        (block.number, bytes)
    };
    let borrowed: Vec<_> = (0..256).map_while(|_| job.sender().link(0).borrow_block(0)).collect();
    let mut lent: Vec<_> = borrowed.into_iter().map(|block| fill(&mut job, block, &mut dice)).collect();
    assert!((2..256).contains(&lent.len()), "a pipeline needs two blocks, and they must run out");
    for _ in 0..20 {
        // Packets leave the blocks alone.
        job.greet();
        let mut packets = job.fill(limits.packet);
        job.receive_all(&mut packets);

        let (number, bytes) = lent.swap_remove(dice.usize(..lent.len()));
        let found = job.0[0].link(source).find_block(source, number).memory;
        // SAFETY: the block has been filled, and is not yet released.
        assert!(unsafe { std::slice::from_raw_parts(found.start(), found.len) } == bytes);
        assert!(job.sender().link(0).borrow_block(0).is_none());
        job.0[0].link(source).release_block(source, number);
        job.0[0].flush();
        let mut free = None;
        until(|| {
            job.sender().poll(|_| Appetite::More).unwrap();
            free = job.sender().link(0).borrow_block(0);
            free.is_some()
        });
        lent.push(fill(&mut job, free.unwrap(), &mut dice));
    }
}

fn copies_move_a_prefix_and_nothing_else(mut job: Job) {
    job.greet();
    let (peer, mut dice, mut copies) = (job.last(), Rng::with_seed(1), 0);
    let bulk = job.0[0].bulk(peer).expect("this driver copies");
    for direction in [Direction::Pull, Direction::Push].repeat(100) {
        let [mut ours, mut theirs] = [(); 2].map(|()| Scattered::new(&mut dice, bulk.span_limit()));
        let (local, remote) = (ours.spans(), theirs.spans());
        let (from, to) = if direction == Direction::Pull { (&theirs, &ours) } else { (&ours, &theirs) };
        let (source, mut expected) = (from.memory.clone(), to.memory.clone());

        // SAFETY: the spans lie in the two vectors.
        let outcome = unsafe { bulk.copy(peer, direction, &local, &remote) };
        let copied = outcome.unwrap_or(0);
        assert!(outcome != Ok(0) && copied <= from.places().count().min(to.places().count()));
        from.places().zip(to.places()).take(copied).for_each(|(from, to)| expected[to] = source[from]);
        assert!(from.memory == source && to.memory == expected, "{direction:?} of {copied} bytes");
        copies += usize::from(outcome.is_ok());
    }
    assert!(copies > 100, "only {copies} copies were not refused");
}

/// Random runs of some memory, in random order.
struct Scattered {
    memory: Vec<u8>,
    runs: Vec<std::ops::Range<usize>>,
}

impl Scattered {
    fn new(dice: &mut Rng, limit: usize) -> Self {
        let (count, mut end) = ([1, limit, dice.usize(1..=limit)][dice.usize(..3)], 0);
        let run = |_| {
            let start = end + dice.usize(..9);
            end = start + dice.usize(1..=50_000 / count);
            start..end
        };
        let mut runs: Vec<_> = (0..count).map(run).collect();
        dice.shuffle(&mut runs);
        Self { memory: noise(dice, end + 8), runs }
    }

    fn spans(&mut self) -> Vec<Span> {
        let start = self.memory.as_mut_ptr();
        self.runs.iter().map(|run| Span::new(start.wrapping_add(run.start), run.len())).collect()
    }

    fn places(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().cloned().flatten()
    }
}

fn a_bad_range_is_refused_alone(mut job: Job) {
    job.greet();
    let (peer, from, mut to) = (job.last(), [7u8], [0u8]);
    let (good, local) = (Span::new(from.as_ptr(), 1), Span::new(to.as_mut_ptr(), 1));
    for (remote, outcome) in [(Span { address: 8, len: 1 }, Err(Refused)), (good, Ok(1))] {
        let bulk = job.0[0].bulk(peer).expect("the peer is still within reach");
        // SAFETY: `local` is `to`, and the kernel checks what it reads.
        assert_eq!(unsafe { bulk.copy(peer, Direction::Pull, &[local], &[remote]) }, outcome);
    }
    assert_eq!(to, from);
}

/// A library may also wake a sleeper for reasons of its own.
fn a_fabric_wakes_a_sleeper(mut job: Job) {
    job.greet();
    let wakes = |job: &mut Job, sleeper: usize, act: &mut dyn FnMut(&mut Job)| {
        let mut asleep = None;
        until(|| {
            let alarm = job.0[sleeper].arm(Awaited::PacketOrRoom);
            job.0[sleeper].poll(|_| panic!("a packet was made up")).unwrap();
            asleep = alarm.map(|alarm| thread::spawn(move || alarm.sleep(NEVER)));
            asleep.as_ref().is_some_and(|asleep| {
                thread::sleep(Duration::from_millis(60));
                !asleep.is_finished()
            })
        });
        let began = Instant::now();
        act(job);
        asleep.unwrap().join().unwrap();
        assert!(began.elapsed() < NEVER / 8, "the sleep lasted until a probe came");
    };
    let (sender, mut packets) = (job.last() as usize, VecDeque::new());
    wakes(&mut job, 0, &mut |job| packets = job.fill(1000));
    // The link may have refused for want of completions. It is want of credit that the receiver ends.
    let mut dice = Rng::with_seed(1);
    until(|| {
        for _ in 0..20 {
            job.sender().poll(|_| panic!("a packet was made up")).unwrap();
            thread::sleep(Duration::from_millis(1));
        }
        let (before, letters) = (packets.len(), std::iter::repeat_with(|| Letter::new(&mut dice, 1000)));
        packets.extend(letters.take_while(|letter| letter.send(job.sender(), 0)));
        packets.len() == before
    });
    wakes(&mut job, sender, &mut |job| {
        // Only the receiver polls: the sender is asleep.
        until(|| {
            let taken = job.0[0].poll(|_| packets.pop_front().map(|_| Appetite::More).unwrap());
            taken.is_ok() && packets.is_empty()
        });
    });
}

fn a_sleeper_is_woken(mut job: Job) {
    if job.is_fabric() {
        return a_fabric_wakes_a_sleeper(job);
    }
    let mut wakes = |sleeper: usize, awaited, act: &mut dyn FnMut(&mut Job)| {
        let (alarm, began) = (job.0[sleeper].arm(awaited).expect("this driver can sleep"), Instant::now());
        let asleep = thread::spawn(move || alarm.sleep(NEVER));
        thread::sleep(Duration::from_millis(30));
        assert!(!asleep.is_finished(), "a sleep ended for no reason");
        act(&mut job);
        asleep.join().unwrap();
        assert!(began.elapsed() < NEVER);
        job.last() as usize
    };
    let mut packets = VecDeque::new();
    let sender = wakes(0, Awaited::Packet, &mut |job| job.0[0].wake());
    wakes(0, Awaited::Packet, &mut |job| {
        job.connect();
        packets = job.fill(0);
    });
    let mut block = None;
    wakes(sender, Awaited::PacketOrRoom, &mut |job| {
        job.receive_all(&mut packets);
        block = job.sender().link(0).borrow_block(0);
        // A network also has news of the connection.
        (0..100).for_each(|_| _ = job.sender().poll(|_| Appetite::More).unwrap());
    });
    wakes(sender, Awaited::PacketOrRoom, &mut |job| {
        job.0[0].link(sender as Rank).release_block(sender as Rank, block.unwrap().number);
        job.0[0].flush();
    });
}

/// The drivers of each rank of a job on this machine.
fn open(size: u32, driver: Driver) -> Vec<Links> {
    let cma = if driver == Driver::Cma { "1" } else { "0" };
    job(&[size], &[("NMAD_DRIVER", &driver.to_string()), ("NMAD_SHM_CMA", cma)]).unwrap()
}

fn ucx(transport: &str) -> Option<Vec<Links>> {
    match job(&[4], &[("NMAD_DRIVER", &format!("ucx:tls={transport}:devices=lo"))]) {
        Err(error) if error.to_string().contains("install UCX") && std::env::var_os("CI").is_none() => {
            // Unlike `eprintln!`, this is shown for a test that passes.
            let _ = std::io::Write::write_all(&mut std::io::stderr(), b"a test is skipped: it needs UCX\n");
            None
        }
        opened => Some(opened.unwrap()),
    }
}

/// The same on simulated verbs devices, with these send rules.
fn verbs(rules: &str, card: Card) -> Vec<Links> {
    verbs_by("ibrcache", rules, card)
}

fn verbs_by(driver: &str, rules: &str, card: Card) -> Vec<Links> {
    let variables =
        [("NMAD_DRIVER", driver), ("NMAD_RCACHE_POLICY", "nocache"), ("CANELE_IBVERBS_RULES", rules)];
    let (settings, _) = canele_base::Settings::parse(variables).unwrap();
    Cluster::new(&Switch::new(1), 4, &settings).join_all(card).unwrap()
}

fn noise(dice: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    dice.fill(&mut bytes);
    bytes
}
