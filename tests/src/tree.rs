//! The installed tree that all tests share, and the C programs that are built with it.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::SystemTime;

use tempfile::TempDir;

use crate::Gpu;

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is a folder of the workspace")
}

/// The installed tree: `CANELE_TEST_TREE` if that is set, or else one made from the present sources.
pub fn tree() -> &'static Path {
    static TREE: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let tree =
        TREE.get_or_init(|| env::var_os("CANELE_TEST_TREE").map_or_else(stage, |tree| Ok(tree.into())));
    tree.as_ref().unwrap_or_else(|failure| panic!("{failure}"))
}

/// A command of the installed tree, such as `mpicc`.
pub fn tool(name: &str) -> PathBuf {
    tree().join("bin").join(name)
}

/// A new directory, which is removed when it is dropped.
pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("a temporary directory")
}

/// Builds `tests/c/NAME.c`, or `NAME.c` from the repository's root if `name` has a slash.
pub fn compile(name: &str) -> PathBuf {
    build(name, "host", &[])
}

/// Like [`compile`], for the standard ABI.
pub fn compile_standard(name: &str) -> PathBuf {
    build(name, "standard", &["-mpi-abi"])
}

/// Like [`compile`], with the headers and libraries of a face of the emulator, and with `EMULATED_GPU` defined.
pub fn compile_for(gpu: Gpu, name: &str) -> PathBuf {
    build(name, &gpu.name(), &["--emulate-gpu", &gpu.name(), "-DEMULATED_GPU"])
}

/// The same for CUDA.
pub fn compile_for_emulator(name: &str) -> PathBuf {
    compile_for(Gpu::Cuda, name)
}

/// Where Cargo put this test, such as `target/debug`.
fn profile_directory() -> PathBuf {
    let test = env::current_exe().expect("the test's path");
    test.ancestors().nth(2).expect("tests are in PROFILE/deps").into()
}

fn stage() -> Result<PathBuf, String> {
    let built = profile_directory();
    let tree = built.join("staged-tree");
    let _lock = lock(&built.join("staged-tree.lock"));
    let profile = built.file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());
    let mut cargo = Command::new(env!("CARGO"));
    // With this crate in the selection, dependencies have the features that they were just built with.
    cargo
        .args([
            "build",
            "-p",
            "canele-tools",
            "-p",
            "canele-abi",
            "-p",
            "canele-fortran",
            "-p",
            "canele-tests",
            "--profile",
        ])
        .arg(profile);
    cargo.arg("--target-dir").arg(built.parent().expect("a target directory")).current_dir(repository());
    // Build scripts watch some of the variables that Cargo sets for a test, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            cargo.env_remove(name);
        }
    }
    execute(&mut cargo)?;
    let (install, stamp) = (repository().join("tools/install"), tree.join("complete"));
    let inputs = [
        built.join("canele"),
        built.join("libcanele_abi.a"),
        built.join("libcanele_fortran.a"),
        repository().join("abi/link"),
        install.clone(),
    ];
    if is_stale(&stamp, inputs) {
        execute(Command::new(install).arg(&built).arg(&tree))?;
        fs::write(stamp, "").map_err(|cause| cause.to_string())?;
    }
    Ok(tree)
}

fn build(name: &str, variant: &str, flags: &[&str]) -> PathBuf {
    let folder = if name.contains('/') { repository().into() } else { repository().join("tests/c") };
    let source = folder.join(format!("{name}.c"));
    // Programs name the tree that they were linked to, so each tree has its own.
    let key = tree().to_string_lossy().replace('/', "_");
    let directory = profile_directory().join("c-programs").join(key).join(variant);
    fs::create_dir_all(&directory).expect("a directory for C programs");
    let program = directory.join(name.replace('/', "-"));
    let _lock = lock(&program.with_extension("lock"));
    let folders = [source.parent().expect("a folder"), &repository().join("gpu/emulator/tests/c")];
    let neighbours = folders
        .map(|folder| fs::read_dir(folder).expect("a folder of headers"))
        .into_iter()
        .flatten()
        .flatten();
    let headers = neighbours.map(|entry| entry.path()).filter(|path| path.extension() == Some("h".as_ref()));
    if is_stale(&program, headers.chain([source.clone(), tool("canele"), tree().join("include/mpi.h")])) {
        let mut mpicc = Command::new(tool("mpicc"));
        mpicc.args(["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"]).args(flags);
        execute(mpicc.arg(source).arg("-o").arg(&program).args(["-lm", "-ldl"]))
            .unwrap_or_else(|failure| panic!("{failure}"));
    }
    program
}

/// Keeps out other threads and processes until it is dropped.
fn lock(path: &Path) -> File {
    let file = File::create(path).expect("a lock file");
    file.lock().expect("a lock");
    file
}

fn is_stale(product: &Path, inputs: impl IntoIterator<Item = PathBuf>) -> bool {
    let changed = |path: &Path| -> Option<SystemTime> { fs::metadata(path).ok()?.modified().ok() };
    changed(product).is_none_or(|made| inputs.into_iter().any(|input| changed(&input) > Some(made)))
}

fn execute(command: &mut Command) -> Result<(), String> {
    let output = command.output().map_err(|cause| format!("cannot run {command:?}: {cause}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    if output.status.success() { Ok(()) } else { Err(format!("{command:?} failed:\n{errors}")) }
}
