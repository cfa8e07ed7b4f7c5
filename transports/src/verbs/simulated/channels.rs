//! Tests of peers that change channel, compute or die, through the real link.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use canele_base::{Rank, Settings};
use fastrand::Rng;

use super::{Card, Cluster, Landing, Switch};
use crate::testing::until;
use crate::{Appetite, Header, Links};

fn settings(variables: &str) -> Settings {
    let variables = variables.replace("IB_", "CANELE_IBVERBS_");
    let (settings, warnings) =
        Settings::parse(variables.split(' ').filter_map(|each| each.split_once('='))).unwrap();
    assert_eq!(warnings, [""; 0]);
    settings
}

type Letter = (Header, Vec<u8>);

/// A job, and the packets that each rank has yet to get from each other.
struct Job {
    ranks: Vec<Links>,
    expected: Vec<Vec<VecDeque<Letter>>>,
    dice: Rng,
}

impl Job {
    fn new(cluster: &Cluster, card: Card, seed: u64) -> Self {
        let ranks = cluster.join_all(card).unwrap();
        Self {
            expected: vec![vec![VecDeque::new(); ranks.len()]; ranks.len()],
            ranks,
            dice: Rng::with_seed(seed),
        }
    }

    fn send(&mut self, from: usize, to: usize, len: usize) -> bool {
        let (header, mut payload) = (Header { kind: 1, narrow: 0, wide: self.dice.u64(..) }, vec![0; len]);
        self.dice.fill(&mut payload);
        let link = self.ranks[from].link(to as Rank);
        link.connect(to as Rank).unwrap();
        let is_sent = link.send_bytes(to as Rank, header, &payload);
        link.flush();
        self.expected[to][from].extend(is_sent.then_some((header, payload)));
        is_sent
    }

    fn poll(&mut self, rank: usize) -> canele_base::Result<bool> {
        self.ranks[rank].poll(|packet| {
            let expected = self.expected[rank][packet.source as usize].pop_front();
            assert!(
                expected == Some((packet.header, packet.payload.into())),
                "a packet is wrong or out of turn"
            );
            Appetite::More
        })
    }

    fn drain(&mut self) {
        until(|| {
            (0..self.ranks.len()).for_each(|rank| _ = self.poll(rank).unwrap());
            self.expected.iter().flatten().all(VecDeque::is_empty)
        });
    }

    /// Lets the last acknowledgements arrive, which a rank would wait for as it is dropped.
    fn settle(&mut self) {
        (0..500).for_each(|_| self.drain());
    }
}

#[test]
fn order_holds_while_peers_change_channel() {
    for seed in 0..12 {
        // With the second rules, a peer also goes to and fro for good.
        let rules =
            ["ring,connection,datagram", "200:ring,2K:datagram,20K:connection,datagram"][seed as usize % 2];
        let (switch, settings) =
            (Switch::new(seed), settings(&format!("IB_RULES={rules} IB_CONNECT_AFTER=20 IB_RING_AFTER=60")));
        let landing = [Landing::InOrder, Landing::Shuffled][seed as usize / 2 % 2];
        let card = Card { landing, loss: 0.05, ..Card::troubled() };
        let mut job = Job::new(&Cluster::new(&switch, 3, &settings), card, seed);
        for _ in 0..3000 {
            let [from, to, poller] = [(); 3].map(|()| job.dice.usize(..3));
            let longest = [30_000, 5000, 5000, 1000].get(job.dice.usize(..20)).copied().unwrap_or(100);
            let len = job.dice.usize(..longest);
            job.send(from, to, len);
            job.poll(poller).unwrap();
        }
        job.settle();
        for usage in (0..3).map(|device| switch.usage(device)) {
            assert!(usage.datagrams.min(usage.sends).min(usage.writes) > 10, "seed {seed}: {usage:?}");
        }
    }
}

#[test]
fn the_busiest_peers_earn_connections_and_rings_up_to_the_caps() {
    let (switch, settings) = (Switch::new(1), settings("IB_MAX_CONNECTIONS=3 IB_MAX_RINGS=1"));
    let mut job = Job::new(&Cluster::new(&switch, 8, &settings), Card::default(), 1);
    // Gives how many connections rank 0 then has, and whether it has written to a ring meanwhile.
    let mut talk = |peers: std::ops::Range<usize>, count| {
        let writes = switch.usage(0).writes;
        for peer in peers.flat_map(|peer| std::iter::repeat_n(peer, count)) {
            assert!(job.send(0, peer, 8));
            job.drain();
        }
        job.settle();
        (switch.usage(0).connections, switch.usage(0).writes > writes)
    };
    assert_eq!(talk(1..8, 15), (0, false));
    assert_eq!(talk(7..8, 200), (1, false));
    assert_eq!(talk(7..8, 100), (1, true));
    assert_eq!(talk(1..7, 100), (3, false));

    // The cap is on the rings that a rank keeps, so only the first of two senders gets one.
    for (from, has_ring) in [(1, true), (2, false)] {
        for _ in 0..300 {
            assert!(job.send(from, 0, 8));
            job.drain();
        }
        assert_eq!(switch.usage(from).writes > 0, has_ring);
    }
    job.settle();
}

#[test]
fn rules_can_keep_every_message_off_a_channel() {
    for (rules, connections) in [("datagram", 0), ("connection", 1)] {
        let switch = Switch::new(1);
        let mut job =
            Job::new(&Cluster::new(&switch, 2, &settings(&format!("IB_RULES={rules}"))), Card::default(), 1);
        for _ in 0..100 {
            assert!(job.send(0, 1, 1000));
            job.drain();
        }
        job.settle();
        let usage = switch.usage(0);
        assert_eq!((usage.connections, usage.sends, usage.writes), (connections, 100 * connections, 0));
    }
}

#[test]
fn a_flipped_bit_in_a_datagram_is_an_error_that_names_the_peer() {
    let (switch, settings) = (Switch::new(1), settings("IB_RULES=datagram NMAD_IBVERBS_CHECKSUM=1"));
    let mut job = Job::new(&Cluster::new(&switch, 2, &settings), Card::default(), 1);
    assert!(job.send(1, 0, 10_000));
    job.settle();
    switch.spoil(1, 1000);
    assert!(job.send(1, 0, 10_000));
    until(|| job.poll(1).is_ok() && job.poll(0).is_err());
    let error = job.poll(0).unwrap_err().to_string();
    assert!(error.contains("rank 1") && error.contains("checksum"), "{error}");
}

#[test]
fn a_peer_that_computes_is_kept_and_a_silent_one_is_named_with_our_port_if_that_is_down() {
    let began = Instant::now();
    let switch = Switch::with_clock(1, Arc::new(move || began.elapsed()));
    let cluster =
        Cluster::new(&switch, 3, &settings("IB_RULES=datagram CANELE_TCP_TIMEOUT=2")).with_couriers();
    let mut job = Job::new(&cluster, Card::troubled(), 1);
    assert!((0..20).all(|_| job.send(0, 1, 5000) && job.send(0, 2, 5000)));
    while began.elapsed() < Duration::from_millis(3500) {
        job.poll(0).unwrap();
        std::thread::sleep(Duration::from_millis(1));
    }
    job.drain();

    switch.set_plugged(2, false);
    for (rank, reason) in
        [(0, "rank 2 cannot be reached by ibrcache: no answer"), (2, "the port simulated2:1 is down")]
    {
        until(|| {
            std::thread::sleep(Duration::from_millis(1));
            job.poll(rank).is_err()
        });
        let error = job.poll(rank).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
