//! What a program may ask about the ABI, in MPI 5.
//!
//! Fortran's types have fixed sizes and values here, so they can be read and never set.

use crate::datatypes::PREDEFINED;
use crate::{Class, Error, InfoHandle, Process, Result};

/// The answers that differ in `libmpi_abi.so.1`.
pub mod standard {
    use crate::{Process, Result};

    /// Its `MPI_MAX_STRINGTAG_LEN`, which is the greater, and so the limit for both.
    pub(crate) const MAX_STRINGTAG_LEN: i32 = 1024;

    /// `MPI_Abi_get_version`
    pub fn abi_get_version(_: &Process) -> Result<(i32, i32)> {
        Ok((1, 0))
    }

    /// `MPI_Get_version`
    pub fn get_version(_: &Process) -> Result<(i32, i32)> {
        Ok((5, 0))
    }

    /// `MPI_Get_library_version`
    pub fn get_library_version(_: &Process) -> Result<&'static str> {
        Ok(concat!("Canele ", env!("CARGO_PKG_VERSION"), ", with the standard ABI"))
    }
}

/// `MPI_Abi_get_version`. The answer means that this is not the standard ABI.
pub fn abi_get_version(_: &Process) -> Result<(i32, i32)> {
    Ok((-1, -1))
}

/// The key and the value that give the size of the predefined type `MPI_{name}`.
fn size(name: &str) -> Option<(String, String)> {
    let found = PREDEFINED.iter().find(|predefined| predefined.name.strip_prefix("MPI_") == Some(name))?;
    Some((format!("mpi_{}_size", name.to_lowercase()), found.handle.gapless_size()?.to_string()))
}

/// `MPI_Abi_get_info`
pub fn abi_get_info(process: &Process) -> Result<InfoHandle> {
    process.add_info(["AINT", "COUNT", "OFFSET"].into_iter().filter_map(size).collect())
}

/// `MPI_Abi_get_fortran_info`
pub fn abi_get_fortran_info(process: &Process) -> Result<InfoHandle> {
    let optional = "LOGICAL1 LOGICAL2 LOGICAL4 LOGICAL8 LOGICAL16 INTEGER1 INTEGER2 INTEGER4 INTEGER8 INTEGER16 \
                    REAL2 REAL4 REAL8 REAL16 COMPLEX4 COMPLEX8 COMPLEX16 COMPLEX32 DOUBLE_COMPLEX";
    let support =
        |name: &str| (format!("mpi_{}_supported", name.to_lowercase()), size(name).is_some().to_string());
    let sizes = ["LOGICAL", "INTEGER", "REAL", "DOUBLE_PRECISION"].into_iter().filter_map(size);
    process.add_info(sizes.chain(optional.split(' ').map(support)).collect())
}

/// `MPI_Abi_set_fortran_info`
pub fn abi_set_fortran_info(process: &Process, info: InfoHandle) -> Result<()> {
    process.info(info)?;
    Err(Error::new(Class::Abi, "Fortran's types are set already; MPI_Abi_get_fortran_info describes them"))
}

/// `MPI_Abi_get_fortran_booleans`
pub fn abi_get_fortran_booleans(_: &Process, logical_size: i32) -> Result<(Vec<u8>, Vec<u8>, bool)> {
    if ![1, 2, 4, 8, 16].contains(&logical_size) {
        return Err(Error::argument(Class::Arg, "logical_size", logical_size, "1, 2, 4, 8 or 16"));
    }
    let no = vec![0; logical_size as usize];
    let mut yes = no.clone();
    yes[if cfg!(target_endian = "big") { no.len() - 1 } else { 0 }] = 1;
    Ok((yes, no, true))
}

/// `MPI_Abi_set_fortran_booleans`
pub fn abi_set_fortran_booleans(process: &Process, logical_size: i32, _: usize, _: usize) -> Result<()> {
    abi_get_fortran_booleans(process, logical_size)?;
    Err(Error::new(Class::Abi, "Fortran's booleans are set already; MPI_Abi_get_fortran_booleans gives them"))
}
