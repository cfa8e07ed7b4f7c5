//! The installed tree. It is found from where this executable is, so it may be moved.

use std::convert::identity;
use std::env;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use canele_base::{Error, Result, cache_folder};

use crate::failure;

/// The cure for a [`cache`] that cannot be written.
pub(crate) const CURE: &str = "set XDG_CACHE_HOME to a directory that you can write to";

/// This executable, with links followed.
pub(crate) fn executable() -> Result<PathBuf> {
    env::current_exe().map_err(|cause| failure(format!("cannot find the canele executable: {cause}")))
}

/// Becomes a job of two ranks that each run `canele COMMAND ARGUMENTS`. It returns only if it cannot.
pub(crate) fn exec_on_two_ranks(command: &str, arguments: &[OsString]) -> Error {
    executable().map_or_else(identity, |this| {
        let mut job = Command::new(&this);
        let cause =
            job.arg0("canele").args(["mpiexec", "-n", "2"]).arg(&this).arg(command).args(arguments).exec();
        failure(format!("cannot run {}: {cause}", this.display()))
    })
}

/// The directory whose `bin` holds this executable.
pub(crate) fn root() -> Result<PathBuf> {
    Ok(executable()?.ancestors().nth(2).unwrap_or("/".as_ref()).into())
}

/// The [`root`], for what needs `part` of the C interface in it.
pub(crate) fn with(part: &str) -> Result<PathBuf> {
    let root = root()?;
    // A prefix such as /usr/local may hold another MPI's files beside this executable alone.
    match [part, "lib/canele"].map(|part| root.join(part)).iter().find(|path| !path.exists()) {
        None => Ok(root),
        Some(path) => Err(failure(format!(
            "{} is missing: this canele has no MPI library, as `cargo install` builds the command alone; run \
             `make install PREFIX=DIR` in Canelé's source, or install its tarball, wheel or .deb, and use the \
             commands that come with that",
            path.display()
        ))),
    }
}

/// A short name for `contents`.
pub(crate) fn digest(contents: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Where to unpack `what` when there is no tree, as after `cargo install`. The name depends on the contents, so
/// that versions do not overwrite each other.
pub(crate) fn cache(what: &str, contents: impl Hash) -> Result<PathBuf> {
    let homeless = || failure(format!("there is no home directory to unpack the {what} in; {CURE}"));
    Ok(cache_folder().ok_or_else(homeless)?.join(format!("{what}-{}", digest(contents))))
}
