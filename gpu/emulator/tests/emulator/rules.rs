//! Plants a breach of each rule and sees the abort, on both faces. The same case without its mistake must pass.

use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;

use crate::SCHEDULES;
use crate::program::Program;

static CUDA: LazyLock<Program> = LazyLock::new(|| Program::build("rules.c"));
static HIP: LazyLock<Program> = LazyLock::new(|| Program::build_for_hip(7, "rules.c"));

/// A thread always has a device in HIP.
const ONLY_FOR_CUDA: u32 = 12;

fn rule_of(case: &str) -> u32 {
    case.split('_').nth(1).unwrap().parse().unwrap()
}

fn plant_each_breach_of(rule: u32, program: &Program) {
    let cases: Vec<_> = program.cases().into_iter().filter(|case| rule_of(case) == rule).collect();
    assert!(!cases.is_empty());
    for case in cases {
        for (schedule, seed) in SCHEDULES {
            program.run(&[&case], &[("SCHEDULE", schedule), ("SEED", seed)]).succeeded_quietly();
        }
        let outcome = program.run(&[&case, "wrong"], &[("PATIENCE", "50")]);
        assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome:#?}");
        assert!(outcome.stderr.starts_with(&format!("canele emulator: rule {rule}: ")), "{outcome:#?}");
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:#?}");
    }
}

macro_rules! rules {
    ($($number:literal $name:ident)*) => {
        const TESTED: &[u32] = &[$($number),*];
        $(#[test]
        fn $name() {
            plant_each_breach_of($number, &CUDA);
            if $number != ONLY_FOR_CUDA {
                plant_each_breach_of($number, &HIP);
            }
        })*
    };
}

rules! {
    1 a_host_touch_aborts
    2 a_copy_out_of_bounds_aborts
    3 a_kernel_out_of_reach_aborts
    4 a_misaligned_access_aborts
    5 a_slot_reused_under_a_copy_aborts
    6 a_free_under_queued_work_aborts
    7 a_handle_of_another_context_aborts
    8 a_stale_handle_aborts
    9 a_deadlock_aborts
    10 a_call_from_a_stream_aborts
    11 a_bad_free_aborts
    12 work_with_no_context_aborts
    13 a_nic_that_overtakes_or_outlives_aborts
}

#[test]
fn every_rule_of_the_manual_is_tested() {
    let manual = include_str!("../../../../docs/emulator.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("Rules\n")).unwrap();
    let numbered_rows =
        section.lines().filter_map(|line| line.strip_prefix("| ")?.split(' ').next()?.parse().ok());
    assert_eq!(numbered_rows.collect::<Vec<u32>>(), TESTED);
}
