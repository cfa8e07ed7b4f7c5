//! The buffers of a collective that outlasts its call.

use std::sync::Arc;

use canele_datatype::Layout;

use super::executor::Units;
use super::parts::Parts;
use super::schedule::Span;
use crate::buffer::{Address, Buffer};
use crate::sectioned::Sectioned;

/// A [`Buffer`] that owns its layout.
pub(super) struct KeptBuffer(Address, usize, Option<Arc<Layout>>);

/// [`Parts`] that own theirs.
pub(super) enum KeptParts {
    Equal(KeptBuffer),
    Sectioned(Box<Sectioned>, usize),
    Listed(Vec<KeptBuffer>),
}

impl KeptBuffer {
    fn new(buffer: Buffer<'_>) -> Self {
        Self(buffer.address(), buffer.count(), buffer.layout().cloned())
    }

    fn buffer(&self) -> Buffer<'_> {
        let Self(address, count, layout) = self;
        layout
            .as_ref()
            .map_or(Buffer::bytes(*address, *count), |layout| Buffer::new(*address, *count, layout))
    }
}

impl KeptParts {
    pub fn new(parts: Parts<'_>) -> Self {
        match parts {
            Parts::Equal(first) => Self::Equal(KeptBuffer::new(first)),
            Parts::Sectioned(all, count) => Self::Sectioned(Box::new(all.clone()), count),
            Parts::Listed(parts) => Self::Listed(parts.iter().copied().map(KeptBuffer::new).collect()),
        }
    }

    /// The parts again. `room` is for a list of them.
    pub fn parts<'a, 'b>(&'a self, room: &'b mut Vec<Buffer<'a>>) -> Parts<'b> {
        match self {
            Self::Equal(first) => Parts::Equal(first.buffer()),
            Self::Sectioned(all, count) => Parts::Sectioned(all, *count),
            Self::Listed(parts) => {
                room.extend(parts.iter().map(KeptBuffer::buffer));
                Parts::Listed(room)
            }
        }
    }
}

impl<'a> Units<'a> for &'a KeptParts {
    fn select(self, span: Span) -> Buffer<'a> {
        match self {
            KeptParts::Equal(first) => Parts::Equal(first.buffer()).select(span),
            KeptParts::Sectioned(all, count) => Parts::Sectioned(all, *count).select(span),
            KeptParts::Listed(parts) => parts[span.start as usize].buffer(),
        }
    }
}
