//! Listens to the preloaded library of `transports/pukabi`, if it is there and sees what it must.

use std::ffi::{CStr, c_char, c_void};
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::host::SHORTEST;
use super::mappings;
use super::watched::{self, Watched};

/// It returns null, or else why it will not report.
type Listen = unsafe extern "C" fn(listener: extern "C" fn(usize, usize), shortest: usize) -> *const c_char;

pub(super) fn start() -> Result<(), String> {
    static STARTED: OnceLock<Result<(), String>> = OnceLock::new();
    STARTED.get_or_init(|| listen().and_then(|()| mappings::check()).and_then(|()| try_out())).clone()
}

fn listen() -> Result<(), String> {
    // SAFETY: the name ends in a zero, and the library gives that function this type.
    let listen: Option<Listen> =
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"canele_pukabi_listen".as_ptr())) };
    let listen = listen.ok_or("libcanele-pukabi.so is not in LD_PRELOAD")?;
    // SAFETY: `report` may be called anywhere and for ever, and a refusal is a static string.
    let refusal = unsafe { listen(watched::report, SHORTEST).as_ref().map(|text| CStr::from_ptr(text)) };
    refusal.map_or(Ok(()), |why| Err(why.to_string_lossy().into()))
}

/// Releases memory in each of the chief ways. Something that comes before the library may take the calls.
fn try_out() -> Result<(), String> {
    let len = SHORTEST.next_multiple_of(rustix::param::page_size());
    let check = |call: &str, memory: *mut c_void, release: &dyn Fn(*mut c_void)| {
        let trial = Watched::new(memory.addr()..memory.addr().saturating_add(len));
        release(black_box(memory));
        let is_seen = trial.is_some_and(|trial| trial.is_stale());
        is_seen.then_some(()).ok_or(format!("{call} does not pass through libcanele-pukabi.so"))
    };
    let (modes, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: each call releases only what was allocated for it, and is harmless if that failed.
    unsafe {
        let block = || libc::malloc(len);
        check("free", block(), &|block| libc::free(block))?;
        // To no bytes: then no `free` follows, which would be reported in its place.
        check("realloc", block(), &|block| _ = black_box(libc::realloc(block, black_box(0))))?;
        let page = libc::mmap(null_mut(), len, modes, flags, -1, 0);
        let advised = check("madvise", page, &|page| _ = libc::madvise(page, len, libc::MADV_DONTNEED));
        check("munmap", page, &|page| _ = libc::munmap(page, len)).and(advised)
    }
}
