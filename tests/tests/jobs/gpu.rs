//! Device memory through MPI, on the emulated GPU of each vendor. `ci/hip-jobs` runs the longer tests on HIP.
//!
//! A test that names a report, such as `ompi#8720`, shows that Canelé lacks the fault which users met there.

use canele_tests::{Gpu, Job, passes};

pub const SCHEDULES: [&str; 3] = ["late", "eager", "shuffled"];

/// The driver refuses to pin any area but the first, which is the pool.
const RINGS_REFUSED: &str = "cuMemHostRegister=712@2+";

/// Runs a job of two ranks, and again with one that sends to itself.
#[track_caller]
fn passes_on_shm_and_self(job: Job) {
    passes(job.clone());
    passes(job.ranks(1));
}

mod support {
    use super::*;

    fn job(support: Option<&str>, cases: &[&str]) -> Job {
        let job = Job::c("gpu_support").args(cases);
        support.into_iter().fold(job, |job, value| job.env("NMAD_GPU_SUPPORT", value))
    }

    /// Jobs with no driver, with the toolkit's stub, and with a driver that lacks a call.
    fn without_a_usable_driver(support: Option<&str>) -> [(Job, &'static str); 3] {
        let job = job(support, &["host_messages", "says_cuda_is_off"]);
        [
            (job.clone().env("CANELE_CUDA_LIBRARY", "libcuda-absent.so.1"), "libcuda-absent.so.1"),
            (job.clone().emulated().env("CANELE_EMULATOR_FAIL", "cuDriverGetVersion=34"), "(34)"),
            (job.emulated().env("CANELE_EMULATOR_ABSENT", "cuEventQuery"), "lacks cuEventQuery"),
        ]
    }

    /// ompi#11084
    #[test]
    fn unset_or_on_it_finds_a_driver_that_starts_after_mpi() {
        for support in [None, Some("1")] {
            let cases = ["host_messages", "says_cuda_works", "device_messages"];
            let outcome = job(support, &cases).emulated().profiled().run();
            outcome.succeeded().quietly();
            assert_eq!((outcome.total("nm_gpu.sends"), outcome.total("nm_gpu.receives")), (2, 2));
        }
    }

    #[test]
    fn off_it_does_not_even_load_the_driver() {
        passes(job(Some("0"), &["host_messages", "no_driver_is_loaded", "says_cuda_is_off"]).emulated());
    }

    /// mpich#6686
    #[test]
    fn unset_or_off_it_is_quiet_without_a_driver() {
        for (job, _) in [None, Some("0")].into_iter().flat_map(without_a_usable_driver) {
            passes(job);
        }
    }

    #[test]
    fn on_without_a_driver_it_warns_once() {
        for (job, cause) in without_a_usable_driver(Some("1")) {
            let outcome = job.ranks(3).run();
            outcome.succeeded().reported("NMAD_GPU_SUPPORT").reported(cause);
            assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        }
    }

    #[test]
    fn a_path_to_no_driver_is_warned_of() {
        let outcome = job(None, &["host_messages"]).env("CANELE_CUDA_LIBRARY", "/no/libcuda.so.1").run();
        outcome.succeeded().reported("CANELE_CUDA_LIBRARY").reported("/no/libcuda.so.1");
    }

    /// mpich#6686
    #[test]
    #[ignore = "it is long; .ci/run has it"]
    fn the_host_suite_passes_with_no_driver_no_device_the_stub_or_a_missing_call() {
        for program in ["mpi_point_to_point", "mpi_collectives", "mpi_datatypes", "mpi_one_sided"] {
            passes(Job::c(program).env("CANELE_CUDA_LIBRARY", "libcuda-absent.so.1"));
            for (name, value) in [("DEVICES", "0"), ("FAIL", "*=34"), ("ABSENT", "cuEventQuery")] {
                passes(Job::c(program).emulated().env(&format!("CANELE_EMULATOR_{name}"), value));
            }
        }
    }

    #[test]
    fn crays_variable_turns_it_on_or_off_unless_ours_disagrees() {
        let run =
            |ours, crays, case| job(ours, &[case]).emulated().env("MPICH_GPU_SUPPORT_ENABLED", crays).run();
        run(None, "0", "no_driver_is_loaded").succeeded().quietly();
        run(None, "1", "device_messages").succeeded().quietly();
        run(Some("1"), "0", "device_messages").succeeded().reported("MPICH_GPU_SUPPORT_ENABLED is ignored");
        run(Some("0"), "1", "no_driver_is_loaded")
            .succeeded()
            .reported("MPICH_GPU_SUPPORT_ENABLED is ignored");
        run(None, "perhaps", "host_messages").failed().reported("MPICH_GPU_SUPPORT_ENABLED=perhaps");
    }

    #[test]
    fn a_driver_with_no_device_is_no_obstacle() {
        let job = job(None, &["host_messages"]).emulated().env("CANELE_EMULATOR_DEVICES", "0");
        passes(job.clone());
        passes(job.env("CANELE_EMULATOR_FAIL", "cuPointerGetAttributes=100"));
    }
}

mod budgets {
    use super::*;

    fn case(gpu: Gpu, name: &str) -> Job {
        Job::gpu(gpu, "gpu_budgets").arg(name).env("CANELE_GPU_IPC_CACHE", "0")
    }

    /// ompi#8720
    #[test]
    fn a_million_blocks_cost_calls_by_the_chunk() {
        let gpu = Gpu::chosen();
        passes(case(gpu, "a_million_blocks").arg("a_million_blocks_in_an_alltoall"));
        passes(Job::gpu(gpu, "gpu_budgets").arg("a_million_blocks_in_an_alltoall"));
    }

    #[test]
    fn two_chunks_or_more_are_in_flight_at_each_end() {
        let gpu = Gpu::chosen();
        passes(case(gpu, "chunks_overlap"));
    }

    /// mpich#5171
    #[test]
    fn warm_messages_allocate_and_register_nothing() {
        let gpu = Gpu::chosen();
        passes(case(gpu, "warm_messages"));
        passes(case(gpu, "warm_messages").env("CANELE_GPU_IPC_CACHE", "1"));
    }

    /// ompi#14337
    #[test]
    fn a_host_buffer_costs_one_query_or_none_with_support_off() {
        let gpu = Gpu::chosen();
        passes(case(gpu, "one_query"));
        passes(case(gpu, "no_query").env("NMAD_GPU_SUPPORT", "0"));
    }
}

mod memory {
    use super::*;

    fn case(gpu: Gpu, name: &str) -> Job {
        Job::gpu(gpu, "gpu_memory").arg(name)
    }

    #[test]
    fn every_pairing_arrives_on_hip() {
        passes(case(Gpu::HIP, "every_pairing"));
    }

    #[test]
    fn every_pairing_arrives_with_its_own_layout_at_each_end() {
        let gpu = Gpu::chosen();
        passes_on_shm_and_self(case(gpu, "every_pairing"));
        passes_on_shm_and_self(case(gpu, "every_pairing").env("CANELE_GPU_IPC_CACHE", "0"));
        passes(
            case(gpu, "every_pairing").env("NMAD_SHM_CMA", "1").env("CANELE_EMULATOR_SCHEDULE", "shuffled"),
        );
    }

    /// CUDA.jl#1053
    #[test]
    fn pool_mapped_and_managed_memory_is_staged_without_a_warning() {
        let gpu = Gpu::chosen();
        let outcome = case(gpu, "large_without_ipc").profiled().run();
        // Before ROCm 7, only a refusal tells a pool's memory from any other.
        let refused = if matches!(gpu, Gpu::Hip(..7)) { 2 } else { 0 };
        let counts = ["nm_route.staged", "nm_gpu.ipc_refusals"].map(|name| outcome.total(name));
        outcome.succeeded().quietly();
        assert_eq!(counts, [6 - refused, refused], "{outcome}");
    }

    #[test]
    fn a_send_may_follow_a_synchronous_copy_to_any_memory() {
        // From ROCm 6 on nothing can end such a copy, so the program must wait for it.
        for gpu in [Gpu::Cuda, Gpu::Hip(5)] {
            passes(case(gpu, "a_synchronous_copy_needs_no_wait"));
        }
    }

    #[test]
    fn a_reused_address_delivers_its_new_bytes() {
        let gpu = Gpu::chosen();
        passes(case(gpu, "an_address_is_used_again"));
    }

    /// mpich#6226
    #[test]
    fn the_kind_is_that_of_the_data_and_not_of_the_buffer_argument() {
        let gpu = Gpu::chosen();
        passes_on_shm_and_self(case(gpu, "host_and_device_fields").arg("base_outside_the_allocation"));
    }

    /// mpich#7139
    #[test]
    fn many_long_messages_share_a_pool_of_two_chunks() {
        let gpu = Gpu::chosen();
        let job = case(gpu, "many_at_once")
            .env("CANELE_GPU_POOL_CHUNKS", "2")
            .env("CANELE_GPU_IPC_CACHE", "0")
            .env("CANELE_EMULATOR_SCHEDULE", "shuffled");
        passes_on_shm_and_self(job.clone());
        let job = job.env("CANELE_EMULATOR_SEED", "2").env("NMAD_DATA_COPY_BLOCKSIZE", "16K");
        let outcome = job.failing(RINGS_REFUSED).profiled().run();
        // Each rank's 32 messages have 17 chunks or more.
        assert!(outcome.succeeded().quietly().total("nm_core.staged_blocks") >= 2 * 32 * 17, "{outcome}");
    }

    #[test]
    fn host_and_device_messages_keep_their_order() {
        let gpu = Gpu::chosen();
        for schedule in SCHEDULES {
            passes_on_shm_and_self(case(gpu, "order_is_kept").env("CANELE_EMULATOR_SCHEDULE", schedule));
        }
    }

    #[test]
    fn a_short_buffer_is_an_error_and_nothing_is_written_past_it() {
        let gpu = Gpu::chosen();
        passes_on_shm_and_self(case(gpu, "truncation_stops_at_the_end").arg("an_overrun_is_an_error"));
    }

    #[test]
    fn a_failed_copy_is_an_error_and_traffic_goes_on() {
        let gpu = Gpu::chosen();
        passes(case(gpu, "a_failed_copy_is_an_error").env("CANELE_GPU_IPC_CACHE", "0").env("STAGED", "1"));
        passes(case(gpu, "a_failed_copy_is_an_error"));
    }
}

mod ipc {
    use super::*;

    fn case(gpu: Gpu, name: &str) -> Job {
        Job::gpu(gpu, "gpu_ipc").arg(name).env("CANELE_EMULATOR_SCHEDULE", "shuffled").profiled()
    }

    /// Runs a job, and counts the messages that set out from device to device and those that were staged after all.
    #[track_caller]
    fn tries_and_refusals(job: Job) -> (u64, u64) {
        let outcome = job.run();
        (outcome.succeeded().quietly().total("nm_route.ipc"), outcome.total("nm_gpu.ipc_refusals"))
    }

    #[test]
    fn no_byte_passes_through_the_host() {
        for gpu in Gpu::BOTH {
            let job = case(gpu, "every_pair_of_shapes").arg("one_end_that_can_be_lent_is_enough");
            assert_eq!(tries_and_refusals(job.clone().arg("a_message_of_64_mib")), (92, 0));
            assert_eq!(tries_and_refusals(job.ranks(1)), (44, 0));
        }
    }

    #[test]
    fn whatever_the_driver_refuses_is_staged_in_silence() {
        for gpu in Gpu::BOTH {
            let job = case(gpu, "every_pair_of_shapes").env("STAGED", "1");
            for refusal in ["cuIpcGetMemHandle=1", "cuIpcOpenMemHandle=217"] {
                assert_eq!(tries_and_refusals(job.clone().failing(refusal)), (64, 64));
            }
            assert_eq!(tries_and_refusals(job.env("CANELE_GPU_IPC_CACHE", "0")), (0, 0));
        }
    }

    /// mpich#7304
    #[test]
    fn a_mapping_lasts_as_long_as_its_memory() {
        let gpu = Gpu::chosen();
        assert_eq!(tries_and_refusals(case(gpu, "a_mapping_is_opened_once")), (20, 0));
        assert_eq!(tries_and_refusals(case(gpu, "an_address_is_used_again")), (2000, 0));
    }

    /// mpich#7977
    #[test]
    fn a_full_cache_closes_no_mapping_that_is_in_use() {
        for gpu in Gpu::BOTH {
            let job = case(gpu, "eight_allocations_at_once").env("CANELE_EMULATOR_SCHEDULE", "late");
            let (tries, refusals) = tries_and_refusals(job.env("CANELE_GPU_IPC_CACHE", "2"));
            assert!(0 < refusals && refusals < tries, "{refusals} of {tries}");
        }
        let mistake = Job::cuda("gpu_contexts").arg("a_mapping_is_closed_under_a_copy");
        mistake.run().failed().reported("rule 6");
    }
}

mod contexts {
    use super::*;

    fn case(gpu: Gpu, name: &str) -> Job {
        Job::gpu(gpu, "gpu_contexts").arg(name)
    }

    /// mpich#5810
    #[test]
    fn nothing_is_made_until_the_program_chooses_a_device() {
        for gpu in Gpu::ALL {
            passes(case(gpu, "the_device_is_chosen_late"));
        }
    }

    /// ompi#627
    #[test]
    fn any_thread_may_post_or_complete_and_keeps_its_own_context() {
        for gpu in Gpu::ALL {
            passes_on_shm_and_self(case(gpu, "three_threads").env("THREADS", "1"));
        }
    }

    /// ompi#13836
    #[test]
    fn contexts_may_change_between_post_and_wait() {
        for gpu in Gpu::BOTH {
            for schedule in SCHEDULES {
                passes_on_shm_and_self(
                    case(gpu, "contexts_alternate").env("CANELE_EMULATOR_SCHEDULE", schedule),
                );
            }
        }
    }

    /// libfabric#6124
    #[test]
    fn a_kernel_that_awaits_a_message_does_not_hold_it_up() {
        for gpu in Gpu::BOTH {
            passes_on_shm_and_self(case(gpu, "a_kernel_awaits_the_message"));
        }
    }

    /// ompi#3244
    #[test]
    fn finalize_is_quiet_whatever_has_gone_before_it() {
        for gpu in Gpu::ALL {
            for name in
                ["reset_before_finalize", "finalize_after_the_driver", "finalize_gives_everything_back"]
            {
                passes(case(gpu, name));
            }
        }
    }
}
