//! Memory of each kind.

use canele_base::MemoryKind;
use cudarc::driver::result::{
    ctx, malloc_host, malloc_managed, malloc_sync, memcpy_dtoh_sync, memcpy_htod_sync,
};
use cudarc::driver::sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL;

/// An allocation, which lasts as long as the process. All kinds but the host's need a current context.
pub struct Memory {
    pub kind: MemoryKind,
    pub start: *mut u8,
    len: usize,
}

impl Memory {
    pub fn new(kind: MemoryKind, len: usize) -> Self {
        // SAFETY: the memory is written before it is read.
        let start = unsafe {
            match kind {
                MemoryKind::Host => vec![0u8; len].leak().as_mut_ptr(),
                MemoryKind::Pinned => malloc_host(len, 0).unwrap().cast(),
                MemoryKind::Device => malloc_sync(len).unwrap() as _,
                _ => malloc_managed(len, CU_MEM_ATTACH_GLOBAL).unwrap() as _,
            }
        };
        Self { kind, start, len }
    }

    /// Stores `bytes` at the start.
    pub fn write(&self, bytes: &[u8]) {
        assert!(bytes.len() <= self.len);
        if self.kind.is_host() {
            // SAFETY: the allocation has that many bytes.
            return unsafe { self.start.copy_from(bytes.as_ptr(), bytes.len()) };
        }
        // SAFETY: as above.
        unsafe { memcpy_htod_sync(self.start as _, bytes) }.and_then(|()| ctx::synchronize()).unwrap();
    }

    /// The first `len` bytes.
    pub fn read(&self, len: usize) -> Vec<u8> {
        assert!(len <= self.len);
        if self.kind.is_host() {
            // SAFETY: the allocation has that many bytes.
            return unsafe { std::slice::from_raw_parts(self.start, len) }.to_vec();
        }
        let mut bytes = vec![0; len];
        // SAFETY: as above.
        unsafe { memcpy_dtoh_sync(&mut bytes, self.start as _) }.unwrap();
        bytes
    }
}
