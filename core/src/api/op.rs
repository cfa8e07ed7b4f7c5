//! The operations of reductions.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use crate::collective::{Operation, Operator, Scalar, portable};

/// How a reduction combines two elements.
pub struct Op<'a, T>(Kind<'a>, PhantomData<T>);

type Combine<'a> = dyn Fn(&[u8], &mut [u8]) + 'a;

enum Kind<'a> {
    Predefined(Operation, Scalar),
    Own(Box<Combine<'a>>),
}

impl<T: Number> Op<'_, T> {
    /// The sum. Integers wrap round.
    pub const SUM: Self = Self::predefined(Operation::Sum);
    /// The product. Integers wrap round.
    pub const PRODUCT: Self = Self::predefined(Operation::Product);
    /// The least, or NaN if any is.
    pub const MIN: Self = Self::predefined(Operation::Min);
    /// The greatest, or NaN if any is.
    pub const MAX: Self = Self::predefined(Operation::Max);

    const fn predefined(operation: Operation) -> Self {
        Self(Kind::Predefined(operation, T::SCALAR), PhantomData)
    }
}

impl<'a, T: Pod> Op<'a, T> {
    /// Any associative operation. It need not be commutative: its first operand comes from lower ranks.
    /// It runs on the host, and must not itself call a collective.
    pub fn new(combine: impl Fn(T, T) -> T + 'a) -> Self {
        Self(Kind::Own(Box::new(move |from, into| portable(from, into, &combine))), PhantomData)
    }

    #[inline]
    pub(super) fn operator(&self) -> Operator<'_> {
        match &self.0 {
            Kind::Predefined(operation, scalar) => {
                Operator::predefined(*operation, *scalar).expect("numbers have arithmetic")
            }
            Kind::Own(combine) => Operator::packed(combine, size_of::<T>()),
        }
    }
}

impl<T> Op<'_, T> {
    /// What makes its operator on any thread and at any time, if it is predefined.
    pub(super) fn lasting(&self) -> Option<impl Fn() -> Operator<'static> + Send + use<T>> {
        let Kind::Predefined(operation, scalar) = self.0 else { return None };
        Some(move || Operator::predefined(operation, scalar).expect("numbers have arithmetic"))
    }
}

impl<T> fmt::Debug for Op<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Predefined(operation, _) => write!(out, "Op({operation:?})"),
            Kind::Own(_) => out.write_str("Op(..)"),
        }
    }
}

/// The primitive integers and floats, which have predefined [`Op`]s.
pub trait Number: Pod + sealed::Number {}

mod sealed {
    pub trait Number {
        const SCALAR: super::Scalar;
    }
}

macro_rules! numbers {
    ($($type:ty => $scalar:ident),*) => {$(
        impl Number for $type {}

        impl sealed::Number for $type {
            const SCALAR: Scalar = Scalar::$scalar;
        }
    )*};
}

numbers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, i128 => I128, f32 => F32, f64 => F64);
numbers!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, u128 => U128);
#[cfg(target_pointer_width = "64")]
numbers!(isize => I64, usize => U64);
