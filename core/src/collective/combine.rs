//! Applies an operator to packed data on the host.

use std::slice;
use std::sync::Arc;

use canele_base::Result;
use canele_datatype::Layout;
use canele_gpu::Arithmetic;

use super::algorithm::{SEGMENT, Staging};
use super::argument;
use super::operator::Combiner;
use super::scratch::Scratch;
use crate::buffer::{Buffer, HostBuffer};
use crate::runtime::Runtime;

impl Combiner<'_> {
    /// The packed bytes in one of the operator's elements; not 0.
    #[inline(always)]
    pub fn element(&self) -> usize {
        match *self {
            Self::Predefined(_, _, scalar) => scalar.size(),
            Self::Packed(_, size) => size,
            Self::LaidOut(_, layout) => layout.size().max(1),
        }
    }

    #[inline(always)]
    pub fn is_predefined(&self) -> bool {
        matches!(*self, Self::Predefined(..))
    }

    /// What a device must compute, if it can.
    pub fn arithmetic(&self) -> Option<Arithmetic> {
        let Self::Predefined(_, operation, scalar) = *self else { return None };
        Arithmetic::new(operation, scalar)
    }

    /// Checks that `input` is whole elements, and that `output` has the `expected` bytes. They may be the same
    /// buffer. Tells how their layouts must be staged.
    #[inline(always)]
    pub fn examine(&self, input: Buffer<'_>, output: Buffer<'_>, expected: usize) -> Result<Staging> {
        let element = self.element();
        if output.len() != expected || !input.len().is_multiple_of(element) {
            return Err(argument(format!(
                "a reduction has an input of {} bytes and an output of {}; the output must have the same number \
                 as the result, {expected}, and the input must be whole elements of {element} bytes",
                input.len(),
                output.len()
            )));
        }
        Ok(if input.contiguous().and(output.contiguous()).is_some() { Staging::None } else { Staging::Whole })
    }

    /// [`apply`](Self::apply), to buffers of any layout. Those that are not known to be on the host are copied there.
    pub fn apply_by_host(&self, runtime: &Runtime, from: Buffer<'_>, into: Buffer<'_>) -> Result<()> {
        let (len, mut spare, mut rooms) = (from.len(), Scratch::default(), <[Scratch; 2]>::default());
        let is_ready = |operand: Buffer<'_>| operand.layout().is_none() && operand.residence().is_host();
        let mut operands = [from, into];
        for (operand, room) in operands.iter_mut().zip(&mut rooms).filter(|(operand, _)| !is_ready(**operand))
        {
            // SAFETY: the copy has `len` bytes, and does not outlive this call.
            let copy = Buffer::bytes(unsafe { room.reserve(len) }?, len).on_host();
            runtime.copy(std::mem::replace(operand, copy), copy)?;
        }
        // A user's operator is told its count in an `int`.
        let segment = (SEGMENT as usize).next_multiple_of(self.element());
        for start in (0..len).step_by(segment) {
            let [left, right] = operands.map(|operand| operand.elements(start..len.min(start + segment)));
            self.apply(left, right, &mut spare)?;
        }
        if is_ready(into) { Ok(()) } else { runtime.copy(operands[1], into).map(drop) }
    }

    /// `into = from ⊕ into`. Both are plain bytes on the host, as many in each, and apart.
    #[inline(always)]
    pub fn apply(&self, from: Buffer<'_>, into: Buffer<'_>, spare: &mut Scratch) -> Result<()> {
        debug_assert!(from.layout().is_none() && into.layout().is_none() && from.len() == into.len());
        // SAFETY: the addresses vouch for the bytes, which have been written and are not under way.
        let slices = || unsafe {
            let (len, from, into) = (from.len(), from.address().pointer(), into.address().pointer());
            (slice::from_raw_parts(from, len), slice::from_raw_parts_mut(into, len))
        };
        match *self {
            _ if from.is_empty() => {}
            Self::Predefined(kernel, ..) => {
                let (from, into) = slices();
                kernel(from, into);
            }
            Self::Packed(combine, _) => {
                let (from, into) = slices();
                combine(from, into);
            }
            Self::LaidOut(combine, layout) => {
                return self.apply_laid_out(combine, layout, from, into, spare);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn apply_laid_out(
        &self,
        combine: &dyn Fn(*const u8, *mut u8, usize),
        layout: &Arc<Layout>,
        from: Buffer<'_>,
        into: Buffer<'_>,
        spare: &mut Scratch,
    ) -> Result<()> {
        let (len, count) = (from.len(), from.len() / self.element());
        // Most layouts are the same packed as unpacked.
        if layout.contiguous(2) == Some(0) {
            combine(from.address().pointer(), into.address().pointer(), count);
            return Ok(());
        }
        let span = layout.span(count).expect("the caller's buffer has at least as many elements");
        let lowest = span.start & -(Scratch::ALIGNMENT as isize);
        let room = span.end.abs_diff(lowest).next_multiple_of(Scratch::ALIGNMENT);
        // SAFETY: each operand keeps to its half, and neither outlives this call.
        let base = unsafe { spare.reserve(room.saturating_mul(2)) }?.offset(-lowest);
        let [left, right] = [base, base.offset(room as isize)].map(|base| Buffer::new(base, count, layout));
        let copy = |from, into| HostBuffer::new(from).copy_to(HostBuffer::new(into), len);
        copy(from, left);
        copy(into, right);
        combine(left.address().pointer(), right.address().pointer(), count);
        copy(right, into);
        spare.trim();
        Ok(())
    }
}
