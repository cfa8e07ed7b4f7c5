//! `canele check`. `ci/launchers` runs it under other launchers, and on several nodes.

use std::process::Command;

use canele_tests::{Gpu, Job, repository, scratch, tool, tree};

use crate::cxi::on_cxi;
use crate::ofi::has_library;

fn check(arguments: &[&str]) -> Job {
    Job::new(tool("canele")).arg("check").args(arguments).timeout(120)
}

#[test]
fn it_sends_every_kind_of_memory_on_each_vendor_and_gives_the_emulator_no_verdict() {
    for (gpu, driver, route) in [(Gpu::Cuda, "cma", "device copy"), (Gpu::HIP, "tcp", "staged through tcp")] {
        let outcome = check(&["--brief", driver]).emulating(gpu).run();
        outcome
            .succeeded()
            .quietly()
            .printed("in host, pinned, device, managed, pool memory: every byte is right");
        outcome.printed(route).printed("by hand").printed("the times are not GPU figures");
        outcome.printed("not tried, since no driver that was checked wrote to device memory");
        assert!(!outcome.stdout.contains("Targets"), "{outcome}");
    }
}

#[test]
fn alone_and_with_no_gpu_it_starts_two_ranks_and_checks_the_driver_that_is_set() {
    let outcome = check(&["--brief"])
        .without_launcher()
        .env("NMAD_GPU_SUPPORT", "0")
        .env("NMAD_DRIVER", "control")
        .run();
    outcome.succeeded().quietly().printed("checks 2 ranks on 1 node").printed("only host memory is checked");
    outcome.printed("host, runs of 8 B").printed("Every byte was right over control.");
}

#[test]
fn a_driver_that_crashes_hangs_or_does_not_open_costs_only_its_part_and_one_wrong_byte_is_found() {
    let folder = scratch();
    let (library, emulator) = (folder.path().join("faulty.so"), tree().join("lib/canele/emulator"));
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Werror", "-Wl,--no-as-needed", "-o"]).arg(&library);
    cc.arg(repository().join("tests/c/faulty_gpu.c")).arg("-I").arg(emulator.join("include"));
    assert!(cc.arg(emulator.join("libcuda.so.1")).arg("-ldl").status().unwrap().success());
    let faulty = |arguments| check(arguments).emulating(Gpu::Cuda).env("CANELE_CUDA_LIBRARY", &library);

    let mut hung = faulty(&["--patience", "1", "tcp_posix", "tcp:interface=none0"]).start();
    let outcome = faulty(&["--brief", "local", "tcp"]).run();
    outcome.exited(1).printed("rank 1 was ended by signal 9").printed("The check FAILED: local, tcp.");
    outcome.printed("memory: 1 are WRONG").printed("'s receive buffer: ").printed("and 0 more differ");

    let outcome = hung.wait();
    outcome
        .exited(1)
        .printed("tcp_posix FAILED: nothing moved for 1 s")
        .printed("tcp:interface=none0 FAILED");
    hung.wait_until_gone();
}

#[test]
fn it_prints_the_drivers_answers_and_where_they_differ() {
    let outcome = check(&["answers"]).emulating(Gpu::Cuda).run();
    outcome.succeeded().quietly().printed("\n  opening one's own handle: 201\n");
    outcome.printed("\n  both have one address: no\n    but an H100: yes\n");
    outcome
        .printed("\n  loading PTX 7.8: 0\n  a 2-D copy")
        .printed(" of 84 answers are the same on an H100.");
}

#[test]
fn it_asks_each_release_of_hip() {
    for (release, device) in [(5, 1), (6, 2), (7, 2)] {
        let outcome = check(&["answers"]).emulating(Gpu::Hip(release)).run();
        outcome.succeeded().quietly().printed(&format!("device memory, with no device set: {device}\n"));
        outcome.printed("loading a module waits for a kernel: yes").printed("opening one's own handle: 201");
        outcome.printed("not tried, since no driver was checked").printed("no real GPU's are on record");
    }
}

#[test]
fn a_kernel_that_misses_a_networks_write_is_counted_and_the_flush_cures_it() {
    if has_library() {
        let job = on_cxi(check(&["--brief", "cxi"])).emulating(Gpu::Cuda);
        let outcome = job.env("CANELE_EMULATOR_NIC_LAGS", "1").run();
        outcome.succeeded().printed("cxi: 20 of 20 were stale with no flush, and 0 as Canelé receives them");
        outcome.printed("driver says that the device does not order a network's writes");
    }
}

#[test]
#[ignore = "slow: ci/hip-jobs runs it"]
fn a_stale_read_fails_the_check_for_want_of_a_flush_on_hip() {
    if has_library() {
        let job = on_cxi(check(&["--brief", "cxi"])).emulating(Gpu::HIP);
        job.clone().run().succeeded().printed("cxi: 0 of 20 were stale with no flush, and 0 as");
        let outcome = job.env("CANELE_EMULATOR_NIC_LAGS", "1").run();
        outcome.exited(1).printed("cxi: 20 of 20 were stale with no flush, and 20 as");
    }
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn a_case_that_cannot_be_finished_is_no_answer() {
    let outcome = check(&["answers"]).emulating(Gpu::Cuda).env("CANELE_EMULATOR_FAIL", "cuMemAlloc=2").run();
    outcome.exited(1).printed("the case exports could not be finished").printed("The check FAILED: answers.");
}

/// A check of every driver, in which rank 1 alone has a `setting`, and no network's library is found.
fn with_an_odd_rank(setting: &str, arguments: &str) -> Job {
    let script =
        format!("[ $PMI_RANK = 1 ] && export {setting}; exec {:?} check --brief {arguments}", tool("canele"));
    let libraries = ["OFI", "UCX", "VERBS", "PSM", "PSM2"].map(|name| format!("CANELE_{name}_LIBRARY"));
    libraries.iter().fold(Job::shell(&script).timeout(120), |job, name| job.env(name, "libnothing.so"))
}

#[test]
fn a_driver_that_opens_on_some_ranks_only_fails_and_one_that_opens_on_none_is_skipped() {
    let outcome = with_an_odd_rank("CANELE_TCP_INTERFACES=none0", "").env("NMAD_GPU_SUPPORT", "0").run();
    outcome.exited(1).printed("tcp FAILED: it opens on some ranks only: on rank 1");
    outcome.printed(
        "Skipped, since no rank can use them: psm2, psm, ibverbs, portals4, cxi, ofi, ofi_msg, ucx.",
    );
    outcome.printed("No GPU was checked").printed("The check FAILED: tcp, tcp_posix.");
}

#[test]
fn a_rank_without_a_gpu_among_others_that_have_one_fails() {
    let outcome = with_an_odd_rank("CANELE_EMULATOR_DEVICES=0", "cma").emulating(Gpu::Cuda).run();
    outcome.exited(1).printed("Rank 1 lacks a GPU").printed("cma FAILED: rank 1 has no GPU that works");
}

#[test]
fn it_refuses_what_it_cannot_do() {
    let run = |arguments| check(arguments).without_launcher().env("NMAD_GPU_SUPPORT", "0").run();
    run(&["-n", "4"]).exited(2).reported("mpiexec -n 4 canele check");
    run(&["--patience", "0"]).exited(2).reported("seconds");
    run(&["tpc"]).exited(2).reported("tpc");
    run(&["answers"]).exited(1).reported("the questions are for a GPU's driver");
    check(&["shm"]).ranks(1).run().exited(1).printed("shm FAILED: rank 0 has no other rank");
}
