//! A driver that fails gives errors that name the call, and never wrong bytes.

use canele_base::{ErrorKind, MemoryKind, Result, Settings, Vendor};
use canele_gpu::{Direction, Survey, survey_of};

use crate::emulator::{self, Face, counter, fail};
use crate::program::{Source, is_hip, use_device};
use crate::traffic::{Probe, byte, gpu, on_device, ring, transfer};

const OUT_OF_MEMORY: i32 = 2;

fn survey() -> Result<Survey> {
    survey_of(if is_hip() { Vendor::Hip } else { Vendor::Cuda }, &Settings::from_env()?.0)
}

#[test]
fn a_failed_call_is_named_and_leaves_nothing_behind() {
    emulator::run(|| {
        use_device(0);
        let probe = Probe::new(Source::Device);
        for call in [
            "cuPointerGetAttributes",
            if is_hip() { "hipGetDevice" } else { "cuCtxGetCurrent" },
            "cuMemAlloc",
            "cuStreamCreate",
            "cuEventCreate",
            "cuMemHostRegister",
            "cuMemHostGetDevicePointer",
            "cuMemcpyAsync",
            "cuLaunchKernel",
            "cuEventRecord",
            "cuEventQuery",
        ] {
            let mut gpu = gpu();
            fail(call, OUT_OF_MEMORY);
            let error = probe.copy(&mut gpu).and_then(|()| probe.pack(&mut gpu)).expect_err(call);
            assert_eq!(error.kind(), ErrorKind::Device);
            let name = if is_hip() { "hipErrorOutOfMemory" } else { "CUDA_ERROR_OUT_OF_MEMORY" };
            let text = error.to_string();
            assert!(text.contains(Face::present().call(call)) && text.contains(name), "{error}");
            assert_eq!(counter("in_flight"), 0, "{call}");

            fail(call, 0);
            probe.check(&mut gpu);
            gpu.finalize();
            assert_eq!(["live.allocations", "live.registrations"].map(counter), [1, 0], "{call}");
        }
    });
}

#[test]
fn a_driver_that_fails_does_not_stop_host_messages() {
    emulator::run_on(Face::EACH, &["FAIL=cuPointerGetAttributes=999"], || {
        use_device(0);
        assert_eq!(gpu().locate([0_u8; 8].as_mut_ptr(), 8, None).unwrap().kind(), MemoryKind::Host);
        assert_eq!(counter("cuPointerGetAttributes"), 1);
    });
}

#[test]
fn a_driver_too_old_for_the_kernels_still_copies() {
    emulator::run_on(Face::EACH, &["FAIL=cuModuleLoadData=222"], || {
        use_device(0);
        let (mut gpu, probe) = (gpu(), Probe::new(Source::Device));
        let error = probe.pack(&mut gpu).unwrap_err();
        assert!(error.to_string().contains(if is_hip() { "hipRTC" } else { "11.8" }), "{error}");
        probe.copy(&mut gpu).unwrap();
    });
}

#[test]
fn a_ring_that_cannot_be_pinned_is_reached_through_the_pool() {
    emulator::run_on(Face::EACH, &["FAIL=cuMemHostRegister=712@2+"], || {
        use_device(0);
        let (mut gpu, memory) = (gpu(), Probe::new(Source::Device).memory);
        let (ring, buffer) =
            (ring(&mut gpu, 100), on_device(&mut gpu, memory.start(), 100, &byte()).unwrap());
        transfer(&mut gpu, Direction::ToHost, &buffer, ring, [0..50, 50..100]).unwrap();
        assert_eq!(*ring, memory.read());
        assert_eq!(["cuMemHostRegister", "copies.pageable"].map(counter), [2, 0]);
    });
}

#[test]
fn the_survey_lists_each_device_and_makes_no_context() {
    emulator::run_on(Face::EACH, &["DEVICES=3 MEMORY=64"], || {
        let found = survey().unwrap();
        assert_eq!(found.devices.iter().map(|device| device.memory).collect::<Vec<_>>(), [64 << 20; 3]);
        assert_eq!((found.to_string().lines().count(), counter("contexts")), (4, 0));
    });
}

#[test]
fn the_survey_gives_a_cure_for_an_unusable_driver() {
    let cuda = ["DEVICES=0", "FAIL=cuInit=803", "FAIL=cuDriverGetVersion=34", "ABSENT=cuEventQuery"];
    let hip = ["DEVICES=0", "FAIL=hipGetDeviceCount=35", "ABSENT=hipEventQuery"];
    let runs =
        cuda.map(|setup| (Face::Cuda, setup)).into_iter().chain(hip.map(|setup| (Face::Hip(6), setup)));
    emulator::run_each(runs, || {
        let cures =
            if is_hip() { ["rocminfo", "install ROCm"] } else { ["nvidia-smi", "install NVIDIA's driver"] };
        let why = survey().unwrap_err().to_string();
        assert!(cures.iter().any(|cure| why.contains(cure)), "{why}");
    });
}
