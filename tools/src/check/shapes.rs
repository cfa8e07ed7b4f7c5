//! The layouts that are sent. Each lists its runs by itself, so that the library is not its own judge.

use std::ops::Range;

use canele::{Layout, Result};

/// The bytes on each side of a message, which nothing may write. It keeps the alignment that allocators give.
pub(super) const GUARD: usize = 256;
/// Every kind of shape can have a multiple of this many bytes, which is also the longest short message.
pub(super) const UNIT: usize = 48;

pub(super) struct Shape {
    pub name: String,
    /// Absent if it is contiguous.
    pub layout: Option<Layout<u8>>,
    /// How many bytes it is spread over.
    pub reach: usize,
    /// In the order in which they travel.
    runs: Vec<Range<usize>>,
}

impl Shape {
    fn new(name: &str, layout: Option<Layout<u8>>, runs: impl IntoIterator<Item = Range<usize>>) -> Self {
        let runs = Vec::from_iter(runs);
        Self { name: name.into(), layout, reach: runs.iter().map(|run| run.end).max().unwrap_or(0), runs }
    }

    pub fn contiguous(len: usize) -> Self {
        Self::new("contiguous", None, std::iter::once(0..len))
    }

    pub fn vector(len: usize, run: usize, stride: usize) -> Result<Self> {
        let runs = (0..len / run).map(|n| n * stride..n * stride + run);
        Ok(Self::new(&format!("runs of {run} B"), Some(Layout::vector(len / run, run, stride)?), runs))
    }

    /// One shape of each kind, of so many `units`.
    pub fn every_kind(units: usize) -> Result<Vec<Self>> {
        let len = units * UNIT;
        let at = |start: usize, len: usize| start..start + len;

        let subarray = Layout::subarray([units + 2, 4, 32], [units, 3, 16], [1, 1, 16])?;
        let rows = (1..=units).flat_map(|plane| (1..4).map(move |row| at((plane * 4 + row) * 32 + 16, 16)));

        let fields = [0..8, 12..15, 17..18];
        let structs = Layout::blocks(fields.clone())?.repeat(len / 12, 24)?;
        let members =
            (0..len / 12).flat_map(|n| fields.clone().map(|field| at(24 * n + field.start, field.len())));

        let transpose = Layout::vector(6, 8, 8 * units)?.repeat(units, 8)?;
        let columns = (0..units).flat_map(|column| (0..6).map(move |row| at(8 * (row * units + column), 8)));

        // Each unit is cut in two at some byte, and its second part comes first.
        let listed = (0..units).flat_map(|n| {
            let (cut, gap) = (1 + scramble(n as u64) as usize % (UNIT - 1), n % 7);
            [at(64 * n + cut + 9, UNIT - cut), at(64 * n + gap, cut)]
        });
        let thirds = [2, 0, 1].map(|n| at(n * (len / 3 + 13), len / 3));

        Ok(vec![
            Self::contiguous(len),
            Self::vector(len, 8, 24)?,
            Self::new("a subarray", Some(subarray), rows),
            Self::new("an array of structs", Some(structs), members),
            Self::new("a transpose", Some(transpose), columns),
            Self::new("an irregular list", Some(Layout::blocks(listed.clone())?), listed),
            Self::new("three long blocks", Some(Layout::blocks(thirds.clone())?), thirds),
        ])
    }

    /// The memory that it needs, with the guards.
    pub fn span(&self) -> usize {
        self.reach + 2 * GUARD
    }

    /// The message that it selects from `memory`.
    pub fn pack(&self, memory: &[u8]) -> Vec<u8> {
        let mut message = Vec::new();
        self.runs.iter().for_each(|run| message.extend_from_slice(&memory[GUARD..][run.clone()]));
        message
    }

    pub fn unpack(&self, mut message: &[u8], memory: &mut [u8]) {
        for run in &self.runs {
            memory[GUARD..][run.clone()]
                .copy_from_slice(message.split_off(..run.len()).expect("it is as long"));
        }
    }
}

/// SplitMix64: bits with no pattern.
pub(super) fn scramble(seed: u64) -> u64 {
    let bits = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
