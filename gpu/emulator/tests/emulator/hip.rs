//! The HIP face. The rules are planted on it in `rules.rs`.

use crate::SCHEDULES;
use crate::program::{Program, RELEASES};

#[test]
fn each_release_gives_its_own_answers_under_every_schedule() {
    for release in RELEASES {
        let program = Program::build_for_hip(release, "hip.c");
        for case in program.cases() {
            for &(schedule, seed) in &SCHEDULES[..3] {
                program.run(&[&case], &[("SCHEDULE", schedule), ("SEED", seed)]).succeeded_quietly();
            }
        }
    }
}

#[test]
fn the_variables_take_hips_names() {
    let program = Program::build_for_hip(7, "hip_program.c");
    let says = |variable| program.run(&[], &[variable]).succeeded_quietly();
    assert_eq!(says(("FAIL", "hipMemcpy=700@3")), "done");
    assert_eq!(says(("FAIL", "hipMemcpy=700@2")), "hipErrorIllegalAddress");
    assert_eq!(says(("DEVICES", "0")), "hipErrorNoDevice");
    assert!(program.run(&[], &[("REPORT", "stderr")]).stderr.contains("hipMemcpy 2"));
    assert!(program.run(&[], &[("ABSENT", "hipMemcpy")]).stderr.contains("undefined symbol: hipMemcpy"));
    let refused = program.run(&[], &[("FAIL", "cuMemAlloc=2")]);
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("hipMalloc=2@3"), "{refused:#?}");
}

#[test]
fn the_headers_serve_a_cxx_program() {
    if let Some(program) = Program::build_as_cxx("hip_program.c", Some(7)) {
        assert_eq!(program.run(&[], &[]).succeeded_quietly(), "done");
    }
}
