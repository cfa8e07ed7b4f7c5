//! What calls to either vendor's entry points have in common.
//!
//! Results and enumerations are plain integers, since a library may be newer than any list of them.

use std::ffi::{c_int, c_uint};

use canele_base::Result;

/// What an entry point returns: 0, or the number of an error.
pub(crate) type Code = c_int;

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
