//! An error on its way from where it was found to its handler.

use std::fmt::Display;

use canele_base::ErrorKind;
use canele_datatype::TypeError;

use super::Class;
use crate::CommHandle;

/// The result of an MPI function.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of an MPI function. One pointer wide, so results stay in registers.
#[derive(Debug)]
pub struct Error(pub(super) Box<Details>);

#[derive(Debug)]
pub(super) struct Details {
    pub class: Class,
    pub message: String,
    /// The communicator to blame, where the call's own arguments do not name it.
    pub comm: Option<CommHandle>,
}

impl Error {
    /// An error whose message gives what was seen, then the cure.
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self(Box::new(Details { class, message: message.into(), comm: None }))
    }

    /// The error for an integer argument that is not what it must be.
    #[cold]
    #[inline(never)]
    pub fn argument(class: Class, name: impl Display, value: impl Into<i64>, allowed: impl Display) -> Self {
        Self::new(class, format!("{name} is {}, but must be {allowed}", value.into()))
    }

    /// The engine's error from a call whose other arguments have been checked, so only a buffer can be bad.
    #[cold]
    #[inline(never)]
    pub(crate) fn of_buffer(error: canele_base::Error) -> Self {
        if error.kind() == ErrorKind::Argument {
            Self::new(Class::Buffer, error.to_string())
        } else {
            error.into()
        }
    }

    /// The kind of error.
    pub fn class(&self) -> Class {
        self.0.class
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// Sends the error to the handler of `comm`.
    pub(crate) fn on(mut self, comm: CommHandle) -> Self {
        self.0.comm = Some(comm);
        self
    }

    /// The error of a call that completes several requests, when this one of them has failed.
    pub(crate) fn in_status(mut self, index: usize) -> Self {
        self.0.message = format!("request {index} failed with {}: {}", self.0.class.name(), self.0.message);
        self.0.class = Class::InStatus;
        self
    }

    /// Also names a later failure in such a call, which may be the cause of the first.
    #[cold]
    pub(crate) fn also(mut self, later: Option<Self>) -> Self {
        if let Some(later) = later {
            self.0.message = format!("{}; also, {}", self.0.message, later.0.message);
        }
        self
    }
}

impl From<canele_base::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: canele_base::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Argument => Class::Arg,
            ErrorKind::Truncated => Class::Truncate,
            ErrorKind::Resource => Class::NoMem,
            _ => Class::Other,
        };
        Self::new(class, error.to_string())
    }
}

impl From<TypeError> for Error {
    #[cold]
    fn from(error: TypeError) -> Self {
        let class = match &error {
            TypeError::Negative { argument, .. } if argument == "count" => Class::Count,
            TypeError::Negative { .. } | TypeError::Argument { .. } => Class::Arg,
            TypeError::Overflow(_) => Class::ValueTooLarge,
        };
        Self::new(class, error.to_string())
    }
}
