//! Moving and reading the individual and the shared file pointer.

use super::views::View;
use super::{File, find};
use crate::constants::{SEEK_CUR, SEEK_END, SEEK_SET};
use crate::{Class, Error, FileHandle, Mpi, Result};

/// The position that a seek is measured from; `None` for the pointer's own.
fn origin(file: &File, whence: i32) -> Result<Option<u64>> {
    file.allow_seeking()?;
    match whence {
        SEEK_SET => Ok(Some(0)),
        SEEK_CUR => Ok(None),
        SEEK_END => file.view().end(file.size()?).map(Some),
        _ => Err(Error::argument(Class::Arg, "whence", whence, "MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    }
}

fn target(view: &View, origin: u64, offset: i64) -> Result<u64> {
    let origin = (origin / view.unit) as i64;
    if offset < -origin {
        return Err(Error::argument(
            Class::Arg,
            "offset",
            offset,
            format_args!("{} or more, to stay in the view", -origin),
        ));
    }
    view.position(origin.saturating_add(offset))
}

/// `MPI_File_seek`
pub fn file_seek(mpi: &Mpi, fh: FileHandle, offset: i64, whence: i32) -> Result<()> {
    let file = find(mpi, fh)?;
    let origin = origin(&file, whence)?;
    let mut state = file.state.lock();
    state.pointer = target(&state.rules.view, origin.unwrap_or(state.pointer), offset)?;
    Ok(())
}

/// `MPI_File_get_position`
pub fn file_get_position(mpi: &Mpi, fh: FileHandle) -> Result<i64> {
    let file = find(mpi, fh)?;
    file.allow_seeking()?;
    let state = file.state.lock();
    Ok((state.pointer / state.rules.view.unit) as i64)
}

/// `MPI_File_seek_shared`
pub fn file_seek_shared(mpi: &Mpi, fh: FileHandle, offset: i64, whence: i32) -> Result<()> {
    let file = find(mpi, fh)?;
    let (agreement, view) = (&mut file.agreement(mpi), file.view());
    agreement.same("(offset, whence)", Ok((offset, whence)))?;
    let origin = agreement.delegate(|| origin(&file, whence))?;
    file.shared.shift_together(agreement, |old| target(&view, origin.unwrap_or(old), offset)).map(drop)
}

/// `MPI_File_get_position_shared`
pub fn file_get_position_shared(mpi: &Mpi, fh: FileHandle) -> Result<i64> {
    let file = find(mpi, fh)?;
    file.allow_seeking()?;
    Ok((file.shared.get()? / file.view().unit) as i64)
}
