//! `MPI_Status`, and what a program may ask of one.

use canele::raw;

use crate::constants::{ANY_SOURCE, ANY_TAG, PROC_NULL, SUCCESS, UNDEFINED};
use crate::datatypes::inspect;
use crate::{Class, Error, Mpi, Process, Result, TypeHandle};

/// An `MPI_Status`, as MPICH's ABI lays it out.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Status {
    /// The low half of the message's length in bytes.
    bytes_low: u32,
    /// The high half, above one bit that is set if the operation was cancelled.
    bytes_high: u32,
    source: i32,
    tag: i32,
    /// Set only for an idle request, and by a call that completes several if one failed.
    pub(super) error: i32,
}

impl Status {
    /// What a null or inactive request gives.
    pub(crate) const EMPTY: Self = Self::new(ANY_SOURCE, ANY_TAG, 0);
    /// What a receive from `MPI_PROC_NULL` gives.
    pub(super) const NO_PROCESS: Self = Self::new(PROC_NULL, ANY_TAG, 0);
    pub(super) const CANCELLED: Self = Self { bytes_high: 1, ..Self::EMPTY };

    #[inline]
    pub(crate) const fn new(source: i32, tag: i32, bytes: u64) -> Self {
        Self { bytes_low: bytes as u32, bytes_high: ((bytes >> 32) as u32) << 1, source, tag, error: SUCCESS }
    }

    /// Of a message that `source` sent.
    #[inline(always)]
    pub(super) fn of(message: &raw::Status, source: i32) -> Self {
        Self::new(source, message.tag as i32, message.len as u64)
    }

    /// Copies this to the program's status, if it wants one, but for the error field.
    #[inline]
    pub(crate) fn report(self, to: Option<&mut Self>) {
        if let Some(to) = to {
            (to.bytes_low, to.bytes_high, to.source, to.tag) =
                (self.bytes_low, self.bytes_high, self.source, self.tag);
        }
    }

    /// Gives the status of a null or inactive request, which alone has its error field defined.
    #[inline]
    pub(super) fn report_idle(to: Option<&mut Self>) {
        if let Some(to) = to {
            *to = Self::EMPTY;
        }
    }

    fn bytes(&self) -> u64 {
        u64::from(self.bytes_high >> 1) << 32 | u64::from(self.bytes_low)
    }
}

/// `MPI_Get_count`
pub fn get_count(mpi: &Mpi, status: &Status, datatype: TypeHandle) -> Result<i64> {
    let size = inspect(mpi, datatype, |datatype| datatype.size() as u64)?;
    Ok(match status.bytes() {
        0 => 0,
        bytes if bytes.is_multiple_of(size) => (bytes / size) as i64,
        _ => UNDEFINED.into(),
    })
}

/// `MPI_Get_elements`
pub fn get_elements(mpi: &Mpi, status: &Status, datatype: TypeHandle) -> Result<i64> {
    let elements = inspect(mpi, datatype, |datatype| datatype.elements(status.bytes()))?;
    Ok(elements.map_or(UNDEFINED.into(), |elements| elements as i64))
}

pub use get_elements as get_elements_x;

/// `MPI_Status_set_elements`
pub fn status_set_elements(mpi: &Mpi, status: &mut Status, datatype: TypeHandle, count: i64) -> Result<()> {
    let bytes = inspect(mpi, datatype, |datatype| datatype.bytes_of_elements(count.try_into().ok()?))?;
    let Some(bytes) = bytes.filter(|&bytes| i64::try_from(bytes).is_ok()) else {
        return Err(Error::argument(
            Class::Count,
            "count",
            count,
            "a number of elements that a message can have",
        ));
    };
    let counted = Status::new(0, 0, bytes);
    (status.bytes_low, status.bytes_high) = (counted.bytes_low, counted.bytes_high | status.bytes_high & 1);
    Ok(())
}

pub use status_set_elements as status_set_elements_x;

/// `MPI_Status_set_cancelled`
pub fn status_set_cancelled(_: &Mpi, status: &mut Status, flag: bool) -> Result<()> {
    status.bytes_high = status.bytes_high & !1 | u32::from(flag);
    Ok(())
}

/// `MPI_Status_get_source`
pub fn status_get_source(_: &Process, status: &Status) -> Result<i32> {
    Ok(status.source)
}

/// `MPI_Status_set_source`
pub fn status_set_source(_: &Process, status: &mut Status, source: i32) -> Result<()> {
    status.source = source;
    Ok(())
}

/// `MPI_Status_get_tag`
pub fn status_get_tag(_: &Process, status: &Status) -> Result<i32> {
    Ok(status.tag)
}

/// `MPI_Status_set_tag`
pub fn status_set_tag(_: &Process, status: &mut Status, tag: i32) -> Result<()> {
    status.tag = tag;
    Ok(())
}

/// `MPI_Status_get_error`
pub fn status_get_error(_: &Process, status: &Status) -> Result<i32> {
    Ok(status.error)
}

/// `MPI_Status_set_error`
pub fn status_set_error(_: &Process, status: &mut Status, error: i32) -> Result<()> {
    status.error = error;
    Ok(())
}

/// `MPI_Test_cancelled`
pub fn test_cancelled(_: &Mpi, status: &Status) -> Result<bool> {
    Ok(status.bytes_high & 1 == 1)
}
