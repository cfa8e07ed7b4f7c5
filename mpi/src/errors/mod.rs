//! Errors and their handlers.
//!
//! Functions return an [`Error`], and the entry point gives it to [`raise`] once no lock is held.
//! An error that concerns no communicator goes to the handler of `MPI_COMM_SELF` if the program has
//! set one, and otherwise to that of `MPI_COMM_WORLD`, where programs older than MPI 4 expect it.

mod class;
mod codes;
mod error;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use class::Class;
pub(crate) use codes::Codes;
pub use error::{Error, Result};

use crate::constants::{ERR_LASTCODE, SUCCESS};
use crate::{CommHandle, Handle, HandlerHandle, Mpi, Process};

/// A program's own error handler. It is given the communicator and the error code.
pub type HandlerFunction = Arc<dyn Fn(CommHandle, i32) + Send + Sync>;

/// What a communicator does with an error. It outlives the handle that it was set from.
#[derive(Clone)]
pub(crate) struct Handler {
    handle: HandlerHandle,
    /// `None` for a predefined handler.
    function: Option<HandlerFunction>,
}

impl Handler {
    pub const FATAL: Self = Self { handle: HandlerHandle::FATAL, function: None };
}

/// A program's handler, with the number of times that its handle has been given out.
pub(crate) struct HandlerEntry {
    function: HandlerFunction,
    copies: usize,
}

fn is_predefined(handle: HandlerHandle) -> bool {
    matches!(handle, HandlerHandle::FATAL | HandlerHandle::RETURN | HandlerHandle::ABORT)
}

/// Gives an error of the function `call` to its handler, and returns its code if the handler returns.
#[cold]
#[inline(never)]
pub fn raise(process: &Process, call: &str, comm: CommHandle, error: Error) -> i32 {
    let code = process.codes.lock().issue(error.class(), format!("{call}: {}", error.message()));
    handle(process, error.0.comm.unwrap_or(comm), error.0.comm.is_some(), code);
    code
}

/// A code for an error that goes into a status, and to no handler.
pub(crate) fn code_for(process: &Process, error: &Error) -> i32 {
    process.codes.lock().issue(error.class(), error.message().into())
}

fn handle(process: &Process, comm: CommHandle, of_request: bool, code: i32) {
    let (comm, handler) = match process.running() {
        Ok(mpi) => mpi.objects().comms.handler(comm, of_request),
        Err(_) => (comm, Handler::FATAL),
    };
    if let Some(function) = handler.function {
        function(comm, code);
    } else if handler.handle != HandlerHandle::RETURN {
        let text = error_string(process, code).ok().filter(|text| !text.is_empty());
        let text =
            text.map_or_else(|| format!("error code {code}"), |text| String::from_utf8_lossy(&text).into());
        process.abort(Codes::class(code).unwrap_or(Class::Unknown) as i32, &text);
    }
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
        return Ok(added.text.clone());
    }
    let Some(class) = class_of(errorcode)? else { return Ok("no error (MPI_SUCCESS)".into()) };
    Ok(format!("{} ({})", codes.message(errorcode).unwrap_or(class.meaning()), class.name()).into())
}

/// `MPI_Add_error_class`
pub fn add_error_class(process: &Process) -> Result<i32> {
    let class = process.codes.lock().add(None);
    process.last_class.fetch_max(class, Ordering::Relaxed);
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
    let foreign =
        || Error::argument(Class::Arg, "errorcode", errorcode, "a class or code that the program added");
    process.codes.lock().added(errorcode).ok_or_else(foreign)?.text = string.into();
    Ok(())
}

/// `MPI_Comm_create_errhandler`
pub fn comm_create_errhandler(mpi: &Mpi, function: HandlerFunction) -> Result<HandlerHandle> {
    mpi.objects().handlers.insert(HandlerEntry { function, copies: 1 })
}

/// `MPI_Comm_set_errhandler`
pub fn comm_set_errhandler(mpi: &Mpi, comm: CommHandle, handle: HandlerHandle) -> Result<()> {
    let mut objects = mpi.objects();
    let function = match objects.handlers.get(handle) {
        Some(entry) => Some(entry.function.clone()),
        None if is_predefined(handle) => None,
        None => return Err(handle.invalid("errhandler")),
    };
    objects.comms.get_mut(comm, "comm")?.handler = Some(Handler { handle, function });
    Ok(())
}

/// `MPI_Comm_get_errhandler`
pub fn comm_get_errhandler(mpi: &Mpi, comm: CommHandle) -> Result<HandlerHandle> {
    let objects = &mut *mpi.objects();
    let Some(handler) = &mut objects.comms.get_mut(comm, "comm")?.handler else {
        return Ok(HandlerHandle::FATAL);
    };
    if let Some(function) = &handler.function {
        match objects.handlers.get_mut(handler.handle).filter(|entry| Arc::ptr_eq(&entry.function, function))
        {
            Some(entry) => entry.copies += 1,
            None => {
                handler.handle =
                    objects.handlers.insert(HandlerEntry { function: function.clone(), copies: 1 })?;
            }
        }
    }
    Ok(handler.handle)
}

/// `MPI_Comm_call_errhandler`
pub fn comm_call_errhandler(mpi: &Mpi, comm: CommHandle, errorcode: i32) -> Result<()> {
    mpi.objects().comms.get(comm, "comm")?;
    handle(mpi.process, comm, false, errorcode);
    Ok(())
}

/// `MPI_Errhandler_free`
pub fn errhandler_free(process: &Process, handle: &mut HandlerHandle) -> Result<()> {
    if !is_predefined(*handle) {
        let invalid = || handle.invalid("errhandler");
        let handlers = &mut process.started().ok_or_else(invalid)?.objects().handlers;
        let entry = handlers.get_mut(*handle).ok_or_else(invalid)?;
        entry.copies -= 1;
        if entry.copies == 0 {
            handlers.remove(*handle);
        }
    }
    *handle = HandlerHandle::NULL;
    Ok(())
}
