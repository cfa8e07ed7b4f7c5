//! How other people's builds and prebuilt programs find the library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use canele_tests::{Job, has, scratch, tool, tree};

use crate::standard_abi::build;

const PROGRAM: &str = r#"
int MPI_Get_library_version(char *, int *), puts(const char *);
int main(void) {
    static char version[8192];
    int length;
    MPI_Get_library_version(version, &length);
    return puts(version) < 0;
}"#;

const OTHER_MPI: &str = r#"
#include <stdio.h>
__attribute__((constructor)) static void greet(void) { puts("another MPI is loaded"); }
int MPI_Get_library_version(char *version, int *length) { return *length = sprintf(version, "Other"); }"#;

/// A program that asks for `sonames`, and whose RPATH leads to another MPI by those names.
fn prebuilt(folder: &Path, sonames: &[&str]) -> PathBuf {
    for soname in sonames {
        build("cc", folder, soname, OTHER_MPI, &format!("-shared -Wl,-soname,{soname}"));
    }
    let flags = format!("-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN {}", sonames.join(" "));
    build("cc", folder, "program", PROGRAM, &flags)
}

#[track_caller]
fn runs_on_canele_alone(job: Job) {
    let outcome = job.run();
    assert!(outcome.succeeded().quietly().stdout.starts_with("Canele"), "{outcome}");
    assert!(!outcome.stdout.contains("another MPI"), "{outcome}");
}

#[test]
fn a_swap_holds_over_an_rpath() {
    let folder = scratch();
    let program = prebuilt(folder.path(), &["libmpi.so.12"]);
    Job::new(&program).env("LD_LIBRARY_PATH", tree().join("lib")).run().succeeded().printed("Other");
    runs_on_canele_alone(Job::new(&program).options(["--swap"]));
    runs_on_canele_alone(Job::tool("canele").arg("run").arg(&program));
    runs_on_canele_alone(Job::new(tool("canele")).arg("swap").arg(&program));
}

#[test]
fn a_swap_answers_to_crays_and_debians_sonames_whether_or_not_they_exist() {
    let sonames = [
        "libmpi_gnu.so.12",
        "libmpi_gnu_123.so.12",
        "libmpi_amd.so.12",
        "libmpi_gtl_cuda.so",
        "libmpi_gtl_hsa.so.0",
        "libmpich.so.12",
    ];
    let folder = scratch();
    let job = Job::tool("canele").args(["run", "-n", "1"]).arg(prebuilt(folder.path(), &sonames));
    runs_on_canele_alone(job.clone());
    sonames.iter().for_each(|soname| fs::remove_file(folder.path().join(soname)).unwrap());
    runs_on_canele_alone(job);
}

#[test]
fn the_users_own_preload_comes_before_a_swap() {
    let folder = scratch();
    let job = Job::new(prebuilt(folder.path(), &["libmpi.so.12"])).ranks(1);
    let profiler = build("cc", folder.path(), "profiler.so", OTHER_MPI, "-shared");
    job.options(["--swap", "-env", "LD_PRELOAD"]).options([profiler]).run().succeeded().printed("Other");
}

#[test]
fn a_swap_that_cannot_work_is_refused() {
    let folder = scratch();
    let spaced = folder.path().join("a tree");
    fs::create_dir_all(spaced.join("bin")).unwrap();
    assert!(Command::new("cp").arg(tool("canele")).arg(spaced.join("bin")).status().unwrap().success());
    let job = Job::new(spaced.join("bin/canele")).without_launcher().args(["swap", "true"]);
    job.clone().run().exited(1).reported("make install");
    fs::create_dir_all(spaced.join("lib/canele/aliases")).unwrap();
    job.run().exited(1).reported("no space or colon");
}

#[test]
fn the_wrapper_answers_the_queries_of_build_tools() {
    let root = fs::canonicalize(tree()).unwrap();
    let root = root.display();
    let (compile, link) = (format!("-I{root}/include"), format!("-L{root}/lib -Wl,-rpath,{root}/lib -lmpi"));
    let ask = |query: &str| Job::tool("mpicc").env("MPICH_CC", "ccache gcc").args(query.split(' ')).run();
    for (query, answer) in [
        ("-show", format!("ccache gcc {compile} {link}")),
        ("-show -c a.c", format!("ccache gcc {compile} -c a.c")),
        ("-compile-info", format!("ccache gcc {compile}")),
        ("-showme:compile", compile.clone()),
        ("-show-link-info", link.clone()),
        ("--showme:version", format!("Canelé {}", env!("CARGO_PKG_VERSION"))),
    ] {
        assert_eq!(ask(query).succeeded().stdout, answer + "\n", "{query}");
    }
    ask("--showme:colour").failed();
    Job::tool("mpicc").arg("--cray-print-opts=cflags").run().failed();
}

#[test]
fn pkg_config_knows_the_library_by_the_names_that_tools_try() {
    if !has("pkg-config") {
        return;
    }
    let ask = |name| {
        let job = Job::new("pkg-config").without_launcher().args(["--cflags", "--libs", name]);
        job.env("PKG_CONFIG_PATH", tree().join("lib/pkgconfig")).run().succeeded().stdout.clone()
    };
    let flags = ask("canele");
    for name in ["mpi", "mpi-c", "mpi-cxx", "mpich", "ompi", "ompi-c", "ompi-cxx"] {
        assert_eq!(ask(name), flags);
    }
    let (folder, source) = (scratch(), format!("#include <mpi.h>{PROGRAM}"));
    runs_on_canele_alone(Job::new(build("cc", folder.path(), "program", &source, &flags)).without_launcher());
}
