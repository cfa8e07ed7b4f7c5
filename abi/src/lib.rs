//! Canelé's C entry points, with MPICH's ABI.
//!
//! They are generated from `api.txt`. Each wraps its arguments, calls the function of the same name in
//! `canele_mpi`, and gives any error to its handler. `link` makes them into `libmpi.so.12`. Those of
//! `standard` translate to them.

mod arguments;
mod callbacks;
mod fortran;
mod native;
mod standard;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use canele_mpi::constants::SUCCESS;
use canele_mpi::errors::raise;
use canele_mpi::{Class, Error, Object, Process, Result, Threads, tools};

// SAFETY: the standard has a program's threads take turns, unless it asks for MPI_THREAD_MULTIPLE.
static PROCESS: Process = Process::new(unsafe { Threads::one_at_a_time() }, watch_exit);

fn watch_exit() {
    extern "C" fn exit() {
        PROCESS.exit();
    }
    // SAFETY: the library is never unloaded, so the function is there to be called.
    unsafe { libc::atexit(exit) };
}

/// Runs the body of the entry point `name`, and gives its error code.
#[inline(always)]
fn enter(
    name: &str,
    subject: impl Into<Object>,
    body: impl FnOnce() -> Result<()>,
    on_failure: impl FnOnce(),
) -> i32 {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(fault(panic))) {
        Ok(()) => SUCCESS,
        Err(error) => {
            on_failure();
            raise(&PROCESS, name, subject, error)
        }
    }
}

/// The same for the tool interface, whose errors reach no handler.
fn enter_tool(body: impl FnOnce() -> tools::Result<()>) -> i32 {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SUCCESS,
        Ok(Err(tools::Refusal(class))) => class as i32,
        Err(_) => Class::Intern as i32,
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
#[allow(unused_parens, unused_unsafe, unused_variables, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use std::arch::global_asm;

    use canele_mpi::*;

    use crate::arguments::*;
    use crate::callbacks::*;
    use crate::{PROCESS, enter, enter_tool};

    /// What `MPI_COMM_DUP_FN` and its like stand for.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn MPIR_Dup_fn(
        _: u32,
        _: i32,
        _: usize,
        value: usize,
        copy: *mut usize,
        flag: *mut i32,
    ) -> i32 {
        unsafe { (*copy, *flag) = (value, 1) };
        constants::SUCCESS
    }

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
