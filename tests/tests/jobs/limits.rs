//! The limits of `docs/limits.md`: what works at each, what is said one past it, and how costs grow below it.
//!
//! Those that are ignored need a release tree, and `.ci/run` gives them one.

use std::collections::BTreeMap;
use std::fs;

use canele_tests::{Gpu, Job, Outcome, available_gib, compile, scratch, skip, tool};

fn case(name: &str) -> Job {
    Job::c("limits").arg(name).timeout(300)
}

/// The program's last line is the bytes that each of its objects took.
#[track_caller]
fn assert_each_takes_under(bytes: u64, outcome: &Outcome) {
    let cost = outcome.succeeded().quietly().stdout.lines().last().and_then(|line| line.parse::<u64>().ok());
    assert!(cost.is_some_and(|cost| (1..bytes).contains(&cost)), "{outcome}");
}

#[test]
fn a_tag_may_be_any_int_that_is_not_negative() {
    case("tags").run().succeeded().quietly();
}

#[test]
fn a_deep_datatype_needs_no_deep_stack() {
    let folder = scratch();
    for job in [case("datatypes").env("NMAD_DRIVER", "tcp"), Job::gpu(Gpu::Cuda, "limits").arg("datatypes")] {
        let job = job.env("DEPTH", "10000").env("FILE", folder.path().join("file"));
        job.under(["sh", "-c", "ulimit -s 256; exec \"$@\"", "sh"]).run().succeeded().quietly();
    }
}

/// No rank starts in any of these, since there are too few descriptors.
#[test]
fn mpiexec_refuses_too_many_ranks_before_it_starts_any() {
    for (ranks, refusal) in [
        ("16384", "cannot start 16384 ranks on one machine: Too many open files"),
        ("16385", "cannot start 16385 ranks on one machine: the limit is 16384"),
        ("4194305", "from 1 to 4194304"),
    ] {
        let job =
            Job::shell(&format!("ulimit -n 64; exec \"$0\" -n {ranks} echo started")).arg(tool("mpiexec"));
        assert_eq!(job.without_launcher().run().failed().reported(refusal).stdout, "");
    }
}

/// One test, so that its jobs do not need their memory at the same time.
#[test]
#[ignore = "it needs a release tree; .ci/run has it"]
fn all_works_at_each_limit_and_one_more_is_refused_by_name() {
    if available_gib() < 4 {
        return skip("4 GiB of free memory");
    }
    let folder = scratch();
    let datatypes = case("datatypes").env("NMAD_DRIVER", "tcp").env("FILE", folder.path().join("file"));
    assert_each_takes_under(1000, &datatypes.run());
    assert_each_takes_under(1500, &case("communicators").run());
    assert_each_takes_under(400, &case("requests").ranks(1).run());

    let job = Job::c("pretend_launcher").without_launcher().env("CANELE_TCP_INTERFACES", "lo");
    let of_size = |size| job.clone().args([size, env!("CARGO_PKG_VERSION")]).run();
    assert_each_takes_under(300, &of_size("4194304"));
    of_size("4194305").failed().reported("4194305 ranks, and the limit is 4194304");
}

#[test]
#[ignore = "it needs valgrind; .ci/run has it"]
fn four_times_the_objects_take_about_four_times_the_instructions() {
    let folder = scratch();
    let dumps = folder.path().join("dumps");
    let job =
        Job::new("valgrind").without_launcher().args(["--quiet", "--tool=callgrind", "--combine-dumps=yes"]);
    let job = job.arg(format!("--callgrind-out-file={}", dumps.display())).arg(compile("growth"));
    job.env("NMAD_GPU_SUPPORT", "0").timeout(600).run().succeeded().quietly();

    let (text, mut counts) = (fs::read_to_string(dumps).unwrap(), BTreeMap::<_, Vec<f64>>::new());
    for dump in text.split("desc: Trigger: Client Request: ").skip(1) {
        let total = dump.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
        counts.entry(dump.lines().next().unwrap()).or_default().push(total.parse().unwrap());
    }
    let growths: BTreeMap<_, _> = counts.iter().map(|(name, counts)| (name, counts[1] / counts[0])).collect();
    assert!(growths.len() > 10 && growths.values().all(|&growth| growth < 5.0), "{growths:#.1?}");
}
