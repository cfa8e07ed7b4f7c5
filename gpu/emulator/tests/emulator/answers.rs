//! Holds the emulator to what a real GPU answered.

use crate::program::Program;

/// Where it differs on purpose, or to no effect on a program's safety.
const DIFFERENCES: [&str; 3] = [
    // A program that takes the two addresses for one is caught.
    "kernels reach registered memory at its host address: no",
    "both have one address: no",
    "a reserved address: type 0, managed 0, device -2, no context, no id, 0 bytes from 0, SYNC_MEMOPS gives 1, \
     export gives 1",
];

#[test]
fn it_answers_as_a_real_gpu_does() {
    let program = Program::build("answers.c");
    let answers: Vec<_> = program.cases().iter().map(|case| program.run(&[case], &[]).stdout).collect();
    let answers: Vec<_> = answers.iter().flat_map(|lines| lines.lines()).collect();
    let record: Vec<_> =
        include_str!("../answers.txt").lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(answers.len(), record.len(), "{answers:#?}");
    for (answer, real) in answers.into_iter().zip(record) {
        assert!(answer == real || DIFFERENCES.contains(&answer), "{answer}\nA real GPU says\n{real}");
    }
}
