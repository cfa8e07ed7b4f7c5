//! An error on its way from where it was found to its handler.

use std::fmt::Display;

use canele_base::ErrorKind;
use canele_datatype::TypeError;

use super::{Class, Codes};
use crate::constants::ERR_LASTCODE;
use crate::{HandlerHandle, Object};

/// The result of an MPI function.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of an MPI function. One pointer wide, so results stay in registers.
#[derive(Clone, Debug)]
pub struct Error(pub(super) Box<Details>);

#[derive(Clone, Debug)]
pub(super) struct Details {
    pub class: Class,
    pub message: String,
    pub blame: Blame,
    /// The program's own code, if it came from a callback.
    pub code: Option<i32>,
}

/// Whose handler hears of an error.
#[derive(Clone, Copy, Debug)]
pub(super) enum Blame {
    /// That of the object that the call is about.
    Subject,
    Object(Object),
    /// The one that the call was given for the object that it failed to make, which is told of this null handle.
    Given(HandlerHandle, Object),
}

impl Error {
    /// An error whose message gives what was seen, then the cure.
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self(Box::new(Details { class, message: message.into(), blame: Blame::Subject, code: None }))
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

    /// What was seen, and the cure.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The error of a function of the program's that has returned `code`.
    #[cold]
    pub(crate) fn of_callback(callback: impl Display, code: i32) -> Self {
        let mut error = Self::new(
            Codes::class(code).unwrap_or(Class::Other),
            format!("{callback} returned error {code}"),
        );
        error.0.code = (code > ERR_LASTCODE).then_some(code);
        error
    }

    /// Sends the error to the handler of `object`, unless it has been sent to another.
    pub(crate) fn on(mut self, object: impl Into<Object>) -> Self {
        if let Blame::Subject = self.0.blame {
            self.0.blame = Blame::Object(object.into());
        }
        self
    }

    /// Sends the error to `handler`, which was meant for a new object of the kind of `null`.
    pub(crate) fn to(mut self, handler: HandlerHandle, null: impl Into<Object>) -> Self {
        self.0.blame = Blame::Given(handler, null.into());
        self
    }

    /// The error of a call that completes several requests, when this one of them has failed.
    pub(crate) fn in_status(mut self, index: usize) -> Self {
        self.0.message = format!("request {index} failed with {}: {}", self.0.class.name(), self.0.message);
        (self.0.class, self.0.code) = (Class::InStatus, None);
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
