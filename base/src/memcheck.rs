//! Tells valgrind's Memcheck what it cannot see, so that its reports on a program are true.
//!
//! A request is a few instructions that change nothing on a real processor. The crates that offer them need
//! libclang to build.

const MAKE_DEFINED: usize = 0x4d43_0002;
const CHANGE_DISABLEMENT: usize = 0x1801;

/// Says that another process has written all of `bytes`. Memcheck would go by what this one last wrote there.
#[inline(always)]
pub fn written_by_peer(bytes: &[u8]) {
    request(MAKE_DEFINED, bytes.as_ptr().addr(), bytes.len());
}

/// Makes a sound system call whose arguments Memcheck would object to.
#[inline(always)]
pub fn unreported<R>(call: impl FnOnce() -> R) -> R {
    request(CHANGE_DISABLEMENT, 1, 0);
    let result = call();
    request(CHANGE_DISABLEMENT, -1_isize as usize, 0);
    result
}

#[inline(always)]
fn request(code: usize, first: usize, second: usize) {
    let words = [code, first, second, 0, 0, 0];
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to two whole turns. Valgrind reads the words, and answers in rdx.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &words, inout("rdx") 0_usize => _, options(nostack),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the rotations add up to two whole turns. Valgrind reads the words, and answers in x3.
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &words, inout("x3") 0_usize => _, options(nostack),
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = words;
}
