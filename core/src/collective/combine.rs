//! Applies an operator to packed data on the host.

use std::slice;
use std::sync::Arc;

use canele_base::Result;
use canele_datatype::Layout;

use super::algorithm::Staging;
use super::argument;
use super::operator::{Function, Operator};
use super::scratch::Scratch;
use crate::buffer::{Buffer, HostBuffer};
use crate::engine::Engine;
use crate::runtime::Runtime;

/// An operator, with what it needs to know of one call's buffers.
pub(super) struct Combiner<'a> {
    function: Function<'a>,
    layout: Option<&'a Arc<Layout>>,
    /// The packed bytes in one of the operator's elements; not 0.
    pub element: usize,
    pub staging: Staging,
}

impl<'a> Combiner<'a> {
    /// For a reduction of `input` into `output`, which may be the same buffer.
    #[inline(always)]
    pub fn new(
        runtime: &Runtime,
        operator: &Operator<'a>,
        input: Buffer<'a>,
        output: Buffer<'a>,
    ) -> Result<Self> {
        let (function, layout, len) = (operator.function, input.layout(), input.len());
        let element = match function {
            Function::Predefined(_, size) | Function::Packed(_, size) => size,
            Function::LaidOut(_) => layout.map_or(1, |layout| layout.size().max(1)),
        };
        if len != output.len() || !len.is_multiple_of(element) {
            return Err(argument(format!(
                "a reduction has an input of {len} bytes and an output of {}; both must be the same number of \
                 elements of {element} bytes",
                output.len()
            )));
        }
        let staging = if input.contiguous().is_none() || output.contiguous().is_none() {
            Staging::Whole
        } else if are_on_host(&mut runtime.lock(), input, output)? {
            Staging::None
        } else {
            Staging::BySegment
        };
        Ok(Self { function, layout, element, staging })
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
        match self.function {
            _ if from.is_empty() => {}
            Function::Predefined(kernel, _) => {
                let (from, into) = slices();
                kernel(from, into);
            }
            Function::Packed(combine, _) => {
                let (from, into) = slices();
                combine(from, into);
            }
            Function::LaidOut(combine) => return self.apply_laid_out(combine, from, into, spare),
        }
        Ok(())
    }

    #[inline(never)]
    fn apply_laid_out(
        &self,
        combine: &dyn Fn(*const u8, *mut u8, usize),
        from: Buffer<'_>,
        into: Buffer<'_>,
        spare: &mut Scratch,
    ) -> Result<()> {
        let (len, count) = (from.len(), from.len() / self.element);
        // Most layouts are the same packed as unpacked.
        let Some(layout) = self.layout.filter(|layout| layout.contiguous(2) != Some(0)) else {
            combine(from.address().pointer(), into.address().pointer(), count);
            return Ok(());
        };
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

#[inline(always)]
fn are_on_host(engine: &mut Engine, input: Buffer<'_>, output: Buffer<'_>) -> Result<bool> {
    Ok(!engine.has_gpu_support()
        || engine.memory_kind(input)?.is_host() && engine.memory_kind(output)?.is_host())
}

/// `output = input ⊕ output`, in this process alone. There are at most `i32::MAX` elements.
pub fn reduce_local(
    runtime: &Runtime,
    input: Buffer<'_>,
    output: Buffer<'_>,
    operator: &Operator<'_>,
) -> Result<()> {
    let combiner = Combiner::new(runtime, operator, input, output)?;
    let (mut scratch, mut spare) = (Scratch::default(), Scratch::default());
    if combiner.staging == Staging::None {
        return combiner.apply(input.simplified(), output.simplified(), &mut spare);
    }
    let len = input.len();
    // SAFETY: each operand keeps to its half, and neither outlives this call.
    let base = unsafe { scratch.reserve(2 * len) }?;
    let [from, into] = [base, base.offset(len as isize)].map(|base| Buffer::bytes(base, len));
    runtime.copy(input, from)?;
    runtime.copy(output, into)?;
    combiner.apply(from, into, &mut spare)?;
    runtime.copy(into, output).map(drop)
}
