//! NewMadeleine's native interface, which the headers in `abi/include` declare.
//!
//! The safety condition of everything here is that a caller keeps to those headers: a pointer that is not null leads to
//! what they say, for as long as they say, and a callback may be called on any thread. Handles of sessions, gates and
//! communicators are numbers, and so are never followed.

mod comms;
mod data;
mod launcher;
mod multicast;
mod progress;
mod request;
mod rpc;
mod sendrecv;

use std::any::type_name_of_val;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use canele::raw::Runtime;
use canele_base::{Rank, report};
use canele_mpi::native::Native;
use canele_mpi::{Class, Error, Result};

use crate::arguments::null;
use crate::{PROCESS, fault};

static NATIVE: Native = Native::new(&PROCESS);

/// What a call returns, negated.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Code {
    Success = 0,
    Unknown = 1,
    NotImplemented = 2,
    Again = 4,
    Invalid = 7,
    NoMemory = 9,
    Already = 10,
    InProgress = 12,
    Cancelled = 14,
    Truncated = 17,
}

impl Code {
    /// Prints an error too, since few native programs look at what a call returns.
    #[cold]
    fn of(error: &Error, subject: &str) -> Self {
        let rank = runtime().map_or_else(|_| String::new(), |runtime| format!("rank {}: ", runtime.rank()));
        report(format_args!("{rank}{subject}: {}", error.message()));
        match error.class() {
            Class::Truncate => Self::Truncated,
            Class::NoMem => Self::NoMemory,
            Class::Other | Class::Intern => Self::Unknown,
            _ => Self::Invalid,
        }
    }
}

/// Runs the body of an entry point, which gives its name.
fn attempt<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T, Code> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(fault(panic))).map_err(|error| {
        Code::of(&error, name.rsplit("::").find(|part| !part.starts_with('{')).unwrap_or(name))
    })
}

/// For an entry point that returns a code, which may be no success though nothing has failed.
fn answer(body: impl FnOnce() -> Result<Code>) -> i32 {
    let (Ok(code) | Err(code)) = attempt(type_name_of_val(&body), body);
    -(code as i32)
}

/// For one that either succeeds or fails.
fn status(body: impl FnOnce() -> Result<()>) -> i32 {
    -(attempt(type_name_of_val(&body), body).err().unwrap_or(Code::Success) as i32)
}

/// For one that returns a value, or else `failure`.
fn value<T>(failure: T, body: impl FnOnce() -> Result<T>) -> T {
    attempt(type_name_of_val(&body), body).unwrap_or(failure)
}

fn runtime() -> Result<&'static Runtime> {
    NATIVE.runtime()
}

/// Closes a session, and leaves nothing to the next that has its number.
fn close_session(number: u32) -> Result<()> {
    NATIVE.close_session(number)?;
    rpc::forget(Session::new(number));
    sendrecv::forget(Session::new(number));
    Ok(())
}

#[cold]
fn invalid(message: impl Into<String>) -> Error {
    Error::new(Class::Arg, message)
}

fn given<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| null(name))
}

/// Where a result goes.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Writes what `make` gives, which is not called if there is no place for that.
    fn set(self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        if self.0.is_null() {
            return Err(null("the place for the result"));
        }
        self.offer(make()?);
        Ok(())
    }

    /// Writes a result that the caller may do without.
    fn offer(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the module's condition.
            unsafe { self.0.write(value) };
        }
    }
}

/// An array, whose length is another argument.
#[repr(transparent)]
struct List<T>(*mut T);

impl<T> List<T> {
    fn first(&self, count: i32, name: &str) -> Result<&[T]> {
        // SAFETY: the module's condition.
        unsafe {
            crate::arguments::array(self.0, name, crate::arguments::length(count, "a count", Class::Count)?)
        }
    }
}

#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn bytes(&self, name: &str) -> Result<&[u8]> {
        // SAFETY: the module's condition.
        given((!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes()), name)
    }
}

/// An object of the library's, which the program frees by one call.
#[repr(transparent)]
struct Owned<T>(*mut T);

impl<T> Owned<T> {
    const NULL: Self = Self(std::ptr::null_mut());

    fn new(object: T) -> Self {
        Self(Box::into_raw(Box::new(object)))
    }

    fn take(self, name: &str) -> Result<Box<T>> {
        // SAFETY: the module's condition: it is from `new`, and the program uses it no more.
        given((!self.0.is_null()).then(|| unsafe { Box::from_raw(self.0) }), name)
    }
}

/// A 32-bit number under a mark of its kind; or null.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
struct Handle<const KIND: usize>(usize);

type Gate = Handle<1>;
type Session = Handle<2>;
type Comm = Handle<3>;

impl<const KIND: usize> Handle<KIND> {
    const NULL: Self = Self(0);

    fn new(number: u32) -> Self {
        Self(KIND << 32 | number as usize)
    }

    fn number(self) -> Result<u32> {
        let kind = ["", "gate", "session", "communicator"][KIND];
        let refusal = || invalid(format!("{:#x} is not a {kind}", self.0));
        (self.0 >> 32 == KIND).then_some(self.0 as u32).ok_or_else(refusal)
    }
}

impl Gate {
    /// `None` for `NM_ANY_GATE`.
    fn source(self) -> Result<Option<Rank>> {
        (self != Self::NULL).then(|| self.number()).transpose()
    }
}
