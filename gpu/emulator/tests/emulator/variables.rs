//! What each `CANELE_EMULATOR_` variable changes.

use std::collections::HashSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;

use crate::program::Program;

static PROBES: LazyLock<Program> = LazyLock::new(|| Program::build("probes.c"));

#[track_caller]
fn seen(case: &str, variables: &[(&str, &str)]) -> String {
    PROBES.run(&[case], variables).succeeded_quietly()
}

#[test]
fn a_late_copy_lands_at_the_third_poll_and_an_eager_one_at_once() {
    assert_eq!(seen("polls_of_a_copy", &[]), "1 0 600 600 0 165 1");
    assert_eq!(seen("polls_of_a_copy", &[("SCHEDULE", "eager")]), "0 165 0 0 0 165 1");
}

#[test]
fn a_queue_is_bounded() {
    assert_eq!(seen("a_long_queue", &[]), "1024");
}

#[test]
fn each_seed_gives_its_own_order_across_streams_and_keeps_each_stream_in_order() {
    let order = |seed: &str| seen("order_of_kernels", &[("SCHEDULE", "shuffled"), ("SEED", seed)]);
    let orders: HashSet<_> = ["1", "2", "3", "4", "1"].map(order).into();
    assert_eq!(orders.len(), 4);
    for order in orders {
        let mut kernels: Vec<u32> = order.split(' ').map(|kernel| kernel.parse().unwrap()).collect();
        kernels.sort_by_key(|kernel| kernel / 10);
        assert_eq!(kernels, [0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 20, 21, 22, 23, 24]);
    }
}

#[test]
fn synchronous_copies_land_late_until_the_program_rules_that_out() {
    assert_eq!(seen("synchronous_copies", &[]), "165 1 2 165 3 4");
}

#[test]
fn devices_have_a_number_and_a_size() {
    assert_eq!(seen("devices", &[]), "0 2 16384");
    assert_eq!(seen("devices", &[("DEVICES", "5"), ("MEMORY", "7")]), "0 5 7");
    assert_eq!(seen("devices", &[("DEVICES", "0")]), "100 0 0");
}

#[test]
fn any_call_can_fail() {
    assert_eq!(seen("four_allocations", &[("FAIL", "cuMemAlloc=2")]), "2 2 2 2");
    assert_eq!(seen("four_allocations", &[("FAIL", "cuMemFree=1,cuMemAlloc_v2=2@3")]), "0 0 2 0");
    assert_eq!(seen("four_allocations", &[("FAIL", "cuMemAlloc=46@3+")]), "0 0 46 46");
    assert_eq!(seen("devices", &[("FAIL", "*=34")]), "34 0 0");
}

#[test]
fn any_call_can_be_absent_under_all_its_names() {
    assert_eq!(seen("symbols", &[]), "1 1 1");
    assert_eq!(seen("symbols", &[("ABSENT", "cuCtxGetId,cuStreamDestroy")]), "0 1 0");
}

#[test]
fn a_breach_can_be_an_error_and_a_kernel_fault_then_sticks() {
    let outcome = PROBES.run(&["errors_of_breaches"], &[("ON_BREACH", "error")]);
    assert_eq!(outcome.stdout, "1 0 700 700 716 716 0");
    let rules: Vec<_> = outcome.stderr.lines().map(|line| line.split(": ").nth(1).unwrap()).collect();
    assert_eq!(rules, ["rule 2", "rule 3", "rule 4"]);
}

#[test]
fn what_is_not_emulated_fails_and_says_so() {
    let outcome = PROBES.run(&["what_is_not_emulated"], &[]);
    assert_eq!(outcome.stdout, "801 801 801");
    let [graph, kernel] = outcome.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{outcome:#?}") };
    assert!(graph.contains("cuGraphCreate is not emulated"), "{graph}");
    assert!(kernel.contains("`lonely`") && kernel.contains("canele_emulator_register_kernel"), "{kernel}");
}

#[test]
fn the_program_keeps_its_own_faults() {
    let case = "a_fault_under_a_handler_of_the_program";
    assert_eq!(PROBES.run(&[case], &[]).status.code(), Some(libc::SIGSEGV));
    assert_eq!(PROBES.run(&[case, "wrong"], &[]).status.signal(), Some(libc::SIGABRT));
    assert_eq!(PROBES.run(&[case, "wrong"], &[("SIGNAL", "0")]).status.code(), Some(libc::SIGSEGV));
}

#[test]
fn each_process_reports_its_counters() {
    let directory = tempfile::tempdir().unwrap();
    let pattern = directory.path().join("counters.%p");
    for _ in 0..2 {
        seen("four_allocations", &[("REPORT", pattern.to_str().unwrap())]);
    }
    let reports: Vec<_> = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(reports.len(), 2);
    let report = fs::read_to_string(&reports[0]).unwrap();
    for line in ["calls 7", "cuMemAlloc 4", "live.allocations 4", "contexts.0 1"] {
        assert!(report.lines().any(|reported| reported == line), "{line} is not in:\n{report}");
    }
    assert!(PROBES.run(&["four_allocations"], &[("REPORT", "stderr")]).stderr.contains(": cuMemAlloc 4"));
}

#[test]
fn a_bad_value_stops_the_program_and_says_what_is_allowed() {
    for (name, value, allowed) in [
        ("SCHEDULE", "soon", "late, eager or shuffled"),
        ("DEVICES", "17", "from 0 to 16"),
        ("SEED", "-1", "a whole number"),
        ("FAIL", "cuMemAlloc", "cuMemAlloc=2@3"),
        ("FAIL", "cuNothing=1", "calls of the driver"),
        ("ABSENT", "cuNothing", "calls of the driver"),
    ] {
        let outcome = PROBES.run(&["devices"], &[(name, value)]);
        assert_eq!(outcome.status.code(), Some(2));
        assert!(outcome.stderr.contains(&format!("CANELE_EMULATOR_{name}={value} ")), "{outcome:#?}");
        assert!(outcome.stderr.contains(allowed), "{outcome:#?}");
    }
}
