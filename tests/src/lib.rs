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
mod machine;
mod outcome;
mod signals;
mod tree;

pub use gpu::Gpu;
pub use job::{Job, Running, passes};
pub use machine::{available_gib, confined, has, processors, skip};
pub use outcome::Outcome;
pub use tree::{
    compile, compile_for, compile_for_emulator, compile_standard, repository, scratch, tool, tree,
};
