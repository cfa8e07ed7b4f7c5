//! Order and NaNs, defined so that every processor and GPU gives the same bits.
//!
//! Hardware differs in which NaN an operation gives, and compilers swap operands. So do schedules, depending on
//! where a member's data lies. Hence a result has only one NaN, and -0 is less than 0.

use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;

/// What a maximum and a minimum work on.
pub trait Number: Pod + PartialOrd {
    /// The larger or the smaller. A NaN wins: a test of convergence must not lose one.
    fn extreme<const IS_MAXIMUM: bool>(self, other: Self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

/// A floating-point type.
pub trait Real: Pod + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// Positive and quiet, with no payload.
    fn plain_nan() -> Self;

    fn has_minus_sign(self) -> bool;

    /// Itself, unless it is another NaN.
    #[inline(always)]
    fn plain(self) -> Self {
        if self.is_nan() { Self::plain_nan() } else { self }
    }
}

impl<T: Real> Number for T {
    #[inline(always)]
    fn extreme<const IS_MAXIMUM: bool>(self, other: Self) -> Self {
        let beats = if IS_MAXIMUM { self > other } else { self < other };
        let wins = beats | (self == other) & (self.has_minus_sign() != IS_MAXIMUM);
        let best = if wins { self } else { other };
        if self.is_nan() | other.is_nan() { Self::plain_nan() } else { best }
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn extreme<const IS_MAXIMUM: bool>(self, other: Self) -> Self {
                if IS_MAXIMUM { self.max(other) } else { self.min(other) }
            }
        }
    )*};
}

integers!(i16, i32, i64);

macro_rules! reals {
    ($($type:ty),*) => {$(
        impl Real for $type {
            #[inline(always)]
            fn plain_nan() -> Self {
                let infinity = Self::INFINITY.to_bits();
                Self::from_bits(infinity | infinity >> 1)
            }

            #[inline(always)]
            fn has_minus_sign(self) -> bool {
                self.is_sign_negative()
            }
        }
    )*};
}

reals!(f32, f64);
