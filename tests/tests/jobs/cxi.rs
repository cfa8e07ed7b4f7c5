//! Whole jobs on the emulated Slingshot network. `TEST_OFI_LIBRARY` names another libfabric to go beneath it.

use canele_tests::{Gpu, Job, Outcome, confined};

use crate::conformance::{Carriage, conform, gpu_direct, gpu_direct_on, layouts};
use crate::ofi::{has_library, with_library};

pub fn on_cxi(job: Job) -> Job {
    with_library(job).options(["--emulate-network", "cxi"])
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn cxi_conforms_and_device_memory_passes_no_byte_through_the_host() {
    if has_library() {
        conform(Carriage::GpuDirect, on_cxi);
    }
}

#[test]
fn hips_memory_passes_no_byte_through_the_host_or_is_staged_if_it_is_refused() {
    if has_library() {
        let brief = |job| on_cxi(job).env("TEST_BRIEF", "1").args(["contiguous", "sparse"]);
        gpu_direct_on(Gpu::HIP, Carriage::GpuDirect, brief);
        gpu_direct_on(Gpu::HIP, Carriage::HostDirect, |job| {
            brief(job).env("CANELE_EMULATOR_HMEM", "refused")
        });
    }
}

#[test]
#[ignore = "slow: ci/hip-jobs runs it"]
fn every_layout_and_kind_goes_by_gpu_direct_on_hip() {
    if has_library() {
        let brief = |job| on_cxi(job).env("TEST_BRIEF", "1");
        gpu_direct_on(Gpu::HIP, Carriage::GpuDirect, brief);
        gpu_direct_on(Gpu::Hip(5), Carriage::GpuDirect, |job| brief(job).arg("pool_and_mapped_memory"));
        layouts(Carriage::GpuDirect, true, |job| on_cxi(job).emulating(Gpu::Hip(6)));
    }
}

#[test]
fn device_memory_has_its_descriptors_where_they_are_demanded() {
    if has_library() {
        let job = on_cxi(Job::cuda("cxi")).env("NMAD_GPU_SUPPORT", "1");
        job.env("CANELE_EMULATOR_HMEM", "described").run().succeeded().quietly();
    }
}

#[test]
fn device_memory_is_staged_without_fi_hmem() {
    if has_library() {
        gpu_direct(Carriage::HostDirect, |job| on_cxi(job).env("CANELE_EMULATOR_HMEM", "off"));
    }
}

#[test]
fn device_memory_is_staged_if_its_registration_is_refused() {
    if has_library() {
        let job =
            on_cxi(Job::cuda("gpu_direct")).env("NMAD_GPU_SUPPORT", "1").env("STAGED", "1").timeout(120);
        job.env("CANELE_EMULATOR_HMEM", "refused").run().succeeded().quietly();
    }
}

#[test]
fn device_memory_is_registered_once_for_each_allocation() {
    if has_library() {
        let gpu = Gpu::chosen();
        on_cxi(Job::gpu(gpu, "cxi")).env("NMAD_GPU_SUPPORT", "1").run().succeeded().quietly();
    }
}

/// Runs one rank on each of two nodes, or both on one, and has them name their drivers.
pub fn drivers_of(job: impl Fn(Job) -> Job, hosts: &str) -> Outcome {
    let all_pairs = Job::c("transport").arg("all_pairs").on_nodes(hosts).options(["-v"]);
    job(all_pairs).run()
}

#[track_caller]
pub fn assert_drivers(outcome: Outcome, drivers: &str) {
    assert_eq!(outcome.succeeded().stderr.matches(&format!("drivers {drivers};")).count(), 2, "{outcome}");
}

#[test]
fn two_nodes_choose_cxi_where_it_is_offered_and_never_another_provider() {
    if has_library() {
        assert_drivers(drivers_of(on_cxi, "a:1,b:1"), "self, cxi");
        assert_drivers(drivers_of(|job| on_cxi(job).env("FI_PROVIDER", "cxi"), "a:1,b:1"), "self, cxi");
        assert_drivers(drivers_of(|job| on_cxi(job).env("FI_PROVIDER", "tcp"), "a:1,b:1"), "self, tcp");
        assert_drivers(drivers_of(with_library, "a:1,b:1"), "self, tcp");
    }
}

#[test]
fn a_job_that_falls_back_to_tcp_beside_a_card_says_why_once() {
    for (card, warnings) in [("true", 0), ("mkdir /sys/class/cxi", 1)] {
        let job = Job::c("transport").arg("all_pairs").on_nodes("a:1,b:1").options(["-v"]);
        let job = job.env("CANELE_OFI_LIBRARY", "libnothing.so");
        let script = format!("ip link set lo up; mount -t tmpfs tmpfs /sys/class; {card}");
        let Some(outcome) = confined(job, &script).map(Job::run) else { return };
        let warning = "rank 0: Slingshot is not used: libnothing.so cannot be loaded";
        assert_eq!(outcome.stderr.matches(warning).count(), warnings, "{outcome}");
        assert_drivers(outcome, "self, tcp");
    }
}

#[test]
fn one_node_uses_the_network_unless_a_driver_is_named() {
    if has_library() {
        assert_drivers(drivers_of(on_cxi, "a:2"), "self, cxi");
        assert_drivers(drivers_of(|job| on_cxi(job).env("NMAD_DRIVER", "local"), "a:2"), "self, local");
    }
}

#[test]
fn the_users_library_goes_beneath_the_layer() {
    let job = on_cxi(Job::c("transport").arg("all_pairs")).env("CANELE_OFI_LIBRARY", "/no/libfabric.so");
    job.run().failed().reported("the real library, which carries the traffic").reported("/no/libfabric.so");
}

#[test]
fn the_demo_runs_on_it() {
    if has_library() {
        let demo = Job::tool("canele").args([
            "demo",
            "-n",
            "2",
            "--emulate-gpu",
            "cuda",
            "--emulate-network",
            "cxi",
        ]);
        let outcome = with_library(demo).env("NMAD_DISPLAY_DRIVERS", "1").run();
        outcome.succeeded().printed("cells equal").reported("drivers self, cxi");
    }
}
