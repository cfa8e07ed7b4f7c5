//! The collectives. Each checks its arguments, and tells how its buffers are cut into a schedule's units.

use canele_base::Result;

use super::algorithm::{Call, Reduction, Staging, pairwise};
use super::argument;
use super::combine::Combiner;
use super::operator::Operator;
use super::parts::Parts;
use super::schedule::{Area, Schedule};
use super::team::{Operands, Team};
use crate::buffer::Buffer;
use crate::runtime::Runtime;

impl Team {
    /// Returns once every member has called it.
    #[inline]
    pub fn barrier(&self, runtime: &Runtime) -> Result<()> {
        self.run(runtime, Call::Barrier, moving(Parts::NONE, Parts::NONE))
    }

    /// Copies the root's `data` to every member's.
    #[inline]
    pub fn broadcast(&self, runtime: &Runtime, data: Buffer<'_>, root: u32) -> Result<()> {
        self.is_root(root)?;
        let call = Call::broadcast(self.size(), root, data.len() as u64, data.contiguous().is_some());
        let by_byte = matches!(call, Call::LargeBroadcast { contiguous: true, .. });
        self.run(
            runtime,
            call,
            moving(Parts::NONE, if by_byte { units(data, 1) } else { Parts::Equal(data) }),
        )
    }

    /// Combines the members' inputs, in their order, into the root's `output`.
    #[inline]
    pub fn reduce(
        &self,
        runtime: &Runtime,
        input: Option<Buffer<'_>>,
        output: Option<Buffer<'_>>,
        operator: &Operator<'_>,
        root: u32,
    ) -> Result<()> {
        let output = if self.is_root(root)? { at_root(output)? } else { elsewhere(input)? };
        self.reduce_to(runtime, input, output, operator, Some(root))
    }

    /// Like [`reduce`](Self::reduce), but every member gets the result, with the same bits.
    #[inline]
    pub fn allreduce(
        &self,
        runtime: &Runtime,
        input: Option<Buffer<'_>>,
        output: Buffer<'_>,
        operator: &Operator<'_>,
    ) -> Result<()> {
        self.reduce_to(runtime, input, output, operator, None)
    }

    /// A member that gets no result passes its input as its output too, which is then not written.
    #[inline(always)]
    fn reduce_to(
        &self,
        runtime: &Runtime,
        input: Option<Buffer<'_>>,
        output: Buffer<'_>,
        operator: &Operator<'_>,
        root: Option<u32>,
    ) -> Result<()> {
        let (in_place, input) = (input.is_none(), input.unwrap_or(output));
        let combiner = Combiner::new(runtime, operator, input, output)?;
        let Combiner { element, staging, .. } = combiner;
        let cut =
            |buffer| if staging == Staging::Whole { Parts::Equal(buffer) } else { units(buffer, element) };
        let (count, element) = ((input.len() / element) as u64, element as u64);
        let (commutative, has_network) = (operator.commutative, runtime.has_network());
        let reduction = Reduction { count, element, commutative, in_place, staging, has_network };
        let operands = Operands { input: cut(input), output: cut(output), combiner: Some(&combiner) };
        self.run(runtime, Call::Reduce { root, reduction }, operands)
    }

    /// Brings each member's `own` to its part of the root's `all`.
    #[inline]
    pub fn gather(
        &self,
        runtime: &Runtime,
        own: Option<Buffer<'_>>,
        all: Option<Parts<'_>>,
        root: u32,
    ) -> Result<()> {
        let all = self.roots_parts(own, all, root)?;
        self.run(runtime, Call::Gather { root, in_place: own.is_none() }, moving(single(own), all))
    }

    /// Brings each part of the root's `all` to its member's `own`.
    #[inline]
    pub fn scatter(
        &self,
        runtime: &Runtime,
        all: Option<Parts<'_>>,
        own: Option<Buffer<'_>>,
        root: u32,
    ) -> Result<()> {
        let all = self.roots_parts(own, all, root)?;
        self.run(runtime, Call::Scatter { root, in_place: own.is_none() }, moving(all, single(own)))
    }

    /// Brings each member's `own` to its part of every member's `all`. If one lists its parts, all must.
    #[inline]
    pub fn allgather(&self, runtime: &Runtime, own: Option<Buffer<'_>>, all: Parts<'_>) -> Result<()> {
        let part = if let Parts::Equal(first) = all { Some(first.len() as u64) } else { None };
        let call = Call::allgather(self.size(), own.is_none(), part);
        self.run(runtime, call, moving(single(own), self.checked(all)?))
    }

    /// Brings part `j` of member `i`'s input to part `i` of member `j`'s output.
    #[inline]
    pub fn alltoall(&self, runtime: &Runtime, input: Option<Parts<'_>>, output: Parts<'_>) -> Result<()> {
        let output = self.checked(output)?;
        if let Some(input) = input {
            return self.run(runtime, Call::Alltoall, moving(self.checked(input)?, output));
        }
        let write = |schedule: &mut Schedule| {
            pairwise::alltoall(schedule, |member| output.select(Area::Output.unit(member)).len() as u64);
        };
        self.run_once(runtime, write, moving(Parts::NONE, output))
    }

    #[inline(always)]
    fn is_root(&self, root: u32) -> Result<bool> {
        if root >= self.size() {
            return Err(argument(format!("the root is {root}, but must be from 0 to {}", self.size() - 1)));
        }
        Ok(root == self.index())
    }

    /// `all` at the root, and nothing elsewhere.
    #[inline(always)]
    fn roots_parts<'a>(
        &self,
        own: Option<Buffer<'_>>,
        all: Option<Parts<'a>>,
        root: u32,
    ) -> Result<Parts<'a>> {
        if self.is_root(root)? { self.checked(at_root(all)?) } else { elsewhere(own).map(|_| Parts::NONE) }
    }

    #[inline(always)]
    fn checked<'a>(&self, parts: Parts<'a>) -> Result<Parts<'a>> {
        match parts {
            Parts::Listed(listed) if listed.len() != self.size() as usize => Err(argument(format!(
                "{} parts are listed, but there are {} members",
                listed.len(),
                self.size()
            ))),
            _ => Ok(parts),
        }
    }
}

#[inline(always)]
fn at_root<T>(needed: Option<T>) -> Result<T> {
    needed.ok_or_else(|| {
        argument("this process is the root, so it must pass the buffer that only the root has")
    })
}

#[inline(always)]
fn elsewhere(own: Option<Buffer<'_>>) -> Result<Buffer<'_>> {
    own.ok_or_else(|| argument("only the root may work in place; pass this process's own buffer"))
}

#[inline(always)]
fn moving<'a>(input: Parts<'a>, output: Parts<'a>) -> Operands<'a> {
    Operands { input, output, combiner: None }
}

#[inline(always)]
fn single(own: Option<Buffer<'_>>) -> Parts<'_> {
    own.map_or(Parts::NONE, Parts::Equal)
}

/// A contiguous buffer, in units of so many bytes.
#[inline(always)]
fn units(buffer: Buffer<'_>, bytes: usize) -> Parts<'static> {
    Parts::Equal(Buffer::bytes(buffer.simplified().address(), bytes))
}
