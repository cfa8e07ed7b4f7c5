//! The calls that all processes of a communicator make together.

use bytemuck::Pod;
use canele_base::Result;

use super::{Comm, Op, View, ViewMut, argument};
use crate::buffer::Buffer;
use crate::collective::Parts;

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
        self.team.broadcast(self.runtime, data.into().buffer(), self.index(root)?)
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
        self.team.reduce(self.runtime, Some(input), Some(output), &op.operator(), self.index(root)?)
    }

    /// Combines everyone's `input`, element by element, into everyone's `output`. All get the same bits.
    #[inline]
    pub fn allreduce<'a, T: Pod>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T>>,
        op: Op<'_, T>,
    ) -> Result<()> {
        self.team.allreduce(self.runtime, Some(input.into().buffer()), output.into().buffer(), &op.operator())
    }

    /// An [`allreduce`](Self::allreduce) whose result replaces its input.
    #[inline]
    pub fn allreduce_in_place<'a, T: Pod>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        op: Op<'_, T>,
    ) -> Result<()> {
        self.team.allreduce(self.runtime, None, data.into().buffer(), &op.operator())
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
        self.team.gather(self.runtime, Some(own), all, self.index(root)?)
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
        self.team.scatter(self.runtime, all, Some(own), self.index(root)?)
    }

    /// Brings each process's `own` to its part of everyone's `all`.
    #[inline]
    pub fn allgather<'a, T: Pod>(
        &self,
        own: impl Into<View<'a, T>>,
        all: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let own = own.into().buffer();
        self.team.allgather(self.runtime, Some(own), self.parts::<T>(all.into().buffer(), own.len())?)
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
        self.team.alltoall(
            self.runtime,
            Some(self.parts::<T>(input.buffer(), part)?),
            self.parts::<T>(output, part)?,
        )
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
