//! Where buffers are found to live, and what it costs to ask.

use std::ptr::null_mut;

use canele_base::{ErrorKind, MemoryKind};
use canele_datatype::Datatype;
use canele_gpu::Direction;

use crate::emulator::{self, Face, counter, reset_counters};
use crate::program::{Memory, Source, copy, is_hip, register, use_device};
use crate::traffic::{Probe, byte, fetch, gpu, noise, on_device, transfer};

#[test]
fn each_kind_of_memory_is_known_by_one_query() {
    emulator::run(|| {
        use_device(0);
        let mut gpu = gpu();
        Probe::new(Source::Device).check(&mut gpu);
        let column = Datatype::vector(1000, 8, 4096, &byte()).unwrap();
        for source in [Source::Heap, Source::Pinned].into_iter().chain(Source::ON_DEVICE) {
            let start = Memory::new(source, &vec![0; 4096 * 1000]).start();
            // HIP is asked more the first time, and knows mapped memory only segment by segment.
            if is_hip() {
                gpu.locate(start, 1, None).unwrap();
            }
            let column = (!is_hip() || source != Source::Mapped).then_some(column.layout());
            for layout in [None, column] {
                reset_counters();
                assert_eq!(gpu.locate(start, 1, layout).unwrap().kind(), source.kind());
                let singular = if is_hip() { "hipPointerGetAttributes" } else { "cuPointerGetAttribute" };
                // Where the memory could outlive a reset, only a look at the witness tells of one on HIP.
                let may_outlive = source == Source::Managed
                    || Face::present() == Face::Hip(7) && [Source::Pool, Source::Mapped].contains(&source);
                let queries = 1 + u64::from(is_hip() && may_outlive);
                assert_eq!(
                    (counter("cuPointerGetAttributes"), counter(singular)),
                    (queries, 0),
                    "{source:?}"
                );
                assert!(!source.kind().is_host() || counter("calls") == 1, "{source:?}");
            }
        }
    });
}

#[test]
fn the_driver_is_left_for_the_program_to_start() {
    emulator::run(|| {
        let mut gpu = gpu();
        assert_eq!(gpu.locate([0_u8; 8].as_mut_ptr(), 8, None).unwrap().kind(), MemoryKind::Host);
        assert_eq!(counter("cuInit"), 0);
        use_device(0);
        Probe::new(Source::Device).check(&mut gpu);
    });
}

#[test]
fn an_address_may_change_its_kind() {
    emulator::run(|| {
        use_device(0);
        let (mut gpu, mut pages) = (gpu(), memmap2::MmapMut::map_anon(4096).unwrap());
        let start = pages.as_mut_ptr();
        let mut kind = || gpu.locate(start, 4096, None).unwrap().kind();
        assert_eq!(kind(), MemoryKind::Host);
        register(start, Some(4096));
        assert_eq!(kind(), MemoryKind::Pinned);
        register(start, None);
        assert_eq!(kind(), MemoryKind::Host);
    });
}

#[test]
fn a_synchronous_copy_that_returned_early_is_waited_for() {
    emulator::run(|| {
        use_device(0);
        let mut gpu = gpu();
        Probe::new(Source::Device).check(&mut gpu);
        // Each allocation has the address of the one before, and a new id.
        for round in 0..3 {
            let memory = Memory::new(Source::Device, &[0; 1000]);
            reset_counters();
            for bytes in [noise(2 * round, 1000), noise(2 * round + 1, 1000)] {
                copy(memory.address, bytes.as_ptr() as u64, 1000);
                assert!(fetch(&mut gpu, memory.start(), 1000, &byte()).unwrap() == bytes);
            }
            assert!(Face::present() == Face::Hip(5) || counter("cuPointerSetAttribute") == 1);
            memory.free();
        }
    });
}

#[test]
fn the_data_decides_and_not_the_base_address() {
    emulator::run(|| {
        use_device(0);
        let (mut gpu, mut host) = (gpu(), [0_u8; 8]);
        let device = Memory::new(Source::Device, b"on a GPU").start();
        let from = |base: *mut u8, data: *mut u8| {
            Datatype::hindexed(&[8], &[data as i64 - base as i64], &byte()).unwrap()
        };
        for base in [null_mut(), host.as_mut_ptr()] {
            assert_eq!(fetch(&mut gpu, base, 1, &from(base, device)).unwrap(), b"on a GPU");
        }
        let datatype = from(device, host.as_mut_ptr());
        assert_eq!(gpu.locate(device, 1, Some(datatype.layout())).unwrap().kind(), MemoryKind::Host);
    });
}

#[test]
fn a_pair_of_objects_is_found_however_it_is_described() {
    emulator::run(|| {
        use_device(0);
        let mut gpu = gpu();
        let objects = [Memory::new(Source::Heap, b"host"), Memory::new(Source::Device, b"card")];
        for ([first, second], expected) in [([0, 1], b"hostcard"), ([1, 0], b"cardhost")] {
            let distance = objects[second].address as i64 - objects[first].address as i64;
            let word = Datatype::contiguous(4, &byte()).unwrap();
            for (count, datatype) in [
                (1, Datatype::hindexed_block(1, &[0, distance], &word)),
                (1, Datatype::hvector(2, 1, distance, &word)),
                (2, Datatype::resized(&word, 0, distance)),
            ] {
                assert_eq!(
                    fetch(&mut gpu, objects[first].start(), count, &datatype.unwrap()).unwrap(),
                    expected
                );
            }
        }
    });
}

#[test]
fn a_buffer_that_overruns_its_allocation_is_refused() {
    emulator::run(|| {
        use_device(0);
        let mut gpu = gpu();
        Probe::new(Source::Device).check(&mut gpu);
        let start = Memory::new(Source::Device, &[0; 1000]).start();
        let [column, backwards] = [100, -100].map(|stride| Datatype::vector(11, 1, stride, &byte()).unwrap());
        for (count, datatype) in [(1001, byte()), (1, column), (1, backwards)] {
            let error = on_device(&mut gpu, start, count, &datatype).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Argument);
            assert!(error.to_string().contains("outside the device allocation of 1000 bytes"), "{error}");
        }
        assert_eq!(gpu.locate(start, usize::MAX, None).unwrap_err().kind(), ErrorKind::Argument);

        let buffer = on_device(&mut gpu, start, 10, &byte()).unwrap();
        let error = transfer(&mut gpu, Direction::FromHost, &buffer, &mut [0; 20], Some(5..11)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Argument);
    });
}
