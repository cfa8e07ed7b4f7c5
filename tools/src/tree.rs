//! The installed tree. It is found from where this executable is, so it may be moved.

use std::env;
use std::path::PathBuf;

use canele_base::Result;

use crate::failure;

/// This executable, with links followed.
pub(crate) fn executable() -> Result<PathBuf> {
    env::current_exe().map_err(|cause| failure(format!("cannot find the canele executable: {cause}")))
}

/// The directory whose `bin` holds this executable.
pub(crate) fn root() -> Result<PathBuf> {
    Ok(executable()?.ancestors().nth(2).unwrap_or("/".as_ref()).into())
}
