use super::model::{Value, run};
use super::*;
use crate::collective::schedule::Step;
use crate::collective::tests::placements;

/// Each size of team on each of several sets of nodes.
fn teams() -> impl Iterator<Item = (u32, Places)> {
    let places = |homes: Vec<u32>| Places::new(&homes, homes.iter().any(|&home| home > 0), 0);
    (1..=33).flat_map(move |size| placements(size).map(|homes| (size, places(homes))))
}

fn roots(size: u32) -> [u32; 3] {
    [0, size / 3, size - 1]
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
    for (size, places) in teams().chain([64, 65, 130].map(|size| (size, Places::default()))) {
        for member in run(size, |schedule| Call::Barrier.write(schedule, &places), |_| Default::default()) {
            assert_eq!(member.heard_from.len(), size as usize);
        }
    }
}

#[test]
fn broadcasts_reach_every_member() {
    for (size, places) in teams() {
        // The bytes that a unit stands for decide the algorithm.
        for (root, (units, bytes)) in
            roots(size).into_iter().zip([(1u64, SMALL), (1, LARGE), (50, 50 * LARGE)])
        {
            let write = |schedule: &mut Schedule| {
                tiers::broadcast(schedule, &places, Area::Output.span(0..units), bytes, root)
            };
            for member in run(size, write, |me| [vec![], fresh(me, units)]) {
                assert_eq!(member.output(), fresh(root, units), "{bytes} bytes on {places:?}");
            }
        }
    }
}

#[test]
fn gather_and_scatter_move_each_part_to_its_place() {
    for (size, places) in teams() {
        for (root, small) in roots(size).into_iter().zip([true, true, size % 4 == 0]) {
            let in_place = |me| me == root && (size + root) % 2 == 0;
            let gather = |schedule: &mut Schedule| {
                Call::Gather { root, in_place: in_place(schedule.me), small }.write(schedule, &places);
            };
            let team = run(size, gather, |me| gathering(me, size, in_place(me)));
            assert_eq!(team[root as usize].output(), column(size, 0u64));

            let scatter = |schedule: &mut Schedule| {
                Call::Scatter { root, in_place: in_place(schedule.me), small }.write(schedule, &places);
            };
            let team =
                run(size, scatter, |me| [fresh(me, if me == root { size } else { 0 }), blank(!in_place(me))]);
            for (me, member) in (0..).zip(team).filter(|&(me, _)| !in_place(me)) {
                assert_eq!(member.output(), [[(root, me.into())]]);
            }
        }
    }
}

#[test]
fn allgather_gives_every_part_to_every_member() {
    for (size, places) in teams() {
        for (in_place, small) in [(size % 2 == 0, None), (false, Some(1)), (true, Some(LARGE))] {
            let call = Call::Allgather { in_place, small };
            for member in
                run(size, |schedule| call.write(schedule, &places), |me| gathering(me, size, in_place))
            {
                assert_eq!(member.output(), column(size, 0u64), "{call:?} on {places:?}");
            }
        }
    }
}

#[test]
fn alltoall_transposes() {
    let check = |size, in_place, write: &dyn Fn(&mut Schedule)| {
        let data = |me| if in_place { [vec![], fresh(me, size)] } else { [fresh(me, size), blank(size)] };
        for (me, member) in (0u32..).zip(run(size, write, data)) {
            assert_eq!(member.output(), column(size, me));
        }
    };
    for size in 1..=33 {
        check(size, false, &|schedule| Call::Alltoall.write(schedule, &Places::default()));
        check(size, true, &|schedule| pairwise::alltoall(schedule, |_| Some(1)));
    }
    for ((size, places), in_place) in teams().zip([false, true].into_iter().cycle()) {
        if let Some(call) = Call::tiny_alltoall(size, 1, in_place, || &places) {
            check(size, in_place, &|schedule| call.write(schedule, &places));
        }
    }
}

/// A member's share of a reduction. Members differ in where their data is, and the pattern shifts with the team.
fn reduction(
    schedule: &Schedule,
    (count, element): (u64, u64),
    commutative: bool,
    in_place: bool,
) -> Reduction {
    let staging =
        if (schedule.size + schedule.me).is_multiple_of(5) { Staging::BySegment } else { Staging::None };
    Reduction { count, element, commutative, in_place, staging }
}

/// Checks that `result` combines some units of the first so many `members`, each once and in order.
fn assert_combines(result: &[Value], units: Range<u64>, members: u32, commutative: bool) {
    assert_eq!(result.len() as u64, units.end - units.start);
    for (unit, mut operands) in units.zip(result.to_vec()) {
        if commutative {
            operands.sort();
        }
        assert_eq!(operands, column(members, unit).concat());
    }
}

#[test]
fn reductions_combine_every_member_once_and_in_order() {
    // Element sizes stand in for long buffers: these reach every algorithm, and several segments.
    let shapes = [(0, 8), (3, 8), (3, SMALL / 2), (35, SMALL), (70, LARGE), (2, 4 * SEGMENT)];
    let mut dice = fastrand::Rng::with_seed(1);
    for ((size, places), shape) in teams().flat_map(|team| shapes.map(|shape| (team.clone(), shape))) {
        let (count, commutative) = (shape.0, dice.bool());
        let goals =
            [Goal::All, Goal::All, Goal::Root(dice.u32(..size)), Goal::Prefix { inclusive: dice.bool() }];
        let goal = goals[dice.usize(..goals.len())];
        let in_place = |me| goal.includes(me) && (size / 2 + me / 3) % 2 == 0;
        let write = |schedule: &mut Schedule| {
            reduction(schedule, shape, commutative, in_place(schedule.me)).write(schedule, &places, goal);
        };
        let data = |me| match in_place(me) {
            true => [vec![], fresh(me, count)],
            false => [fresh(me, count), blank(if goal.includes(me) { count } else { 0 })],
        };
        let team = run(size, write, data);
        for (me, member) in (0..).zip(&team).filter(|&(me, _)| goal.includes(me)) {
            match goal {
                Goal::All if me > 0 => assert_eq!(member.output(), team[0].output()),
                Goal::Prefix { inclusive } => {
                    assert_combines(member.output(), 0..count, me + u32::from(inclusive), false);
                }
                _ => assert_combines(member.output(), 0..count, size, commutative),
            }
        }
    }
}

#[test]
fn each_member_gets_its_share_of_a_reduction() {
    let mut dice = fastrand::Rng::with_seed(2);
    for ((size, places), element) in teams().zip([8, LARGE, SEGMENT].into_iter().cycle()) {
        let mut starts = vec![0];
        (0..size as usize).for_each(|member| starts.push(starts[member] + dice.u64(..4)));
        let (count, commutative, in_place) = (starts[size as usize], dice.bool(), dice.bool());
        let share = |me: u32| starts[me as usize]..starts[me as usize + 1];
        let write = |schedule: &mut Schedule| {
            let reduction = reduction(schedule, (count, element), commutative, in_place);
            reduce_scatter(schedule, &places, reduction, |member| starts[member as usize]);
        };
        let team = run(size, write, |me| [fresh(me, count), blank(share(me).count() as u64)]);
        for (me, member) in (0..).zip(team) {
            assert_combines(member.output(), share(me), size, commutative);
        }
    }
}

#[test]
fn what_crosses_the_network_does_not_grow_with_the_members_of_a_node() {
    let (size, width, count) = (24, 6, 24 * 8);
    let home = |member| member / width;
    let places = Places::new(&(0..size).map(home).collect::<Vec<_>>(), true, 0);
    let reduction =
        Reduction { count, element: SMALL, commutative: false, in_place: false, staging: Staging::None };
    for (call, units) in [
        (Call::Broadcast { root: 7, load: Load::Large(SEGMENT) }, 3 * SEGMENT),
        (Call::Allgather { in_place: false, small: None }, 3 * 24),
        (Call::Reduce { goal: Goal::Root(7), reduction }, 3 * count + 3 * count / 4),
        (Call::Reduce { goal: Goal::All, reduction }, 2 * 3 * count),
        (Call::ReduceScatter(reduction), 3 * count),
    ] {
        let crossing = |me| {
            let mut schedule = Schedule::new(me, size);
            call.write(&mut schedule, &places);
            let len = |step: &Step| match *step {
                Step::Send { to, data } if home(to) != home(me) => data.len,
                _ => 0,
            };
            schedule.steps().iter().map(len).sum::<u64>()
        };
        assert_eq!((0..size).map(crossing).sum::<u64>(), units, "{call:?}");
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
        };
        reduction.write(&mut schedule, &Places::default(), Goal::All);
        assert_eq!(schedule.scratch_needed(), 0);
        assert!(!schedule.steps().iter().any(|step| matches!(step, Step::Copy { .. })));
    }
}
