//! Tables of a vendor's entry points, and what calls to either vendor have in common.
//!
//! Results and enumerations are plain integers, since a library may be newer than any list of them.

use std::ffi::{c_int, c_uint};

use canele_base::Result;

/// What an entry point returns: 0, or the number of an error.
pub(crate) type Code = c_int;

/// Declares a table, and its `find`, which resolves every entry. One with no result returns a [`Code`].
macro_rules! entries {
    (
        $(#[$doc:meta])*
        $table:ident
        required { $($name:ident($($parameter:ty),*) $(-> $result:ty)?;)* }
        optional { $($newer:ident($($newer_parameter:ty),*);)* }
    ) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        pub(super) struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> entries!(@result $($result)?),)*
            $(pub $newer: Option<unsafe extern "C" fn($($newer_parameter),*) -> $crate::entries::Code>,)*
        }

        impl $table {
            /// Each entry's name, whether it is required, its parameters and its result, as they are written.
            #[cfg(test)]
            #[allow(dead_code)]
            pub const DECLARED: &[(&str, bool, &[&str], &str)] = &[
                $((stringify!($name), true, &[$(stringify!($parameter)),*], stringify!($($result)?)),)*
                $((stringify!($newer), false, &[$(stringify!($newer_parameter)),*], ""),)*
            ];

            /// The entries of the library called `name`.
            ///
            /// # Safety
            /// It must be the library that the table describes.
            pub unsafe fn find(library: &canele_base::VendorLibrary, name: &str) -> canele_base::Result<Self> {
                let lacks = |symbol| {
                    canele_base::Error::new(canele_base::ErrorKind::Device, format!("{name} lacks {symbol}"))
                };
                // SAFETY: each field's type is the signature that the vendor's header gives for its name.
                unsafe {
                    Ok(Self {
                        $($name: library.function(stringify!($name)).ok_or_else(|| lacks(stringify!($name)))?,)*
                        $($newer: library.function(stringify!($newer)),)*
                    })
                }
            }
        }
    };
    (@result) => { $crate::entries::Code };
    (@result $result:ty) => { $result };
}
pub(crate) use entries;

/// Calls an entry point of a table, whose `check` gives a result that names it.
macro_rules! call {
    ($table:expr, $name:ident($($argument:expr),*)) => {
        $table.check(stringify!($name), ($table.$name)($($argument),*))
    };
}
pub(crate) use call;

/// The value that `call` writes.
pub(crate) fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// The blocks of a launch whose loop has `turns` turns, and the threads in each.
pub(crate) fn geometry(turns: u64) -> (c_uint, c_uint) {
    const THREADS_PER_BLOCK: u64 = 256;
    /// Enough threads to fill the bus, and few enough to leave room for the program's own kernels.
    const MOST_BLOCKS: u64 = 256;
    (turns.div_ceil(THREADS_PER_BLOCK).clamp(1, MOST_BLOCKS) as c_uint, THREADS_PER_BLOCK as c_uint)
}
