//! The queue pairs and the memory of one rank, against the number of peers that it has exchanged messages with.
//!
//! `channels [PEERS...]` runs the engine, the link and the channels over the simulated device, and fails if the
//! rank needs 40 MB. `mpiexec channels job` measures a real device. Both follow the settings in the environment.

mod ledger;

use std::path::Path;
use std::process::{Command, ExitCode};

use canele::raw::{Address, Buffer, Envelope, Mode, Request, Runtime, Threads, simulation};
use canele_base::{Rank, Settings};
use canele_transports::simulated::{Card, Cluster, Switch};

/// What each end sends the other. The last is too long for a packet.
const LENS: [usize; 3] = [8, 8 << 10, 72 << 10];
/// What MVAPICH needs for 16,384 peers on datagrams alone.
const BUDGET: usize = 40_000_000;
const HEADING: &str = "| Peers | Queue pairs | Pinned | Heap | Mapped | Total |";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if arguments == ["job"] {
        let exchange = Exchange::new();
        ledger::counting(|| measure_job(exchange));
        return ExitCode::SUCCESS;
    }
    let Ok(mut counts) = arguments.iter().map(|text| text.parse()).collect::<Result<Vec<u32>, _>>() else {
        eprintln!("usage: channels [PEERS...], or mpiexec channels job");
        return ExitCode::FAILURE;
    };
    if counts.is_empty() {
        counts = vec![1, 16, 128, 1024, 16_384];
    }
    let settings = Settings { gpu_support: Some(false), ..Settings::from_env().expect("a setting is bad").0 };
    println!("{HEADING} With 256 B on its way to each |");
    let most = counts.into_iter().map(|peers| simulate(peers, &settings)).max();
    if most >= Some(BUDGET) {
        eprintln!("a rank needs {} or more", megabytes(BUDGET));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// One end of an exchange.
struct Exchange {
    sent: [Vec<u8>; 3],
    received: [Vec<u8>; 3],
    requests: Vec<Request>,
}

impl Exchange {
    fn new() -> Self {
        Self {
            sent: LENS.map(|len| vec![0; len]),
            received: LENS.map(|len| vec![0; len]),
            requests: Vec::with_capacity(6),
        }
    }

    fn start(&mut self, runtime: &Runtime, peer: Rank) {
        let (mut engine, at) = (runtime.lock(), Envelope { space: 0, peer, tag: 0 });
        for (sent, received) in self.sent.iter_mut().zip(&mut self.received) {
            sent.fill(stamp(runtime.rank(), peer));
            self.requests.push(engine.start_receive(buffer(received), at.into()).unwrap());
            self.requests.push(engine.start_send(buffer(sent), at, Mode::Standard).unwrap());
        }
    }

    fn finish(&mut self, runtime: &Runtime, peer: Rank) {
        self.requests.drain(..).for_each(|request| _ = runtime.wait(request).into_result().unwrap());
        let is_right = |bytes: &Vec<u8>| {
            bytes[0] == stamp(peer, runtime.rank()) && bytes[1..] == bytes[..bytes.len() - 1]
        };
        assert!(self.received.iter().all(is_right), "the bytes from rank {peer} are wrong");
    }

    fn poll(&self, runtime: &Runtime) -> bool {
        runtime.poll(|engine| Some(self.requests.iter().all(|&request| engine.is_done(request))))
            == Some(true)
    }
}

fn stamp(from: Rank, to: Rank) -> u8 {
    (from + 2 * to) as u8
}

fn buffer(bytes: &mut [u8]) -> Buffer<'_> {
    // SAFETY: each buffer outlives its operation.
    Buffer::bytes(unsafe { Address::new(bytes.as_mut_ptr()) }, bytes.len())
}

fn megabytes(bytes: usize) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

fn row(peers: u32, queue_pairs: usize, pinned: usize, [heap, mapped]: [usize; 2]) -> String {
    format!(
        "| {peers} | {queue_pairs} | {} |",
        [pinned, heap, mapped, heap + mapped].map(megabytes).join(" | ")
    )
}

/// Prints the row of rank 0, and gives the most that it needed. Its peers live one at a time, or they would not fit.
fn simulate(peers: u32, settings: &Settings) -> usize {
    let switch = Switch::new(1);
    let cluster = Cluster::new(&switch, peers + 1, settings);
    let join = |rank| {
        let links = cluster.join(rank, Card::default()).expect("the settings name no InfiniBand driver");
        simulation::runtime_over(rank, peers + 1, links, settings)
    };
    let (mut ours, mut theirs) = (Exchange::new(), Exchange::new());
    ledger::reset();
    let rank = ledger::counting(|| join(0));
    for number in 1..=peers {
        let peer = join(number);
        theirs.start(&peer, 0);
        ledger::counting(|| ours.start(&rank, number));
        // A peer may go once the wire has been quiet for longer than an acknowledgement waits.
        let (mut sent, mut since) = (None, switch.elapsed());
        while (switch.elapsed() - since).as_micros() < 200 {
            let is_done = theirs.poll(&peer) & ledger::counting(|| ours.poll(&rank));
            let usage = Some([0, number].map(|device| switch.usage(device as usize)));
            if std::mem::replace(&mut sent, usage) != usage || !is_done {
                since = switch.elapsed();
            }
        }
        theirs.finish(&peer, 0);
        ledger::counting(|| ours.finish(&rank, number));
    }
    let (usage, at_rest) = (switch.usage(0), ledger::read());

    // The peers are gone, so none of these is ever acknowledged.
    let mut burst = [0; 256];
    for peer in 1..=peers {
        let at = Envelope { space: 0, peer, tag: 0 };
        ledger::counting(|| rank.send(buffer(&mut burst), at, Mode::Standard)).unwrap();
    }
    let in_flight: usize = ledger::read().iter().sum();
    println!(
        "{} {} |",
        row(peers, usage.connections + usage.datagram_pairs, usage.pinned, at_rest),
        megabytes(in_flight)
    );
    std::mem::forget((rank, cluster, switch));
    in_flight.max(at_rest.iter().sum())
}

/// Rank 0 has an exchange with each peer in turn, and asks the kernel what it holds.
fn measure_job(mut exchange: Exchange) {
    let runtime = Runtime::start(Threads::any()).expect("the job does not start");
    let mut meet = |peer| {
        exchange.start(&runtime, peer);
        exchange.finish(&runtime, peer);
    };
    if runtime.rank() > 0 {
        meet(0);
    } else {
        (1..runtime.size()).for_each(meet);
        let memory = ledger::read();
        println!("{HEADING}\n{}", row(runtime.size() - 1, queue_pairs(), pinned(), memory));
    }
    runtime.finalize().unwrap();
}

/// The kernel lists each under the thread that made it.
fn queue_pairs() -> usize {
    let listing = Command::new("rdma").args(["resource", "show", "qp"]).output();
    let listing = String::from_utf8(listing.expect("`rdma`, of iproute2, is needed").stdout).unwrap();
    let threads = listing.lines().filter_map(|line| line.split_once(" pid ")?.1.split(' ').next());
    threads.filter(|thread| Path::new("/proc/self/task").join(thread).exists()).count()
}

fn pinned() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmPin:")?.trim().strip_suffix(" kB")?.parse().ok());
    kibibytes.map(|count: usize| count << 10).expect("the kernel tells what is pinned")
}
