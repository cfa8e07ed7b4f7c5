//! Runs the schedules of a whole team on symbols, under the harshest rules that a link may have: a
//! send ends only once it is received, and data under way may not be touched.

use std::collections::BTreeSet;

use crate::collective::lanes;
use crate::collective::schedule::{Area, Schedule, Span, Step};

/// What a unit holds: the units that were combined to make it, in order, as (member, unit).
pub type Value = Vec<(u32, u64)>;

pub struct Member {
    /// By [`Area`].
    areas: [Vec<Value>; 3],
    /// The members that had certainly started when this one ended.
    pub heard_from: BTreeSet<u32>,
    steps: Vec<Step>,
    next: usize,
    lane: u8,
    /// With their lanes, and what the member had heard when it started them.
    under_way: Vec<(Step, u8, BTreeSet<u32>)>,
}

/// Runs what `write` schedules for each member, on the input and output that `data` gives it.
pub fn run(size: u32, write: impl Fn(&mut Schedule), data: impl Fn(u32) -> [Vec<Value>; 2]) -> Vec<Member> {
    let mut team: Vec<Member> = (0..size)
        .map(|me| {
            let mut schedule = Schedule::new(me, size);
            write(&mut schedule);
            assert_lanes_are_apart(&schedule);
            let [input, output] = data(me);
            Member {
                areas: [input, output, vec![Value::new(); schedule.scratch_needed() as usize]],
                heard_from: [me].into(),
                steps: schedule.steps().to_vec(),
                next: 0,
                lane: 0,
                under_way: Vec::new(),
            }
        })
        .collect();
    loop {
        team.iter_mut().for_each(Member::advance);
        if (0..size).map(|me| deliver(&mut team, me)).sum::<usize>() == 0 {
            break;
        }
    }
    for (me, member) in team.iter().enumerate() {
        assert!(member.next == member.steps.len() && member.under_way.is_empty(), "{me} of {size} is stuck");
        assert_eq!(member.areas[Area::Input as usize], data(me as u32)[0], "the input was overwritten");
    }
    team
}

/// A device runs the strands of a phase in any order.
fn assert_lanes_are_apart(schedule: &Schedule) {
    let (phases, scratch_needed) = lanes::split(schedule);
    for phase in phases {
        for (index, strand) in phase.iter().enumerate() {
            for &step in &strand.steps {
                assert!(
                    step.spans()
                        .all(|span| span.area != Area::Scratch || span.start + span.len <= scratch_needed)
                );
                for &other in phase[..index].iter().flat_map(|earlier| &earlier.steps) {
                    assert!(!conflict(step, other), "{step:?} beside {other:?}");
                }
            }
        }
    }
}

/// Completes the receives of member `me` whose sends have started, and counts them.
fn deliver(team: &mut [Member], me: u32) -> usize {
    let mut waiting = std::mem::take(&mut team[me as usize].under_way);
    let before = waiting.len();
    waiting.retain(|(step, lane, _)| {
        let Step::Receive { from, data: into } = *step else { return true };
        assert_ne!(from, me, "a local copy needs no message");
        let sender = &mut team[from as usize];
        let for_me = |(step, its, _): &(Step, u8, _)| {
            its == lane && matches!(step, Step::Send { to, .. } if *to == me)
        };
        let Some(position) = sender.under_way.iter().position(for_me) else { return true };
        let (Step::Send { data, .. }, _, heard) = sender.under_way.remove(position) else { unreachable!() };
        let values = sender.units(data).to_vec();
        team[me as usize].units(into).clone_from_slice(&values);
        team[me as usize].heard_from.extend(heard);
        false
    });
    let delivered = before - waiting.len();
    team[me as usize].under_way = waiting;
    delivered
}

impl Member {
    pub fn output(&self) -> &[Value] {
        &self.areas[Area::Output as usize]
    }

    fn units(&mut self, span: Span) -> &mut [Value] {
        &mut self.areas[span.area as usize][span.start as usize..][..span.len as usize]
    }

    fn advance(&mut self) {
        while let Some(&step) = self.steps.get(self.next) {
            for (other, ..) in &self.under_way {
                assert!(!conflict(step, *other), "{step:?} while {other:?}");
            }
            match step {
                Step::Wait if self.under_way.is_empty() => {}
                Step::Wait => return,
                Step::Lane { lane, .. } => self.lane = lane,
                Step::Send { .. } | Step::Receive { .. } => {
                    self.under_way.push((step, self.lane, self.heard_from.clone()))
                }
                Step::Copy { from, into } | Step::Reduce { from, into } => {
                    assert!(from.len == into.len && !overlap(Some(from), Some(into)), "{step:?}");
                    let values = self.units(from).to_vec();
                    for (mut left, right) in values.into_iter().zip(self.units(into)) {
                        if matches!(step, Step::Reduce { .. }) {
                            left.append(right);
                        }
                        *right = left;
                    }
                }
            }
            self.next += 1;
        }
    }
}

fn conflict(one: Step, other: Step) -> bool {
    let reads_and_writes = |step| match step {
        Step::Send { data, .. } => (Some(data), None),
        Step::Receive { data, .. } => (None, Some(data)),
        Step::Copy { from, into } | Step::Reduce { from, into } => (Some(from), Some(into)),
        Step::Wait | Step::Lane { .. } => (None, None),
    };
    let ((read, written), (also_read, also_written)) = (reads_and_writes(one), reads_and_writes(other));
    overlap(written, also_written) || overlap(written, also_read) || overlap(read, also_written)
}

fn overlap(one: Option<Span>, other: Option<Span>) -> bool {
    one.zip(other).is_some_and(|(one, other)| {
        one.area == other.area
            && one.start.max(other.start) < (one.start + one.len).min(other.start + other.len)
    })
}
