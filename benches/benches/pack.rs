//! Packing and unpacking: on one core, and from core to core through a ring, as a shared-memory link does.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use canele_datatype::{Cursor, Datatype, Order, Primitive, TypeError};
use criterion::{Criterion, SamplingMode, Throughput};
use crossbeam_utils::CachePadded;
use memmap2::MmapMut;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for case in cases().expect("the layouts are valid") {
        let mut group = criterion.benchmark_group(case.name);
        group
            .throughput(Throughput::Bytes(case.size() as u64))
            .sampling_mode(SamplingMode::Flat)
            .sample_size(20);
        group
            .warm_up_time(Duration::from_millis(50))
            .measurement_time(Duration::from_millis(200))
            .nresamples(2000);
        let (mut one, mut other, mut slot) = (End::new(&case), End::new(&case), buffer(SLOT));
        group.bench_function("pack", |bencher| bencher.iter(|| one.pack(&mut slot)));
        group.bench_function("unpack", |bencher| bencher.iter(|| one.unpack(&slot)));
        if std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            group.bench_function("ring", |bencher| {
                bencher.iter_custom(|trips| echo(&mut one, &mut other, trips) / 2)
            });
        }
    }
}

/// The size of a slice where the grain asks for no more, and the room for one where it does.
const SLICE: usize = 16 << 10;
const SLOT: usize = 64 << 10;
const SLOTS: usize = 4;

struct Case {
    name: &'static str,
    datatype: Datatype,
    count: usize,
}

impl Case {
    fn size(&self) -> usize {
        self.datatype.size() * self.count
    }
}

fn cases() -> Result<Vec<Case>, TypeError> {
    let (byte, double) = (Datatype::primitive(Primitive::Byte), Datatype::primitive(Primitive::F64));
    let vector = |count, len, stride| Datatype::hvector(count, len, stride, &byte);
    let face = |part: [i64; 3]| Datatype::subarray(&[100; 3], &part, &[2; 3], Order::C, &double);
    let record = |lens: &[i64], at: &[i64], extent| {
        Datatype::resized(&Datatype::hindexed(lens, at, &byte)?, 0, extent)
    };
    let column = |side, cell| Datatype::resized(&vector(side, cell, side * cell)?, 0, cell);
    // Blocks of 1 to `longest` units, with uneven gaps.
    let list = |count, unit: i64, longest| {
        let (mut rng, mut end) = (fastrand::Rng::with_seed(1), 0);
        let (lens, places): (Vec<i64>, Vec<i64>) = (0..count)
            .map(|_| {
                let (len, place) = (unit * rng.i64(1..=longest), end);
                end += len + unit * rng.i64(1..=12);
                (len, place)
            })
            .unzip();
        Datatype::hindexed(&lens, &places, &byte)
    };
    let case = |name, datatype, count| Case { name, datatype, count };
    Ok(vec![
        case("contiguous-1MiB", byte.clone(), 1 << 20),
        case("small-vector", vector(4, 8, 64)?, 1),
        case("one-record", record(&[24, 4, 1], &[0, 48, 56], 64)?, 1),
        case("small-records", record(&[24, 4, 1], &[0, 48, 56], 64)?, 35),
        case("small-list", list(128, 4, 3)?, 1),
        case("column", vector(128, 8, 1040)?, 1),
        case("every-other", vector(262_144, 4, 8)?, 1),
        case("every-third-byte", vector(262_144, 1, 3)?, 1),
        case("blocks-24B", vector(16_384, 24, 56)?, 1),
        case("blocks-200B", vector(4096, 200, 520)?, 1),
        case("blocks-16KiB", vector(128, 16 << 10, 20 << 10)?, 1),
        case("face-x", face([96, 96, 2])?, 1),
        case("face-y", face([96, 2, 96])?, 1),
        case("particles", record(&[24, 4, 1], &[0, 48, 56], 64)?, 16_384),
        case("mesh", list(16_384, 4, 3)?, 1),
        case("list-to-400B", list(4096, 8, 50)?, 1),
        case("transpose-1B", column(1000, 1)?, 1000),
        case("transpose-4B", column(512, 4)?, 512),
        case("transpose-8B", column(350, 8)?, 350),
        case("transpose-16B", column(256, 16)?, 256),
        case("transpose-16B-odd", column(283, 16)?, 283),
        case("transpose-24B", column(200, 24)?, 200),
    ])
}

/// Whole pages, each with memory of its own behind it.
fn buffer(len: usize) -> MmapMut {
    let mut buffer = MmapMut::map_anon(len).expect("there is memory");
    buffer.fill(1);
    buffer
}

/// A message in memory.
struct End<'a> {
    case: &'a Case,
    memory: MmapMut,
    slice: usize,
}

impl<'a> End<'a> {
    fn new(case: &'a Case) -> Self {
        let span = case.datatype.layout().span(case.count).expect("the message fits");
        assert!(span.start >= 0);
        let mut end = Self { case, memory: buffer(span.end as usize), slice: 0 };
        let grain = end.cursor().grain();
        end.slice = grain.max(SLICE - SLICE % grain);
        end
    }

    fn cursor(&mut self) -> Cursor<'_> {
        // SAFETY: the memory covers the message's span, and the cursor borrows it.
        unsafe {
            Cursor::new(black_box(self.case.datatype.layout()), self.memory.as_mut_ptr(), self.case.count)
        }
    }

    fn pack(&mut self, slot: &mut [u8]) {
        let (slot, mut cursor) = (&mut slot[..self.slice], self.cursor());
        while cursor.pack_into(slot) > 0 {}
    }

    fn unpack(&mut self, slot: &[u8]) {
        let (slot, mut cursor) = (&slot[..self.slice], self.cursor());
        while cursor.unpack_from(slot) > 0 {}
    }

    fn send(&mut self, ring: &Ring, position: &mut usize) {
        let (slice, mut cursor) = (self.slice, self.cursor());
        while cursor.remaining() > 0 {
            while *position - ring.read.load(Ordering::Acquire) == SLOTS {
                spin_loop();
            }
            // SAFETY: the reader has left this slot, and comes back only after the store below.
            unsafe { cursor.pack(ring.slot(*position), slice) };
            *position += 1;
            ring.written.store(*position, Ordering::Release);
        }
    }

    fn receive(&mut self, ring: &Ring, position: &mut usize) {
        let (slice, mut cursor) = (self.slice, self.cursor());
        while cursor.remaining() > 0 {
            while ring.written.load(Ordering::Acquire) == *position {
                spin_loop();
            }
            // SAFETY: the writer has filled this slot, and comes back only after the store below.
            unsafe { cursor.unpack(ring.slot(*position), slice) };
            *position += 1;
            ring.read.store(*position, Ordering::Release);
        }
    }
}

/// Slots from one thread to another.
struct Ring {
    slots: memmap2::MmapRaw,
    written: CachePadded<AtomicUsize>,
    read: CachePadded<AtomicUsize>,
}

impl Ring {
    fn new() -> Self {
        Self { slots: buffer(SLOTS * SLOT).into(), written: Default::default(), read: Default::default() }
    }

    fn slot(&self, position: usize) -> *mut u8 {
        self.slots.as_mut_ptr().wrapping_add(position % SLOTS * SLOT)
    }
}

/// The time for the message to go to another thread and come back, so many times.
fn echo(near: &mut End<'_>, far: &mut End<'_>, trips: u64) -> Duration {
    let (out, back) = (Ring::new(), Ring::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut read, mut written) = (0, 0);
            for _ in 0..=trips {
                far.receive(&out, &mut read);
                far.send(&back, &mut written);
            }
        });
        let (mut read, mut written) = (0, 0);
        let mut trip = || {
            near.send(&out, &mut written);
            near.receive(&back, &mut read);
        };
        // The first trip waits for the thread to start.
        trip();
        let start = Instant::now();
        (0..trips).for_each(|_| trip());
        start.elapsed()
    })
}
