//! Asks the GPU's driver what its manual leaves open, and tells where the emulator answers otherwise.
//!
//! The questions are the cases of the program `answers`, which comes with the emulator. Each runs in a process of
//! its own, since some reset the device or fork.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use canele_base::{Result, Settings, VendorLibrary};
use canele_gpu::Vendor;

use super::say;
use crate::emulator::Face;
use crate::{failure, lists};

/// The questions for CUDA that Canelé's design rests on, which are always printed. So are all of HIP's.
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
    let survey = match canele_gpu::survey(settings) {
        Ok(survey) => survey,
        Err(why) if is_full => return Err(failure(format!("the questions are for a GPU's driver: {why}"))),
        Err(why) => {
            say(&format!("\nanswers is skipped: {why}"));
            return Ok(());
        }
    };
    let (face, driver, code) = match (survey.vendor, survey.version.0.cast_unsigned()) {
        (Vendor::Cuda, _) => (Face::Cuda, settings.cuda_library.clone(), "CUresult"),
        (Vendor::Hip, release @ 5..=7) => {
            (Face::Hip(release), canele_gpu::path_of_hip(settings)?, "hipError_t")
        }
        (Vendor::Hip, release) => {
            say(&format!("\nanswers is skipped: the questions are for ROCm 5 to 7, not {release}"));
            return Ok(());
        }
    };
    // SAFETY: the survey has loaded it already.
    let library = unsafe { VendorLibrary::open(&driver) }?;
    // SAFETY: the function is not called.
    let is_emulated = unsafe { library.function::<extern "C" fn()>("canele_emulator_counter") }.is_some();
    let folder = face.folder()?;
    let emulator = folder.join(face.soname());
    let probe = Probe { program: folder.join("answers"), soname: face.soname(), patience };
    let cases = probe
        .run(&emulator, None)
        .ok_or_else(|| failure(format!("cannot run {}; install Canelé again", probe.program.display())))?;
    let cases: Vec<_> = cases.lines().collect();
    say(&format!("\nThe driver's answers to what its manual leaves open, where a code is a {code}:"));

    let (answers, other) = thread::scope(|scope| {
        let other = scope.spawn(|| match (is_emulated, face) {
            (true, Face::Cuda) => Some(("an H100", canele_emulator::ANSWERS_OF_AN_H100.into())),
            (true, Face::Hip(_)) => None,
            (false, _) => Some(("the emulator", probe.ask(&emulator, &cases))),
        });
        (probe.ask(driver.as_ref(), &cases), other.join().expect("it does not panic"))
    });
    let unfinished = compare(&answers, other, is_full || face != Face::Cuda);
    // An older driver lacks calls that some cases make, which is no fault unless they were asked for.
    if is_full && unfinished > 0 {
        return Err(failure(format!("{unfinished} of the cases {UNFINISHED}; --patience gives each longer")));
    }
    Ok(())
}

/// Prints the `answers` beside those of some `other` driver, which has a name. Returns how many cases gave none.
fn compare(answers: &str, other: Option<(&str, String)>, prints_all: bool) -> usize {
    let (other, theirs) = other.unzip();
    let theirs = theirs.unwrap_or_default();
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
        let dissenter = other.filter(|_| answer != theirs);
        if prints_all || dissenter.is_some() || VITAL.contains(&question) {
            say(&format!("  {question}: {answer}"));
        }
        if let Some(other) = dissenter {
            say(&format!("    but {other}: {theirs}"));
        }
    }
    let hint = if prints_all { "" } else { "; `canele check answers` prints all" };
    let count = answers.lines().count() - unfinished;
    match other {
        Some(other) => say(&format!("  {same} of {count} answers are the same on {other}{hint}.")),
        None => say("  These are the emulator's, and no real GPU's are on record."),
    }
    unfinished
}

struct Probe {
    program: PathBuf,
    /// The name by which the program asks for a driver.
    soname: String,
    patience: Duration,
}

impl Probe {
    /// Lines of `question: answer` from the `driver`, in the order of the `cases`.
    fn ask(&self, driver: &Path, cases: &[&str]) -> String {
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
    fn run(&self, driver: &Path, case: Option<&str>) -> Option<String> {
        let mut command = Command::new(&self.program);
        // hipRTC lies beside its runtime.
        let folder = driver.parent().filter(|&folder| folder != Path::new(""));
        if let Some(folder) = folder {
            command.env("LD_LIBRARY_PATH", lists::joined([folder], std::env::var_os("LD_LIBRARY_PATH")));
        }
        // A preloaded driver serves whatever its name, but its path may have no space.
        if folder.is_none() || !driver.ends_with(&self.soname) {
            command.env("LD_PRELOAD", driver);
        }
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
