//! The standard ABI of MPI 5: its values, and which library a process binds to. `ci/mpich-abi` has the rest.

use std::path::{Path, PathBuf};

use canele_tests::{Job, compile_standard, has, scratch, tool, tree};

const OURS: &str = "with the standard ABI";

/// It is a program, and also a module for [`HOST`].
const PROGRAM: &str = r#"
#include <mpi.h>
#include <stdio.h>
int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    return puts(version) < 0;
}"#;

/// Loads a module as an interpreter does.
const HOST: &str = r#"
#include <dlfcn.h>
int main(int argc, char **argv) { return ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), "main"))(); }"#;

const OTHER_MPI: &str = r#"
#include <stdio.h>
int MPI_Get_library_version(char *version, int *length) { return *length = sprintf(version, "Other"); }"#;

const PROFILER: &str = r#"
#include <mpi.h>
#include <stdio.h>
int MPI_Get_library_version(char *version, int *length) {
    puts("profiled");
    return PMPI_Get_library_version(version, length);
}"#;

/// Compiles `source` as the file `name` of `folder`.
pub fn build(compiler: impl AsRef<Path>, folder: &Path, name: &str, source: &str, flags: &str) -> PathBuf {
    let job = Job::new("env").without_launcher().arg("-C").arg(folder).arg(compiler.as_ref());
    let job = job.args(["-xc", "-", "-xnone", "-fPIC", "-o", name]).args(flags.split_whitespace());
    job.stdin(source).run().succeeded();
    folder.join(name)
}

#[test]
fn every_kind_of_value_is_translated() {
    Job::new(compile_standard("mpi_standard_abi")).ranks(3).run().succeeded().quietly().printed(OURS);
}

#[test]
fn small_messages_allocate_nothing() {
    Job::new(compile_standard("mpi_costs"))
        .arg("small_messages_allocate_nothing")
        .run()
        .succeeded()
        .quietly();
}

#[test]
fn a_module_and_a_profiler_bind_to_it_though_another_libmpi_is_on_the_path() {
    let folder = scratch();
    let folder = folder.path();
    build("cc", folder, "libmpi.so.12", OTHER_MPI, "-shared");
    let module = build(tool("mpicc_abi"), folder, "module.so", PROGRAM, "-shared");
    let profiler = build(tool("mpicc_abi"), folder, "profiler.so", PROFILER, "-shared");
    let job = Job::new(build("cc", folder, "host", HOST, "-ldl"))
        .arg(module)
        .ranks(1)
        .env("LD_LIBRARY_PATH", folder);
    job.clone().run().succeeded().printed(OURS);
    for swap in [&[][..], &["--swap"]] {
        let job = job.clone().options(swap).options(["-env", "LD_PRELOAD"]).options([&profiler]);
        let outcome = job.run();
        assert_eq!(outcome.succeeded().printed(OURS).stdout.matches("profiled").count(), 1, "{outcome}");
    }
}

#[test]
fn a_swap_gives_each_process_the_abi_that_it_was_linked_with() {
    let folder = scratch();
    let (folder, include) = (folder.path(), tree().join("include"));
    let host = build("cc", folder, "host", HOST, "-ldl");
    for (soname, answer) in [("libmpi_abi.so.1", OURS), ("libmpi.so.12", "with the ABI of MPICH")] {
        build("cc", folder, soname, OTHER_MPI, &format!("-shared -Wl,-soname,{soname}"));
        let flags = format!("-I{} -Wl,--disable-new-dtags,-rpath,$ORIGIN {soname}", include.display());
        let program = build("cc", folder, "program", PROGRAM, &flags);
        let module = build("cc", folder, "module.so", PROGRAM, &format!("-shared {flags}"));
        for job in [Job::new(&program).ranks(1), Job::new(&host).arg(&module).ranks(1)] {
            job.clone().run().succeeded().printed("Other");
            job.options(["--swap"]).run().succeeded().quietly().printed(answer);
        }
    }
}

#[test]
fn each_wrapper_and_pkg_config_select_it() {
    let pkg_config = Job::new("pkg-config").env("PKG_CONFIG_PATH", tree().join("lib/pkgconfig"));
    let wrappers = [
        Job::new(tool("mpicc")).args(["-mpi-abi", "-show"]),
        Job::new(tool("mpicc_abi")).arg("-show"),
        Job::new(tool("mpicxx_abi")).arg("-show"),
    ];
    let pkg_config = has("pkg-config").then(|| pkg_config.args(["--cflags", "--libs", "mpi_abi"]));
    for job in wrappers.into_iter().chain(pkg_config) {
        let outcome = job.without_launcher().run();
        let words: Vec<_> = outcome.succeeded().stdout.split_whitespace().collect();
        assert!(words.contains(&"-DMPI_ABI") && words.last() == Some(&"-lmpi_abi"), "{outcome}");
        assert!(!words.contains(&"-lmpi") && !words.contains(&"-mpi-abi"), "{outcome}");
    }
}
