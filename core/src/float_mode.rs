//! How a thread rounds, and whether it flushes tiny numbers to zero.
//!
//! A task may run on any thread. It keeps the mode of the one that started it, or else the ranks of one reduction
//! could get different bits.

use std::arch::asm;

/// The control bits of the processor's vector arithmetic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FloatMode(u64);

impl FloatMode {
    /// This thread's.
    pub fn current() -> Self {
        Self(read() & !STATUS)
    }

    /// Runs `work` in this mode.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let before = read();
        if before & !STATUS == self.0 {
            return work();
        }
        write(self.0);
        let result = work();
        write(before);
        result
    }
}

/// The bits that record what has happened.
const STATUS: u64 = if cfg!(target_arch = "x86_64") { 0x3f } else { 0 };

fn read() -> u64 {
    let mut bits = 0_u64;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it stores four bytes of the variable.
    unsafe {
        asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it only reads the register.
    unsafe {
        asm!("mrs {}, fpcr", inout(reg) bits, options(nomem, nostack, preserves_flags));
    }
    bits
}

fn write(bits: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the bits are some that a thread of this process had, and the library already ran with them.
    unsafe {
        asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        asm!("msr fpcr, {}", in(reg) bits, options(nostack));
    }
}
