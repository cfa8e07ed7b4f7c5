//! Compiles the preloaded library.

use std::env;
use std::path::PathBuf;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=pukabi.c");
    let mut build = cc::Build::new();
    // Every `free` of the program passes through it, so even a debug build optimises it.
    build.std("gnu11").opt_level(2).pic(true).warnings(true).extra_warnings(true);
    let mut command = build.get_compiler().to_command();
    command.args(["-D_GNU_SOURCE", "-shared", "-pthread", "-Wl,-z,defs,-z,now,-z,nodelete", "-o"]);
    command.arg(out.join("libcanele-pukabi.so")).args(["pukabi.c", "-ldl"]);
    assert!(command.status().expect("the C compiler runs").success(), "cannot build it: {command:?}");
}
