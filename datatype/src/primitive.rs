//! The scalars that every datatype is made of.

/// A kind of scalar, as C lays it out on 64-bit Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    /// A byte with no meaning as a number.
    Byte,
    /// A character of text.
    Char,
    /// C's `wchar_t`.
    WideChar,
    /// C's `_Bool`.
    Bool,
    /// A signed 8-bit integer.
    I8,
    /// A signed 16-bit integer.
    I16,
    /// A signed 32-bit integer.
    I32,
    /// A signed 64-bit integer.
    I64,
    /// A signed 128-bit integer.
    I128,
    /// An unsigned 8-bit integer.
    U8,
    /// An unsigned 16-bit integer.
    U16,
    /// An unsigned 32-bit integer.
    U32,
    /// An unsigned 64-bit integer.
    U64,
    /// An unsigned 128-bit integer.
    U128,
    /// IEEE binary16.
    F16,
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
    /// IEEE binary128.
    F128,
    /// C's `long double`, with its padding.
    LongDouble,
    /// A pair of [`F16`](Self::F16).
    ComplexF16,
    /// A pair of [`F32`](Self::F32).
    ComplexF32,
    /// A pair of [`F64`](Self::F64).
    ComplexF64,
    /// A pair of [`F128`](Self::F128).
    ComplexF128,
    /// A pair of [`LongDouble`](Self::LongDouble).
    ComplexLongDouble,
}

impl Primitive {
    /// Its size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Byte | Self::Char | Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::WideChar | Self::I32 | Self::U32 | Self::F32 | Self::ComplexF16 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::ComplexF32 => 8,
            Self::I128 | Self::U128 | Self::F128 | Self::LongDouble | Self::ComplexF64 => 16,
            Self::ComplexF128 | Self::ComplexLongDouble => 32,
        }
    }

    /// Its alignment as a field of a C struct.
    pub const fn alignment(self) -> usize {
        match self {
            Self::ComplexF16
            | Self::ComplexF32
            | Self::ComplexF64
            | Self::ComplexF128
            | Self::ComplexLongDouble => self.size() / 2,
            _ => self.size(),
        }
    }
}
