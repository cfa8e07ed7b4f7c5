//! Memory that knows what it should hold. The tests of faults share this module.

#![allow(dead_code, reason = "each of the two uses a part")]

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use canele::raw::{Address, Buffer};
use canele_datatype::Primitive;
use canele_datatype::model::{Description, Sample};
use fastrand::Rng;

/// The bytes on each side of a buffer, which nothing may write.
const GUARD: usize = 64;
const BYTE: Description = Description::Primitive(Primitive::Byte);

/// What the layout of a message is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Contiguous,
    /// Blocks that are long enough for an iovec.
    Dense,
    /// Blocks that are long enough for a fabric.
    Planes,
    /// Blocks that a kernel moves 16 bytes at a time. For an odd seed they are all alike.
    Words,
    /// Any nest of constructors, which is mostly sparse.
    Random,
}

impl Shape {
    pub const ALL: [Self; 3] = [Self::Contiguous, Self::Dense, Self::Random];

    /// A message of `len` bytes.
    pub fn sample(self, len: usize, seed: u64) -> Arc<Sample> {
        let mut dice = Rng::with_seed(seed);
        Arc::new(match self {
            Self::Contiguous => Sample::new(BYTE, len),
            Self::Random => Sample::of_size(seed, len),
            Self::Dense => blocks(len, Some(&mut dice.fork()), || (dice.i64(700..3000), dice.i64(1..100))),
            Self::Planes => {
                blocks(len, Some(&mut dice.fork()), || (50 * dice.i64(700..3000), dice.i64(1..100)))
            }
            Self::Words if seed % 2 == 1 => blocks(len, None, || (256, 64)),
            Self::Words => {
                blocks(len, Some(&mut dice.fork()), || (16 * dice.i64(4..200), 16 * dice.i64(1..9)))
            }
        })
    }
}

/// `len` bytes in blocks, each with the length and the gap that `draw` gives, in the order that `dice` does.
fn blocks(len: usize, dice: Option<&mut Rng>, mut draw: impl FnMut() -> (i64, i64)) -> Sample {
    let (mut blocks, mut left, mut next) = (vec![], len as i64, 0);
    while left > 0 {
        let (block, gap) = draw();
        blocks.push((block.min(left), next));
        (left, next) = (left - block, next + block + gap);
    }
    dice.into_iter().for_each(|dice| dice.shuffle(&mut blocks));
    let (lens, places) = blocks.into_iter().unzip();
    Sample::new(Description::Hindexed(lens, places, Box::new(BYTE)), 1)
}

/// Bytes that stay in one place, which the CPU need not reach.
pub trait Memory: Send + Sync {
    fn start(&mut self) -> *mut u8;
    fn load(&self) -> Cow<'_, [u8]>;
    /// Replaces all of them.
    fn store(&mut self, bytes: &[u8]);
}

impl Memory for Vec<u8> {
    fn start(&mut self) -> *mut u8 {
        self.as_mut_ptr()
    }

    fn load(&self) -> Cow<'_, [u8]> {
        self.into()
    }

    fn store(&mut self, bytes: &[u8]) {
        self.copy_from_slice(bytes);
    }
}

/// The memory of one message, between guards, filled at random. It must outlive its operation.
pub struct Area {
    sample: Arc<Sample>,
    seed: u64,
    memory: Box<dyn Memory>,
    len: usize,
    base: Address,
}

impl Area {
    pub fn new(sample: Arc<Sample>, seed: u64) -> Self {
        Self::within(sample, seed, |bytes| bytes.to_vec())
    }

    /// In the memory that `make` fills with the bytes that it is given.
    pub fn within<M: Memory + 'static>(
        sample: Arc<Sample>,
        seed: u64,
        make: impl FnOnce(&[u8]) -> M,
    ) -> Self {
        let len = sample.memory_len() + 2 * GUARD;
        let mut memory = Box::new(make(&noise(seed, len)));
        // SAFETY: the memory holds every selected byte, and tests keep it until its operation ends.
        let base = unsafe { Address::new(sample.base(memory.start().wrapping_add(GUARD))) };
        Self { sample, seed, memory, len, base }
    }

    pub fn bytes(len: usize, seed: u64) -> Self {
        Self::new(Shape::Contiguous.sample(len, 0), seed)
    }

    pub fn buffer(&self) -> Buffer<'_> {
        Buffer::new(self.base, self.sample.count, self.sample.datatype.layout())
    }

    /// The address in the middle of its memory.
    pub fn middle(&mut self) -> usize {
        self.memory.start() as usize + self.len / 2
    }

    /// The message that it held at first.
    pub fn message(&self) -> Vec<u8> {
        self.sample.pack(&noise(self.seed, self.len)[GUARD..])
    }

    /// Whether as much of `message` as fits has been stored, and every other byte is as it was.
    pub fn holds(&self, message: &[u8]) -> bool {
        let mut expected = noise(self.seed, self.len).into_owned();
        self.sample.unpack(message, &mut expected[GUARD..]);
        *self.memory.load() == *expected
    }

    /// Whether nothing has changed but the places of a message of `len` bytes.
    pub fn is_intact_beyond(&self, len: usize) -> bool {
        let present = self.sample.pack(&self.memory.load()[GUARD..]);
        self.holds(&present[..len.min(present.len())])
    }

    /// Uses the memory again, as a program may once its operation is done. Returns what it held.
    pub fn reuse(&mut self) -> Self {
        let copy = Self::within(self.sample.clone(), self.seed, |_| self.memory.load().into_owned());
        self.memory.store(&noise(!self.seed, self.len));
        copy
    }

    pub fn is_as_reuse_left_it(&self) -> bool {
        self.memory.load() == noise(!self.seed, self.len)
    }
}

/// Short noise is cut from a stock, which is much quicker than to make it.
fn noise(seed: u64, len: usize) -> Cow<'static, [u8]> {
    const LONGEST_CUT: usize = 2 << 20;
    static STOCK: LazyLock<Vec<u8>> = LazyLock::new(|| fresh_noise(0, 2 * LONGEST_CUT));
    if len > LONGEST_CUT {
        return fresh_noise(seed, len).into();
    }
    STOCK[Rng::with_seed(seed).usize(..LONGEST_CUT)..][..len].into()
}

fn fresh_noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
