//! Memory of each kind, behind one safe type.

use std::fmt;

use canele::{View, ViewMut};
use canele_examples::Result;
use canele_examples::gpu::{Allocator, Gpu};

use super::shapes::{GUARD, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Host,
    Pinned,
    Device,
    Managed,
    Pool,
}

impl Kind {
    pub fn is_host(self) -> bool {
        matches!(self, Self::Host | Self::Pinned)
    }

    fn allocator(self) -> Option<Allocator> {
        match self {
            Self::Host => None,
            Self::Pinned => Some(Allocator::Pinned),
            Self::Device => Some(Allocator::Device),
            Self::Managed => Some(Allocator::Managed),
            Self::Pool => Some(Allocator::Pool),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// An allocation, which lasts as long as the process. No work on it is ever left queued.
pub(super) struct Memory<'a> {
    pub kind: Kind,
    /// What reaches it, unless the CPU does.
    gpu: Option<&'a Gpu>,
    start: *mut u8,
    len: usize,
}

impl<'a> Memory<'a> {
    pub fn new(kind: Kind, len: usize, gpu: Option<&'a Gpu>) -> Result<Self> {
        let start = match kind.allocator() {
            None => vec![0_u64; len.div_ceil(8)].leak().as_mut_ptr().cast(),
            Some(allocator) => gpu.ok_or("there is no GPU")?.allocate(allocator, len)?,
        };
        Ok(Self { kind, gpu: gpu.filter(|_| !kind.is_host()), start, len })
    }

    /// Where a message that is spread over `len` bytes begins.
    pub fn first(&self, len: usize) -> *mut u8 {
        self.start(GUARD + len).wrapping_add(GUARD)
    }

    /// Its address, for a use of `len` bytes.
    fn start(&self, len: usize) -> *mut u8 {
        assert!(len <= self.len);
        self.start
    }

    /// Stores `bytes` at the start.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // SAFETY: it has that many bytes, and is borrowed exclusively.
        unsafe { copy(self.gpu, self.start(bytes.len()), bytes.as_ptr(), bytes.len()) }
    }

    /// Fills `bytes` from the start.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: it has that many bytes, and the slice is borrowed exclusively.
        unsafe { copy(self.gpu, bytes.as_mut_ptr(), self.start(bytes.len()), bytes.len()) }
    }

    /// One plain copy of the first `len` bytes of `other`.
    pub fn copy_from(&mut self, other: &Self, len: usize) -> Result<()> {
        // SAFETY: both have that many bytes, and this one is borrowed exclusively.
        unsafe { copy(self.gpu.or(other.gpu), self.start(len), other.start(len), len) }
    }

    pub fn view<'b>(&'b self, shape: &'b Shape) -> Result<View<'b, u8>> {
        // SAFETY: it holds the shape, and the borrow keeps writers away.
        let whole = unsafe { View::from_raw_parts(self.first(shape.reach), shape.reach) };
        Ok(shape.layout.as_ref().map_or(Ok(whole), |layout| whole.select(layout))?)
    }

    pub fn view_mut<'b>(&'b mut self, shape: &'b Shape) -> Result<ViewMut<'b, u8>> {
        // SAFETY: it holds the shape, and is borrowed exclusively.
        let whole = unsafe { ViewMut::from_raw_parts(self.first(shape.reach), shape.reach) };
        Ok(match &shape.layout {
            Some(layout) => whole.select(layout)?,
            None => whole,
        })
    }
}

/// # Safety
/// As for [`Gpu::copy`]. With no `gpu`, both ranges must be the host's.
unsafe fn copy(gpu: Option<&Gpu>, to: *mut u8, from: *const u8, len: usize) -> Result<()> {
    match gpu {
        // SAFETY: the caller vouches for it.
        Some(gpu) => unsafe { gpu.copy(to, from, len) }?,
        // SAFETY: likewise.
        None => unsafe { to.copy_from_nonoverlapping(from, len) },
    }
    Ok(())
}
