//! The predefined datatypes, with the handles of MPICH's ABI.
//!
//! A handle that begins with 0x4c names a type without gaps. Its second byte is the type's size, and
//! its lowest a small index, so a send needs no table of objects to learn its length.

use canele::raw::collective::Scalar;
use canele_datatype::{Datatype, Primitive};

use crate::{Handle, TypeHandle};

/// A datatype that every program has.
#[derive(Debug)]
pub struct Predefined {
    /// Its name in C.
    pub name: &'static str,
    /// Its handle.
    pub handle: TypeHandle,
    /// A scalar, or a value and its index; none for a bound.
    pub(super) members: &'static [Primitive],
    /// What it is to the predefined reductions, if any applies to it.
    pub(crate) operand: Option<Scalar>,
}

/// The number that C's plain `char` is.
const CHAR: Scalar = if std::ffi::c_char::MIN == 0 { Scalar::U8 } else { Scalar::I8 };

macro_rules! predefined {
    ($($name:ident = $bits:literal, [$($member:ident),*], $operand:expr;)*) => {
        /// Every predefined datatype.
        pub const PREDEFINED: &[Predefined] = {
            use Scalar::*;
            &[$(Predefined { name: stringify!($name), handle: TypeHandle($bits), members: &[$(Primitive::$member),*], operand: $operand },)*]
        };
    };
}

predefined! {
    // The standard allows no arithmetic on MPI_CHAR, but programs do it and other libraries let them.
    MPI_CHAR = 0x4c00_0101, [Char], Some(CHAR);
    MPI_SIGNED_CHAR = 0x4c00_0118, [I8], Some(I8);
    MPI_UNSIGNED_CHAR = 0x4c00_0102, [U8], Some(U8);
    MPI_SHORT = 0x4c00_0203, [I16], Some(I16);
    MPI_UNSIGNED_SHORT = 0x4c00_0204, [U16], Some(U16);
    MPI_INT = 0x4c00_0405, [I32], Some(I32);
    MPI_UNSIGNED = 0x4c00_0406, [U32], Some(U32);
    MPI_LONG = 0x4c00_0807, [I64], Some(I64);
    MPI_UNSIGNED_LONG = 0x4c00_0808, [U64], Some(U64);
    MPI_LONG_LONG_INT = 0x4c00_0809, [I64], Some(I64);
    MPI_UNSIGNED_LONG_LONG = 0x4c00_0819, [U64], Some(U64);
    MPI_INT8_T = 0x4c00_0137, [I8], Some(I8);
    MPI_INT16_T = 0x4c00_0238, [I16], Some(I16);
    MPI_INT32_T = 0x4c00_0439, [I32], Some(I32);
    MPI_INT64_T = 0x4c00_083a, [I64], Some(I64);
    MPI_UINT8_T = 0x4c00_013b, [U8], Some(U8);
    MPI_UINT16_T = 0x4c00_023c, [U16], Some(U16);
    MPI_UINT32_T = 0x4c00_043d, [U32], Some(U32);
    MPI_UINT64_T = 0x4c00_083e, [U64], Some(U64);
    MPI_AINT = 0x4c00_0843, [I64], Some(I64);
    MPI_OFFSET = 0x4c00_0844, [I64], Some(I64);
    MPI_COUNT = 0x4c00_0845, [I64], Some(I64);
    MPI_FLOAT = 0x4c00_040a, [F32], Some(F32);
    MPI_DOUBLE = 0x4c00_080b, [F64], Some(F64);
    MPI_LONG_DOUBLE = 0x4c00_100c, [LongDouble], Some(LongDouble);
    MPI_C_COMPLEX = 0x4c00_0840, [ComplexF32], Some(ComplexF32);
    MPI_C_DOUBLE_COMPLEX = 0x4c00_1041, [ComplexF64], Some(ComplexF64);
    MPI_C_LONG_DOUBLE_COMPLEX = 0x4c00_2042, [ComplexLongDouble], Some(ComplexLongDouble);
    MPI_C_BOOL = 0x4c00_013f, [Bool], Some(Bool);
    MPI_WCHAR = 0x4c00_040e, [WideChar], None;
    MPI_BYTE = 0x4c00_010d, [Byte], Some(Byte);
    MPI_PACKED = 0x4c00_010f, [Byte], None;
    MPI_LB = 0x4c00_0010, [], None;
    MPI_UB = 0x4c00_0011, [], None;
    MPIX_C_FLOAT16 = 0x4c00_0246, [F16], Some(F16);
    MPIX_BFLOAT16 = 0x4c00_024c, [F16], None;

    MPI_CXX_BOOL = 0x4c00_0133, [Bool], Some(Bool);
    MPI_CXX_FLOAT_COMPLEX = 0x4c00_0834, [ComplexF32], Some(ComplexF32);
    MPI_CXX_DOUBLE_COMPLEX = 0x4c00_1035, [ComplexF64], Some(ComplexF64);
    MPI_CXX_LONG_DOUBLE_COMPLEX = 0x4c00_2036, [ComplexLongDouble], Some(ComplexLongDouble);

    MPI_INTEGER1 = 0x4c00_012d, [I8], Some(I8);
    MPI_INTEGER2 = 0x4c00_022f, [I16], Some(I16);
    MPI_INTEGER4 = 0x4c00_0430, [I32], Some(I32);
    MPI_INTEGER8 = 0x4c00_0831, [I64], Some(I64);
    MPI_INTEGER16 = 0x4c00_1032, [I128], Some(I128);
    MPI_REAL2 = 0x4c00_0226, [F16], Some(F16);
    MPI_REAL4 = 0x4c00_0427, [F32], Some(F32);
    MPI_REAL8 = 0x4c00_0829, [F64], Some(F64);
    MPI_REAL16 = 0x4c00_102b, [F128], Some(F128);
    MPI_COMPLEX4 = 0x4c00_042e, [ComplexF16], Some(ComplexF16);
    MPI_COMPLEX8 = 0x4c00_0828, [ComplexF32], Some(ComplexF32);
    MPI_COMPLEX16 = 0x4c00_102a, [ComplexF64], Some(ComplexF64);
    MPI_COMPLEX32 = 0x4c00_202c, [ComplexF128], Some(ComplexF128);
    MPI_INTEGER = 0x4c00_041b, [I32], Some(I32);
    MPI_REAL = 0x4c00_041c, [F32], Some(F32);
    MPI_DOUBLE_PRECISION = 0x4c00_081f, [F64], Some(F64);
    MPI_COMPLEX = 0x4c00_081e, [ComplexF32], Some(ComplexF32);
    MPI_DOUBLE_COMPLEX = 0x4c00_1022, [ComplexF64], Some(ComplexF64);
    MPI_LOGICAL = 0x4c00_041d, [I32], Some(Logical);
    MPI_LOGICAL1 = 0x4c00_0147, [I8], Some(Bool);
    MPI_LOGICAL2 = 0x4c00_0248, [I16], Some(I16);
    MPI_LOGICAL4 = 0x4c00_0449, [I32], Some(Logical);
    MPI_LOGICAL8 = 0x4c00_084a, [I64], Some(I64);
    MPI_LOGICAL16 = 0x4c00_104b, [I128], Some(I128);
    MPI_CHARACTER = 0x4c00_011a, [Char], None;

    MPI_2INT = 0x4c00_0816, [I32, I32], Some(I32AndI32);
    MPI_2INTEGER = 0x4c00_0820, [I32, I32], Some(I32AndI32);
    MPI_2REAL = 0x4c00_0821, [F32, F32], Some(F32AndF32);
    MPI_2DOUBLE_PRECISION = 0x4c00_1023, [F64, F64], Some(F64AndF64);
    MPI_FLOAT_INT = 0x8c00_0000, [F32, I32], Some(F32AndI32);
    MPI_DOUBLE_INT = 0x8c00_0001, [F64, I32], Some(F64AndI32);
    MPI_LONG_INT = 0x8c00_0002, [I64, I32], Some(I64AndI32);
    MPI_SHORT_INT = 0x8c00_0003, [I16, I32], Some(I16AndI32);
    MPI_LONG_DOUBLE_INT = 0x8c00_0004, [LongDouble, I32], Some(LongDoubleAndI32);
}

/// The handle of the gapless type with each index, and otherwise a value that no such handle equals.
static GAPLESS: [u32; TypeHandle::GAPLESS] = {
    let mut handles = [1; TypeHandle::GAPLESS];
    handles[1] = 0;
    let mut i = 0;
    while i < PREDEFINED.len() {
        let bits = PREDEFINED[i].handle.0;
        if bits >> 24 == 0x4c {
            handles[bits as usize % TypeHandle::GAPLESS] = bits;
        }
        i += 1;
    }
    handles
};

/// The position in [`PREDEFINED`] of the type in each [`slot`].
static POSITIONS: [u8; 256] = {
    let mut positions = [0; 256];
    let mut i = 0;
    while i < PREDEFINED.len() {
        positions[slot(PREDEFINED[i].handle)] = i as u8;
        i += 1;
    }
    positions
};

const fn slot(handle: TypeHandle) -> usize {
    (handle.0 & 0x7f | handle.0 >> 24 & 0x80) as usize
}

impl TypeHandle {
    /// `MPI_BYTE`
    pub const BYTE: Self = Self(0x4c00_010d);
    pub(crate) const CHAR: Self = Self(0x4c00_0101);
    pub(crate) const INT: Self = Self(0x4c00_0405);
    pub(crate) const UNSIGNED_LONG_LONG: Self = Self(0x4c00_0819);
    pub(crate) const COUNT: Self = Self(0x4c00_0845);
    const LB: Self = Self(0x4c00_0010);
    /// The indexes of the types without gaps are below this.
    pub(crate) const GAPLESS: usize = 128;

    /// The name of a predefined type, or else the handle's value.
    pub(crate) fn name(self) -> String {
        self.position().map_or_else(|| self.describe(), |position| PREDEFINED[position].name.into())
    }

    /// The size of a predefined type that has no gaps.
    #[inline]
    pub(crate) fn gapless_size(self) -> Option<usize> {
        self.gapless_index().map(|_| self.0 as usize >> 8 & 0xff)
    }

    /// The index of such a type.
    #[inline]
    pub(crate) fn gapless_index(self) -> Option<usize> {
        let index = self.0 as usize % Self::GAPLESS;
        (GAPLESS[index] == self.0).then_some(index)
    }

    /// What a predefined type is.
    #[inline]
    pub(crate) fn element(self) -> Option<&'static Predefined> {
        self.position().map(|position| &PREDEFINED[position])
    }

    /// The position of a predefined type in [`PREDEFINED`].
    #[inline]
    pub(crate) fn position(self) -> Option<usize> {
        let position = usize::from(POSITIONS[slot(self)]);
        (PREDEFINED.get(position)?.handle == self).then_some(position)
    }
}

impl Predefined {
    /// Its position in [`PREDEFINED`].
    pub(super) fn position(&self) -> usize {
        POSITIONS[slot(self.handle)].into()
    }

    pub(super) fn datatype(&self) -> Datatype {
        let value = match self.members.first() {
            Some(&scalar) => Datatype::primitive(scalar),
            None if self.handle == TypeHandle::LB => Datatype::lower_marker(),
            None => Datatype::upper_marker(),
        };
        let &[first, index] = self.members else { return value };
        let offset = first.size().next_multiple_of(index.alignment()) as i64;
        Datatype::structure(&[1, 1], &[0, offset], &[value, Datatype::primitive(index)])
            .expect("two scalars make a valid struct")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_handle_finds_its_own_type_and_tells_its_true_size() {
        for (position, predefined) in PREDEFINED.iter().enumerate() {
            let datatype = predefined.datatype();
            assert_eq!(predefined.handle.position(), Some(position), "{}", predefined.name);
            if let Some(size) = predefined.handle.gapless_size() {
                assert_eq!(
                    (datatype.size(), datatype.extent()),
                    (size, size as isize),
                    "{}",
                    predefined.name
                );
            }
        }
        assert_eq!(PREDEFINED[TypeHandle::BYTE.position().unwrap()].name, "MPI_BYTE");
    }

    #[test]
    fn no_other_value_passes_for_a_predefined_type() {
        for wild in (0..512).chain([0x4c00_0805, 0x4c00_0000, 0x8c00_0005, 0x0c00_0000, u32::MAX]) {
            assert_eq!((TypeHandle(wild).gapless_size(), TypeHandle(wild).position()), (None, None));
        }
    }
}
