//! Serves the library that `nm_simgrid_run` preloads, which diverts the program's clocks and sleeps.
//!
//! Its calls may come from any thread or signal handler, so they never wait for the rank's state.

use std::ffi::c_void;
use std::time::Duration;

use super::MEMBER;

type Attach = unsafe extern "C" fn(extern "C" fn() -> u64, extern "C" fn(u64) -> bool);

/// Has it begin, if it is there.
pub(super) fn attach() {
    // SAFETY: the name is a C string.
    let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"canele_attach_clock".as_ptr()) };
    // SAFETY: it is null, or that library's function, which has this signature.
    if let Some(attach) = unsafe { std::mem::transmute::<*mut c_void, Option<Attach>>(found) } {
        // SAFETY: it only keeps the two functions.
        unsafe { attach(read_clock, pass_time) }
    }
}

extern "C" fn read_clock() -> u64 {
    let member = MEMBER.as_ref().and_then(|member| member.try_lock());
    member.map_or(0, |mut member| member.read_clock().as_nanos() as u64)
}

extern "C" fn pass_time(nanoseconds: u64) -> bool {
    let member = MEMBER.as_ref().and_then(|member| member.try_lock());
    member.is_some_and(|mut member| member.sleep(Duration::from_nanos(nanoseconds)))
}
