//! The executor, on real engines over the simulated network. Each member is a thread.

use std::io::Write;
use std::sync::Arc;
use std::thread;

use bytemuck::Pod;
use canele_base::{ErrorKind, Settings};
use canele_datatype::{Datatype, Layout, Primitive};

use super::*;
use crate::buffer::{Address, Buffer};
use crate::lock::Threads;
use crate::runtime::Runtime;
use crate::simulation;

const GAP: u64 = u64::MAX;

fn job<T: Send>(size: u32, member: impl Fn(&Runtime, &Team) -> T + Sync) -> Vec<T> {
    on_threads(size, |runtime| member(runtime, &Team::world(runtime, Threads::any())))
}

/// Runs a simulated job, and returns what each rank does.
pub(crate) fn on_threads<T: Send>(size: u32, rank: impl Fn(&'static Runtime) -> T + Sync) -> Vec<T> {
    let runtimes = &*simulation::runtimes(size, size.into(), &Settings::default()).leak();
    let run = |runtime| {
        let result = rank(runtime);
        runtime.finalize().unwrap();
        result
    };
    thread::scope(|scope| {
        // The others would wait for a member that has panicked, so that ends the process.
        let guarded = |runtime| std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(runtime)));
        let start = |runtime| scope.spawn(move || guarded(runtime).unwrap_or_else(|_| end_all()));
        let threads: Vec<_> = runtimes.iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The harness would show the panic's message only once its test had ended.
fn end_all() -> ! {
    let _ = writeln!(std::io::stderr(), "a simulated rank panicked; run with --nocapture to see why");
    std::process::abort()
}

fn run(runtime: &Runtime, collective: canele_base::Result<Collective<'_>>) -> canele_base::Result<()> {
    collective?.run(runtime)
}

/// Ways to put so many ranks on nodes: all on one, each on its own, in blocks, in turn, and unevenly.
pub(super) fn placements(size: u32) -> [Vec<u32>; 5] {
    let width = (2..size).find(|&width| size.is_multiple_of(width)).unwrap_or(4);
    let homes: [&dyn Fn(u32) -> u32; 5] =
        [&|_| 0, &|rank| rank, &|rank| rank / width, &|rank| rank % 3, &|rank| rank.isqrt() % 4];
    homes.map(|home| (0..size).map(home).collect())
}

pub(super) fn bytes<T: Pod>(values: &mut [T]) -> Buffer<'_> {
    // SAFETY: the buffer borrows the slice, and every call here has ended when it returns.
    Buffer::bytes(unsafe { Address::new(values.as_mut_ptr().cast()) }, size_of_val(values))
}

/// Words that lie side by side, or with a gap before each.
struct Words {
    memory: Vec<u64>,
    stride: usize,
    layout: Arc<Layout>,
}

impl Words {
    fn new(sparse: bool, values: impl IntoIterator<Item = u64>) -> Self {
        let stride = 1 + usize::from(sparse);
        let word =
            Datatype::indexed_block(1, &[sparse.into()], &Datatype::primitive(Primitive::U64)).unwrap();
        let layout = Datatype::resized(&word, 0, 8 * stride as i64).unwrap().layout().clone();
        let memory = values.into_iter().flat_map(|value| [GAP, value].into_iter().skip(2 - stride)).collect();
        Self { memory, stride, layout }
    }

    fn buffer(&mut self) -> Buffer<'_> {
        let count = self.memory.len() / self.stride;
        Buffer::new(bytes(&mut self.memory).address(), count, &self.layout)
    }

    fn parts(&mut self, count: u64) -> Parts<'_> {
        Parts::Equal(self.buffer().elements(0..count as usize))
    }

    #[track_caller]
    fn holds(&self, values: impl IntoIterator<Item = u64>) {
        assert!(self.memory == Self::new(self.stride > 1, values).memory);
    }
}

/// What a member brings.
fn data(member: u32, count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(move |index| index * 1000 + u64::from(member) + 1)
}

fn zeros(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(|_| 0)
}

fn sum() -> Operator<'static> {
    Operator::predefined(Operation::Sum, Scalar::U64).unwrap()
}

/// Calls `check` with a count, a root, whether this member's buffers are sparse, and whether to work in place.
fn sweep(counts: &[u64], check: impl Fn(&Runtime, &Team, u64, u32, bool, bool) + Sync) {
    for size in [1, 2, 3, 5, 9] {
        job(size, |runtime, team| {
            for (&count, turn) in counts.iter().flat_map(|count| (0..4).map(move |turn| (count, turn))) {
                check(runtime, team, count, turn * 3 % size, (turn + team.index()) % 2 == 1, turn >= 2);
            }
        });
    }
}

#[test]
fn a_broadcast_fills_any_layout() {
    sweep(&[0, 1, 700, 40_001], |runtime, team, count, root, sparse, _| {
        let mut words = Words::new(sparse, data(team.index(), count));
        run(runtime, Collective::broadcast(team, words.buffer(), Root::Member(root))).unwrap();
        words.holds(data(root, count));
    });
}

#[test]
fn sums_are_right_in_any_layout_and_in_place() {
    sweep(&[0, 1, 700, 100_001], |runtime, team, count, root, sparse, in_place| {
        let (me, size) = (team.index(), u64::from(team.size()));
        let sums = || (0..count).map(|index| index * 1000 * size + size * (size + 1) / 2);
        let fresh = || Words::new(sparse, data(me, count));

        let (mut input, mut output) = (fresh(), fresh());
        run(
            runtime,
            Collective::allreduce(team, (!in_place).then(|| input.buffer()), output.buffer(), &sum()),
        )
        .unwrap();
        output.holds(sums());

        let mut output = fresh();
        let own = (!in_place || me != root).then(|| input.buffer());
        run(runtime, Collective::reduce(team, own, Some(output.buffer()), &sum(), Root::Member(root)))
            .unwrap();
        if me == root {
            output.holds(sums())
        } else {
            output.holds(data(me, count))
        }
        input.holds(data(me, count));
    });
}

#[test]
fn a_users_operator_sees_its_own_layout_and_the_members_in_order() {
    // Appends the digits of one word to those of the other.
    let append = |left: u64, right: u64| left * 10_u64.pow(right.ilog10() + 1) + right;
    sweep(&[1, 700, 10_001], |runtime, team, count, root, sparse, in_place| {
        let combine = |from: *const u8, into: *mut u8, count| {
            for at in (0..count).map(|index| if sparse { 2 * index + 1 } else { index }) {
                let (from, into) = (from.cast::<u64>().wrapping_add(at), into.cast::<u64>().wrapping_add(at));
                // SAFETY: the operands have `count` elements of this layout.
                unsafe { *into = append(*from, *into) };
            }
        };
        let fresh = || Words::new(sparse, zeros(count).map(|_| u64::from(team.index()) + 1));
        let layout = fresh().layout;
        let operator = Operator::user(&combine, &layout, false);
        let in_order = || zeros(count).map(|_| (1..=team.size().into()).reduce(append).unwrap());

        let (mut input, mut output) = (fresh(), fresh());
        run(
            runtime,
            Collective::allreduce(team, (!in_place).then(|| input.buffer()), output.buffer(), &operator),
        )
        .unwrap();
        output.holds(in_order());

        let mut output = fresh();
        run(
            runtime,
            Collective::reduce(
                team,
                Some(input.buffer()),
                Some(output.buffer()),
                &operator,
                Root::Member(root),
            ),
        )
        .unwrap();
        if team.index() == root {
            output.holds(in_order());
        }

        let mut output = Words::new(sparse, zeros(count).map(|_| 77));
        reduce_local(runtime, input.buffer(), output.buffer(), &operator).unwrap();
        output.holds(zeros(count).map(|_| u64::from(team.index()) * 100 + 177));
    });
}

#[test]
fn parts_reach_their_places() {
    sweep(&[0, 1, 4_001], |runtime, team, count, root, sparse, in_place| {
        let (me, size) = (team.index(), team.size());
        let everyones = || (0..size).flat_map(|member| data(member, count));
        // Holds this member's part only if that is to be in place.
        let blank = || {
            let part =
                |member| data(member, count).map(move |value| value * u64::from(in_place && member == me));
            Words::new(sparse, (0..size).flat_map(part))
        };
        let mut own = Words::new(!sparse, data(me, count));

        let mut all = blank();
        run(runtime, Collective::allgather(team, (!in_place).then(|| own.buffer()), all.parts(count)))
            .unwrap();
        all.holds(everyones());

        let (mut all, apart) = (blank(), !in_place || me != root);
        run(
            runtime,
            Collective::gather(
                team,
                apart.then(|| own.buffer()),
                Some(all.parts(count)),
                true,
                Root::Member(root),
            ),
        )
        .unwrap();
        let mut back = Words::new(sparse, zeros(count));
        run(
            runtime,
            Collective::scatter(
                team,
                apart.then(|| back.buffer()),
                Some(all.parts(count)),
                true,
                Root::Member(root),
            ),
        )
        .unwrap();
        if me == root {
            all.holds(everyones());
        }
        if apart {
            back.holds(data(me, count));
        }

        let between = |from: u32, to: u32| data(from * 10 + to, count);
        let fresh = |sparse| Words::new(sparse, (0..size).flat_map(|to| between(me, to)));
        let (mut input, mut output) = (fresh(!sparse), fresh(sparse));
        run(
            runtime,
            Collective::alltoall(runtime, team, (!in_place).then(|| input.parts(count)), output.parts(count)),
        )
        .unwrap();
        output.holds((0..size).flat_map(|from| between(from, me)));
    });
}

#[test]
fn listed_parts_may_differ_in_size_and_order() {
    job(3, |runtime, team| {
        let (mut own, mut all) = (vec![team.index() as u8; team.index() as usize], [9u8; 4]);
        let whole = bytes(&mut all);
        let parts = [0..0, 3..4, 0..2].map(|range| whole.elements(range));
        run(runtime, Collective::allgather(team, Some(bytes(&mut own)), Parts::Listed(&parts))).unwrap();
        assert_eq!(all, [2, 2, 9, 1]);
    });
}

#[test]
fn a_split_orders_by_key_and_then_by_index() {
    let teams = job(6, |runtime, world| {
        let me = world.index();
        let team = world.split(runtime, (me != 3).then_some(me % 2), -i64::from(me / 4)).unwrap()?;
        let mut ranks = vec![me; team.size() as usize];
        run(runtime, Collective::allgather(&team, None, Parts::Equal(bytes(&mut ranks).elements(0..4))))
            .unwrap();
        for (index, &rank) in (0..).zip(&ranks) {
            assert_eq!((team.rank(index), team.index_of(rank)), (rank, Some(index)));
        }
        assert_eq!((team.rank(team.index()), team.index_of(3)), (me, None));
        Some(ranks)
    });
    let (even, odd) = (Some(vec![4, 0, 2]), Some(vec![5, 1]));
    assert_eq!(teams, [even.clone(), odd.clone(), even.clone(), None, even, odd]);
}

#[test]
fn teams_made_by_several_threads_at_once_get_their_own_spaces() {
    let spaces = job(3, |runtime, world| {
        // Members have drawn different numbers of tickets.
        let _private: Vec<_> = (0..world.index()).map(|_| world.alone()).collect();
        let parents = [(); 3].map(|()| world.duplicate(runtime).unwrap());
        let teams = thread::scope(|scope| {
            let children = |parent: &Team| [(); 10].map(|()| parent.duplicate(runtime).unwrap());
            parents
                .each_ref()
                .map(|parent| scope.spawn(move || children(parent)))
                .map(|each| each.join().unwrap())
        });
        teams.iter().flatten().chain(&parents).map(Team::space).collect::<Vec<_>>()
    });
    assert!(spaces.iter().all(|each| *each == spaces[0]));
    assert_eq!(spaces[0].iter().collect::<std::collections::HashSet<_>>().len(), 33);
}

#[test]
fn members_that_disagree_on_a_count_get_errors_and_can_go_on() {
    let errors = job(9, |runtime, team| {
        let mut values = vec![1u64; if team.index() == 4 { 2 } else { 3 }];
        let error = run(runtime, Collective::allreduce(team, None, bytes(&mut values), &sum())).unwrap_err();
        let mut one = [1u64];
        run(runtime, Collective::allreduce(team, None, bytes(&mut one), &sum())).unwrap();
        assert_eq!(one, [9]);
        error.to_string()
    });
    for (member, error) in errors.iter().enumerate() {
        assert!(error.contains(if member == 4 { "cut to fit" } else { "same amount of data" }), "{error}");
    }
}

#[test]
fn a_part_that_is_too_long_is_cut_and_reported() {
    job(2, |runtime, team| {
        let (mut own, mut all) = (vec![7u8; 1 + team.index() as usize], [0u8; 3]);
        let outcome = run(
            runtime,
            Collective::gather(
                team,
                Some(bytes(&mut own)),
                Some(Parts::Equal(bytes(&mut all[..2]).elements(0..1))),
                true,
                Root::Member(0),
            ),
        );
        if team.index() == 0 {
            assert_eq!((outcome.unwrap_err().kind(), all), (ErrorKind::Truncated, [7, 7, 0]));
        }
    });
}

#[test]
fn bad_arguments_are_refused_before_anything_is_sent() {
    job(2, |runtime, team| {
        let (other, mut short, mut long) = (1 - team.index(), [0u8; 8], [0u8; 12]);
        for outcome in [
            run(runtime, Collective::broadcast(team, Buffer::EMPTY, Root::Member(2))),
            run(runtime, Collective::gather(team, None, None, true, Root::Member(other))),
            run(
                runtime,
                Collective::scatter(team, Some(Buffer::EMPTY), None, true, Root::Member(team.index())),
            ),
            run(runtime, Collective::reduce(team, None, Some(Buffer::EMPTY), &sum(), Root::Member(other))),
            run(runtime, Collective::allreduce(team, Some(bytes(&mut short)), Buffer::EMPTY, &sum())),
            run(runtime, Collective::allreduce(team, None, bytes(&mut long), &sum())),
            run(runtime, Collective::alltoall(runtime, team, None, Parts::Listed(&[Buffer::EMPTY]))),
        ] {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Argument);
        }
        team.barrier(runtime).unwrap();
    });
}
