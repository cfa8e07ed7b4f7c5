//! The crate is a guest in the program's contexts.

use std::thread;

use canele_base::ErrorKind;
use canele_gpu::Direction;

use crate::emulator::{self, Face, counter, reset_counters};
use crate::program::{Memory, Source, current_context, is_hip, reset_device, use_device};
use crate::traffic::{Probe, byte, gpu, on_device, on_host, ring, transfer};

/// Each face, and a CUDA driver without the newer calls.
fn old_and_new() -> impl Iterator<Item = (Face, &'static str)> {
    let old = (Face::Cuda, "ABSENT=cuCtxGetId,cuCtxSetFlags,cuThreadExchangeStreamCaptureMode");
    Face::EACH.iter().map(|&face| (face, "")).chain([old])
}

#[test]
fn a_thread_needs_no_context_and_is_given_none() {
    emulator::run_each(old_and_new(), || {
        // On HIP the other thread has device 0.
        use_device(i32::from(is_hip()));
        let (mut gpu, probes) = (gpu(), Source::ON_DEVICE.map(Probe::new));
        let stranger = thread::spawn(move || {
            probes.iter().for_each(|probe| probe.check(&mut gpu));
            gpu.finalize();
            assert_eq!(current_context(), 0);
        });
        stranger.join().unwrap();
        assert_eq!((counter("contexts"), counter("modules")), (1, 2));
    });
}

#[test]
fn work_goes_on_after_a_reset_of_either_device() {
    emulator::run_each(old_and_new(), || {
        let mut gpu = gpu();
        let ring = ring(&mut gpu, 4096);
        for reset in [0, 0, 1, 0, 1] {
            for device in [0, 1] {
                use_device(device);
                Probe::new(Source::Device).check(&mut gpu);
                let memory = Memory::new(Source::Device, &[device as u8 + 1; 8]);
                let buffer = on_device(&mut gpu, memory.start(), 8, &byte()).unwrap();
                transfer(&mut gpu, Direction::ToHost, &buffer, ring, Some(0..8)).unwrap();
                assert_eq!(ring[..8], [device as u8 + 1; 8]);
            }
            reset_device(reset);
        }
        gpu.finalize();
        assert_eq!(counter("live.registrations"), 0);
    });
}

#[test]
fn a_buffer_that_outlives_its_context_gives_an_error() {
    emulator::run(|| {
        use_device(0);
        let mut gpu = gpu();
        let stale = on_device(&mut gpu, Memory::new(Source::Device, &[0; 8]).start(), 8, &byte()).unwrap();
        reset_device(0);
        use_device(0);
        Probe::new(Source::Device).check(&mut gpu);
        let error = transfer(&mut gpu, Direction::ToHost, &stale, &mut [0; 8], Some(0..8)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
    });
}

#[test]
fn finalize_drains_and_gives_everything_back() {
    emulator::run(|| {
        use_device(0);
        let (mut gpu, probe) = (gpu(), Probe::new(Source::Device));
        let (ring, allocations) = (ring(&mut gpu, 4096), counter("live.allocations"));
        probe.check(&mut gpu);
        let buffer = on_device(&mut gpu, probe.memory.start(), 100, &byte()).unwrap();
        // SAFETY: both sides outlive `finalize`.
        let _unfinished =
            unsafe { gpu.start(Direction::ToHost, &buffer, 0, on_host(ring.as_mut_ptr(), 100)) }.unwrap();
        gpu.launch();
        assert_eq!(counter("in_flight"), 1);

        gpu.finalize();
        assert_eq!(["in_flight", "live.registrations", "live.allocations"].map(counter), [0, 0, allocations]);
        let prefix = if is_hip() { "hip" } else { "cu" };
        let ends =
            ["StreamDestroy", "EventDestroy", "ModuleUnload"].map(|call| counter(&format!("{prefix}{call}")));
        assert_eq!(["streams", "events", "modules"].map(counter), ends);
    });
}

#[test]
fn neither_a_drop_nor_a_forked_child_calls_the_driver() {
    emulator::run(|| {
        use_device(0);
        let mut gpu = gpu();
        Probe::new(Source::Device).check(&mut gpu);
        reset_counters();
        let mut status = -1;
        // SAFETY: the only other thread waits for this one and holds no lock. The child never returns.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                gpu.finalize();
                libc::_exit(i32::from(counter("calls") > 0));
            }
            libc::waitpid(child, &mut status, 0);
        }
        drop(gpu);
        assert_eq!((status, counter("calls")), (0, 0));
    });
}
