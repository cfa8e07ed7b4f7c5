//! Device memory through MPI, on the emulated GPU.

use canele_tests::Job;

const SCHEDULES: [&str; 3] = ["late", "eager", "shuffled"];

/// The driver refuses to pin any area but the first, which is the pool.
const RINGS_REFUSED: &str = "cuMemHostRegister=712@2+";

#[track_caller]
fn passes(job: Job) {
    job.run().succeeded().quietly();
}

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

    #[test]
    fn a_driver_with_no_device_is_no_obstacle() {
        let job = job(None, &["host_messages"]).emulated().env("CANELE_EMULATOR_DEVICES", "0");
        passes(job.clone());
        passes(job.env("CANELE_EMULATOR_FAIL", "cuPointerGetAttributes=100"));
    }
}

mod budgets {
    use super::*;

    fn case(name: &str) -> Job {
        Job::cuda("gpu_budgets").arg(name)
    }

    #[test]
    fn a_million_blocks_cost_calls_by_the_chunk() {
        passes(case("a_million_blocks").arg("a_million_blocks_in_an_alltoall"));
    }

    #[test]
    fn two_chunks_or_more_are_in_flight_at_each_end() {
        passes(case("chunks_overlap"));
    }

    #[test]
    fn warm_messages_allocate_and_register_nothing() {
        passes(case("warm_messages"));
    }

    #[test]
    fn a_host_buffer_costs_one_query_or_none_with_support_off() {
        passes(case("one_query"));
        passes(case("no_query").env("NMAD_GPU_SUPPORT", "0"));
    }
}

mod memory {
    use super::*;

    fn case(name: &str) -> Job {
        Job::cuda("gpu_memory").arg(name)
    }

    #[test]
    fn every_pairing_arrives_with_its_own_layout_at_each_end() {
        passes_on_shm_and_self(case("every_pairing"));
        passes(case("every_pairing").env("NMAD_SHM_CMA", "1").env("CANELE_EMULATOR_SCHEDULE", "shuffled"));
    }

    #[test]
    fn pool_mapped_and_managed_memory_is_staged_without_a_warning() {
        let outcome = case("large_without_ipc").profiled().run();
        assert_eq!(outcome.succeeded().quietly().total("nm_route.staged"), 6);
    }

    #[test]
    fn a_reused_address_delivers_its_new_bytes() {
        passes(case("an_address_is_used_again"));
    }

    #[test]
    fn the_kind_is_that_of_the_data_and_not_of_the_buffer_argument() {
        passes_on_shm_and_self(case("host_and_device_fields").arg("base_outside_the_allocation"));
    }

    #[test]
    fn many_long_messages_share_a_pool_of_two_chunks() {
        let job = case("many_at_once")
            .env("CANELE_GPU_POOL_CHUNKS", "2")
            .env("CANELE_EMULATOR_SCHEDULE", "shuffled");
        passes_on_shm_and_self(job.clone());
        passes(job.env("CANELE_EMULATOR_SEED", "2").env("CANELE_EMULATOR_FAIL", RINGS_REFUSED));
    }

    #[test]
    fn host_and_device_messages_keep_their_order() {
        for schedule in SCHEDULES {
            passes_on_shm_and_self(case("order_is_kept").env("CANELE_EMULATOR_SCHEDULE", schedule));
        }
    }

    #[test]
    fn a_short_buffer_is_an_error_and_nothing_is_written_past_it() {
        passes_on_shm_and_self(case("truncation_stops_at_the_end").arg("an_overrun_is_an_error"));
    }

    #[test]
    fn a_failed_copy_is_an_error_and_traffic_goes_on() {
        passes(case("a_failed_copy_is_an_error"));
    }
}

mod contexts {
    use super::*;

    fn case(name: &str) -> Job {
        Job::cuda("gpu_contexts").arg(name)
    }

    #[test]
    fn nothing_is_made_until_the_program_chooses_a_device() {
        passes(case("the_device_is_chosen_late"));
    }

    #[test]
    fn any_thread_may_post_or_complete_and_keeps_its_own_context() {
        passes_on_shm_and_self(case("three_threads").env("THREADS", "1"));
    }

    #[test]
    fn contexts_may_change_between_post_and_wait() {
        for schedule in SCHEDULES {
            passes_on_shm_and_self(case("contexts_alternate").env("CANELE_EMULATOR_SCHEDULE", schedule));
        }
    }

    #[test]
    fn a_kernel_that_awaits_a_message_does_not_hold_it_up() {
        passes_on_shm_and_self(case("a_kernel_awaits_the_message"));
    }

    #[test]
    fn finalize_is_quiet_whatever_has_gone_before_it() {
        for name in ["reset_before_finalize", "finalize_after_the_driver", "finalize_gives_everything_back"] {
            passes(case(name));
        }
    }
}
