//! The calls that all processes of a communicator make together.

use bytemuck::Pod;
use canele_base::Result;

use super::{Comm, Op, View, ViewMut, argument};
use crate::buffer::Buffer;
use crate::collective::{Collective, Parts, Root};

/// Collectives. Each fails at once if its own arguments disagree, or name no rank.
///
/// A buffer called `all` has one part for each process, in order, and no layout. What only the root uses is
/// ignored elsewhere, and may be empty there.
impl Comm<'_> {
    /// Returns once every process has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.team.barrier(self.runtime)
    }

    /// Copies the root's `data` to everyone's.
    #[inline]
    pub fn broadcast<'a, T: Pod>(&self, data: impl Into<ViewMut<'a, T>>, root: usize) -> Result<()> {
        Collective::broadcast(&self.team, data.into().buffer(), self.root(root)?)?.run(self.runtime)
    }

    /// Combines everyone's `input`, element by element, into the root's `output`.
    #[inline]
    pub fn reduce<'a, T: Pod>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T>>,
        op: Op<'_, T>,
        root: usize,
    ) -> Result<()> {
        let (input, output) = (input.into().buffer(), output.into().buffer());
        Collective::reduce(&self.team, Some(input), Some(output), &op.operator(), self.root(root)?)?
            .run(self.runtime)
    }

    /// Combines everyone's `input`, element by element, into everyone's `output`. All get the same bits.
    #[inline]
    pub fn allreduce<'a, T: Pod>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T>>,
        op: Op<'_, T>,
    ) -> Result<()> {
        let (input, output) = (input.into().buffer(), output.into().buffer());
        Collective::allreduce(&self.team, Some(input), output, &op.operator())?.run(self.runtime)
    }

    /// An [`allreduce`](Self::allreduce) whose result replaces its input.
    #[inline]
    pub fn allreduce_in_place<'a, T: Pod>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        op: Op<'_, T>,
    ) -> Result<()> {
        Collective::allreduce(&self.team, None, data.into().buffer(), &op.operator())?.run(self.runtime)
    }

    /// Brings each process's `own` to its part of the root's `all`.
    #[inline]
    pub fn gather<'a, T: Pod>(
        &self,
        own: impl Into<View<'a, T>>,
        all: impl Into<ViewMut<'a, T>>,
        root: usize,
    ) -> Result<()> {
        let own = own.into().buffer();
        let all =
            (self.rank() == root).then(|| self.parts::<T>(all.into().buffer(), own.len())).transpose()?;
        Collective::gather(&self.team, Some(own), all, true, self.root(root)?)?.run(self.runtime)
    }

    /// Brings each part of the root's `all` to its process's `own`.
    #[inline]
    pub fn scatter<'a, T: Pod>(
        &self,
        all: impl Into<View<'a, T>>,
        own: impl Into<ViewMut<'a, T>>,
        root: usize,
    ) -> Result<()> {
        let own = own.into().buffer();
        let all =
            (self.rank() == root).then(|| self.parts::<T>(all.into().buffer(), own.len())).transpose()?;
        Collective::scatter(&self.team, Some(own), all, true, self.root(root)?)?.run(self.runtime)
    }

    /// Brings each process's `own` to its part of everyone's `all`.
    #[inline]
    pub fn allgather<'a, T: Pod>(
        &self,
        own: impl Into<View<'a, T>>,
        all: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let own = own.into().buffer();
        let all = self.parts::<T>(all.into().buffer(), own.len())?;
        Collective::allgather(&self.team, Some(own), all)?.run(self.runtime)
    }

    /// Brings part `j` of process `i`'s `all_sent` to part `i` of process `j`'s `all_received`.
    #[inline]
    pub fn alltoall<'a, T: Pod>(
        &self,
        all_sent: impl Into<View<'a, T>>,
        all_received: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (all_sent.into(), all_received.into().buffer());
        let part = input.len() / self.size() * size_of::<T>();
        let (input, output) = (self.parts::<T>(input.buffer(), part)?, self.parts::<T>(output, part)?);
        Collective::alltoall(self.runtime, &self.team, Some(input), output)?.run(self.runtime)
    }

    #[inline]
    fn root(&self, rank: usize) -> Result<Root> {
        self.index(rank).map(Root::Member)
    }

    /// Cuts `all` into parts of so many bytes.
    #[inline]
    fn parts<'a, T>(&self, all: Buffer<'a>, part: usize) -> Result<Parts<'a>> {
        if all.layout().is_some() {
            return Err(argument(
                "a buffer with a part for each process cannot have a layout; pass it whole",
            ));
        }
        if part.checked_mul(self.size()) != Some(all.len()) {
            let (has, each, size) = (all.len() / size_of::<T>(), part / size_of::<T>(), self.size());
            return Err(argument(format!(
                "a buffer has {has} elements, but must have {each} for each of {size} processes"
            )));
        }
        Ok(Parts::Equal(all.elements(0..part)))
    }
}
