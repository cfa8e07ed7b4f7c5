//! Copies the sources of the locks and the tasks, with loom's primitives in place of the real ones.
//!
//! Loom's cannot be made in a constant, and the crates are slow to build. So the sources themselves know nothing of it.

use std::path::Path;
use std::{env, fs};

const SOURCES: [&str; 4] =
    ["core/src/bias.rs", "core/src/lock.rs", "core/src/tasks.rs", "mpi/src/one_sided/locks.rs"];

const SPELLINGS: [(&str, &str); 15] = [
    ("//!", "//"),
    ("const fn", "fn"),
    ("std::sync::atomic", "loom::sync::atomic"),
    ("std::thread::yield_now", "loom::thread::yield_now"),
    // With `membarrier` at the other end, it acts as a real one.
    ("compiler_fence", "fence"),
    // Loom's threads are all one to the system.
    (r#"target_arch = "x86_64""#, "false"),
    ("static HAS_OTHERS: AtomicBool = AtomicBool::new(false);", HAS_OTHERS),
    ("RawMutex::INIT", "RawMutex::new()"),
    ("use parking_lot::lock_api", "// "),
    ("parking_lot::", "crate::stand_ins::"),
    ("rustix::thread::", "crate::stand_ins::"),
    ("canele::raw::", "crate::stand_ins::"),
    ("use serde::", "// "),
    (", Serialize, Deserialize", ""),
    ("/// Whether a thread of Canelé's own", "// "),
];

const HAS_OTHERS: &str = "loom::lazy_static!(static ref HAS_OTHERS: AtomicBool = AtomicBool::new(false););";

fn main() {
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    for source in SOURCES.map(|source| Path::new("../..").join(source)) {
        println!("cargo::rerun-if-changed={}", source.display());
        let text = fs::read_to_string(&source).expect("the source is there");
        let code = text.split("#[cfg(test)]").next().unwrap_or_default().to_string();
        let code = SPELLINGS.iter().fold(code, |code, (real, model)| code.replace(real, model));
        fs::write(Path::new(&out).join(source.file_name().expect("it is a file")), code)
            .expect("there is room");
    }
}
