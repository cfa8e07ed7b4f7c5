//! MPI from C. The programs check their own results; `tests/c/mpi_check.h` says how.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use canele_tests::{Job, compile, compile_for_emulator, has, passes, repository, tool, tree};

/// The programs that also run with their buffers in device memory.
const ON_DEVICE: [&str; 8] = [
    "mpi_point_to_point",
    "mpi_partitioned",
    "mpi_requests",
    "mpi_collectives",
    "mpi_collective_groups",
    "mpi_datatypes",
    "mpi_one_sided",
    "mpi_errors",
];

#[test]
fn point_to_point_on_the_host() {
    passes(Job::c("mpi_point_to_point").without_launcher());
    passes(Job::c("mpi_point_to_point").ranks(3));
    passes(Job::c("mpi_point_to_point").env("THREADS", "1").env("NMAD_SHM_CMA", "0"));
}

#[test]
fn partitions_and_every_other_kind_of_request() {
    for program in ["mpi_partitioned", "mpi_requests"] {
        passes(Job::c(program).ranks(3));
        passes(Job::c(program).env("THREADS", "1").env("NMAD_DRIVER", "tcp"));
    }
}

#[test]
fn tools_read_and_write_settings_and_counters() {
    passes(Job::c("mpi_tools").env("CANELE_TCP_TIMEOUT", "45"));
}

#[test]
fn collectives_on_the_host() {
    for ranks in [1, 2, 3, 9] {
        passes(Job::c("mpi_collectives").ranks(ranks));
    }
}

#[test]
fn collectives_on_a_board() {
    for ranks in [2, 3, 9] {
        passes(Job::c("mpi_boards").ranks(ranks).env("THREADS", "1"));
    }
    passes(Job::cuda("mpi_boards").ranks(3).env("THREADS", "1"));
    passes(Job::c("mpi_boards").ranks(8).arg("the_bits_are_those_of_messages"));
    passes(Job::c("mpi_boards").ranks(32).arg("a_part_with_too_little_room_is_cut_at_its_receiver"));
    passes(Job::c("mpi_boards").ranks(33).arg("only_few_ranks_that_share_memory_have_one"));
}

#[test]
fn collectives_between_groups_among_neighbours_and_in_the_background() {
    passes(Job::c("mpi_collective_groups").env("THREADS", "1"));
    passes(Job::c("mpi_collective_groups").ranks(7));
}

#[test]
fn datatypes_on_the_host() {
    passes(Job::c("mpi_datatypes"));
}

#[test]
fn groups_communicators_and_grids() {
    passes(Job::c("mpi_communicators").ranks(7));
}

#[test]
fn mistakes_are_errors_of_the_right_class() {
    passes(Job::c("mpi_errors").ranks(1));
    passes(Job::c("mpi_errors").ranks(3));
}

#[test]
fn threads_may_all_call_at_once() {
    for ranks in [1, 2] {
        passes(Job::c("mpi_threads").ranks(ranks).env("THREADS", "1"));
    }
}

#[test]
fn everything_works_on_device_memory() {
    for program in ON_DEVICE {
        passes(Job::cuda(program).ranks(1));
        passes(Job::cuda(program).ranks(3).env("CANELE_EMULATOR_SCHEDULE", "shuffled"));
    }
}

#[test]
fn the_calls_that_mpi_3_removed_still_work() {
    passes(Job::c("mpi_removed"));
}

#[test]
fn handles_and_statuses_pass_to_fortran_and_back() {
    passes(Job::c("mpi_languages").ranks(1));
}

#[test]
fn small_messages_allocate_nothing() {
    passes(Job::c("mpi_costs").arg("small_messages_allocate_nothing"));
}

#[test]
fn one_element_may_exceed_2_gib() {
    passes(Job::c("mpi_costs").arg("one_element_of_more_than_2_gib"));
}

#[test]
fn a_program_starts_and_ends_cleanly() {
    passes(Job::c("mpi_environment"));
    passes(Job::c("mpi_environment").without_launcher());
}

#[test]
fn finalize_delivers_buffered_and_freed_sends() {
    passes(Job::c("mpi_environment").arg("unfinished"));
}

#[test]
fn abort_ends_the_job_with_its_code() {
    Job::c("mpi_environment").arg("abort").run().exited(7).reported("rank 1: MPI_Abort");
}

#[test]
fn an_unhandled_error_ends_the_job_and_names_its_cause() {
    let outcome = Job::c("mpi_environment").arg("fatal").run();
    outcome.exited(6).reported("rank 1: MPI_Send: dest is 5, but must be from 0 to 1 (MPI_ERR_RANK)");
}

#[test]
fn a_call_out_of_order_says_so() {
    for (when, message) in [
        ("early", "MPI_Comm_rank: MPI has not started; call MPI_Init first"),
        ("twice", "MPI_Init: MPI has already started"),
        ("late", "MPI_Barrier: MPI has ended"),
    ] {
        Job::c("mpi_environment").arg(when).run().failed().reported(message);
    }
}

#[test]
fn gpu_queries_answer_for_this_run_before_and_after_init() {
    let job = Job::c("mpi_environment").ranks(1).arg("gpus").emulated();
    assert_eq!(job.clone().run().succeeded().stdout, "cuda 1, rocm 0, ze 0\n".repeat(2));
    assert_eq!(job.env("NMAD_GPU_SUPPORT", "0").run().succeeded().stdout, "cuda 0, rocm 0, ze 0\n".repeat(2));
}

#[test]
fn the_header_suits_old_c_and_cxx() {
    let source = "#include <mpi.h>\n#include <mpi-ext.h>\nint cuda = MPIX_CUDA_AWARE_SUPPORT;\n";
    let cxx = has("c++").then_some(("-xc++", "-std=c++98"));
    for (language, standard) in [("-xc", "-std=c89")].into_iter().chain(cxx) {
        let flags = [language, standard, "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-"];
        for wrapper in ["mpicc", "mpicc_abi"] {
            Job::new(tool(wrapper)).without_launcher().args(flags).stdin(source).run().succeeded();
        }
    }
}

/// The names of a file's dynamic symbols of one kind, as `nm` marks it.
fn symbols(file: &Path, kind: &str) -> BTreeSet<String> {
    let listing = Command::new("nm").args(["--dynamic", "--portability"]).arg(file).output().expect("nm");
    let listing = String::from_utf8(listing.stdout).expect("text");
    let rows = listing.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    rows.filter(|words| words[1] == kind).map(|words| words[0].into()).collect()
}

/// Each function of the table of the API, with its row.
fn table() -> Vec<(String, String)> {
    let text =
        fs::read_to_string(repository().join("abi/api.txt")).expect("the table").replace("\n    ", " ");
    let rows = text.lines().filter(|line| !line.starts_with('#'));
    let mut table = Vec::new();
    for (name, row) in rows.filter_map(|row| Some((row.split_once('(')?.0.rsplit(' ').next()?, row))) {
        table.push((name.into(), row.into()));
        if row.starts_with("collective ") {
            let nonblocking = name.to_lowercase().replace("mpi_", "MPI_I");
            table.extend([nonblocking, format!("{name}_init")].map(|name| (name, row.into())));
        }
    }
    table
}

#[test]
fn the_library_exports_the_table_and_nothing_else() {
    let large = table().into_iter().filter(|(_, row)| row.contains("large MPI")).map(|(name, _)| name + "_c");
    let names: BTreeSet<_> = table().into_iter().map(|(name, _)| name).chain(large).collect();
    let library = tree().join("lib/libmpi.so.12");
    assert!(names.contains("MPI_Send_c"));
    assert_eq!(symbols(&library, "W"), names);
    let profiled = names.iter().map(|name| format!("P{name}"));
    let standard = tree().join("lib/libmpi_abi.so.1");
    assert_eq!((&symbols(&standard, "W"), symbols(&standard, "T")), (&names, profiled.clone().collect()));
    let profiled = profiled.chain(names.iter().map(|name| format!("canele_standard_{name}")));
    let mut strong = symbols(&library, "T");
    strong.retain(|name| !name.starts_with("canele_fortran_"));
    assert_eq!(strong, profiled.chain(["MPIR_Dup_fn".into()]).chain(crate::native::functions()).collect());
}

#[test]
fn every_function_is_tested_and_on_the_device_if_it_takes_a_buffer() {
    let on_device: BTreeSet<_> = ON_DEVICE
        .iter()
        .chain(&["mpi_files", "gpu_streams"])
        .flat_map(|name| symbols(&compile_for_emulator(name), "U"))
        .collect();
    let others = [
        "mpi_caching",
        "mpi_communicators",
        "mpi_intercommunicators",
        "mpi_sessions",
        "mpi_topologies",
        "mpi_shared_windows",
        "mpi_processes",
        "mpi_threads",
        "mpi_tools",
        "mpi_environment",
        "mpi_languages",
        "mpi_removed",
        "debugging",
    ];
    let on_host: BTreeSet<_> = others.iter().flat_map(|name| symbols(&compile(name), "U")).collect();
    let tested =
        |name, row: &str| on_device.contains(name) || on_host.contains(name) && !row.contains("buffer(");
    let table = table();
    let untested: Vec<_> =
        table.iter().filter(|(name, row)| !tested(name, row)).map(|(name, _)| name).collect();
    assert!(untested.is_empty(), "no test calls {untested:?}");
}
