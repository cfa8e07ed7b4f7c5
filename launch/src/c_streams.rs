//! Keeps what a rank has printed with C's streams from being lost when its job is ended.

use rustix::fs::{FileType, fstat};

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Makes `stdout` line-buffered if it is a pipe, as a launcher's is, and the program has not made it
/// unbuffered.
pub(crate) fn flush_each_line() {
    if !fstat(std::io::stdout()).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_fifo()) {
        return;
    }
    // SAFETY: `stdout` always points to the C library's own stream, which locks itself. No buffer is given.
    unsafe {
        if __fbufsize(stdout) != 1 {
            libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
            libc::fflush(stdout);
        }
    }
}

/// Flushes every stream that is open for writing.
pub(crate) fn flush() {
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}
