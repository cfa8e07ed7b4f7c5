//! A collective that runs in the background, once or many times.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use canele_base::{Error, Result};
use canele_gpu::{DeviceScratch, Residence};

use super::argument;
use super::calls::Collective;
use super::executor::{Execution, Transfer};
use super::kept::KeptParts;
use super::operator::{Combiner, Operator};
use super::overlap::Overlap;
use super::parts::Parts;
use super::schedule::{Area, Schedule};
use super::scratch::Scratch;
use super::team::Team;
use super::whereabouts::{Way, Whereabouts, Work};
use super::workspace::Series;
use crate::buffer::Buffer;
use crate::runtime::Runtime;

/// A collective with its own tag, schedule, scratch and layouts. Members may run theirs in any order.
///
/// Every run has the same tag. Messages between two members keep their order, so runs do not mix.
/// A run that gives up leaves messages behind, so no other may follow it.
pub struct Prepared {
    schedule: Schedule,
    tag: u64,
    /// By [`Area`].
    areas: [KeptParts; 3],
    /// The bytes in a unit of scratch.
    unit: usize,
    work: Work,
    whereabouts: Whereabouts,
    /// Present if it works on a device.
    overlap: Option<Box<Overlap>>,
    stage: Stage,
    /// How many steps of this run have started.
    started: usize,
    under_way: Vec<Transfer>,
    error: Option<Error>,
    has_given_up: bool,
    /// Held for one run, so that idle requests leave the device's memory to others.
    device_scratch: Option<DeviceScratch>,
    scratch: Scratch,
    spare: Scratch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Fresh,
    Running,
    Ended,
}

impl Collective<'_> {
    /// Gives it its place among the team's collectives, and starts nothing.
    pub fn prepare(self, runtime: &Runtime) -> Result<Prepared> {
        let (tag, mut schedule) = (self.team.draw_tag(Series::Prepared), Schedule::default());
        self.team.write(runtime, self.recipe, &mut schedule);
        let whereabouts = if runtime.has_gpu_support && !self.team.is_host_only() {
            Whereabouts::find(&mut runtime.lock(), self.work(), [self.input, self.output], &schedule)?
        } else {
            Whereabouts::ON_HOST
        };
        if let Some(recipe) = self.recipe.by_host().filter(|_| whereabouts.way == Way::ByHost) {
            self.team.write(runtime, recipe, &mut schedule);
        }
        Prepared::new(&self, schedule, tag, whereabouts)
    }

    /// The rest of [`run`](Self::run), for one that works on a device.
    #[inline(never)]
    pub(super) fn run_on_device(
        self,
        runtime: &Runtime,
        schedule: &Schedule,
        tag: u64,
        whereabouts: Whereabouts,
    ) -> Result<()> {
        let mut prepared = Prepared::new(&self, schedule.clone(), tag, whereabouts)?;
        runtime.block_on(poll_fn(|context| {
            // It wakes itself while a kernel runs, and the other lanes' messages must move meanwhile.
            runtime.poll(|_| None::<()>);
            prepared.advance(runtime, self.team, self.combiner.as_ref(), context.waker())
        }))
    }
}

impl Prepared {
    fn new(
        collective: &Collective<'_>,
        schedule: Schedule,
        tag: u64,
        whereabouts: Whereabouts,
    ) -> Result<Self> {
        let overlap = match whereabouts.way {
            Way::OnDevice(site) => Some(Box::new(Overlap::new(site, &schedule))),
            Way::OnHost | Way::ByHost => None,
        };
        let mut prepared = Self {
            schedule,
            tag,
            areas: [collective.input, collective.output, Parts::NONE].map(KeptParts::new),
            unit: collective.unit,
            work: collective.work(),
            whereabouts,
            overlap,
            stage: Stage::Fresh,
            started: 0,
            under_way: Vec::new(),
            error: None,
            has_given_up: false,
            device_scratch: None,
            scratch: Scratch::default(),
            spare: Scratch::default(),
        };
        if prepared.overlap.is_none() {
            prepared.take_host_scratch(prepared.schedule.scratch_needed())?;
        }
        Ok(prepared)
    }

    /// Starts a run, or goes on with it, as a future's `poll` does.
    ///
    /// The team and the operator are those that it was made with. A task must be able to move between
    /// threads, and an operator is not, so it is passed each time.
    pub fn poll(
        &mut self,
        runtime: &Runtime,
        team: &Team,
        operator: Option<&Operator<'_>>,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        self.advance(runtime, team, operator.map(|operator| &operator.combiner), waker)
    }

    fn advance(
        &mut self,
        runtime: &Runtime,
        team: &Team,
        combiner: Option<&Combiner<'_>>,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        if self.stage != Stage::Running {
            self.begin(runtime)?;
        }
        let mut execution = Execution {
            steps: &self.schedule.steps()[self.started..],
            areas: self.areas.each_ref(),
            residences: &self.whereabouts.residences,
            team,
            tag: self.tag,
            is_relayed: self.schedule.is_relayed,
            under_way: &mut self.under_way,
            error: self.error.take(),
            has_given_up: self.has_given_up,
        };
        let outcome = match &mut self.overlap {
            None => execution.poll(runtime, combiner, &mut self.spare, waker),
            Some(overlap) => overlap.poll(&mut execution, runtime, combiner, waker),
        };
        self.started = self.schedule.steps().len() - execution.steps.len();
        (self.tag, self.error, self.has_given_up) = (execution.tag, execution.error, execution.has_given_up);
        if outcome.is_ready() {
            (self.stage, self.started) = (Stage::Ended, 0);
            self.device_scratch
                .take()
                .into_iter()
                .for_each(|scratch| runtime.lock().gpu().give_scratch(scratch));
        }
        outcome
    }

    fn begin(&mut self, runtime: &Runtime) -> Result<()> {
        if self.has_given_up {
            let message =
                "an earlier start of this collective was abandoned; free the request and make another";
            return Err(argument(message));
        }
        if self.stage == Stage::Ended && self.whereabouts.way != Way::OnHost {
            self.look_again(runtime)?;
        }
        if let Some(&Overlap { site, scratch_needed: units @ 1.., .. }) = self.overlap.as_deref() {
            // SAFETY: the steps keep to the units that they ask for, and the scratch goes back once they have ended.
            let taken =
                unsafe { runtime.lock().take_scratch(site, self.unit.saturating_mul(units as usize)) };
            match taken {
                Some((scratch, start)) => {
                    self.use_scratch(Buffer::bytes(start, self.unit), scratch.residence());
                    self.device_scratch = Some(scratch);
                }
                None => self.take_host_scratch(units)?,
            }
        }
        self.stage = Stage::Running;
        Ok(())
    }

    /// Since the last run, an address may have passed to another allocation.
    fn look_again(&mut self, runtime: &Runtime) -> Result<()> {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let areas = [self.areas[0].parts(&mut inputs), self.areas[1].parts(&mut outputs)];
        let found = Whereabouts::find(&mut runtime.lock(), self.work, areas, &self.schedule)?;
        if found.way != self.whereabouts.way {
            let message = "a buffer of this collective has been freed; free the request and make another";
            return Err(argument(message));
        }
        self.whereabouts = found;
        Ok(())
    }

    fn take_host_scratch(&mut self, units: u64) -> Result<()> {
        // SAFETY: the steps keep to the units that they ask for. The scratch is used again only between runs, and
        // is not freed during one.
        let first = unsafe { self.scratch.units(units, self.unit) }?;
        self.use_scratch(first, Residence::HOST);
        Ok(())
    }

    fn use_scratch(&mut self, first: Buffer<'_>, residence: Residence) {
        self.areas[Area::Scratch as usize] = KeptParts::new(Parts::Equal(first));
        self.whereabouts.residences[Area::Scratch as usize] = residence;
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if self.stage == Stage::Running {
            std::mem::forget(std::mem::take(&mut self.scratch));
        }
    }
}
