//! The host's side of `kernels/reductions.c`: the parameter that tells its kernel what to compute.

use canele_datatype::{Operation, Scalar};

/// A predefined operation on a type that GPUs have.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    operation: Operation,
    /// Of the one or two numbers in an element.
    formats: [Format; 2],
}

/// `struct format`
#[derive(Clone, Copy, Debug)]
struct Format {
    size: u64,
    sign: u64,
    infinity: u64,
}

const NONE: Format = unsigned(0);
const HALF: Format = Format { infinity: 0x7c00, ..signed(2) };
const SINGLE: Format = Format { infinity: f32::INFINITY.to_bits() as u64, ..signed(4) };
const DOUBLE: Format = Format { infinity: f64::INFINITY.to_bits(), ..signed(8) };

const fn unsigned(size: u64) -> Format {
    Format { size, sign: 0, infinity: 0 }
}

const fn signed(size: u64) -> Format {
    Format { size, sign: 1 << (8 * size - 1), infinity: 0 }
}

impl Arithmetic {
    /// For a pair that MPI allows. `None` for the floats of 80 and 128 bits.
    pub fn new(operation: Operation, scalar: Scalar) -> Option<Self> {
        use Scalar::*;
        let complex = |part| [part, if operation == Operation::Sum { NONE } else { part }];
        let formats = match scalar {
            Byte | Bool | Logical | U8 | U16 | U32 | U64 => [unsigned(scalar.size() as u64), NONE],
            I8 | I16 | I32 | I64 => [signed(scalar.size() as u64), NONE],
            U128 => [unsigned(8), unsigned(8)],
            I128 => [unsigned(8), signed(8)],
            F16 => [HALF, NONE],
            F32 => [SINGLE, NONE],
            F64 => [DOUBLE, NONE],
            ComplexF16 => complex(HALF),
            ComplexF32 => complex(SINGLE),
            ComplexF64 => complex(DOUBLE),
            I16AndI32 => [signed(2), signed(4)],
            I32AndI32 => [signed(4), signed(4)],
            I64AndI32 => [signed(8), signed(4)],
            F32AndI32 => [SINGLE, signed(4)],
            F64AndI32 => [DOUBLE, signed(4)],
            F32AndF32 => [SINGLE, SINGLE],
            F64AndF64 => [DOUBLE, DOUBLE],
            F128 | LongDouble | ComplexF128 | ComplexLongDouble | LongDoubleAndI32 => return None,
        };
        Some(Self { operation, formats })
    }

    /// `struct reduce_args` for `len` bytes at each address, and the turns of the kernel's loop.
    pub(crate) fn args(self, from: u64, into: u64, len: u64) -> ([u64; 11], u64) {
        let widest_in = |bits: u64| 1 << (bits | 8).trailing_zeros();
        let [a, b] = match self.operation {
            Operation::BitAnd | Operation::BitOr | Operation::BitXor => [unsigned(widest_in(len)), NONE],
            _ => self.formats,
        };
        let (width, operation) = (widest_in(from | into | a.size | b.size), self.operation as u64);
        let args =
            [from, into, len, width, operation, a.size, a.sign, a.infinity, b.size, b.sign, b.infinity];
        (args, len / (a.size + b.size))
    }
}
