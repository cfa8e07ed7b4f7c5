//! Takes a schedule apart, so that its segments can overlap.
//!
//! A processor reduces one segment after the other, which keeps each in its cache. A device would then stand idle
//! between steps, so it follows every lane at once. Each lane has its own tag, so members may do either.

use super::schedule::{Area, LANES, Schedule, Step};

/// Steps that run in order, with the tag of one lane.
#[derive(Debug)]
pub(super) struct Strand {
    pub lane: u8,
    pub steps: Vec<Step>,
}

/// The strands of a phase touch nothing that another of them writes. A phase begins when the one before has ended.
pub(super) type Phase = Vec<Strand>;

/// The phases of a schedule, and how many units of scratch they use.
pub(super) fn split(schedule: &Schedule) -> (Vec<Phase>, u64) {
    let runs =
        schedule.steps().chunk_by(|_, next| !matches!(next, Step::Lane { .. })).map(|run| match run[0] {
            Step::Lane { lane, own_scratch } => (lane, own_scratch, &run[1..]),
            _ => (0, None, run),
        });
    let runs: Vec<_> = runs.collect();
    let (mut phases, mut scratch_needed) = (Vec::new(), schedule.scratch_needed());
    for runs in runs.chunk_by(|one, next| one.1.is_some() && next.1.is_some()) {
        let first_own = runs[0].1.unwrap_or(u64::MAX);
        let spans = runs.iter().flat_map(|run| run.2).flat_map(|step| step.spans());
        let end = spans.filter(|span| span.area == Area::Scratch).map(|span| span.start + span.len).max();
        let own = end.unwrap_or(0).saturating_sub(first_own);

        let mut phase: Phase = (0..LANES).map(|lane| Strand { lane, steps: Vec::new() }).collect();
        for &(lane, _, run) in runs.iter().filter(|run| !run.2.is_empty()) {
            let shifted = run.iter().map(|step| {
                step.with_spans(|mut span| {
                    if span.area == Area::Scratch && span.start >= first_own {
                        span.start += u64::from(lane) * own;
                        scratch_needed = scratch_needed.max(span.start + span.len);
                    }
                    span
                })
            });
            phase[usize::from(lane)].steps.extend(shifted.chain([Step::Wait]));
        }
        phase.retain(|strand| !strand.steps.is_empty());
        phases.push(phase);
    }
    (phases, scratch_needed)
}
