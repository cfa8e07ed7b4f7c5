//! Communication in the order of a GPU stream, on each vendor's emulated GPU.

use canele_tests::{Gpu, Job, passes};

use crate::gpu::SCHEDULES;

fn cases(gpu: Gpu, names: &[&str]) -> Job {
    Job::gpu(gpu, "gpu_streams").args(names)
}

#[track_caller]
fn pass_on_both(names: &[&str], variables: &[(&str, &str)]) {
    for gpu in Gpu::BOTH {
        passes(variables.iter().fold(cases(gpu, names), |job, (name, value)| job.env(name, value)));
    }
}

#[test]
fn kernels_and_messages_alternate_with_no_wait_under_every_schedule() {
    let names = ["blocking_rounds", "nonblocking_rounds", "the_legacy_stream", "two_streams", "allreduce"];
    for schedule in SCHEDULES {
        pass_on_both(&names, &[("CANELE_EMULATOR_SCHEDULE", schedule)]);
    }
}

#[test]
fn they_do_so_alone_among_three_over_sockets_and_on_older_rocm() {
    let job = |gpu| cases(gpu, &["two_streams", "allreduce"]);
    passes(job(Gpu::Cuda).ranks(1));
    passes(job(Gpu::Cuda).env("NMAD_DRIVER", "tcp"));
    passes(job(Gpu::Hip(5)).ranks(3));
}

#[test]
fn an_operation_starts_in_its_turn_and_holds_only_the_stream() {
    let names = [
        "nothing_starts_before_the_stream_gets_there",
        "the_stream_waits_and_the_program_does_not",
        "messages_keep_their_order",
    ];
    pass_on_both(&names, &[]);
}

#[test]
fn the_program_may_call_meanwhile_at_any_thread_level() {
    pass_on_both(&["other_calls_go_on_meanwhile"], &[]);
    pass_on_both(&["a_thread_for_each_stream"], &[("THREADS", "1")]);
}

#[test]
fn nothing_waits_for_the_whole_device_while_a_stream_waits() {
    pass_on_both(&["nothing_waits_for_the_whole_device"], &[("CANELE_GPU_IPC_CACHE", "1")]);
}

#[test]
fn a_collective_finds_its_stream_and_scratch_made() {
    pass_on_both(&["a_collective_allocates_nothing_in_its_turn"], &[]);
    passes(cases(Gpu::Cuda, &["scratch_grows_only_between_turns"]).ranks(1));
}

/// These ask a real driver, in `ci/real-gpu`. The emulator holds up none of them.
#[test]
fn the_probes_of_calls_behind_a_waiting_stream_run() {
    let calls =
        ["no_call", "memory_is_allocated", "memory_is_pinned", "a_stream_is_created", "a_mapping_opens"];
    passes(
        Job::gpu(Gpu::Cuda, "gpu_streams").args(calls.map(|call| format!("{call}_behind_a_waiting_stream"))),
    );
}

#[test]
fn mappings_are_closed_between_turns() {
    for name in ["stale_mappings_are_closed_between_turns", "mappings_keep_to_their_bound"] {
        pass_on_both(&[name], &[("CANELE_GPU_IPC_CACHE_MIB", "1")]);
    }
}

#[test]
fn new_buffers_wait_for_no_copy_on_an_older_driver() {
    passes(
        cases(Gpu::Cuda, &["new_buffers_wait_for_no_copy"]).env("CANELE_EMULATOR_ABSENT", "cuCtxSetFlags"),
    );
}

#[test]
fn the_progress_thread_works_in_the_context_of_the_stream() {
    pass_on_both(&["the_thread_works_in_the_stream_s_context"], &[]);
}

#[test]
fn finalize_waits_for_a_stream_though_a_session_is_open() {
    pass_on_both(&["finalize_waits_though_a_session_is_open"], &[]);
}

/// ompi#627
#[test]
fn the_progress_thread_leaves_context_stacks_alone() {
    // Apart, since the thread may still be in one's context as the other resets the counters.
    pass_on_both(&["only_the_stream_s_device_is_used"], &[]);
    pass_on_both(&["contexts_are_left_alone"], &[]);
}

#[test]
fn the_progress_thread_starts_on_need_sleeps_when_idle_and_ends_in_finalize() {
    pass_on_both(&["the_thread_comes_sleeps_and_goes"], &[]);
}

#[test]
fn errors_are_told_and_the_stream_goes_on() {
    let names = [
        "an_error_reaches_the_handler_and_the_status",
        "bad_arguments",
        "a_stream_under_capture_is_refused",
        "a_refusal_leaves_the_stream_free",
    ];
    pass_on_both(&names, &[]);
}

#[test]
fn a_fatal_error_ends_the_job_before_the_stream_goes_on() {
    let outcome = cases(Gpu::Cuda, &["an_error_is_fatal_by_default"]).run();
    outcome.failed().reported("MPIX_Recv_enqueue").reported("MPI_ERR_TRUNCATE");
    assert!(!outcome.stdout.contains("went on"), "{outcome}");
}

#[test]
fn a_fault_in_an_earlier_kernel_fails_the_operation() {
    for gpu in Gpu::BOTH {
        cases(gpu, &["a_kernel_faults_before_the_message"])
            .env("CANELE_EMULATOR_ON_BREACH", "error")
            .run()
            .succeeded();
    }
}

#[test]
fn a_stream_needs_gpu_support() {
    cases(Gpu::Cuda, &["two_streams"])
        .env("NMAD_GPU_SUPPORT", "0")
        .run()
        .failed()
        .reported("NMAD_GPU_SUPPORT");
}

#[test]
fn the_rust_api_queues_rounds_and_survives_their_failure() {
    passes(Job::new(env!("CARGO_BIN_EXE_rust_api")).arg("stream").ranks(3).emulated());
}

#[test]
fn the_example_is_right() {
    Job::cuda("examples/stream").ranks(3).run().succeeded().quietly().printed(": 0 values are wrong");
}
