//! The representation `external32`, and the calls that pack in it.
//!
//! Items are big-endian and unaligned, floating-point ones in IEEE form. Three kinds differ in more than order:
//! `long` has 4 bytes, `wchar_t` has 2, and `long double` is binary128. A value that does not fit is an error.

use std::sync::LazyLock;

use canele::raw::{Runtime, zeroed};
use canele_datatype::Primitive;

use super::items::{self, Batch, Batches};
use super::pack::window;
use super::stream::Stream;
use super::{PREDEFINED, Predefined, Type};
use crate::arguments::Checked;
use crate::{Class, Data, Error, Mpi, Result, TypeHandle};

/// How many bytes are converted at a time, so that they stay in the cache between packing and converting.
const BATCH: usize = 1 << 20;

/// What converting a kind of item takes.
#[derive(Clone, Copy)]
enum Form {
    /// Words of so many bytes, which keep their size.
    Words(usize),
    /// So many bytes, which are true unless all are zero.
    Truth(usize),
    Long,
    UnsignedLong,
    WideChar,
    /// The x87's 80 bits, in 16 bytes.
    Extended,
}

impl Form {
    fn of(item: &Predefined) -> Self {
        static FORMS: LazyLock<Vec<Option<Form>>> =
            LazyLock::new(|| PREDEFINED.iter().map(Form::choose).collect());
        FORMS[item.position()].expect("an item is one scalar")
    }

    fn choose(item: &Predefined) -> Option<Self> {
        use Primitive::*;
        let &[scalar] = item.members else { return None };
        Some(match (item.name, scalar) {
            ("MPI_LONG", _) => Self::Long,
            ("MPI_UNSIGNED_LONG", _) => Self::UnsignedLong,
            (_, WideChar) => Self::WideChar,
            (name, truth) if truth == Bool || name.starts_with("MPI_LOGICAL") => Self::Truth(truth.size()),
            (_, LongDouble | ComplexLongDouble) if cfg!(target_arch = "x86_64") => Self::Extended,
            (name, complex) if name.contains("COMPLEX") => Self::Words(complex.size() / 2),
            (_, other) => Self::Words(other.size()),
        })
    }

    /// Converts items from their native form. It fails with a value that does not fit.
    fn encode(self, from: &[u8], to: &mut [u8]) -> Result<(), i128> {
        fn narrow<Wide: Copy + Into<i128>, Narrow: TryFrom<Wide>>(value: Wide) -> Result<Narrow, i128> {
            value.try_into().map_err(|_| value.into())
        }
        match self {
            Self::Words(len) | Self::Truth(len) => swap(len, from, to),
            Self::Long => each(from, to, |word| narrow(i64::from_ne_bytes(word)).map(i32::to_be_bytes)),
            Self::UnsignedLong => {
                each(from, to, |word| narrow(u64::from_ne_bytes(word)).map(u32::to_be_bytes))
            }
            Self::WideChar => each(from, to, |word| narrow(u32::from_ne_bytes(word)).map(u16::to_be_bytes)),
            Self::Extended => {
                each(from, to, |word| Ok(to_binary128(u128::from_ne_bytes(word)).to_be_bytes()))
            }
        }
    }

    /// Converts items to their native form, in which every value fits.
    fn decode(self, from: &[u8], to: &mut [u8]) {
        let Ok(()) = match self {
            Self::Words(len) => swap::<std::convert::Infallible>(len, from, to),
            Self::Truth(len) => {
                for (from, to) in from.chunks_exact(len).zip(to.chunks_exact_mut(len)) {
                    to.fill(0);
                    to[if cfg!(target_endian = "big") { len - 1 } else { 0 }] =
                        from.iter().any(|&byte| byte != 0).into();
                }
                Ok(())
            }
            Self::Long => each(from, to, |word| Ok(i64::from(i32::from_be_bytes(word)).to_ne_bytes())),
            Self::UnsignedLong => {
                each(from, to, |word| Ok(u64::from(u32::from_be_bytes(word)).to_ne_bytes()))
            }
            Self::WideChar => each(from, to, |word| Ok(u32::from(u16::from_be_bytes(word)).to_ne_bytes())),
            Self::Extended => each(from, to, |word| Ok(to_extended(u128::from_be_bytes(word)).to_ne_bytes())),
        };
    }
}

#[inline(always)]
fn each<const FROM: usize, const TO: usize, E>(
    from: &[u8],
    to: &mut [u8],
    convert: impl Fn([u8; FROM]) -> Result<[u8; TO], E>,
) -> Result<(), E> {
    from.as_chunks()
        .0
        .iter()
        .zip(to.as_chunks_mut().0)
        .try_for_each(|(from, to)| convert(*from).map(|word| *to = word))
}

/// Turns words of `len` bytes to or from big-endian order.
fn swap<E>(len: usize, from: &[u8], to: &mut [u8]) -> Result<(), E> {
    match len {
        1 => each(from, to, |byte: [u8; 1]| Ok(byte)),
        2 => each(from, to, |word| Ok(u16::from_ne_bytes(word).to_be_bytes())),
        4 => each(from, to, |word| Ok(u32::from_ne_bytes(word).to_be_bytes())),
        8 => each(from, to, |word| Ok(u64::from_ne_bytes(word).to_be_bytes())),
        _ => each(from, to, |word| Ok(u128::from_ne_bytes(word).to_be_bytes())),
    }
}

// The x87's form and binary128 have the same sign and exponent. The first then spells out the integer bit, and
// has 63 bits of fraction to the other's 112.
const FRACTION: u128 = (1 << 63) - 1;
const MORE_BITS: u32 = 112 - 63;
const TOP_EXPONENT: u128 = 0x7fff;

fn to_binary128(extended: u128) -> u128 {
    (extended >> 64 & 0xffff) << 112 | (extended & FRACTION) << MORE_BITS
}

/// Rounds to the nearest, and a tie to even. A carry goes into the exponent, and at last makes an infinity.
fn to_extended(binary128: u128) -> u128 {
    let (sign, magnitude) = (binary128 >> 127, binary128 << 1 >> 1);
    let kept = magnitude >> MORE_BITS;
    let rounded = if magnitude > TOP_EXPONENT << 112 {
        // The quiet bit keeps a NaN one, even if all its other bits are dropped.
        kept | 1 << 62
    } else {
        (magnitude + (1 << (MORE_BITS - 1)) - 1 + (kept & 1)) >> MORE_BITS
    };
    let exponent = rounded >> 63;
    sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | rounded & FRACTION
}

/// The bytes of one item.
pub(crate) fn size_of_item(item: &'static Predefined) -> Result<usize> {
    Ok(match Form::of(item) {
        Form::Long | Form::UnsignedLong => 4,
        Form::WideChar => 2,
        _ => item.members[0].size(),
    })
}

/// The bytes of `count` elements.
pub(crate) fn size(definition: &Type, count: usize) -> Result<usize> {
    items::size(definition, count, size_of_item)
}

/// All of a buffer, converted.
pub(crate) fn encode(runtime: &Runtime, data: &Checked<'_>) -> Result<Vec<u8>> {
    let mut encoded = zeroed(size(&data.definition, data.count)?)?;
    let (stream, mut spare) = (Stream::source(runtime, data, true)?, Vec::new());
    let mut batches = Batches::new(&data.definition, data.count, encoded.len(), size_of_item);
    while let Some(Batch { stretches, native, foreign, .. }) = batches.next(BATCH)? {
        let (from, to) = (stream.lend(runtime, native, &mut spare)?, &mut encoded[foreign]);
        for stretch in stretches {
            let (from, to) = (&from[stretch.native.clone()], &mut to[stretch.foreign.clone()]);
            Form::of(stretch.item).encode(from, to).map_err(|value| too_large(stretch.item, value))?;
        }
    }
    Ok(encoded)
}

fn too_large(item: &Predefined, value: i128) -> Error {
    let (name, cure) = (item.name, "use a type of fixed width, such as MPI_INT64_T");
    Error::new(
        Class::Conversion,
        format!("the data has an {name} of {value}, too large for external32; {cure}"),
    )
}

/// Stores in a buffer as many whole items as `encoded` has, and tells how many bytes they take there.
pub(crate) fn decode(runtime: &Runtime, encoded: &[u8], data: &Checked<'_>) -> Result<usize> {
    let (mut stream, mut spare, mut stored) = (Stream::sink(runtime, data, true)?, Vec::new(), 0);
    let mut batches = Batches::new(&data.definition, data.count, encoded.len(), size_of_item);
    while let Some(Batch { stretches, native, foreign, .. }) = batches.next(BATCH)? {
        let from = &encoded[foreign];
        stored += stream.fill(runtime, native, &mut spare, |to| {
            for stretch in stretches {
                Form::of(stretch.item)
                    .decode(&from[stretch.foreign.clone()], &mut to[stretch.native.clone()]);
            }
            Ok(to.len())
        })?;
    }
    stream.finish(runtime, data, stored).map(|()| stored)
}

fn check_name(datarep: &[u8]) -> Result<()> {
    if datarep.eq_ignore_ascii_case(b"external32") {
        return Ok(());
    }
    let message = format!("datarep is \"{}\", but must be \"external32\"", datarep.escape_ascii());
    Err(Error::new(Class::UnsupportedDatarep, message))
}

/// `MPI_Pack_external`
pub fn pack_external(mpi: &Mpi, datarep: &[u8], data: Data, packed: Data, position: &mut i64) -> Result<()> {
    check_name(datarep)?;
    let data = data.check(mpi)?;
    let packed = window(mpi, packed, *position, size(&data.definition, data.count)?)?;
    *position +=
        mpi.runtime.unpack(&encode(&mpi.runtime, &data)?, packed.buffer()).map_err(Error::of_buffer)? as i64;
    Ok(())
}

/// `MPI_Unpack_external`
pub fn unpack_external(
    mpi: &Mpi,
    datarep: &[u8],
    packed: Data,
    position: &mut i64,
    data: Data,
) -> Result<()> {
    check_name(datarep)?;
    let data = data.check(mpi)?;
    let packed = window(mpi, packed, *position, size(&data.definition, data.count)?)?;
    let mut encoded = zeroed(packed.count)?;
    mpi.runtime.pack(packed.buffer(), &mut encoded).map_err(Error::of_buffer)?;
    decode(&mpi.runtime, &encoded, &data)?;
    *position += encoded.len() as i64;
    Ok(())
}

/// `MPI_Pack_external_size`, which is exact.
pub fn pack_external_size(mpi: &Mpi, datarep: &[u8], incount: i64, datatype: TypeHandle) -> Result<i64> {
    check_name(datarep)?;
    let count = usize::try_from(incount)
        .map_err(|_| Error::argument(Class::Count, "incount", incount, "0 or more"))?;
    let definition = mpi.objects().types.get(datatype, "datatype")?.clone();
    Ok(size(&definition, count)? as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: u128 = 0x3fff << 112;
    const EXTENDED_ONE: u128 = 0x3fff_8000_0000_0000_0000;

    #[test]
    fn every_kind_of_extended_number_comes_back_the_same() {
        assert_eq!(to_binary128(EXTENDED_ONE | 0xdead << 96), ONE);
        let (least, negative_zero, infinity) = (1, 1 << 79, 0x7fff_8000_0000_0000_0000);
        let (largest, nan) = (0x7ffe_ffff_ffff_ffff_ffff, 0xffff_c000_0000_0000_0001);
        for extended in [0, negative_zero, least, EXTENDED_ONE + 1, largest, infinity, nan] {
            assert_eq!(to_extended(to_binary128(extended)), extended);
        }
    }

    #[test]
    fn binary128_is_rounded_to_the_nearest_and_ties_to_even() {
        let (half, whole) = (1 << (MORE_BITS - 1), 1 << MORE_BITS);
        assert_eq!(to_extended(ONE + half), EXTENDED_ONE);
        assert_eq!(to_extended(ONE + half + 1), EXTENDED_ONE + 1);
        assert_eq!(to_extended(ONE + whole + half), EXTENDED_ONE + 2);
        assert_eq!(to_extended(ONE - 1), EXTENDED_ONE);
        assert_eq!(to_extended((1 << 112) - 1), 0x0001_8000_0000_0000_0000, "the least normal number");
        assert_eq!(to_extended((TOP_EXPONENT << 112) - 1), 0x7fff_8000_0000_0000_0000, "infinity");
        assert_eq!(to_extended((TOP_EXPONENT << 112) + 1), 0x7fff_c000_0000_0000_0000, "a NaN");
    }
}
