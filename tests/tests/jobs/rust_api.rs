//! The safe Rust API in real processes.

use canele_tests::Job;

fn job(task: &str) -> Job {
    Job::new(env!("CARGO_BIN_EXE_rust_api")).arg(task)
}

#[test]
fn a_program_runs_with_or_without_a_launcher() {
    assert_eq!(
        job("barrier").run().succeeded().quietly().sorted_lines(),
        ["rank 0 is done", "rank 1 is done"]
    );
    job("barrier").without_launcher().run().succeeded().printed("rank 0 is done");
}

#[test]
fn collectives_work_between_host_and_device_buffers() {
    for ranks in [2, 5] {
        let outcome = job("collectives").ranks(ranks).emulated().profiled().run();
        assert!(outcome.succeeded().quietly().total("nm_route.staged") > 0, "{outcome}");
    }
}

#[test]
fn small_collectives_that_are_repeated_do_not_allocate() {
    for ranks in [2, 3] {
        job("repeat").ranks(ranks).run().succeeded();
    }
}

#[test]
fn a_rank_that_fails_ends_the_job_with_its_own_words() {
    job("fail").run().exited(1).reported("the input is missing");
    job("panic").run().exited(101).reported("the input is missing");
    job("abort").run().exited(7);
}

#[test]
fn a_second_run_is_refused() {
    job("twice").run().failed().reported("only once");
}
