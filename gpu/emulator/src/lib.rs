//! A strict emulated GPU, for developing and testing without one.
//!
//! The emulator is C, which the build script turns into stand-ins for the libraries of CUDA and HIP. This
//! crate carries those libraries and their headers, and writes them where the loader can find them.
//! `docs/emulator.md` gives the rules, variables and counters.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

macro_rules! files {
    (built: $($built:literal),*; headers: $($header:literal),*) => {
        &[
            $(($built, include_bytes!(concat!(env!("OUT_DIR"), "/", $built))),)*
            $(($header, include_bytes!(concat!("../", $header))),)*
        ]
    };
}

/// The libraries, the headers and the programs `answers`, each with its name relative to the emulator's directory.
pub const FILES: &[(&str, &[u8])] = files! {
    built: "libcuda.so.1", "libcudart.so", "answers", "cxi/libfabric.so.1", "psm2/libpsm2.so.2",
        "gdrcopy/libgdrapi.so.2",
        "hip5/libamdhip64.so.5", "hip6/libamdhip64.so.6", "hip6/libhiprtc.so.6",
        "hip7/libamdhip64.so.7", "hip7/libhiprtc.so.7", "hip5/answers", "hip6/answers", "hip7/answers";
    headers: "include/canele_emulator.h", "include/cuda.h", "include/cuda_types.h",
        "include/cuda_runtime.h", "include/cuda_runtime_api.h", "include/hip/hip_runtime.h",
        "include/hip/hip_runtime_api.h", "include/hip/hip_types.h", "include/hip/hip_version.h",
        "include/hip/hiprtc.h"
};

/// What the program `answers` printed on a real GPU.
pub const ANSWERS_OF_AN_H100: &str = include_str!("../tests/answers.txt");

/// The symbolic links beside [`FILES`], each with its target. A copy would be loaded as a second driver.
pub const LINKS: &[(&str, &str)] = &[
    ("libcuda.so", "libcuda.so.1"),
    ("hip5/libamdhip64.so", "libamdhip64.so.5"),
    ("hip6/libamdhip64.so", "libamdhip64.so.6"),
    ("hip6/libhiprtc.so", "libhiprtc.so.6"),
    ("hip7/libamdhip64.so", "libamdhip64.so.7"),
    ("hip7/libhiprtc.so", "libhiprtc.so.7"),
];

/// What Canelé calls on HIP in place of a call of CUDA that tests count or make fail.
pub fn name_on_hip(cuda: &str) -> Option<&'static str> {
    let (_, rest) = include_str!("../tests/c/cuda_on_hip.names.h").split_once(&format!("SAME({cuda}, "))?;
    rest.split_once(')').map(|(name, _)| name)
}

/// Writes [`FILES`] and [`LINKS`] under `dir`, which is made if need be.
///
/// What is already right is left alone, and anything else is replaced by a rename. So any number of
/// processes may unpack into one directory while others run from it.
pub fn unpack(dir: &Path) -> io::Result<()> {
    let explain = |name: &str, error: io::Error| {
        let path = dir.join(name);
        io::Error::new(error.kind(), format!("cannot write the emulator's {}: {error}", path.display()))
    };
    for (name, bytes) in FILES {
        place_file(&dir.join(name), bytes).map_err(|error| explain(name, error))?;
    }
    for (name, target) in LINKS {
        place_link(dir, name, target).map_err(|error| explain(name, error))?;
    }
    Ok(())
}

/// Writes one file as [`unpack`] does. One with no extension is a program.
pub fn place_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    let dir = path.parent().expect("the path ends in a file's name");
    fs::create_dir_all(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    let mode = if path.extension().is_none() { 0o755 } else { 0o644 };
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}

fn place_link(dir: &Path, name: &str, target: &str) -> io::Result<()> {
    let path = dir.join(name);
    if !fs::read_link(&path).is_ok_and(|present| present == Path::new(target)) {
        tempfile::Builder::new().make_in(dir, |link| symlink(target, link))?.persist(path)?;
    }
    Ok(())
}
