//! Favours the one thread that uses a lock, until a second comes.
//!
//! The favourite stores its flag and then looks at the bias; a newcomer ends the bias and then looks at the flag. Each
//! needs a fence in between. The newcomer pays for both, by having the kernel run one on every core of the process.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

const UNDECIDED: usize = 0;
const NONE: usize = 1;

static CAN_FENCE_OTHERS: LazyLock<bool> =
    LazyLock::new(|| membarrier_query().contains_command(MembarrierCommand::PrivateExpedited));

/// The favourite thread, or one of the two constants. It changes only under the lock's mutex.
pub(crate) struct Bias(AtomicUsize);

impl Bias {
    pub const fn undecided() -> Self {
        Self(AtomicUsize::new(UNDECIDED))
    }

    pub const fn none() -> Self {
        Self(AtomicUsize::new(NONE))
    }

    #[inline(always)]
    pub fn is_ours(&self) -> bool {
        self.0.load(Relaxed) == this_thread()
    }

    /// If it is, whoever [ends](Self::end) it will see what this thread has stored.
    #[inline(always)]
    pub fn is_still_ours(&self) -> bool {
        compiler_fence(SeqCst);
        let is_ours = self.is_ours();
        compiler_fence(SeqCst); // No use of the value may come before the look.
        is_ours
    }

    /// Makes this thread the favourite, if it is the first to ask and the bias could be ended again.
    #[inline]
    pub fn claim(&self) -> bool {
        let is_free = self.0.load(Relaxed) == UNDECIDED && *CAN_FENCE_OTHERS;
        if is_free {
            self.0.store(this_thread(), Relaxed);
        }
        is_free
    }

    /// Ends it for good, and tells whether that is news.
    #[inline]
    pub fn end(&self) -> bool {
        let favourite = self.0.load(Relaxed);
        if favourite != NONE {
            self.0.store(NONE, SeqCst);
            if favourite != UNDECIDED {
                fence_others();
            }
        }
        favourite != NONE
    }
}

/// To register can take milliseconds, so only a process that needs it does.
#[cold]
fn fence_others() {
    membarrier(MembarrierCommand::RegisterPrivateExpedited)
        .and_then(|()| membarrier(MembarrierCommand::PrivateExpedited))
        .expect("the kernel has offered membarrier");
}

/// An address that no other living thread has.
#[inline(always)]
fn this_thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        let address;
        // SAFETY: the ABI keeps the address of the thread's control block in that block's first word.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) address, options(nostack, preserves_flags, pure, nomem));
        }
        address
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| std::ptr::from_ref(mark).addr())
    }
}
