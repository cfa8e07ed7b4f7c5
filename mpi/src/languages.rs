//! Passing handles and statuses between C and Fortran. In MPICH's ABI they have the same bits in both.

use crate::{
    CommHandle, FileHandle, GroupHandle, Handle, HandlerHandle, InfoHandle, MessageHandle, OpHandle, Process,
    RequestHandle, Result, SessionHandle, Status, TypeHandle, WinHandle,
};

/// The address that stands for `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`, in every language.
pub const IGNORE: usize = 1;

/// A handle that names nothing converts to one that names nothing, so none is checked. `toint` and `fromint` are
/// MPI 5's names.
macro_rules! conversions {
    ($($handle:ident: $c2f:ident, $f2c:ident, $toint:ident, $fromint:ident;)*) => {$(
        #[doc = concat!("A [`", stringify!($handle), "`] as an integer.")]
        pub fn $c2f(_: &Process, handle: $handle) -> i32 {
            handle.bits().cast_signed()
        }

        #[doc = concat!("An integer as a [`", stringify!($handle), "`].")]
        pub fn $f2c(_: &Process, handle: i32) -> $handle {
            $handle::from_bits(handle.cast_unsigned())
        }

        pub use {$c2f as $toint, $f2c as $fromint};
    )*};
}

conversions! {
    CommHandle: comm_c2f, comm_f2c, comm_toint, comm_fromint;
    FileHandle: file_c2f, file_f2c, file_toint, file_fromint;
    GroupHandle: group_c2f, group_f2c, group_toint, group_fromint;
    HandlerHandle: errhandler_c2f, errhandler_f2c, errhandler_toint, errhandler_fromint;
    InfoHandle: info_c2f, info_f2c, info_toint, info_fromint;
    MessageHandle: message_c2f, message_f2c, message_toint, message_fromint;
    OpHandle: op_c2f, op_f2c, op_toint, op_fromint;
    RequestHandle: request_c2f, request_f2c, request_toint, request_fromint;
    SessionHandle: session_c2f, session_f2c, session_toint, session_fromint;
    TypeHandle: type_c2f, type_f2c, type_toint, type_fromint;
    WinHandle: win_c2f, win_f2c, win_toint, win_fromint;
}

/// `MPI_Status_c2f`, and the five like it.
pub fn status_c2f(_: &Process, from: &Status, to: &mut Status) -> Result<()> {
    *to = *from;
    Ok(())
}

pub use {
    status_c2f as status_f2c, status_c2f as status_c2f08, status_c2f as status_f082c,
    status_c2f as status_f2f08, status_c2f as status_f082f,
};
