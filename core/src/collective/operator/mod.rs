//! What a reduction does with two operands.

mod kernels;
mod soft;
#[cfg(test)]
mod tests;

use kernels::Kernel;

/// The operations that MPI predefines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The larger; NaN if either is.
    Max,
    /// The smaller; NaN if either is.
    Min,
    /// Integers wrap round.
    Sum,
    /// Integers wrap round.
    Product,
    /// 1 if neither is 0.
    LogicalAnd,
    /// 1 unless both are 0.
    LogicalOr,
    /// 1 if exactly one is 0.
    LogicalXor,
    /// `&`.
    BitAnd,
    /// `|`.
    BitOr,
    /// `^`.
    BitXor,
    /// The pair with the larger value, or else with the lower index.
    MaxLocation,
    /// The pair with the smaller value, or else with the lower index.
    MinLocation,
}

/// What a predefined operation works on. `AAndB` is a value of type A with an index of type B.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say all")]
pub enum Scalar {
    Byte,
    Bool,
    /// Fortran's `LOGICAL`, of 4 bytes.
    Logical,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    F128,
    LongDouble,
    ComplexF32,
    ComplexF64,
    ComplexF128,
    ComplexLongDouble,
    I16AndI32,
    I32AndI32,
    I64AndI32,
    F32AndI32,
    F64AndI32,
    LongDoubleAndI32,
    F32AndF32,
    F64AndF64,
}

impl Scalar {
    /// Its packed size.
    #[inline]
    fn size(self) -> usize {
        use Scalar::*;
        match self {
            Byte | Bool | I8 | U8 => 1,
            I16 | U16 => 2,
            Logical | I32 | U32 | F32 => 4,
            I16AndI32 => 6,
            I64 | U64 | F64 | ComplexF32 | I32AndI32 | F32AndI32 | F32AndF32 => 8,
            I64AndI32 | F64AndI32 => 12,
            I128 | U128 | F128 | LongDouble | ComplexF64 | F64AndF64 => 16,
            LongDoubleAndI32 => 20,
            ComplexF128 | ComplexLongDouble => 32,
        }
    }
}

/// An associative operation, written ⊕. It always runs on the host, with nothing locked.
#[derive(Clone, Copy)]
pub struct Operator<'a> {
    pub(super) function: Function<'a>,
    pub(super) commutative: bool,
}

/// Each form computes `into = from ⊕ into`, element by element.
#[derive(Clone, Copy)]
pub(super) enum Function<'a> {
    /// On packed elements of the given size.
    Predefined(Kernel, usize),
    /// The same, but the caller's own.
    Packed(&'a dyn Fn(&[u8], &mut [u8]), usize),
    /// On elements that lie as in the caller's buffers.
    LaidOut(&'a dyn Fn(*const u8, *mut u8, usize)),
}

impl<'a> Operator<'a> {
    /// An operation on data of any layout that is made of `scalar`, if MPI allows the pair.
    #[inline]
    pub fn predefined(operation: Operation, scalar: Scalar) -> Option<Self> {
        let kernel = kernels::find(operation, scalar)?;
        Some(Self { function: Function::Predefined(kernel, scalar.size()), commutative: true })
    }

    /// A program's own operation. `combine(from, into, count)` computes `into = from ⊕ into` on at most
    /// `i32::MAX` elements in host memory, which have the layout of the data that is reduced.
    #[inline]
    pub fn user(combine: &'a dyn Fn(*const u8, *mut u8, usize), commutative: bool) -> Self {
        Self { function: Function::LaidOut(combine), commutative }
    }

    /// A program's own operation on packed elements of `size` bytes, which may lie at any address.
    pub fn packed(combine: &'a dyn Fn(&[u8], &mut [u8]), size: usize) -> Self {
        Self { function: Function::Packed(combine, size), commutative: false }
    }
}
