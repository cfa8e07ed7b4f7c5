//! Atomic mode, and sending writes to the storage.

use super::find;
use crate::constants::MODE_RDONLY;
use crate::{Class, Error, FileHandle, Mpi, Result};

/// `MPI_File_set_atomicity`
pub fn file_set_atomicity(mpi: &Mpi, fh: FileHandle, flag: bool) -> Result<()> {
    let file = find(mpi, fh)?;
    file.quiet_agreement(mpi).same("flag", Ok(flag))?;
    if flag && !file.has_locks && file.team.size() > 1 && file.amode & MODE_RDONLY == 0 {
        let (path, cure) = (file.disk.path.display(), "on Lustre, mount with -o flock");
        let message =
            format!("atomic mode needs locks, but the processes do not see one another's on {path}; {cure}");
        return Err(Error::new(Class::UnsupportedOperation, message));
    }
    file.state.lock().rules.is_atomic = flag;
    Ok(())
}

/// `MPI_File_get_atomicity`
pub fn file_get_atomicity(mpi: &Mpi, fh: FileHandle) -> Result<bool> {
    Ok(find(mpi, fh)?.rules().is_atomic)
}

/// `MPI_File_sync`
pub fn file_sync(mpi: &Mpi, fh: FileHandle) -> Result<()> {
    let file = find(mpi, fh)?;
    let agreement = &mut file.quiet_agreement(mpi);
    agreement
        .settle(file.require_no_split().and_then(|()| file.disk.sync()).and_then(|()| file.disk.refresh()))
}
