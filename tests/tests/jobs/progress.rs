//! Background progress: what ends while a rank makes no call, and where the thread runs.

use canele_tests::{Gpu, Job, Outcome, processors, scratch, skip};

use crate::ofi;

const SHARED: &str = "PIOM_ENABLE_PROGRESSION";
const DEDICATED: &str = "PIOM_DEDICATED";
const EVERY_KIND: [&str; 4] =
    ["either_end_of_any_layout", "a_small_send", "a_collective", "a_window_s_target"];

#[track_caller]
fn with(policy: &str, job: Job) -> Outcome {
    job.env(policy, "1").env("SIGNS", scratch().path()).profiled().run()
}

fn over(driver: &str) -> Job {
    Job::c("progress").env("NMAD_DRIVER", driver)
}

#[test]
fn a_transfer_of_64_mib_by_tcp_ends_while_its_receiver_makes_no_call() {
    let outcome = with(SHARED, over("tcp").arg("a_receiver_of_64_mib"));
    assert!(outcome.succeeded().quietly().counter(1, "nm_core.background_rounds") > 0, "{outcome}");
}

#[test]
fn messages_collectives_and_windows_advance_under_either_policy() {
    for (policy, driver) in [(SHARED, "shm"), (SHARED, "tcp"), (DEDICATED, "shm"), (DEDICATED, "tcp")] {
        with(policy, over(driver).args(EVERY_KIND)).succeeded().quietly();
    }
}

#[test]
fn the_thread_has_the_programs_rounding_stack_and_handler_of_faults() {
    with(SHARED, over("shm").arg("the_program_s_surroundings")).succeeded().quietly();
}

#[test]
fn they_do_so_over_libfabric() {
    if ofi::has_library() {
        with(SHARED, ofi::over("ofi", Job::c("progress").args(EVERY_KIND))).succeeded().quietly();
    }
}

#[test]
fn they_do_so_in_device_memory() {
    for (gpu, driver) in [(Gpu::Cuda, "tcp"), (Gpu::HIP, "shm")] {
        let outcome = with(SHARED, Job::gpu(gpu, "progress").env("NMAD_DRIVER", driver).args(EVERY_KIND));
        assert!(outcome.succeeded().quietly().total("nm_gpu.receives") > 0, "{outcome}");
    }
}

#[test]
fn streams_share_the_thread() {
    with(SHARED, Job::cuda("gpu_streams").args(["two_streams", "allreduce"])).succeeded().quietly();
}

#[test]
fn the_idle_thread_sleeps() {
    for (policy, driver) in [(SHARED, "tcp"), (DEDICATED, "shm")] {
        with(policy, over(driver).arg("the_idle_thread_sleeps")).succeeded().quietly();
    }
}

#[test]
fn there_is_no_thread_unless_one_is_asked_for() {
    Job::c("progress").arg("its_place").run().succeeded().printed("rank 0: []");
}

#[test]
fn a_dedicated_thread_is_placed_with_or_without_hwloc() {
    let [first, last, ..] = processors()[..] else { return skip("two processors") };
    let job = |distribution| {
        let job = Job::c("progress").arg("its_place").under(["taskset", "-c", &format!("{first},{last}")]);
        job.env("PIOM_DEDICATED_LEVEL", "pu")
            .env("PIOM_DEDICATED_DISTRIB", distribution)
            .env("PIOM_VERBOSE", "1")
    };
    with(DEDICATED, job("1"))
        .succeeded()
        .printed(&format!("rank 0: [{first}]"))
        .printed(&format!("rank 1: [{last}]"))
        .reported(&format!("rank 1: the progress thread is bound to processors {last}\n"));
    with(DEDICATED, job("last").env("CANELE_HWLOC_LIBRARY", "none"))
        .succeeded()
        .printed(&format!("rank 0: [{last}]"))
        .reported("the kernel's files stand in for hwloc");
    with(DEDICATED, job("3"))
        .failed()
        .reported("PIOM_DEDICATED_DISTRIB names none of the 2 parts of level pu");
    with(DEDICATED, job("3").env("PIOM_DEDICATED_WAIT", "1"))
        .succeeded()
        .reported("until the program binds it");
}

#[test]
fn nuioa_says_that_loopback_has_no_card() {
    let job = over("tcp").arg("its_place").env("PIOM_VERBOSE", "1");
    with("NMAD_NUIOA_ENABLE", job).succeeded().reported("no card in use is on a NUMA node");
}
