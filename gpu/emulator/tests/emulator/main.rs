//! Runs programs on the emulator: those in `../c`, and this one with cudarc as its client.

mod answers;
mod cudarc;
mod cxi;
mod hip;
mod program;
mod rules;
mod unpack;
mod variables;

use program::Program;

const SCHEDULES: [(&str, &str); 5] =
    [("late", "1"), ("eager", "1"), ("shuffled", "1"), ("shuffled", "2"), ("shuffled", "3")];

#[test]
fn lawful_uses_of_the_driver_give_the_same_answers_under_every_schedule() {
    let program = Program::build("driver.c");
    for case in program.cases() {
        for (schedule, seed) in SCHEDULES {
            program.run(&[&case], &[("SCHEDULE", schedule), ("SEED", seed)]).succeeded_quietly();
        }
    }
}

#[test]
fn the_runtime_serves_a_c_program_under_every_schedule() {
    let program = Program::build("runtime.c");
    for (schedule, seed) in SCHEDULES {
        assert_eq!(program.run(&[], &[("SCHEDULE", schedule), ("SEED", seed)]).succeeded_quietly(), "done");
    }
}

#[test]
fn the_runtime_serves_a_cxx_program() {
    if let Some(program) = Program::build_as_cxx("runtime.c", None) {
        assert_eq!(program.run(&[], &[]).succeeded_quietly(), "done");
    }
}
