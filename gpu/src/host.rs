//! Asks the kernel whether the CPU can read an address.

use std::io;

use canele_base::memcheck;

/// Whether the CPU can read `address`. It costs a system call, and touches nothing.
pub(crate) fn is_readable(address: u64) -> bool {
    let word = address & !3;
    let operation = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: asked to wake none and move none, the kernel only reads the word, or fails to.
    let read = || unsafe { libc::syscall(libc::SYS_futex, word, operation, 0, 0_usize, word, 0) };
    memcheck::unreported(read) >= 0 || io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mapped_and_open_memory_is_readable() {
        let (zero, other) = ([0_u8; 8], [7_u8; 8]);
        assert!(is_readable(zero.as_ptr() as u64 + 3) && is_readable(other.as_ptr() as u64 + 3));

        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping, which nothing else uses.
        let closed = unsafe { libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0) };
        assert!(!is_readable(closed as u64) && !is_readable(8) && !is_readable(u64::MAX));
    }
}
