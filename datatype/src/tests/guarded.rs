//! Memory with pages around it that fault on any touch.

use std::ops::Range;

pub fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub struct Guarded {
    mapping: *mut u8,
    mapped: usize,
    bytes: Range<usize>,
}

impl Guarded {
    /// A copy of `contents` that touches the guard after it if `at_end`, or else the guard before it.
    pub fn new(contents: &[u8], at_end: bool) -> Self {
        let (page, len) = (page_size(), contents.len());
        let mapped = len.next_multiple_of(page) + 2 * page;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a fresh anonymous mapping affects no other memory.
        let mapping = unsafe { libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(mapping, libc::MAP_FAILED);
        let start = if at_end { mapped - page - len } else { page };
        let mut guarded = Self { mapping: mapping.cast(), mapped, bytes: start..start + len };
        guarded.bytes().copy_from_slice(contents);
        guarded
    }

    pub fn start(&self) -> *mut u8 {
        self.mapping.wrapping_add(self.bytes.start)
    }

    /// The contents. This undoes [`protect_gaps`](Self::protect_gaps).
    pub fn bytes(&mut self) -> &mut [u8] {
        self.protect(page_size()..self.mapped - page_size(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: these bytes of the mapping are now accessible, and `self` owns them.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.bytes.len()) }
    }

    /// Turns each page that none of the runs touches into a guard.
    pub fn protect_gaps(&mut self, runs: &[Range<usize>]) {
        let (page, start) = (page_size(), self.bytes.start);
        let mut used = vec![false; self.mapped / page];
        runs.iter()
            .for_each(|run| used[(start + run.start) / page..=(start + run.end - 1) / page].fill(true));
        for index in (0..used.len()).filter(|&index| !used[index]) {
            self.protect(index * page..(index + 1) * page, libc::PROT_NONE);
        }
    }

    fn protect(&mut self, pages: Range<usize>, access: libc::c_int) {
        // qemu-user refuses an empty range.
        if pages.is_empty() {
            return;
        }
        // SAFETY: the pages lie within the mapping, and `&mut self` shows that nothing borrows them.
        assert_eq!(unsafe { libc::mprotect(self.mapping.add(pages.start).cast(), pages.len(), access) }, 0);
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: `self` owns the mapping.
        unsafe { libc::munmap(self.mapping.cast(), self.mapped) };
    }
}
