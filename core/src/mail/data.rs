//! A buffer that can be kept, cut and joined.

use std::ops::Range;
use std::sync::Arc;

use canele_base::Result;
use canele_datatype::{Datatype, Layout, Primitive};

use super::argument;
use crate::buffer::{Address, Buffer, HostBuffer};
use crate::runtime::Runtime;

/// The bytes of a letter, in memory of any kind. Its addresses vouch for them until its exchange is finalized.
#[derive(Clone, Debug)]
pub struct Data(Shape);

#[derive(Clone, Debug)]
enum Shape {
    Run(Address, usize),
    Elements(Address, usize, Arc<Layout>),
    /// Two or more, none of them empty, and their total length.
    Runs(Arc<[(Address, usize)]>, usize),
}

impl Data {
    /// No bytes.
    pub const EMPTY: Self = Self::bytes(Buffer::EMPTY.address(), 0);

    /// `len` contiguous bytes.
    pub const fn bytes(start: Address, len: usize) -> Self {
        Self(Shape::Run(start, len))
    }

    /// The same, from a caller that may be wrong.
    ///
    /// # Errors
    /// If they are at a null pointer, or could not fit in memory.
    pub fn run(start: Address, len: usize) -> Result<Self> {
        let address = start.pointer().addr();
        if len > 0 && (address == 0 || address.saturating_add(len) > isize::MAX as usize) {
            return Err(argument(format!(
                "{len} bytes cannot be at {address:#x}; check the pointer and the length"
            )));
        }
        Ok(Self::bytes(start, len))
    }

    /// Such runs, one after another.
    pub fn runs(runs: impl IntoIterator<Item = (Address, usize)>) -> Result<Self> {
        let runs: Vec<_> = runs.into_iter().filter(|&(_, len)| len > 0).collect();
        let mut total = 0_usize;
        for &(start, len) in &runs {
            total = total.saturating_add(len);
            Self::run(start, len).and(Self::run(runs[0].0, total))?;
        }
        Ok(Self::of_runs(runs))
    }

    fn of_runs(runs: Vec<(Address, usize)>) -> Self {
        match runs[..] {
            [] => Self::EMPTY,
            [(start, len)] => Self::bytes(start, len),
            _ => Self(Shape::Runs(runs[..].into(), runs.iter().map(|(_, len)| len).sum())),
        }
    }

    /// The bytes of `pieces`, one after another.
    pub fn join(pieces: &[Self]) -> Result<Self> {
        match pieces {
            [only] => Ok(only.clone()),
            _ => Self::runs(pieces.iter().flat_map(|piece| piece.runs_in(0..piece.len()))),
        }
    }

    /// How many bytes it has.
    pub fn len(&self) -> usize {
        match &self.0 {
            Shape::Run(_, len) | Shape::Runs(_, len) => *len,
            Shape::Elements(_, count, layout) => count * layout.size(),
        }
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Those of its bytes that are in `range`.
    pub fn part(&self, range: Range<usize>) -> Self {
        let Range { start, end } = range.start..range.end.min(self.len());
        match &self.0 {
            _ if start >= end => Self::EMPTY,
            _ if end - start == self.len() => self.clone(),
            Shape::Run(first, _) => Self::bytes(first.offset(start as isize), end - start),
            Shape::Elements(address, count, layout)
                if start % layout.size() == 0 && end % layout.size() == 0 =>
            {
                Buffer::new(*address, *count, layout)
                    .elements(start / layout.size()..end / layout.size())
                    .into()
            }
            _ => Self::of_runs(self.runs_in(start..end)),
        }
    }

    /// Where the bytes in `range` lie. No memory is touched.
    pub fn runs_in(&self, range: Range<usize>) -> Vec<(Address, usize)> {
        let mut runs = Vec::new();
        match &self.0 {
            _ if range.is_empty() => {}
            Shape::Runs(all, _) => {
                let mut offset = 0;
                for &(first, len) in all.iter() {
                    let (start, end) = (range.start.max(offset), range.end.min(offset + len));
                    runs.extend(
                        (start < end).then(|| (first.offset((start - offset) as isize), end - start)),
                    );
                    offset += len;
                }
            }
            _ => self.with_buffer(|buffer| {
                let bottom = bottom(buffer.address());
                HostBuffer::new(buffer).visit_spans(range, usize::MAX, |span| {
                    runs.push((bottom.offset(span.address as isize), span.len))
                });
            }),
        }
        runs
    }

    /// Copies as many bytes as both have. With no runtime, both are in host memory.
    pub fn copy_to(&self, other: &Self, runtime: Option<&Runtime>) -> Result<()> {
        self.part(0..other.len()).with_buffer(|from| {
            other.with_buffer(|to| match runtime {
                Some(runtime) => runtime.copy(from, to).map(drop),
                None => {
                    HostBuffer::new(from).copy_to(HostBuffer::new(to), from.len());
                    Ok(())
                }
            })
        })
    }

    /// Lends it as a buffer. Several runs have absolute addresses, so each may be in its own kind of memory.
    pub fn with_buffer<T>(&self, borrow: impl FnOnce(Buffer<'_>) -> T) -> T {
        match &self.0 {
            Shape::Run(start, len) => borrow(Buffer::bytes(*start, *len)),
            Shape::Elements(address, count, layout) => borrow(Buffer::new(*address, *count, layout)),
            Shape::Runs(runs, _) => {
                let (lens, starts): (Vec<_>, Vec<_>) =
                    runs.iter().map(|&(start, len)| (len as i64, start.pointer().addr() as i64)).unzip();
                let datatype = Datatype::hindexed(&lens, &starts, &Datatype::primitive(Primitive::Byte));
                borrow(Buffer::new(bottom(runs[0].0), 1, datatype.expect("they fit in memory").layout()))
            }
        }
    }
}

impl From<Buffer<'_>> for Data {
    fn from(buffer: Buffer<'_>) -> Self {
        let buffer = buffer.simplified();
        let (address, count) = (buffer.address(), buffer.count());
        Self(
            buffer
                .layout()
                .map_or(Shape::Run(address, count), |layout| Shape::Elements(address, count, layout.clone())),
        )
    }
}

/// The address from which absolute ones are measured.
fn bottom(any: Address) -> Address {
    any.offset((any.pointer().expose_provenance() as isize).wrapping_neg())
}
