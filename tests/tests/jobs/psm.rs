//! Whole jobs over PSM2 and PSM, whose real libraries run on their shared memory, and over the emulated PSM2.
//!
//! `ci/psm` runs the slow ones, which are marked as ignored.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use canele_tests::{Gpu, Job, available_gib, repository, scratch, skip, tool};

use crate::conformance::{Carriage, conform, gpu_direct};

const PSM2: &str = "libpsm2.so.2";
const PSM: &str = "libpsm_infinipath.so.1";

/// Empty files pass for a card. They are in `/dev` for this job alone, as is what a killed rank leaves in `/dev/shm`.
const WITH_A_CARD: &str = r#"
    d=/dev/shm/card && mount -t tmpfs none /dev/shm && mkdir -p $d/dev $d/hfi1_0/ports/1 && touch $d/dev/hfi1_0 &&
    mount -t overlay -o lowerdir=$d/dev:/dev none /dev && mount -t tmpfs none /dev/shm && mkdir -p $d/hfi1_0/ports/1 &&
    HFI_SYSFS_PATH=$d/hfi1_0 exec "$@""#;

/// Whether the test can go on.
fn has(library: &str) -> bool {
    let known = Command::new("/sbin/ldconfig").arg("-p").output();
    let is_known = known.is_ok_and(|known| String::from_utf8_lossy(&known.stdout).contains(library));
    if !is_known {
        skip(library);
    }
    is_known
}

pub fn has_psm2_with_a_card() -> bool {
    let trial = Command::new("unshare").args(["--mount", "sh", "-c", WITH_A_CARD, "sh", "true"]).output();
    if !trial.is_ok_and(|trial| trial.status.success()) {
        skip("the right to mount");
        return false;
    }
    has(PSM2)
}

fn with_a_card(job: Job) -> Job {
    job.under(["unshare", "--mount", "sh", "-c", WITH_A_CARD, "sh"]).env("PSM2_DEVICES", "self,shm")
}

pub fn on_psm2(job: Job) -> Job {
    with_a_card(job).env("NMAD_DRIVER", "psm2")
}

fn on_psm(job: Job) -> Job {
    static PRELOAD: LazyLock<PathBuf> = LazyLock::new(|| {
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("psm_malloc.so");
        let mut compiler = Command::new("cc");
        compiler.args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"]).arg(&library);
        assert!(
            compiler.arg(repository().join("tests/c/psm_malloc.c")).arg("-ldl").status().unwrap().success()
        );
        library
    });
    job.env("NMAD_DRIVER", "psm").env("PSM_DEVICES", "self,shm").env("LD_PRELOAD", &*PRELOAD)
}

fn on_the_layer(job: Job) -> Job {
    job.options(["--emulate-network", "psm2"])
}

/// On two nodes, between which ranks connect only for their first message.
fn apart(job: Job) -> Job {
    job.on_nodes("a,b")
}

/// With all that GPU Direct needs.
fn direct(job: Job) -> Job {
    job.env("PSM2_CUDA", "1").env("PSM2_GPUDIRECT", "1").env("DEVICE_FIRST", "1")
}

fn case(name: &str) -> Job {
    Job::c("psm").arg(name)
}

#[test]
#[ignore = "slow"]
fn real_psm2_conforms() {
    if has_psm2_with_a_card() {
        // Debian's is no CUDA build, so the variables change nothing.
        conform(Carriage::HostDirect, |job| direct(on_psm2(job)));
    }
}

#[test]
#[ignore = "slow"]
fn real_psm_conforms() {
    if has(PSM) {
        conform(Carriage::HostDirect, on_psm);
    }
}

#[test]
#[ignore = "slow"]
fn emulated_psm2_conforms() {
    if has(PSM2) {
        conform(Carriage::GpuDirect, |job| direct(on_the_layer(job)));
    }
}

#[test]
#[ignore = "slow"]
fn the_check_tries_a_kernel_after_its_writes() {
    if has(PSM2) {
        let check = Job::new(tool("canele")).args(["check", "--brief", "psm2"]).emulated().timeout(120);
        let outcome = direct(on_the_layer(check)).env("CANELE_EMULATOR_NIC_LAGS", "1").run();
        outcome.succeeded().printed("psm2: 20 of 20 were stale with no flush, and 0 as");
    }
}

#[test]
#[ignore = "slow"]
fn device_memory_is_staged_without_either_variable_or_a_cuda_build() {
    if !has(PSM2) {
        return;
    }
    for variable in ["PSM2_CUDA", "PSM2_GPUDIRECT"] {
        gpu_direct(Carriage::HostDirect, |job| direct(on_the_layer(job)).under(["env", "-u", variable]));
    }
    gpu_direct(Carriage::HostDirect, |job| {
        direct(on_the_layer(job)).env("CANELE_EMULATOR_PSM2_BUILD", "plain")
    });
}

#[test]
#[ignore = "slow"]
fn a_message_may_be_longer_than_32_bits_can_say() {
    if available_gib() < 6 {
        return skip("6 GiB of free memory");
    }
    if has_psm2_with_a_card() && has(PSM) {
        for dress in [on_psm2, on_psm] {
            let outcome = dress(case("a_message_may_pass_four_gib")).profiled().timeout(180).run();
            assert_eq!(outcome.succeeded().quietly().total("nm_route.iovec"), 1, "{outcome}");
        }
    }
}

fn contiguous() -> Job {
    direct(on_the_layer(Job::cuda("gpu_direct").arg("contiguous"))).env("NMAD_GPU_SUPPORT", "1")
}

#[test]
fn device_memory_goes_by_gpu_direct() {
    if has(PSM2) {
        contiguous().run().succeeded().quietly();
    }
}

#[test]
fn hips_memory_is_staged_even_by_a_build_for_cuda() {
    if has(PSM2) {
        let job = direct(on_the_layer(Job::gpu(Gpu::HIP, "gpu_direct").args(["contiguous", "sparse"])));
        job.env("TEST_BRIEF", "1").env("STAGED", "1").run().succeeded().quietly();
    }
}

#[test]
fn a_device_that_is_chosen_late_is_staged_with_one_warning_for_each_rank() {
    if has(PSM2) {
        let outcome = contiguous().under(["env", "-u", "DEVICE_FIRST"]).env("STAGED", "1").run();
        assert_eq!(outcome.succeeded().stderr.matches("cudaFree(0) before MPI_Init").count(), 2, "{outcome}");
    }
}

#[test]
fn the_libraries_take_neither_signals_nor_cores() {
    if has(PSM2) && has(PSM) {
        let job = case("signals_are_the_programs").arg("cores_are_kept").options(["--bind-to", "none"]);
        on_the_layer(job.clone()).env("HFI_BACKTRACE", "1").run().succeeded().quietly();
        on_psm(job).run().succeeded().quietly();
    }
}

#[test]
fn psm2_may_bind_a_rank_if_the_user_says_so() {
    if has(PSM2) {
        let job = on_the_layer(case("one_core_is_left")).options(["--bind-to", "none"]);
        job.env("HFI_NO_CPUAFFINITY", "0").run().succeeded().quietly();
    }
}

#[test]
fn a_first_send_does_not_wait_for_the_peers_program() {
    if has(PSM2) {
        let directory = scratch();
        let job = case("a_busy_peer_accepts_a_connection").env("FLAG", directory.path().join("sent"));
        on_the_layer(apart(job)).env("CANELE_TCP_TIMEOUT", "8").run().succeeded().quietly();
    }
}

#[test]
#[ignore = "slow"]
fn a_silent_peer_is_an_error_that_names_it() {
    if has_psm2_with_a_card() {
        let job = on_psm2(apart(case("a_stopped_peer"))).env("CANELE_TCP_TIMEOUT", "1");
        job.clone().run().failed().reported("rank 1").reported("psm2_ep_connect failed");
        job.env("TALKS", "1").run().failed().reported("rank 1").reported("no answer for 1 s");
    }
}

#[test]
fn the_demo_chooses_its_device_in_time_for_gpu_direct() {
    if has(PSM2) {
        let demo = Job::tool("canele").args(["demo", "--emulate-gpu", "cuda", "--emulate-network", "psm2"]);
        let outcome = direct(demo).env("CANELE_EAGER_LIMIT", "1024").run();
        outcome.succeeded().quietly().printed("GPU Direct through psm2");
    }
}

#[test]
fn the_port_reaches_the_library() {
    if has(PSM2) {
        let on = |port| on_the_layer(case("exchange")).env("NMAD_DRIVER", format!("psm2:port={port}")).run();
        on("2").succeeded().quietly();
        on("3").failed().reported("psm2_ep_open on port 3 failed");
        on("first").failed().reported("port=first is not allowed; ports are numbered from 1");
    }
}

#[test]
fn a_library_that_cannot_be_used_stops_the_start_if_it_was_asked_for() {
    for (driver, variable) in [("psm2", "CANELE_PSM2_LIBRARY"), ("psm", "CANELE_PSM_LIBRARY")] {
        let with = |library| case("exchange").env("NMAD_DRIVER", driver).env(variable, library).run();
        with("/none.so").failed().reported(&format!("install it, or set {variable} to its path"));
        with("libm.so.6").failed().reported(&format!("it has no function {driver}_init"));
    }
}

#[test]
fn psm2_is_chosen_between_machines_that_have_a_card_and_gives_way_if_it_fails() {
    if Path::new("/dev/hfi1_0").exists() {
        return skip("a machine without Omni-Path");
    }
    if !has_psm2_with_a_card() {
        return;
    }
    let job = case("exchange").ranks(4).on_nodes("a:2,b:2").env("NMAD_DISPLAY_DRIVERS", "1");
    for (job, driver) in [
        (with_a_card(job.clone()), "psm2"),
        (with_a_card(job.clone()).env("PADICO_NETSELECTOR_LIST", "^psm2,defaults"), "tcp"),
        (with_a_card(job.clone()).env("CANELE_PSM2_LIBRARY", "/none.so"), "tcp"),
        (job.clone(), "tcp"),
    ] {
        let outcome = job.run();
        assert_eq!(outcome.succeeded().stderr.matches(&format!(", {driver},")).count(), 4, "{outcome}");
    }
    let outcome = job.env("LD_DEBUG", "files").run();
    assert!(
        outcome.succeeded().stderr.contains("libc.so") && !outcome.stderr.contains("libpsm"),
        "{outcome}"
    );
}

#[test]
fn each_breach_of_a_rule_of_the_emulated_psm2_aborts() {
    if !has(PSM2) {
        return;
    }
    let rules = || direct(on_the_layer(Job::cuda("psm2_rules").ranks(1)));
    let listing = rules().run();
    let cases = listing.succeeded().sorted_lines();
    assert!(cases.len() > 20, "{listing}");
    for case in cases {
        rules().arg(case).run().succeeded().quietly();
        let rule = match case.split('_').next().unwrap() {
            "gpu" => "rule 13".into(),
            rule => format!("psm2 rule {rule}"),
        };
        rules().args([case, "wrong"]).run().exited(128 + 6).reported(&format!("canele emulator: {rule}: "));
    }
}
