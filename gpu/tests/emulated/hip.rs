//! What only HIP has: releases that answer differently, a last error, and a runtime that any call starts.

use std::ptr::null_mut;

use canele_base::{ErrorKind, MemoryKind, Settings, Vendor};
use canele_gpu::Gpu;

use crate::emulator::{self, Face, counter, fail, reset_counters};
use crate::program::{Memory, Source, cu, hip, use_device};
use crate::traffic::{Probe, byte, fetch, gpu, noise};

const OUT_OF_MEMORY: i32 = 2;

fn kind(gpu: &mut Gpu, address: u64) -> MemoryKind {
    gpu.locate(address as *mut u8, 1, None).unwrap().kind()
}

/// Reads and clears it.
fn last_error() -> i32 {
    // SAFETY: the type is the header's.
    let read: extern "C" fn() -> i32 = unsafe { emulator::function("hipGetLastError") };
    read()
}

/// mpich#7075
#[test]
fn each_release_gives_the_same_kinds_and_keeps_the_last_error_clean() {
    emulator::run_on(Face::HIP, &[""], || {
        use_device(1);
        let (mut gpu, stack) = (gpu(), [0_u8; 8]);
        let mut registered = memmap2::MmapMut::map_anon(8192).unwrap();
        hip!(hipHostRegister(registered.as_mut_ptr(), 8192_usize, 0));
        let sources = [Source::Heap, Source::Pinned].into_iter().chain(Source::ON_DEVICE);
        let mut cases: Vec<_> =
            sources.map(|source| (Memory::new(source, &[0; 8192]).address, source.kind())).collect();
        cases.push((registered.as_ptr() as u64, MemoryKind::Pinned));
        cases.extend(cases.clone().into_iter().map(|(start, kind)| (start + 8191, kind)));
        cases.extend(
            [0, stack.as_ptr() as u64, "text".as_ptr() as u64].map(|address| (address, MemoryKind::Host)),
        );
        // The second time, each allocation is known.
        for (address, expected) in cases.repeat(2) {
            assert_eq!((kind(&mut gpu, address), last_error()), (expected, 0), "{address:#x}");
        }
        for source in Source::ON_DEVICE {
            Probe::new(source).check(&mut gpu);
            assert_eq!(last_error(), 0, "{source:?}");
        }
        gpu.finalize();
        assert_eq!(last_error(), 0);
    });
}

#[test]
fn ordinary_memory_is_the_hosts_where_xnack_makes_it_pass_for_a_devices() {
    emulator::run_on(&[Face::Hip(5)], &["XNACK=1"], || {
        use_device(0);
        let (mut gpu, stack, heap) = (gpu(), [0_u8; 8], Memory::new(Source::Heap, &[0; 8]));
        reset_counters();
        for address in [heap.address, stack.as_ptr() as u64, "text".as_ptr() as u64] {
            assert_eq!(kind(&mut gpu, address), MemoryKind::Host);
        }
        let queries = ["hipDrvPointerGetAttributes", "hipPointerGetAttributes", "hipMemGetAddressRange"];
        assert_eq!(queries.map(counter), [3, 1, 1]);
        Probe::new(Source::Device).check(&mut gpu);
    });
}

#[test]
fn the_device_address_of_registered_memory_is_refused_with_the_hosts() {
    emulator::run_on(Face::HIP, &[""], || {
        use_device(0);
        let (mut gpu, mut registered, mut alias) = (gpu(), memmap2::MmapMut::map_anon(8192).unwrap(), 0_u64);
        let start = registered.as_mut_ptr() as u64;
        hip!(hipHostRegister(start, 8192_usize, 0));
        hip!(hipHostGetDevicePointer(&raw mut alias, start, 0));
        // First its id is new, and then it is known as pinned memory's.
        for offset in [4096, 0, 8191] {
            let error = gpu.locate((alias + offset) as *mut u8, 1, None).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Argument);
            assert!(error.to_string().contains(&format!("host's address, {:#x}", start + offset)), "{error}");
            assert_eq!(kind(&mut gpu, start + offset), MemoryKind::Pinned);
        }
        reset_counters();
        assert_eq!((kind(&mut gpu, start + 100), counter("calls")), (MemoryKind::Pinned, 1));
    });
}

#[test]
fn device_0_counts_as_chosen_only_if_it_is_the_only_one() {
    emulator::run_on(Face::HIP, &["DEVICES=1", "DEVICES=2"], || {
        let (gpu, mut count) = (gpu(), 0_i32);
        hip!(hipGetDeviceCount(&raw mut count));
        let place = || gpu.pci_address().map(|address| address.to_string());
        assert_eq!(place().as_deref() == Some("0000:01:00.0"), count == 1);

        let mut name = [0_u8; 13];
        hip!(hipDeviceGetPCIBusId(name.as_mut_ptr(), 13, count - 1));
        use_device(count - 1);
        assert_eq!(place().unwrap().as_bytes(), &name[..12]);
    });
}

#[test]
fn a_failure_of_ours_is_not_left_for_the_program() {
    emulator::run_on(Face::HIP, &[""], || {
        use_device(0);
        let probe = Probe::new(Source::Device);
        for call in
            ["hipDrvPointerGetAttributes", "hipMemGetAddressRange", "hipMalloc", "hipEventQuery", "hipFree"]
        {
            let mut gpu = gpu();
            fail(call, OUT_OF_MEMORY);
            assert_eq!((probe.copy(&mut gpu).is_ok(), last_error()), (call == "hipFree", 0), "{call}");
            gpu.finalize();
            assert_eq!(last_error(), 0, "{call}");
            fail(call, 0);
        }
    });
}

/// In earlier releases any call replaces it, and none can put it back.
#[test]
fn rocm_7_keeps_the_programs_own_error_across_messages() {
    emulator::run_on(&[Face::Hip(7)], &[""], || {
        use_device(0);
        let (mut gpu, probes) = (gpu(), Source::ON_DEVICE.map(Probe::new));
        // SAFETY: the type is the header's.
        let set_device: extern "C" fn(i32) -> i32 = unsafe { emulator::function("hipSetDevice") };
        let error = set_device(99);
        for address in [0, probes.as_ptr() as u64] {
            assert_eq!(kind(&mut gpu, address), MemoryKind::Host);
        }
        probes.iter().for_each(|probe| probe.check(&mut gpu));
        gpu.finalize();
        assert!(error != 0 && last_error() == error);
    });
}

/// ompi#11084
#[test]
fn the_runtime_is_left_for_the_program_to_load_and_to_start() {
    emulator::run_on(Face::HIP, &[""], || {
        let is_loaded = || std::fs::read_to_string("/proc/self/maps").unwrap().contains("libamdhip64");
        let (mut gpu, host) = (gpu(), [0_u8; 8]);
        assert!(gpu.supports(Vendor::Hip) && !gpu.supports(Vendor::Cuda));
        assert!(kind(&mut gpu, host.as_ptr() as u64) == MemoryKind::Host && !is_loaded());

        assert!(counter("calls") == 0 && is_loaded());
        assert_eq!(kind(&mut gpu, host.as_ptr() as u64), MemoryKind::Host);
        gpu.pci_address();
        assert_eq!(["starts", "calls"].map(counter), [0, 0]);

        use_device(0);
        Probe::new(Source::Device).check(&mut gpu);
    });
}

#[test]
fn a_loaded_runtime_is_found_without_being_named() {
    emulator::run_on(Face::HIP, &[""], || {
        use_device(0);
        let mut gpu = Gpu::new(&Settings::parse([("CANELE_CUDA_LIBRARY", "libcuda-absent.so")]).unwrap().0);
        Probe::new(Source::Device).check(&mut gpu);
    });
}

#[test]
fn an_allocation_may_be_longer_than_32_bits_can_tell() {
    emulator::run_on(&[Face::Hip(6)], &["MEMORY=8192"], || {
        use_device(0);
        let (mut gpu, mut start, len) = (gpu(), 0_u64, (4 << 30) + 4096_usize);
        hip!(hipMalloc(&raw mut start, len));
        assert_eq!(gpu.locate(start as *mut u8, len, None).unwrap().kind(), MemoryKind::Device);
        assert_eq!(gpu.locate(start as *mut u8, len + 1, None).unwrap_err().kind(), ErrorKind::Argument);
    });
}

#[test]
fn what_is_remembered_of_an_allocation_ends_with_it() {
    emulator::run_on(Face::HIP, &[""], || {
        use_device(0);
        let mut gpu = gpu();
        Probe::new(Source::Device).check(&mut gpu);
        let long = Memory::new(Source::Device, &noise(1, 1000));
        assert!(fetch(&mut gpu, long.start(), 1000, &byte()).unwrap() == noise(1, 1000));
        long.free();

        let short = Memory::new(Source::Device, &noise(2, 900));
        assert_eq!(short.address, long.address);
        assert_eq!(fetch(&mut gpu, short.start(), 1000, &byte()).unwrap_err().kind(), ErrorKind::Argument);
        reset_counters();
        assert_eq!((kind(&mut gpu, short.address), counter("calls") <= 6), (MemoryKind::Device, true));
        assert_eq!(["hipPointerGetAttributes", "hipMemGetAddressRange"].map(counter), [0, 0]);
    });
}

#[test]
fn kernels_are_compiled_once_for_all_devices_of_a_kind() {
    emulator::run_on(&[Face::Hip(5)], &[""], || {
        let mut gpu = gpu();
        for device in [0, 1] {
            use_device(device);
            Probe::new(Source::Device).check(&mut gpu);
        }
        assert_eq!(2 * counter("hiprtcCompileProgram"), counter("modules"));
    });
}

#[test]
fn with_both_vendors_the_first_device_buffer_decides() {
    emulator::run_on(&[Face::Both], &[""], || {
        let (mut context, mut nvidias) = (null_mut(), 0);
        cu!(cuInit(0));
        cu!(cuDevicePrimaryCtxRetain(&mut context, 0));
        cu!(cuCtxSetCurrent(context));
        cu!(cuMemAlloc_v2(&mut nvidias, 8));
        use_device(0);
        let (amds, pinned) = (Probe::new(Source::Device), Memory::new(Source::Pinned, &[0]).address);

        for [first, second] in [[nvidias, amds.memory.address], [amds.memory.address, nvidias]] {
            let mut gpu = gpu();
            assert_eq!(Vendor::ALL.map(|vendor| gpu.supports(vendor)), [true; 2]);
            let kinds = [pinned, first, pinned].map(|address| kind(&mut gpu, address));
            assert_eq!(kinds, [MemoryKind::Pinned, MemoryKind::Device, MemoryKind::Pinned]);
            let error = gpu.locate(second as *mut u8, 1, None).unwrap_err().to_string();
            assert!(error.contains("ranks of their own"), "{error}");
            assert_eq!(amds.copy(&mut gpu).is_ok(), second == nvidias);
            gpu.finalize();
        }
    });
}
