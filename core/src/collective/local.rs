//! A reduction within one process.

use canele_base::Result;
use canele_gpu::Residence;

use super::operator::{Combiner, Operator};
use super::whereabouts::site_of;
use crate::buffer::{Address, Buffer};
use crate::runtime::Runtime;

/// `output = input ⊕ output`. It is computed where the output lives, if it can be.
pub fn reduce_local(
    runtime: &Runtime,
    input: Buffer<'_>,
    output: Buffer<'_>,
    operator: &Operator<'_>,
) -> Result<()> {
    let combiner = operator.combiner;
    combiner.examine(input, output, input.len())?;
    let mut engine = runtime.lock();
    let residences = [engine.residence(&[input])?, engine.residence(&[output])?];
    drop(engine);
    let (from, into) =
        (input.within(&residences[0]).simplified(), output.within(&residences[1]).simplified());
    if into.residence().is_device() && reduce_on_device(runtime, &combiner, from, into)? {
        return Ok(());
    }
    combiner.apply_by_host(runtime, from, into)
}

/// [`reduce_local`], of packed elements.
pub fn reduce_bytes(
    runtime: &Runtime,
    input: &[u8],
    output: Buffer<'_>,
    operator: &Operator<'_>,
) -> Result<()> {
    // SAFETY: the slice is only read, and is borrowed until the reduction is done.
    let input = Buffer::bytes(unsafe { Address::new(input.as_ptr()) }, input.len());
    reduce_local(runtime, input.on_host(), output, operator)
}

/// Tells whether the device could do it. If not, nothing has changed.
fn reduce_on_device(
    runtime: &Runtime,
    combiner: &Combiner<'_>,
    from: Buffer<'_>,
    into: Buffer<'_>,
) -> Result<bool> {
    let mut engine = runtime.lock();
    let site = site_of(&mut engine, into).filter(|&site| engine.gpu().can_reduce(site));
    let (Some(site), Some(arithmetic), len) = (site, combiner.arithmetic(), into.len()) else {
        return Ok(false);
    };
    let is_ready = |operand: Buffer<'_>| {
        operand.layout().is_none()
            && operand.residence().is_device()
            && site_of(&mut engine, operand) == Some(site)
    };
    let are_ready = [from, into].map(is_ready);
    let copies = are_ready.iter().filter(|&&is_ready| !is_ready).count();
    // SAFETY: each copy keeps to its own `len` bytes, and none outlives this call.
    let scratch = (copies > 0).then(|| unsafe { engine.take_scratch(site, copies * len) }).flatten();
    drop(engine);
    if copies > 0 && scratch.is_none() {
        return Ok(false);
    }

    let residence = scratch.as_ref().map_or(Residence::UNKNOWN, |(scratch, _)| scratch.residence());
    let mut rooms = scratch.iter().flat_map(|&(_, start)| [start, start.offset(len as isize)]);
    let mut bring = |operand, is_ready: bool| {
        let Some(room) = (!is_ready).then(|| rooms.next()).flatten() else { return Ok(operand) };
        let copy = Buffer::bytes(room, len).within(&residence);
        runtime.copy(operand, copy).map(|_| copy)
    };
    let outcome = bring(from, are_ready[0]).and_then(|left| {
        let right = bring(into, are_ready[1])?;
        // SAFETY: both are now plain bytes at the site, the caller keeps them apart, and the end is awaited.
        if !unsafe { runtime.lock().queue_reduction(site, arithmetic, left, right) } {
            return Ok(false);
        }
        runtime.await_reductions(site)?;
        if !are_ready[1] {
            runtime.copy(right, into)?;
        }
        Ok(true)
    });
    scratch.into_iter().for_each(|(scratch, _)| runtime.lock().gpu().give_scratch(scratch));
    outcome
}
