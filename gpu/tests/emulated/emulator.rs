//! Gives each test an emulator of its own, with each face in turn, and reads that emulator's counters.
//!
//! Calls are named as CUDA names them, and translated on HIP.

use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, thread};

use canele_base::VendorLibrary;

/// Set in a test's own process, to the index of its face.
const CHILD: &str = "TEST_IS_ON_THE_EMULATOR";

/// A test that hangs is ended by `SIGALRM` after this long.
const PATIENCE_SECONDS: u32 = 60;

/// What the emulator stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Face {
    Cuda,
    /// Of this major version of ROCm.
    Hip(u32),
    /// CUDA and ROCm 7, with separate devices. The program's side is HIP's.
    Both,
}

impl Face {
    const KNOWN: [Self; 5] = [Self::Cuda, Self::Hip(5), Self::Hip(6), Self::Hip(7), Self::Both];
    pub const EACH: &[Self] = Self::KNOWN.split_at(4).0;
    pub const HIP: &[Self] = Self::EACH.split_at(1).1;

    /// This test's.
    pub fn present() -> Self {
        Self::KNOWN[env::var(CHILD).unwrap().parse::<usize>().unwrap()]
    }

    /// Its name for a call of CUDA. Any other name is the same on all.
    pub fn call(self, name: &str) -> &str {
        canele_emulator::name_on_hip(name).filter(|_| self != Self::Cuda).unwrap_or(name)
    }

    /// The program's library, relative to the emulator's directory.
    fn library(self) -> String {
        match self {
            Self::Cuda => "libcuda.so.1".into(),
            Self::Hip(release) => format!("hip{release}/libamdhip64.so.{release}"),
            Self::Both => Self::Hip(7).library(),
        }
    }
}

fn directory() -> std::path::PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("emulator")
}

/// Runs `test` on each face, as it is by default.
pub fn run(test: impl FnOnce()) {
    run_on(Face::EACH, &[""], test);
}

/// Runs `test` under each of the emulator's schedules on CUDA, and under one of them on each ROCm.
pub fn run_on_each_schedule(test: impl FnOnce()) {
    let schedules = ["SCHEDULE=late", "SCHEDULE=eager", "SCHEDULE=shuffled"];
    let on_hip = Face::HIP.iter().copied().zip(schedules);
    run_each(schedules.map(|schedule| (Face::Cuda, schedule)).into_iter().chain(on_hip), test);
}

/// Runs `test` on each face with each of `setups`, which list the emulator's variables less their prefix.
pub fn run_on(faces: &[Face], setups: &[&str], test: impl FnOnce()) {
    run_each(faces.iter().flat_map(|&face| setups.iter().map(move |&setup| (face, setup))), test);
}

/// Runs `test` in a new process for each of `runs`.
pub fn run_each<'a>(runs: impl IntoIterator<Item = (Face, &'a str)>, test: impl FnOnce()) {
    if env::var_os(CHILD).is_some() {
        // SAFETY: the call takes no pointer.
        unsafe { libc::alarm(PATIENCE_SECONDS) };
        return test();
    }
    canele_emulator::unpack(&directory()).unwrap();
    for (face, setup) in runs {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env_clear();
        child.env(CHILD, Face::KNOWN.iter().position(|&known| known == face).unwrap().to_string());
        match face {
            Face::Cuda | Face::Both => child.env("LD_LIBRARY_PATH", directory()),
            Face::Hip(_) => child.env("CANELE_CUDA_LIBRARY", "libcuda-absent.so"),
        };
        if face != Face::Cuda {
            child.env("CANELE_HIP_LIBRARY", directory().join(face.library()));
        }
        for (name, value) in setup.split_whitespace().map(|variable| variable.split_once('=').unwrap()) {
            let (call, rest) = value.split_at(value.find('=').unwrap_or(value.len()));
            child.env(format!("CANELE_EMULATOR_{name}"), format!("{}{rest}", face.call(call)));
        }
        let child = child.output().unwrap();
        let [output, errors] = [&child.stdout, &child.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let has_passed = child.status.success() && output.contains(" 1 passed");
        assert!(has_passed, "{face:?} {setup}: {}\n{errors}", child.status);
    }
}

/// A function of the program's library, which the first call of this loads.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn function<F: Copy>(name: &str) -> F {
    static LIBRARY: LazyLock<VendorLibrary> = LazyLock::new(|| {
        let path = directory().join(Face::present().library());
        // SAFETY: it is the emulator's.
        unsafe { VendorLibrary::open(path.to_str().unwrap()) }.unwrap()
    });
    // SAFETY: the caller vouches for the type.
    unsafe { LIBRARY.function(name) }.expect(name)
}

pub fn counter(name: &str) -> u64 {
    let text = CString::new(Face::present().call(name)).unwrap();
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
    let text = CString::new(Face::present().call(call)).unwrap();
    // SAFETY: the type is the header's.
    let set: extern "C" fn(*const c_char, c_int) -> c_int = unsafe { function("canele_emulator_fail") };
    assert_eq!(set(text.as_ptr(), error), 0, "there is no call {call}");
}
