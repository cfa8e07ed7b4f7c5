//! Counts the heap and the mappings of one rank, in a process that may hold others too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static HEAP: AtomicIsize = AtomicIsize::new(0);
static MAPPED: AtomicIsize = AtomicIsize::new(0);

/// Charges to the rank all that `work` allocates, until that is freed by anyone.
pub fn counting<T>(work: impl FnOnce() -> T) -> T {
    IS_COUNTING.store(true, Relaxed);
    let outcome = work();
    IS_COUNTING.store(false, Relaxed);
    outcome
}

/// The bytes of the heap and of the mappings since the last call of `reset`.
pub fn read() -> [usize; 2] {
    [&HEAP, &MAPPED].map(|count| count.load(Relaxed) as usize)
}

/// For a new rank. What the last one allocated must never be freed.
pub fn reset() {
    [&HEAP, &MAPPED].into_iter().for_each(|count| count.store(0, Relaxed));
}

/// Puts after each block a byte that says whether it was charged.
struct Ledger;

#[global_allocator]
static LEDGER: Ledger = Ledger;

fn marked(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size() + 1, layout.align()).expect("no block is that long")
}

/// What `malloc` takes for a block: it adds a word, and rounds up to two.
fn charge(layout: Layout) -> isize {
    (layout.size() + 8).next_multiple_of(16).max(32) as isize
}

// SAFETY: the blocks are the system's, and one byte longer.
unsafe impl GlobalAlloc for Ledger {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is not empty.
        let (block, is_charged) = (unsafe { System.alloc(marked(layout)) }, IS_COUNTING.load(Relaxed));
        if !block.is_null() {
            // SAFETY: that is the block's last byte.
            unsafe { block.add(layout.size()).write(is_charged.into()) };
            HEAP.fetch_add(if is_charged { charge(layout) } else { 0 }, Relaxed);
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` gave the block, with that layout and that last byte.
        unsafe {
            HEAP.fetch_sub(if block.add(layout.size()).read() == 1 { charge(layout) } else { 0 }, Relaxed);
            System.dealloc(block, marked(layout));
        }
    }
}

/// Stands in for the C library's, whose own heap and stacks do not come through here. A mapping counts whole,
/// touched or not.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: *mut c_void,
    len: usize,
    rights: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the contract is the caller's.
    let start =
        unsafe { libc::syscall(libc::SYS_mmap, at, len, rights as i64, flags as i64, file as i64, offset) };
    if start != -1 && IS_COUNTING.load(Relaxed) {
        MAPPED.fetch_add(len as isize, Relaxed);
    }
    start as *mut c_void
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    at: *mut c_void,
    len: usize,
    rights: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the two are one.
    unsafe { mmap(at, len, rights, flags, file, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, len: usize) -> c_int {
    if IS_COUNTING.load(Relaxed) {
        MAPPED.fetch_sub(len as isize, Relaxed);
    }
    // SAFETY: the contract is the caller's.
    unsafe { libc::syscall(libc::SYS_munmap, start, len) as c_int }
}
