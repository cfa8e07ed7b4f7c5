//! What the classifier knows of a buffer.

use std::ops::Range;
use std::sync::Arc;

use canele_base::{Backing, MemoryKind, Region};
use canele_datatype::{Cursor, Layout};

use crate::Direction;
use crate::contexts::ContextKey;

/// Where a buffer lives.
#[derive(Clone, Debug)]
pub enum Location {
    /// The CPU may copy all of it.
    Host(MemoryKind),
    /// Some or all of it must go through [`Gpu::start`](crate::Gpu::start).
    Device(DeviceBuffer),
}

impl Location {
    /// The kind of memory.
    #[inline]
    pub fn kind(&self) -> MemoryKind {
        match self {
            Self::Host(kind) => *kind,
            Self::Device(buffer) => buffer.kind,
        }
    }
}

/// A buffer with bytes on a device.
#[derive(Clone, Debug)]
pub struct DeviceBuffer {
    pub(crate) bytes: Bytes,
    pub(crate) kind: MemoryKind,
    pub(crate) home: Home,
    /// That of its allocation, if it has only one.
    pub(crate) device: Option<i32>,
    /// Present if a network may register the one allocation that it lies in.
    pub(crate) backing: Option<Backing>,
}

/// Which bytes a buffer has, in packed order. There is at least one.
#[derive(Clone, Debug)]
pub(crate) struct Bytes {
    /// The address of the first.
    pub first: u64,
    pub len: u64,
    /// Absent if they are contiguous.
    pub layout: Option<Arc<Layout>>,
}

/// Who moves a buffer's bytes.
#[derive(Clone, Debug)]
pub(crate) enum Home {
    /// They lie in one allocation, of this context.
    One(ContextKey),
    /// They lie in several.
    Spread(Arc<Spread>),
}

#[derive(Debug)]
pub(crate) struct Spread {
    pub shares: Vec<Share>,
    /// Whether some blocks are in no share, and so fall to the CPU.
    pub has_host_blocks: bool,
}

/// The part of a buffer that one context moves: all that lies in these rising ranges of addresses.
#[derive(Debug)]
pub(crate) struct Share {
    pub context: ContextKey,
    pub windows: Vec<Range<u64>>,
}

impl DeviceBuffer {
    /// Device, managed or mixed.
    #[inline]
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// Its packed size, which is never 0.
    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.bytes.len as usize
    }

    /// How its bytes are moved, in words for an explanation.
    pub fn method(&self) -> &'static str {
        if self.is_one_run() { "copy" } else { "pack kernel" }
    }

    /// The ordinal of the device in whose own memory all of it lies, so that it can be packed there for a network.
    pub fn device(&self) -> Option<i32> {
        self.device.filter(|_| self.kind == MemoryKind::Device)
    }

    /// Whether a network may be given its [runs](Self::visit_runs).
    pub fn can_be_registered(&self) -> bool {
        self.backing.is_some()
    }

    /// Lists where the first packed bytes of `range` lie, in `limit` runs at most.
    ///
    /// # Panics
    /// Unless it [can be registered](Self::can_be_registered).
    pub fn visit_runs(&self, range: Range<usize>, limit: usize, mut visit: impl FnMut(Region)) {
        assert!(range.end <= self.len());
        let backing = self.backing.expect("it can be registered");
        self.bytes.blocks(range.start as u64..range.end as u64, limit, |Range { start, end }| {
            visit(Region { address: start as usize, len: (end - start) as usize, backing })
        });
    }

    /// Whether a plain copy can move it.
    pub(crate) fn is_one_run(&self) -> bool {
        self.bytes.layout.is_none() && matches!(self.home, Home::One(_))
    }

    /// Each context that has a part of it, with the addresses of that part.
    pub(crate) fn shares(&self) -> impl Iterator<Item = (ContextKey, &[Range<u64>])> {
        const EVERYWHERE: &[Range<u64>] = std::slice::from_ref(&(0..u64::MAX));
        let (whole, shares) = match &self.home {
            Home::One(context) => (Some((*context, EVERYWHERE)), &[][..]),
            Home::Spread(spread) => (None, &spread.shares[..]),
        };
        whole.into_iter().chain(shares.iter().map(|share| (share.context, &share.windows[..])))
    }

    /// Copies those of the packed bytes in `range` that lie in host memory, to or from their place at `host`.
    ///
    /// # Safety
    /// As for [`Gpu::start`](crate::Gpu::start).
    pub(crate) unsafe fn copy_host_blocks(&self, direction: Direction, range: Range<u64>, mut host: u64) {
        if !matches!(&self.home, Home::Spread(spread) if spread.has_host_blocks) {
            return;
        }
        let holds = |windows: &[Range<u64>], address: u64| {
            let next = windows.partition_point(|window| window.end <= address);
            windows.get(next).is_some_and(|window| window.start <= address)
        };
        self.bytes.blocks(range, usize::MAX, |block| {
            let len = block.end - block.start;
            if !self.shares().any(|(_, windows)| holds(windows, block.start)) {
                // SAFETY: the block is host memory, and the caller vouches for both sides.
                unsafe { direction.copy_on_host(block.start, host, len) };
            }
            host += len;
        });
    }
}

impl Bytes {
    /// Lists at most `most` blocks of the packed bytes in `range`. Returns the packed byte after them.
    pub fn blocks(&self, range: Range<u64>, most: usize, mut visit: impl FnMut(Range<u64>)) -> u64 {
        let Some(layout) = &self.layout else {
            visit(self.first + range.start..self.first + range.end);
            return range.end;
        };
        let base = (self.first as *mut u8).wrapping_offset(layout.offset().wrapping_neg());
        // SAFETY: the classifier has checked the span, and listing touches no memory.
        let mut cursor = unsafe { Cursor::new(layout, base, self.len as usize / layout.size()) };
        cursor.seek(range.start as usize);
        let bytes = (range.end - range.start) as usize;
        cursor.blocks(most, bytes, |start, len| visit(start as u64..start as u64 + len as u64));
        cursor.position() as u64
    }
}
