use bytemuck::Pod;

use super::Operation::*;
use super::*;

fn combine<T: Pod>(operation: Operation, scalar: Scalar, from: &[T], into: &[T]) -> Vec<T> {
    // One byte in, so that nothing is aligned.
    let shifted = |values: &[T]| [&[0], bytemuck::cast_slice(values)].concat();
    let (from, mut into) = (shifted(from), shifted(into));
    assert!((from.len() - 1).is_multiple_of(scalar.size()));
    kernels::find(operation, scalar).unwrap()(&from[1..], &mut into[1..]);
    into[1..].chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
}

#[test]
fn integers_wrap_round_and_keep_their_own_order() {
    assert_eq!(combine(Sum, Scalar::I8, &[127i8; 99], &[2; 99]), [-127; 99]);
    assert_eq!(combine(Product, Scalar::I64, &[-3i64], &[7]), [-21]);
    assert_eq!(combine(Max, Scalar::I32, &[-1i32, 5], &[1, 2]), [1, 5]);
    assert_eq!(combine(Max, Scalar::U32, &[-1i32, 5], &[1, 2]), [-1, 5]);
    assert_eq!(combine(Min, Scalar::I128, &[i128::MIN], &[0]), [i128::MIN]);
}

#[test]
fn logical_operations_take_any_other_value_than_zero_as_true() {
    let (from, into) = ([0u16, 0, 256, 4], [0, 2, 0, 1]);
    assert_eq!(combine(LogicalAnd, Scalar::U16, &from, &into), [0, 0, 0, 1]);
    assert_eq!(combine(LogicalOr, Scalar::U16, &from, &into), [0, 1, 1, 1]);
    assert_eq!(combine(LogicalXor, Scalar::U16, &from, &into), [0, 1, 1, 0]);
    assert_eq!(combine(BitAnd, Scalar::U16, &from, &into), [0; 4]);
    assert_eq!(combine(BitOr, Scalar::U16, &from, &into), [0, 2, 256, 5]);
    assert_eq!(combine(BitXor, Scalar::Byte, &[3u8], &[5]), [6]);
}

#[test]
fn a_nan_wins_from_either_side() {
    for operation in [Max, Min] {
        let result = combine(operation, Scalar::F64, &[f64::NAN, 1.0], &[1.0, f64::NAN]);
        assert!(result.iter().all(|value| value.is_nan()));
    }
}

#[test]
fn a_result_has_one_nan_whichever_its_operands_had() {
    let (signalling, negative) = (0x7f80_0001_u32, 0xffc1_2345);
    for operation in [Max, Min, Sum, Product] {
        let result = combine(
            operation,
            Scalar::F32,
            &[signalling, 0, negative].repeat(11),
            &[0, negative, signalling].repeat(11),
        );
        assert_eq!(result, [0x7fc0_0000; 33]);
        assert_eq!(combine(operation, Scalar::F16, &[0xfc01_u16], &[0]), [0x7e00]);
        assert_eq!(combine(operation, Scalar::F128, &[u128::MAX], &[0]), [0x7fff8 << 108]);
    }
    let result = combine(Sum, Scalar::F64, &[f64::INFINITY], &[f64::NEG_INFINITY]);
    assert_eq!(result[0].to_bits(), 0x7ff8 << 48);
}

#[test]
fn minus_zero_is_the_smaller_from_either_side() {
    let (zero, minus_zero) = (0, 1_u32 << 31);
    assert_eq!(combine(Max, Scalar::F32, &[zero, minus_zero], &[minus_zero, zero]), [zero; 2]);
    assert_eq!(combine(Min, Scalar::F32, &[zero, minus_zero], &[minus_zero, zero]), [minus_zero; 2]);
    let (one, other) = ([[zero, 7], [minus_zero, 3]], [[minus_zero, 3], [zero, 7]]);
    assert_eq!(combine(MaxLocation, Scalar::F32AndI32, &one, &other), [[zero, 3]; 2]);
}

#[test]
fn a_located_nan_wins_with_its_index() {
    let (nan, one) = (0x7fc0_0000_u32, 1_f32.to_bits());
    let (from, into) = ([[nan + 1, 7], [one, 3], [nan, 7]], [[one, 3], [nan + 1, 7], [nan + 1, 3]]);
    for operation in [MaxLocation, MinLocation] {
        assert_eq!(combine(operation, Scalar::F32AndI32, &from, &into), [[nan, 7], [nan, 7], [nan, 3]]);
    }
}

#[test]
fn complex_numbers_multiply() {
    assert_eq!(combine(Product, Scalar::ComplexF32, &[1f32, 2.0], &[3.0, 4.0]), [-5.0, 10.0]);
}

#[test]
fn a_tie_goes_to_the_lower_index() {
    let (from, into) = ([[5, 1], [5, 9], [4, 0]], [[5, 2], [5, 2], [5, 2]]);
    assert_eq!(combine(MaxLocation, Scalar::I32AndI32, &from, &into), [[5, 1], [5, 2], [5, 2]]);
    assert_eq!(combine(MinLocation, Scalar::I32AndI32, &from, &into), [[5, 1], [5, 2], [4, 0]]);
}

#[test]
fn pairs_are_packed() {
    let pair = |value: f64, index: i32| [&value.to_ne_bytes()[..], &index.to_ne_bytes()].concat();
    let (from, into) = ([pair(1.0, 7), pair(3.0, 7)].concat(), [pair(2.0, 8), pair(2.0, 8)].concat());
    assert_eq!(combine(MaxLocation, Scalar::F64AndI32, &from, &into), [pair(2.0, 8), pair(3.0, 7)].concat());
}

#[test]
fn narrow_and_wide_floats_add() {
    assert_eq!(combine(Sum, Scalar::F16, &[0x3c00_u16], &[0x3800]), [0x3e00]);
    let (one, two) = (0x3fff_u128 << 112, 0x4000_u128 << 112);
    assert_eq!(combine(Sum, Scalar::F128, &[one], &[one]), [two]);
    if cfg!(target_arch = "x86_64") {
        let (one, two, padding) = (0x3fff_8000_u128 << 48, 0x4000_8000_u128 << 48, u128::MAX << 80);
        assert_eq!(combine(Sum, Scalar::LongDouble, &[one | padding], &[one]), [two]);
    }
}

#[test]
fn pairs_that_mpi_forbids_have_no_operator() {
    for (operation, scalar) in
        [(Sum, Scalar::Byte), (BitAnd, Scalar::F32), (Max, Scalar::ComplexF64), (MaxLocation, Scalar::I32)]
    {
        assert!(Operator::predefined(operation, scalar).is_none());
    }
}
