//! Handles: the integers by which a program names MPI's objects.
//!
//! Predefined handles have the values of MPICH's ABI. Any other has both top bits set, then four
//! bits for its kind, then a serial number that [`Table`](crate::table::Table) chooses. So a handle
//! of one kind is never valid as another.

use std::fmt::Debug;

use crate::errors::{Class, Error};

/// What all kinds of handle have in common.
pub trait Handle: Copy + Eq + Debug + 'static {
    /// The name of its type in C.
    const C_TYPE: &'static str;
    /// The predefined handles with their names in C, the null handle first.
    const NAMED: &'static [(&'static str, Self)];
    /// The bits above the serial number of a handle that is not predefined.
    const PREFIX: u32;
    /// The class of error that an invalid handle raises.
    const CLASS: Class;

    /// The handle with these bits.
    fn from_bits(bits: u32) -> Self;

    /// The handle's bits.
    fn bits(self) -> u32;

    /// The name of a predefined handle, or else its value.
    fn describe(self) -> String {
        match Self::NAMED.iter().find(|(_, handle)| *handle == self) {
            Some((name, _)) => (*name).into(),
            None => format!("{:#x}", self.bits()),
        }
    }

    /// The error for passing this handle as `argument` when it names nothing.
    #[cold]
    #[inline(never)]
    fn invalid(self, argument: &str) -> Error {
        let problem = if self.bits() & !SERIAL == Self::PREFIX {
            "has been freed, or was never created".into()
        } else if self == Self::NAMED[0].1 {
            "is not allowed here".into()
        } else if Self::NAMED.iter().any(|(_, handle)| *handle == self) {
            "is predefined, and so not allowed here".into()
        } else {
            format!("is not an {}", Self::C_TYPE)
        };
        Error::new(Self::CLASS, format!("{argument} is {}, which {problem}", self.describe()))
    }
}

/// The bits of a handle that hold its serial number.
pub(crate) const SERIAL: u32 = (1 << 26) - 1;

macro_rules! handles {
    ($($type:ident($c_type:ident, $kind:literal, $class:ident) { $($name:ident: $c_name:ident = $bits:literal,)* })*) => {$(
        #[doc = concat!("An `", stringify!($c_type), "`.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $type(pub(crate) u32);

        impl $type {
            $(#[doc = concat!("`", stringify!($c_name), "`")] pub const $name: Self = Self($bits);)*
        }

        impl Handle for $type {
            const C_TYPE: &'static str = stringify!($c_type);
            const NAMED: &'static [(&'static str, Self)] = &[$((stringify!($c_name), Self::$name),)*];
            const PREFIX: u32 = 0xc000_0000 | $kind << 26;
            const CLASS: Class = Class::$class;

            #[inline]
            fn from_bits(bits: u32) -> Self {
                Self(bits)
            }

            #[inline]
            fn bits(self) -> u32 {
                self.0
            }
        }
    )*};
}

handles! {
    CommHandle(MPI_Comm, 1, Comm) {
        NULL: MPI_COMM_NULL = 0x0400_0000,
        WORLD: MPI_COMM_WORLD = 0x4400_0000,
        SELF: MPI_COMM_SELF = 0x4400_0001,
    }
    GroupHandle(MPI_Group, 2, Group) {
        NULL: MPI_GROUP_NULL = 0x0800_0000,
        EMPTY: MPI_GROUP_EMPTY = 0x4800_0000,
    }
    // The predefined datatypes are listed with their contents, in `datatypes::predefined`.
    TypeHandle(MPI_Datatype, 3, Type) {
        NULL: MPI_DATATYPE_NULL = 0x0c00_0000,
    }
    HandlerHandle(MPI_Errhandler, 5, Errhandler) {
        NULL: MPI_ERRHANDLER_NULL = 0x1400_0000,
        FATAL: MPI_ERRORS_ARE_FATAL = 0x5400_0000,
        RETURN: MPI_ERRORS_RETURN = 0x5400_0001,
        ABORT: MPI_ERRORS_ABORT = 0x5400_0003,
    }
    OpHandle(MPI_Op, 6, Op) {
        NULL: MPI_OP_NULL = 0x1800_0000,
        MAX: MPI_MAX = 0x5800_0001,
        MIN: MPI_MIN = 0x5800_0002,
        SUM: MPI_SUM = 0x5800_0003,
        PROD: MPI_PROD = 0x5800_0004,
        LAND: MPI_LAND = 0x5800_0005,
        BAND: MPI_BAND = 0x5800_0006,
        LOR: MPI_LOR = 0x5800_0007,
        BOR: MPI_BOR = 0x5800_0008,
        LXOR: MPI_LXOR = 0x5800_0009,
        BXOR: MPI_BXOR = 0x5800_000a,
        MINLOC: MPI_MINLOC = 0x5800_000b,
        MAXLOC: MPI_MAXLOC = 0x5800_000c,
        REPLACE: MPI_REPLACE = 0x5800_000d,
        NO_OP: MPI_NO_OP = 0x5800_000e,
    }
    InfoHandle(MPI_Info, 7, Info) {
        NULL: MPI_INFO_NULL = 0x1c00_0000,
        ENV: MPI_INFO_ENV = 0x5c00_0001,
    }
    WinHandle(MPI_Win, 8, Win) {
        NULL: MPI_WIN_NULL = 0x2000_0000,
    }
    // In C, a key is a plain `int`.
    KeyHandle(MPI_Keyval, 9, Keyval) {
        NULL: MPI_KEYVAL_INVALID = 0x2400_0000,
    }
    SessionHandle(MPI_Session, 14, Session) {
        NULL: MPI_SESSION_NULL = 0x3800_0000,
    }
    StreamHandle(MPIX_Stream, 15, Stream) {
        NULL: MPIX_STREAM_NULL = 0x3c00_0000,
    }
    RequestHandle(MPI_Request, 11, Request) {
        NULL: MPI_REQUEST_NULL = 0x2c00_0000,
    }
    MessageHandle(MPI_Message, 12, Request) {
        NULL: MPI_MESSAGE_NULL = 0x2c00_0000,
        NO_PROC: MPI_MESSAGE_NO_PROC = 0x6c00_0000,
    }
}

/// An `MPI_File`. In C it is a pointer, though here it points at nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct FileHandle(usize);

impl FileHandle {
    /// `MPI_FILE_NULL`
    pub const NULL: Self = Self(0);
}

impl Handle for FileHandle {
    const C_TYPE: &'static str = "MPI_File";
    const NAMED: &'static [(&'static str, Self)] = &[("MPI_FILE_NULL", Self::NULL)];
    const PREFIX: u32 = 0xc000_0000 | 4 << 26;
    const CLASS: Class = Class::File;

    #[inline]
    fn from_bits(bits: u32) -> Self {
        Self(bits as usize)
    }

    /// A pointer that is too wide gives bits that name nothing.
    #[inline]
    fn bits(self) -> u32 {
        self.0.try_into().unwrap_or(u32::MAX)
    }
}
