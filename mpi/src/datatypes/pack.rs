//! Packing. The packed form is the bytes of a message, with no header; either side may be on a device.

use crate::arguments::Checked;
use crate::{Class, CommHandle, Data, Error, Mpi, Result, TypeHandle};

/// The `len` bytes of a packed buffer that begin at `position`.
#[inline(always)]
pub(super) fn window(mpi: &Mpi, packed: Data, position: i64, len: usize) -> Result<Checked<'_>> {
    let (name, packed) = (packed.names.count, packed.check(mpi)?);
    let size = packed.count;
    let Some(start) = usize::try_from(position).ok().filter(|&start| start <= size) else {
        return Err(Error::argument(
            Class::Arg,
            "position",
            position,
            format_args!("from 0 to {name}, {size}"),
        ));
    };
    if len > size - start {
        let message = format!("the data has {len} bytes from position {start} on, but {name} is {size}");
        return Err(Error::new(Class::Truncate, message));
    }
    Ok(packed.into_part(start as isize, len))
}

/// `MPI_Pack`
pub fn pack(mpi: &Mpi, data: Data, packed: Data, position: i64, comm: CommHandle) -> Result<i64> {
    mpi.read_team(comm, |_| Ok(()))?;
    let data = data.check(mpi)?;
    let packed = window(mpi, packed, position, data.buffer().len())?;
    Ok(position + mpi.runtime.copy(data.buffer(), packed.buffer()).map_err(Error::of_buffer)? as i64)
}

/// `MPI_Unpack`
pub fn unpack(mpi: &Mpi, packed: Data, position: i64, data: Data, comm: CommHandle) -> Result<i64> {
    mpi.read_team(comm, |_| Ok(()))?;
    let data = data.check(mpi)?;
    let packed = window(mpi, packed, position, data.buffer().len())?;
    Ok(position + mpi.runtime.copy(packed.buffer(), data.buffer()).map_err(Error::of_buffer)? as i64)
}

/// `MPI_Pack_size`, which is exact.
pub fn pack_size(mpi: &Mpi, incount: i64, datatype: TypeHandle, comm: CommHandle) -> Result<i64> {
    mpi.read_team(comm, |_| Ok(()))?;
    let bytes = super::type_size(mpi, datatype)?.checked_mul(incount).filter(|_| incount >= 0);
    bytes.ok_or_else(|| Error::argument(Class::Count, "incount", incount, "0 or more, and fit in memory"))
}
