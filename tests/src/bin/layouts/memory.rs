//! Memory of each kind.

use canele_base::MemoryKind;
use canele_examples::gpu::{Allocator, Gpu};

/// An allocation, which lasts as long as the process.
pub struct Memory<'a> {
    pub kind: MemoryKind,
    pub start: *mut u8,
    len: usize,
    /// What copies it, unless the CPU does.
    copier: Option<&'a Gpu>,
}

impl<'a> Memory<'a> {
    /// All kinds but the host's need a GPU.
    pub fn new(gpu: Option<&'a Gpu>, kind: MemoryKind, len: usize) -> Self {
        let allocate = |allocator| gpu.unwrap().allocate(allocator, len).unwrap();
        let start = match kind {
            MemoryKind::Host => vec![0u8; len].leak().as_mut_ptr(),
            MemoryKind::Pinned => allocate(Allocator::Pinned),
            MemoryKind::Device => allocate(Allocator::Device),
            _ => allocate(Allocator::Managed),
        };
        Self { kind, start, len, copier: gpu.filter(|_| !kind.is_host()) }
    }

    /// Stores `bytes` at the start.
    pub fn write(&self, bytes: &[u8]) {
        // SAFETY: the slice has that many bytes.
        unsafe { self.copy(self.start, bytes.as_ptr(), bytes.len()) };
    }

    /// The first `len` bytes.
    pub fn read(&self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        // SAFETY: the vector has that many bytes.
        unsafe { self.copy(bytes.as_mut_ptr(), self.start, len) };
        bytes
    }

    /// # Safety
    /// One end must be this allocation's start, and the other `len` bytes of other memory.
    unsafe fn copy(&self, to: *mut u8, from: *const u8, len: usize) {
        assert!(len <= self.len);
        // SAFETY: the allocation has that many bytes, and the caller vouches for the other end.
        unsafe { self.copier.map_or_else(|| to.copy_from(from, len), |gpu| gpu.copy(to, from, len).unwrap()) }
    }
}
