//! Error handlers, and which one hears of an error.
//!
//! A communicator keeps its own. Those of windows, files and sessions are kept here.

use std::collections::HashMap;
use std::sync::Arc;

use super::error::Blame;
use super::{Class, Codes, error_string};
use crate::table::Table;
use crate::{
    CommHandle, Error, FileHandle, Handle, HandlerHandle, Mpi, Object, Process, Result, SessionHandle,
    WinHandle,
};

/// A program's own error handler. It is given the object and the error code, and leaves the code to return.
pub type HandlerFunction = Arc<dyn Fn(Object, &mut i32) + Send + Sync>;

/// What an object does with an error. It outlives the handle that it was set from.
#[derive(Clone)]
pub(crate) struct Handler {
    handle: HandlerHandle,
    /// `None` for a predefined handler.
    function: Option<HandlerFunction>,
}

/// A program's handler.
struct Entry {
    function: HandlerFunction,
    /// The kind of object that it is for.
    noun: &'static str,
    /// How many times its handle has been given out.
    copies: usize,
}

/// All of a process's handlers. Their lock is taken last of all.
pub(crate) struct Handlers {
    entries: Table<HandlerHandle, Entry>,
    /// That of each window, file and session, and of `MPI_FILE_NULL`.
    attached: HashMap<Object, Handler>,
}

impl Handler {
    pub const FATAL: Self = Self { handle: HandlerHandle::FATAL, function: None };
    const RETURN: Self = Self { handle: HandlerHandle::RETURN, function: None };
}

impl Default for Handlers {
    fn default() -> Self {
        Self { entries: Table::default(), attached: [(FileHandle::NULL.into(), Handler::RETURN)].into() }
    }
}

fn is_predefined(handle: HandlerHandle) -> bool {
    matches!(handle, HandlerHandle::FATAL | HandlerHandle::RETURN | HandlerHandle::ABORT)
}

impl Handlers {
    /// The handler that a handle names, if it suits the kind of `object`.
    pub fn find(&self, handle: HandlerHandle, object: Object) -> Result<Handler> {
        let function = match self.entries.get(handle) {
            Some(entry) if entry.noun == object.noun() => Some(entry.function.clone()),
            Some(Entry { noun, .. }) => {
                let (handle, wanted) = (handle.describe(), object.noun());
                let message =
                    format!("errhandler is {handle}, which was made for a {noun} and not a {wanted}");
                return Err(Error::new(Class::Arg, message));
            }
            None if is_predefined(handle) => None,
            None => return Err(handle.invalid("errhandler")),
        };
        Ok(Handler { handle, function })
    }

    /// The handler of a window, file or session.
    pub fn of(&mut self, object: Object) -> Result<&mut Handler> {
        self.attached.get_mut(&object).ok_or_else(|| object.invalid())
    }

    /// A handle for the handler of `object`, which the program is to free.
    fn lend(&mut self, handler: &mut Handler, object: Object) -> Result<HandlerHandle> {
        if let Some(function) = &handler.function {
            match self.entries.get_mut(handler.handle).filter(|entry| Arc::ptr_eq(&entry.function, function))
            {
                Some(entry) => entry.copies += 1,
                None => handler.handle = self.add(function.clone(), object)?,
            }
        }
        Ok(handler.handle)
    }

    fn add(&mut self, function: HandlerFunction, like: Object) -> Result<HandlerHandle> {
        self.entries.insert(Entry { function, noun: like.noun(), copies: 1 })
    }
}

impl Mpi {
    /// Gives a new window, file or session its first handler.
    pub(crate) fn register(&self, object: impl Into<Object>) {
        let (object, attached) = (object.into(), &mut self.process.handlers.lock().attached);
        let handler = match object {
            Object::File(_) => attached[&FileHandle::NULL.into()].clone(),
            _ => Handler::FATAL,
        };
        attached.insert(object, handler);
    }

    /// Forgets the handler of a window, file or session that has been freed.
    pub(crate) fn unregister(&self, object: impl Into<Object>) {
        self.process.handlers.lock().attached.remove(&object.into());
    }
}

/// The handler that hears of an error in a call about `subject`, and the object that it is told of.
fn choose(process: &Process, subject: Object, blame: Blame) -> (Object, Handler) {
    let object = if let Blame::Object(object) = blame { object } else { subject };
    let found = {
        let handlers = &mut *process.handlers.lock();
        let mut of = |object| Some((object, handlers.of(object).ok()?.clone()));
        match (blame, object) {
            (Blame::Given(handle, null), _) => {
                handlers.find(handle, null).ok().map(|handler| (null, handler))
            }
            (_, Object::File(_)) => of(object).or_else(|| of(FileHandle::NULL.into())),
            _ => of(object),
        }
    };
    match (process.running(), found) {
        (Err(_), Some((Object::File(_), _)) | None) => (object, Handler::FATAL),
        (_, Some(found)) => found,
        (Ok(mpi), None) => {
            let comm = if let Object::Comm(comm) = object { comm } else { CommHandle::NULL };
            let (comm, handler) = mpi.objects().comms.handler(comm, matches!(blame, Blame::Object(_)));
            (comm.into(), handler)
        }
    }
}

/// Runs the handler for `code`, and gives the code that it leaves. Nothing may be locked.
pub(super) fn invoke(process: &Process, subject: Object, blame: Blame, code: i32) -> i32 {
    let (object, handler) = choose(process, subject, blame);
    run(process, object, &handler, code)
}

/// The same, for a handler that has been chosen.
pub(super) fn run(process: &Process, object: Object, handler: &Handler, code: i32) -> i32 {
    // Programs compare this one with `==`, as the standard lets them. The statuses have the details.
    let mut seen = if Codes::class(code) == Some(Class::InStatus) { Class::InStatus as i32 } else { code };
    if let Some(function) = &handler.function {
        function(object, &mut seen);
    } else if handler.handle != HandlerHandle::RETURN {
        let text = error_string(process, code).ok().filter(|text| !text.is_empty());
        let text =
            text.map_or_else(|| format!("error code {code}"), |text| String::from_utf8_lossy(&text).into());
        process.abort(Codes::class(code).unwrap_or(Class::Unknown) as i32, &text);
    }
    seen
}

/// `MPI_Comm_create_errhandler`
pub fn comm_create_errhandler(process: &Process, function: HandlerFunction) -> Result<HandlerHandle> {
    process.handlers.lock().add(function, CommHandle::NULL.into())
}

/// `MPI_Win_create_errhandler`
pub fn win_create_errhandler(process: &Process, function: HandlerFunction) -> Result<HandlerHandle> {
    process.handlers.lock().add(function, WinHandle::NULL.into())
}

/// `MPI_File_create_errhandler`
pub fn file_create_errhandler(process: &Process, function: HandlerFunction) -> Result<HandlerHandle> {
    process.handlers.lock().add(function, FileHandle::NULL.into())
}

/// `MPI_Session_create_errhandler`
pub fn session_create_errhandler(process: &Process, function: HandlerFunction) -> Result<HandlerHandle> {
    process.handlers.lock().add(function, SessionHandle::NULL.into())
}

/// `MPI_Comm_set_errhandler`, and the same for windows, files and sessions.
pub fn set_errhandler(mpi: &Mpi, object: impl Into<Object>, handle: HandlerHandle) -> Result<()> {
    let object = object.into();
    mpi.check_object(object)?;
    let handler = mpi.process.handlers.lock().find(handle, object)?;
    match object {
        Object::Comm(comm) => mpi.objects().comms.get_mut(comm, "comm")?.handler = Some(handler),
        _ => *mpi.process.handlers.lock().of(object)? = handler,
    }
    Ok(())
}

/// `MPI_Comm_get_errhandler`, and the same for windows, files and sessions.
pub fn get_errhandler(mpi: &Mpi, object: impl Into<Object>) -> Result<HandlerHandle> {
    let (object, mut objects) = (object.into(), mpi.objects());
    let mut handlers = mpi.process.handlers.lock();
    if let Object::Comm(comm) = object {
        let handler = objects.comms.get_mut(comm, "comm")?.handler.as_mut();
        return handler.map_or(Ok(HandlerHandle::FATAL), |handler| handlers.lend(handler, object));
    }
    let mut handler = handlers.of(object)?.clone();
    let handle = handlers.lend(&mut handler, object)?;
    *handlers.of(object)? = handler;
    Ok(handle)
}

/// `MPI_Comm_call_errhandler`, and the same for windows, files and sessions.
pub fn call_errhandler(mpi: &Mpi, object: impl Into<Object>, errorcode: i32) -> Result<()> {
    let object = object.into();
    mpi.check_object(object)?;
    invoke(mpi.process, object, Blame::Subject, errorcode);
    Ok(())
}

pub use {
    call_errhandler as comm_call_errhandler, call_errhandler as file_call_errhandler,
    call_errhandler as session_call_errhandler, call_errhandler as win_call_errhandler,
    get_errhandler as comm_get_errhandler, get_errhandler as file_get_errhandler,
    get_errhandler as session_get_errhandler, get_errhandler as win_get_errhandler,
    set_errhandler as comm_set_errhandler, set_errhandler as file_set_errhandler,
    set_errhandler as session_set_errhandler, set_errhandler as win_set_errhandler,
};

/// `MPI_Errhandler_free`
pub fn errhandler_free(process: &Process, handle: &mut HandlerHandle) -> Result<()> {
    if !is_predefined(*handle) {
        let entries = &mut process.handlers.lock().entries;
        let entry = entries.get_mut(*handle).ok_or_else(|| handle.invalid("errhandler"))?;
        entry.copies -= 1;
        if entry.copies == 0 {
            entries.remove(*handle);
        }
    }
    *handle = HandlerHandle::NULL;
    Ok(())
}
