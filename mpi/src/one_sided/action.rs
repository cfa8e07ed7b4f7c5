//! What an access does to its target's bytes.

use canele::raw::collective::{reduce_bytes, reduce_local};
use canele::raw::{Buffer, Runtime};
use canele_base::Result;
use serde::{Deserialize, Serialize};

use super::memory::Place;
use crate::collectives::operations::{CheckedOp, Update};
use crate::datatypes::Predefined;
use crate::{Handle, OpHandle, TypeHandle};

/// Up to this many bytes, a device's memory is updated on the host: a kernel would spare no driver call.
const SHORT: usize = 16 << 10;

/// One call's arguments, checked.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub action: Action,
    pub place: Place<'a>,
    pub source: Source<'a>,
    /// Where the target's bytes go, as they were before.
    pub result: Option<Buffer<'a>>,
}

/// What the origin supplies. It may be shorter than the target.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Buffer(Buffer<'a>),
    Bytes(&'a [u8]),
}

/// All but the first two are atomic, and are done in the order that each origin asks for them.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Action {
    Put,
    Get,
    /// `MPI_NO_OP`
    Keep,
    Replace,
    /// A predefined operation on a predefined type, by their handles.
    Combine {
        op: u32,
        element: u32,
    },
    /// The source is a new value, then the one that it replaces.
    SwapIfEqual,
}

impl Source<'_> {
    pub const NONE: Self = Self::Bytes(&[]);

    pub fn len(self) -> usize {
        match self {
            Self::Buffer(buffer) => buffer.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

impl Action {
    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Put | Self::Get)
    }

    /// Changes the target. For an atomic action, the caller holds the right to update it.
    #[inline]
    pub fn apply(self, runtime: &Runtime, source: Source, target: Buffer) -> Result<()> {
        match (self, source) {
            (Self::Get | Self::Keep, _) => {}
            (Self::Put | Self::Replace, Source::Buffer(buffer)) => _ = runtime.copy(buffer, target)?,
            (Self::Put | Self::Replace, Source::Bytes(bytes)) => _ = runtime.unpack(bytes, target)?,
            (Self::Combine { op, element }, _) if source.len() > SHORT && source.len() == target.len() => {
                let residence = runtime.lock().residence(&[target])?;
                let target = target.within(&residence);
                if !residence.is_device() {
                    return self.compute_on_host(runtime, source, target);
                }
                let (_, operator) = CheckedOp::predefined(OpHandle::from_bits(op), predefined(element))
                    .expect("the origin has checked both");
                match source {
                    Source::Buffer(buffer) => reduce_local(runtime, buffer, target, &operator)?,
                    Source::Bytes(bytes) => reduce_bytes(runtime, bytes, target, &operator)?,
                }
            }
            _ => self.compute_on_host(runtime, source, target)?,
        }
        Ok(())
    }

    #[inline]
    fn compute_on_host(self, runtime: &Runtime, source: Source, target: Buffer) -> Result<()> {
        match source {
            Source::Buffer(buffer) => {
                runtime.inspect(buffer, |bytes| self.compute(runtime, bytes, target))?
            }
            Source::Bytes(bytes) => self.compute(runtime, bytes, target),
        }
    }

    fn compute(self, runtime: &Runtime, source: &[u8], target: Buffer) -> Result<()> {
        if let Self::Combine { op, element } = self {
            let update = Update::new(OpHandle::from_bits(op), predefined(element));
            let update = update.expect("the origin has checked both");
            return runtime.modify(target, |bytes| update.apply(source, &mut bytes[..source.len()]));
        }
        let (new, expected) = source.split_at(source.len() / 2);
        runtime.modify(target, |bytes| {
            if bytes == expected {
                bytes.copy_from_slice(new);
            }
        })
    }
}

fn predefined(handle: u32) -> &'static Predefined {
    TypeHandle::from_bits(handle).element().expect("the origin has checked it")
}
