//! Asks the CUDA driver what its manual leaves open, and tells where the emulator answers otherwise.
//!
//! The questions are the cases of the program `answers`, which comes with the emulator. Each runs in a process of
//! its own, since some reset the device or fork.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use canele_base::{Result, Settings, VendorLibrary};
use canele_gpu::Vendor;

use super::say;
use crate::{emulator, failure};

/// The questions that Canelé's design rests on, which are always printed.
const VITAL: [&str; 4] = [
    "the type of device memory, with no context",
    "loading PTX 7.8",
    "loading a module waits for a kernel",
    "opening one's own handle",
];
/// What stands for the answers of a case that has crashed or hung.
const UNFINISHED: &str = "could not be finished";
/// How many cases run at once. With more, a call that is only slow could seem to wait for a kernel.
const AT_ONCE: usize = 4;

/// Prints the vital answers, or all, and those that differ: from the emulator's, or on the emulator from an H100's.
pub(super) fn print(settings: &Settings, is_full: bool, patience: Duration) -> Result<()> {
    if let Err(why) = canele_gpu::survey_of(Vendor::Cuda, settings) {
        if is_full {
            return Err(failure(format!("the questions are for a CUDA driver: {why}")));
        }
        say("\nanswers is skipped: the questions are for a CUDA driver");
        return Ok(());
    }
    // SAFETY: the survey has loaded it already.
    let driver = unsafe { VendorLibrary::open(&settings.cuda_library) }?;
    // SAFETY: the function is not called.
    let is_emulated = unsafe { driver.function::<extern "C" fn()>("canele_emulator_counter") }.is_some();
    let directory = emulator::directory()?;
    let probe = Probe { program: &directory.join("answers"), patience };
    let emulator = directory.join("libcuda.so.1");
    let cases = probe
        .run(emulator.as_ref(), None)
        .ok_or_else(|| failure(format!("cannot run {}; install Canelé again", probe.program.display())))?;
    let cases: Vec<_> = cases.lines().collect();
    say("\nThe driver's answers to what its manual leaves open, where a number is a CUresult:");

    let (answers, (other, theirs)) = thread::scope(|scope| {
        let others = scope.spawn(|| match is_emulated {
            true => ("an H100", canele_emulator::ANSWERS_OF_AN_H100.into()),
            false => ("the emulator", probe.ask(emulator.as_ref(), &cases)),
        });
        (probe.ask(settings.cuda_library.as_ref(), &cases), others.join().expect("it does not panic"))
    });
    let theirs: HashMap<_, _> = theirs.lines().filter_map(|line| line.split_once(": ")).collect();
    let (mut same, mut unfinished) = (0, 0);
    for (question, answer) in answers.lines().filter_map(|line| line.split_once(": ")) {
        if answer == UNFINISHED {
            unfinished += 1;
            say(&format!("  {question} {UNFINISHED}"));
            continue;
        }
        let theirs = theirs.get(question).copied().unwrap_or("none");
        same += usize::from(answer == theirs);
        if is_full || answer != theirs || VITAL.contains(&question) {
            say(&format!("  {question}: {answer}"));
        }
        if answer != theirs {
            say(&format!("    but {other}: {theirs}"));
        }
    }
    let hint = if is_full { "" } else { "; `canele check answers` prints all" };
    let count = answers.lines().count() - unfinished;
    say(&format!("  {same} of {count} answers are the same on {other}{hint}."));
    // An older driver lacks calls that some cases make, which is no fault unless they were asked for.
    if is_full && unfinished > 0 {
        return Err(failure(format!("{unfinished} of the cases {UNFINISHED}; --patience gives each longer")));
    }
    Ok(())
}

struct Probe<'a> {
    program: &'a Path,
    patience: Duration,
}

impl Probe<'_> {
    /// Lines of `question: answer` from the `driver`, in the order of the `cases`.
    fn ask(&self, driver: &OsStr, cases: &[&str]) -> String {
        let mut answers = vec![String::new(); cases.len()];
        // The later cases take longest.
        let queue = Mutex::new(cases.iter().zip(&mut answers).rev());
        let next = || queue.lock().expect("no holder panics").next();
        thread::scope(|scope| {
            for _ in 0..AT_ONCE {
                scope.spawn(|| {
                    while let Some((case, answer)) = next() {
                        let failed = || format!("the case {case}: {UNFINISHED}\n");
                        *answer = self.run(driver, Some(case)).unwrap_or_else(failed);
                    }
                });
            }
        });
        answers.concat()
    }

    /// What one case prints, if it ends well and in time. With no case, their names.
    fn run(&self, driver: &OsStr, case: Option<&str>) -> Option<String> {
        let mut command = Command::new(self.program);
        // A preloaded driver serves whatever its name, but its path may have no space.
        match Path::new(driver).parent().filter(|folder| folder.join("libcuda.so.1") == Path::new(driver)) {
            Some(folder) if folder != Path::new("") => command.env("LD_LIBRARY_PATH", folder),
            _ => command.env("LD_PRELOAD", driver),
        };
        command.args(case).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, began) = (command.spawn().ok()?, Instant::now());
        let status = loop {
            match child.try_wait() {
                Ok(None) if began.elapsed() < self.patience => thread::sleep(Duration::from_millis(5)),
                Ok(Some(status)) => break status,
                _ => return child.kill().ok().and(None),
            }
        };
        let mut output = String::new();
        child.stdout.take().filter(|_| status.success())?.read_to_string(&mut output).ok().and(Some(output))
    }
}
