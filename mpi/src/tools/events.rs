//! Events and their sources. Canelé has none, which the standard allows, so no index, name or handle is valid.

use super::{Refusal, Result, check};
use crate::{Class, InfoHandle, Process};

type Text = &'static str;

/// Defines functions that refuse their first argument with `$code`.
macro_rules! refusing {
    ($code:ident: $($c_name:ident => fn $name:ident($($input:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("`", stringify!($c_name), "`")]
        pub fn $name(process: &Process, $(_: $input),*) -> Result<$output> {
            check(process).and(Err(Refusal(Class::$code)))
        }
    )*};
}

/// `MPI_T_event_get_num`
pub fn t_event_get_num(process: &Process) -> Result<i32> {
    check(process).map(|()| 0)
}

pub use t_event_get_num as t_source_get_num;

refusing! { ToolInvalidName:
    MPI_T_event_get_index => fn t_event_get_index(&[u8]) -> i32;
}

refusing! { ToolInvalidIndex:
    MPI_T_source_get_info => fn t_source_get_info(i32) -> (Text, Text, i32, i64, i64, InfoHandle);
    MPI_T_source_get_timestamp => fn t_source_get_timestamp(i32) -> i64;
    MPI_T_event_get_info => fn t_event_get_info(i32, impl Sized, impl Sized) -> (Text, i32, i32, usize, InfoHandle, Text, i32);
    MPI_T_event_handle_alloc => fn t_event_handle_alloc(i32, usize, InfoHandle) -> usize;
}

refusing! { ToolInvalidHandle:
    MPI_T_event_handle_set_info => fn t_event_handle_set_info(usize, InfoHandle) -> ();
    MPI_T_event_handle_get_info => fn t_event_handle_get_info(usize) -> InfoHandle;
    MPI_T_event_handle_free => fn t_event_handle_free(usize, usize, usize) -> ();
    MPI_T_event_register_callback => fn t_event_register_callback(usize, i32, InfoHandle, usize, usize) -> ();
    MPI_T_event_callback_set_info => fn t_event_callback_set_info(usize, i32, InfoHandle) -> ();
    MPI_T_event_callback_get_info => fn t_event_callback_get_info(usize, i32) -> InfoHandle;
    MPI_T_event_set_dropped_handler => fn t_event_set_dropped_handler(usize, usize) -> ();
    MPI_T_event_read => fn t_event_read(usize, i32) -> Vec<u8>;
    MPI_T_event_copy => fn t_event_copy(usize) -> Vec<u8>;
    MPI_T_event_get_timestamp => fn t_event_get_timestamp(usize) -> i64;
    MPI_T_event_get_source => fn t_event_get_source(usize) -> i32;
}
