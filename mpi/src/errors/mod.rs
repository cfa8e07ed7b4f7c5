//! Errors and their handlers.
//!
//! Functions return an [`Error`], and the entry point gives it to [`raise`] once no lock is held.
//! An error that concerns no object goes to the handler of `MPI_COMM_SELF` if the program has
//! set one, and otherwise to that of `MPI_COMM_WORLD`, where programs older than MPI 4 expect it.

mod class;
mod codes;
mod error;
pub mod handlers;

use std::sync::atomic::Ordering;

pub use class::Class;
pub(crate) use codes::Codes;
pub use error::{Error, Result};
pub(crate) use handlers::Handler;

use crate::constants::{ERR_LASTCODE, MAX_ERROR_STRING, SUCCESS};
use crate::{Object, Process};

/// Gives an error of the function `call` to its handler, and returns the code that it leaves. `subject`
/// is the object that the call is about.
#[cold]
#[inline(never)]
pub fn raise(process: &Process, call: &str, subject: impl Into<Object>, error: Error) -> i32 {
    handlers::invoke(process, subject.into(), error.0.blame, code_in(process, call, &error))
}

impl Handler {
    /// [`raise`], for a call that has returned. This was then the handler of `subject`, which may have been freed.
    pub(crate) fn raise(
        &self,
        process: &Process,
        call: &str,
        subject: impl Into<Object>,
        error: Error,
    ) -> i32 {
        handlers::run(process, subject.into(), self, code_in(process, call, &error))
    }
}

fn code_in(process: &Process, call: &str, error: &Error) -> i32 {
    let issue = || process.codes.lock().issue(error.class(), format!("{call}: {}", error.message()));
    error.0.code.unwrap_or_else(issue)
}

/// A code for an error that goes into a status, and to no handler.
pub(crate) fn code_for(process: &Process, error: &Error) -> i32 {
    error.0.code.unwrap_or_else(|| process.codes.lock().issue(error.class(), error.message().into()))
}

fn class_of(errorcode: i32) -> Result<Option<Class>> {
    match errorcode {
        SUCCESS => Ok(None),
        ERR_LASTCODE => Ok(Some(Class::Unknown)),
        _ => Codes::class(errorcode)
            .map(Some)
            .ok_or_else(|| Error::argument(Class::Arg, "errorcode", errorcode, "a code that MPI returned")),
    }
}

/// `MPI_Error_class`
pub fn error_class(process: &Process, errorcode: i32) -> Result<i32> {
    if let Some(added) = process.codes.lock().added(errorcode) {
        return Ok(added.class);
    }
    Ok(class_of(errorcode)?.map_or(SUCCESS, |class| class as i32))
}

/// `MPI_Error_string`
pub fn error_string(process: &Process, errorcode: i32) -> Result<Vec<u8>> {
    let mut codes = process.codes.lock();
    if let Some(added) = codes.added(errorcode) {
        return Ok(added.text.clone().unwrap_or_default());
    }
    let Some(class) = class_of(errorcode)? else { return Ok("no error (MPI_SUCCESS)".into()) };
    Ok(format!("{} ({})", codes.message(errorcode).unwrap_or(class.meaning()), class.name()).into())
}

/// `MPI_Add_error_class`
pub fn add_error_class(process: &Process) -> Result<i32> {
    let mut codes = process.codes.lock();
    let class = codes.add(None);
    process.last_class.store(class, Ordering::Relaxed);
    Ok(class)
}

/// `MPI_Add_error_code`
pub fn add_error_code(process: &Process, errorclass: i32) -> Result<i32> {
    if errorclass == SUCCESS || error_class(process, errorclass).ok() != Some(errorclass) {
        return Err(Error::argument(Class::Arg, "errorclass", errorclass, "a class of errors"));
    }
    Ok(process.codes.lock().add(Some(errorclass)))
}

/// `MPI_Add_error_string`
pub fn add_error_string(process: &Process, errorcode: i32, string: &[u8]) -> Result<()> {
    if string.len() > MAX_ERROR_STRING as usize {
        let allowed = format_args!("at most {MAX_ERROR_STRING}");
        return Err(Error::argument(Class::Arg, "the length of string", string.len() as i64, allowed));
    }
    let foreign =
        || Error::argument(Class::Arg, "errorcode", errorcode, "a class or code that the program added");
    process.codes.lock().added(errorcode).ok_or_else(foreign)?.text = Some(string.into());
    Ok(())
}

/// `MPI_Remove_error_class`
pub fn remove_error_class(process: &Process, errorclass: i32) -> Result<()> {
    let mut codes = process.codes.lock();
    if codes.added(errorclass).is_none_or(|added| added.class != errorclass) {
        return Err(Error::argument(Class::Arg, "errorclass", errorclass, "a class that the program added"));
    }
    if let Some(code) = codes.any_code_of(errorclass) {
        let message =
            format!("errorclass is {errorclass}, which still has the code {code}; remove that first");
        return Err(Error::new(Class::Arg, message));
    }
    codes.remove(errorclass)?;
    process.last_class.store(codes.last_class(), Ordering::Relaxed);
    Ok(())
}

/// `MPI_Remove_error_code`
pub fn remove_error_code(process: &Process, errorcode: i32) -> Result<()> {
    let mut codes = process.codes.lock();
    if codes.added(errorcode).is_none_or(|added| added.class == errorcode) {
        return Err(Error::argument(Class::Arg, "errorcode", errorcode, "a code that the program added"));
    }
    codes.remove(errorcode)
}

/// `MPI_Remove_error_string`
pub fn remove_error_string(process: &Process, errorcode: i32) -> Result<()> {
    let text = process.codes.lock().added(errorcode).and_then(|added| added.text.take());
    let allowed = "a class or code to which the program added a string";
    text.map(drop).ok_or_else(|| Error::argument(Class::Arg, "errorcode", errorcode, allowed))
}
