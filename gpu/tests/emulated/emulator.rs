//! Gives each test an emulator of its own, and reads that emulator's counters.

use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::process::Command;
use std::{env, thread};

use canele_base::VendorLibrary;

const CHILD: &str = "TEST_IS_ON_THE_EMULATOR";

/// A test that hangs is ended by `SIGALRM` after this long.
const PATIENCE_SECONDS: u32 = 60;

/// Runs `test` on the emulator as it is by default.
pub fn run(test: impl FnOnce()) {
    run_with(&[""], test);
}

/// Runs `test` under each of the emulator's schedules.
pub fn run_on_each_schedule(test: impl FnOnce()) {
    run_with(&["SCHEDULE=late", "SCHEDULE=eager", "SCHEDULE=shuffled"], test);
}

/// Runs `test` in a new process for each of `setups`, which list the emulator's variables less their prefix.
pub fn run_with(setups: &[&str], test: impl FnOnce()) {
    if env::var_os(CHILD).is_some() {
        // SAFETY: the call takes no pointer.
        unsafe { libc::alarm(PATIENCE_SECONDS) };
        return test();
    }
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("emulator");
    canele_emulator::unpack(&directory).unwrap();
    for setup in setups {
        let variables = setup.split_whitespace().map(|variable| variable.split_once('=').unwrap());
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
            .env_clear()
            .env(CHILD, "1")
            .env("LD_LIBRARY_PATH", &directory)
            .envs(variables.map(|(name, value)| (format!("CANELE_EMULATOR_{name}"), value)))
            .output()
            .unwrap();
        let [output, errors] = [&child.stdout, &child.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(
            child.status.success() && output.contains(" 1 passed"),
            "{setup}: {}\n{errors}",
            child.status
        );
    }
}

/// # Safety
/// `F` must be the function's type in `canele_emulator.h`.
unsafe fn function<F: Copy>(name: &str) -> F {
    // SAFETY: `run_with` has made this name the emulator's, and the caller vouches for the type.
    unsafe { VendorLibrary::open("libcuda.so.1").unwrap().function(name).unwrap() }
}

pub fn counter(name: &str) -> u64 {
    let text = CString::new(name).unwrap();
    // SAFETY: the type is the header's.
    let read: extern "C" fn(*const c_char) -> i64 = unsafe { function("canele_emulator_counter") };
    read(text.as_ptr()).try_into().unwrap_or_else(|_| panic!("there is no counter {name}"))
}

pub fn reset_counters() {
    // SAFETY: the type is the header's.
    let reset: extern "C" fn() = unsafe { function("canele_emulator_reset_counters") };
    reset();
}

/// Makes `call` return `error` from now on, or work again if that is 0.
pub fn fail(call: &str, error: c_int) {
    let text = CString::new(call).unwrap();
    // SAFETY: the type is the header's.
    let set: extern "C" fn(*const c_char, c_int) -> c_int = unsafe { function("canele_emulator_fail") };
    assert_eq!(set(text.as_ptr(), error), 0, "there is no call {call}");
}
