//! Sizes, bounds, signatures and errors.

use proptest::prelude::*;

use super::{byte, double, int, seeded};
use crate::model::Sample;
use crate::{Datatype, Distribution, Order, Primitive, TypeError};

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn measures_match_the_model(seed: u64) {
        let sample = Sample::any(seed);
        let (datatype, model) = (&sample.datatype, sample.description.typemap());
        let layout = datatype.layout();
        prop_assert_eq!(datatype.size(), model.size(), "{:?}", sample);
        prop_assert_eq!((datatype.lower_bound(), datatype.upper_bound()), model.bounds(), "{:?}", sample);
        prop_assert_eq!((layout.true_lower_bound(), layout.true_upper_bound()), model.true_bounds());
        prop_assert_eq!(layout.blocks(sample.count), sample.runs.len(), "{:?}", sample);
        prop_assert_eq!(layout.repeated(sample.count).blocks(), sample.runs.len());
        prop_assert_eq!(layout.contiguous(sample.count).is_some(), sample.runs.len() <= 1, "{:?}", sample);
        prop_assert_eq!(layout.span(sample.count), Some(sample.lowest..sample.lowest + sample.memory_len() as isize));
    }

    #[test]
    fn signature_matches_the_model(seed: u64) {
        let sample = Sample::any(seed);
        let (datatype, scalars) = (&sample.datatype, sample.description.typemap().scalars);
        let first = scalars.first().map(|&(_, scalar)| scalar);
        prop_assert_eq!(datatype.uniform(), first.filter(|&first| scalars.iter().all(|&(_, s)| s == first)));
        let mut bytes = 0;
        for (elements, (_, scalar)) in (0..).zip(scalars.iter().chain(&scalars)) {
            prop_assert_eq!(datatype.elements(bytes), Some(elements));
            prop_assert_eq!(datatype.bytes_of_elements(elements), Some(bytes));
            prop_assert_eq!(datatype.elements(bytes + 1).is_some(), scalar.size() == 1);
            bytes += scalar.size() as u64;
        }
    }
}

#[test]
fn samples_of_a_size_have_that_size() {
    for (seed, bytes) in (0..).zip([0, 1, 2, 3, 7, 511, 512, 4095, 4097, 65537, 1 << 20].repeat(4)) {
        let sample = Sample::of_size(seed, bytes);
        assert_eq!(sample.datatype.size() * sample.count, bytes);
        assert!(!sample.overlaps());
    }
}

fn bounds(datatype: &Datatype) -> (isize, isize) {
    (datatype.lower_bound(), datatype.upper_bound())
}

#[test]
fn struct_is_padded_to_its_strictest_member() -> Result<(), TypeError> {
    let pair = Datatype::structure(&[1, 1], &[0, 8], &[double(), byte()])?;
    assert_eq!((pair.size(), pair.extent(), pair.true_extent()), (9, 16, 9));
    assert_eq!(bounds(&Datatype::vector(3, 1, -2, &pair)?), (-64, 16));
    Ok(())
}

#[test]
fn resized_bounds_override_data_and_padding() -> Result<(), TypeError> {
    let resized = Datatype::resized(&int(), -3, 9)?;
    assert_eq!(bounds(&Datatype::contiguous(2, &resized)?), (-3, 15));
    assert_eq!(bounds(&Datatype::structure(&[1, 1], &[0, 100], &[resized, double()])?), (-3, 6));
    Ok(())
}

#[test]
fn empty_blocks_do_not_move_the_bounds() -> Result<(), TypeError> {
    assert_eq!(bounds(&Datatype::indexed(&[0, 2, 0], &[-9, 1, i64::MAX], &int())?), (4, 12));
    let empty = Datatype::vector(5, 0, 7, &int())?;
    assert_eq!((empty.size(), bounds(&empty)), (0, (0, 0)));
    assert_eq!((empty.elements(0), empty.elements(1)), (Some(0), None));
    Ok(())
}

#[test]
fn sizes_are_64_bit() -> Result<(), TypeError> {
    let pair = Datatype::structure(&[1, 1], &[0, 8], &[int(), double()])?;
    let huge = Datatype::vector(1 << 33, 3, 5, &pair)?;
    assert_eq!(huge.size(), 36 << 33);
    assert_eq!(huge.elements((12 << 33) + 4), Some((2 << 33) + 1));
    assert_eq!(huge.layout().span(1 << 30), None);
    assert_eq!(huge.uniform(), None);
    assert_eq!(Datatype::contiguous(1 << 40, &int())?.uniform(), Some(Primitive::I32));
    Ok(())
}

#[test]
fn errors_name_the_argument_and_its_value() {
    let subarray = |subsize, start| Datatype::subarray(&[4, 6], &[4, subsize], &[0, start], Order::C, &int());
    let darray = |size, rank, distribution| {
        Datatype::darray(size, rank, &[10], &[distribution], &[3], Order::C, &int())
    };
    for (result, message) in [
        (Datatype::contiguous(-1, &int()), "count is -1, but must be 0 or more"),
        (Datatype::vector(2, -3, 1, &int()), "blocklength is -3"),
        (Datatype::indexed(&[1, -2], &[0, 4], &int()), "blocklengths[1] is -2"),
        (Datatype::hindexed(&[1, 2], &[0], &int()), "the length of displacements is 1, but must be 2"),
        (Datatype::structure(&[1], &[0], &[]), "the length of types is 0"),
        (Datatype::subarray(&[], &[], &[], Order::C, &int()), "ndims is 0"),
        (subarray(7, 0), "subsizes[1] is 7, but must be from 0 to 6"),
        (subarray(4, 3), "starts[1] is 3, but must be from 0 to 2"),
        (darray(4, 0, Distribution::Block(None)), "size is 4, but must be 3"),
        (darray(3, 3, Distribution::Block(None)), "rank is 3"),
        (darray(3, 0, Distribution::Block(Some(3))), "dargs[0] is 3, but must be 4 or more"),
        (darray(3, 0, Distribution::Cyclic(Some(0))), "dargs[0] is 0"),
        (darray(3, 0, Distribution::None), "psizes[0] is 3"),
        (Datatype::contiguous(i64::MAX, &int()), "size would not fit"),
        (Datatype::vector(2, 1, i64::MAX, &int()), "stride would not fit"),
        (Datatype::hindexed_block(1, &[i64::MIN, 0], &int()), "extent would not fit"),
        (Datatype::resized(&int(), i64::MAX, 1), "upper bound would not fit"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

/// Tests are built with overflow checks, so any unchecked step would panic here.
#[test]
fn extreme_arguments_give_an_error_or_a_sound_type() {
    const VALUES: [i64; 11] = [i64::MIN, -(1 << 62), -(1 << 31), -1, 0, 1, 2, 3, 1 << 31, 1 << 62, i64::MAX];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut element = byte();
    for _ in 0..200_000 {
        let [a, b, c, d] = [(); 4].map(|()| VALUES[rng.usize(..VALUES.len())]);
        let result = match rng.u32(..8) {
            0 => Datatype::vector(a, b, c, &element),
            1 => Datatype::hvector(a, b, c, &element),
            2 => Datatype::indexed(&[a, b], &[c, d], &element),
            3 => Datatype::structure(&[a, b], &[c, d], &[element.clone(), double()]),
            4 => Datatype::subarray(&[a], &[b], &[c], Order::C, &element),
            5 => Datatype::darray(a, b, &[c], &[Distribution::Cyclic(Some(d))], &[a], Order::C, &element),
            6 => Datatype::resized(&element, a, b),
            _ => Ok(if rng.u32(..4) == 0 { byte() } else { element.clone() }),
        };
        if let Ok(datatype) = result {
            assert_eq!(datatype.layout().node().size(), datatype.size());
            assert!(datatype.layout().blocks(1) <= datatype.size());
            element = datatype;
        }
    }
}
