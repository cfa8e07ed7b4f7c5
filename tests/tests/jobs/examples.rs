//! `canele demo`, and the example in C.

use std::fs;
use std::process::Command;

use canele_tests::{Gpu, Job, Outcome, scratch, tree};

/// The demo, on a machine whose GPUs are hidden.
fn demo(tool: Job) -> Job {
    tool.arg("demo").env("CANELE_CUDA_LIBRARY", "libnothing.so")
}

#[track_caller]
fn was_right(outcome: &Outcome) -> &Outcome {
    outcome.succeeded().quietly().printed("all 884736 cells equal one process's answer")
}

#[test]
fn the_demo_says_that_it_is_emulated_and_prints_each_faces_route() {
    let outcome = demo(Job::tool("canele")).profiled().run();
    was_right(&outcome).printed("no usable GPU").printed("(emulated)");
    let faces: Vec<_> = outcome.stdout.lines().filter(|line| line.starts_with("  face ")).collect();
    assert_eq!(faces.len(), 6, "{outcome}");
    assert!(faces.iter().all(|line| line.contains("device") && line.contains("pack kernel")), "{outcome}");
    outcome.printed("face +x from rank 1: device, 4608 blocks of 8 B");
    assert_eq!(outcome.total("nm_gpu.sends"), 4 * 6 * 10, "{outcome}");
}

#[test]
fn the_demo_runs_on_any_number_of_ranks() {
    for ranks in ["1", "5", "8"] {
        let job = demo(Job::tool("canele")).args(["-n", ranks, "--emulate-gpu", "cuda"]);
        was_right(&job.env("CANELE_EMULATOR_SCHEDULE", "shuffled").run()).printed("As asked");
    }
}

#[test]
fn the_demo_runs_on_hip() {
    let job = Job::tool("canele").args(["demo", "-n", "2", "--emulate-gpu", "hip"]);
    let outcome = job.env("CANELE_EMULATOR_REPORT", "stderr").run();
    outcome.succeeded().printed("all 884736 cells equal").printed("(emulated)");
    outcome.reported("launches.stencil 10").reported("hipModuleLaunchKernel");
}

#[test]
fn the_demo_uses_a_driver_that_it_finds() {
    let outcome = Job::tool("canele").args(["demo", "-n", "2"]).emulated().run();
    assert!(was_right(&outcome).stdout.starts_with("A 7-point stencil"), "{outcome}");
}

#[test]
fn the_demo_fails_if_its_kernel_does() {
    // Each rank awaits its receives first, so they must end too: whether the faces are staged, or eager.
    for limit in ["16K", "64K"] {
        let job = demo(Job::tool("canele")).env("CANELE_EAGER_LIMIT", limit);
        let outcome = job.env("CANELE_EMULATOR_FAIL", "cuLaunchKernel=719").run();
        assert!(!outcome.failed().reported("canele: ").stdout.contains("equal"), "{outcome}");
    }
}

#[test]
fn the_demo_refuses_what_it_cannot_do() {
    let run = |arguments: &[&str]| demo(Job::tool("canele")).args(arguments).run();
    run(&["--fast"]).exited(2).reported("--fast");
    run(&["-n"]).exited(2).reported("number of ranks");
    run(&["-n", "many"]).exited(2).reported("many");
    run(&["--emulate-gpu", "hip4"]).exited(2).reported("must be cuda, hip, hip5");
    demo(Job::tool("canele"))
        .env("NMAD_GPU_SUPPORT", "0")
        .run()
        .exited(2)
        .reported("NMAD_GPU_SUPPORT is off");
}

#[test]
fn a_tree_that_was_moved_runs_the_demo_from_elsewhere() {
    let (home, elsewhere) = (scratch(), scratch());
    let (first, moved) = (home.path().join("first"), home.path().join("moved tree"));
    assert!(Command::new("cp").arg("-a").arg(tree()).arg(&first).status().unwrap().success());
    fs::rename(first, &moved).unwrap();

    let job = demo(Job::new(moved.join("bin/canele")).without_launcher());
    let job =
        job.under(["env".as_ref(), "-C".as_ref(), elsewhere.path()]).env("XDG_CACHE_HOME", elsewhere.path());
    let outcome = job.env("LD_DEBUG", "libs").run();
    outcome.succeeded().printed("cells equal").reported("moved tree/lib/canele/emulator/libcuda.so");
    assert_eq!(fs::read_dir(elsewhere.path()).unwrap().count(), 0, "nothing should be unpacked");
}

#[test]
fn the_command_alone_runs_the_demo() {
    let (home, cache) = (scratch(), scratch());
    let alone = home.path().join("canele");
    assert!(Command::new("cp").arg(tree().join("bin/canele")).arg(&alone).status().unwrap().success());
    was_right(&demo(Job::new(alone).without_launcher()).env("XDG_CACHE_HOME", cache.path()).run());
}

#[test]
fn the_halo_exchange_in_c_is_right() {
    for (gpu, ranks) in [(Gpu::Cuda, 1)].into_iter().chain(Gpu::ALL.map(|gpu| (gpu, 3))) {
        let outcome = Job::gpu(gpu, "examples/halo").ranks(ranks).env("CANELE_EXPLAIN", "1").run();
        outcome.succeeded().printed(": 0 values are wrong").reported("device, 1024 blocks of 8 B");
    }
}

#[test]
fn a_halo_exchange_whose_device_fails_names_the_call_that_did() {
    for gpu in Gpu::BOTH {
        let outcome = Job::gpu(gpu, "examples/halo").failing("cuLaunchKernel=701").run();
        outcome.failed().reported("MPI_Waitall").reported(&gpu.call("cuLaunchKernel"));
    }
}
