//! Where the emulated GPU's libraries and headers are.

use std::path::PathBuf;

use canele_base::Result;

use crate::{failure, tree, usage};

/// Checks the value of `--emulate-gpu`.
pub(crate) fn check_kind(kind: &str) -> Result<()> {
    match kind {
        "cuda" => Ok(()),
        _ => Err(usage(format!("--emulate-gpu needs the kind of GPU, which must be cuda, not `{kind}`"))),
    }
}

/// The directory of the libraries. The headers are in its `include`.
pub(crate) fn directory() -> Result<PathBuf> {
    let installed = tree::root()?.join("lib/canele/emulator");
    if installed.is_dir() {
        Ok(installed)
    } else {
        Err(failure(format!("{} is missing", installed.display())))
    }
}
