//! One run: all that its seed draws, from the start of its job to the search for leaks.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use canele_base::{Counter, Counters, ErrorKind};
use fastrand::Rng;

use crate::fate::{Counts, Fate, Fault};
use crate::model::{self, Operation};
use crate::program::Program;
use crate::world::World;
use crate::{device, mappings, replay};

/// What is in the message of the panic that stands for the end of a job.
pub const BREAKDOWN: &str = "of a simulation broke down";

/// How large a run is. `None` is for the seed to draw.
pub type Scale = Option<(u32, usize)>;

/// What has happened in a run that passed.
pub struct Report {
    pub faults: Counts,
    pub counters: Counters,
    /// How often each kind of thing has happened.
    pub events: Vec<(&'static str, usize)>,
    pub steps: u64,
    pub fingerprint: u64,
}

/// The error says what went wrong, and in which job.
pub fn run(seed: u64, scale: Scale) -> Result<Report, String> {
    let _turn = device::take_turn();
    replay::note(seed);
    fastrand::seed(seed);
    let (mut dice, on_device) = (Rng::with_seed(seed), device::holdings());
    let (size, acts) =
        scale.unwrap_or_else(|| (dice.choice([1, 2, 2, 3, 3, 4, 5]).unwrap(), dice.usize(50..400)));
    let fate = Fate::new(dice.fork());

    mappings::watch();
    let mut program = Program::new(World::new(size, &mut dice, &fate), dice);
    mappings::expose_to(&fate);
    let verdict = catch_unwind(AssertUnwindSafe(|| run_and_judge(&mut program, acts)));
    let verdict = verdict.map_err(|panic| {
        // The failure may have left an engine unfit even for this.
        let holdings = catch_unwind(AssertUnwindSafe(|| program.world.holdings())).unwrap_or_default();
        format!("{}\nIn use: {holdings:?}", words(&*panic))
    });
    let (gpus, description) = (program.world.gpus.clone(), program.world.description.clone());
    drop(program);

    let (mapped, made, on_device_now) = (mappings::remaining(), gpus.holdings(), device::holdings());
    let leak = (mapped > 0 || !made.is_empty() || on_device_now != on_device).then(|| {
        format!("a leak: {mapped} mappings and {made:?}; the emulator had {on_device:?}, and has {on_device_now:?}")
    });
    verdict.and_then(|report| leak.map_or(Ok(report), Err)).map_err(|failure| {
        let struck: Vec<_> = Fault::ALL.iter().zip(fate.counts()).filter(|&(_, count)| count > 0).collect();
        format!("{failure}\nThe job: {description}\nIts faults: {struck:?}")
    })
}

fn run_and_judge(program: &mut Program, acts: usize) -> Report {
    let fate = program.world.fate.clone();
    let is_whole = match catch_unwind(AssertUnwindSafe(|| program.run(acts))) {
        Ok(outcome) => outcome.is_ok(),
        Err(panic) if words(&*panic).contains(BREAKDOWN) && fate.explains(words(&*panic)) => false,
        Err(panic) => std::panic::resume_unwind(panic),
    };
    let Program { world, sends, receives, rounds, .. } = program;
    if is_whole {
        let buffers =
            sends.iter_mut().map(|it| &mut it.buffer).chain(receives.iter_mut().map(|it| &mut it.buffer));
        buffers.for_each(|it| {
            assert!(!world.is_pinned(it.area.middle()), "a leak: a buffer is still registered")
        });
        model::judge_whole(sends, receives, &fate);
        rounds.iter().for_each(|round| round.check_buffers());
    } else {
        model::judge_part(sends, receives, &fate);
    }

    let counters = world.counters();
    fate.count(Fault::RefusedCopy, counters[Counter::CmaRefusals]);
    fate.count(Fault::RepeatedDatagram, counters[Counter::IbRepeats]);
    let errors =
        sends.iter().filter_map(Operation::error).chain(receives.iter().filter_map(Operation::error));
    let (truncations, failures): (Vec<_>, _) = errors.partition(|error| error.kind() == ErrorKind::Truncated);
    let events = vec![
        ("runs that reached their end", is_whole.into()),
        ("runs that an error ended", (!is_whole).into()),
        ("sends", sends.len()),
        ("synchronous sends", sends.iter().filter(|send| send.is_synchronous).count()),
        ("cancelled sends", sends.iter().filter(|send| send.was_cancelled()).count()),
        ("receives", receives.len()),
        ("receives after a probe", receives.iter().filter(|receive| receive.probed.is_some()).count()),
        ("cancelled receives", receives.iter().filter(|receive| receive.was_cancelled()).count()),
        ("truncated receives", truncations.len()),
        ("sends and receives that a device failed", failures.len()),
        ("collectives", rounds.len()),
    ];
    Report { faults: fate.counts(), counters, events, steps: fate.steps(), fingerprint: fate.fingerprint() }
}

pub fn words(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap_or("a panic")
}
