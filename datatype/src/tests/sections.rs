//! A datatype over an array section selects what it would in a contiguous copy of the section.

use proptest::prelude::*;

use super::{double, int, seeded};
use crate::model::Sample;
use crate::{Datatype, Layout, Node, Section};

/// Where each byte of one element lies.
fn bytes(layout: &Layout) -> Vec<isize> {
    let mut found = Vec::new();
    if layout.size() > 0 {
        crate::runs::each(layout.node(), |at, len| {
            found.extend((0..len as isize).map(|i| layout.offset() + at + i))
        });
    }
    found
}

/// A random shape of at least `len` bytes, and where each of its bytes lies.
fn shape(random: &mut fastrand::Rng, element: usize, len: usize) -> (Vec<(usize, isize)>, Vec<isize>) {
    let (mut dims, mut places, mut reach) = (Vec::new(), (0..element as isize).collect::<Vec<_>>(), element);
    while dims.is_empty() || places.len() < len {
        let count = if dims.len() == 3 { len.div_ceil(places.len()) } else { random.usize(1..6) };
        let stride = (reach * random.usize(1..3)) as isize * if random.u8(..4) == 0 { -1 } else { 1 };
        places = (0..count as isize).flat_map(|i| places.iter().map(move |at| at + i * stride)).collect();
        reach = count * stride.unsigned_abs();
        dims.push((count, stride));
    }
    (dims, places)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn each_byte_is_where_the_section_has_it(seed: u64) {
        let (sample, mut random) = (Sample::any(seed), fastrand::Rng::with_seed(seed));
        prop_assume!(sample.memory_len() < 50_000);
        let layout = sample.datatype.layout();
        let tile = layout.extent().clamp(1, 500) as usize;
        let element = if random.bool() { tile * random.usize(1..3) } else { random.usize(1..20) };
        let skip = random.usize(..7) * tile + if sample.lowest > 0 { sample.lowest as usize % tile } else { 0 };
        let (dims, places) = shape(&mut random, element, skip + sample.memory_len());

        let section = Section::new(element, &dims);
        let placed = section.layout(layout, skip as isize - sample.lowest, sample.count);
        let expected: Vec<_> = sample.runs.iter().cloned().flatten().map(|at| places[skip + at]).collect();
        prop_assert_eq!(section.size(), places.len());
        prop_assert_eq!(&bytes(placed), &expected);
        let bounds = expected.iter().min().zip(expected.iter().max()).map_or(0..0, |(&low, &high)| low..high + 1);
        prop_assert_eq!(placed.span(1), Some(bounds));
    }
}

#[test]
fn a_face_of_a_trillion_numbers_is_one_grid() {
    let section = Section::new(8, &[(1, 8), (1_000_000, 800), (1_000_000, 800_001_600)]);
    let placed = section.layout(double().layout(), 0, 1_000_000_000_000);
    let Node::Strided(grid) = placed.node() else { panic!("{placed:?}") };
    assert_eq!((grid.dims().len(), grid.element()), (2, &Node::Contiguous(8)));
}

#[test]
fn a_layout_is_placed_once() {
    let (section, int) = (Section::new(4, &[(10, 8)]), int());
    assert_eq!(section.layout(int.layout(), 4, 3).id(), section.layout(int.layout(), 4, 3).id());
    assert_eq!(section.layouts(), 1);
}

#[test]
fn data_beyond_either_end_is_not_held() {
    let (section, int) = (Section::new(4, &[(10, 8)]), int());
    assert!(section.holds(int.layout(), 0, 10) && section.holds(int.layout(), 400, 0));
    assert!(!section.holds(int.layout(), 0, 11) && !section.holds(int.layout(), 4, 10));
    assert!(!section.holds(Datatype::hindexed(&[1], &[-4], &int).unwrap().layout(), 0, 1));
}
