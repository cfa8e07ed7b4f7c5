//! What a caller hands over: an address, and which bytes around it are meant.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use canele_datatype::{Cursor, Layout, Packer, Stores, copy_bytes};
use canele_gpu::Residence;
use canele_transports::Span;

/// An address in host or device memory, for which someone has vouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(*mut u8);

// SAFETY: the promise made to `new` is about the memory, and holds on any thread.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    /// # Safety
    /// Every buffer made from this address must be valid from the start of an operation on it until that
    /// is done: readable if it is sent, writable if it is received into, and free of conflicting access.
    /// It may be in device memory only while GPU support is on.
    #[inline]
    pub const unsafe fn new(pointer: *const u8) -> Self {
        Self(pointer.cast_mut())
    }

    /// The address `bytes` further on, which the same promise covers.
    #[inline]
    pub fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_offset(bytes))
    }

    /// The bare pointer.
    #[inline]
    pub fn pointer(self) -> *mut u8 {
        self.0
    }
}

/// Some elements of a layout at an address, or plain bytes there.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<'a> {
    address: Address,
    count: usize,
    layout: Option<&'a Arc<Layout>>,
    residence: &'a Residence,
}

impl<'a> Buffer<'a> {
    /// No bytes.
    pub const EMPTY: Self = Self::bytes(Address(std::ptr::dangling_mut()), 0);

    /// `count` elements of `layout`. The count must be one that [`Layout::span`] accepts.
    #[inline]
    pub fn new(address: Address, count: usize, layout: &'a Arc<Layout>) -> Self {
        debug_assert!(layout.span(count).is_some());
        Self { address, count, layout: Some(layout), residence: &Residence::UNKNOWN }
    }

    /// `len` contiguous bytes.
    #[inline]
    pub const fn bytes(address: Address, len: usize) -> Self {
        Self { address, count: len, layout: None, residence: &Residence::UNKNOWN }
    }

    /// The same, for a part of a buffer whose [residence](crate::engine::Engine::residence) is known. Neither it
    /// nor its own parts then cost a query.
    #[inline]
    pub const fn within(self, residence: &'a Residence) -> Self {
        Self { residence, ..self }
    }

    /// The same, for memory that the CPU may touch.
    #[inline]
    pub const fn on_host(self) -> Self {
        self.within(&Residence::HOST)
    }

    /// What is known of where it lives.
    #[inline]
    pub fn residence(self) -> &'a Residence {
        self.residence
    }

    /// The address that the layout is measured from.
    #[inline]
    pub const fn address(self) -> Address {
        self.address
    }

    /// How many elements it has; with no layout, how many bytes.
    #[inline]
    pub fn count(self) -> usize {
        self.count
    }

    /// The layout of an element.
    #[inline]
    pub fn layout(self) -> Option<&'a Arc<Layout>> {
        self.layout
    }

    /// Its packed size in bytes.
    #[inline]
    pub fn len(self) -> usize {
        self.layout.map_or(self.count, |layout| self.count * layout.size())
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The elements in `range`. They may lie past `count`, as the parts of a gather do.
    #[inline]
    pub fn elements(self, range: Range<usize>) -> Self {
        let extent = self.layout.map_or(1, |layout| layout.extent());
        let address = self.address.offset((range.start as isize).wrapping_mul(extent));
        Self { address, count: range.len(), ..self }
    }

    /// Its first byte, if all its bytes follow that one.
    #[inline]
    pub fn contiguous(self) -> Option<Address> {
        match self.layout {
            None => Some(self.address),
            Some(layout) => layout.contiguous(self.count).map(|offset| self.address.offset(offset)),
        }
    }

    /// The same bytes, without a layout if they need none.
    #[inline]
    pub fn simplified(self) -> Self {
        self.contiguous().map_or(self, |first| Self::bytes(first, self.len()).within(self.residence))
    }
}

/// A buffer that the CPU may touch. Offsets count packed bytes.
#[derive(Clone, Copy)]
pub(crate) struct HostBuffer<'a>(Buffer<'a>);

impl<'a> HostBuffer<'a> {
    /// For a buffer that the classifier found on the host, or any while GPU support is off.
    #[inline]
    pub fn new(buffer: Buffer<'a>) -> Self {
        Self(buffer.simplified())
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_contiguous(self) -> bool {
        self.0.layout.is_none()
    }

    /// Where the `len` bytes from `offset` on are, if the buffer is contiguous.
    pub fn run(self, offset: usize, len: usize) -> Option<*mut u8> {
        assert!(offset.checked_add(len).is_some_and(|end| end <= self.len()));
        self.is_contiguous().then(|| self.0.address.0.wrapping_add(offset))
    }

    /// The same bytes, to be read.
    pub fn bytes(self, offset: usize, len: usize) -> Option<&'a [u8]> {
        // SAFETY: the range is within the buffer, which its address vouches for.
        self.run(offset, len)
            .filter(|_| len > 0)
            .map(|start| unsafe { std::slice::from_raw_parts(start, len) })
    }

    /// Fills `to` with the bytes from `offset` on.
    #[inline(always)]
    pub fn pack(self, offset: usize, to: &mut [MaybeUninit<u8>]) {
        assert!(offset + to.len() <= self.len());
        let (start, len) = (to.as_mut_ptr().cast(), to.len());
        match self.cursor(offset) {
            // SAFETY: the range is within the buffer, which its address vouches for; `to` is exclusive.
            None => unsafe { copy(self.0.address.0.wrapping_add(offset), start, len) },
            // SAFETY: as above.
            Some(mut cursor) => _ = unsafe { cursor.pack(start, len) },
        }
    }

    /// [`pack`](Self::pack), by such stores if it is long enough for that to matter.
    #[inline(always)]
    pub fn pack_by(self, stores: Stores, offset: usize, to: &mut [MaybeUninit<u8>], packer: &mut Packer) {
        if to.len() < Stores::MATTER_FROM {
            self.pack(offset, to)
        } else {
            self.pack_long(stores, offset, to, packer)
        }
    }

    #[inline(never)]
    fn pack_long(self, stores: Stores, offset: usize, to: &mut [MaybeUninit<u8>], packer: &mut Packer) {
        assert!(offset + to.len() <= self.len());
        let (start, len) = (to.as_mut_ptr().cast(), to.len());
        match self.cursor(offset) {
            // SAFETY: as for `pack`.
            None => unsafe { stores.copy(self.0.address.0.wrapping_add(offset), start, len) },
            // SAFETY: as for `pack`.
            Some(mut cursor) => _ = unsafe { packer.pack(stores, &mut cursor, start, len) },
        }
    }

    /// Stores `from` as the bytes from `offset` on.
    #[inline(always)]
    pub fn unpack(self, offset: usize, from: &[u8]) {
        assert!(offset + from.len() <= self.len());
        match self.cursor(offset) {
            // SAFETY: the range is within the buffer, which its address vouches for and keeps from `from`.
            None => unsafe { copy(from.as_ptr(), self.0.address.0.wrapping_add(offset), from.len()) },
            Some(mut cursor) => _ = cursor.unpack_from(from),
        }
    }

    /// [`unpack`](Self::unpack), by such stores if the buffer is contiguous.
    pub fn unpack_by(self, stores: Stores, offset: usize, from: &[u8]) {
        if !self.is_contiguous() {
            return self.unpack(offset, from);
        }
        assert!(offset + from.len() <= self.len());
        // SAFETY: as for `unpack`.
        unsafe { stores.copy(from.as_ptr(), self.0.address.0.wrapping_add(offset), from.len()) }
    }

    /// Copies the first `len` bytes to another buffer.
    #[inline(always)]
    pub fn copy_to(self, to: HostBuffer<'_>, len: usize) {
        assert!(len <= self.len().min(to.len()));
        let (source, target) = (self.0.address.0, to.0.address.0);
        match (self.cursor(0), to.cursor(0)) {
            // SAFETY: both buffers have `len` bytes, which their addresses vouch for.
            (None, None) => unsafe { copy(source, target, len) },
            // SAFETY: as above.
            (Some(mut from), None) => _ = unsafe { from.pack(target, len) },
            // SAFETY: as above.
            (None, Some(mut to)) => _ = unsafe { to.unpack(source, len) },
            (Some(from), Some(to)) => bounce(from, to, len),
        }
    }

    /// [`pack_by`](Self::pack_by), into a contiguous buffer on the host that lies apart.
    #[inline]
    pub fn pack_to(self, stores: Stores, offset: usize, to: Buffer<'_>, packer: &mut Packer) {
        let start = HostBuffer::new(to).run(0, to.len()).expect("it is contiguous");
        // SAFETY: the address vouches for the bytes, and for their having no other user.
        self.pack_by(
            stores,
            offset,
            unsafe { std::slice::from_raw_parts_mut(start.cast(), to.len()) },
            packer,
        );
    }

    /// Lists where the bytes in `range` lie, in `limit` spans at most. Returns how many bytes that is.
    pub fn spans(self, range: Range<usize>, limit: usize, spans: &mut Vec<Span>) -> usize {
        spans.clear();
        self.visit_spans(range, limit, |span| spans.push(span))
    }

    /// The same, one at a time.
    pub fn visit_spans(self, range: Range<usize>, limit: usize, mut visit: impl FnMut(Span)) -> usize {
        assert!(range.end <= self.len());
        let Some(mut cursor) = self.cursor(range.start) else {
            visit(Span::new(self.0.address.0.wrapping_add(range.start), range.len()));
            return range.len();
        };
        cursor.blocks(limit, range.len(), |start, len| visit(Span::new(start, len)))
    }

    /// Pieces are packed fastest when they are multiples of this.
    pub fn grain(self) -> usize {
        self.cursor(0).map_or(1, |cursor| cursor.grain())
    }

    #[inline(always)]
    fn cursor(self, offset: usize) -> Option<Cursor<'a>> {
        // SAFETY: the address vouches for the bytes, and `Buffer::new` asks for a count that fits.
        let mut cursor = unsafe { Cursor::new(self.0.layout?, self.0.address.0, self.0.count) };
        cursor.seek(offset);
        Some(cursor)
    }
}

/// Copies `len` bytes between two layouts, by way of the stack.
#[inline(never)]
fn bounce(mut from: Cursor<'_>, mut to: Cursor<'_>, len: usize) {
    let mut room = [MaybeUninit::<u8>::uninit(); 16 << 10];
    while from.position() < len {
        let piece = room.len().min(len - from.position());
        // SAFETY: there is room for the piece, which is written before it is read.
        unsafe {
            from.pack(room.as_mut_ptr().cast(), piece);
            to.unpack(room.as_ptr().cast(), piece);
        }
    }
}

/// Copies bytes; a word or two without a call.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    type Word = MaybeUninit<u64>;
    // SAFETY: the caller's promise covers `len` bytes, which is all that each arm touches.
    unsafe {
        match len {
            0 => {}
            8..=16 => {
                let last = len - size_of::<Word>();
                let words =
                    (from.cast::<Word>().read_unaligned(), from.add(last).cast::<Word>().read_unaligned());
                to.cast::<Word>().write_unaligned(words.0);
                to.add(last).cast::<Word>().write_unaligned(words.1);
            }
            _ if from.addr().abs_diff(to.addr()) < len => std::ptr::copy(from, to, len),
            _ => copy_bytes(from, to, len),
        }
    }
}
