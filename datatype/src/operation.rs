//! The predefined reductions, and the types that they work on.

/// The operations that MPI predefines.
///
/// Each gives the same bits with its operands either way round, and on any processor or GPU: a result that is
/// NaN is positive and has no payload, and -0 is less than 0. The GPU's kernel knows them by their order.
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
    /// The [larger](Self::Max) value, with the lowest index that has it.
    MaxLocation,
    /// The [smaller](Self::Min) value, with the lowest index that has it.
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
    F16,
    F32,
    F64,
    F128,
    LongDouble,
    ComplexF16,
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
    pub fn size(self) -> usize {
        use Scalar::*;
        match self {
            Byte | Bool | I8 | U8 => 1,
            I16 | U16 | F16 => 2,
            Logical | I32 | U32 | F32 | ComplexF16 => 4,
            I16AndI32 => 6,
            I64 | U64 | F64 | ComplexF32 | I32AndI32 | F32AndI32 | F32AndF32 => 8,
            I64AndI32 | F64AndI32 => 12,
            I128 | U128 | F128 | LongDouble | ComplexF64 | F64AndF64 => 16,
            LongDoubleAndI32 => 20,
            ComplexF128 | ComplexLongDouble => 32,
        }
    }
}
