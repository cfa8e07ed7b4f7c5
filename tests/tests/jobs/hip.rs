//! How a job comes by AMD's runtime, or does without. What it then does with device memory is tested on both
//! vendors, in the other files.

use canele_tests::{Gpu, Job, tree};

fn job(cases: &[&str]) -> Job {
    Job::c("gpu_support").args(cases).env("CANELE_CUDA_LIBRARY", "libcuda-absent.so.1")
}

/// ompi#11084
#[test]
fn a_runtime_may_be_loaded_and_started_after_mpi() {
    for release in [5, 6, 7] {
        let cases =
            ["host_messages", "says_hip_works", "says_cuda_is_off", "no_hip_is_loaded", "hip_messages"];
        let outcome = job(&cases).emulating(Gpu::Hip(release)).env("NMAD_GPU_SUPPORT", "1").profiled().run();
        outcome.succeeded().quietly();
        assert_eq!((outcome.total("nm_gpu.sends"), outcome.total("nm_gpu.receives")), (2, 2));
    }
}

#[test]
fn the_queries_say_no_where_hip_is_off_or_not_to_be_expected() {
    let job = job(&["host_messages", "says_hip_is_off", "no_hip_is_loaded"]);
    job.clone().emulating(Gpu::HIP).env("NMAD_GPU_SUPPORT", "0").run().succeeded().quietly();
    let outcome = job.clone().env("CANELE_HIP_LIBRARY", "/no/libamdhip64.so.6").run();
    outcome.succeeded().reported("CANELE_HIP_LIBRARY").reported("/no/libamdhip64.so.6 does not exist");

    if !std::path::Path::new("/dev/kfd").exists() {
        job.env("NMAD_GPU_SUPPORT", "1")
            .run()
            .succeeded()
            .reported("no usable HIP runtime")
            .reported("/dev/kfd");
    }
}

/// mpich#6686
#[test]
fn host_messages_pass_beside_a_runtime_with_no_device_or_a_missing_call() {
    let job = job(&["host_messages_beside_hip"]).emulating(Gpu::HIP);
    job.clone().env("CANELE_EMULATOR_DEVICES", "0").run().succeeded().quietly();
    let outcome = job.env("CANELE_EMULATOR_ABSENT", "hipEventQuery").run();
    outcome.succeeded().reported("HIP memory will not work").reported("lacks hipEventQuery");
}

#[test]
fn info_lists_its_gpus_or_says_why_there_are_none() {
    let info = |release| Job::tool("canele").arg("info").emulating(Gpu::Hip(release));
    for release in [5, 6, 7] {
        let outcome = info(release).env("CANELE_EMULATOR_DEVICES", "3").run();
        outcome
            .succeeded()
            .quietly()
            .printed(&format!("HIP runtime {release}."))
            .printed("GPU 2: ")
            .printed("gfx9");
        assert!(!outcome.stdout.contains("contiguous buffers only"), "{outcome}");
    }
    info(7).env("CANELE_EMULATOR_DEVICES", "0").run().succeeded().printed("finds no GPU; check rocminfo");
}

#[test]
fn info_says_that_rocm_7_lacks_its_compiler() {
    let folder = tempfile::tempdir().unwrap();
    let alone = folder.path().join("libamdhip64.so.7");
    std::os::unix::fs::symlink(tree().join("lib/canele/emulator/hip7/libamdhip64.so.7"), &alone).unwrap();
    let outcome = Job::tool("canele").arg("info").env("CANELE_HIP_LIBRARY", alone).run();
    outcome.succeeded().printed("contiguous buffers only: the kernels need hipRTC").printed("libhiprtc.so.7");
}
