//! What device messages cost in launches and other calls of the driver, on the emulated GPU.

use canele_tests::{Gpu, Job, tree};
use rustix::thread::sched_getcpu;

use crate::conformance::NO_IPC;
use crate::cxi::on_cxi;
use crate::ofi::{has_library, over};

#[track_caller]
fn passes(job: Job) {
    job.timeout(120).run().succeeded().quietly();
}

mod halos {
    use super::*;

    const SMALL_BOXES: [&str; 3] = ["eager_faces", "unlike_faces", "long_faces"];

    /// The ranks take turns on one core, so that none falls far behind, however busy the machine is.
    fn halo(gpu: Gpu, ranks: usize, boxes: &[&str]) -> Job {
        let core = sched_getcpu().to_string();
        Job::gpu(gpu, "gpu_launches").args(boxes).ranks(ranks).under(["taskset", "-c", &core])
    }

    #[test]
    fn four_launches_do_from_device_to_device() {
        for gpu in Gpu::BOTH {
            passes(halo(gpu, 8, &SMALL_BOXES));
        }
        passes(halo(Gpu::Cuda, 1, &SMALL_BOXES).env("CANELE_EMULATOR_SCHEDULE", "eager"));
    }

    #[test]
    fn four_launches_do_where_faces_are_staged() {
        for gpu in Gpu::BOTH {
            let staged = |job: Job| job.env(NO_IPC.0, NO_IPC.1).env("CANELE_EMULATOR_SCHEDULE", "shuffled");
            passes(staged(halo(gpu, 4, &SMALL_BOXES)));
            passes(staged(halo(gpu, 2, &["long_faces"]).env("ALL_TO_ONE", "1")));
        }
    }

    #[test]
    fn four_launches_do_over_a_network() {
        passes(halo(Gpu::Cuda, 4, &SMALL_BOXES).env("NMAD_DRIVER", "tcp"));
        if has_library() {
            passes(over("ofi", halo(Gpu::Cuda, 4, &SMALL_BOXES)));
            passes(on_cxi(halo(Gpu::Cuda, 4, &SMALL_BOXES)).env("NMAD_GPU_SUPPORT", "1"));
        }
    }

    #[test]
    fn four_launches_do_for_huge_faces_and_for_26_distinct_neighbours() {
        passes(halo(Gpu::Cuda, 2, &["huge_faces"]).env(NO_IPC.0, NO_IPC.1));
        passes(halo(Gpu::Cuda, 27, &["unlike_faces"]));
    }

    #[test]
    fn what_is_put_off_holds_nobody_up() {
        let cases = ["a_send_is_launched_by_the_next_call", "the_rest_may_depend_on_what_lingers"];
        let job = Job::cuda("gpu_launches").args(cases);
        passes(job.clone());
        passes(job.env(NO_IPC.0, NO_IPC.1));
    }

    #[test]
    fn a_refused_kernel_fails_only_the_messages_with_gaps() {
        for refusal in ["cuModuleLoadData=222", "cuLaunchKernel=701"] {
            passes(
                Job::cuda("gpu_launches").arg("runs_need_no_kernel_among_messages_that_do").failing(refusal),
            );
        }
    }
}

mod small_messages {
    use super::*;

    fn with_gdrcopy(job: Job) -> Job {
        job.env("CANELE_GDRCOPY_LIBRARY", tree().join("lib/canele/emulator/gdrcopy/libgdrapi.so.2"))
    }

    #[test]
    fn each_costs_one_copy_or_launch_and_no_allocation() {
        for gpu in Gpu::BOTH {
            let job = Job::gpu(gpu, "gpu_small").args(["without_gdrcopy", "nothing_is_allocated"]);
            passes(job.env("CANELE_GDRCOPY_LIBRARY", "none"));
        }
    }

    #[test]
    fn with_gdrcopy_each_costs_one_query() {
        let job = with_gdrcopy(Job::cuda("gpu_small")).env("CANELE_EMULATOR_GDRCOPY_PAGES", "64");
        passes(job.clone().args(["with_gdrcopy", "a_message_lies_across_two_pages", "nothing_is_allocated"]));
        passes(
            job.clone().args(["pool_and_mapped_memory_is_never_pinned", "a_reused_address_is_new_memory"]),
        );
        passes(job.clone().arg("more_pages_than_stay_mapped"));
        passes(job.args(["cold_pages_displace_no_mapping", "mappings_hold_a_gib_of_allocations"]));
    }

    #[test]
    fn gdrcopy_is_left_alone_while_a_stream_waits() {
        passes(with_gdrcopy(Job::cuda("gpu_streams")).arg("the_cpu_writes_for_no_waiting_stream"));
    }

    #[test]
    fn whatever_gdrcopy_refuses_is_launched_in_silence() {
        for step in ["open", "pin", "map", "copy"] {
            let job = with_gdrcopy(Job::cuda("gpu_small")).arg("without_gdrcopy");
            passes(job.env("CANELE_EMULATOR_GDRCOPY_REFUSES", step));
        }
    }
}

mod loans {
    use super::*;

    #[test]
    fn no_byte_of_two_lists_passes_through_the_host() {
        for gpu in Gpu::BOTH {
            passes(Job::gpu(gpu, "gpu_ipc").arg("two_lists_of_64_mib"));
        }
    }

    #[test]
    fn the_cache_is_bounded_in_bytes() {
        passes(Job::cuda("gpu_ipc").arg("allocations_of_a_mib").env("CANELE_GPU_IPC_CACHE_MIB", "2"));
    }
}
