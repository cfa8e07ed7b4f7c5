//! Every collective against a serial model, on real engines over the simulated network.
//!
//! One thread polls the ranks in turn, so a run repeats exactly.

use std::ops::Range;
use std::task::Waker;

use canele_base::{Rank, Settings};
use fastrand::Rng;

use super::team::Members;
use super::tests::{bytes, placements};
use super::*;
use crate::buffer::Buffer;
use crate::lock::Threads;
use crate::runtime::Runtime;
use crate::simulation;

/// What no collective writes.
const BLANK: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Barrier,
    Scan,
    Exscan,
}
use Kind::*;

const KINDS: [Kind; 11] = [
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Barrier,
    Scan,
    Exscan,
];

/// The ranks of a job, as one team or as two groups that face each other.
struct Job {
    runtimes: Vec<Runtime>,
    teams: Vec<Team>,
    /// The first rank of the second group; 0 if there is none.
    border: Rank,
}

/// One call of all ranks.
#[derive(Clone, Copy, Debug)]
struct Case {
    kind: Kind,
    /// The words in a part, or the most if the parts are `uneven`.
    count: usize,
    uneven: bool,
    in_place: bool,
    commutative: bool,
    root: Rank,
}

/// A rank's buffers, as lists of parts.
type Words = Vec<Vec<u64>>;

/// Composes maps `x ↦ ax + b`, whose `a` is the upper half of a word.
fn compose(outer: u64, inner: u64) -> u64 {
    let [(a, b), (c, d)] = [outer, inner].map(|map| ((map >> 32) as u32, map as u32));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
}

fn compose_all(from: &[u8], into: &mut [u8]) {
    for (from, into) in from.chunks_exact(8).zip(into.chunks_exact_mut(8)) {
        let composed = compose(bytemuck::pod_read_unaligned(from), bytemuck::pod_read_unaligned(into));
        into.copy_from_slice(&composed.to_ne_bytes());
    }
}

/// What one rank has for another. Each word is a map that loses nothing.
fn part(from: Rank, to: Rank, len: usize) -> Vec<u64> {
    let seed = u64::from(from) << 44 | u64::from(to) << 24;
    (seed..seed + len as u64).map(|word| word.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1 << 32).collect()
}

impl Job {
    fn new(homes: Vec<Rank>, border: Rank, seed: u64) -> Self {
        let size = homes.len() as u32;
        let mut runtimes = simulation::runtimes(size, seed, &Settings::default());
        runtimes.iter_mut().for_each(|runtime| runtime.homes = Homes::new(homes.clone(), size, true));
        let mut job = Self { runtimes, teams: Vec::new(), border };
        job.teams = (0..size).map(|rank| job.team(rank)).collect();
        job
    }

    fn team(&self, rank: Rank) -> Team {
        let (world, group) = (Team::world(&self.runtimes[rank as usize], Threads::any()), self.group(rank));
        if self.border == 0 {
            return world;
        }
        let spaces = world.spaces.private();
        let local = Team::new(
            Members::of(group.clone().collect()),
            rank - group.start,
            spaces.clone(),
            world.threads,
        );
        local.facing(self.peers(rank).collect(), group.start == 0, spaces)
    }

    fn group(&self, rank: Rank) -> Range<Rank> {
        if rank < self.border { 0..self.border } else { self.border..self.runtimes.len() as u32 }
    }

    /// Those whose data a rank gets.
    fn peers(&self, rank: Rank) -> Range<Rank> {
        self.group(if rank < self.border { self.border } else { 0 })
    }

    /// Runs the prepared collectives of all ranks, each rank's in an order of its own.
    fn finish(&self, mut pending: Vec<(Rank, Prepared, Operator<'static>)>, dice: &mut Rng) {
        dice.shuffle(&mut pending);
        for _ in 0..1_000_000 {
            pending.retain_mut(|(rank, prepared, operator)| {
                let (runtime, team) = (&self.runtimes[*rank as usize], &self.teams[*rank as usize]);
                prepared.poll(runtime, team, Some(operator), Waker::noop()).map(Result::unwrap).is_pending()
            });
            if pending.is_empty() {
                return;
            }
            self.runtimes.iter().for_each(|runtime| _ = runtime.poll(|_| Some(())));
        }
        panic!("{} shares of collectives are stuck", pending.len());
    }

    /// Has all `cases` under way at once, and compares each rank's buffers with the model's.
    fn check(&self, cases: &[Case], dice: &mut Rng) {
        let (ranks, mut memory, mut pending) = (0..self.runtimes.len() as u32, Vec::new(), Vec::new());
        for (case, rank) in cases.iter().flat_map(|case| ranks.clone().map(move |rank| (case, rank))) {
            let before = case.before(self, rank);
            let mut buffers = before.each_ref().map(|parts| parts.concat());
            pending.push((rank, case.prepare(self, rank, &before, &mut buffers), case.operator()));
            memory.push(buffers);
        }
        self.finish(pending, dice);
        for (case, memory) in cases.iter().zip(memory.chunks(ranks.len())) {
            let results = case.results(self);
            for (rank, [input, output]) in ranks.clone().zip(memory) {
                let [fresh, blank] = case.before(self, rank).map(|parts| parts.concat());
                let mut expected = case.after(self, rank, &results);
                expected.extend_from_slice(&blank[expected.len()..]);
                let (size, border) = (ranks.len(), self.border);
                assert!(
                    *input == fresh && *output == expected,
                    "{case:?} at {rank} of {size}, parted at {border}"
                );
            }
        }
    }
}

impl Case {
    fn random(kind: Kind, job: &Job, counts: &[usize], dice: &mut Rng) -> Self {
        let (size, is_intra) = (job.runtimes.len(), job.border == 0);
        let is_whole = matches!(kind, Broadcast | Reduce | Allreduce | Scan | Exscan);
        Self {
            kind,
            count: counts[dice.usize(..counts.len())] * if is_whole && dice.bool() { size } else { 1 },
            uneven: !is_whole && (is_intra || kind != ReduceScatter) && dice.bool(),
            in_place: is_intra && dice.bool(),
            commutative: dice.bool(),
            root: dice.u32(..size as u32),
        }
    }

    fn operator(&self) -> Operator<'static> {
        let sum = Operator::predefined(Operation::Sum, Scalar::U64).unwrap();
        if self.commutative { sum } else { Operator::packed(&compose_all, 8) }
    }

    /// The words that pass between two ranks, either way.
    fn len(&self, one: Rank, other: Rank) -> usize {
        if self.uneven { self.count * ((one + other) as usize % 3) / 2 } else { self.count }
    }

    /// The words in a rank's share of a reduce-scatter. Two groups must have as many in all.
    fn share(&self, job: &Job, rank: Rank) -> usize {
        self.len(rank, 0) * if job.border == 0 { 1 } else { job.peers(rank).len() }
    }

    /// What a rank brings to a reduction.
    fn operand(&self, job: &Job, rank: Rank) -> Vec<u64> {
        let shares = job.group(rank).map(|each| self.share(job, each));
        part(rank, 0, if self.kind == ReduceScatter { shares.sum() } else { self.count })
    }

    /// For each rank, the result over its group up to and with it.
    fn results(&self, job: &Job) -> Words {
        let mut results = Words::new();
        for rank in 0..job.runtimes.len() as u32 {
            let mut result = self.operand(job, rank);
            let before = results.last().filter(|_| rank != job.border);
            for (&left, right) in before.into_iter().flatten().zip(&mut result) {
                *right = if self.commutative { left.wrapping_add(*right) } else { compose(left, *right) };
            }
            results.push(result);
        }
        results
    }

    fn is_in_place(&self, rank: Rank) -> bool {
        self.in_place && (rank == self.root || !matches!(self.kind, Gather | Scatter | Reduce))
    }

    /// A rank's input and output before the call.
    fn before(&self, job: &Job, me: Rank) -> [Words; 2] {
        let (peers, root, in_place) = (job.peers(me), self.root, self.is_in_place(me));
        let blank = |len| vec![BLANK; len];
        let outgoing = || peers.clone().map(|to| part(me, to, self.len(me, to))).collect();
        let own = |rank| part(rank, root, self.len(rank, root));
        let gathered = || {
            let before = |from| if in_place && from == me { own(me) } else { blank(self.len(from, root)) };
            peers.clone().map(before).collect()
        };
        match self.kind {
            Barrier => [vec![], vec![]],
            Broadcast => [vec![], vec![own(me)]],
            Gather | Allgather => [vec![own(me)], gathered()],
            Scatter => [outgoing(), vec![blank(self.len(me, root))]],
            Alltoall if in_place => [vec![], outgoing()],
            Alltoall => [outgoing(), peers.clone().map(|from| blank(self.len(from, me))).collect()],
            _ if in_place => [vec![], vec![self.operand(job, me)]],
            ReduceScatter => [vec![self.operand(job, me)], vec![blank(self.share(job, me))]],
            _ => [vec![self.operand(job, me)], vec![blank(self.count)]],
        }
    }

    /// The serial model: the words at the start of a rank's output after the call. The rest does not change.
    fn after(&self, job: &Job, me: Rank, results: &Words) -> Vec<u64> {
        let (peers, root) = (job.peers(me), self.root);
        let total = &results[peers.end as usize - 1];
        let gathered = |to| peers.clone().flat_map(|from| part(from, to, self.len(from, to))).collect();
        match self.kind {
            Broadcast if peers.contains(&root) => part(root, root, self.count),
            Scatter if peers.contains(&root) && !self.is_in_place(me) => part(root, me, self.len(root, me)),
            Gather if me == root => gathered(root),
            Allgather => gathered(root),
            Alltoall => gathered(me),
            Reduce if me == root => total.clone(),
            Allreduce => total.clone(),
            ReduceScatter => {
                let start: usize = (job.group(me).start..me).map(|each| self.share(job, each)).sum();
                total[start..][..self.share(job, me)].into()
            }
            Scan => results[me as usize].clone(),
            Exscan if me > 0 => results[me as usize - 1].clone(),
            _ => Vec::new(),
        }
    }

    /// `buffers` are the parts in `shape`, joined.
    fn prepare(&self, job: &Job, me: Rank, shape: &[Words; 2], buffers: &mut [Vec<u64>; 2]) -> Prepared {
        let (runtime, team, operator) =
            (&job.runtimes[me as usize], &job.teams[me as usize], &self.operator());
        let [input, output] = buffers.each_mut().map(|words| bytes(words));
        let [inputs, outputs] = [(input, &shape[0]), (output, &shape[1])].map(|(whole, parts)| {
            let ends = ends(parts.iter().map(Vec::len));
            parts
                .iter()
                .zip(ends)
                .map(|(part, end)| whole.elements(end - 8 * part.len()..end))
                .collect::<Vec<_>>()
        });
        let [inputs, outputs] = [&inputs, &outputs].map(|listed| match self.uneven {
            true => Parts::Listed(listed),
            false => Parts::Equal(listed.first().copied().unwrap_or(Buffer::EMPTY)),
        });
        let (apart, equal) = (!self.is_in_place(me), !self.uneven);
        let (own, ends) = (apart.then_some(input), ends(job.group(me).map(|each| self.share(job, each))));
        let root =
            if me == self.root { Some(Root::This) } else { team.index_of(self.root).map(Root::Member) };
        let collective = match (self.kind, root) {
            (Broadcast | Gather | Scatter | Reduce, None) => Ok(Collective::bystander(team)),
            (Broadcast, Some(root)) => Collective::broadcast(team, output, root),
            (Gather, Some(root)) => Collective::gather(team, own, Some(outputs), equal, root),
            (Scatter, Some(root)) => {
                Collective::scatter(team, apart.then_some(output), Some(inputs), equal, root)
            }
            (Reduce, Some(root)) => Collective::reduce(team, own, Some(output), operator, root),
            (Barrier, _) => Ok(Collective::barrier(team)),
            (Allgather, _) => Collective::allgather(team, own, outputs),
            (Alltoall, _) => Collective::alltoall(runtime, team, apart.then_some(inputs), outputs),
            (Allreduce, _) => Collective::allreduce(team, own, output, operator),
            (ReduceScatter, _) => {
                let buffers = [own.unwrap_or(output), output.elements(0..8 * self.share(job, me))];
                Collective::reduce_scatter(team, buffers, !apart, self.uneven.then_some(&ends), operator)
            }
            (Scan | Exscan, _) => Collective::scan(team, own, output, operator, self.kind == Scan),
        };
        collective.unwrap().prepare(runtime).unwrap()
    }
}

/// The byte before which each of some parts ends, given their words.
fn ends(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let add = |end: &mut usize, len| {
        *end += 8 * len;
        Some(*end)
    };
    lens.scan(0, add).collect()
}

/// Checks each kind of collective once, so many `at_once`, with parts of one of some `counts`.
fn check_all(homes: Vec<Rank>, border: Rank, counts: &[usize], at_once: usize, dice: &mut Rng) {
    let job = Job::new(homes, border, dice.u64(..));
    let kinds = KINDS.into_iter().filter(|kind| border == 0 || !matches!(kind, Scan | Exscan));
    let cases: Vec<_> = kinds.map(|kind| Case::random(kind, &job, counts, dice)).collect();
    cases.chunks(at_once).for_each(|cases| job.check(cases, dice));
}

/// Nothing, and parts that are tiny, small and neither.
const COUNTS: [usize; 5] = [0, 1, 3, 40, 135];

#[test]
fn from_1_to_33_ranks_agree_with_the_serial_model() {
    let mut dice = Rng::with_seed(1);
    for homes in (1..=33).flat_map(placements) {
        check_all(homes, 0, &COUNTS, KINDS.len(), &mut dice);
    }
}

#[test]
fn two_groups_agree_with_the_serial_model() {
    let mut dice = Rng::with_seed(2);
    for size in 2..=33 {
        let homes = dice.choice(placements(size)).unwrap();
        check_all(homes, dice.u32(1..size), &COUNTS, KINDS.len(), &mut dice);
    }
}

#[test]
fn long_data_agrees_with_the_serial_model() {
    let mut dice = Rng::with_seed(3);
    for (homes, border) in [(vec![0; 3], 0), (vec![0; 5], 0), (vec![0, 0, 2, 2], 0), (vec![0, 0, 0, 3, 3], 2)]
    {
        check_all(homes, border, &[40_001], 1, &mut dice);
    }
}

#[test]
fn as_many_as_256_ranks_agree_with_the_serial_model() {
    let mut dice = Rng::with_seed(4);
    let blocks = |width: u32| (0..256).map(|rank| rank / width).collect();
    let in_turn = (0..256).map(|rank| rank % 8).collect();
    for (homes, count) in [(blocks(256), 1), (blocks(16), 3), (in_turn, 1), (blocks(37), 130)] {
        check_all(homes, 0, &[count], 1, &mut dice);
    }
}

#[test]
fn a_sum_that_rounds_has_the_same_bits_at_every_rank_and_in_every_run() {
    let sum = Operator::predefined(Operation::Sum, Scalar::F64).unwrap();
    for (homes, count) in
        [7, 12].into_iter().flat_map(placements).flat_map(|homes| [(homes.clone(), 9), (homes, 2000)])
    {
        let [first, second] = [1, 2].map(|seed| {
            let (job, mut dice) = (Job::new(homes.clone(), 0, seed), Rng::with_seed(0));
            let mut values = vec![vec![0.0; count]; homes.len()];
            values
                .iter_mut()
                .flatten()
                .for_each(|value| *value = (dice.f64() - 0.5) * 1e3_f64.powi(dice.i32(0..6)));
            let prepare = |(rank, values): (Rank, &mut Vec<f64>)| {
                let (runtime, team) = (&job.runtimes[rank as usize], &job.teams[rank as usize]);
                let collective = Collective::allreduce(team, None, bytes(values), &sum).unwrap();
                (rank, collective.prepare(runtime).unwrap(), sum)
            };
            job.finish((0..).zip(&mut values).map(prepare).collect(), &mut Rng::with_seed(seed));
            values
        });
        assert!(first.iter().chain(&second).all(|values| *values == first[0]), "{count} on {homes:?}");
    }
}
