//! Compiles the emulator's shared libraries: the GPU's, and a layer for each network.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The folder of each network's layer, and the name of the library that it stands in for.
const LAYERS: &[(&str, &str)] = &[("cxi", "libfabric.so.1"), ("psm2", "libpsm2.so.2")];

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for input in ["cuda", "device", "include", "network", "runtime", "kernels.c"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let mut build = cc::Build::new();
    // Kernels and copies are the inner loops of every test, so even a debug build optimises them.
    build.std("gnu11").define("_GNU_SOURCE", None).opt_level(2).pic(true).warnings(true).extra_warnings(true);
    // Kernels read memory as any type, and round as the PTX does.
    build.flag("-fvisibility=hidden").flag("-fno-strict-aliasing").flag("-ffp-contract=off");

    // It installs an exit handler and a fault handler, so it stays loaded. -Bsymbolic binds its own calls at
    // link time, which lets CANELE_EMULATOR_ABSENT strike out their symbols.
    link(
        &build,
        &["device", "cuda"],
        &out.join("libcuda.so.1"),
        &["-Wl,-z,nodelete,-Bsymbolic,-soname,libcuda.so.1", "-ldl"],
    );
    let driver = out.join("libcuda.so.1");
    let driver = driver.to_str().expect("the build directory's name is UTF-8");
    link(
        &build,
        &["runtime"],
        &out.join("libcudart.so"),
        &[driver, "-Wl,-z,lazy,-rpath,$ORIGIN,-soname,libcudart.so"],
    );

    // A layer has no soname, or the loader would take it for the real library that it asks for.
    for (folder, name) in LAYERS {
        println!("cargo::rerun-if-changed={folder}");
        fs::create_dir_all(out.join(folder)).expect("the build directory can be written");
        link(
            &build,
            &[folder, "network"],
            &out.join(folder).join(name),
            &["-Wl,-z,nodelete,-Bsymbolic", "-ldl"],
        );
    }
}

/// Makes `library` of the C files in `folders`.
fn link(build: &cc::Build, folders: &[&str], library: &Path, flags: &[&str]) {
    let mut sources: Vec<PathBuf> = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).expect("the folder is part of this crate"))
        .map(|entry| entry.expect("the folder can be read").path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "c"))
        .collect();
    sources.sort();
    let objects = build.clone().files(sources).compile_intermediates();
    let name = library.file_name().expect("the path ends in a file's name").display();
    let mut command = build.get_compiler().to_command();
    command.args(["-shared", "-pthread", "-Wl,-z,defs", "-o"]).arg(library);
    let status = command.args(objects).args(flags).status().expect("the C compiler runs");
    assert!(status.success(), "cannot link {name}: {command:?}");
}
