use super::model::{Value, run};
use super::*;
use crate::collective::schedule::Step;

fn sizes() -> impl Iterator<Item = u32> {
    1..=33
}

fn sizes_and_roots() -> impl Iterator<Item = (u32, u32)> {
    sizes().flat_map(|size| [0, size / 3, size - 1].map(|root| (size, root)))
}

/// A member's data before the call.
fn fresh(member: u32, units: impl Into<u64>) -> Vec<Value> {
    (0..units.into()).map(|unit| vec![(member, unit)]).collect()
}

fn blank(units: impl Into<u64>) -> Vec<Value> {
    vec![Value::new(); units.into() as usize]
}

/// The given unit of every member.
fn column(size: u32, unit: impl Into<u64> + Copy) -> Vec<Value> {
    (0..size).map(|member| vec![(member, unit.into())]).collect()
}

/// The buffers of a member that brings one part to a gather.
fn gathering(me: u32, size: u32, in_place: bool) -> [Vec<Value>; 2] {
    let mut output = blank(size);
    if in_place {
        output[me as usize] = vec![(me, 0)];
    }
    [fresh(me, !in_place), output]
}

#[test]
fn no_member_leaves_a_barrier_before_all_have_entered() {
    for size in sizes().chain([64, 65, 130]) {
        for member in run(size, |schedule| Call::Barrier.write(schedule), |_| Default::default()) {
            assert_eq!(member.heard_from.len(), size as usize);
        }
    }
}

#[test]
fn broadcasts_reach_every_member() {
    for (size, root) in sizes_and_roots() {
        for (call, units) in [
            (Call::Broadcast { root, small: true }, 1u64),
            (Call::Broadcast { root, small: false }, 1),
            (Call::LargeBroadcast { root, bytes: 50, contiguous: true }, 50),
            (Call::LargeBroadcast { root, bytes: 1, contiguous: false }, 1),
        ] {
            for member in run(size, |schedule| call.write(schedule), |me| [vec![], fresh(me, units)]) {
                assert_eq!(member.output(), fresh(root, units), "{call:?} among {size}");
            }
        }
    }
}

#[test]
fn gather_and_scatter_move_each_part_to_its_place() {
    for ((size, root), asked) in sizes_and_roots().flat_map(|each| [(each, false), (each, true)]) {
        let in_place = |me| asked && me == root;
        let gather =
            |schedule: &mut Schedule| Call::Gather { root, in_place: in_place(schedule.me) }.write(schedule);
        let team = run(size, gather, |me| gathering(me, size, in_place(me)));
        assert_eq!(team[root as usize].output(), column(size, 0u64));

        let scatter =
            |schedule: &mut Schedule| Call::Scatter { root, in_place: in_place(schedule.me) }.write(schedule);
        let team =
            run(size, scatter, |me| [fresh(me, if me == root { size } else { 0 }), blank(!in_place(me))]);
        for (me, member) in (0..).zip(team).filter(|&(me, _)| !in_place(me)) {
            assert_eq!(member.output(), [[(root, me.into())]]);
        }
    }
}

#[test]
fn allgather_gives_every_part_to_every_member() {
    for size in sizes() {
        for (in_place, small) in [(false, false), (false, true), (true, false), (true, true)] {
            let call = Call::Allgather { in_place, small };
            for member in run(size, |schedule| call.write(schedule), |me| gathering(me, size, in_place)) {
                assert_eq!(member.output(), column(size, 0u64), "{call:?} among {size}");
            }
        }
    }
}

#[test]
fn alltoall_transposes() {
    for size in sizes() {
        let apart = run(size, |schedule| Call::Alltoall.write(schedule), |me| [fresh(me, size), blank(size)]);
        let in_place =
            run(size, |schedule| pairwise::alltoall(schedule, |_| 1), |me| [vec![], fresh(me, size)]);
        for (me, member) in (0u32..).zip(apart).chain((0..).zip(in_place)) {
            assert_eq!(member.output(), column(size, me));
        }
    }
}

#[test]
fn reductions_combine_every_member_once_and_in_order() {
    // Element sizes stand in for long buffers: these reach every algorithm, and several segments.
    let shapes = [(0, 8), (3, 8), (3, SMALL / 2), (35, SMALL), (70, LARGE), (2, 4 * SEGMENT)];
    for size in sizes() {
        for (root, (count, element), commutative) in [None, Some(size * 2 / 3)]
            .into_iter()
            .flat_map(|root| shapes.map(|shape| (root, shape)))
            .flat_map(|(root, shape)| [(root, shape, false), (root, shape, true)])
        {
            // Members differ in these, and the pattern shifts with the team.
            let wants_result = |me| root.is_none_or(|root| root == me);
            let in_place = |me| wants_result(me) && (size / 2 + me / 3) % 2 == 0;
            let write = |schedule: &mut Schedule| {
                let staging =
                    if (size + schedule.me).is_multiple_of(5) { Staging::BySegment } else { Staging::None };
                let in_place = in_place(schedule.me);
                let reduction =
                    Reduction { count, element, commutative, in_place, staging, has_network: size % 2 == 0 };
                Call::Reduce { root, reduction }.write(schedule);
            };
            let data = |me| match in_place(me) {
                true => [vec![], fresh(me, count)],
                false => [fresh(me, count), blank(if wants_result(me) { count } else { 0 })],
            };
            let team = run(size, write, data);
            let first = team[root.unwrap_or(0) as usize].output();
            for (unit, mut operands) in (0u64..).zip(first.to_vec()) {
                if commutative {
                    operands.sort();
                }
                assert_eq!(
                    operands,
                    column(size, unit).concat(),
                    "{count} of {element} to {root:?} of {size}"
                );
            }
            assert!(root.is_some() || team.iter().all(|member| member.output() == first));
        }
    }
}

#[test]
fn a_large_allreduce_of_two_needs_no_copy_and_no_scratch() {
    for me in 0..2 {
        let mut schedule = Schedule::new(me, 2);
        let reduction = Reduction {
            count: 1 << 29,
            element: 8,
            commutative: true,
            in_place: false,
            staging: Staging::None,
            has_network: false,
        };
        Call::Reduce { root: None, reduction }.write(&mut schedule);
        assert_eq!(schedule.scratch_needed(), 0);
        assert!(!schedule.steps().iter().any(|step| matches!(step, Step::Copy { .. })));
    }
}
