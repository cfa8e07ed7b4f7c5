use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;
use crate::collective::tests::on_threads;

/// Too many for an eager message.
const MANY: usize = 50_000;

fn job(size: u32, process: impl Fn(&Comm) -> Result<()> + Sync) {
    on_threads(size, |runtime| process(&Comm::world(runtime)).unwrap());
}

#[track_caller]
fn refused<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("an error");
    assert!(error.kind() == ErrorKind::Argument && error.to_string().contains(words), "{error}");
}

#[test]
fn the_two_ends_may_have_different_layouts() {
    job(2, |world| {
        if world.rank() == 0 {
            let transposed = Layout::vector(2, 1, 3)?.repeat(3, 1)?;
            return world.send(View::from(&[1, 2, 3, 4, 5, 6]).select(&transposed)?, 1, 9);
        }
        let (mut data, layout) = ([0; 9], Layout::blocks([6..9, 0..0, 1..5])?);
        let probed = world.probe(None, None)?;
        let status = world.receive(ViewMut::from(&mut data).select(&layout)?, None, None)?;
        assert_eq!(data, [0, 5, 3, 6, 0, 0, 1, 4, 2]);
        for status in [probed, status] {
            assert_eq!((status.source, status.tag, status.count::<i32>()), (0, 9, 6));
        }
        assert!(world.explain(View::from(&data).select(&layout)?, status)?.contains("2 blocks"));
        refused(world.explain(&data, probed), "until it is received");
        Ok(())
    });
}

#[test]
fn a_layout_must_fit_its_buffer() {
    let layout = Layout::<u16>::subarray([4, 5], [2, 2], [1, 3]).unwrap();
    let view = View::from(&[0; 15]).select(&layout).unwrap();
    assert_eq!(view.len(), 4);
    refused(view.select(&layout), "already has a layout");
    refused(
        ViewMut::from(&mut [0; 14]).select(&layout),
        "needs a buffer of 15 elements, but this one has 14",
    );
    assert!(View::from(&[0_u8; 0]).select(&Layout::vector(0, 3, 7).unwrap()).unwrap().is_empty());
}

#[test]
fn impossible_layouts_are_refused() {
    let (start, end) = (2, 1);
    refused(Layout::<u8>::blocks([0..1, start..end]), "ends before it starts");
    refused(Layout::<u8>::vector(2, 1, usize::MAX), "too large");
    refused(Layout::<u64>::vector(1 << 40, 1, 1 << 40), "64 bits");
    refused(Layout::<u64>::vector(1, 1, 1).unwrap().repeat(2, 1 << 61), "too large");
    refused(Layout::<u8>::subarray([4], [2], [3]), "starts[0] is 3");
}

#[test]
fn a_split_lets_only_sources_overlap() {
    let column = |at| Layout::<u32>::subarray([3, 4], [3, 1], [0, at]).unwrap();
    let (all, twice) = (Layout::vector(1, 12, 1).unwrap(), Layout::<u32>::blocks([0..2, 1..3]).unwrap());
    let split = Split::new([&column(1), &column(1)], [&column(0), &column(2)]).unwrap();
    refused(split.apply(&mut [0; 10]), "needs a buffer of 11");
    refused(Split::new([&all, &column(0)], [&column(3)]), "element 3 ");
    refused(Split::new([&column(2)], [&all]), "element 2 ");
    refused(Split::new([], [&column(1), &column(1)]), "element 1 ");
    refused(Split::new([], [&twice]), "element 1 ");
}

#[test]
fn a_scope_waits_for_requests_that_were_leaked() {
    job(2, |world| {
        let (ours, mut theirs, other) = (vec![world.rank(); MANY], vec![9; MANY], 1 - world.rank());
        world.scope(|scope| {
            let _leaked = std::mem::ManuallyDrop::new((
                scope.receive(&mut theirs, other, 0)?,
                scope.send(&ours, other, 0)?,
            ));
            Ok(())
        })?;
        assert!(theirs == [other; MANY]);
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_or_panics_takes_its_messages_back() {
    job(1, |world| {
        let (sent, mut abandoned, mut wanted) = (vec![1; MANY], [0], [0]);
        let failed = world.scope(|scope| {
            scope.send(&sent, 0, 1)?;
            scope.receive(&mut abandoned, 0, 0)?;
            scope.send(&sent, 7, 0).map(drop)
        });
        refused(failed, "there is no rank 7");
        let panicking =
            || world.scope::<()>(|scope| scope.receive(&mut abandoned, 0, 0).map(|_| panic!("on purpose")));
        assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());

        world.send(&[5], 0, 0)?;
        world.receive(&mut wanted, None, None)?;
        assert_eq!((abandoned, wanted), ([0], [5]));
        Ok(())
    });
}

#[test]
fn a_scope_reports_a_truncation_that_nobody_waited_for() {
    job(1, |world| {
        let (mut short, mut later) = ([0; 2], vec![0; MANY]);
        let sent = vec![4; MANY];
        let outcome = world.scope(|scope| {
            scope.receive(&mut short[..1], 0, 0)?;
            scope.receive(&mut later, 0, 0)?;
            scope.send(&[1, 2], 0, 0)?;
            scope.send(&sent, 0, 0).map(drop)
        });
        assert_eq!((outcome.unwrap_err().kind(), short, later == sent), (ErrorKind::Truncated, [1, 0], true));
        Ok(())
    });
}

#[test]
fn a_request_can_be_cancelled_only_until_it_is_matched() {
    job(1, |world| {
        let (mut first, mut second) = ([0], [0]);
        world.scope(|scope| {
            let (unmatched, matched) = (scope.receive(&mut first, 0, 1)?, scope.receive(&mut second, 0, 2)?);
            world.send(&[3], 0, 2)?;
            while !matched.is_done() {}
            assert!(!unmatched.is_done());
            assert_eq!((unmatched.cancel()?, matched.cancel()?.map(|status| status.tag)), (None, Some(2)));
            Ok(())
        })?;
        assert_eq!((first, second), ([0], [3]));
        Ok(())
    });
}

#[test]
fn communicators_have_their_own_ranks_and_messages() {
    job(4, |world| {
        let pair = world.split(world.rank() as u32 % 2, -(world.rank() as i64))?;
        assert_eq!((pair.rank(), pair.size()), (1 - world.rank() / 2, 2));
        let (copy, other, mut got) = (pair.duplicate()?, 1 - pair.rank(), [0]);
        pair.send(&[world.rank()], other, 0)?;
        copy.send(&[77_usize], other, 0)?;
        assert_eq!((copy.receive(&mut got, None, None)?.source, got), (other, [77]));
        assert_eq!((pair.receive(&mut got, None, None)?.source, got), (other, [world.rank() ^ 2]));
        Ok(())
    });
}

#[test]
fn collectives_move_and_combine() {
    job(3, |world| {
        let (me, mut one, mut three) = (world.rank() as i32, [0], [0; 3]);
        for (op, result) in [(Op::SUM, 9), (Op::PRODUCT, 24), (Op::MIN, 2), (Op::MAX, 4)] {
            world.allreduce(&[me + 2], &mut one, op)?;
            assert_eq!(one, [result]);
        }
        // Digits, and the power of ten above them.
        let mut digits = [[me + 1, 10]];
        world.allreduce_in_place::<[i32; 2]>(
            &mut digits,
            Op::new(|[a, m]: [i32; 2], [b, n]| [a * n + b, m * n]),
        )?;
        assert_eq!(digits, [[123, 1000]]);
        world.reduce(&[me], &mut one[..usize::from(me == 1)], Op::SUM, 1)?;
        world.broadcast(&mut one, 1)?;
        assert_eq!(one, [3]);

        world.gather(&[me * 2], &mut three[..if me == 2 { 3 } else { 0 }], 2)?;
        world.scatter(&three, &mut one, 2)?;
        world.allgather(&one, &mut three)?;
        assert_eq!(three, [0, 2, 4]);
        world.alltoall(&[me, me + 10, me + 20], &mut three)?;
        assert_eq!(three, [0, 1, 2].map(|from| from + 10 * me));
        world.barrier()
    });
}

#[test]
fn collectives_check_the_sizes_of_their_buffers() {
    job(2, |world| {
        refused(world.allgather(&[1, 2], &mut [0; 3]), "has 3 elements, but must have 2 for each of 2");
        refused(world.alltoall(&[1, 2, 3], &mut [0; 3]), "has 3 elements");
        refused(world.alltoall(&[1, 2], &mut [0; 4]), "has 4 elements");
        refused(world.scatter(&[1], &mut [0], world.rank()), "has 1 elements");
        refused(world.allreduce(&[1, 2], &mut [0], Op::SUM), "same number");
        refused(world.broadcast(&mut [0], 1 << 32), "there is no rank 4294967296");
        let sparse = Layout::vector(2, 1, 2)?;
        refused(world.allgather(&[1], ViewMut::from(&mut [0; 3]).select(&sparse)?), "cannot have a layout");
        Ok(())
    });
}

#[test]
fn letters_and_other_messages_never_meet() {
    job(4, |world| {
        let (ours, mut letter, mut plain) = (vec![world.rank() + 1; MANY], vec![0_usize; MANY], [0_usize]);
        let next = (world.rank() + 1) % 4;
        world.scope(|scope| {
            scope.send(&ours[..1], next, 3)?;
            if world.rank() == 2 {
                refused(scope.multicast(&ours, [(1, 0), (4, 0)], 3), "no rank 4");
                scope.multicast(&ours, (0..4).map(|rank| (rank, rank as i32)), 3)?;
            }
            let status = scope.collect(&mut letter, None, None)?.wait()?;
            assert_eq!((status.source, status.tag, status.count::<usize>()), (2, 3, MANY));
            scope.receive(&mut plain, None, None).map(drop)
        })?;
        assert!(letter == [3; MANY] && plain == [(world.rank() + 3) % 4 + 1]);
        Ok(())
    });
}

#[test]
fn a_service_is_handed_the_letters_of_its_tag_in_order() {
    job(2, |world| {
        let (hand, handed) = std::sync::mpsc::channel();
        let _service =
            world.serve::<u32>(1, move |status, letter| hand.send((status.source, letter)).unwrap());
        let (other, long, mut last) = (1 - world.rank(), vec![7_u32; MANY], [0]);
        world.scope(|scope| {
            let slow = scope.post(&long, other, 1, 0)?;
            scope.post(&[5_u32], other, 1, 0)?;
            slow.wait()?;
            scope.post(&[9], other, 2, 0)?;
            scope.collect(&mut last, other, 2)?.wait()
        })?;
        world.barrier()?;
        assert!(
            Vec::from_iter(handed.try_iter()) == [(other, Ok(long)), (other, Ok(vec![5]))] && last == [9]
        );
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_lets_go_of_letters_that_nobody_wants() {
    job(2, |world| {
        let (mut long, mut room, other) = (vec![1; MANY], vec![0; MANY], 1 - world.rank());
        let failed = world.scope(|scope| {
            scope.post(&long, other, 1, 0)?;
            scope.collect(&mut room, other, 2)?;
            scope.post(&long, 2, 1, 0).map(drop)
        });
        refused(failed, "no rank 2");
        long.fill(2);
        world.barrier()?;
        world.scope(|scope| scope.collect(&mut room, other, 1).map(drop))?;
        assert!(room == [1; MANY]);
        Ok(())
    });
}

#[test]
fn an_awaited_request_advances_while_its_thread_sleeps() {
    struct Unpark(std::thread::Thread);
    impl std::task::Wake for Unpark {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.unpark();
        }
    }
    job(2, |world| {
        let (ours, mut theirs, other) =
            (vec![world.rank(); MANY], [vec![9; MANY], vec![9; MANY]], 1 - world.rank());
        let [plain, letter] = &mut theirs;
        world.scope(|scope| {
            let mut work = std::pin::pin!(async {
                let sends = [scope.send(&ours, other, 0)?, scope.post(&ours, other, 0, 0)?];
                scope.receive(plain, other, 0)?.await?;
                assert_eq!(scope.collect(letter, other, 0)?.await?.count::<usize>(), MANY);
                for send in sends {
                    send.await?;
                }
                Ok(())
            });
            let waker = std::sync::Arc::new(Unpark(std::thread::current())).into();
            loop {
                match work.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
                    std::task::Poll::Ready(outcome) => return outcome,
                    std::task::Poll::Pending => std::thread::park(),
                }
            }
        })?;
        world.runtime.end_progress_thread();
        assert!(theirs.iter().all(|data| *data == [other; MANY]));
        Ok(())
    });
}
