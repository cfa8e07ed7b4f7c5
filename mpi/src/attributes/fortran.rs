//! Attributes as Fortran has them. A value is an integer, and so is that of a predefined key.

use super::{CopyFunction, DeleteFunction, Language, Value};
use crate::constants::*;
use crate::{Mpi, Object, Result};

/// C's predefined keys. In MPICH's ABI, each of Fortran's is one more.
pub const PREDEFINED_KEYS: [i32; 12] = [
    TAG_UB,
    HOST,
    IO,
    WTIME_IS_GLOBAL,
    UNIVERSE_SIZE,
    LASTUSEDCODE,
    APPNUM,
    WIN_BASE,
    WIN_SIZE,
    WIN_DISP_UNIT,
    WIN_CREATE_FLAVOR,
    WIN_MODEL,
];

/// `MPI_Comm_create_keyval`, and the same for the kind of object that is `like` this one.
pub fn create_keyval(
    mpi: &Mpi,
    like: Object,
    copy: CopyFunction,
    delete: DeleteFunction,
    extra_state: i64,
) -> Result<i32> {
    super::create_keyval(mpi, like, Language::Fortran, (Some(copy), Some(delete)), extra_state as usize)
}

/// `MPI_Comm_set_attr`, and the same for datatypes and windows.
pub fn set_attr(mpi: &Mpi, object: Object, keyval: i32, value: i64) -> Result<()> {
    super::write(mpi, object, keyval, Value::Integer(value.into()))
}

/// `MPI_Comm_get_attr`, and the same for datatypes and windows.
pub fn get_attr(mpi: &Mpi, object: Object, keyval: i32) -> Result<Option<i64>> {
    let keyval = PREDEFINED_KEYS.into_iter().find(|key| key + 1 == keyval).unwrap_or(keyval);
    Ok(super::read(mpi, object, keyval, Language::Fortran)?.map(|value| value as i64))
}
