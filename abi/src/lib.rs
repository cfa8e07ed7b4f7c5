//! Canelé's C entry points, with MPICH's ABI.
//!
//! They are generated from `api.txt`. Each wraps its arguments, calls the function of the same name in
//! `canele_mpi`, and gives any error to its handler. `link` makes them into `libmpi.so.12`.

mod arguments;
mod callbacks;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use canele_mpi::constants::SUCCESS;
use canele_mpi::errors::raise;
use canele_mpi::{Class, CommHandle, Error, Process, Result, Threads};

// SAFETY: the standard has a program's threads take turns, unless it asks for MPI_THREAD_MULTIPLE.
static PROCESS: Process = Process::new(unsafe { Threads::one_at_a_time() });

/// Runs the body of the entry point `name`, and gives its error code.
#[inline(always)]
fn enter(name: &str, comm: CommHandle, body: impl FnOnce() -> Result<()>, on_failure: impl FnOnce()) -> i32 {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(fault(panic))) {
        Ok(()) => SUCCESS,
        Err(error) => {
            on_failure();
            raise(&PROCESS, name, comm, error)
        }
    }
}

#[cold]
#[inline(never)]
fn fault(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::new(
        Class::Intern,
        format!("Canelé has a fault, which is worth reporting: {}", text.unwrap_or("a panic")),
    )
}

// What makes each body safe is the condition at the head of `arguments` and of `callbacks`.
#[allow(unused_parens, unused_unsafe, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use std::arch::global_asm;

    use canele_mpi::*;

    use crate::arguments::*;
    use crate::callbacks::*;
    use crate::{PROCESS, enter};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
