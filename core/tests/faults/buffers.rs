//! Draws the sizes, layouts and places of buffers.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use canele_datatype::model::Sample;
use fastrand::Rng;
use parking_lot::Mutex;

use crate::areas::{Area, Shape};
use crate::device::Allocation;

/// The lengths at which some link or setting changes protocol, packet, slice, chunk or block.
const THRESHOLDS: [usize; 14] =
    [1, 32, 48, 100, 512, 1024, 4096, 8 << 10, 16 << 10, 20_000, 32 << 10, 64 << 10, 256 << 10, 1 << 20];
/// Longer messages have no short blocks in most runs, since those take long to model and to emulate.
const SHORT: usize = 1025;
/// And these in none.
const LONG: usize = 70_000;

/// An area that says where it is.
pub struct Placed {
    pub area: Area,
    pub is_on_device: bool,
}

pub struct Buffers {
    dice: Rng,
    /// How many of the thresholds this run's messages reach.
    reach: usize,
    /// How many buffers in 4 are on a device.
    on_devices: u8,
    /// Whether messages that are not short have blocks and lengths of any bytes.
    is_fine: bool,
}

impl Buffers {
    pub fn new(mut dice: Rng, has_devices: bool) -> Self {
        let reach = match dice.u8(..100) {
            0..20 => 6,
            20..62 => 10,
            62..94 => 12,
            94..99 => 13,
            _ => 14,
        };
        let on_devices = if has_devices { dice.u8(1..=4) } else { 0 };
        Self { reach, on_devices, is_fine: dice.u8(..if has_devices { 16 } else { 4 }) == 0, dice }
    }

    /// The least change to a length that leaves it quick to move.
    fn grain(&self, len: usize) -> usize {
        if len <= SHORT || self.is_fine || self.on_devices == 0 { 1 } else { 16 }
    }

    /// A threshold, or a little more or less.
    pub fn len(&mut self) -> usize {
        let least = if self.dice.u8(..4) == 0 { self.reach - 2 } else { 0 };
        let threshold = THRESHOLDS[self.dice.usize(least..self.reach)];
        threshold + self.grain(threshold) * self.dice.usize(..3) - self.grain(threshold)
    }

    /// For a reduction among `size` ranks: at times one that is just long enough to be done on a device.
    pub fn len_to_reduce(&mut self, size: u32) -> usize {
        let is_long = self.on_devices > 2 && size <= 3 && self.dice.u8(..3) == 0;
        if is_long { size as usize * (64 << 10) + 16 } else { self.len() }
    }

    /// Room for a message of `len` bytes: mostly just enough, and at times a little less or any other.
    pub fn room(&mut self, len: usize) -> usize {
        match self.dice.u8(..12) {
            0 => len.saturating_sub(self.grain(len)),
            1 => len + self.grain(len),
            2 => self.len(),
            _ => len,
        }
    }

    pub fn any(&mut self, len: usize) -> Placed {
        use Shape::*;
        let is_on_device = self.dice.u8(..4) < self.on_devices;
        let shapes = match len {
            _ if len <= SHORT || (self.is_fine && len <= LONG) => [Dense, Random, Random],
            _ if is_on_device => [Contiguous, Words, Words],
            ..=LONG => [Dense, Dense, Words],
            _ => [Dense, Planes, Words],
        };
        let shape = if self.dice.u8(..3) == 0 { Contiguous } else { self.dice.choice(shapes).unwrap() };
        let variants = match shape {
            Random => 4,
            Words => 2,
            _ => 1,
        };
        let (sample, seed) = (sample(shape, len, self.dice.u64(..variants)), self.dice.u64(..));
        let area =
            if is_on_device { Area::within(sample, seed, Allocation::of) } else { Area::new(sample, seed) };
        Placed { area, is_on_device }
    }

    pub fn on_host(&mut self, len: usize) -> Placed {
        Placed { area: Area::new(sample(Shape::Contiguous, len, 0), self.dice.u64(..)), is_on_device: false }
    }
}

/// All runs share the samples, which take longer to make than to send.
fn sample(shape: Shape, len: usize, variant: u64) -> Arc<Sample> {
    type Samples = HashMap<(Shape, usize, u64), Arc<Sample>>;
    static SAMPLES: LazyLock<Mutex<Samples>> = LazyLock::new(Mutex::default);
    let make = || shape.sample(len, (len as u64) << 8 | variant);
    SAMPLES.lock().entry((shape, len, variant)).or_insert_with(make).clone()
}
