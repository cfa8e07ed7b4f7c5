//! The objects that have an error handler, attributes, or both.

use crate::{CommHandle, Error, FileHandle, Handle, Mpi, Result, SessionHandle, TypeHandle, WinHandle};

macro_rules! objects {
    ($($variant:ident($handle:ident, $argument:literal, $noun:literal),)*) => {
        /// A handle of any of these kinds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Object {
            $(#[doc = concat!("A ", $noun, ".")] $variant($handle),)*
        }

        $(impl From<$handle> for Object {
            #[inline]
            fn from(handle: $handle) -> Self {
                Self::$variant(handle)
            }
        })*

        impl Object {
            /// The bits of the handle.
            pub fn bits(self) -> u32 {
                match self {
                    $(Self::$variant(handle) => handle.bits(),)*
                }
            }

            /// What its kind is called. No two kinds have the same noun.
            pub(crate) fn noun(self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $noun,)*
                }
            }

            /// The error for a handle that names nothing.
            pub(crate) fn invalid(self) -> Error {
                match self {
                    $(Self::$variant(handle) => handle.invalid($argument),)*
                }
            }
        }
    };
}

objects! {
    Comm(CommHandle, "comm", "communicator"),
    Type(TypeHandle, "datatype", "datatype"),
    Win(WinHandle, "win", "window"),
    File(FileHandle, "file", "file"),
    Session(SessionHandle, "session", "session"),
}

impl Mpi {
    /// Refuses a handle that names nothing.
    pub(crate) fn check_object(&self, object: Object) -> Result<()> {
        match object {
            Object::Comm(comm) => self.objects().comms.get_mut(comm, "comm").map(drop),
            Object::Type(datatype) => self.objects().types.get(datatype, "datatype").map(drop),
            _ => self.process.handlers.lock().of(object).map(drop),
        }
    }
}
