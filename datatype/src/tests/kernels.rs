//! The families of layout that have loops of their own, at every size where a loop changes.

use fastrand::Rng;

use super::packing::check;
use super::{byte, double};
use crate::model::{Description, Sample};
use crate::{Cursor, Datatype, Primitive};

fn bytes() -> Box<Description> {
    Box::new(Description::Primitive(Primitive::Byte))
}

fn spaced(element: Description, extent: i64, count: usize) -> Sample {
    Sample::new(Description::Resized(Box::new(element), 0, extent), count)
}

#[test]
fn strided_blocks_of_every_length() {
    let rng = &mut Rng::with_seed(1);
    for len in (1..=270).chain([1023, 2047, 2048, 5000]) {
        for stride in [len + 1, 2 * len, 3 * len, -len - 3, 8192] {
            let count = rng.i64(2..=(4000 / len).clamp(3, if stride == 8192 { 5 } else { 600 }));
            check(&Sample::new(Description::Hvector(count, len, stride, bytes()), 1), rng);
        }
    }
}

#[test]
fn transposes_of_every_cell_size() {
    let rng = &mut Rng::with_seed(2);
    for cell in [1, 2, 3, 4, 8, 12, 16, 24, 32] {
        for _ in 0..20 {
            let (rows, columns) = (rng.i64(2..12 + 128 / cell), rng.i64(2..12 + 128 / cell));
            let spacing = [cell, cell, cell, -cell, 2 * cell][rng.usize(..5)];
            let pitch = (columns * spacing + rng.i64(0..3) * spacing.signum()) * [1, 1, -1][rng.usize(..3)];
            check(&spaced(Description::Hvector(rows, cell, pitch, bytes()), spacing, columns as usize), rng);
        }
    }
}

/// Runs of up to `longest` units, with gaps of up to `widest`, and the offset just past them.
fn list(rng: &mut Rng, runs: usize, unit: i64, longest: i64, widest: i64) -> (Description, i64) {
    let (mut lens, mut places, mut end) = (Vec::new(), Vec::new(), 0);
    for _ in 0..runs {
        let (place, len) = (end + unit * rng.i64(1..=widest), unit * rng.i64(1..=longest));
        places.push(place);
        lens.push(len);
        end = place + len;
    }
    (Description::Hindexed(lens, places, bytes()), end)
}

#[test]
fn arrays_of_small_records() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..400 {
        let (runs, unit) = ([2, 2, 3, 4, 7, 29][rng.usize(..6)], [1, 4][rng.usize(..2)]);
        let (record, end) = list(rng, runs, unit, 3, 2);
        check(&spaced(record, end + rng.i64(-1..3) * unit, rng.usize(1..400)), rng);
    }
}

#[test]
fn long_lists_of_uneven_blocks() {
    let rng = &mut Rng::with_seed(4);
    for (unit, longest) in [(1, 3), (4, 3), (1, 20), (8, 8), (1, 140), (1, 3000)] {
        for widest in [1, 30, 3000] {
            let runs = (20_000 / (unit * longest)).clamp(40, 1500) as usize / if widest > 30 { 4 } else { 1 };
            check(&Sample::new(list(rng, runs, unit, longest, widest).0, rng.usize(1..3)), rng);
        }
    }
}

#[test]
fn records_nest_deeper_than_the_walk_recurses() {
    let column = Description::Hvector(20, 3, 5, bytes());
    let nest = (1..40).fold(column.clone(), |inner, depth| {
        Description::Structure(vec![1, 1], vec![0, 101 * depth], vec![inner, column.clone()])
    });
    for seed in 0..20 {
        check(&Sample::new(nest.clone(), 2), &mut Rng::with_seed(seed));
    }
}

#[test]
fn a_list_may_reach_further_than_32_bits() {
    let places: Vec<i64> = (0..20).map(|index| (index << 28) + index * index).collect();
    let datatype = Datatype::hindexed_block(1, &places, &byte()).unwrap();
    let mut memory = memmap2::MmapOptions::new().len(20 << 28).no_reserve_swap().map_anon().unwrap();
    let (sent, mut packed): (Vec<u8>, _) = ((1..=20).collect(), [0; 20]);
    // SAFETY: `memory` holds every selected byte.
    let cursor = unsafe { Cursor::new(datatype.layout(), memory.as_mut_ptr(), 1) };
    cursor.clone().unpack_from(&sent);
    cursor.clone().pack_into(&mut packed);
    assert_eq!(places.iter().map(|&place| memory[place as usize]).collect::<Vec<_>>(), sent);
    assert_eq!(packed[..], sent);
}

#[test]
fn the_grain_of_a_transpose_is_whole_columns() {
    let grain = |side: i64| {
        let column = Datatype::resized(&Datatype::vector(side, 1, side, &double()).unwrap(), 0, 8).unwrap();
        // SAFETY: the cursor touches no memory.
        unsafe { Cursor::new(column.layout(), std::ptr::null_mut(), side as usize) }.grain()
    };
    assert_eq!(grain(100), 16 * 800);
    assert_eq!(grain(2000), 4 * 16_000);
    assert_eq!(grain(10_000), 1, "a column is longer than any grain");
}
