//! Runs whole jobs on an installed tree, as a user would.
//!
//! ```no_run
//! use canele_tests::Job;
//!
//! let outcome = Job::c("launcher").ranks(4).arg("ring").env("NMAD_SHM_CMA", "0").profiled().run();
//! assert!(outcome.succeeded().total("nm_route.short") > 0);
//! ```
//!
//! The tests are the modules of one binary, `tests/jobs`. Their programs are in `c/` and `src/bin/`.
//! Anything that goes wrong here panics, which fails the test.

mod gpu;
mod job;
mod outcome;
mod tree;

pub use gpu::Gpu;
pub use job::{Job, Running};
pub use outcome::Outcome;
pub use tree::{
    compile, compile_for, compile_for_emulator, compile_standard, repository, scratch, tool, tree,
};

/// Says that a test is skipped for want of `what`. In CI, which must have everything, it fails instead.
#[track_caller]
pub fn skip(what: &str) {
    use std::io::Write;
    assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
    // Unlike `eprintln!`, this is shown for a test that passes.
    let test = std::thread::current();
    let _ = writeln!(std::io::stderr(), "{} is skipped: it needs {what}", test.name().unwrap_or("a test"));
}

/// Whether `program` is on `PATH`. If not, the test is [skipped](skip).
#[track_caller]
pub fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_found = std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if !is_found {
        skip(program);
    }
    is_found
}
