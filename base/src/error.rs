//! The one error type. Its message gives what was seen, then the cure.

use std::sync::Arc;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting has a value that is not allowed.
    Setting,
    /// The caller passed something invalid, such as a rank outside the job.
    Argument,
    /// A message was longer than the buffer that received it.
    Truncated,
    /// The system refused memory, a descriptor or the like.
    Resource,
    /// The job could not be started or joined.
    Launch,
    /// The GPU driver reported a failure.
    Device,
    /// Another process broke the protocol or cannot be reached.
    Peer,
}

/// A failure, with its cause and its cure. One pointer wide, so results stay in registers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Arc<Details>);

#[derive(Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into() }))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}
