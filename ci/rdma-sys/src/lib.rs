//! Holds our declarations for libibverbs to those of the crate rdma-sys, which are made independently.

#![cfg(test)]

#[allow(warnings, clippy::all)]
#[path = "../../../transports/src/verbs/library/sys.rs"]
mod ours;

include!("../../../transports/src/verbs/library/used.rs");

/// Constants are left to the check against the header, since rdma-sys spells them in ways of its own.
macro_rules! compare {
    (structs { $($structs:tt)* } unions { $($unions:tt)* } numbers { $($numbers:tt)* }) => {
        compare!($($structs)* $($unions)*)
    };
    ($($type:ident { $($field:ident),* $(,)? }),*) => {{$(
        assert_eq!(size_of::<ours::$type>(), size_of::<rdma_sys::$type>(), stringify!($type));
        $(assert_eq!(
            std::mem::offset_of!(ours::$type, $field),
            std::mem::offset_of!(rdma_sys::$type, $field),
            stringify!($type.$field)
        );)*
    )*}};
}

#[test]
fn every_size_and_offset_that_the_driver_uses_agrees() {
    used!(compare);
}
