//! Nonblocking collectives among all ranks, each of which starts its part in its own time.

use std::task::{Poll, Waker};

use canele::raw::collective::{Collective, Operation, Operator, Parts, Prepared, Root, Scalar, Team};
use canele::raw::{Buffer, Runtime};
use canele_base::{Rank, Result};
use fastrand::Rng;

use crate::areas::Area;
use crate::buffers::Buffers;
use crate::fate::{Fate, Fault};

/// Where each rank has a part for every other, the parts are no longer than this.
const LONGEST_PART: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Scan,
    Gather,
    Allgather,
    Alltoall,
}

/// One collective, with every rank's buffers.
pub struct Round {
    kind: Kind,
    root: Rank,
    members: Vec<Member>,
}

struct Member {
    inputs: Vec<Area>,
    outputs: Vec<Area>,
    state: State,
}

enum State {
    Absent,
    Running(Box<Prepared>),
    Done,
}

fn sum() -> Operator<'static> {
    Operator::predefined(Operation::Sum, Scalar::U8).unwrap()
}

impl Round {
    pub fn new(size: u32, dice: &mut Rng, buffers: &mut Buffers) -> Self {
        use Kind::*;
        let kinds = [Barrier, Broadcast, Reduce, Allreduce, Allreduce, Scan, Gather, Allgather, Alltoall];
        let (kind, root) = (dice.choice(kinds).unwrap(), dice.u32(..size));
        let len = match kind {
            Barrier | Broadcast => buffers.len(),
            Reduce | Allreduce | Scan => buffers.len_to_reduce(size),
            Gather | Allgather | Alltoall => buffers.len().min(LONGEST_PART),
        };
        let member = |rank| {
            let at_root = u32::from(rank == root);
            let counts = match kind {
                Barrier => [0, 0],
                Broadcast => [at_root, 1 - at_root],
                Reduce => [1, at_root],
                Allreduce | Scan => [1, 1],
                Gather => [1, at_root * size],
                Allgather => [1, size],
                Alltoall => [size, size],
            };
            let [inputs, outputs] = counts.map(|count| (0..count).map(|_| buffers.any(len).area).collect());
            Member { inputs, outputs, state: State::Absent }
        };
        Self { kind, root, members: (0..size).map(member).collect() }
    }

    pub fn is_started_by(&self, rank: Rank) -> bool {
        !matches!(self.members[rank as usize].state, State::Absent)
    }

    pub fn is_done(&self) -> bool {
        self.members.iter().all(|member| matches!(member.state, State::Done))
    }

    /// An error leaves the others waiting, so the program must end the job.
    pub fn start(&mut self, runtime: &Runtime, team: &Team) -> Result<()> {
        let (member, root) = (&mut self.members[runtime.rank() as usize], Root::Member(self.root));
        let [inputs, outputs]: [Vec<Buffer<'_>>; 2] =
            [&member.inputs, &member.outputs].map(|areas| areas.iter().map(Area::buffer).collect());
        let (input, output, all) =
            (inputs.first().copied(), outputs.first().copied(), Parts::Listed(&outputs));
        let collective = match self.kind {
            Kind::Barrier => Ok(Collective::barrier(team)),
            Kind::Broadcast => Collective::broadcast(team, input.or(output).unwrap(), root),
            Kind::Reduce => Collective::reduce(team, input, output, &sum(), root),
            Kind::Allreduce => Collective::allreduce(team, input, outputs[0], &sum()),
            Kind::Scan => Collective::scan(team, input, outputs[0], &sum(), true),
            Kind::Gather => Collective::gather(team, input, output.map(|_| all), false, root),
            Kind::Allgather => Collective::allgather(team, input, all),
            Kind::Alltoall => Collective::alltoall(runtime, team, Some(Parts::Listed(&inputs)), all),
        };
        member.state = State::Running(Box::new(collective.unwrap().prepare(runtime)?));
        Ok(())
    }

    /// Takes a rank's part as far as it can go, and judges it if it ends. An error is as for `start`.
    pub fn advance(&mut self, runtime: &Runtime, team: &Team, fate: &Fate) -> Result<()> {
        let (rank, kind) = (runtime.rank() as usize, self.kind);
        let State::Running(prepared) = &mut self.members[rank].state else { return Ok(()) };
        let Poll::Ready(outcome) = prepared.poll(runtime, team, Some(&sum()), Waker::noop()) else {
            return Ok(());
        };
        fate.record((rank, outcome.is_ok()));
        self.members[rank].state = State::Done;
        match outcome {
            Ok(()) => self.judge(rank),
            Err(error) => {
                let is_anothers =
                    error.to_string().contains("its error") || error.to_string().contains("an error");
                if !(is_anothers && fate.has_failed_a_device()) {
                    fate.must_explain(&error);
                }
                // A member whose buffer is refused as a transfer starts gives up, and sends nothing more.
                if fate.has_struck(&[Fault::FailedAllocation, Fault::FailedMapping, Fault::Death]) {
                    return Err(error);
                }
            }
        }
        let Member { inputs, outputs, .. } = &mut self.members[rank];
        assert!(inputs.iter().all(|input| input.holds(&[])), "{kind:?} wrote to its input");
        inputs.iter_mut().chain(outputs).for_each(|area| _ = area.reuse());
        Ok(())
    }

    fn judge(&self, rank: usize) {
        let input = |member: usize, part: usize| self.members[member].inputs[part].message();
        let add = |sums: Vec<u8>, terms: Vec<u8>| {
            sums.iter().zip(terms).map(|(sum, term)| sum.wrapping_add(term)).collect()
        };
        let sum_of_first = |count| (0..count).map(|member| input(member, 0)).reduce(add).unwrap();
        for (part, output) in self.members[rank].outputs.iter().enumerate() {
            let expected = match self.kind {
                Kind::Barrier => unreachable!("it has no output"),
                Kind::Broadcast => input(self.root as usize, 0),
                Kind::Reduce | Kind::Allreduce => sum_of_first(self.members.len()),
                Kind::Scan => sum_of_first(rank + 1),
                Kind::Gather | Kind::Allgather => input(part, 0),
                Kind::Alltoall => input(part, rank),
            };
            assert!(
                output.holds(&expected),
                "{:?} of {} bytes gave rank {rank} wrong ones",
                self.kind,
                expected.len()
            );
        }
        let are_all_in = (0..self.members.len() as Rank).all(|rank| self.is_started_by(rank));
        assert!(self.kind != Kind::Barrier || are_all_in, "rank {rank} left a barrier early");
    }

    /// For a job that has run to its end.
    pub fn check_buffers(&self) {
        let mut areas = self.members.iter().flat_map(|member| member.inputs.iter().chain(&member.outputs));
        assert!(areas.all(Area::is_as_reuse_left_it), "{:?} wrote to a buffer after its end", self.kind);
    }
}
