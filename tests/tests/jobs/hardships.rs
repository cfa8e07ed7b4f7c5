//! Jobs that are very large, flooded, killed, or on a machine that lacks something.
//!
//! A test that names a report, such as `ompi#4829`, shows that Canelé lacks the fault which users met there.

use std::fs;

use canele_tests::{Job, Outcome, available_gib, confined, processors, scratch, skip};
use rustix::process::{Pid, Signal, kill_process};

fn case(words: &str) -> Job {
    Job::c("transport").args(words.split(' '))
}

/// ompi#4829 and mpich#2317. One test, so that its jobs do not need their memory at the same time.
#[test]
#[ignore = "it is long; .ci/run has it"]
fn byte_counts_may_pass_two_gib() {
    if available_gib() < 6 {
        return skip("6 GiB of free memory");
    }
    let bytes = 2 * 8 * ((1 << 28) + 1001);
    for (cma, route, by_kernel) in [("1", "nm_route.iovec", bytes), ("0", "nm_route.copy", 0)] {
        let outcome = case("huge").env("NMAD_SHM_CMA", cma).profiled().timeout(180).run();
        outcome.succeeded().quietly();
        assert_eq!((outcome.total(route), outcome.total("nm_drv.cma.bytes")), (2, by_kernel));
    }
    case("gather").ranks(4).timeout(180).run().succeeded().quietly();
}

#[track_caller]
fn assert_resident_under(mib: u64, outcome: &Outcome) {
    let peaks = outcome.succeeded().quietly().sorted_lines();
    assert!(peaks.len() == 2 && peaks.iter().all(|kib| kib.parse::<u64>().unwrap() < mib << 10), "{outcome}");
}

#[test]
#[ignore = "a debug library has twice the code; .ci/run has it on a release"]
fn a_rank_starts_in_under_8_mib() {
    // A GPU's driver, where there is one, has a size of its own.
    assert_resident_under(8, &case("resident").env("CANELE_CUDA_LIBRARY", "absent.so").run());
}

/// ompi#8561
#[test]
fn a_flooded_rank_stays_under_64_mib_and_gets_everything_in_order() {
    let outcome = case("flood").env("CANELE_CUDA_LIBRARY", "absent.so").profiled().timeout(180).run();
    assert_resident_under(64, &outcome);
    assert!(outcome.counter(0, "nm_core.out_of_credit") > 0);
}

#[test]
fn a_rank_that_never_waits_still_gets_its_credit_back() {
    let outcome = case("trickle").profiled().run();
    assert_eq!(outcome.succeeded().quietly().total("nm_core.out_of_credit"), 0);
}

/// mpi4py#389
#[test]
fn a_receive_that_is_too_small_is_an_error_by_every_route() {
    for (name, value, route) in [
        ("NMAD_SHM_CMA", "0", "copy"),
        ("NMAD_SHM_CMA", "1", "iovec"),
        ("CANELE_EAGER_LIMIT", "64K", "eager"),
    ] {
        let outcome = Job::c("mpi_errors").arg("truncation").env(name, value).profiled().run();
        assert!(outcome.succeeded().quietly().total(&format!("nm_route.{route}")) > 0, "{outcome}");
    }
}

/// mpich#2269
#[test]
fn many_duplicates_may_be_under_way_after_70_000_have_come_and_gone() {
    case("duplicates").timeout(180).run().succeeded().quietly();
}

/// ompi#4948
#[test]
fn where_cma_is_denied_messages_arrive_and_nothing_is_said() {
    for (error, message) in [("EPERM", "blocks 1 16777216"), ("ENOSYS", "blocks 2048 8192")] {
        let job = case(message).env("DENY", error);
        job.clone().run().succeeded().quietly();
        let outcome = job.env("NMAD_SHM_CMA", "1").profiled().run();
        assert_eq!(outcome.succeeded().quietly().total("nm_drv.cma.bytes"), 0);
        assert_eq!((outcome.total("nm_drv.cma.refusals"), outcome.total("nm_route.copy")), (1, 3));
    }
}

#[test]
fn either_end_or_both_may_lose_cma_midway() {
    for ranks in ["1", "2", "3"] {
        let outcome = case("revoked").arg(ranks).env("NMAD_SHM_CMA", "1").profiled().run();
        assert!(outcome.succeeded().quietly().total("nm_drv.cma.bytes") >= 16 << 20);
        assert!(ranks == "1" || outcome.total("nm_drv.cma.refusals") > 0, "{outcome}");
    }
}

/// mpich#7530
#[test]
fn eight_ranks_and_a_window_of_256_mib_fit_in_one_mib_of_dev_shm() {
    for name in ["all_pairs", "shared_window"] {
        let job = case(name).ranks(8).env("NMAD_SHM_CMA", "0");
        let Some(job) = confined(job, "mount -t tmpfs -o size=1m tmpfs /dev/shm") else { return };
        job.run().succeeded().quietly();
    }
}

/// mpich#2213
#[test]
fn a_job_starts_on_a_machine_whose_name_is_unknown_and_looks_up_none() {
    // A look-up would wait for ever to open the list of hosts.
    let script = "hostname no-such-host; mkfifo $HERE/hosts; mount --bind $HERE/hosts /etc/hosts";
    let directory = scratch();
    let Some(job) = confined(case("blocks 1 100000").env("HERE", directory.path()), script) else { return };
    job.run().succeeded().quietly();
}

/// ompi#6322
#[test]
fn killing_a_rank_or_the_launcher_mid_transfer_leaves_nothing() {
    let victims = [Some(0), Some(1), None];
    for (victim, cma) in victims.into_iter().flat_map(|victim| [(victim, "0"), (victim, "1")]) {
        let directory = scratch();
        let job = case("endless").env("NMAD_SHM_CMA", cma).env("TMPDIR", directory.path());
        let Some(job) = confined(job, "mount --bind $TMPDIR /dev/shm") else { return };
        let mut job = job.start();
        let mut lines = job.lines(2);
        lines.sort();
        if let Some(rank) = victim {
            let pid = Pid::from_raw(lines[rank].split_once(' ').unwrap().1.parse().unwrap()).unwrap();
            assert!(job.processes().contains(&pid));
            kill_process(pid, Signal::KILL).unwrap();
            let outcome = job.wait();
            outcome.exited(137).reported(&format!("rank {rank} ")).reported("signal 9");
            assert_eq!((outcome.stderr.lines().count(), job.processes()), (1, vec![]), "{outcome}");
        } else {
            job.signal(Signal::KILL);
            job.wait_until_gone();
        }
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }
}

/// mpich#7057
#[test]
fn ranks_that_exit_with_3_always_give_3() {
    (0..100).for_each(|_| _ = case("desert").run().exited(3));
}

/// ompi#10426. Ranks that kept their cores while waiting would take several minutes.
#[test]
fn eight_ranks_share_two_cores() {
    let two = processors().iter().take(2).map(usize::to_string).collect::<Vec<_>>().join(",");
    case("allreduces")
        .arg("10000")
        .ranks(8)
        .under(["taskset", "-c", &two])
        .timeout(120)
        .run()
        .succeeded()
        .quietly();
}
