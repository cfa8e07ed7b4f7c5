//! Compiles the library that gives a simulated program the simulated time.

use std::env;
use std::path::PathBuf;

const SOURCE: &str = "src/simulation/clock.c";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut build = cc::Build::new();
    build.std("gnu11").opt_level(2).debug(false).pic(true).warnings(true).extra_warnings(true);
    let mut command = build.get_compiler().to_command();
    command.args(["-D_GNU_SOURCE", "-shared", "-pthread", "-Wl,-z,defs", "-o"]);
    command.arg(out.join("clock.so")).args([SOURCE, "-ldl"]);
    assert!(command.status().expect("the C compiler runs").success(), "cannot build it: {command:?}");
}
