//! Times one message, there and back, as a derived type or packed by hand.

use std::time::{Duration, Instant};

use canele::{Comm, Status};
use canele_examples::Result;

use super::memory::Memory;
use super::restride::Packer;
use super::shapes::Shape;

/// How long one figure may take, unless its least number of rounds takes longer.
const BUDGET: Duration = Duration::from_millis(40);
const ROUNDS: (usize, usize) = (5, 500);

/// How a program hands its buffers over.
pub(super) trait Way {
    /// Sends `from` and receives into `to`, or does one of the two.
    fn exchange(
        &mut self,
        pair: &Pair,
        from: Option<&Memory>,
        to: Option<&mut Memory>,
    ) -> Result<Option<Status>>;
}

/// As they lie.
impl Way for &Shape {
    fn exchange(
        &mut self,
        pair: &Pair,
        from: Option<&Memory>,
        to: Option<&mut Memory>,
    ) -> Result<Option<Status>> {
        let &Pair { world, other, .. } = pair;
        Ok(
            match (from.map(|from| from.view(self)).transpose()?, to.map(|to| to.view_mut(self)).transpose()?)
            {
                (Some(data), Some(room)) => Some(world.scope(|scope| {
                    scope.send(data, other, 0)?;
                    scope.receive(room, other, 0)?.wait()
                })?),
                (Some(data), None) => world.send(data, other, 0).map(|()| None)?,
                (None, room) => room.map(|room| world.receive(room, other, 0)).transpose()?,
            },
        )
    }
}

/// What packing by hand needs.
pub(super) struct Hand<'a> {
    pub packer: Packer<'a>,
    pub outgoing: Memory<'a>,
    pub incoming: Memory<'a>,
}

/// Packed by the program, sent as one `whole`, and unpacked by the program.
pub(super) struct ByHand<'a, 'gpu> {
    pub hand: &'a mut Hand<'gpu>,
    pub whole: Shape,
    pub vector: (usize, usize),
}

impl Way for ByHand<'_, '_> {
    fn exchange(
        &mut self,
        pair: &Pair,
        from: Option<&Memory>,
        to: Option<&mut Memory>,
    ) -> Result<Option<Status>> {
        let (Hand { packer, outgoing, incoming }, (run, stride)) = (&mut *self.hand, self.vector);
        if let Some(from) = from {
            packer.restride((outgoing, run), (from, stride), run, self.whole.reach)?;
        }
        let status =
            (&self.whole).exchange(pair, from.and(Some(outgoing)), to.is_some().then_some(incoming))?;
        if let Some(to) = to {
            packer.restride((to, stride), (incoming, run), run, self.whole.reach)?;
        }
        Ok(status)
    }
}

/// One of the two ranks.
pub(super) struct Pair<'a> {
    pub world: &'a Comm<'a>,
    pub other: usize,
    /// Whether the times mean nothing, so that one round will do.
    pub is_hasty: bool,
}

impl Pair<'_> {
    /// The time of one way of a message from rank 0 and back, and how the last one came.
    pub fn echo(
        &self,
        way: &mut dyn Way,
        source: &Memory,
        target: &mut Memory,
    ) -> Result<(Duration, Status)> {
        let (rank, mut status) = (self.world.rank(), None);
        let time = self.median(self.other, || {
            if rank == self.other {
                status = way.exchange(self, Some(source), Some(target))?;
            } else if rank == 0 {
                way.exchange(self, Some(source), None)?;
                status = way.exchange(self, None, Some(target))?;
            } else {
                status = way.exchange(self, None, Some(target))?;
                way.exchange(self, Some(target), None)?;
            }
            Ok(())
        })?;
        Ok((if rank == self.other { time } else { time / 2 }, status.expect("each round receives")))
    }

    pub fn time_copy(&self, [source, target]: &mut [Memory; 2], len: usize) -> Result<Duration> {
        self.median(0, || target.copy_from(source, len))
    }

    /// The median time of a `round`, in which this rank and `other` take part. Rank 0 says how many there are.
    pub fn median(&self, other: usize, mut round: impl FnMut() -> Result<()>) -> Result<Duration> {
        let mut timed = || {
            let began = Instant::now();
            round().map(|()| began.elapsed())
        };
        // The first round connects, maps and loads.
        timed()?;
        if self.is_hasty {
            return timed();
        }
        let mut rounds = [(BUDGET.div_duration_f64(timed()?) as usize).clamp(ROUNDS.0, ROUNDS.1)];
        if self.world.rank() != 0 {
            self.world.receive(&mut rounds, 0, 1)?;
        } else if other != 0 {
            self.world.send(&rounds, other, 1)?;
        }
        let mut times = (0..rounds[0]).map(|_| timed()).collect::<Result<Vec<_>>>()?;
        times.sort_unstable();
        Ok(times[times.len() / 2])
    }
}
