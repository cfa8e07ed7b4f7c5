//! Whatever the layout, the memory and the cuts, the bytes are the model's.

use canele_base::MemoryKind;
use canele_datatype::Datatype;
use canele_datatype::model::Sample;
use canele_gpu::{Direction, Gpu};
use fastrand::Rng;

use crate::emulator::{self, counter, reset_counters};
use crate::program::{Memory, Source, use_device};
use crate::traffic::{byte, cuts, fetch, gpu, gpu_with, noise, on_device, on_host, ring, transfer, wait};

/// Packs a sample through `host`, and unpacks other bytes over it. What it does not select must not change.
fn round_trip(gpu: &mut Gpu, rng: &mut Rng, sample: &Sample, source: Source, host: &mut [u8]) {
    let (size, mut expected) = (sample.size(), noise(rng.u64(..), sample.memory_len()));
    let memory = Memory::new(source, &expected);
    let buffer = on_device(gpu, sample.base(memory.start()), sample.count, &sample.datatype).unwrap();
    assert_eq!((buffer.kind(), buffer.len()), (source.kind(), size), "{sample:?}");

    let (host, guard) = host[..size + 32].split_at_mut(size);
    guard.fill(0xee);
    transfer(gpu, Direction::ToHost, &buffer, host, cuts(rng, size)).unwrap();
    assert!(host == sample.pack(&expected) && guard == [0xee; 32], "packing {sample:?} in {source:?}");

    if !sample.overlaps() {
        rng.fill(host);
        transfer(gpu, Direction::FromHost, &buffer, host, cuts(rng, size)).unwrap();
        sample.unpack(host, &mut expected);
    }
    assert!(memory.read() == expected, "unpacking {sample:?} in {source:?}");
}

#[test]
fn random_layouts_cut_anywhere_match_the_model() {
    emulator::run_on_each_schedule(|| {
        use_device(0);
        let (mut gpu, mut rng) = (gpu(), Rng::with_seed(1));
        let hosts = [ring(&mut gpu, 1 << 20), &mut vec![0; 1 << 20]];
        for sample in (0..400).map(Sample::any).filter(|sample| sample.size() > 0) {
            let (source, misalignment) = (rng.choice(Source::ON_DEVICE).unwrap(), rng.choice([0, 0, 1, 4]));
            let host = &mut hosts[rng.usize(..2)][misalignment.unwrap()..];
            round_trip(&mut gpu, &mut rng, &sample, source, host);
        }
        for way in ["launches.canele_move", "launches.canele_move_many", "cuMemcpyAsync"] {
            assert!(counter(way) > 100, "{way}");
        }
        assert_eq!((counter("copies.pageable"), counter("registrations")), (0, 2));
    });
}

#[test]
fn messages_longer_than_the_pool_pass_through_it() {
    emulator::run_on_each_schedule(|| {
        use_device(0);
        let (mut gpu, mut rng) = (gpu_with(&[("CANELE_GPU_POOL_CHUNKS", "2")]), Rng::with_seed(2));
        let chunk = 256 << 10;
        for (seed, size) in (0..).zip([chunk - 1, chunk, chunk + 1, 2 * chunk + 1, 5 * chunk + 3]) {
            let source = Source::ON_DEVICE[seed as usize % 4];
            round_trip(&mut gpu, &mut rng, &Sample::of_size(seed, size), source, &mut vec![0; size + 32]);
        }
    });
}

#[test]
fn a_buffer_may_cross_the_segments_of_mapped_memory() {
    emulator::run(|| {
        use_device(0);
        let (mut gpu, bytes) = (gpu(), noise(1, 5 << 20));
        let start = Memory::new(Source::Mapped, &bytes).start();
        assert!(fetch(&mut gpu, start.wrapping_add(3), bytes.len() - 3, &byte()).unwrap() == bytes[3..]);

        let column = Datatype::vector(5 << 10, 1, 1 << 10, &byte()).unwrap();
        let expected: Vec<_> = bytes.iter().copied().step_by(1 << 10).collect();
        assert!(fetch(&mut gpu, start, 1, &column).unwrap() == expected);
    });
}

#[test]
fn one_buffer_may_mix_every_kind_of_memory_on_two_devices() {
    emulator::run_on_each_schedule(|| {
        let (mut gpu, mut rng) = (gpu(), Rng::with_seed(3));
        let hosts = [ring(&mut gpu, 8 << 20), &mut vec![0; 8 << 20]];
        for round in 0..60 {
            let mut sources = vec![Source::Device, Source::Heap];
            let others = [Source::Heap, Source::Pinned, Source::Device, Source::Managed, Source::Pool];
            sources.extend((0..rng.usize(..4)).map(|_| rng.choice(others).unwrap()));
            rng.shuffle(&mut sources);

            let (mut fields, mut places, mut types) = (Vec::new(), Vec::new(), Vec::new());
            for source in sources {
                use_device(rng.i32(0..2));
                let sample = Sample::of_size(rng.u64(..), rng.usize(1..3000));
                let bytes = noise(rng.u64(..), sample.memory_len());
                let memory = Memory::new(source, &bytes);
                places.push(sample.base(memory.start()) as i64);
                types.push(Datatype::contiguous(sample.count as i64, &sample.datatype).unwrap());
                fields.push((sample, memory, bytes));
            }
            // Addresses are absolute, or measured from the first field.
            let base = if rng.bool() { 0 } else { places[0] };
            places.iter_mut().for_each(|place| *place -= base);
            let datatype = Datatype::structure(&vec![1; places.len()], &places, &types).unwrap();
            let buffer = on_device(&mut gpu, base as *mut u8, 1, &datatype).unwrap();
            assert_eq!(buffer.kind(), MemoryKind::Mixed);

            let host = &mut hosts[round % 2][..buffer.len()];
            transfer(&mut gpu, Direction::ToHost, &buffer, host, cuts(&mut rng, buffer.len())).unwrap();
            let packed: Vec<_> = fields.iter().flat_map(|(sample, _, bytes)| sample.pack(bytes)).collect();
            assert!(*host == packed, "packing in round {round}");

            rng.fill(host);
            transfer(&mut gpu, Direction::FromHost, &buffer, host, cuts(&mut rng, buffer.len())).unwrap();
            let mut rest = &host[..];
            for (sample, memory, mut bytes) in fields {
                sample.unpack(rest.split_off(..sample.size()).unwrap(), &mut bytes);
                assert!(memory.read() == bytes, "unpacking in round {round}");
            }
        }
    });
}

#[test]
fn more_transfers_than_there_are_events_all_end() {
    emulator::run_on_each_schedule(|| {
        use_device(0);
        let (mut gpu, bytes) = (gpu(), noise(1, 500));
        let host = ring(&mut gpu, 500);
        let buffer = on_device(&mut gpu, Memory::new(Source::Device, &bytes).start(), 500, &byte()).unwrap();
        // SAFETY: each byte is within `host`, which is not read until every ticket is retired.
        let start =
            |at| unsafe { gpu.start(Direction::ToHost, &buffer, at as u64, on_host(&raw mut host[at], 1)) };
        let tickets: Vec<_> = (0..500).map(start).collect();
        // The last one is queued behind all the others, and is the only one that is polled.
        tickets.into_iter().rev().for_each(|ticket| wait(&mut gpu, ticket.unwrap()).unwrap());
        assert_eq!(*host, bytes);
    });
}

/// A list of `count` single bytes that is no grid, and where those bytes are.
fn list(seed: u64, count: usize) -> (Datatype, Vec<i64>) {
    let mut rng = Rng::with_seed(seed);
    let places: Vec<_> = (0..count as i64).map(|index| 4 * index + rng.i64(0..3)).collect();
    (Datatype::hindexed_block(1, &places, &byte()).unwrap(), places)
}

#[test]
fn a_table_is_uploaded_once_and_its_room_is_used_again() {
    emulator::run(|| {
        use_device(0);
        let (mut gpu, bytes) = (gpu(), noise(1, 400_000));
        let memory = Memory::new(Source::Device, &bytes);
        let mut check = |(datatype, places): &(Datatype, Vec<i64>)| {
            let packed = fetch(&mut gpu, memory.start(), 1, datatype).unwrap();
            assert!(packed.into_iter().eq(places.iter().map(|&place| bytes[place as usize])));
        };
        let kept = list(0, 100_000);
        check(&kept);

        reset_counters();
        (1..30).for_each(|seed| check(&list(seed, 20_000)));
        assert_eq!((counter("allocations"), counter("cuMemFree")), (0, 0));

        reset_counters();
        check(&kept);
        assert_eq!((counter("copies"), counter("launches")), (0, 1));
    });
}
