//! Makes glibc's `malloc` take memory from the heap alone and never give it back, so that nothing need be
//! reported. Only the heap is cached: blocks that were mapped earlier, and other threads' arenas, still go.

use std::sync::OnceLock;

use canele_base::report;

/// The number of `start_brk` in `/proc/self/stat`, counted from the field after the command's name.
const HEAP_FIELD: usize = 44;

/// Returns where the heap begins.
pub(super) fn start() -> Result<usize, String> {
    static STARTED: OnceLock<Result<usize, String>> = OnceLock::new();
    let start = || {
        let start = heap_start().ok_or("/proc/self/stat does not say where the heap is")?;
        // SAFETY: `mallopt` takes any values.
        let set = |option, value| unsafe { libc::mallopt(option, value) } == 1;
        if !(is_glibc() && set(libc::M_TRIM_THRESHOLD, -1) && set(libc::M_MMAP_MAX, 0)) {
            return Err("the allocator is not glibc's".into());
        }
        report(
            "NMAD_RCACHE_POLICY=mallopt cannot promise safety under mmap: if the program maps over the heap, or \
             gives it back by malloc_trim, madvise or brk, old bytes are sent; prefer pukabi or userfaultfd",
        );
        Ok(start)
    };
    STARTED.get_or_init(start).clone()
}

pub(super) fn heap_end() -> usize {
    // SAFETY: an increment of 0 changes nothing.
    unsafe { libc::sbrk(0) }.addr()
}

fn heap_start() -> Option<usize> {
    let status = std::fs::read("/proc/self/stat").ok()?;
    let field =
        String::from_utf8_lossy(&status).rsplit_once(')')?.1.split_whitespace().nth(HEAP_FIELD)?.parse();
    field.ok().filter(|&start| start > 0)
}

/// Other allocators let `mallopt` succeed, and go on as before.
fn is_glibc() -> bool {
    // SAFETY: the names end in a zero, and nothing is loaded.
    unsafe {
        let glibc = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let malloc = |library| libc::dlsym(library, c"malloc".as_ptr());
        !glibc.is_null() && malloc(glibc) == malloc(libc::RTLD_DEFAULT)
    }
}
