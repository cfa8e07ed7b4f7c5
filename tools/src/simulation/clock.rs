//! The preloaded library, `clock.c`, by which a program's own clocks and sleeps are simulated.

use std::ffi::OsString;
use std::path::Path;

use canele_base::Result;
use canele_launch::launcher::Program;

use super::MemoryFile;
use crate::lists;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));

/// Gives it to the `programs`, for their own calls and those of the `libraries`. The file must outlive them.
pub(super) fn preload(programs: &mut [Program], libraries: &[OsString]) -> Result<MemoryFile> {
    let file = MemoryFile::new("clock", LIBRARY)?;
    let names = libraries.iter().filter_map(|library| Path::new(library).file_name());
    let names = OsString::from_iter(names.flat_map(|name| [name, ":".as_ref()]));
    for program in programs {
        lists::append(program, "LD_PRELOAD", [file.path()]);
        // AddressSanitizer insists on coming first, which matters only for the functions that allocate.
        lists::append(program, "ASAN_OPTIONS", ["verify_asan_link_order=0"]);
        program.environment.push(("CANELE_SIMULATED_LIBRARIES".into(), names.clone()));
    }
    Ok(file)
}
