//! The loops of the predefined operators, over packed elements at any alignment.
//!
//! `gpu/kernels/reductions.c` gives the same bits.

use bytemuck::{Pod, Zeroable};

use super::numbers::{Number, Real};
use super::soft::{Half, LongDouble, Quad};
use super::{Operation, Scalar};

/// `into = from ⊕ into`, over whole elements.
pub type Kernel = fn(from: &[u8], into: &mut [u8]);

/// The loop for an operation on a type, if the MPI standard allows the pair.
#[inline]
pub fn find(operation: Operation, scalar: Scalar) -> Option<Kernel> {
    use Operation::*;

    macro_rules! kernel {
        ($type:ty, $combine:expr) => {
            Some(|from, into| apply::<$type>(from, into, $combine))
        };
    }
    // Signed and unsigned integers differ only in their order, so they share the other loops.
    macro_rules! integer {
        ($type:ty, $bits:ty) => {
            match operation {
                Max => kernel!($type, Ord::max),
                Min => kernel!($type, Ord::min),
                Sum => kernel!($bits, <$bits>::wrapping_add),
                Product => kernel!($bits, <$bits>::wrapping_mul),
                _ => logical::<$bits>(operation).or(bitwise(operation)),
            }
        };
    }

    match scalar {
        Scalar::Byte => bitwise(operation),
        Scalar::Bool => logical::<u8>(operation),
        Scalar::Logical => logical::<u32>(operation),
        Scalar::I8 => integer!(i8, u8),
        Scalar::I16 => integer!(i16, u16),
        Scalar::I32 => integer!(i32, u32),
        Scalar::I64 => integer!(i64, u64),
        Scalar::I128 => integer!(i128, u128),
        Scalar::U8 => integer!(u8, u8),
        Scalar::U16 => integer!(u16, u16),
        Scalar::U32 => integer!(u32, u32),
        Scalar::U64 => integer!(u64, u64),
        Scalar::U128 => integer!(u128, u128),
        Scalar::F16 => real::<Half>(operation),
        Scalar::F32 => real::<f32>(operation),
        Scalar::F64 => real::<f64>(operation),
        Scalar::F128 => real::<Quad>(operation),
        Scalar::LongDouble => real::<LongDouble>(operation),
        Scalar::ComplexF16 => complex::<Half>(operation),
        Scalar::ComplexF32 => complex::<f32>(operation),
        Scalar::ComplexF64 => complex::<f64>(operation),
        Scalar::ComplexF128 => complex::<Quad>(operation),
        Scalar::ComplexLongDouble => complex::<LongDouble>(operation),
        Scalar::I16AndI32 => located::<i16, i32>(operation),
        Scalar::I32AndI32 => located::<i32, i32>(operation),
        Scalar::I64AndI32 => located::<i64, i32>(operation),
        Scalar::F32AndI32 => located::<f32, i32>(operation),
        Scalar::F64AndI32 => located::<f64, i32>(operation),
        Scalar::LongDoubleAndI32 => located::<LongDouble, i32>(operation),
        Scalar::F32AndF32 => located::<f32, f32>(operation),
        Scalar::F64AndF64 => located::<f64, f64>(operation),
    }
}

fn bitwise(operation: Operation) -> Option<Kernel> {
    Some(match operation {
        Operation::BitAnd => |from, into| apply(from, into, |a: u8, b| a & b),
        Operation::BitOr => |from, into| apply(from, into, |a: u8, b| a | b),
        Operation::BitXor => |from, into| apply(from, into, |a: u8, b| a ^ b),
        _ => return None,
    })
}

fn logical<T: Pod + PartialEq + From<bool>>(operation: Operation) -> Option<Kernel> {
    #[inline(always)]
    fn truth<T: Pod + PartialEq>(value: T) -> bool {
        value != T::zeroed()
    }
    Some(match operation {
        Operation::LogicalAnd => |from, into| apply(from, into, |a: T, b| (truth(a) & truth(b)).into()),
        Operation::LogicalOr => |from, into| apply(from, into, |a: T, b| (truth(a) | truth(b)).into()),
        Operation::LogicalXor => |from, into| apply(from, into, |a: T, b| (truth(a) ^ truth(b)).into()),
        _ => return None,
    })
}

fn real<T: Real>(operation: Operation) -> Option<Kernel> {
    Some(match operation {
        Operation::Max => |from, into| apply(from, into, T::extreme::<true>),
        Operation::Min => |from, into| apply(from, into, T::extreme::<false>),
        Operation::Sum => |from, into| apply(from, into, |a: T, b| (a + b).plain()),
        Operation::Product => |from, into| apply(from, into, |a: T, b| (a * b).plain()),
        _ => return None,
    })
}

fn complex<T: Real>(operation: Operation) -> Option<Kernel> {
    match operation {
        Operation::Sum => real::<T>(operation),
        Operation::Product => Some(|from, into| {
            apply(from, into, |[a, b]: [T; 2], [c, d]| [(a * c - b * d).plain(), (a * d + b * c).plain()])
        }),
        _ => None,
    }
}

/// A value and where it was found, as they travel: without the padding of the C struct.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Located<V, I>(V, I);

fn located<V: Number, I: Number>(operation: Operation) -> Option<Kernel> {
    #[inline(always)]
    fn best<V: Number, I: Number, const IS_MAXIMUM: bool>(
        Located(a, i): Located<V, I>,
        Located(b, j): Located<V, I>,
    ) -> Located<V, I> {
        let best = a.extreme::<IS_MAXIMUM>(b);
        match [a, b].map(|value| value == best || value.is_nan()) {
            [true, true] => Located(best, i.extreme::<false>(j)),
            [true, false] => Located(best, i),
            [false, _] => Located(best, j),
        }
    }
    Some(match operation {
        Operation::MaxLocation => |from, into| apply(from, into, best::<V, I, true>),
        Operation::MinLocation => |from, into| apply(from, into, best::<V, I, false>),
        _ => return None,
    })
}

/// Runs the loop with the widest vectors that help: with AVX2, it already waits for the cache.
#[inline(always)]
fn apply<T: Pod>(from: &[u8], into: &mut [u8], combine: impl Fn(T, T) -> T) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T: Pod>(from: &[u8], into: &mut [u8], combine: impl Fn(T, T) -> T) {
            portable(from, into, combine);
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(from, into, combine) };
    }
    portable(from, into, combine);
}

/// Combines packed elements, which may lie at any address.
#[inline(always)]
pub(crate) fn portable<T: Pod>(from: &[u8], into: &mut [u8], combine: impl Fn(T, T) -> T) {
    for (from, into) in from.chunks_exact(size_of::<T>()).zip(into.chunks_exact_mut(size_of::<T>())) {
        let result = combine(bytemuck::pod_read_unaligned(from), bytemuck::pod_read_unaligned(into));
        into.copy_from_slice(bytemuck::bytes_of(&result));
    }
}
