//! The one suite of whole jobs that every driver must pass: random layouts for every pairing of kinds of memory
//! at sizes around each threshold, floods, truncation, and the route of device memory.
//!
//! On a slow machine, `TEST_BRIEF` in the environment keeps every threshold and pairing, with fewer repeats.

use std::collections::BTreeSet;

use canele_tests::{Job, Outcome};

const KINDS: [&str; 4] = ["device", "host", "managed", "pinned"];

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
}

impl Carriage {
    /// The routes that a pairing must have taken, and one more that it may have.
    fn routes(self, kinds: [&str; 2]) -> (BTreeSet<&'static str>, Option<&'static str>) {
        let (long, rare): (&[_], _) = match self {
            _ if kinds.contains(&"managed") => (&["staged"], None),
            Self::GpuDirect if kinds.contains(&"device") => (&["direct"], None),
            _ if kinds.contains(&"device") => (&["staged"], None),
            Self::Stream => (&["copy"], None),
            Self::SingleCopy => (&["copy", "iovec"], None),
            Self::HostDirect | Self::GpuDirect => (&["copy"], Some("iovec")),
        };
        (["short", "eager"].iter().chain(long).copied().collect(), rare)
    }
}

/// The seconds that one job may take.
fn patience() -> u64 {
    if std::env::var_os("TEST_BRIEF").is_some() { 600 } else { 120 }
}

/// Runs the suite on jobs that `dress` has set to use one driver.
pub fn conform(carriage: Carriage, dress: impl Fn(Job) -> Job) {
    layouts(carriage, true, &dress);
    for job in [
        Job::c("transport").arg("storm").ranks(3),
        Job::c("mpi_point_to_point").ranks(3),
        Job::c("mpi_errors").ranks(3),
        Job::c("networks").arg("done_means_gone"),
    ] {
        dress(job.timeout(patience())).run().succeeded().quietly();
    }
    gpu_direct(carriage, &dress);
}

/// Checks by the emulator's counts that long device messages, of 64 MiB too, go by GPU Direct or else are staged.
pub fn gpu_direct(carriage: Carriage, dress: impl Fn(Job) -> Job) {
    let job = Job::cuda("gpu_direct").env("NMAD_GPU_SUPPORT", "1").timeout(patience());
    let job = if carriage == Carriage::GpuDirect { job } else { job.env("STAGED", "1") };
    dress(job).run().succeeded().quietly();
}

/// Runs `src/bin/layouts`, and checks the routes that each pairing took and the counters.
pub fn layouts(carriage: Carriage, on_gpu: bool, dress: impl Fn(Job) -> Job) -> Outcome {
    let (kinds, which) = if on_gpu { (&KINDS[..], "all") } else { (&["host"][..], "host") };
    let seed = 2 * carriage as u8 + u8::from(on_gpu);
    let job = Job::new(env!("CARGO_BIN_EXE_layouts"))
        .args([which, &seed.to_string()])
        .profiled()
        .timeout(patience());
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
fn tcp_posix_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "tcp_posix"));
}

#[test]
fn local_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "local"));
}

#[test]
fn shm_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "shm").env("NMAD_SHM_CMA", "0"));
}

#[test]
fn cma_conforms() {
    conform(Carriage::SingleCopy, |job| job.env("NMAD_DRIVER", "cma"));
}

#[test]
fn a_process_sends_itself_random_layouts_for_every_pairing_of_kinds() {
    let outcome = layouts(Carriage::SingleCopy, true, |job| job.ranks(1).env("NMAD_DRIVER", "self"));
    assert!(outcome.total("nm_drv.self.bytes") > 0 && outcome.total("nm_drv.cma.bytes") == 0, "{outcome}");
}

#[test]
fn random_layouts_arrive_with_no_gpu() {
    layouts(Carriage::SingleCopy, false, |job| job.ranks(1));
    layouts(Carriage::Stream, false, |job| job.env("NMAD_SHM_CMA", "0"));
    layouts(Carriage::Stream, false, |job| job.env("NMAD_DRIVER", "tcp"));
    let outcome = layouts(Carriage::SingleCopy, false, |job| job.env("NMAD_DRIVER", "cma"));
    assert!(outcome.total("nm_drv.cma.bytes") > 0 && outcome.total("nm_drv.self.bytes") == 0, "{outcome}");
}
