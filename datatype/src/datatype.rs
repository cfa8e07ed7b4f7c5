//! Datatypes and MPI's constructors for them.
//!
//! A type holds its bounds, signature and normal form, all worked out when it is built. It does not hold
//! the types that it was built from. Arguments are signed, as in C, so that a negative count is an error here.

use std::sync::Arc;

use crate::bounds::Bounds;
use crate::error::{Result, narrow, non_negative, same_length};
use crate::signature::Signature;
use crate::{Layout, Node, Primitive, normalise};

/// A sequence of scalars at given offsets, with the bounds that place its copies. Cloning is cheap.
#[derive(Clone)]
pub struct Datatype(Arc<Inner>);

struct Inner {
    bounds: Bounds,
    signature: Signature,
    layout: Arc<Layout>,
}

/// `count` elements of `element`, the first at `offset` bytes.
pub(crate) struct Block<'a> {
    pub offset: isize,
    pub count: usize,
    pub element: &'a Datatype,
}

impl Datatype {
    /// One scalar.
    pub fn primitive(primitive: Primitive) -> Self {
        Self::new(Bounds::of(primitive), Signature::Uniform(primitive), 0, Node::Contiguous(primitive.size()))
    }

    /// No data, but a lower bound that overrides those of data in any type built from this one.
    pub fn lower_marker() -> Self {
        Self::new(Bounds::LOWER_MARKER, Signature::Empty, 0, Node::Contiguous(0))
    }

    /// The same for the upper bound.
    pub fn upper_marker() -> Self {
        Self::new(Bounds::UPPER_MARKER, Signature::Empty, 0, Node::Contiguous(0))
    }

    /// `count` elements, one after another.
    pub fn contiguous(count: i64, element: &Self) -> Result<Self> {
        element.repeat(non_negative("count", count)?, element.extent())
    }

    /// `count` blocks of `blocklength` elements, which begin `stride` elements apart.
    pub fn vector(count: i64, blocklength: i64, stride: i64, element: &Self) -> Result<Self> {
        let stride = if count > 1 && blocklength > 0 { element.scaled("stride", stride)? } else { 0 };
        Self::hvector(count, blocklength, stride as i64, element)
    }

    /// `count` blocks of `blocklength` elements, which begin `stride` bytes apart.
    pub fn hvector(count: i64, blocklength: i64, stride: i64, element: &Self) -> Result<Self> {
        let count = non_negative("count", count)?;
        let block = element.repeat(non_negative("blocklength", blocklength)?, element.extent())?;
        block.repeat(count, stride as isize)
    }

    /// Blocks of the given lengths, at displacements counted in elements.
    pub fn indexed(blocklengths: &[i64], displacements: &[i64], element: &Self) -> Result<Self> {
        same_length("displacements", displacements.len(), "blocklengths", blocklengths.len())?;
        Self::join(blocklengths.iter().zip(displacements).enumerate().map(|(i, (&count, &at))| {
            let count = non_negative(format_args!("blocklengths[{i}]"), count)?;
            let offset = if count > 0 { element.scaled("displacement", at)? } else { 0 };
            Ok(Block { offset, count, element })
        }))
    }

    /// Blocks of the given lengths, at displacements counted in bytes.
    pub fn hindexed(blocklengths: &[i64], displacements: &[i64], element: &Self) -> Result<Self> {
        same_length("displacements", displacements.len(), "blocklengths", blocklengths.len())?;
        Self::join(blocklengths.iter().zip(displacements).enumerate().map(|(i, (&count, &at))| {
            let count = non_negative(format_args!("blocklengths[{i}]"), count)?;
            Ok(Block { offset: at as isize, count, element })
        }))
    }

    /// Blocks of one length, at displacements counted in elements.
    pub fn indexed_block(blocklength: i64, displacements: &[i64], element: &Self) -> Result<Self> {
        let count = non_negative("blocklength", blocklength)?;
        Self::join(displacements.iter().map(|&at| {
            let offset = if count > 0 { element.scaled("displacement", at)? } else { 0 };
            Ok(Block { offset, count, element })
        }))
    }

    /// Blocks of one length, at displacements counted in bytes.
    pub fn hindexed_block(blocklength: i64, displacements: &[i64], element: &Self) -> Result<Self> {
        let count = non_negative("blocklength", blocklength)?;
        Self::join(displacements.iter().map(|&at| Ok(Block { offset: at as isize, count, element })))
    }

    /// Blocks that each have their own type, at displacements counted in bytes. The extent is padded as C
    /// pads a struct, unless one of the types has resized bounds.
    pub fn structure(blocklengths: &[i64], displacements: &[i64], types: &[Self]) -> Result<Self> {
        same_length("displacements", displacements.len(), "blocklengths", blocklengths.len())?;
        same_length("types", types.len(), "blocklengths", blocklengths.len())?;
        let unpadded = Self::join(types.iter().enumerate().map(|(i, element)| {
            let count = non_negative(format_args!("blocklengths[{i}]"), blocklengths[i])?;
            Ok(Block { offset: displacements[i] as isize, count, element })
        }))?;
        Ok(unpadded.with_bounds(unpadded.0.bounds.padded()?))
    }

    /// The same bytes with new bounds, which override all others in any type built from this one.
    pub fn resized(element: &Self, lower_bound: i64, extent: i64) -> Result<Self> {
        Ok(element.with_bounds(element.0.bounds.resized(lower_bound as isize, extent as isize)?))
    }

    /// The same type with a layout of its own, which can be told from this one's.
    pub fn distinct(&self) -> Self {
        self.with_bounds(self.0.bounds)
    }

    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.bounds.size
    }

    /// Where an element begins, for the purpose of placing the next.
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.0.bounds.nominal.lower
    }

    /// The lower bound plus the extent.
    #[inline]
    pub fn upper_bound(&self) -> isize {
        self.0.bounds.nominal.upper
    }

    /// The distance from one element to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.0.bounds.nominal.len()
    }

    /// The offset of the lowest byte of data; 0 if there is none.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.0.bounds.data.lower
    }

    /// The distance from the lowest byte of data to just past the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.0.bounds.data.len()
    }

    /// The scalars in a message of `bytes` bytes of this type, or `None` if it ends inside one.
    pub fn elements(&self, bytes: u64) -> Option<u64> {
        self.0.signature.elements(bytes as usize).map(|elements| elements as u64)
    }

    /// The size of a message of `elements` scalars: the inverse of [`elements`](Self::elements).
    pub fn bytes_of_elements(&self, elements: u64) -> Option<u64> {
        self.0.signature.bytes(elements as usize).map(|bytes| bytes as u64)
    }

    /// The one kind of scalar that the type is made of; `None` if it has several, or no data.
    #[inline]
    pub fn uniform(&self) -> Option<Primitive> {
        match self.0.signature {
            Signature::Uniform(primitive) => Some(primitive),
            _ => None,
        }
    }

    /// The normal form.
    #[inline]
    pub fn layout(&self) -> &Arc<Layout> {
        &self.0.layout
    }

    fn new(bounds: Bounds, signature: Signature, offset: isize, node: Node) -> Self {
        let (signature, offset) = if bounds.size == 0 { (Signature::Empty, 0) } else { (signature, offset) };
        Self(Arc::new(Inner { bounds, signature, layout: Arc::new(Layout::new(&bounds, offset, node)) }))
    }

    fn with_bounds(&self, bounds: Bounds) -> Self {
        Self::new(bounds, self.0.signature.clone(), self.layout().offset(), self.layout().node().clone())
    }

    /// `elements` extents, in bytes.
    pub(crate) fn scaled(&self, what: &'static str, elements: i64) -> Result<isize> {
        narrow(what, elements as i128 * self.extent() as i128)
    }

    fn repeat(&self, count: usize, stride: isize) -> Result<Self> {
        let bounds = self.0.bounds.repeated(count, stride)?;
        let node = normalise::repeat(self.layout().node(), count, stride);
        Ok(Self::new(bounds, self.0.signature.clone(), self.layout().offset(), node))
    }

    pub(crate) fn join<'a>(blocks: impl Iterator<Item = Result<Block<'a>>> + Clone) -> Result<Self> {
        let mut bounds = Bounds::default();
        let mut parts = Vec::with_capacity(blocks.size_hint().0);
        for block in blocks.clone() {
            let Block { offset, count, element } = block?;
            let block = element.0.bounds.repeated(count, element.extent())?.shifted(offset)?;
            bounds = bounds.joined(block)?;
            if block.size > 0 {
                let layout = element.layout();
                parts.push((
                    offset + layout.offset(),
                    normalise::repeat(layout.node(), count, layout.extent()),
                ));
            }
        }
        let stretches =
            blocks.flatten().map(|block| (&block.element.0.signature, block.count * block.element.size()));
        let (offset, node) = normalise::sequence(parts);
        Ok(Self::new(bounds, Signature::concatenate(stretches), offset, node))
    }
}

impl std::fmt::Debug for Datatype {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Datatype")
            .field("size", &self.size())
            .field("lower_bound", &self.lower_bound())
            .field("extent", &self.extent())
            .field("blocks", &self.layout().blocks(1))
            .finish_non_exhaustive()
    }
}
