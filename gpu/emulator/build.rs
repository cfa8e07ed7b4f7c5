//! Compiles the emulator's shared libraries: each face of the GPU, and a layer for each network.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The folder of each layer, and the name of the library that it stands in for.
const LAYERS: &[(&str, &str)] =
    &[("cxi", "libfabric.so.1"), ("psm2", "libpsm2.so.2"), ("gdrcopy", "libgdrapi.so.2")];

/// The major versions of ROCm that the HIP face is built as.
const RELEASES: [u32; 3] = [5, 6, 7];

/// A face installs an exit handler and a fault handler, so it stays loaded. -Bsymbolic binds its own calls at link
/// time, which lets CANELE_EMULATOR_ABSENT strike out their symbols.
const RESIDENT: &str = "-Wl,-z,nodelete,-Bsymbolic";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // The last two are links in a checkout, and files in a packaged crate.
    for source in ["include", "kernels.c", "reductions.c"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let mut build = cc::Build::new();
    // Kernels and copies are the inner loops of every test, so even a debug build optimises them.
    build.std("gnu11").define("_GNU_SOURCE", None).opt_level(2).pic(true).warnings(true).extra_warnings(true);
    // Kernels read memory as any type, and round as the PTX does.
    build.flag("-fvisibility=hidden").flag("-fno-strict-aliasing").flag("-ffp-contract=off");

    let common = compile(&build, "common");
    let device = [compile(&build, "device"), common.clone()].concat();
    let soname = |library: &Path| format!("-Wl,-soname,{}", library.file_name().expect("a file").display());
    // Makes a library that calls a face, and finds it beside itself.
    let link_client = |objects: &[PathBuf], library: &Path, face: &Path| {
        let flags = ["-Wl,-z,lazy,-rpath,$ORIGIN", &soname(library)];
        link(&build, &[objects, &[face.into()]].concat(), library, &flags);
    };

    let cuda = out.join("libcuda.so.1");
    link(&build, &[&device[..], &compile(&build, "cuda")].concat(), &cuda, &[RESIDENT, &soname(&cuda)]);
    link_client(&compile(&build, "runtime"), &out.join("libcudart.so"), &cuda);

    for source in ["answers.c", "hip_answers.c", "questions.h", "cases.h", "any_driver.h", "cuda_on_hip.h"] {
        println!("cargo::rerun-if-changed=tests/c/{source}");
    }
    link_questions(&build, "answers.c", &[cuda], &out);

    // hipRTC is a part of the runtime before ROCm 7, and a library of its own from ROCm 6 on.
    let hiprtc = compile(&build, "hiprtc");
    for release in RELEASES {
        let folder = out.join(format!("hip{release}"));
        let hip = folder.join(format!("libamdhip64.so.{release}"));
        let mut face = build.clone();
        face.define("CANELE_ROCM", &*release.to_string()).opt_level(1).out_dir(folder.join("objects"));
        let objects = [&device[..], &compile(&face, "hip"), if release < 7 { &hiprtc } else { &[] }].concat();
        link(&build, &objects, &hip, &[RESIDENT, &soname(&hip)]);
        let mut libraries = vec![hip];
        if release > 5 {
            let compiler = folder.join(format!("libhiprtc.so.{release}"));
            link_client(&hiprtc, &compiler, &libraries[0]);
            libraries.push(compiler);
        }
        link_questions(face.define("__HIP_PLATFORM_AMD__", None), "hip_answers.c", &libraries, &folder);
    }

    // A layer has no soname, or the loader would take it for the real library that it asks for.
    let network = [compile(&build, "network"), common].concat();
    for (folder, name) in LAYERS {
        let objects = [&network[..], &compile(&build, folder)].concat();
        link(&build, &objects, &out.join(folder).join(name), &[RESIDENT]);
    }
}

/// Compiles the C files in `folder`.
fn compile(build: &cc::Build, folder: &str) -> Vec<PathBuf> {
    println!("cargo::rerun-if-changed={folder}");
    let mut sources: Vec<PathBuf> = fs::read_dir(folder)
        .expect("the folder is part of this crate")
        .map(|entry| entry.expect("the folder can be read").path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "c"))
        .collect();
    sources.sort();
    build.clone().files(sources).compile_intermediates()
}

fn link(build: &cc::Build, inputs: &[PathBuf], library: &Path, flags: &[&str]) {
    fs::create_dir_all(library.parent().expect("a folder")).expect("the build directory can be written");
    let mut command = build.get_compiler().to_command();
    command.args(["-shared", "-pthread", "-Wl,-z,defs", "-o"]).arg(library);
    run(command.args(inputs).args(flags).arg("-ldl"));
}

/// Makes the program `answers`, which `canele check` runs on real drivers too. With lazy binding, a call that one
/// lacks fails only its own case.
fn link_questions(build: &cc::Build, source: &str, libraries: &[PathBuf], folder: &Path) {
    let mut command = build.get_compiler().to_command();
    command.args(["-fvisibility=default", "-O1", "-Iinclude", "-pthread", "-Wl,-z,lazy"]);
    run(command.arg(Path::new("tests/c").join(source)).args(libraries).arg("-o").arg(folder.join("answers")));
}

fn run(compiler: &mut Command) {
    assert!(compiler.status().expect("the C compiler runs").success(), "{compiler:?} has failed");
}
