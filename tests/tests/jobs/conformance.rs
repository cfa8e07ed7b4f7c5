//! The one suite of whole jobs that every driver must pass: random layouts for every pairing of kinds of memory
//! at sizes around each threshold, floods, truncation, and the route of device memory.
//!
//! For a fabric on a slow machine, `TEST_BRIEF` in the environment keeps every threshold and pairing, with fewer
//! repeats and shorter messages.

use std::collections::BTreeSet;

use canele_tests::{Gpu, Job, Outcome};

const KINDS: [&str; 4] = ["device", "host", "managed", "pinned"];

/// The programs of MPI, each with the cases that matter to a driver. In brief only those run.
const BRIEF_CASES: [(&str, &[&str]); 2] = [
    (
        "mpi_point_to_point",
        &[
            "blocking_modes",
            "nonblocking_modes_with_gaps",
            "synchronous_send_waits_for_its_receive",
            "send_and_receive_at_once",
            "probes",
            "cancelled_receive_takes_no_message",
            "freed_request_still_completes",
            "many_requests_keep_their_order",
        ],
    ),
    ("mpi_errors", &["truncation", "one_failure_among_many"]),
];

/// Keeps device messages within a machine on the driver that is being tested.
pub const NO_IPC: (&str, &str) = ("CANELE_GPU_IPC_CACHE", "0");

/// What a driver does with long messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carriage {
    /// It takes them as packets or blocks.
    Stream,
    /// It also copies dense host memory between address spaces.
    SingleCopy,
    /// It takes host memory where it lies.
    HostDirect,
    /// It takes device memory too.
    GpuDirect,
    /// It copies within one process, even from device to device.
    Within,
}

impl Carriage {
    /// The routes that a pairing must have taken, and one more that it may have.
    fn routes(self, kinds: [&str; 2]) -> (BTreeSet<&'static str>, Option<&'static str>) {
        let (long, rare): (&[_], _) = match self {
            Self::Within if kinds.iter().all(|kind| ["device", "managed"].contains(kind)) => (&["ipc"], None),
            _ if kinds.contains(&"managed") => (&["staged"], None),
            Self::GpuDirect if kinds.contains(&"device") => (&["direct"], None),
            _ if kinds.contains(&"device") => (&["staged"], None),
            Self::Stream => (&["copy"], None),
            Self::SingleCopy | Self::Within => (&["copy", "iovec"], None),
            Self::HostDirect | Self::GpuDirect => (&["copy"], Some("iovec")),
        };
        (["short", "eager"].iter().chain(long).copied().collect(), rare)
    }
}

fn is_brief() -> bool {
    std::env::var_os("TEST_BRIEF").is_some()
}

/// The seconds that one job may take.
fn patience() -> u64 {
    if is_brief() { 600 } else { 120 }
}

/// Runs the suite on jobs that `dress` has set to use one driver, and gives the counters of its random layouts.
pub fn conform(carriage: Carriage, dress: impl Fn(Job) -> Job) -> Outcome {
    let counted = layouts(carriage, true, &dress);
    let run = |job: Job| dress(job.timeout(patience())).run();
    run(Job::c("transport").arg("storm").ranks(3)).succeeded().quietly();
    run(Job::c("networks").arg("done_means_gone")).succeeded().quietly();
    for (program, cases) in BRIEF_CASES {
        let outcome = run(Job::c(program).ranks(3).args(if is_brief() { cases } else { &[] }));
        outcome.succeeded().quietly();
        cases.iter().for_each(|case| _ = outcome.printed(&format!("{case}\n")));
    }
    gpu_direct(carriage, &dress);
    counted
}

/// Checks by the emulator's counts that long device messages, of 64 MiB too, go by GPU Direct or else are staged.
pub fn gpu_direct(carriage: Carriage, dress: impl Fn(Job) -> Job) {
    gpu_direct_on(Gpu::Cuda, carriage, dress);
}

/// The same on either vendor's GPU.
pub fn gpu_direct_on(gpu: Gpu, carriage: Carriage, dress: impl Fn(Job) -> Job) {
    let job =
        Job::gpu(gpu, "gpu_direct").env(NO_IPC.0, NO_IPC.1).env("NMAD_GPU_SUPPORT", "1").timeout(patience());
    let job = if carriage == Carriage::GpuDirect { job } else { job.env("STAGED", "1") };
    dress(job).run().succeeded().quietly();
}

/// Runs `src/bin/layouts`, and checks the routes that each pairing took and the counters.
pub fn layouts(carriage: Carriage, on_gpu: bool, dress: impl Fn(Job) -> Job) -> Outcome {
    let (kinds, which) = if on_gpu { (&KINDS[..], "all") } else { (&["host"][..], "host") };
    let seed = 2 * carriage as u8 + u8::from(on_gpu);
    let job = Job::new(env!("CARGO_BIN_EXE_layouts"))
        .args([which, &seed.to_string()])
        .env(NO_IPC.0, NO_IPC.1)
        .profiled()
        .timeout(patience());
    // It is the highest threshold by far.
    let job = if is_brief() { job.env("NMAD_DATA_COPY_BLOCKSIZE", "96K") } else { job };
    let outcome =
        dress(if on_gpu { job.emulated().env("CANELE_EMULATOR_SCHEDULE", "shuffled") } else { job }).run();

    let mut lines = outcome.succeeded().quietly().sorted_lines().into_iter();
    for (from, to) in kinds.iter().flat_map(|&from| kinds.iter().map(move |&to| (from, to))) {
        let taken = lines.next().and_then(|line| line.strip_prefix(&format!("{from} to {to}: ")));
        let (routes, rare) = carriage.routes([from, to]);
        let taken = taken.unwrap_or_default().split(' ').filter(|&route| Some(route) != rare);
        assert_eq!(taken.collect::<BTreeSet<_>>(), routes, "{from} to {to}: {outcome}");
    }
    for (counter, is_used) in [
        ("nm_route.short", true),
        ("nm_route.eager", true),
        ("nm_route.copy", true),
        ("nm_route.iovec", carriage != Carriage::Stream),
        ("nm_route.staged", on_gpu),
        ("nm_route.direct", on_gpu && carriage == Carriage::GpuDirect),
        ("nm_core.device_blocks", on_gpu && carriage == Carriage::GpuDirect),
        ("nm_gpu.sends", on_gpu),
        ("nm_gpu.receives", on_gpu),
        ("nm_drv.cma.refusals", false),
    ] {
        assert_eq!(outcome.total(counter) > 0, is_used, "{counter}: {outcome}");
    }
    outcome
}

#[test]
fn tcp_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "tcp"));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn tcp_posix_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "tcp_posix"));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn local_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "local"));
}

#[test]
fn shm_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "shm").env("NMAD_SHM_CMA", "0"));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn cma_conforms() {
    conform(Carriage::SingleCopy, |job| job.env("NMAD_DRIVER", "cma"));
}

#[test]
fn a_process_sends_itself_random_layouts_for_every_pairing_of_kinds() {
    let outcome = layouts(Carriage::Within, true, |job| job.ranks(1).env("NMAD_DRIVER", "self"));
    assert!(outcome.total("nm_drv.self.bytes") > 0 && outcome.total("nm_drv.cma.bytes") == 0, "{outcome}");
}

#[test]
fn random_layouts_go_from_device_to_device() {
    let gpu = Gpu::chosen();
    let job = Job::new(env!("CARGO_BIN_EXE_layouts")).args(["all", "9"]).emulating(gpu).profiled();
    let outcome = job.env("CANELE_EMULATOR_SCHEDULE", "shuffled").timeout(patience()).run();
    outcome.succeeded().quietly().printed("device to device: eager ipc short\n");
    assert_eq!(outcome.total("nm_gpu.ipc_refusals"), 0, "{outcome}");
}

#[test]
#[ignore = "slow: ci/hip-jobs runs it"]
fn random_layouts_take_the_same_routes_on_hip() {
    layouts(Carriage::SingleCopy, true, |job| job.emulating(Gpu::Hip(5)).env("NMAD_DRIVER", "cma"));
}

#[test]
fn random_layouts_arrive_with_no_gpu() {
    layouts(Carriage::SingleCopy, false, |job| job.ranks(1));
    layouts(Carriage::Stream, false, |job| job.env("NMAD_SHM_CMA", "0"));
    layouts(Carriage::Stream, false, |job| job.env("NMAD_DRIVER", "tcp"));
    let outcome = layouts(Carriage::SingleCopy, false, |job| job.env("NMAD_DRIVER", "cma"));
    assert!(outcome.total("nm_drv.cma.bytes") > 0 && outcome.total("nm_drv.self.bytes") == 0, "{outcome}");
}
