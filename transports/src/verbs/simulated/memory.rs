//! Registered memory, which a device touches only with the right key and within its bounds.

use std::sync::atomic::{AtomicU8, Ordering};

use super::world::{Errand, World};
use crate::verbs::device::{Access, Fault, Part, Remote};

pub(super) const TOO_LONG: Fault = Fault::Other("local length error");
const UNPROTECTED: Fault = Fault::Other("local protection error");
/// Tells a remote key from the local one.
pub(super) const REMOTE: u32 = 1 << 31;

pub(super) struct Pinned {
    pub port: usize,
    pub start: u64,
    pub len: u64,
    pub access: Access,
}

pub(super) fn total(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.len as usize).sum()
}

/// # Safety
/// The part must be valid and unchanged for as long as the slice is.
pub(super) unsafe fn contents<'a>(part: Part) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(part.address as *const u8, part.len as usize) }
}

/// Writes the last bytes last and one by one, since another thread may be watching them for a flag.
///
/// # Safety
/// That many bytes at `address` must be valid for writes.
pub(super) unsafe fn store(address: u64, bytes: &[u8]) {
    let (start, bulk) = (address as *mut u8, bytes.len().saturating_sub(16));
    // SAFETY: the caller vouches for the memory.
    unsafe {
        start.copy_from(bytes.as_ptr(), bulk);
        (bulk..bytes.len())
            .for_each(|at| AtomicU8::from_ptr(start.add(at)).store(bytes[at], Ordering::Release));
    }
}

impl World {
    pub fn check(&self, port: usize, parts: &[Part], access: Access) -> Result<(), Fault> {
        let is_covered = |&Part { address, len, key }: &Part| {
            self.pinned.get(&key).is_some_and(|pinned| {
                let offset = address.checked_sub(pinned.start);
                let is_within = offset.is_some_and(|offset| offset.saturating_add(len.into()) <= pinned.len);
                pinned.port == port && is_within && (access == Access::Read || pinned.access == Access::Write)
            })
        };
        parts.iter().all(is_covered).then_some(()).ok_or(UNPROTECTED)
    }

    /// The bytes that a peer names. An empty transfer needs no key.
    pub fn resolve(&self, port: usize, Remote { address, key }: Remote, len: usize) -> Result<Part, Fault> {
        let part = Part { address, len: len as u32, key: key ^ REMOTE };
        let is_allowed = len == 0 || self.check(port, &[part], Access::Write).is_ok();
        is_allowed.then_some(part).ok_or(Fault::Other("remote access error"))
    }

    /// Checks that what an errand sends is still registered. To have changed it is a fault of the caller's
    /// that no real device reports, so it panics.
    pub fn check_source(&self, port: usize, errand: &Errand) -> Result<(), Fault> {
        self.check(port, &errand.parts, Access::Read)?;
        let mut posted = &errand.bytes[..];
        for &part in errand.parts.iter().filter(|_| !errand.is_spoilt) {
            // SAFETY: the part is registered, and is the device's until the errand ends.
            let bytes = unsafe { contents(part) };
            posted = posted.strip_prefix(bytes).expect("a send buffer was changed before its completion");
        }
        Ok(())
    }

    /// Spreads `bytes` over the parts of a receive or a read.
    pub fn scatter(&self, port: usize, parts: &[Part], mut bytes: &[u8]) -> Result<(), Fault> {
        self.check(port, parts, Access::Write)?;
        if bytes.len() > total(parts) {
            return Err(TOO_LONG);
        }
        for part in parts {
            let (first, rest) = bytes.split_at(bytes.len().min(part.len as usize));
            // SAFETY: the part is registered for writes, and is the device's until the completion.
            unsafe { store(part.address, first) };
            bytes = rest;
        }
        Ok(())
    }
}
