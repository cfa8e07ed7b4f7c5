//! The floating-point types of 2 and of 16 bytes, which Rust lacks. They are computed in software, to the same
//! bits as the hardware's.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use rustc_apfloat::{Float, ieee};

use super::numbers::Real;

macro_rules! soft_float {
    ($(#[$doc:meta])* $name:ident($bits:ty), $format:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            fn value(self) -> $format {
                // The bits above the format's own are padding, and hold anything.
                <$format>::from_bits(u128::from(self.0) & (u128::MAX >> (128 - <$format>::BITS)))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.value() == other.value()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.value().partial_cmp(&other.value())
            }
        }

        impl Real for $name {
            fn plain_nan() -> Self {
                Self(<$format>::NAN.to_bits() as _)
            }

            fn has_minus_sign(self) -> bool {
                self.value().is_negative()
            }
        }

        soft_float!($name: Add add, Sub sub, Mul mul);
    };
    ($name:ident: $($trait:ident $method:ident),*) => {
        $(impl $trait for $name {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.value().$method(other.value()).value.to_bits() as _)
            }
        })*
    };
}

soft_float! {
    /// IEEE 754 binary128.
    Quad(u128), ieee::Quad
}

soft_float! {
    /// IEEE 754 binary16.
    Half(u16), ieee::Half
}

#[cfg(target_arch = "x86_64")]
soft_float! {
    /// C's `long double`: the 80 bits of the x87.
    LongDouble(u128), ieee::X87DoubleExtended
}

/// C's `long double`.
#[cfg(not(target_arch = "x86_64"))]
pub type LongDouble = Quad;
