//! Long messages over a fabric.

use canele::raw::{Cause, Mode, Route};
use canele_base::{Counter, ErrorKind};

use crate::support::{Area, Job, Shape, at, settings};

#[test]
fn any_two_layouts_meet_whatever_the_library_refuses_and_wherever_the_receive_ends() {
    const LEN: usize = 1_300_000;
    let shapes = [Shape::Contiguous, Shape::Planes, Shape::Dense];
    for abilities in [0, 1, 4] {
        let job = Job::over_fabric(2, abilities, &settings());
        for ((from, to), seed) in shapes.into_iter().flat_map(|from| shapes.map(|to| (from, to))).zip(0..) {
            let source = Area::new(from.sample(LEN, seed), seed);
            for room in [LEN + 1, LEN - 1, LEN / 3] {
                let (target, case) =
                    (Area::new(to.sample(room, !seed), !seed), format!("{from:?} into {room} B of {to:?}"));
                let (send, receive) =
                    (job.send(0, &source, at(1, 0), Mode::Standard), job.receive(1, &target, at(0, 0)));
                let status = job.wait(1, receive);
                assert_eq!(
                    status.error.map(|error| error.kind()),
                    (room < LEN).then_some(ErrorKind::Truncated)
                );
                assert_eq!(job.wait(0, send).error, None);
                assert!(target.holds(&source.message()), "{case}");
                let has_short_blocks = matches!(from, Shape::Dense) || matches!(to, Shape::Dense);
                assert_eq!(
                    status.route,
                    if has_short_blocks { Route::Copy(Cause::Network) } else { Route::Iovec },
                    "{case}"
                );
            }
        }
        assert!(job.total(Counter::Refusals) > 0);
    }
}

#[test]
fn a_peer_that_is_away_holds_up_no_other() {
    let job = Job::over_fabric(3, 0, &settings());
    let area = |seed| Area::new(Shape::Dense.sample(200_000, seed), seed);
    // More than there are blocks for. Rank 1 offers them, and then polls no more.
    let (source, targets) = (area(0), Vec::from_iter((1..40).map(area)));
    targets.iter().for_each(|_| _ = job.send(1, &source, at(0, 0), Mode::Standard));
    job.idle();
    let stalled: Vec<_> = targets.iter().map(|target| job.receive(0, target, at(1, 0))).collect();

    let target = area(40);
    let (send, receive) = (job.send(2, &source, at(0, 0), Mode::Standard), job.receive(0, &target, at(2, 0)));
    (0..2000).for_each(|step| job.poll(step % 2 * 2));
    assert!(job.rank(2).lock().is_done(send) && job.rank(0).lock().is_done(receive));
    stalled.into_iter().for_each(|receive| _ = job.wait(0, receive));
    assert!(targets.iter().chain([&target]).all(|target| target.holds(&source.message())));
}
