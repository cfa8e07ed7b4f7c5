//! Canelé's Fortran entry points, with MPICH's names.
//!
//! They are generated from `api.txt`. Each converts its arguments and calls the C function in `libmpi.so.12`, by
//! the name that a profiler may wrap. `link` makes them into `libmpifort.so.12`.
//!
//! The safety condition of everything here is the standard's: each argument is what the routine's interface says.

/// Gives a function of the same module further names, which a program may override.
macro_rules! aliases {
    ($function:ident: $($alias:ident),* $(,)?) => {
        std::arch::global_asm!("", $(
            concat!(".weak ", stringify!($alias)),
            concat!(".type ", stringify!($alias), ", %function"),
            concat!(".set ", stringify!($alias), ", ", stringify!($function)),
        )*);
    };
}

mod callbacks;
mod descriptors;
mod integers;
mod predefined;
mod sentinels;
mod strings;

const SUCCESS: i32 = 0;

/// Stores an error code, unless the program has left the argument out.
#[inline]
unsafe fn report(ierror: *mut i32, code: i32) {
    if !ierror.is_null() {
        // SAFETY: the crate's condition.
        unsafe { ierror.write(code) }
    }
}

#[allow(unused, clashing_extern_declarations, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use crate::callbacks::*;
    use crate::descriptors::*;
    use crate::integers::*;
    use crate::sentinels::*;
    use crate::strings::*;
    use crate::{SUCCESS, report};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
