//! Packing, unpacking and listing, against the model.

use std::ops::Range;

use fastrand::Rng;
use proptest::prelude::*;

use super::guarded::Guarded;
use super::seeded;
use crate::copy::Kernels;
use crate::model::Sample;
use crate::{Cursor, Packer, Stores};

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn random_types_pack_as_the_model_does(seed: u64) {
        check(&Sample::any(seed), &mut Rng::with_seed(seed));
    }

    #[test]
    fn listed_blocks_are_the_models_runs(seed: u64, max_blocks in 1..40usize, max_bytes in 1..5000usize) {
        let sample = Sample::any(seed);
        // SAFETY: listing blocks touches no memory.
        let mut cursor = unsafe { Cursor::new(sample.datatype.layout(), sample.base(std::ptr::null_mut()), sample.count) };
        let mut runs = std::collections::VecDeque::from(sample.runs.clone());
        while !runs.is_empty() {
            let (mut expected, mut room) = (Vec::new(), max_bytes);
            while let Some(run) = runs.front_mut().filter(|_| room > 0 && expected.len() < max_blocks) {
                let len = run.len().min(room);
                expected.push((run.start, len));
                (run.start, room) = (run.start + len, room - len);
                if run.start == run.end {
                    runs.pop_front();
                }
            }
            let mut listed = Vec::new();
            let bytes = cursor.blocks(max_blocks, max_bytes, |address, len| listed.push((address.addr(), len)));
            prop_assert_eq!((listed, bytes), (expected, max_bytes - room), "{:?}", sample);
        }
        prop_assert_eq!(cursor.remaining(), 0);
    }

    #[test]
    fn a_layout_ascends_if_its_listed_blocks_do(seed: u64) {
        let sample = Sample::any(seed);
        let (layout, mut runs) = (sample.datatype.layout(), Vec::new());
        let bytes = layout.list(0..layout.size(), usize::MAX, |offset, len| runs.push(offset..offset + len as isize));
        prop_assert_eq!(bytes, layout.size());
        prop_assert_eq!(layout.ascends(), runs.is_sorted_by(|a, b| a.end <= b.start), "{:?}", sample);
    }
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Slices that cover `len` bytes, cut anywhere and shuffled.
fn slices(rng: &mut Rng, len: usize) -> Vec<Range<usize>> {
    let mut cuts: Vec<usize> = (0..rng.u32(..6)).map(|_| rng.usize(..=len)).collect();
    if let Some(&cut) = cuts.first() {
        cuts.push(len.min(cut + rng.usize(..100)));
    }
    cuts.extend([0, len]);
    cuts.sort();
    let mut slices: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    rng.shuffle(&mut slices);
    slices
}

/// Checks each form of the kernels that this processor can run, and the streamer.
pub fn check(sample: &Sample, rng: &mut Rng) {
    Kernels::available().for_each(|kernels| check_with(kernels, sample, rng));
    Stores::ALL.into_iter().for_each(|stores| check_stores(stores, sample, rng));
}

fn check_stores(stores: Stores, sample: &Sample, rng: &mut Rng) {
    let contents = noise(rng, sample.memory_len());
    let (packed, mut memory) = (sample.pack(&contents), Guarded::new(&contents, rng.bool()));
    memory.protect_gaps(&sample.runs);
    // SAFETY: `memory` holds every selected byte.
    let mut cursor =
        unsafe { Cursor::new(sample.datatype.layout(), sample.base(memory.start()), sample.count) };
    let mut packer = Packer::default();
    for slice in slices(rng, packed.len()) {
        let mut buffer = Guarded::new(&noise(rng, slice.len()), rng.bool());
        let max = if slice.end == packed.len() { usize::MAX } else { slice.len() };
        cursor.seek(slice.start);
        // SAFETY: the buffer is as long as the slice.
        assert_eq!(unsafe { packer.pack(stores, &mut cursor, buffer.start(), max) }, slice.len());
        assert_eq!(cursor.position(), slice.end);
        assert!(*buffer.bytes() == packed[slice.clone()], "{stores:?} stores of {slice:?} of {sample:?}");
    }
}

/// Packs and unpacks in slices, with guard pages in the gaps and hard against each buffer.
fn check_with(kernels: &'static Kernels, sample: &Sample, rng: &mut Rng) {
    let before = noise(rng, sample.memory_len());
    let (packed, incoming) = (sample.pack(&before), noise(rng, sample.size()));
    let mut memory = Guarded::new(&before, rng.bool());
    memory.protect_gaps(&sample.runs);
    // SAFETY: `memory` holds every selected byte.
    let mut cursor =
        unsafe { Cursor::new(sample.datatype.layout(), sample.base(memory.start()), sample.count) };
    assert_eq!(cursor.len(), packed.len());
    assert!((1..=64 << 10).contains(&cursor.grain()));

    for slice in slices(rng, packed.len()) {
        let mut buffer = Guarded::new(&incoming[slice.clone()], rng.bool());
        cursor.seek(slice.start);
        // SAFETY: the buffer is as long as the slice.
        assert_eq!(unsafe { cursor.copy::<true>(kernels, buffer.start(), slice.len()) }, slice.len());
        assert_eq!(cursor.position(), slice.end);
        assert!(*buffer.bytes() == packed[slice.clone()], "packing {slice:?} of {sample:?}");
    }
    if sample.overlaps() {
        return;
    }
    // The bytes from `received` on must stay as they were, like those in the gaps.
    let received = if rng.bool() { packed.len() } else { rng.usize(..=packed.len()) };
    for slice in slices(rng, received) {
        let mut buffer = Guarded::new(&incoming[slice.clone()], rng.bool());
        cursor.seek(slice.start);
        // SAFETY: the buffer is as long as the slice.
        assert_eq!(unsafe { cursor.copy::<false>(kernels, buffer.start(), slice.len()) }, slice.len());
        assert!(*buffer.bytes() == incoming[slice]);
    }
    let mut expected = before;
    sample.unpack(&incoming[..received], &mut expected);
    assert!(*memory.bytes() == expected, "unpacking {received} bytes of {sample:?}");
}
