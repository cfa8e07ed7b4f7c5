//! What a reduction does with two operands.

mod kernels;
mod numbers;
mod soft;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use canele_datatype::Layout;
pub use canele_datatype::{Operation, Scalar};
use kernels::Kernel;
pub(crate) use kernels::portable;

/// An associative operation, written ⊕. A program's own runs on the host, with nothing locked.
#[derive(Clone, Copy)]
pub struct Operator<'a> {
    pub(super) combiner: Combiner<'a>,
    pub(super) commutative: bool,
}

/// Each form computes `into = from ⊕ into`, element by element.
#[derive(Clone, Copy)]
pub(super) enum Combiner<'a> {
    /// On packed elements.
    Predefined(Kernel, Operation, Scalar),
    /// The caller's own, on packed elements of the given size.
    Packed(&'a dyn Fn(&[u8], &mut [u8]), usize),
    /// On elements of this layout.
    LaidOut(&'a dyn Fn(*const u8, *mut u8, usize), &'a Arc<Layout>),
}

impl<'a> Operator<'a> {
    /// An operation on data of any layout that is made of `scalar`, if MPI allows the pair.
    #[inline]
    pub fn predefined(operation: Operation, scalar: Scalar) -> Option<Self> {
        let kernel = kernels::find(operation, scalar)?;
        Some(Self { combiner: Combiner::Predefined(kernel, operation, scalar), commutative: true })
    }

    /// `into = from ⊕ into` for a predefined operation, on packed elements at any alignment.
    pub fn kernel(operation: Operation, scalar: Scalar) -> Option<Kernel> {
        kernels::find(operation, scalar)
    }

    /// A program's own operation. `combine(from, into, count)` computes `into = from ⊕ into` on at most
    /// `i32::MAX` elements in host memory, which have that `layout`.
    #[inline]
    pub fn user(
        combine: &'a dyn Fn(*const u8, *mut u8, usize),
        layout: &'a Arc<Layout>,
        commutative: bool,
    ) -> Self {
        Self { combiner: Combiner::LaidOut(combine, layout), commutative }
    }

    /// A program's own operation on packed elements of `size` bytes, which may lie at any address.
    pub fn packed(combine: &'a dyn Fn(&[u8], &mut [u8]), size: usize) -> Self {
        Self { combiner: Combiner::Packed(combine, size), commutative: false }
    }
}
