//! Where the user's cached files go.

use std::env;
use std::path::PathBuf;

/// Canelé's folder in `XDG_CACHE_HOME` or `~/.cache`, if there is either. It may not exist yet.
pub fn cache_folder() -> Option<PathBuf> {
    let general =
        [env::var_os("XDG_CACHE_HOME").map(PathBuf::from), env::home_dir().map(|home| home.join(".cache"))];
    general.into_iter().flatten().find(|path| path.is_absolute()).map(|path| path.join("canele"))
}
