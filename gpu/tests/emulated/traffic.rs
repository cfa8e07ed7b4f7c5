//! What the engine does with the crate: moves whole buffers, in ranges that it cuts as it likes.

use std::ops::Range;
use std::task::Poll;

use canele_base::{Backing, Region, Result, Settings};
use canele_datatype::{Datatype, Primitive};
use canele_gpu::{DeviceBuffer, Direction, Gpu, Location, Ticket};
use fastrand::Rng;

use crate::program::{Memory, Source};

pub fn gpu() -> Gpu {
    gpu_with(&[])
}

pub fn gpu_with(variables: &[(&str, &str)]) -> Gpu {
    let inherited: Vec<_> = std::env::vars().collect();
    let inherited = inherited.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let gpu = Gpu::new(&Settings::parse(inherited.chain(variables.iter().copied())).unwrap().0);
    assert!(gpu.is_on());
    gpu
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn byte() -> Datatype {
    Datatype::primitive(Primitive::Byte)
}

/// Host memory that `gpu` may pin, like a link's buffers.
pub fn ring(gpu: &mut Gpu, len: usize) -> &'static mut [u8] {
    let ring = Box::leak(Box::new(memmap2::MmapMut::map_anon(len).unwrap()));
    // SAFETY: it is never unmapped.
    unsafe { gpu.pin(ring.as_mut_ptr(), len) };
    ring
}

/// Locates a buffer that must have bytes on a device.
pub fn on_device(gpu: &mut Gpu, base: *mut u8, count: usize, datatype: &Datatype) -> Result<DeviceBuffer> {
    match gpu.locate(base, count, Some(datatype.layout()))? {
        Location::Device(buffer) => Ok(buffer),
        Location::Host(kind) => panic!("the buffer was taken for {kind} memory"),
    }
}

/// Up to 8 ranges that cover `len` bytes, in no order. Their ends are multiples of a random power of two.
pub fn cuts(rng: &mut Rng, len: usize) -> Vec<Range<usize>> {
    let mask = usize::MAX << rng.u32(..6);
    let mut ends: Vec<_> = (0..rng.usize(..8)).map(|_| rng.usize(..=len) & mask).chain([0, len]).collect();
    ends.sort_unstable();
    let mut ranges: Vec<_> = ends.windows(2).map(|pair| pair[0]..pair[1]).collect();
    rng.shuffle(&mut ranges);
    ranges
}

pub fn on_host(start: *mut u8, len: usize) -> Region {
    Region { address: start.expose_provenance(), len, backing: Backing::Host }
}

pub fn wait(gpu: &mut Gpu, ticket: Ticket) -> Result<()> {
    loop {
        if let Poll::Ready(outcome) = gpu.poll(ticket) {
            return outcome;
        }
    }
}

/// Moves `ranges` of a buffer, all at once, to or from the same ranges of `host`.
pub fn transfer(
    gpu: &mut Gpu,
    direction: Direction,
    buffer: &DeviceBuffer,
    host: &mut [u8],
    ranges: impl IntoIterator<Item = Range<usize>>,
) -> Result<()> {
    assert!(buffer.len() <= host.len());
    let host = host.as_mut_ptr();
    let start = |range: Range<usize>| {
        // SAFETY: `start` keeps the range within the buffer's length, and each ticket is retired below.
        unsafe {
            gpu.start(direction, buffer, range.start as u64, on_host(host.add(range.start), range.len()))
        }
    };
    let tickets: Vec<_> = ranges.into_iter().map(start).collect();
    tickets.into_iter().map(|ticket| wait(gpu, ticket?)).fold(Ok(()), Result::and)
}

/// The packed bytes of a buffer.
pub fn fetch(gpu: &mut Gpu, base: *mut u8, count: usize, datatype: &Datatype) -> Result<Vec<u8>> {
    let buffer = on_device(gpu, base, count, datatype)?;
    let mut packed = vec![0; buffer.len()];
    transfer(gpu, Direction::ToHost, &buffer, &mut packed, Some(0..buffer.len())).map(|()| packed)
}

/// New memory of the current context, to be read by a copy and by each kernel.
pub struct Probe {
    pub memory: Memory,
    bytes: Vec<u8>,
}

impl Probe {
    pub fn new(source: Source) -> Self {
        let bytes = noise(source as u64, 100);
        Self { memory: Memory::new(source, &bytes), bytes }
    }

    pub fn copy(&self, gpu: &mut Gpu) -> Result<()> {
        assert_eq!(fetch(gpu, self.memory.start(), 100, &byte())?, self.bytes);
        Ok(())
    }

    pub fn pack(&self, gpu: &mut Gpu) -> Result<()> {
        for places in [[0, 10, 20, 30], [7, 90, 3, 41]] {
            let datatype = Datatype::hindexed_block(1, &places, &byte()).unwrap();
            let expected = places.map(|place| self.bytes[place as usize]);
            assert_eq!(fetch(gpu, self.memory.start(), 1, &datatype)?, expected);
        }
        Ok(())
    }

    pub fn check(&self, gpu: &mut Gpu) {
        self.copy(gpu).and_then(|()| self.pack(gpu)).unwrap();
    }
}
