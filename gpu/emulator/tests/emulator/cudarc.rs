//! cudarc's safe layer, a client that knows nothing of the emulator.

use std::env;
use std::error::Error;
use std::thread;

use cudarc::driver::{CudaContext, sys};

use crate::SCHEDULES;
use crate::program::Program;

/// The loader reads its path at the start, so the test runs itself again with the emulator on it.
fn on_the_emulator(body: fn() -> Result<(), Box<dyn Error>>) {
    if env::var_os("CANELE_EMULATOR_SEED").is_some() {
        return body().unwrap();
    }
    let test = thread::current();
    for (schedule, seed) in SCHEDULES {
        let variables = [("SCHEDULE", schedule), ("SEED", seed)];
        let output =
            Program::this_test().run(&["--exact", test.name().unwrap()], &variables).succeeded_quietly();
        assert!(output.contains("1 passed"), "{output}");
    }
}

#[test]
fn slices_move_between_streams_and_devices() {
    on_the_emulator(|| {
        let (first, second) = (CudaContext::new(0)?, CudaContext::new(1)?);
        assert_eq!(first.name()?, "Canele emulated GPU");
        assert_ne!(first.uuid()?, second.uuid()?);
        let (up, across, down) = (first.new_stream()?, first.new_stream()?, second.new_stream()?);
        let numbers: Vec<u32> = (1..=100_000).collect();

        let source = up.clone_htod(&numbers)?;
        let mut padded = across.alloc_zeros::<u32>(numbers.len() + 2)?;
        across.memcpy_dtod(&source, &mut padded.slice_mut(1..=numbers.len()))?;
        across.synchronize()?;
        let far = down.clone_dtod(&padded)?;
        let back = down.clone_dtoh(&far)?;
        down.synchronize()?;
        assert_eq!(back, [&[0], &numbers[..], &[0]].concat());
        Ok(())
    });
}

#[test]
fn pinned_and_managed_memory_meet_at_events() {
    on_the_emulator(|| {
        let context = CudaContext::new(0)?;
        let stream = context.new_stream()?;
        let timed = Some(sys::CUevent_flags::CU_EVENT_DEFAULT);
        // SAFETY: each is written whole before it is read.
        let (mut pinned, mut managed) =
            unsafe { (context.alloc_pinned::<u8>(5000)?, context.alloc_unified::<u8>(5000, true)?) };
        pinned.as_mut_slice()?.fill(7);

        let start = stream.record_event(timed)?;
        let on_device = stream.clone_htod(&pinned)?;
        stream.memcpy_dtod(&on_device, &mut managed)?;
        assert!(start.elapsed_ms(&stream.record_event(timed)?)? > 0.0);
        assert_eq!(managed.as_slice()?, [7; 5000]);
        Ok(())
    });
}
