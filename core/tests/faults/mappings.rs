//! Stands in for the calls by which Canelé maps its pools, to make them fail and to see that each is undone.
//!
//! The heap does not come this way: where that fails, a Rust program aborts.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

use crate::fate::{Fate, Fault};

#[derive(Default)]
struct Watch {
    /// Present while mappings may fail.
    fate: Option<Arc<Fate>>,
    starts: BTreeSet<usize>,
}

thread_local!(static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) });

/// Begins to note this thread's mappings.
pub fn watch() {
    WATCH.set(Some(Watch::default()));
}

/// Lets them fail from now on.
pub fn expose_to(fate: &Arc<Fate>) {
    with_watch(|watch| watch.fate = Some(fate.clone()));
}

/// Ends all that, and tells how many of them remain.
pub fn remaining() -> usize {
    WATCH.take().map_or(0, |watch| watch.starts.len())
}

fn with_watch<R>(act: impl FnOnce(&mut Watch) -> R) -> Option<R> {
    WATCH.try_with(|watch| watch.borrow_mut().as_mut().map(act)).ok()?
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    hint: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: libc::off_t,
) -> *mut c_void {
    let fails =
        |watch: &mut Watch| watch.fate.as_ref().is_some_and(|fate| fate.strikes(Fault::FailedMapping));
    if with_watch(fails) == Some(true) {
        // SAFETY: it is this thread's own.
        unsafe { *libc::__errno_location() = libc::ENOMEM };
        return libc::MAP_FAILED;
    }
    // SAFETY: it is the same call under its other name.
    let start = unsafe { libc::mmap(hint, len, protection, flags, file, offset) };
    with_watch(|watch| watch.starts.insert(start as usize));
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, len: usize) -> c_int {
    with_watch(|watch| watch.starts.remove(&(start as usize)));
    // SAFETY: it is what the C library would do.
    unsafe { libc::syscall(libc::SYS_munmap, start, len) as c_int }
}
