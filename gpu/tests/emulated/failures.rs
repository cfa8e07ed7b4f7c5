//! A driver that fails gives errors that name the call, and never wrong bytes.

use canele_base::{ErrorKind, MemoryKind, Settings};
use canele_gpu::{Direction, survey};

use crate::cuda::{Source, use_device};
use crate::emulator::{self, counter, fail};
use crate::traffic::{Probe, byte, gpu, on_device, ring, transfer};

const OUT_OF_MEMORY: i32 = 2;

#[test]
fn a_failed_call_is_named_and_leaves_nothing_behind() {
    emulator::run(|| {
        use_device(0);
        let probe = Probe::new(Source::Device);
        for call in [
            "cuPointerGetAttributes",
            "cuCtxPushCurrent",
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
            assert!(
                error.to_string().contains(call) && error.to_string().contains("OUT_OF_MEMORY"),
                "{error}"
            );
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
    emulator::run_with(&["FAIL=cuPointerGetAttributes=999"], || {
        assert_eq!(gpu().locate([0_u8; 8].as_mut_ptr(), 8, None).unwrap().kind(), MemoryKind::Host);
    });
}

#[test]
fn a_driver_too_old_for_the_kernels_still_copies() {
    emulator::run_with(&["FAIL=cuModuleLoadData=222"], || {
        use_device(0);
        let (mut gpu, probe) = (gpu(), Probe::new(Source::Device));
        let error = probe.pack(&mut gpu).unwrap_err();
        assert!(error.to_string().contains("11.8"), "{error}");
        probe.copy(&mut gpu).unwrap();
    });
}

#[test]
fn a_ring_that_cannot_be_pinned_is_reached_through_the_pool() {
    emulator::run_with(&["FAIL=cuMemHostRegister=712@2+"], || {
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
    emulator::run_with(&["DEVICES=3 MEMORY=64"], || {
        let found = survey(&Settings::default()).unwrap();
        assert_eq!(found.devices.iter().map(|device| device.memory).collect::<Vec<_>>(), [64 << 20; 3]);
        assert_eq!((found.to_string().lines().count(), counter("contexts")), (4, 0));
    });
}

#[test]
fn the_survey_gives_a_cure_for_an_unusable_driver() {
    emulator::run_with(
        &["DEVICES=0", "FAIL=cuInit=803", "FAIL=cuDriverGetVersion=34", "ABSENT=cuEventQuery"],
        || {
            let why = survey(&Settings::default()).unwrap_err().to_string();
            assert!(why.contains("nvidia-smi") || why.contains("install NVIDIA's driver"), "{why}");
        },
    );
}
