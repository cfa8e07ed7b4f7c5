//! Every call that takes a buffer gives the same bytes on device memory as on the host's.
//!
//! The program is generated from `abi/api.txt`, so a function joins these tests by being in the table.

mod generator;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use canele_tests::{Gpu, Job, repository};

use crate::gpu::SCHEDULES;

/// The variants of up to so many ints take every protocol. Longer ones take several chunks, and more time.
const LONG: &str = "5000";

/// The program's source, without its `.c`.
static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let calls = generator::program(&canele_api::parse(canele_api::TEXT))
        .unwrap_or_else(|refusals| panic!("teach generator.rs to call these functions:\n{refusals}"));
    let (header, folder) =
        (repository().join("tests/c/gpu_every_call.h"), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let source = folder.join("every_call.c");
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&source, format!("#include {header:?}\n\n{calls}")))
        .unwrap();
    source.with_extension("").to_string_lossy().into()
});

#[track_caller]
fn makes_every_call(job: Job) {
    let outcome = job.timeout(600).run();
    let made: Vec<_> = outcome.succeeded().quietly().stdout.lines().skip(1).collect();
    let due = canele_api::parse(canele_api::TEXT)
        .into_iter()
        .filter(generator::takes_a_buffer)
        .map(|function| function.name);
    assert_eq!(made, due.collect::<Vec<_>>());
}

/// A job for each vendor under each schedule.
fn jobs() -> impl Iterator<Item = Job> {
    let under_each =
        |gpu| SCHEDULES.map(|schedule| Job::gpu(gpu, &PROGRAM).env("CANELE_EMULATOR_SCHEDULE", schedule));
    Gpu::BOTH.into_iter().flat_map(under_each).map(|job| job.ranks(3))
}

/// The same, each with its share of every call's variants, of which there are more than jobs.
fn sharing_jobs() -> impl Iterator<Item = Job> {
    jobs()
        .enumerate()
        .map(|(share, job)| job.env("SHARE", format!("{share}/{}", Gpu::BOTH.len() * SCHEDULES.len())))
}

/// ompi#9845 and ompi#14337
#[test]
fn on_each_vendor_under_each_schedule_with_one_query_for_each_buffer() {
    sharing_jobs().for_each(|job| makes_every_call(job.env("LONGEST", LONG).env("QUERIES", "1")));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn in_every_variant_on_each_vendor_under_each_schedule() {
    jobs().for_each(|job| makes_every_call(job.env("LONGEST", LONG).env("QUERIES", "1")));
}

#[test]
#[ignore = "it is long; .ci/run has it"]
fn staged_and_in_many_chunks() {
    for (job, cache) in sharing_jobs().zip(["0", "256"].iter().cycle()) {
        makes_every_call(job.env("CANELE_GPU_IPC_CACHE", cache));
    }
}

#[test]
fn a_new_row_joins_or_is_refused_by_name() {
    let write = |row: &str| generator::program(&canele_api::parse(&format!("[new]\n{row}")));
    let send = write("MPI_Xsend(b: buffer(n, t), n: count, t: datatype, dest: rank, comm: comm)").unwrap();
    assert!(
        send.contains("MPI_Xsend(buffer(0), sides[FIRST].count, sides[FIRST].type, next, comm)"),
        "{send}"
    );
    assert!(send.contains("\"MPI_Xsend\", with_a_peer"), "{send}");
    for (row, refusal) in [
        (
            "MPI_Odd(b: buffer(n, t), n: count, t: datatype, hue: color)",
            "MPI_Odd: no rule gives its argument hue",
        ),
        ("MPI_Lend(b: inout buffer(size), size: aint)", "MPI_Lend: no scene"),
        (
            "MPI_X_begin(fh: file, b: buffer(n, t), n: count, t: datatype)",
            "MPI_X_begin: the table lacks MPI_X_end",
        ),
    ] {
        assert!(write(row).is_err_and(|refusals| refusals.starts_with(refusal)), "{row}");
    }
}
