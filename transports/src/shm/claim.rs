//! Takes lines back from the consumer's cache before they are needed, so that a store to them need not wait.

use std::ops::Range;

const LINE: usize = 64;
/// The most that is claimed ahead: a part of a core's own cache.
const MOST: usize = 128 << 10;
/// What is claimed at once, which serves a sender that is never idle.
const AT_ONCE: usize = 2 << 10;
/// What is claimed in one idle moment: about as many misses as a core can have under way.
const STEP: usize = 1 << 10;

/// Addresses that this core expects to write soon. They are never dereferenced.
#[derive(Default)]
pub(super) struct Claims(Range<usize>);

impl Claims {
    /// Replaces what is expected.
    #[inline]
    pub fn expect(&mut self, addresses: Range<usize>) {
        self.0 = addresses.start..addresses.end.min(addresses.start + MOST);
        self.advance(AT_ONCE);
    }

    /// Uses an idle moment, and tells whether there was a use for it.
    #[inline(always)]
    pub fn step(&mut self) -> bool {
        let any = !self.0.is_empty();
        if any {
            self.advance(STEP);
        }
        any
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        let end = self.0.end.min(self.0.start + bytes);
        (self.0.start..end).step_by(LINE).for_each(claim);
        self.0.start = end;
    }
}

/// Starts to claim the line at `address`.
#[inline(always)]
pub(super) fn claim(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see, and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly))
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
