//! The three Fortran bindings, and their wrappers.

use std::fs;
use std::path::Path;
use std::process::Command;

use canele_tests::{Job, Outcome, repository, scratch, skip, tool, tree};

/// Runs `test` in a directory of its own, if there is a compiler.
fn with_gfortran(test: impl FnOnce(&Path)) {
    match Command::new("gfortran").arg("--version").output() {
        Ok(_) => test(scratch().path()),
        Err(_) => skip("gfortran"),
    }
}

fn compile(directory: &Path, wrapper: &str, source: &Path, flags: &[&str]) -> Outcome {
    let job = Job::tool(wrapper).args(flags).arg(source).arg("-J").arg(directory);
    job.arg("-o").arg(directory.join("program")).env("XDG_CACHE_HOME", directory).timeout(300).run()
}

/// A job of a file of the repository, which is given the path of a file that it may make.
#[track_caller]
fn job(directory: &Path, wrapper: &str, source: &str, flags: &[&str]) -> Job {
    compile(directory, wrapper, &repository().join(source), flags).succeeded();
    Job::new(directory.join("program")).arg(directory.join("file")).ranks(3)
}

#[track_caller]
fn passes(job: Job) {
    assert_eq!(job.run().succeeded().quietly().sorted_lines(), ["passed"; 3]);
}

/// gfortran takes the descriptor of an array that an assignment allocates for uninitialised.
const STRICT: [&str; 6] =
    ["-std=f2018", "-Wall", "-Wextra", "-Werror", "-Wno-maybe-uninitialized", "-Wno-uninitialized"];

#[test]
fn mpif_h_works_in_fixed_form() {
    with_gfortran(|directory| {
        passes(job(directory, "mpif77", "tests/fortran/classic.F", &["-O2", "-no-pie"]))
    });
}

#[test]
fn constants_are_known_without_underscores() {
    with_gfortran(|directory| {
        let source = directory.join("bare.f90");
        let text = "use mpi\ncall MPI_Init(i)\nn = 2\n\
            call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, i)\n\
            if (n == 6) print '(a)', 'passed'\ncall MPI_Finalize(i)\nend\n";
        fs::write(&source, text).unwrap();
        passes(job(directory, "mpifort", &source.to_string_lossy(), &["-fno-underscoring"]));
    });
}

#[test]
fn the_module_mpi_works() {
    let flags = [&STRICT[..], &["-DMODULE", "-O2"]].concat();
    with_gfortran(|directory| passes(job(directory, "mpif90", "tests/fortran/classic.F", &flags)));
}

#[test]
fn the_module_mpi_f08_works_when_optimised() {
    let flags = [&STRICT[..], &["-O3", "-no-pie"]].concat();
    with_gfortran(|directory| passes(job(directory, "mpifort", "tests/fortran/modern.F90", &flags)));
}

#[test]
fn every_kind_of_call_takes_array_sections() {
    with_gfortran(|directory| {
        let job = job(directory, "mpifort", "tests/fortran/sections.F90", &STRICT);
        passes(job.clone());
        passes(job.env("NMAD_DRIVER", "tcp").env("NMAD_ISEND_CHECK", "1"));
    });
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn fortran_sections_may_be_in_device_memory() {
    let flags = [&STRICT[..], &["--emulate-gpu", "cuda", "-DEMULATED_GPU"]].concat();
    with_gfortran(|directory| {
        passes(job(directory, "mpifort", "tests/fortran/sections.F90", &flags).emulated().timeout(300));
    });
}

#[test]
fn the_fortran_examples_are_right() {
    for name in ["halo", "shared_window"] {
        with_gfortran(|directory| {
            let job =
                job(directory, "mpifort", &format!("examples/{name}.f90"), &[&STRICT[..], &["-O3"]].concat());
            job.run().succeeded().quietly().printed("3 ranks").printed(": 0 values are wrong");
        });
    }
}

#[test]
fn a_wrong_argument_does_not_compile() {
    let cases = [
        ("mpi_f08", "MPI_Send(x, 1, MPI_REAL, 0, 0, MPI_COMM_WORLD)", "MPI_REAL,", "MPI_SUM,"),
        ("mpi_f08", "MPI_Comm_rank(MPI_COMM_WORLD, rank=e)", "=e", "=1"),
        ("mpi", "MPI_Send(x, 1, MPI_REAL, dest=0, tag=0, comm=MPI_COMM_WORLD, ierror=e)", "dest", "to"),
        ("mpi", "MPI_Barrier(MPI_COMM_WORLD, e)", ", e", ""),
        ("mpi", "MPI_Type_create_resized(MPI_REAL, 0_8, 8_8, t, e)", "8_8", "8"),
    ];
    with_gfortran(|directory| {
        for (module, right, part, mistake) in cases {
            let check = |call: &str| {
                let source = directory.join("call.f90");
                fs::write(&source, format!("use {module}\nreal x\ninteger t, e\ncall {call}\nend\n"))
                    .unwrap();
                compile(directory, "mpifort", &source, &["-fsyntax-only"])
            };
            check(right).succeeded();
            check(&right.replace(part, mistake)).failed().reported("Error:");
        }
    });
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn fortran_modules_are_built_once_for_another_compiler() {
    with_gfortran(|directory| {
        // As a compiler whose descriptors are unknown does, this one passes addresses.
        let other = "-fc=gfortran -DCANELE_NO_SECTIONS";
        passes(job(directory, "mpifort", "tests/fortran/modern.F90", &[other]));
        let made = || {
            let folder = fs::read_dir(directory.join("canele")).unwrap().next().unwrap().unwrap().path();
            fs::metadata(folder.join("include/mpi_f08.mod")).unwrap().modified().unwrap()
        };
        let first = made();
        job(directory, "mpifort", "tests/fortran/sections.F90", &[other])
            .run()
            .failed()
            .printed("the two promises");
        assert_eq!(made(), first);
    });
}

#[test]
fn gfortran_needs_no_more_than_the_two_libraries() {
    with_gfortran(|directory| {
        let (lib, program) = (tree().join("lib"), directory.join("program"));
        let compile = Job::new("gfortran").without_launcher().arg(repository().join("examples/halo.f90"));
        let compile = compile.arg("-I").arg(tree().join("include")).arg("-L").arg(&lib).args([
            "-lmpifort",
            "-lmpi",
            "-o",
        ]);
        compile.arg(&program).run().succeeded().quietly();
        Job::new(program).env("LD_LIBRARY_PATH", lib).run().succeeded();
    });
}

#[test]
fn without_a_compiler_the_rest_installs_and_the_wrapper_says_what_is_missing() {
    let without = |job: Job| job.env("PATH", "/nowhere").env("FC", "").run();
    without(Job::tool("mpifort").arg("-show")).failed().reported("install it, or name another with -fc=NAME");
    // A copy is a tree of its own, with nothing in it yet.
    let bare = scratch();
    fs::create_dir(bare.path().join("bin")).unwrap();
    Job::new("cp").without_launcher().arg(tool("canele")).arg(bare.path().join("bin")).run().succeeded();
    let install = Job::new(bare.path().join("bin/canele")).without_launcher().arg("install-modules");
    without(install.clone()).succeeded().reported("mpifort will build the Fortran modules on first use");
    install
        .env("FC", "no-such-compiler")
        .run()
        .failed()
        .reported("cannot run no-such-compiler, which FC names");
}
