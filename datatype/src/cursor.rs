//! A position in a message, from which its bytes are packed, unpacked or listed.
//!
//! The only state is the position. Each call descends from the root by division and binary search, so
//! making a cursor and seeking cost next to nothing.

use std::ops::{ControlFlow, Range};

use crate::copy::{self, Kernels, Shape, Walk};
use crate::{Dim, Layout, runs};

/// The packed bytes of `count` elements of a layout in memory.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    layout: &'a Layout,
    /// The address of the first packed byte.
    first: *mut u8,
    count: usize,
    position: usize,
}

// SAFETY: the contract of `new` is about the memory, and holds whichever thread uses the cursor.
unsafe impl Send for Cursor<'_> {}

impl Layout {
    /// [`Cursor::blocks`] for a layout that is not in memory: `visit` is given offsets. `bytes` are the packed
    /// bytes to list, in as many elements as they reach.
    ///
    /// # Panics
    /// If [`span`](Self::span) refuses so many elements.
    pub fn list(&self, bytes: Range<usize>, max_blocks: usize, mut visit: impl FnMut(isize, usize)) -> usize {
        if bytes.is_empty() {
            return 0;
        }
        let count = bytes.end.div_ceil(self.size());
        assert!(self.span(count).is_some(), "{count} elements of this layout have no span");
        // SAFETY: the count is accepted, and listing blocks touches no memory.
        let mut cursor = unsafe { Cursor::new(self, std::ptr::null_mut(), count) };
        cursor.seek(bytes.start);
        cursor.blocks(max_blocks, bytes.len(), |start, len| visit(start.addr() as isize, len))
    }
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of `count` elements at `base`, which is null for absolute addresses.
    ///
    /// # Safety
    /// [`Layout::span`] must accept `count`. Each selected byte must be readable while it is packed and
    /// writable while it is unpacked, with no conflicting access from elsewhere. The bytes between blocks
    /// need not exist, and are never read or written. Listing blocks touches no memory.
    #[inline]
    pub unsafe fn new(layout: &'a Layout, base: *mut u8, count: usize) -> Self {
        debug_assert!(layout.span(count).is_some());
        Self { layout, first: base.wrapping_offset(layout.offset()), count, position: 0 }
    }

    /// The packed size of the whole message.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.size() * self.count
    }

    /// Whether the whole message has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The packed bytes before the cursor.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// The packed bytes after the cursor.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.len() - self.position
    }

    /// Moves to a packed byte.
    ///
    /// # Panics
    /// If `byte` is past the end.
    #[inline]
    pub fn seek(&mut self, byte: usize) {
        assert!(byte <= self.len(), "cannot seek past the end of the message");
        self.position = byte;
    }

    /// Slices pack fastest when they begin and end at multiples of this many bytes. It is at least 1 and at
    /// most 64 KiB, and is large only for a transpose, whose slices should hold several whole columns.
    pub fn grain(&self) -> usize {
        if self.layout.contiguous(self.count).is_some() {
            return 1;
        }
        let (dim, item) = Shape::of(self.layout.node()).repeated(self.elements());
        item.grain(dim)
    }

    /// Packs up to `max` bytes to `to` and moves past them. Returns how many; no byte after them is written.
    ///
    /// # Safety
    /// That many bytes at `to` must be writable, and apart from the selected bytes.
    #[inline]
    pub unsafe fn pack(&mut self, to: *mut u8, max: usize) -> usize {
        // SAFETY: the caller vouches for `to`, and the caller of `new` for the blocks.
        unsafe { self.copy::<true>(self.layout.kernels, to, max) }
    }

    /// Unpacks up to `max` bytes from `from` and moves past them. Returns how many.
    ///
    /// # Safety
    /// That many bytes at `from` must be readable, and apart from the selected bytes.
    #[inline]
    pub unsafe fn unpack(&mut self, from: *const u8, max: usize) -> usize {
        // SAFETY: the caller vouches for `from`, which is only read, and the caller of `new` for the blocks.
        unsafe { self.copy::<false>(self.layout.kernels, from.cast_mut(), max) }
    }

    /// [`pack`](Self::pack) into a slice.
    #[inline]
    pub fn pack_into(&mut self, to: &mut [u8]) -> usize {
        // SAFETY: the slice is writable, and overlap with it would be a conflicting access under `new`.
        unsafe { self.pack(to.as_mut_ptr(), to.len()) }
    }

    /// [`unpack`](Self::unpack) from a slice.
    #[inline]
    pub fn unpack_from(&mut self, from: &[u8]) -> usize {
        // SAFETY: the slice is readable, and overlap with it would be a conflicting access under `new`.
        unsafe { self.unpack(from.as_ptr(), from.len()) }
    }

    /// Calls `visit` with the address and length of the next blocks, up to `max_blocks` of them and
    /// `max_bytes` in all, and moves past them. Adjacent runs come as one block. Returns the bytes listed.
    pub fn blocks(
        &mut self,
        max_blocks: usize,
        max_bytes: usize,
        mut visit: impl FnMut(*mut u8, usize),
    ) -> usize {
        let wanted = max_bytes.min(self.remaining());
        if wanted == 0 || max_blocks == 0 {
            return 0;
        }
        if self.layout.contiguous(self.count).is_some() {
            visit(self.first.wrapping_add(self.position), wanted);
            self.position += wanted;
            return wanted;
        }
        // The block that is still growing, and the blocks begun so far.
        let (mut start, mut len, mut begun) = (self.first, 0, 0);
        let mut listed = 0;
        let elements = [self.elements()];
        let _ = runs::from(&elements, self.layout.node(), self.position, |offset, run| {
            let address = self.first.wrapping_offset(offset);
            if begun == 0 || address != start.wrapping_add(len) {
                if begun == max_blocks {
                    return ControlFlow::Break(());
                } else if begun > 0 {
                    visit(start, len);
                }
                (start, len, begun) = (address, 0, begun + 1);
            }
            let run = run.min(wanted - listed);
            (len, listed) = (len + run, listed + run);
            if listed == wanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        visit(start, len);
        self.position += listed;
        listed
    }

    /// Whether the runs are on average at least so long.
    pub(crate) fn has_runs_of(&self, len: usize) -> bool {
        self.len() / len >= self.layout.blocks(self.count)
    }

    /// The dimension along which the elements follow one another.
    #[inline]
    fn elements(&self) -> Dim {
        Dim { count: self.count, stride: self.layout.extent(), step: self.layout.size() }
    }

    /// Packs if `PACK`, or else unpacks.
    ///
    /// # Safety
    /// As for [`pack`](Self::pack) or [`unpack`](Self::unpack).
    #[inline]
    pub(crate) unsafe fn copy<const PACK: bool>(
        &mut self,
        kernels: &'static Kernels,
        packed: *mut u8,
        max: usize,
    ) -> usize {
        let (start, len) = (self.position, max.min(self.remaining()));
        if len == 0 {
            return 0;
        }
        self.position += len;
        if self.layout.contiguous(self.count).is_some() {
            // SAFETY: the caller vouches for both sides.
            unsafe { copy::run::<PACK>(self.first.wrapping_add(start), packed, len) };
        } else {
            let (dim, item) = Shape::of(self.layout.node()).repeated(self.elements());
            // SAFETY: likewise, and the range is not empty.
            unsafe {
                Walk::<PACK>::new(kernels).dim(
                    dim,
                    item,
                    self.first,
                    packed.wrapping_sub(start),
                    start..start + len,
                )
            };
        }
        len
    }
}
