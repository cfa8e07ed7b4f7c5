//! Reductions and other collectives that keep device data on the device, on the emulated GPUs.

use canele_tests::{Gpu, Job};

fn cases(gpu: Gpu, ranks: usize, names: &[&str]) -> Job {
    Job::gpu(gpu, "gpu_reductions").ranks(ranks).args(names).profiled()
}

/// Runs a job, and counts its kernels that reduce.
#[track_caller]
fn kernels(job: Job) -> u64 {
    job.run().succeeded().quietly().total("nm_gpu.reductions")
}

#[test]
fn every_operation_on_every_type_gives_the_bits_of_the_cpu() {
    for gpu in Gpu::BOTH {
        // Each of 131 pairs, both ways round.
        assert_eq!(kernels(cases(gpu, 1, &["every_operation_and_type"])), 2 * 131);
    }
}

#[test]
fn no_byte_of_a_large_allreduce_passes_through_the_host() {
    for (gpu, ranks) in Gpu::BOTH.into_iter().flat_map(|gpu| [(gpu, 2), (gpu, 3)]) {
        assert!(kernels(cases(gpu, ranks, &["an_allreduce_of_64_mib"])) > 0);
    }
}

#[test]
fn every_collective_gives_the_same_bits_wherever_each_buffer_lives() {
    let [cuda, hip] = Gpu::BOTH;
    let shuffled = |job: Job| job.env("CANELE_EMULATOR_SCHEDULE", "shuffled");
    assert!(kernels(shuffled(cases(cuda, 3, &["sums_in_segments", "maxima_in_one_segment"]))) > 0);
    assert!(kernels(cases(hip, 2, &["pairs_with_padding", "a_derived_type", "maxima_in_one_segment"])) > 0);
}

#[test]
fn two_tiers_of_nodes_give_the_same_bits_too() {
    let job = cases(Gpu::Cuda, 4, &["pairs_with_padding"]).on_nodes("a:2,b:2");
    assert!(kernels(job.env("BY_HOST", "1")) > 0);
}

#[test]
fn no_collective_waits_for_the_device_and_a_warm_one_makes_nothing() {
    let names = [
        "a_kernel_awaits_the_reduction",
        "a_warm_collective_makes_nothing",
        "several_are_under_way_and_start_again",
    ];
    for (gpu, name) in Gpu::BOTH.into_iter().flat_map(|gpu| names.map(|name| (gpu, name))) {
        assert!(kernels(cases(gpu, 2, &[name])) > 0);
    }
}

#[test]
fn broadcasts_swaps_and_windows_work_on_the_device() {
    let names = ["data_that_is_only_moved_stays_on_the_device", "a_window_accumulates_on_its_device"];
    for gpu in Gpu::BOTH {
        assert!(kernels(cases(gpu, 5, &names)) > 0);
    }
}

#[test]
fn the_host_does_what_the_device_cannot() {
    let job = cases(Gpu::Cuda, 3, &["maxima_in_one_segment"]).env("BY_HOST", "1");
    let all = kernels(job.clone());
    assert!(kernels(job.clone().env("CANELE_GPU_SCRATCH", "0")) < all);
    // The test's two buffers and the context's own memory come first.
    assert!(kernels(job.clone().failing("cuMemAlloc=2@4+")) < all);
    // Of a rank's first two reductions, which are queued together, the second is refused.
    assert_eq!(kernels(job.clone().failing("cuLaunchKernel=701@2")), all - 3);
    assert_eq!(kernels(job.failing("cuModuleLoadData=222@2")), 0);
}

#[test]
fn a_failure_of_one_device_is_an_error_at_every_rank() {
    for gpu in Gpu::BOTH {
        assert!(
            kernels(cases(
                gpu,
                3,
                &["a_failure_reaches_every_rank", "a_failure_spoils_one_of_many_short_reductions"]
            )) > 0
        );
    }
}
