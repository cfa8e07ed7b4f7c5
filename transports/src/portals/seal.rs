//! A checksum that travels with a put, where no BXI card vouches for the bytes.
//!
//! Implementations in software differ in quality: the reference's UDP transport garbles what needs two datagrams.

use std::{io, slice};

const IS_SEALED: u64 = 1 << 32;

/// The note for a put of these bytes. A put with the note 0 is not checked.
///
/// # Safety
/// The bytes must be readable, and unchanged during the call.
pub(super) unsafe fn of(start: usize, len: usize) -> u64 {
    // SAFETY: the caller vouches for the bytes, if there are any.
    let bytes = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start as *const u8, len) } };
    IS_SEALED | u64::from(crc32fast::hash(bytes))
}

/// # Safety
/// As for [`of`].
pub(super) unsafe fn check(start: usize, len: usize, note: u64) -> io::Result<()> {
    // SAFETY: the contract is the same.
    if note & IS_SEALED == 0 || note == unsafe { of(start, len) } {
        return Ok(());
    }
    let cure = "use another build of it, or another driver";
    Err(io::Error::other(format!("the Portals library has garbled a message of {len} bytes; {cure}")))
}
