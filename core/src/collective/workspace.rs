//! What a team keeps between collectives, and how a blocking one runs with that.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use canele_base::Result;

use super::algorithm::{Call, Goal, Places};
use super::board::{Allreduce, Boarding, LONGEST_PART, Sitting};
use super::calls::{Collective, Recipe};
use super::executor::{Execution, Transfer};
use super::parts::Parts;
use super::schedule::Schedule;
use super::scratch::Scratch;
use super::team::Team;
use super::whereabouts::{Way, Whereabouts};
use crate::lock::{Lock, Threads};
use crate::runtime::Runtime;

/// How many schedules a team keeps. The loop of a solver seldom makes more kinds of call.
const REMEMBERED: usize = 8;
/// An inter-team shares its space with its local team, so its tags have this bit.
const OF_INTER_TEAM: u64 = 1 << 62;

/// Blocking collectives never match the others, and some programs interleave the two differently at each member.
#[derive(Clone, Copy)]
pub(super) enum Series {
    Blocking,
    Prepared,
}

pub(super) struct Workspace {
    /// How many tags have been drawn, for each [`Series`].
    tags: [AtomicU64; 2],
    places: OnceLock<Places>,
    /// A blocking call holds it while it waits, so no task may take it.
    kept: Lock<Kept>,
}

#[derive(Default)]
struct Kept {
    schedules: Schedules,
    under_way: Vec<Transfer>,
    scratch: Scratch,
    /// For an operator that wants its operands unpacked.
    spare: Scratch,
    boarding: Boarding,
}

#[derive(Default)]
struct Schedules {
    /// The latest to be used is last.
    remembered: Vec<(Call, Schedule)>,
    /// Room for one that is not remembered.
    passing: Schedule,
}

impl Schedules {
    #[inline(always)]
    fn of(&mut self, runtime: &Runtime, team: &Team, recipe: Recipe<'_>) -> &Schedule {
        match (recipe, self.remembered.last()) {
            (Recipe::Regular(call), Some((latest, _))) if *latest == call => {
                &self.remembered[self.remembered.len() - 1].1
            }
            _ => self.of_another(runtime, team, recipe),
        }
    }

    /// Makes that of `recipe` the latest, if it can be remembered.
    #[inline(never)]
    fn of_another(&mut self, runtime: &Runtime, team: &Team, recipe: Recipe<'_>) -> &Schedule {
        let Self { remembered, passing } = self;
        let Recipe::Regular(call) = recipe else {
            team.write(runtime, recipe, passing);
            return passing;
        };
        if let Some(place) = remembered.iter().rposition(|(known, _)| *known == call) {
            remembered[place..].rotate_left(1);
        } else {
            let mut schedule =
                if remembered.len() == REMEMBERED { remembered.remove(0).1 } else { Schedule::default() };
            team.write(runtime, recipe, &mut schedule);
            remembered.push((call, schedule));
        }
        &remembered[remembered.len() - 1].1
    }
}

impl Workspace {
    pub fn new(threads: Threads) -> Self {
        Self { tags: Default::default(), places: OnceLock::new(), kept: Lock::new(Kept::default(), threads) }
    }
}

impl Team {
    /// The tag of the next collective's messages. All members call in one order, so they draw the same.
    #[inline(always)]
    pub(super) fn draw_tag(&self, series: Series) -> u64 {
        // That order also means that no two threads draw at once.
        let counter = &self.workspace.tags[series as usize];
        let drawn = counter.load(Ordering::Relaxed);
        counter.store(drawn + 1, Ordering::Relaxed);
        let tag = drawn << 1 | series as u64;
        if self.is_inter() { tag | OF_INTER_TEAM } else { tag }
    }

    pub(super) fn places(&self, runtime: &Runtime) -> &Places {
        self.workspace.places.get_or_init(|| {
            let (local, remote) = (self.local(), if self.is_inter() { self.size() } else { 0 });
            runtime.homes.places((0..local.size()).map(|index| local.rank(index)), remote)
        })
    }

    /// Makes `schedule` that of `recipe`.
    pub(super) fn write(&self, runtime: &Runtime, recipe: Recipe<'_>, schedule: &mut Schedule) {
        schedule.restart(self.index(), self.local().size());
        match recipe {
            Recipe::Regular(call) => call.write(schedule, self.places(runtime)),
            Recipe::Irregular(call) => call.write(schedule, self.places(runtime)),
        }
    }

    /// Returns once every member has called it.
    #[inline]
    pub fn barrier(&self, runtime: &Runtime) -> Result<()> {
        Collective::barrier(self).run(runtime)
    }
}

impl Collective<'_> {
    /// Runs it to its end. A call that is repeated allocates nothing.
    #[inline(always)]
    pub fn run(self, runtime: &Runtime) -> Result<()> {
        let Self { team, recipe, input, output, unit, combiner } = self;
        let Kept { schedules, under_way, scratch, spare, boarding } = &mut *team.workspace.kept.lock();
        match (recipe, &combiner) {
            (Recipe::Regular(Call::Barrier), _) => {
                if let Some(mut sitting) = boarding.sit(runtime, team)? {
                    return sitting.barrier();
                }
            }
            (Recipe::Regular(Call::Reduce { goal: Goal::All, reduction }), Some(combiner))
                if reduction.is_folded_in_order(team.size(), combiner.is_predefined()) =>
            {
                if let Some(sitting) = boarding.sit(runtime, team)?.filter(|it| it.has_room_for(reduction)) {
                    let [input, output] =
                        [input, output].map(|all| all.select(reduction.output(reduction.count)));
                    let outcome =
                        Allreduce { sitting, reduction, combiner, spare }.run(input, output, scratch);
                    scratch.trim();
                    return outcome;
                }
            }
            (Recipe::Regular(Call::Alltoall), _) if input.len_of(0) <= LONGEST_PART => {
                if let Some(mut sitting) = boarding.sit(runtime, team)?.filter(Sitting::is_on_host) {
                    return sitting.alltoall(input, output);
                }
            }
            _ => {}
        }
        let (mut schedule, tag) = (schedules.of(runtime, team, recipe), team.draw_tag(Series::Blocking));
        let (found, residences);
        if runtime.has_gpu_support && !team.is_host_only() {
            let this = Self { team, recipe, input, output, unit, combiner };
            let whereabouts = Whereabouts::find(&mut runtime.lock(), this.work(), [input, output], schedule)?;
            if let Way::OnDevice(_) = whereabouts.way {
                return this.run_on_device(runtime, schedule, tag, whereabouts);
            } else if let Some(recipe) = recipe.by_host().filter(|_| whereabouts.way == Way::ByHost) {
                schedule = schedules.of_another(runtime, team, recipe);
            }
            found = whereabouts.residences;
            residences = &found;
        } else {
            residences = &Whereabouts::ON_HOST.residences;
        }
        // SAFETY: the schedule keeps to the units that it asks for, and ends before the scratch is trimmed.
        let first = unsafe { scratch.units(schedule.scratch_needed(), unit) }?;
        let mut execution = Execution {
            steps: schedule.steps(),
            areas: [input, output, Parts::Equal(first)],
            residences,
            team,
            tag,
            is_relayed: schedule.is_relayed,
            under_way,
            error: None,
            has_given_up: false,
        };
        let outcome = execution.run(runtime, combiner.as_ref(), spare);
        scratch.trim();
        outcome
    }
}
