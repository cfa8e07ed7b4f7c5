//! The library that the registration cache's policy `pukabi` needs in each rank's `LD_PRELOAD`.

use std::path::{Path, PathBuf};

use canele_base::settings::CachePolicy;
use canele_base::{Error, Result, Settings, report};
use canele_launch::launcher::Program;
use canele_pukabi::{LIBRARY, NAME};

use crate::tree::{self, CURE};
use crate::{failure, lists};

const POLICY: &str = "NMAD_RCACHE_POLICY";

/// Preloads it if the user's own list names it. The default list does too, but no job is preloaded unasked.
pub(crate) fn preload(program: &mut Program) -> Result<()> {
    let policies = program.variable(POLICY).unwrap_or_default();
    let policies = policies.to_string_lossy();
    let (settings, _) = Settings::parse([(POLICY, &*policies)])?;
    if policies.trim().is_empty() || !settings.rcache_policy.contains(&CachePolicy::Pukabi) {
        return Ok(());
    }
    let library = library()?;
    if library.to_string_lossy().contains([' ', ':']) {
        let library = library.display();
        report(format_args!("{library} is not preloaded, since LD_PRELOAD takes no space or colon; move it"));
        return Ok(());
    }
    // It goes last, since a sanitizer's library must be first.
    if !program.variable("LD_PRELOAD").is_some_and(|list| list.to_string_lossy().contains(NAME)) {
        lists::append(program, "LD_PRELOAD", [library]);
    }
    Ok(())
}

/// The installed tree's, or else one that is unpacked in the user's cache.
fn library() -> Result<PathBuf> {
    let installed = tree::root()?.join("lib/canele").join(NAME);
    if installed.is_file() {
        return Ok(installed);
    }
    unpack(&tree::cache("library", LIBRARY)?)
        .map_err(|error| Error::new(error.kind(), format!("{error}; {CURE}")))
}

/// `canele unpack-pukabi DIR`.
pub(crate) fn unpack(directory: &Path) -> Result<PathBuf> {
    let library = directory.join(NAME);
    canele_emulator::place_file(&library, LIBRARY)
        .map_err(|cause| failure(format!("cannot write {}: {cause}", library.display())))?;
    Ok(library)
}
